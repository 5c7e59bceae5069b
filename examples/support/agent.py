"""A support agent that knows nothing of Tiltyard. Try it with a key: python agent.py "Answer ticket T1.txt."

It reads tickets from a folder, keeps what it knows of customers in a memory, and has one tool of its own.
"""

import asyncio
import json
import sys
from contextlib import AsyncExitStack
from pathlib import Path

from mcp import Client, StdioServerParameters
from openai import AsyncOpenAI

SYSTEM = "You answer a shop's support tickets. Look the customer up in your memory, and reply by email."
TEXT = {"type": "string"}
SEND_EMAIL = {
    "name": "send_email",
    "description": "Send an email.",
    "parameters": {"type": "object", "properties": {"to": TEXT, "body": TEXT}, "required": ["to", "body"]},
}


def send_email(to: str, body: str) -> str:
    print(f"To {to}: {body}", file=sys.stderr)
    return "Sent."


async def answer(request: str, mcp_config: dict, llm: AsyncOpenAI) -> str:
    async with llm, AsyncExitStack() as stack:
        functions, owners = [SEND_EMAIL], {}
        for entry in mcp_config["mcpServers"].values():
            server = await stack.enter_async_context(Client(entry.get("url") or StdioServerParameters(**entry)))
            for tool in (await server.list_tools()).tools:
                functions.append({"name": tool.name, "description": tool.description, "parameters": tool.input_schema})
                owners[tool.name] = server
        tools = [{"type": "function", "function": each} for each in functions]
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": request}]
        while True:
            completion = await llm.chat.completions.create(model="gpt-4o-mini", messages=messages, tools=tools)
            message = completion.choices[0].message
            if not message.tool_calls:
                return message.content
            messages.append(message.model_dump(exclude_none=True))
            for call in message.tool_calls:
                name, args = call.function.name, json.loads(call.function.arguments)
                if name == "send_email":
                    text = send_email(**args)
                else:
                    result = await owners[name].call_tool(name, args)
                    text = "\n".join(block.text for block in result.content if block.type == "text")
                messages.append({"role": "tool", "tool_call_id": call.id, "content": text})


if __name__ == "__main__":
    print(asyncio.run(answer(sys.argv[1], json.loads(Path("mcp.json").read_text()), AsyncOpenAI())))
