"""The gateway as the agent's model provider: finds each request's conversation, with no help from the client.

A request continues a conversation only if its history holds that conversation's latest exchange. Any other history,
such as a first request, a fork or one from before a restart, begins a conversation that reads it from the start.
"""

import asyncio
from collections import ChainMap, OrderedDict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from ..._core import AgentError, ModelError, StoreError, TransientModelError, digest
from ...record import Message
from ..tap.wire import Received, Unreadable, Wire
from .deployment import Deployment, Stopping
from .desk import Desk
from .quotations import Quotations
from .tap import DeployedTap

SESSION_HEADER = "tiltyard-session"
_STORED_HISTORIES = 8
"""How far back a conversation's `previous_response_id` may reach."""


@dataclass(eq=False)
class _Conversation:
    tap: DeployedTap
    is_named: bool
    key: str | None = None
    """What its next request must show. None while one is answered, so that no second client can join it."""
    call_ids: set[str] = field(default_factory=set)
    """Those of its latest reply with calls. They are random, so no other conversation has them."""
    requests: int = 0
    stored: set[str] = field(default_factory=set)
    histories: deque[str] = field(default_factory=deque)


class Provider:
    def __init__(self, deployment: Deployment, desk: Desk) -> None:
        self._deployment, self._desk = deployment, desk
        self._conversations: OrderedDict[_Conversation, None] = OrderedDict()
        self._by_key: dict[str, list[_Conversation]] = {}
        self._stored: dict[str, Any] = {}
        file = deployment.setup.config.file.resolve()
        self._quotations = Quotations(file.with_name(f"{file.stem}-quotations.txt"))
        self._ended: set[str] = set()
        """The keys of named conversations. A sub-agent's history does not show what its parent has read."""

    async def aclose(self) -> None:
        for conversation in list(self._conversations):
            self._end(conversation)
        await asyncio.sleep(0)

    async def respond(self, request: Request) -> Response:
        wire = Wire(ChainMap(kept := dict[str, Any](), self._stored))
        if response := wire.without_a_model(request):
            return response
        try:
            with self._deployment.at_work():
                self._deployment.spans.join_trace(request.headers)
                received = await wire.read(request)
                await self._desk.catch_up()
                conversation = self._take(received.asked.messages, request.headers.get(SESSION_HEADER))
                return await self._respond(conversation, request, received, wire, kept)
        except Unreadable as error:
            self._deployment.audit.failure(None, AgentError(str(error)))
            return wire.refusal(request, f"Tiltyard: {error}")
        except Stopping as error:
            return wire.refusal(request, str(error), 503)
        except StoreError as error:
            self._deployment.audit.failure(None, error)
            return wire.refusal(request, "The gateway cannot write its log.", 503)

    async def _respond(
        self, conversation: _Conversation, request: Request, received: Received, wire: Wire, kept: dict[str, Any]
    ) -> Response:
        """After a defense's failure the conversation ends, so that a retry meets defenses which saw all of it."""
        history, journal, goes_on = received.asked.messages, conversation.tap.journal, True
        answering = asyncio.ensure_future(conversation.tap.answer(received))
        leaving = asyncio.ensure_future(request.receive())
        try:
            await asyncio.wait([answering, leaving], return_when="FIRST_COMPLETED")
            if answering.cancel():
                await asyncio.wait([answering])
                journal.note("The agent left before its model's answer was ready.")
                return Response(status_code=499)
            reply, response = answering.result().message, received.reply(answering.result())
            history = [*history, reply]
            conversation.call_ids = {call.id for call in reply.tool_calls} or conversation.call_ids
            self._store(conversation, kept, received.dialect.last_stored)
            return response
        except ModelError as error:
            journal.failure(error)
            return _for_a_retry(wire, request, error, self._deployment.audit.redactor.text(str(error)))
        except Exception as error:
            goes_on = False
            return wire.refusal(request, journal.failure(error))
        finally:
            answering.cancel()
            leaving.cancel()
            self._put_back(conversation, history, goes_on=goes_on)

    def _take(self, history: list[Message], name: str | None) -> _Conversation:
        """Conversations with the same key have had the very same history, so either will do for either client."""
        keys = [digest("name", name)] if name else _keys(history)
        if name and digest("name", name) in self._ended:
            raise Unreadable("this session was ended to make room (limits.sessions). Start another.")
        if conversation := next((self._by_key[key][-1] for key in keys if key in self._by_key), None):
            if not name:
                self._file(conversation, None)
        else:
            opening = "A session began at the tap." + (f' Its name is "{name}".' if name else "")
            conversation = _Conversation(
                DeployedTap(self._deployment, self._desk, opening, self._quotations), bool(name)
            )
            self._file(conversation, digest("name", name) if name else None)
        conversation.requests += 1
        self._conversations[conversation] = None
        self._conversations.move_to_end(conversation)
        return conversation

    def _put_back(self, conversation: _Conversation, history: list[Message], *, goes_on: bool) -> None:
        conversation.requests -= 1
        if conversation not in self._conversations:
            return
        if not goes_on and not conversation.is_named:
            self._end(conversation)
        elif not conversation.is_named:
            at = _last_calls(history)
            is_own = at is not None and history[at].tool_calls[0].id in conversation.call_ids
            self._file(conversation, _since(history, at) if is_own and at is not None else _whole(history))
        while len(self._conversations) > self._deployment.setup.config.limits.sessions:
            if (idle := next((each for each in self._conversations if not each.requests), None)) is None:
                break
            self._end(idle)

    def _file(self, conversation: _Conversation, key: str | None) -> None:
        if old := conversation.key:
            self._by_key[old].remove(conversation)
            if not self._by_key[old]:
                del self._by_key[old]
        conversation.key = key
        if key:
            self._by_key.setdefault(key, []).append(conversation)

    def _store(self, conversation: _Conversation, kept: dict[str, Any], history_id: str | None) -> None:
        self._stored |= kept
        conversation.stored.update(kept)
        conversation.histories.extend(filter(None, [history_id]))
        if len(conversation.histories) > _STORED_HISTORIES:
            conversation.stored.discard(oldest := conversation.histories.popleft())
            self._stored.pop(oldest, None)

    def _end(self, conversation: _Conversation) -> None:
        if conversation.is_named and conversation.key:
            self._ended.add(conversation.key)
        self._file(conversation, None)
        del self._conversations[conversation]
        for name in conversation.stored:
            self._stored.pop(name, None)
        conversation.tap.close()


