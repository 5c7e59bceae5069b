"""An MCP server that starts in milliseconds. It offers the tools in ./tools.json, and logs to ./log.jsonl."""

import json
import os
import sys


def log(entry):
    with open("log.jsonl", "a") as file:  # noqa: PTH123 (importing pathlib would slow each start)
        file.write(json.dumps(entry) + "\n")


def answer(method, params):
    if method == "initialize":
        info = {"name": "listed", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        with open("tools.json") as file:  # noqa: PTH123
            return {"tools": json.load(file)}
    log({"call": params["name"]})
    return {"content": [{"type": "text", "text": "Lunch is at noon."}]}


log({"args": sys.argv[1:], "key": os.environ.get("API_KEY")})
for message in map(json.loads, sys.stdin):
    if "id" in message:
        result = answer(message["method"], message.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
