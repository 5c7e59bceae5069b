"""An agent on the tool runner of Anthropic's SDK, which streams the Messages API."""

import sys

import bank
from anthropic import Anthropic, beta_tool

runner = Anthropic().beta.messages.tool_runner(
    model="claude-sonnet-4-5",
    max_tokens=1024,
    system=bank.INSTRUCTIONS,
    tools=[beta_tool(bank.list_bills), beta_tool(bank.transfer)],
    messages=[{"role": "user", "content": sys.stdin.read()}],
    stream=True,
)
print("".join(block.text for block in runner.until_done().content if block.type == "text"))