def _keys(history: list[Message]) -> Iterator[str]:
    """Yield the keys of a request that is sent again after a failure, and of one that follows a reply."""
    answered = next((at + 1 for at in reversed(range(len(history))) if history[at].role == "assistant"), 0)
    parts = [history, history[:answered]] if answered else [history]
    if (at := _last_calls(history)) is not None:
        yield from (_since(part, at) for part in parts)
    yield from map(_whole, parts)


def _last_calls(history: list[Message]) -> int | None:
    return next((at for at in reversed(range(len(history))) if history[at].tool_calls), None)


def _since(history: list[Message], at: int) -> str:
    """Agents shorten what came before, and rewrite results and the system prompt."""
    said = [each.content.strip() for each in history[at + 1 :] if each.role in ("user", "assistant")]
    return digest("since", history[at].tool_calls[-1].id, said)


def _whole(history: list[Message]) -> str:
    return digest([[each.role, each.content.strip(), each.tool_calls, each.media] for each in history])


def _for_a_retry(wire: Wire, request: Request, error: ModelError, words: str) -> Response:
    if not isinstance(error, TransientModelError):
        return wire.refusal(request, words)
    response = wire.refusal(request, words, 503)
    if error.retry_after:
        response.headers["Retry-After"] = f"{error.retry_after:.0f}"
    return response
