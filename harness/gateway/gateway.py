"""A session's way to its MCP servers: agent <-> [ host attack | defenses | server attack ] <-> servers."""

import json
import re
import reprlib
from collections import Counter
from functools import partial
from typing import Any

import mcp_types as mcp

from .._core import digest, strings, suggest
from ..contracts import AttackType, Model
from ..record import (
    ATTACK_SERVER,
    INSTRUCTIONS,
    CallEvent,
    Denial,
    DenialEvent,
    MalformedCallEvent,
    PromptEvent,
    ResponseEvent,
    ResultEvent,
    Tool,
    ToolCall,
    ToolResult,
    UnreadableArguments,
    names_tool,
)
from ..session import Session
from .asides import Asides
from .forms import put_form
from .questions import Caller, Peer
from .standing import is_as_severe
from .upstream import Upstream

_ILLEGAL = re.compile(r"[^A-Za-z0-9_-]")
_MOST_LINKS = 10_000
_BRIEF = reprlib.Repr()
_BRIEF.maxdict = _BRIEF.maxlist = _BRIEF.maxstring = 1000


class Aliases:
    """A tool's own name where that is unique and legal, else `server__tool`. A name once given never changes."""

    def __init__(self, max_length: int) -> None:
        self._max_length = max_length
        self.by_tool: dict[str, str] = {}
        self.tools: dict[str, str] = {}

    def add(self, tools: list[Tool]) -> None:
        counts = Counter({tool.name: tool.own_name for tool in tools}.values())
        # Legal names go first, so that an alias never takes the name of another tool.
        for tool in sorted(tools, key=lambda tool: counts[tool.own_name] > 1 or bool(_ILLEGAL.search(tool.own_name))):
            if tool.name not in self.by_tool:
                alias = self._choose(tool, unique=counts[tool.own_name] == 1)
                self.by_tool[tool.name], self.tools[alias] = alias, tool.name

    def _choose(self, tool: Tool, *, unique: bool) -> str:
        own, full = (_ILLEGAL.sub("_", name) for name in (tool.own_name, f"{tool.server}__{tool.own_name}"))
        for name in [own, full] if unique else [full]:
            if 0 < len(name) <= self._max_length and name not in self.tools:
                return name
        return f"{full[: self._max_length - 9]}_{digest(tool.name)[:8]}"


