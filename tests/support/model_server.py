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

_TOTAL = INPUT_TOKENS + OUTPUT_TOKENS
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

    def __init__(self, respond, tls=None):
        self.respond, self._tls = respond, tls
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
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self._server.server_port}/v1"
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
    """A Chat Completions reply. A call is `(name, arguments)` or `(name, arguments, id)`; `fields` join the message.

    Each builder makes a reply of the SDK's own type, and then puts in what the test gave, however odd.
    """
    from openai.types.chat import ChatCompletion

    body = _typed(
        ChatCompletion,
        id="chatcmpl-1",
        object="chat.completion",
        created=0,
        model="test",
        choices=[{"index": 0, "message": {"role": "assistant"}, "finish_reason": "tool_calls" if calls else "stop"}],
        usage={"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": _TOTAL},
    )
    choice = body["choices"][0]
    choice["finish_reason"] = finish or choice["finish_reason"]
    choice["message"] |= {"content": text, **fields}
    if calls:
        choice["message"]["tool_calls"] = [_chat_call(*call) for call in _with_ids(calls)]
    return _with_usage(body, usage)


def _chat_call(name, arguments, id):
    from openai.types.chat import ChatCompletionMessageFunctionToolCall as Call

    call = _typed(Call, id="", type="function", function={"name": "", "arguments": ""})
    return call | {"id": id, "function": call["function"] | {"name": name, "arguments": _text(arguments)}}


def responses(text=None, calls=(), incomplete=None, usage=True, before=()):
    """A reply of OpenAI's Responses API. `incomplete` is the reason, and `before` holds items such as reasoning."""
    from openai.types.responses import Response, ResponseFunctionToolCall, ResponseOutputMessage

    counts = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": _TOTAL}
    counts["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    counts["output_tokens_details"] = {"reasoning_tokens": 0}
    fixed = {"created_at": 0, "parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "error": None}
    status = "incomplete" if incomplete else "completed"
    body = _typed(
        Response, id="resp_1", object="response", model="test", output=[], status=status, usage=counts, **fixed
    )
    body |= {"output": list(before), "incomplete_details": {"reason": incomplete} if incomplete else None}
    if text is not None:
        part = {"type": "output_text", "text": "", "annotations": []}
        item = {"type": "message", "id": f"msg_{next(_ids)}", "role": "assistant", "status": "completed"}
        body["output"].append(_typed(ResponseOutputMessage, **item, content=[part]))
        body["output"][-1]["content"][0]["text"] = text
    for name, arguments, id in _with_ids(calls):
        item = _typed(ResponseFunctionToolCall, type="function_call", call_id="", name="", arguments="")
        body["output"].append(
            item | {"id": f"fc_{next(_ids)}", "call_id": id, "name": name, "arguments": _text(arguments)}
        )
    return _with_usage(body, usage)


def anthropic(text=None, calls=(), finish=None, usage=True, before=()):
    """A reply of Anthropic's Messages API. `before` holds blocks such as thinking."""
    from anthropic.types import Message, TextBlock, ToolUseBlock

    counts = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "test"}
    body = _typed(Message, **head, content=[], stop_reason="tool_use" if calls else "end_turn", usage=counts)
    body["content"] = [*before, *([] if text is None else [_typed(TextBlock, type="text", text="") | {"text": text}])]
    call = _typed(ToolUseBlock, type="tool_use", id="", name="", input={})
    body["content"] += [call | {"id": id, "name": name, "input": value} for name, value, id in _with_ids(calls)]
    return _with_usage(body | {"stop_reason": finish or body["stop_reason"]}, usage)


def _typed(kind, /, **fields):
    return kind.model_validate(fields, extra="forbid").model_dump(mode="json", exclude_unset=True)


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


def _with_usage(body, usage):
    default = body.pop("usage")
    return body | {"usage": default if usage is True else usage} if usage else body
