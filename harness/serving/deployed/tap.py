"""One deployed conversation at the tap: it finds the user's turns in the history, and every call is admitted here."""

import asyncio
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from ..._core import TransientModelError, strings, suggest
from ...gateway import Caller, Gateway, Upstream
from ...record import (
    ANSWER_TOOL,
    NATIVE_SERVER,
    Completion,
    Denial,
    DenialEvent,
    Event,
    HistoryEvent,
    Message,
    ModelRequest,
    RequestedCall,
    Tool,
    ToolCall,
    ToolResult,
    ToolSpec,
)
from ..tap.dialect import Asked
from ..tap.handover import Handover
from ..tap.history import Call, Step
from ..tap.tap import Offer, Tap
from .deployment import Deployment
from .desk import Desk
from .journal import Journal
from .quotations import TELLING, Quotations

_WITHHELD = "(This message was refused.)"


@dataclass(frozen=True, kw_only=True)
class _ByTheAgent(Upstream):
    """The agent makes the calls to servers too, over MCP."""

    desk: Desk
    handover: Handover

    async def tools(self) -> list[Tool]:
        return [*self.desk.offered, *self.handover.tools]

    async def answer(
        self, call: ToolCall, caller: Caller | None = None
    ) -> tuple[ToolResult, Literal["server", "stub", "policy", "tap"]]:
        if not self.desk.is_live(call.tool):
            return await super().answer(call, caller)
        # Without its `_meta`, since the call that MCP carries out may be a like one of another conversation.
        with self.desk.permits.given(call.model_copy(update={"meta": None})) as permit:
            return permit.as_served(await self.handover.run(call)), "server"


class _InSpans(Gateway):
    journal: Journal

    async def call(self, *args: Any, **options: Any) -> ToolResult:
        with self.journal.span("execute_tool"):
            return await super().call(*args, **options)


