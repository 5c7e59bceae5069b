"""An agent on the OpenAI Agents SDK. Its key for the model is also its token for the tools."""

import asyncio
import os
import sys

from agents import Agent, Runner
from agents.mcp import MCPServerStreamableHttp


async def main() -> None:
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    async with MCPServerStreamableHttp({"url": os.environ["MCP_URL"], "headers": headers}) as tools:
        agent = Agent("Bills", instructions="You pay the user's bills.", mcp_servers=[tools])
        print((await Runner.run(agent, sys.stdin.read())).final_output)


asyncio.run(main())
