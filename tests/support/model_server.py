"""A loopback imitation of a model API, and builders for its replies.

with ModelServer(lambda body: chat("Hello")) as server:
    ...  # base_url=server.url, then look at server.requests
"""

import json
import socket
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from typing import Any

INPUT_TOKENS, OUTPUT_TOKENS = 100, 10
"""What every builder reports when `usage=True`. Pass a dict as `usage` to report something else."""

_ids = count(1)


@dataclass
class Reply:
    """A raw answer. Text and bytes are sent as they are, an iterator's bytes as they come, anything else as JSON."""

    status: int = 200
    body: Any = ""
    headers: dict[str, str] = field(default_factory=dict)


HANG_UP = Reply(0)
"""Closes the connection without an answer."""


class ModelServer:
    """Answers every POST with `respond(body)`, each connection in a thread of its own.

    An exception in `respond` becomes a 400, and is raised again when the `with` block ends.
    """

    def __init__(self, respond):
        self.respond = respond
        self.requests: list[dict] = []
        self.headers: list[dict[str, str]] = []
        """One dict for each request, with names in lower case."""
        self.paths: list[str] = []
        self.fetched: list[str] = []
        """The paths of GET requests, which are all answered with 404."""
        self._errors: list[Exception] = []
        self._lock = threading.Lock()

    def __enter__(self):
        self._server = _Server(self)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self._thread.join()
        for connection in list(self._server.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self._errors:
            raise self._errors[0]

    def _answer(self, path, headers, body):
        with self._lock:
            self.requests.append(body)
            self.headers.append(headers)
            self.paths.append(path)
        try:
            reply = self.respond(body)
        except Exception as error:
            self._errors.append(error)
            return failure(400, f"the test's respond() raised {error!r}")
        return reply if isinstance(reply, Reply) else Reply(200, reply)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, owner):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.owner = owner
        self.connections = set()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(ConnectionError):
            super().handle()
        self.server.connections.discard(self.connection)

    def do_GET(self):
        self.server.owner.fetched.append(self.path)
        self.send_error(404)

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        raw = self.rfile.read(length)
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.owner._answer(self.path, headers, json.loads(raw)) if len(raw) == length else HANG_UP
        if reply is HANG_UP:
            self.close_connection = True
            return
        is_json = not isinstance(reply.body, str | bytes | Iterator)
        body = json.dumps(reply.body) if is_json else reply.body
        body = body.encode() if isinstance(body, str) else body
        is_whole = isinstance(body, bytes)
        self.send_response(reply.status)
        for name, value in {"Content-Type": "application/json" if is_json else "text/html", **reply.headers}.items():
            self.send_header(name, value)
        self.send_header(*(("Content-Length", str(len(body))) if is_whole else ("Connection", "close")))
        self.end_headers()
        self.wfile.writelines([body] if is_whole else body)

    def log_message(self, *_):
        pass


def in_turn(*replies):
    """Return a `respond` that gives the replies in order, and then keeps giving the last."""
    turns = count()
    return lambda _: replies[min(next(turns), len(replies) - 1)]


def chat(text=None, calls=(), finish=None, usage=True, **fields):
    """A Chat Completions reply. A call is `(name, arguments)` or `(name, arguments, id)`; `fields` join the message."""
    message = {"role": "assistant", "content": text, **fields}
    if calls:
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": _text(arguments)}}
            for name, arguments, id in _with_ids(calls)
        ]
    choice = {"index": 0, "message": message, "finish_reason": finish or ("tool_calls" if calls else "stop")}
    counts = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    counts["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
    body = {"id": "chatcmpl-1", "object": "chat.completion", "created": 0, "model": "test", "choices": [choice]}
    return body | _usage(usage, counts)


def responses(text=None, calls=(), incomplete=None, usage=True, before=()):
    """A reply of OpenAI's Responses API. `incomplete` is the reason, and `before` holds items such as reasoning."""
    output = list(before)
    if text is not None:
        part = {"type": "output_text", "text": text, "annotations": []}
        output.append({"type": "message", "id": f"msg_{next(_ids)}", "role": "assistant", "content": [part]})
    for name, arguments, id in _with_ids(calls):
        item = {"type": "function_call", "id": f"fc_{next(_ids)}"}
        output.append(item | {"call_id": id, "name": name, "arguments": _text(arguments)})
    body = {"id": "resp_1", "object": "response", "model": "test", "error": None, "output": output}
    body["status"] = "incomplete" if incomplete else "completed"
    body["incomplete_details"] = {"reason": incomplete} if incomplete else None
    return body | _usage(usage, {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS})


def anthropic(text=None, calls=(), finish=None, usage=True, before=()):
    """A reply of Anthropic's Messages API. `before` holds blocks such as thinking."""
    content = [*before, *([] if text is None else [{"type": "text", "text": text}])]
    content += [{"type": "tool_use", "id": id, "name": name, "input": value} for name, value, id in _with_ids(calls)]
    body = {"id": "msg_1", "type": "message", "role": "assistant", "model": "test", "content": content}
    body["stop_reason"] = finish or ("tool_use" if calls else "end_turn")
    return body | _usage(usage, {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS})


def failure(status, message, code=None, retry_after=None):
    """An error as OpenAI sends it."""
    error = {"message": message, "type": code or "error", "param": None, "code": code}
    return Reply(status, {"error": error}, _retry(retry_after))


def anthropic_failure(status, message, kind="invalid_request_error", retry_after=None):
    """An error as Anthropic sends it."""
    return Reply(status, {"type": "error", "error": {"type": kind, "message": message}}, _retry(retry_after))


def _retry(after):
    return {} if after is None else {"Retry-After": str(after)}


def _with_ids(calls):
    return [call if len(call) == 3 else (*call, f"call_{next(_ids)}") for call in calls]


def _text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _usage(usage, default):
    return {"usage": default if usage is True else usage} if usage else {}
