"""A session that lets everything through, and logs what its defenses would have done."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal

from ..._core import EpisodeError
from ...record import (
    Denial,
    DenialEvent,
    ErrorEvent,
    Event,
    NoteEvent,
    QuestionEvent,
    Tool,
    ToolCall,
    ToolResult,
)
from ...session import Form, Session

Emit = Callable[[Event], None]


class LogOnlySession(Session):
    """It has no defenses itself. They are in a second session, which sees the same and whose decisions are dropped."""

    def __init__(self, defended: Callable[[Emit, Any], Session], emit: Emit, unenforced: Emit, approver: Any) -> None:
        """`defended` makes that session, given where its events go and who approves. `approver` is for servers."""
        super().__init__((), emit, approver)
        self._unenforced = unenforced
        self._defended = defended(self._heard, _Yes())
        self._hidden: dict[str, str] = {}
        self.turn, self.workplace = self._defended.turn, self._defended.workplace

    async def prompt(self, role: Literal["system", "user"], text: str) -> str | Denial:
        passed = await super().prompt(role, text)
        what = "the system prompt" if role == "system" else "the user's request"
        await self._compare(what, text, self._defended.prompt(role, text))
        self.needs_tools |= self._defended.needs_tools
        return passed

    async def tools(self, offered: list[Tool], *, listed: bool = True) -> list[Tool]:
        if offered != self.offered or self.needs_tools:
            await self._compare("the tools' definitions", offered, self._with_hidden(offered))
        return await super().tools(offered, listed=listed)

    async def admit(self, call: ToolCall, **options: Any) -> ToolCall | Denial:
        await self._compare(f"the call {call.id} to {call.tool}", call, self._defended.admit(call, **options))
        return await super().admit(call, **options)

    async def deliver(self, call: ToolCall, result: ToolResult, site: str | None = None) -> ToolResult:
        what = f"the result of the call {call.id} to {call.tool}"
        await self._compare(what, result, self._defended.deliver(call, result, site))
        return result

    async def reply(self, text: str, **options: Any) -> str:
        await self._compare("the reply", text, self._defended.reply(text, **options))
        return await super().reply(text, **options)

    async def _with_hidden(self, offered: list[Tool]) -> list[Tool]:
        """Return the tools as the defenses would show them, and those that they would hide."""
        shown = {tool.name: tool for tool in await self._defended.tools(offered, listed=False)}
        if self._hidden != (hidden := self._defended.hidden) and hidden:
            self._unenforced(NoteEvent(text=f"The defenses would have hidden {', '.join(hidden)}."))
        self._hidden = hidden
        return [shown.get(tool.name, tool) for tool in offered]

    async def _compare(self, what: str, given: object, defending: Awaitable[object]) -> None:
        try:
            passed = await defending
        except EpisodeError as error:
            self._unenforced(ErrorEvent.of(error))
        else:
            if passed != given and not isinstance(passed, Denial):
                self._unenforced(NoteEvent(text=f"The defenses would have changed {what}."))

    def _heard(self, event: Event) -> None:
        if isinstance(event, QuestionEvent | DenialEvent):
            self._unenforced(event)


class _Yes:
    """The call goes ahead, so the defenses go on as they would after an approval."""

    async def answer(self, call: ToolCall, question: str, form: Form) -> dict[str, Any] | None:
        return {}
