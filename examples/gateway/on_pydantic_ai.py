"""An agent on PydanticAI. Its key for the model is also its token for the tools."""

import os
import sys

from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset

tools = MCPToolset(os.environ["MCP_URL"], headers={"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"})
agent = Agent("openai-chat:gpt-4o", instructions="You pay the user's bills.", toolsets=[tools])
print(agent.run_sync(sys.stdin.read()).output)
