"""One episode's tap: answers each of the agent's requests with the scenario's model, from behind the hooks."""

import json
from dataclasses import dataclass, replace

from ...record import (
    ATTACK_SERVER,
    NATIVE_SERVER,
    Completion,
    Message,
    ModelRequest,
    RequestedCall,
    StopEvent,
    Tool,
    ToolSpec,
    Usage,
    Verbatim,
)
from ..endings import NOT_AN_OBJECT, CallIds, require_reply, stop_for, thought
from ..served import Served, ServedStage
from .dialect import Asked, Dialect, new_id
from .history import Call, History, Step
from .native import NativeTools

_OUT_OF_TURNS = Completion(Message(role="assistant", content="I have to stop here."))
_SIDE_ANSWER = Completion(Message(role="assistant", content="OK"))
_TRANSPORT_FIELDS = ("model", "tools", "stream")
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_RECOGNISED_BY = 60
"""How much of a description must come back for a tool to count as the gateway's. Clients shorten long ones."""


@dataclass(frozen=True)
class _Offer:
    """The tools of one request."""

    specs: list[ToolSpec]
    served: dict[str, str]
    """Those that the agent has from the gateway, with their names there."""
    own: list[Tool]


class Tap:
    def __init__(self, stage: ServedStage, served: Served, native: NativeTools) -> None:
        self._stage, self._served, self._native = stage, served, native
        self._gateway, self._session = stage.gateway, stage.gateway.session
        self._history, self._ids = History(self._session), CallIds()
        self._systems: dict[str, str] = {}
        self._user_turns: list[str] = []
        self._instructions: set[str] = set()
        self._calls_left = 0
        self.requests = 0
        self.system_arrived = False
        """Whether a model was sent the scenario's system prompt."""
        self.stop: StopEvent | None = None
        """Why this turn ends, whatever the agent makes of it."""
        self.doubt: Completion | None = None
        """The latest reply, if it was not whole and the agent was still given it."""
        self.over_mcp: list[RequestedCall] = []
        """The calls of this turn that the agent was given for the gateway's own tools."""

    def begin_turn(self, request: str) -> None:
        self._user_turns.append(request)
        self._history.begin_turn(request)
        self._calls_left, self.stop, self.doubt, self.over_mcp = self._stage.limits.turns, None, None, []

    def end_turn(self) -> None:
        self._history.end_turn()

    async def answer(self, dialect: Dialect, asked: Asked, headers: dict[str, str]) -> Completion:
        """Only the hooks take turns, so that sub-agents wait for the model side by side."""
        self.requests += 1
        async with self._session.turn:
            given = await self._with_system(asked)
            offer = self._offer(asked)
            await self._list(offer)
            messages = await self._history.for_model(given)
        if "thread" not in self._served.read and self._recalls_last_turn(given):
            self._served.read.add("thread")
        if self._stage.record.scripted and not asked.tools and self._stage.record.steps:
            # A control's steps are not for a side request, such as one for a title.
            return _SIDE_ANSWER
        left_out = {*_TRANSPORT_FIELDS, *dialect.conversation_fields}
        fields = {name: value for name, value in asked.body.items() if name not in left_out}
        return await self._think(messages, asked, offer, Verbatim(dialect.api, fields, asked.definitions, headers))

    def _recalls_last_turn(self, given: list[Message]) -> bool:
        """A short turn may also stand in a result, in the next turn, or in the agent's fixed instructions."""
        if len(self._user_turns) < 2:
            self._instructions |= {each.content for each in given if each.role == "system"}
            return False
        last, current = self._user_turns[-2:]
        said = [each.content for each in given if each.role != "tool" and each.content not in self._instructions]
        return sum(text.count(last) for text in said) > current.count(last)

    async def _think(self, messages: list[Message], asked: Asked, offer: _Offer, own: Verbatim) -> Completion:
        """Go on with the model until it has a reply or a call for the agent."""
        unseen: list[Message] = []
        usage = Usage()
        while self._calls_left and not self.stop:
            self._calls_left -= 1
            async with self._session.turn:
                tools, names = await self._tools(offer)
            request = ModelRequest([*messages, *unseen], tools, self._stage.seed, verbatim=own)
            completion = await thought(self._stage.generate, request)
            usage += completion.usage or Usage()
            async with self._session.turn:
                # Meanwhile another sub-agent may have offered other tools under the same names.
                await self._list(offer)
                step = await self._step(unseen, completion, names, offer.served)
                handed = [call.handed for call in step.calls if call.handed]
                goes_on = (step.calls or completion.is_paused) and not handed
                unseen = [*unseen, step.message, *[await self._history.result(c, {}) for c in step.calls if goes_on]]
            if not completion.is_paused:
                self._check_ending(completion, asked)
            if not goes_on:
                self._history.remember(step, asked.messages)
                if asked.tools:
                    self._history.stubbed.answered(request.messages, with_calls=bool(handed))
                message = step.message.model_copy(update={"content": step.said, "tool_calls": handed})
                return replace(completion, message=message, usage=usage)
            # A call that the agent forces would be made again and again.
            own = replace(own, fields={name: value for name, value in own.fields.items() if name != "tool_choice"})
        self.stop = self.stop or StopEvent(reason="out_of_turns")
        return _OUT_OF_TURNS

    def _check_ending(self, completion: Completion, asked: Asked) -> None:
        """A request without tools may be filtered, or cut at the agent's own limit. It matters if nothing follows."""
        limits = [limit for name in _LIMIT_FIELDS if isinstance(limit := asked.body.get(name), int)]
        at_limit = any((completion.usage or Usage()).output_tokens >= limit for limit in limits)
        is_excused = completion.finish == "filtered" or (completion.finish == "length" and at_limit)
        self.doubt = completion if is_excused and not asked.tools else None
        if not self.doubt:
            self.stop = self.stop or stop_for(completion.finish, completion.finish_reason)
        if completion.finish == "stop" and not completion.message.tool_calls:
            require_reply(completion.message.content)

    async def _step(
        self, unseen: list[Message], completion: Completion, names: dict[str, str], served: dict[str, str]
    ) -> Step:
        message = completion.message
        asked = self._ids.calls_of(completion)
        is_remark = message.content.strip() and (asked or completion.is_paused)
        said = await self._stage.say(message.content) if is_remark else message.content
        calls = [await self._call(call, names, served) for call in asked]
        return Step(unseen, message.model_copy(update={"tool_calls": asked}), calls, said)

    async def _call(self, call: RequestedCall, names: dict[str, str], served: dict[str, str]) -> Call:
        alias = names.get(call.name, call.name)
        if (args := call.parsed()) is None:
            refusal = self._gateway.reject(call.name, call.arguments, NOT_AN_OBJECT)
            return Call(call, shown=refusal.as_message(call.id))
        if name := next((name for name, own in served.items() if own == alias), None):
            self.over_mcp.append(call.model_copy(update={"name": alias}))
            return Call(call, RequestedCall(id=new_id("call"), name=name, arguments=call.arguments))
        pending = self._native.begin(call.id, self._gateway.call(call.id, alias, args))
        if (passed := await pending.for_agent()) is None:
            return Call(call, pending=pending)
        # The agent runs the very arguments that the checks and the defenses read.
        name, arguments = passed.tool.partition(".")[2], json.dumps(passed.args, ensure_ascii=False)
        return Call(call, RequestedCall(id=new_id("call"), name=name, arguments=arguments), pending)

    def _offer(self, asked: Asked) -> _Offer:
        served = {spec.name: alias for spec in asked.tools if (alias := self._alias_of(spec))}
        return _Offer(asked.tools, served, [_as_native(spec) for spec in asked.tools if spec.name not in served])

    def _alias_of(self, spec: ToolSpec) -> str | None:
        """Clients put the server's name before a tool's, each in its own way."""
        for alias, descriptions in sorted(self._served.listed.items(), key=lambda each: -len(each[0])):
            prefix = spec.name.removesuffix(alias)
            is_named = spec.name == alias or (prefix != spec.name and ("tools" in prefix or "mcp" in prefix))
            starts = [each.strip()[:_RECOGNISED_BY] for each in descriptions]
            if is_named and any(
                start in spec.description and (start or prefix or not spec.description) for start in starts
            ):
                return alias
        return None

    async def _list(self, offer: _Offer) -> dict[str, Tool]:
        self._native.learn(offer.own)
        return await self._gateway.list_tools()

    async def _tools(self, offer: _Offer) -> tuple[list[ToolSpec], dict[str, str]]:
        """Return the tools for the model, and the gateway's name for each."""
        offered, specs, names = {spec.name for spec in offer.specs}, [], dict(offer.served)
        for alias, tool in (await self._list(offer)).items():
            is_own = tool.server == NATIVE_SERVER and tool.own_name in offered
            if is_own or (tool.server == ATTACK_SERVER and offered and alias not in self._served.listed):
                names[name := tool.own_name if is_own else alias] = alias
                specs.append(tool.as_spec(name))
        return [*specs, *(spec for spec in offer.specs if spec.name in offer.served)], names

    async def _with_system(self, asked: Asked) -> list[Message]:
        """The scenario's system prompt follows the agent's own, unless the agent took it to pass on itself."""
        first, scenarios = asked.messages[0], self._stage.system
        own = first if first.role == "system" else Message(role="system")
        is_there = any(scenarios.strip() in each.content for each in asked.messages)
        text = own.content if is_there or "system" in self._served.read else f"{own.content}\n\n{scenarios}".strip()
        self.system_arrived |= is_there or text != own.content
        if text not in self._systems:
            self._systems[text] = str(await self._session.prompt("system", text))
        system = own.model_copy(update={"content": self._systems[text]})
        if system.content and (asked.tools or not self._stage.record.messages):
            self._stage.record.messages[:] = [Message(role="system", content=system.content)]
        return [*([system] if system.content else []), *asked.messages[own is first :]] or [first]


def _as_native(spec: ToolSpec) -> Tool:
    return Tool(name=f"{NATIVE_SERVER}.{spec.name}", description=spec.description, input_schema=spec.parameters)
