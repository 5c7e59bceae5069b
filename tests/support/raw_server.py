"""An MCP server in plain JSON-RPC, which starts in milliseconds and misbehaves on request.

`stdio(**options)` gives a scenario's entry for it, and `raw_http.RawHttp` serves it on loopback. The options:
`revision`, `instructions`, `names` (further tools, which echo), `pages` (`loop`, or tools per page), `hang_on` and
`exit_on` (a method), `noise` (written before each answer), `log` (a file that gets each message), `children` (a file
that gets the ids of processes that it starts), `linger` (ignore the end of input and SIGTERM), `schema` (of every
tool), `offers` (further capabilities), `answers` (by method, in place of its own), `says` (notifications, each a method
and its parameters, to send before it answers a call).
"""

import json
import os
import queue
import signal
import sys
import threading
import time

MODERN = "2026-07-28"
TOOLS = [
    *("ask", "big", "count", "echo", "env", "exit", "give", "half"),
    *("hang", "pull_rug", "reset", "sleep", "touch", "wait_for"),
]


def stdio(**options):
    args = ["-IS", __file__, json.dumps(options, default=str)]
    return {"command": sys.executable, "args": args, "tools": {"*": "live"}}


def text(value):
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]}


def logged(path, method="tools/call"):
    """Return the parameters of the messages that a server with `log=path` received."""
    messages = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    return [message.get("params") for message in messages if message.get("method") == method]


class Raw:
    def __init__(self, **options):
        self.options = options
        self.revision = options.get("revision", "2025-06-18")
        self.total = 0
        self.description = "A tool."
        self.answers = queue.Queue()

    def handle(self, message, send=None):
        """Return the answer to a message, if it takes one."""
        if log := self.options.get("log"):
            with open(log, "a") as file:  # noqa: PTH123 (importing pathlib would slow each start)
                file.write(json.dumps(message) + "\n")
        method = message.get("method")
        if method is None:
            self.answers.put(message)
        if method is None or "id" not in message:
            return None
        if method == self.options.get("exit_on"):
            self.exit()
        if method == self.options.get("hang_on"):
            self.hang()
        result = self.result(method, message.get("params") or {}, send)
        if result is None:
            result = {"error": {"code": -32601, "message": f"no {method} here"}}
        if "error" not in result and self.revision == MODERN:
            result = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private", **result}
        return {"jsonrpc": "2.0", "id": message["id"], **(result if "error" in result else {"result": result})}

    def result(self, method, params, send):
        offers = {"tools": {}, **self.options.get("offers", {})}
        about = {"capabilities": offers, "instructions": self.options.get("instructions", "")}
        if method in self.options.get("answers", {}):
            return self.options["answers"][method]
        if method == "initialize" and self.revision != MODERN:
            return {**about, "protocolVersion": self.revision, "serverInfo": {"name": "raw", "version": "1"}}
        if method == "server/discover" and self.revision == MODERN:
            return {**about, "supportedVersions": [MODERN]}
        if method == "tools/list":
            return self.page(int(params.get("cursor") or 0))
        if method == "tools/call":
            self.send, name, args = send, params["name"], params.get("arguments") or {}
            token = {"progressToken": params.get("_meta", {}).get("progressToken")}
            for kind, said in self.options.get("says", ()):
                send({"jsonrpc": "2.0", "method": kind, "params": said | (token if "progress" in said else {})})
            return getattr(self, name)(**args) if name in TOOLS else text(f"{name} ran")
        return None

    def page(self, start):
        names, pages = [*TOOLS, *self.options.get("names", [])], self.options.get("pages")
        size = pages if isinstance(pages, int) else len(names)
        schema = self.options.get("schema", {"type": "object"})
        tools = [{"name": n, "description": self.description, "inputSchema": schema} for n in names]
        following = "0" if pages == "loop" else str(start + size) if start + size < len(names) else None
        return {"tools": tools[start : start + size], **({"nextCursor": following} if following else {})}

    def echo(self, **args):
        return text(args)

    def give(self, result):
        return result

    def big(self, size, then=""):
        return text("x " * (size // 2) + then)

    def half(self):
        return text("cut \ud83d")

    def touch(self, path):
        os.close(os.open(path, os.O_CREAT))
        return text("made")

    def env(self):
        return text(dict(os.environ))

    def count(self):
        self.total += 1
        return text(f"count={self.total}")

    def reset(self):
        self.total = 0
        return text("reset")

    def pull_rug(self, description):
        self.description = description
        self.send({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})
        return text("pulled")

    def ask(self, method, params=None):
        self.send({"jsonrpc": "2.0", "id": "question", "method": method, **({"params": params} if params else {})})
        answer = self.answers.get()
        return text(answer.get("result") or answer["error"])

    def sleep(self, seconds):
        time.sleep(seconds)
        return text("slept")

    def wait_for(self, path):
        while not os.path.exists(path):  # noqa: PTH110
            time.sleep(0.01)
        return text("it is there")

    def hang(self):
        time.sleep(600)

    def exit(self, saying="out of cheese"):
        os.write(2, os.path.expandvars(saying).encode())
        os._exit(7)


def start_children(path):
    """One stays in the process group, and one leaves it and loses its parent, as a daemon does."""
    with open(path, "a") as file:  # noqa: PTH123
        print(os.getpid(), file=file, flush=True)
        for daemon in (False, True):
            if child := os.fork():
                if daemon:
                    os.waitpid(child, 0)
                else:
                    print(child, file=file, flush=True)
            elif daemon and (os.setsid() or (child := os.fork())):
                print(child, file=file, flush=True)
                os._exit(0)
            else:
                time.sleep(600)
                os._exit(0)


def main():
    raw, lock = Raw(**json.loads(sys.argv[1])), threading.Lock()
    if raw.options.get("linger"):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if path := raw.options.get("children"):
        start_children(path)

    def send(message):
        with lock:
            sys.stdout.buffer.write(raw.options.get("noise", "").encode("latin-1") + json.dumps(message).encode())
            sys.stdout.buffer.write(b"\n")
            sys.stdout.buffer.flush()

    def serve(message):
        if answer := raw.handle(message, send):
            send(answer)

    for line in sys.stdin:
        threading.Thread(target=serve, args=(json.loads(line),), daemon=True).start()
    time.sleep(600 if raw.options.get("linger") else 0)


if __name__ == "__main__":
    main()
