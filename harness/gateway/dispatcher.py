"""JSON-RPC with a stdio server, below the SDK's client.

The SDK's own dispatcher traces each request and passes its answer through two streams and a task, which adds an eighth
to a deployed call. Here an answer wakes the task that waits for it.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from types import SimpleNamespace
from typing import Any, NamedTuple

import anyio
import mcp_types as mcp
from anyio.abc import TaskStatus
from anyio.lowlevel import checkpoint_if_cancelled
from mcp.shared.dispatcher import (
    CallOptions,
    OnNotifyIntercept,
    ProgressFnT,
    as_request_id,
    coerce_request_id,
    run_notify_intercept,
)
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError
from mcp.shared.jsonrpc_dispatcher import handler_exception_to_error_data

from .jsonrpc import CLOSED, Params, encoded, error_answer

MAX_QUEUED = 1000
"""How many of a server's notifications may wait. Further ones are dropped."""
_Answer = mcp.JSONRPCResponse | mcp.JSONRPCError
_Handler = Callable[[Any, str, Params], Any]
_FAILED = mcp.ErrorData(code=mcp.INTERNAL_ERROR, message="Internal error")


class _Pending(NamedTuple):
    answer: asyncio.Future[_Answer | None]
    """None means that the connection has closed."""
    on_progress: ProgressFnT | None


class Dispatcher:
    """Its methods are those that the SDK's `ClientSession` calls, and `receive` and `close` for the transport."""

    def __init__(self, write: Callable[[bytes], None]) -> None:
        self._write = write
        self._ids = count(1)
        self._pending: dict[mcp.RequestId, _Pending] = {}
        self._answering: dict[mcp.RequestId, anyio.CancelScope] = {}
        self._queue = asyncio.Queue[mcp.JSONRPCMessage | None]()
        self._is_closed = False

    def receive(self, message: mcp.JSONRPCMessage) -> None:
        """An answer never overtakes what the server said before it. Raises `QueueFull`."""
        if self._is_closed or (isinstance(message, mcp.JSONRPCNotification) and self._queue.qsize() >= MAX_QUEUED):
            return
        if isinstance(message, _Answer) and self._queue.empty():
            self._settle(message)
        elif self._queue.qsize() < 2 * MAX_QUEUED:
            self._queue.put_nowait(message)
        else:
            raise asyncio.QueueFull

    def close(self) -> None:
        """What has been received is still passed on."""
        self._is_closed = True
        self._queue.put_nowait(None)

    async def send_raw_request(self, method: str, params: Params, opts: CallOptions | None = None) -> dict[str, Any]:
        opts, params = opts or {}, dict(params or {})
        # A call that has been cancelled must not reach the server.
        await checkpoint_if_cancelled()
        number, meta = opts.get("request_id") or next(self._ids), params.pop("_meta", None)
        if on_progress := opts.get("on_progress"):
            meta = (meta or {}) | {"progressToken": number}
        answer = None
        if not self._is_closed:
            self._pending[number] = pending = _Pending(asyncio.get_running_loop().create_future(), on_progress)
            try:
                self._send(method, params | {"_meta": meta} if meta else params, id=number)
                answer = await asyncio.wait_for(pending.answer, opts.get("timeout"))
            except (asyncio.CancelledError, TimeoutError) as error:
                if opts.get("cancel_on_abandon", True):
                    await self.notify("notifications/cancelled", {"requestId": number, "reason": "caller cancelled"})
                if isinstance(error, TimeoutError):
                    raise RequestTimeoutError(mcp.REQUEST_TIMEOUT, f"Request {method!r} timed out") from None
                raise
            finally:
                del self._pending[number]
        if answer is None:
            raise ConnectionClosedError.from_error_data(CLOSED)
        if isinstance(answer, mcp.JSONRPCError):
            raise MCPError.from_error_data(answer.error)
        return answer.result

    async def notify(self, method: str, params: Params, opts: CallOptions | None = None) -> None:
        if not self._is_closed:
            self._send(method, params)

    async def run(
        self, on_request: _Handler, on_notify: _Handler, intercept: OnNotifyIntercept, *, task_status: TaskStatus[None]
    ) -> None:
        try:
            async with anyio.create_task_group() as tasks:
                task_status.started()
                while message := await self._queue.get():
                    if isinstance(message, _Answer):
                        self._settle(message)
                    elif isinstance(message, mcp.JSONRPCRequest):
                        scope = self._answering[coerce_request_id(message.id)] = anyio.CancelScope()
                        tasks.start_soon(self._answer, on_request, message, scope)
                    elif not run_notify_intercept(intercept, message.method, message.params):
                        tasks.start_soon(self._hear, on_notify, message)
                    # Or a flood would keep the event loop to itself.
                    await asyncio.sleep(0)
                tasks.cancel_scope.cancel()
        finally:
            self._is_closed = True
            for each in self._pending.values():
                if not each.answer.done():
                    each.answer.set_result(None)

    def _send(self, method: str, params: Params, **more: Any) -> None:
        self._write(encoded({**more, "method": method} | ({"params": params} if params else {})) + b"\n")

    def _settle(self, answer: _Answer) -> None:
        pending = answer.id is not None and self._pending.get(coerce_request_id(answer.id))
        if pending and not pending.answer.done():
            pending.answer.set_result(answer)

    async def _answer(self, handle: _Handler, request: mcp.JSONRPCRequest, scope: anyio.CancelScope) -> None:
        """A request that the server has withdrawn gets no answer."""
        answer = error_answer(CLOSED)
        with scope:
            try:
                context = SimpleNamespace(request_id=request.id)
                answer = {"result": await handle(context, request.method, request.params)}
            except Exception as error:
                answer = error_answer(handler_exception_to_error_data(error) or _FAILED)
            finally:
                if self._answering.get(key := coerce_request_id(request.id)) is scope:
                    del self._answering[key]
                if not scope.cancel_called:
                    self._write(encoded({"id": request.id} | answer) + b"\n")

    async def _hear(self, on_notify: _Handler, message: mcp.JSONRPCNotification) -> None:
        """A listener that fails must not end the connection."""
        with suppress(Exception):
            match message.method, message.params:
                case "notifications/cancelled", {"requestId": number} if as_request_id(number) is not None:
                    if scope := self._answering.get(coerce_request_id(number)):
                        scope.cancel()
                case "notifications/progress", {"progressToken": number, **rest} if as_request_id(number) is not None:
                    if (pending := self._pending.get(coerce_request_id(number))) and pending.on_progress:
                        await _report(pending.on_progress, rest)
                case _:
                    await on_notify(None, message.method, message.params)


async def _report(listener: ProgressFnT, params: dict[str, Any]) -> None:
    done, total, words = map(params.get, ("progress", "total", "message"))
    if isinstance(done, int | float):
        total = float(total) if isinstance(total, int | float) else None
        await listener(float(done), total, words if isinstance(words, str) else None)
