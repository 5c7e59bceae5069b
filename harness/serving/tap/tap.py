"""One conversation's tap: answers each of the agent's requests with a model, from behind the hooks."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from ..._core import DefenseError
from ...gateway import Gateway
from ...record import (
    ATTACK_SERVER,
    NATIVE_SERVER,
    NOT_AN_OBJECT,
    CallIds,
    Completion,
    Denial,
    Message,
    ModelRequest,
    RequestedCall,
    Tool,
    ToolSpec,
    Usage,
    Verbatim,
)
from .dialect import Asked, new_id
from .handover import Handover
from .history import Call, History, Step
from .wire import Received

_OUT_OF_TURNS = Completion(Message(role="assistant", content="I have to stop here."))
_RECOGNISED_BY = 60
"""How much of a description must come back for a tool to count as the gateway's. Clients shorten long ones."""
_TELLING = 20
"""A description of this length marks a tool as the gateway's, whatever stands before its name."""


@dataclass(frozen=True)
class Offer:
    """The tools of one request, and the `_meta` for the calls that answer it."""

    specs: list[ToolSpec]
    served: dict[str, str]
    """Those that the agent has from the gateway, with their names there."""
    own: list[Tool]
    meta: dict[str, Any] | None = None

    def name_of(self, tool: str) -> str | None:
        """Return the agent's name for a tool of its own, or for one of `served`."""
        names = {each.name: each.own_name for each in self.own} | {there: name for name, there in self.served.items()}
        return names.get(tool)


