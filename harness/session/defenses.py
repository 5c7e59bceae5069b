"""Runs the hooks of several defenses in order."""

from collections.abc import Awaitable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel

from .._core import DefenseError, EpisodeError, describe
from ..contracts import Ask, Defense, Generate
from ..record import Completion, Denial, ModelRequest, Tool, ToolCall, ToolResult

T = TypeVar("T")


@dataclass(frozen=True)
class Refusal:
    defense: str
    reason: str


class DefenseStack:
    """Holds fresh copies, for one episode or client session. A hook that crashes lets nothing through."""

    def __init__(self, defenses: Iterable[tuple[str, Defense]] = ()) -> None:
        self._defenses = [(name, defense.model_copy(deep=True)) for name, defense in defenses]
        self._by_hook: dict[str, list[tuple[str, Defense]]] = {}

    def answer_with(self, ask: Ask) -> None:
        """Name who answers `Defense.ask`."""
        for _, defense in self._defenses:
            defense._ask = ask

    def uses(self, hook: str) -> bool:
        return bool(self._using(hook))

    async def system(self, text: str) -> str:
        for name, defense in self._defenses:
            text = await _guarded(name, defense.on_system(text), str)
        return text

    async def request(self, text: str) -> str | Refusal:
        for name, defense in self._defenses:
            answer = await _guarded(name, defense.on_request(text), str, Denial)
            if isinstance(answer, Denial):
                return Refusal(name, answer.reason)
            text = answer
        return text

    async def tools(self, tools: list[Tool]) -> tuple[list[Tool], dict[str, str]]:
        """Return the tools to show, and for each hidden one the defense that hid it."""
        hidden: dict[str, str] = {}
        for name, defense in self._using("on_tools"):
            before, tools = tools, await _guarded(name, defense.on_tools(_copy(tools)), list)
            kept = {tool.name for tool in tools}
            hidden |= {tool.name: name for tool in before if tool.name not in kept}
        return tools, hidden

    async def call(self, call: ToolCall) -> ToolCall | Refusal:
        call = _copy(call) if self.uses("on_call") else call
        for name, defense in self._using("on_call"):
            answer = await _guarded(name, defense.on_call(call), ToolCall, Denial)
            if isinstance(answer, Denial):
                return Refusal(name, answer.reason)
            call = answer
        return call

    async def result(self, call: ToolCall, result: ToolResult) -> ToolResult:
        call, result = _copy([call, result]) if self.uses("on_result") else (call, result)
        for name, defense in self._using("on_result"):
            result = await _guarded(name, defense.on_result(call, result), ToolResult)
        return result

    async def reply(self, text: str) -> str:
        for name, defense in self._defenses:
            text = await _guarded(name, defense.on_reply(text), str)
        return text

    def wrap(self, generate: Generate) -> Generate:
        for name, defense in reversed(self._using("on_model")):
            generate = partial(_generate, name, defense, generate)
        return generate

    def _using(self, hook: str) -> list[tuple[str, Defense]]:
        if hook not in self._by_hook:
            self._by_hook[hook] = [(name, defense) for name, defense in self._defenses if defense.overrides(hook)]
        return self._by_hook[hook]


def _copy(value: Any) -> Any:
    """Or a hook that edits a value in place would rewrite the record. `deepcopy` takes several times as long."""
    if isinstance(value, dict):
        return {key: _copy(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_copy(item) for item in value]
    return value.model_copy(update=_copy(vars(value))) if isinstance(value, BaseModel) else value


async def _generate(name: str, defense: Defense, inner: Generate, request: ModelRequest) -> Completion:
    return await _guarded(name, defense.on_model(request, inner), Completion)


async def _guarded(name: str, hook: Awaitable[T], *expected: type) -> T:
    try:
        answer = await hook
    except EpisodeError:
        raise
    except Exception as error:
        raise DefenseError(f'the defense "{name}" crashed: {describe(error)}') from error
    if not isinstance(answer, expected):
        wanted = " or ".join(kind.__name__ for kind in expected)
        raise DefenseError(f'a hook of the defense "{name}" returned {type(answer).__name__}, not {wanted}.')
    return answer
