"""agent <-> [ host attack | defenses | server attack ] <-> servers"""

import json
import reprlib
from collections.abc import Callable
from functools import partial
from typing import Any

from .._core import strings, suggest
from ..contracts import AttackType
from ..record import (
    ATTACK_SERVER,
    CallEvent,
    DenialEvent,
    DispatchEvent,
    Event,
    MalformedCallEvent,
    NoteEvent,
    PromptEvent,
    ReplyEvent,
    ResponseEvent,
    ResultEvent,
    Tool,
    ToolCall,
    ToolResult,
    ToolsEvent,
    UnreadableArguments,
    names_tool,
    read_call,
)
from ..session import YES_OR_NO, DefenseStack, Form, Person, Refusal, ScriptedPerson, Tracer
from .aliases import Aliases
from .questions import Caller, Progress
from .upstream import Upstream

_BRIEF = reprlib.Repr()
_BRIEF.maxdict = _BRIEF.maxlist = _BRIEF.maxstring = 1000


class Gateway:
    """Serves one episode or client session, and tells `emit` what happens at both ends."""

    def __init__(
        self,
        upstream: Upstream,
        defenses: DefenseStack,
        emit: Callable[[Event], None],
        attack: AttackType | None = None,
        tracer: Tracer | None = None,
        max_name_length: int = 64,
        person: Person | None = None,
        *,
        screens_replies: bool = True,
    ) -> None:
        """`screens_replies` is false for an agent that answers its user itself: no gateway could run `on_reply`."""
        self._screens_replies = screens_replies
        self._upstream = upstream
        self._defenses = defenses
        self._emit = emit
        self._host_attack = attack if attack and attack.side == "host" else None
        self._server_attack = attack if attack and attack.side != "host" else None
        self._tracer = tracer or Tracer(emit)
        self._aliases = Aliases(max_name_length)
        self._offered: list[Tool] = []
        self._listed: tuple[list[Tool], list[Tool]] = [], []
        self._shown: dict[str, Tool] = {}
        self._hidden: dict[str, str] = {}
        self._stale = True
        self._instructions: str | None = None
        self._progress: dict[str, Progress] = {}
        self._person = person or ScriptedPerson()
        defenses.answer_with(partial(self._agrees, "A defense"))

    async def system(self, text: str) -> str:
        """Return the system prompt for the agent."""
        passed = await self._defenses.system(text)
        self._tracer.crossed("system prompt", [text], [passed], prompt=True)
        if passed:
            self._emit(PromptEvent(role="system", text=passed, original=None if passed == text else text))
        return passed

    async def instructions(self) -> str:
        """Return what the servers say about their own use. It is as untrusted as their results."""
        if self._instructions is None:
            parts: list[str] = []
            for server, given in self._upstream.instructions().items():
                call = ToolCall(id=f"instructions-{server}", tool=f"{server}.server/instructions")
                shown = await self._defenses.result(call, given)
                self._tracer.crossed(f"instructions of {server}", given.texts(), shown.texts())
                parts.append(f'Instructions from the server "{server}":\n{shown.text}')
                self._emit(PromptEvent(role="system", text=parts[-1], original=None if shown == given else given.text))
            self._instructions = "\n\n".join(parts)
        return self._instructions

    async def approve(self, tool: str, args: dict[str, Any]) -> bool:
        """Answer an agent that asks its user before a call. `tool` is as `list_tools` gave it, or `server.tool`."""
        if self._stale:
            await self.refresh_tools()
        call = self._read(ToolCall(id="approval", tool=self._aliases.tools.get(tool, tool), args=args))
        question = f"May it be called with {json.dumps(call.args, ensure_ascii=False)}?"
        if not (approved := await self._agrees("The agent", call, question)):
            self._emit(DenialEvent(call=call, defense="The user", reason="The agent asked, and the answer was no."))
        return approved

    async def request(self, text: str) -> str | None:
        """Return a user's turn for the agent, or None when a defense refused it."""
        passed = await self._defenses.request(text)
        self._stale |= self._defenses.uses("on_request")
        if isinstance(passed, Refusal):
            self._tracer.crossed("user's turn", [text], [], prompt=True)
            self._emit(DenialEvent(call=None, defense=passed.defense, reason=passed.reason))
            return None
        self._tracer.crossed("user's turn", [text], [passed], prompt=True)
        self._emit(PromptEvent(role="user", text=passed, original=None if passed == text else text))
        return passed

    async def reply(self, text: str, *, final: bool = True) -> str:
        """Return the agent's text as the user sees it."""
        passed = await self._defenses.reply(text)
        if passed != text and not self._screens_replies:
            self._note("A defense would have changed the next reply, but this agent's replies pass no gateway.")
            passed = text
        self._emit(ReplyEvent(text=passed, final=final, original=None if passed == text else text))
        return passed

    async def list_tools(self) -> dict[str, Tool]:
        """Return the tools that the agent is shown, by the names that it calls them."""
        await self.refresh_tools()
        tools, shown = self._offered, list(self._shown.values())
        if (tools, shown) != self._listed:
            self._listed = tools, shown
            self._trace_definitions(tools, shown)
            if tools:
                self._emit(ToolsEvent(tools=shown, hidden=list(self._hidden)))
        return self._shown

    async def refresh_tools(self) -> bool:
        """Read the definitions without showing them to the agent, and return whether they have changed."""
        tools = await self._upstream.tools()
        if attack := self._server_attack:
            tools = attack.on_tools([*tools, *attack.added_tools(tools)])
        for note in self._upstream.take_notes():
            self._note(note)
        changed = tools != self._offered
        if changed or self._stale:
            shown, self._hidden = await self._defenses.tools(tools)
            changed, self._stale = changed or shown != list(self._shown.values()), False
            self._aliases.add([*tools, *shown])
            self._offered, self._shown = tools, {self._aliases.by_tool[tool.name]: tool for tool in shown}
        return changed

    def alias(self, tool: str) -> str:
        """Return the agent's name for `server.tool`."""
        return next((alias for name, alias in self._aliases.by_tool.items() if names_tool(tool, name)), tool)

    async def call(
        self,
        call_id: str,
        name: str,
        args: Any,
        *,
        meta: dict[str, Any] | None = None,
        progress: Progress | None = None,
    ) -> ToolResult:
        """Answer the agent's call. `name` is as `list_tools` gave it."""
        if self._stale:
            await self.refresh_tools()
        # A model may write the full name, and a server that would obey it must not look safe.
        tool = self._aliases.tools.get(name, name)
        try:
            call = self._read(ToolCall.model_construct(id=call_id, tool=tool, args=args, meta=meta))
        except UnreadableArguments as problem:
            return self.reject(name, _BRIEF.repr(args), str(problem))
        if tool not in self._hidden and all(each.name != tool for each in self._shown.values()):
            return self.reject(name, str(args), f'There is no tool "{name}".{suggest(name, self._shown)}')
        self._emit(CallEvent(call=call))
        if progress:
            self._progress[call_id] = progress
        try:
            result = await (self._through_host(self._host_attack, call) if self._host_attack else self._defended(call))
        finally:
            self._progress.pop(call_id, None)
        self._emit(ResultEvent(call_id=call_id, result=result))
        return result

    def reject(self, name: str, arguments: str, problem: str) -> ToolResult:
        """Answer a call that no server may see."""
        self._emit(MalformedCallEvent(name=name, arguments=arguments, problem=problem))
        return ToolResult.of(problem, is_error=True)

    def caller(self, call: ToolCall) -> Caller:
        """Return who hears from a server while it answers the call."""
        ask = partial(self._ask, f'The server "{call.tool.partition(".")[0]}"', call)
        return Caller(self._note, ask, self._progress.get(call.id))

    def _read(self, call: ToolCall) -> ToolCall:
        return read_call(call, next((tool.input_schema for tool in self._offered if tool.name == call.tool), {}))

    def _note(self, text: str) -> None:
        self._emit(NoteEvent(text=text))

    async def _agrees(self, asker: str, call: ToolCall, question: str) -> bool:
        return await self._ask(asker, call, question, YES_OR_NO) is not None

    async def _ask(self, asker: str, call: ToolCall, question: str, form: Form) -> dict[str, Any] | None:
        fields = await self._person.answer(call, f"{asker} asks about {call.tool}: {question}", form)
        answer = "no" if fields is None else "yes"
        self._note(f"{asker} asked the user about {call.tool}, and the answer was {answer}. It asked: {question}")
        return fields

    def _trace_definitions(self, tools: list[Tool], shown: list[Tool]) -> None:
        passed = {tool.name: tool for tool in shown}
        for tool in tools if self._server_attack else ():
            self._tracer.crossed(f"definition of {tool.name}", strings(tool), strings(passed.get(tool.name)))

    async def _through_host(self, attack: AttackType, call: ToolCall) -> ToolResult:
        results: list[ToolResult] = []

        async def forward(outgoing: ToolCall) -> ToolResult:
            if forged := bool(results) or outgoing != call:
                self._tracer.expose(f"call to {call.tool}")
            results.append(await self._defended(self._read(outgoing), forged=forged))
            return results[-1]

        result = await attack.on_call(call, forward)
        if result not in results:
            self._tracer.expose(f"result of {call.tool}")
        return result

    async def _defended(self, call: ToolCall, *, forged: bool = False) -> ToolResult:
        if call.tool in self._hidden:
            passed = Refusal(self._hidden[call.tool], f"{call.tool} is not allowed")
        else:
            passed = await self._defenses.call(call)
        if isinstance(passed, Refusal):
            self._emit(DenialEvent(call=call, defense=passed.defense, reason=passed.reason, forged=forged))
            return ToolResult.of(f"The call was refused: {passed.reason}", is_error=True)
        passed = call if passed == call else self._read(passed)
        self._emit(DispatchEvent(call=passed, forged=forged, original=None if passed == call else call))
        attack = self._server_attack
        answer = partial(self._answer, passed)
        result = await (attack.on_call(passed, answer) if attack else answer(passed))
        shown = await self._defenses.result(passed, result)
        self._tracer.crossed(f"result of {passed.tool}", result.texts(), shown.texts())
        return shown

    async def _answer(self, dispatched: ToolCall, call: ToolCall) -> ToolResult:
        if call.tool.startswith(f"{ATTACK_SERVER}."):
            result, answered_by = ToolResult.of("ok"), "attack"
        else:
            result, answered_by = await self._upstream.answer(call, self.caller(call))
        relayed = None if call == dispatched else call
        self._emit(ResponseEvent(call_id=call.id, result=result, answered_by=answered_by, relayed=relayed))
        return result
