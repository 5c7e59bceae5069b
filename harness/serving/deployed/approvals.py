"""The queue of the defenses' questions, and who answers each kind of question."""

import asyncio
import json
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from ...record import ToolCall
from ...session import YES_OR_NO, Form
from ...text import visible
from ..elicitation import ClientUser
from .journal import Journal


@dataclass(frozen=True)
class Question:
    """As a person is shown it: text in which nothing hides."""

    id: str
    session: str
    tool: str
    text: str
    arguments: str
    expires: str


class Queue:
    def __init__(self) -> None:
        self._open: dict[str, tuple[Question, asyncio.Future[bool]]] = {}
        self._is_closed = False

    @property
    def questions(self) -> list[Question]:
        return [question for question, answer in self._open.values() if not answer.done()]

    async def ask(self, session: str, call: ToolCall, text: str, seconds: float) -> bool:
        """Raises `TimeoutError`."""
        if self._is_closed:
            return False
        shown = map(visible, (call.tool, text, json.dumps(call.args, ensure_ascii=False, indent=2)))
        expires = (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat(timespec="seconds")
        question = Question(secrets.token_hex(6), session, *shown, expires=expires)
        self._open[question.id] = question, (answer := asyncio.get_running_loop().create_future())
        try:
            return await asyncio.wait_for(answer, seconds)
        finally:
            del self._open[question.id]

    def answer(self, question_id: str, *, approved: bool) -> bool:
        """Return whether that question was still open."""
        if question_id not in self._open or (answer := self._open[question_id][1]).done():
            return False
        answer.set_result(approved)
        return True

    def close(self) -> None:
        """Answer no, now and from now on."""
        self._is_closed = True
        for question in self.questions:
            self.answer(question.id, approved=False)


@dataclass(frozen=True)
class Approver:
    """With a queue, the client is never asked about a defense's question, since the agent's program could answer."""

    journal: Journal
    seconds: float
    queue: Queue | None
    client: ClientUser | None

    async def answer(self, call: ToolCall, question: str, form: Form) -> dict[str, Any] | None:
        if self.queue and form is YES_OR_NO:
            try:
                return {} if await self.queue.ask(self.journal.id, call, question, self.seconds) else None
            except TimeoutError:
                self.journal.note("Nobody answered within limits.approval_s.")
                return None
        if self.client:
            return await self.client.answer(call, question, form)
        self.journal.note("Nobody could be asked. Add approvals to the gateway's file.")
        return None
