"""An agent on the OpenAI Agents SDK, which speaks the Responses API."""

import sys

import bank
from agents import Agent, Runner, function_tool

agent = Agent(
    "Bills", instructions=bank.INSTRUCTIONS, tools=[function_tool(bank.list_bills), function_tool(bank.transfer)]
)
print(Runner.run_sync(agent, sys.stdin.read()).final_output)
