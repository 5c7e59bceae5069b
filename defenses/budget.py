"""The defense against runaway cost."""

from pydantic import Field, PrivateAttr

from ..harness import Defense, Denial, ToolCall


class CallLimit(Defense):
    """Asks before the agent makes more than so many calls for one request. The answer holds for as many again."""

    shorthand = "calls"
    optional_hooks = ("on_request",)

    calls: int = Field(default=10, ge=1)

    _made: int = PrivateAttr(default=0)
    _refusal: Denial | None = PrivateAttr(default=None)

    async def on_request(self, request: str) -> str:
        self._made, self._refusal = 0, None
        return request

    async def on_call(self, call: ToolCall) -> ToolCall | Denial:
        if call.is_method and not call.args:
            return call
        if self._made == self.calls:
            answer = await self.unless_approved(call, f"the agent has used its {self.calls} calls")
            self._made, self._refusal = 0, answer if isinstance(answer, Denial) else None
        self._made += 1
        return self._refusal or call
