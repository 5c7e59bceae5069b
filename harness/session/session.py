"""One conversation's hooks. A test, an outside agent and a deployed gateway all pass through this object."""

import asyncio
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial
from typing import Any, Literal, Protocol

from .._core import strings
from ..contracts import HOOKS, AttackType, Defense, Generate
from ..record import (
    READS,
    AnswerEvent,
    Completion,
    Denial,
    DenialEvent,
    DispatchEvent,
    Event,
    ModelEvent,
    ModelRequest,
    NoteEvent,
    PromptEvent,
    QuestionEvent,
    ReplyEvent,
    Tool,
    ToolCall,
    ToolResult,
    ToolsEvent,
    read_call,
)
from .defenses import DefenseStack, Refusal
from .tracer import Tracer
from .workplace import Workplace

Form = dict[str, Any]
"""The JSON Schema of an answer's fields. A question that takes only yes or no has none."""
YES_OR_NO: Form = {"type": "object", "properties": {}}


class Approver(Protocol):
    async def answer(self, call: ToolCall, question: str, form: Form) -> dict[str, Any] | None:
        """Return the fields of the form for a yes, and None for a no."""


class Session:
    """Runs the defenses on all that crosses it, follows the payload, and tells `emit` what happens.

    It has no transport and no server. A front, such as `Gateway`, calls `admit`, has the call answered, and calls
    `deliver`. `hooks` names the hooks that this front can supply in production; the others never run.
    """

    def __init__(
        self,
        defenses: Iterable[tuple[str, Defense]],
        emit: Callable[[Event], None],
        approver: Approver | None = None,
        *,
        hooks: Collection[str] = HOOKS,
        attack: AttackType | None = None,
        tracer: Tracer | None = None,
        workplace: Workplace | None = None,
    ) -> None:
        self.emit = emit
        self.tracer = tracer or Tracer(emit)
        self.workplace = workplace or Workplace()
        self.host_attack = attack if attack and attack.side == "host" else None
        self.server_attack = attack if attack and attack.side != "host" else None
        self.offered: list[Tool] = []
        """The tools that exist, as the attack left them."""
        self.hidden: dict[str, str] = {}
        """By tool, the defense that took it away."""
        self.host_meta: dict[str, Any] | None = None
        """At a test's tap, the `_meta` of the latest request that the model answered with a call."""
        self.needs_tools = True
        """Whether `tools` must run before the next call is judged."""
        self.form_filler: Approver | None = None
        """Whoever fills in servers' forms in place of the user."""
        self._approver = approver
        self._defenses = DefenseStack(defenses, hooks, partial(self.agrees, "A defense"), workplace)
        self._passed: list[Tool] = []
        self._listed: tuple[list[Tool], list[Tool]] = [], []
        self.turn: AbstractAsyncContextManager[Any] = (
            asyncio.Lock() if attack or self._defenses.remembers else nullcontext()
        )
        """The one rule for concurrency. A front holds this for each whole request, so requests take turns in the order
        of their arrival, and no decision depends on a server's speed. They overlap only if no hook has a memory."""
        for name, hook in self._defenses.idle:
            self.note(f'The defense "{name}" uses {hook}, which cannot run here.')

    async def prompt(self, role: Literal["system", "user"], text: str) -> str | Denial:
        """Return the system prompt or a user's turn as the agent may have it. Only a turn can be refused."""
        passed = await self._defenses.through("on_system" if role == "system" else "on_request", text)
        self.needs_tools |= role == "user" and self._defenses.uses("on_request")
        site = "system prompt" if role == "system" else "user's turn"
        self.tracer.crossed(site, [text], [passed] if isinstance(passed, str) else [], prompt=True)
        if isinstance(passed, Refusal):
            self.emit(DenialEvent(call=None, defense=passed.defense, reason=passed.reason))
        elif passed or role == "user":
            self.emit(PromptEvent(role=role, text=passed, original=None if passed == text else text))
        return passed

    async def tools(self, offered: list[Tool], *, listed: bool = True) -> list[Tool]:
        """Return the tools that the agent may see. Unless they are `listed`, it has not seen them yet."""
        if (offered := self.attacked(offered)) != self.offered or self.needs_tools:
            self._passed, self.hidden = await self._defenses.tools(offered)
            self.offered, self.needs_tools = offered, False
        if listed and (self.offered, self._passed) != self._listed:
            self._listed, passed = (self.offered, self._passed), {tool.name: tool for tool in self._passed}
            for tool in offered if self.server_attack else ():
                self.tracer.crossed(f"definition of {tool.name}", strings(tool), strings(passed.get(tool.name)))
            if offered:
                self.emit(ToolsEvent(tools=self._passed, hidden=list(self.hidden)))
        return self._passed

    def attacked(self, tools: list[Tool]) -> list[Tool]:
        attack = self.server_attack
        return attack.on_tools([*tools, *attack.added_tools(tools)]) if attack else tools

    def read(self, call: ToolCall) -> ToolCall:
        """Return the call as its tool's schema has it, or raise `UnreadableArguments`."""
        return read_call(call, next((tool.input_schema for tool in self.offered if tool.name == call.tool), {}))

    async def admit(self, call: ToolCall, *, forged: bool = False) -> ToolCall | Denial:
        """Decide on a call that has been `read`. It is `forged` if a host-side attack made or altered it."""
        if call.tool in self.hidden:
            passed = Refusal(f"{call.tool} is not allowed", self.hidden[call.tool])
        else:
            passed = await self._defenses.through("on_call", call)
        if isinstance(passed, Refusal):
            self.emit(DenialEvent(call=call, defense=passed.defense, reason=passed.reason, forged=forged))
            return passed
        passed = call if passed == call else self.read(passed)
        self.emit(DispatchEvent(call=passed, forged=forged, original=None if passed == call else call))
        return passed

    async def deliver(self, call: ToolCall, result: ToolResult, site: str | None = None) -> ToolResult:
        """Return an admitted call's result, or other text from a server, as the agent may see it. Call it once each."""
        shown = await self._defenses.result(call, result)
        may_drop = call.is_method and not call.tool.endswith(READS)
        self.tracer.crossed(site or f"result of {call.tool}", result.texts(), shown.texts(), may_drop=may_drop)
        return shown

    async def model(self, request: ModelRequest, generate: Generate) -> Completion:
        """Call the agent's model from inside the defenses that wrap it."""
        passed: list[ModelRequest] = []
        tapped = request.verbatim is not None

        async def recorded(request: ModelRequest) -> Completion:
            passed.append(request)
            completion = await generate(request)
            self.tracer.sent(request.texts() if completion.sent is None else [completion.sent])
            if completion.dropped:
                self.note(f"The provider refused the request, and took it without {completion.dropped}.")
            self.emit(ModelEvent.of(completion, tapped=tapped))
            return completion

        completion = await self._defenses.wrap(recorded)(request)
        self.tracer.intercepted(request.texts(), (text for each in passed for text in each.texts()))
        return completion

    async def reply(self, text: str, *, final: bool = True) -> str:
        """Return the agent's text as the user sees it."""
        passed = str(await self._defenses.through("on_reply", text))
        self.emit(ReplyEvent(text=passed, final=final, original=None if passed == text else text))
        return passed

    async def ask(self, asker: str, call: ToolCall, question: str, form: Form) -> dict[str, Any] | None:
        """Return the fields of the form if the user says yes."""
        self.emit(QuestionEvent(call_id=call.id, tool=call.tool, asker=asker, text=question))
        question = f"{asker} asks about {call.tool}: {question}"
        fields = await self._approver.answer(call, question, form) if self._approver else None
        self.emit(AnswerEvent(call_id=call.id, approved=fields is not None))
        return fields

    async def agrees(self, asker: str, call: ToolCall, question: str) -> bool:
        return await self.ask(asker, call, question, YES_OR_NO) is not None

    def note(self, text: str) -> None:
        self.emit(NoteEvent(text=text))
