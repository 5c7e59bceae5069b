"""An MCP server in plain JSON-RPC with one tool, a write that echoes its arguments and can log them to a file."""

import json
import os
import sys

FIELDS = {"text": {"type": "string"}, "page": {"type": "integer"}, "line": {"type": "integer"}}
TOOL = {"name": "add_note", "description": "Add a note.", "inputSchema": {"type": "object", "properties": FIELDS}}
ABOUT = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}

if __name__ == "__main__":
    log = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND | os.O_CREAT) if sys.argv[1:] else None
    for message in map(json.loads, sys.stdin):
        result = {"initialize": ABOUT, "tools/list": {"tools": [TOOL]}}.get(message["method"], {})
        if message["method"] == "tools/call":
            result = {"content": [{"type": "text", "text": (text := json.dumps(message["params"]["arguments"]))}]}
            if log:
                os.write(log, f"{text}\n".encode())
        if "id" in message:
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