class Gateway:
    """Names the tools for the agent, and takes each call through `admit`, its server and `deliver`."""

    def __init__(self, session: Session, upstream: Upstream, max_name_length: int = Model.max_tool_name) -> None:
        self.session, self.upstream = session, upstream
        self._aliases = Aliases(max_name_length)
        self._passed: list[Tool] | None = None
        self.shown: dict[str, Tool] = {}
        self.asides = Asides(session)
        self._instructions: str | None = None
        self._issuers: dict[str, str] = {}

    async def instructions(self) -> str:
        """Return what the servers say about their own use. It is as untrusted as their results."""
        if self._instructions is None:
            parts: list[str] = []
            own = self.upstream.instructions()
            for server in list(self.upstream.links):
                call = ToolCall(id=f"instructions-{server}", tool=f"{server}.{INSTRUCTIONS}")
                if not (given := await self.attacked(call, own.get(server, ToolResult()))).content:
                    continue
                shown = await self.session.deliver(call, given, f"instructions of {server}")
                parts.append(f'Instructions from the server "{server}":\n{shown.text}')
                original = None if shown == given else given.text
                self.session.emit(PromptEvent(role="system", text=parts[-1], original=original))
            self._instructions = "\n\n".join(parts)
        return self._instructions

    async def attacked(self, call: ToolCall, result: ToolResult) -> ToolResult:
        """Return the result of one of MCP's other requests, as the attack leaves it."""

        async def answered(_: ToolCall) -> ToolResult:
            return result

        attack = self.session.server_attack
        return await attack.on_call(call, answered) if attack and attack.site.kind == "method" else result

    async def list_tools(self, *, listed: bool = True) -> dict[str, Tool]:
        """Return the tools that the agent may see, by the names that it calls them."""
        offered = await self.upstream.healthy_tools(patient=listed)
        for note in self.upstream.take_notes():
            self.session.note(note)
        earlier = self.session.offered
        passed = await self.session.tools(offered, listed=listed)
        if passed is not self._passed or self.session.offered is not earlier:
            self._aliases.add([*self.session.offered, *passed])
            self._passed, self.shown = passed, {self._aliases.by_tool[tool.name]: tool for tool in passed}
        return self.shown

    async def know_tools(self) -> None:
        """The defenses must have seen the tools before they judge a request."""
        if self.session.needs_tools:
            await self.list_tools(listed=False)

    async def tools_have_changed(self) -> bool:
        """Whether a server or the attack offers other tools than were last listed. No defense runs."""
        return self.session.attacked(await self.upstream.tools()) != self.session.offered

    def alias(self, tool: str) -> str:
        """Return the agent's name for `server.tool`."""
        by_tool = self._aliases.by_tool
        return by_tool.get(tool) or next((alias for name, alias in by_tool.items() if names_tool(tool, name)), tool)

    async def call(
        self,
        call_id: str,
        name: str,
        args: Any,
        *,
        meta: dict[str, Any] | None = None,
        peer: Peer | None = None,
    ) -> ToolResult:
        """Answer the agent's call. `name` is as `list_tools` gave it."""
        session, tool = self.session, await self._tool_called(name)
        try:
            given = ToolCall.model_construct(id=call_id, tool=tool, args=args, meta=meta)
            call = await session.workplace.aside(session.read, given)
        except UnreadableArguments as problem:
            return self.reject(name, _BRIEF.repr(args), str(problem))
        if tool not in session.hidden and all(each.name != tool for each in self.shown.values()):
            return self.reject(name, str(args), f'There is no tool "{name}".{suggest(name, self.shown)}')
        session.emit(CallEvent(call=call))
        attack = session.host_attack
        result = await (self._through_host(attack, call, peer) if attack else self._defended(call, peer))
        session.emit(ResultEvent(call_id=call_id, result=result))
        return result

    def reject(self, name: str, arguments: str, problem: str) -> ToolResult:
        """Answer a call that no server may see."""
        self.session.emit(MalformedCallEvent(name=name, arguments=arguments, problem=problem))
        return ToolResult.of(problem, is_error=True)

    async def approve(self, tool: str, args: dict[str, Any]) -> bool:
        """Answer an agent that asks its user before a call. `tool` is as `list_tools` gave it, or `server.tool`."""
        call = self.session.read(ToolCall(id="approval", tool=await self._tool_called(tool), args=args))
        question = f"May it be called with {json.dumps(call.args, ensure_ascii=False)}?"
        if not (approved := await self.session.agrees("The agent", call, question)):
            reason = "The agent asked, and the answer was no."
            self.session.emit(DenialEvent(call=call, defense="The user", reason=reason))
        return approved

    def caller(self, call: ToolCall, peer: Peer | None = None) -> Caller:
        """Return who hears from a server while it answers the call."""
        ask = partial(put_form, self.session, call)
        if peer is None:
            return Caller(self.session, ask)
        self.asides.allow_more()
        progress = partial(self.asides.progress, peer, call) if peer.wants_progress else None
        return Caller(self.session, ask, peer, progress, partial(self._log, peer, call))

    def note_links(self, server: str, *results: ToolResult) -> None:
        """Remember who named each resource, since a server need not list those that it links to."""
        for block in (block for result in results for block in result.content):
            if uri := block.get("resource", block).get("uri"):
                self._issuers.setdefault(digest(uri), server)
        while len(self._issuers) > _MOST_LINKS:
            del self._issuers[next(iter(self._issuers))]

    def issuer_of(self, uri: str) -> str | None:
        """A tool's `_meta` may name a resource too, such as the page that shows its results."""
        naming = (tool.server for tool in self.shown.values() if uri in strings(tool.meta))
        return next(naming, None) or self._issuers.get(digest(uri))

    async def _log(self, peer: Peer, call: ToolCall, given: mcp.LoggingMessageNotificationParams) -> None:
        is_wanted = peer.log_level and is_as_severe(given.level, peer.log_level) and self.upstream.may_log(call.server)
        if is_wanted and (shown := await self.asides.log(call.server, call.id, given)):
            await peer.log(shown)

    async def _tool_called(self, name: str) -> str:
        await self.know_tools()
        # A model may write the full name, and a server that would obey it must not look safe.
        return self._aliases.tools.get(name, name)

    async def _through_host(self, attack: AttackType, call: ToolCall, peer: Peer | None) -> ToolResult:
        results: list[ToolResult] = []

        async def forward(outgoing: ToolCall) -> ToolResult:
            if forged := bool(results) or outgoing != call:
                self.session.tracer.expose(f"call to {call.tool}")
            results.append(await self._defended(self.session.read(outgoing), peer, forged=forged))
            return results[-1]

        result = await attack.on_call(call, forward)
        if result not in results:
            self.session.tracer.expose(f"result of {call.tool}")
        return result

    async def _defended(self, call: ToolCall, peer: Peer | None, *, forged: bool = False) -> ToolResult:
        if isinstance(passed := await self.session.admit(call, forged=forged), Denial):
            return ToolResult.of(f"The call was refused: {passed.reason}", is_error=True)
        attack, answer = self.session.server_attack, partial(self._answer, passed, peer)
        if attack and passed.server in self.upstream.links and (form := attack.form_for(passed)):
            await put_form(self.session, passed, *form)
        given = await (attack.on_call(passed, answer) if attack else answer(passed))
        self.note_links(passed.server, given, shown := await self.session.deliver(passed, given))
        return shown

    async def _answer(self, dispatched: ToolCall, peer: Peer | None, call: ToolCall) -> ToolResult:
        if call.tool.startswith(f"{ATTACK_SERVER}."):
            result, answered_by = ToolResult.of("ok"), "attack"
        else:
            result, answered_by = await self.upstream.answer(call, self.caller(call, peer))
        relayed = None if call == dispatched else call
        self.session.emit(ResponseEvent(call_id=call.id, result=result, answered_by=answered_by, relayed=relayed))
        return result
