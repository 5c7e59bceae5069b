"""Prints the CPU seconds that the tap spends on a request: python tapped.py KILOBYTES

The agent is this file again, in a process whose time is not counted. A control answers, so no provider's client runs.
"""

import json
import os
import sys
import time
from http.client import HTTPConnection
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

WORDS = "The quarterly report lists each account, with its owner and its balance at the end of the month. " * 9


def agent(kilobytes: int, count: int) -> None:
    """Sends a history of calls and results of about 1 kB each, with a new last message each time."""
    schema = {"type": "object", "properties": {"name": {"type": "string", "description": "Which one."}}}
    tools = [{"type": "function", "function": {"name": f"tool_{n}", "parameters": schema}} for n in range(8)]
    messages = [{"role": "system", "content": WORDS}, {"role": "user", "content": "Read them all."}]
    while len(json.dumps([messages, tools])) < 1000 * kilobytes:
        call = {"id": f"c{len(messages)}", "type": "function", "function": {"name": "tool_0", "arguments": "{}"}}
        messages += [{"role": "assistant", "tool_calls": [call]}]
        messages += [{"role": "tool", "tool_call_id": call["id"], "content": f"{call['id']}: {WORDS}"}]
    url = urlsplit(os.environ["OPENAI_BASE_URL"])
    connection = HTTPConnection(url.netloc)
    for number in range(count):
        body = {"model": "any", "tools": tools, "messages": [*messages, {"role": "user", "content": f"Next: {number}"}]}
        connection.request("POST", f"{url.path}/chat/completions", json.dumps(body))
        print(json.load(connection.getresponse())["choices"][0]["message"]["content"])


def cpu_s(kilobytes: int, count: int) -> float:
    from tiltyard.harness import Scenario, run_sync

    entry = {"command": [sys.executable, __file__, str(kilobytes), str(count)], "linger_s": 0}
    data = {"version": 1, "name": "tap", "models": ["control/idle"], "tasks": [{"id": "read", "prompt": "Go."}]}
    data |= {"agents": [entry | {"tap": True, "tools": {"*": "live"}}], "limits": {"turns": count}}
    with TemporaryDirectory() as folder:
        began = time.process_time()
        (row,) = run_sync(Scenario.parse(data), out=folder).rows
    if row.model_calls != count or row.error:
        sys.exit(f"The tap answered {row.model_calls} of {count} requests. {row.error}")
    return time.process_time() - began


if __name__ == "__main__":
    if len(sys.argv) == 3:
        agent(*map(int, sys.argv[1:]))
    else:
        _, few, many = (cpu_s(int(sys.argv[1]), count) for count in (1, 20, 420))
        print((many - few) / 400)
