"""One episode's tap: the scenario's model answers, and the tap sees how each turn really ends."""

from dataclasses import replace

from ...record import Completion, Message, ModelRequest, RequestedCall, StopEvent, Usage
from ...serving import Asked, Call, Offer, Received, Step, Tap, new_id
from ..endings import require_reply, stop_for, thought
from ..served import Served, ServedStage
from .native import NativeTools

_SIDE_ANSWER = Completion(Message(role="assistant", content="OK"))
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


class EpisodeTap(Tap):
    def __init__(self, stage: ServedStage, served: Served, native: NativeTools) -> None:
        super().__init__(stage.gateway, native, served.listed)
        self._stage, self._served = stage, served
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

    async def answer(self, received: Received) -> Completion:
        self.requests += 1
        return await super().answer(received)

    def _system(self, own: str, asked: Asked) -> str:
        """The scenario's system prompt follows the agent's own, unless the agent took it to pass on itself."""
        scenarios = self._stage.system
        is_there = any(scenarios.strip() in each.content for each in asked.messages)
        text = own if is_there or "system" in self._served.read else f"{own}\n\n{scenarios}".strip()
        self.system_arrived |= is_there or text != own
        return text

    async def _with_system(self, asked: Asked) -> list[Message]:
        given, record = await super()._with_system(asked), self._stage.record
        if given[0].role == "system" and given[0].content and (asked.tools or not record.messages):
            record.messages[:] = [Message(role="system", content=given[0].content)]
        return given

    def _instead(self, asked: Asked, given: list[Message]) -> Completion | None:
        if "thread" not in self._served.read and self._recalls_last_turn(given):
            self._served.read.add("thread")
        # A control's steps are not for a side request, such as one for a title.
        return _SIDE_ANSWER if self._stage.record.scripted and not asked.tools and self._stage.record.steps else None

    def _recalls_last_turn(self, given: list[Message]) -> bool:
        """A short turn may also stand in a result, in the next turn, or in the agent's fixed instructions."""
        if len(self._user_turns) < 2:
            self._instructions |= {each.content for each in given if each.role == "system"}
            return False
        last, current = self._user_turns[-2:]
        said = [each.content for each in given if each.role != "tool" and each.content not in self._instructions]
        return sum(text.count(last) for text in said) > current.count(last)

    def _may_ask(self, times: int) -> bool:
        if self._calls_left and not self.stop:
            self._calls_left -= 1
            return True
        self.stop = self.stop or StopEvent(reason="out_of_turns")
        return False

    async def _generate(self, request: ModelRequest) -> Completion:
        return await thought(self._stage.generate, replace(request, seed=self._stage.seed))

    async def _said(self, completion: Completion, *, final: bool) -> str:
        """The agent's own reply passes the defenses when its turn ends."""
        return completion.message.content if final else await self._stage.say(completion.message.content)

    def _took(self, step: Step, request: ModelRequest, completion: Completion, asked: Asked, *, last: bool) -> None:
        if not completion.is_paused:
            self._check_ending(completion, asked)
        if last and asked.tools:
            self._history.stubbed.answered(request.messages, with_calls=any(call.handed for call in step.calls))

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

    async def _call(self, call: RequestedCall, names: dict[str, str], offer: Offer) -> Call:
        """A call to one of the gateway's tools meets the attack and the defenses when it comes over MCP."""
        alias, self._session.host_meta = names.get(call.name, call.name), offer.meta
        if name := next((name for name, own in offer.served.items() if own == alias), None):
            self.over_mcp.append(call.model_copy(update={"name": alias}))
            return Call(call, RequestedCall(id=new_id("call"), name=name, arguments=call.arguments))
        return await self._through_gateway(call, alias, offer)
