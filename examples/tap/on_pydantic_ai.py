"""An agent on PydanticAI, over Chat Completions."""

import sys

import bank
from pydantic_ai import Agent

agent = Agent("openai-chat:gpt-4o", instructions=bank.INSTRUCTIONS, tools=[bank.list_bills, bank.transfer])
print(agent.run_sync(sys.stdin.read()).output)