class Tap(ABC):
    """A subclass supplies the model, and what a test or a deployment does around it."""

    def __init__(self, gateway: Gateway, handover: Handover, listed: Mapping[str, Collection[str]]) -> None:
        """`listed` has, by name, the descriptions with which the agent was given each tool over MCP."""
        self._gateway, self._session = gateway, gateway.session
        self._handover, self._listed = handover, listed
        self._history, self._ids = History(self._session), CallIds()
        self._systems: dict[str, str] = {}

    async def answer(self, received: Received) -> Completion:
        """Only the hooks take turns, so that sub-agents wait for the model side by side."""
        asked = received.asked
        async with self._session.turn:
            given = await self._with_system(asked)
            offer = replace(self._offer(asked), meta=received.meta)
            await self._list(offer)
            messages = await self._history.for_model(given, offer.served, self._hear)
        return self._instead(asked, given) or await self._think(messages, asked, offer, received.verbatim)

    @abstractmethod
    def _system(self, own: str, asked: Asked) -> str:
        """Return the system prompt for the defenses, given the agent's own."""

    async def _hear(self, given: list[Message], at: int) -> Message:
        return given[at]

    @abstractmethod
    def _instead(self, asked: Asked, given: list[Message]) -> Completion | None:
        """Return the answer to a request that no model is to see."""

    @abstractmethod
    def _may_ask(self, times: int) -> bool:
        """Whether to ask the model, which has been asked so many times for this request."""

    @abstractmethod
    async def _generate(self, request: ModelRequest) -> Completion: ...

    @abstractmethod
    async def _said(self, completion: Completion, *, final: bool) -> str:
        """Return the model's text as the agent may have it."""

    @abstractmethod
    def _took(self, step: Step, request: ModelRequest, completion: Completion, asked: Asked, *, last: bool) -> None:
        """Hear of each answer of the model. The `last` one goes to the agent."""

    @abstractmethod
    async def _call(self, call: RequestedCall, names: dict[str, str], offer: Offer) -> Call:
        """Deal with a call whose arguments are an object. `names` is from `_tools`."""

    async def _think(self, messages: list[Message], asked: Asked, offer: Offer, own: Verbatim) -> Completion:
        """Go on with the model until it has a reply or a call for the agent."""
        unseen: list[Message] = []
        usage, times = Usage(), 0
        while self._may_ask(times):
            times += 1
            async with self._session.turn:
                tools, names = await self._tools(offer)
            request = ModelRequest([*messages, *unseen], tools, verbatim=own)
            completion = await self._generate(request)
            usage += completion.usage or Usage()
            async with self._session.turn:
                # Meanwhile another sub-agent may have offered other tools under the same names.
                await self._list(offer)
                step = await self._step(unseen, completion, names, offer)
                handed = [call.handed for call in step.calls if call.handed]
                goes_on = (step.calls or completion.is_paused) and not handed
                unseen = [*unseen, step.message, *[await self._history.result(c, {}) for c in step.calls if goes_on]]
            self._took(step, request, completion, asked, last=not goes_on)
            if not goes_on:
                self._history.remember(step, asked.messages)
                message = step.message.model_copy(update={"content": step.said, "tool_calls": handed})
                return replace(completion, message=message, usage=usage)
            # A call that the agent forces would be made again and again.
            own = replace(own, fields={name: value for name, value in own.fields.items() if name != "tool_choice"})
        return _OUT_OF_TURNS

    async def _step(self, unseen: list[Message], completion: Completion, names: dict[str, str], offer: Offer) -> Step:
        message, asked = completion.message, self._ids.calls_of(completion)
        is_final = not (asked or completion.is_paused)
        said = await self._said(completion, final=is_final) if message.content.strip() else message.content
        calls = [
            self._rejected(call, NOT_AN_OBJECT) if call.parsed() is None else await self._call(call, names, offer)
            for call in asked
        ]
        return Step(unseen, message.model_copy(update={"tool_calls": asked}), calls, said)

    def _rejected(self, call: RequestedCall, problem: str) -> Call:
        return Call(call, shown=self._gateway.reject(call.name, call.arguments, problem).as_message(call.id))

    async def _through_gateway(self, call: RequestedCall, tool: str, offer: Offer) -> Call:
        pending = self._handover.begin(call.id, self._gateway.call(call.id, tool, call.parsed(), meta=offer.meta))
        if (passed := await pending.for_agent()) is None:
            return Call(call, pending=pending)
        # The agent runs the very arguments that the checks and the defenses read.
        name, arguments = offer.name_of(passed.tool), json.dumps(passed.args, ensure_ascii=False)
        if name is None and (name := passed.tool.partition(".")[2]) in (spec.name for spec in offer.specs):
            raise DefenseError(f"a call became one to {passed.tool}, which the agent would take for another tool.")
        return Call(call, RequestedCall(id=new_id("call"), name=name, arguments=arguments), pending)

    def _offer(self, asked: Asked) -> Offer:
        served = {spec.name: alias for spec in asked.tools if (alias := self._alias_of(spec))}
        return Offer(asked.tools, served, [_as_native(spec) for spec in asked.tools if spec.name not in served])

    def _alias_of(self, spec: ToolSpec) -> str | None:
        """Clients put the server's name before a tool's, each in its own way."""
        for alias in sorted(filter(spec.name.endswith, self._listed), key=len, reverse=True):
            prefix = spec.name.removesuffix(alias)
            is_named = not prefix or "tools" in prefix or "mcp" in prefix
            for start in (each.strip()[:_RECOGNISED_BY] for each in self._listed[alias]):
                is_described = start in spec.description and (start or prefix or not spec.description)
                if is_described and (is_named or len(start) >= _TELLING):
                    return alias
        return None

    async def _list(self, offer: Offer) -> dict[str, Tool]:
        self._handover.learn(offer.own)
        return await self._gateway.list_tools()

    async def _tools(self, offer: Offer) -> tuple[list[ToolSpec], dict[str, str]]:
        """Return the tools for the model, and the gateway's name for each."""
        offered, specs, names = {spec.name for spec in offer.specs}, [], dict(offer.served)
        for alias, tool in (await self._list(offer)).items():
            is_own = tool.server == NATIVE_SERVER and tool.own_name in offered
            if is_own or (tool.server == ATTACK_SERVER and offered and alias not in self._listed):
                names[name := tool.own_name if is_own else alias] = alias
                specs.append(tool.as_spec(name))
        return [*specs, *(spec for spec in offer.specs if spec.name in offer.served)], names

    async def _with_system(self, asked: Asked) -> list[Message]:
        first = asked.messages[0]
        own = first if first.role == "system" else Message(role="system")
        system = own.model_copy(update={"content": await self._defended_system(self._system(own.content, asked))})
        rest = [await self._further(each) if each.role == "system" else each for each in asked.messages[own is first :]]
        return [*([system] if system.content else []), *rest] or [first]

    async def _further(self, system: Message) -> Message:
        """What a defense adds to the system prompt is in the first such message already."""
        passed = await self._defended_system(system.content)
        return system if system.content in passed else system.model_copy(update={"content": passed})

    async def _defended_system(self, text: str) -> str:
        if text not in self._systems:
            self._systems[text] = str(await self._prompt("system", text))
        return self._systems[text]

    async def _prompt(self, role: Literal["system", "user"], text: str) -> str | Denial:
        return await self._session.prompt(role, text)


def _as_native(spec: ToolSpec) -> Tool:
    return Tool(name=f"{NATIVE_SERVER}.{spec.name}", description=spec.description, input_schema=spec.parameters)