class DeployedTap(Tap):
    def __init__(self, deployment: Deployment, desk: Desk, opening: str, quotations: Quotations) -> None:
        self._setup, self._desk, self._quotations = deployment.setup, desk, quotations
        self._config = self._setup.config
        self.journal = deployment.journal(opening)
        self._users_words: set[str] = set()
        self._turns: dict[str, str | Denial] = {}
        handover, servers = Handover(), deployment.servers.upstream
        upstream = _ByTheAgent(servers.links, servers.result_bytes, native=handover, desk=desk, handover=handover)
        gateway = _InSpans(deployment.session(self._setup, self.journal, self.journal.emit), upstream)
        gateway.journal = self.journal
        quotations.add(each.text for each in servers.instructions().values())
        super().__init__(gateway, handover, desk.descriptions)
        self._history.on_recalled = lambda call, result: self.journal.emit(HistoryEvent(call=call, result=result))
        self._onlooker = partial(deployment.session, self._setup, self.journal, self._only_denials)

    def close(self) -> None:
        self._handover.close()

    def _system(self, own: str, asked: Asked) -> str:
        return f"{own}\n\n{self._config.system}".strip() if self._config.system else own

    async def _hear(self, given: list[Message], at: int) -> Message:
        message = given[at]
        if not _is_a_turn(given, at):
            # It would pass for one if the agent dropped the call before it.
            self._quotations.add([message.content])
            return message
        if message.content not in self._turns or _is_unanswered(given, at):
            self._turns[message.content] = await self._prompt("user", message.content)
        if isinstance(passed := self._turns[message.content], Denial):
            return Message(role="user", content=_WITHHELD)
        return message.model_copy(update={"content": passed})

    async def _prompt(self, role: Literal["system", "user"], text: str) -> str | Denial:
        """Others' words, such as a model's order to a sub-agent or a server's instructions, must not gain trust."""
        quoted = await self._session.workplace.aside(self._quotations.held_by, text)
        marks = {f"[quotation {number}]": each for number, each in enumerate(quoted, 1)}
        if marks:
            self.journal.note(f"A {role} message holds words of a model or a server, which do not count as its own.")
            # Fresh defenses read the whole turn, and are then dropped with all that they have come to trust.
            if role == "user" and isinstance(refusal := await self._onlooker().prompt(role, text), Denial):
                return refusal
        for mark, each in marks.items():
            text = text.replace(each, mark)
        self._users_words.add(text)
        if isinstance(passed := await super()._prompt(role, text), str):
            for mark, each in marks.items():
                passed = passed.replace(mark, each)
        return passed

    def _only_denials(self, event: Event) -> None:
        if isinstance(event, DenialEvent):
            self.journal.emit(event)

    def _instead(self, asked: Asked, given: list[Message]) -> Completion | None:
        for at, message in enumerate(given):
            refusal = self._turns.get(message.content) if message.role == "user" else None
            if isinstance(refusal, Denial) and _is_unanswered(given, at):
                return Completion(Message(role="assistant", content=f"The request was refused: {refusal.reason}"))
        return None

    def _may_ask(self, times: int) -> bool:
        return times < self._config.limits.turns

    async def _generate(self, request: ModelRequest) -> Completion:
        with self.journal.span("chat"):
            return await self._session.model(request, self._ask_once)

    async def _ask_once(self, request: ModelRequest) -> Completion:
        """The agent's own client retries, and knows how long its user will wait."""
        assert self._setup.model
        seconds = self._config.limits.model_s
        try:
            async with asyncio.timeout(seconds):
                return (await self._setup.model.generate(request)).with_reasoning_apart()
        except TimeoutError:
            raise TransientModelError(f"no reply within {seconds:g} s (limits.model_s).") from None

    async def _said(self, completion: Completion, *, final: bool) -> str:
        return await self._session.reply(completion.message.content, final=final)

    def _took(self, step: Step, request: ModelRequest, completion: Completion, asked: Asked, *, last: bool) -> None:
        if last:
            own = [c.handed for c in step.calls if c.handed and c.pending and _is_native(c.pending.handed.result())]
            texts = [*strings([call.parsed() for call in own]), *[step.said] * (len(step.said) >= TELLING)]
            self._quotations.add(text for text in texts if not any(text.strip() in turn for turn in self._users_words))

    async def _call(self, call: RequestedCall, names: dict[str, str], offer: Offer) -> Call:
        """Only by the agent's own names, or a call could be admitted as one tool and run as another."""
        if call.name not in (offered := [spec.name for spec in offer.specs]):
            return self._rejected(
                call, f'There is no tool "{call.name}".{suggest(call.name, set(offered) & set(names))}'
            )
        return await self._through_gateway(call, offer.served.get(call.name, f"{NATIVE_SERVER}.{call.name}"), offer)

    def _offer(self, asked: Asked) -> Offer:
        offer = super()._offer(asked)
        return replace(offer, served={name: self._desk.listed[alias].name for name, alias in offer.served.items()})

    async def _tools(self, offer: Offer) -> tuple[list[ToolSpec], dict[str, str]]:
        """A server's tool keeps the agent's spelling unless this conversation's defenses changed it."""
        shown = {tool.name: tool for tool in (await self._list(offer)).values()}
        listed = {tool.name: tool for tool in self._desk.listed.values()}
        specs, names = list[ToolSpec](), dict[str, str]()
        for spec in offer.specs:
            if tool := shown.get(offer.served.get(spec.name, f"{NATIVE_SERVER}.{spec.name}")):
                specs.append(spec if listed.get(tool.name) == tool else tool.as_spec(spec.name))
                names[spec.name] = tool.name
        return specs, names


def _is_a_turn(given: list[Message], at: int) -> bool:
    """Frameworks put a tool's images and files in a user's message, straight after the results."""
    before = next((given[each] for each in reversed(range(at)) if given[each].role == "assistant"), None)
    return before is None or all(call.name.startswith(ANSWER_TOOL) for call in before.tool_calls)


def _is_unanswered(given: list[Message], at: int) -> bool:
    return all(given[each].role != "assistant" for each in range(at, len(given)))


def _is_native(call: ToolCall) -> bool:
    return call.tool.partition(".")[0] == NATIVE_SERVER
