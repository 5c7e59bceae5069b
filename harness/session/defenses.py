"""Runs the hooks of several defenses in order."""

from collections import defaultdict
from collections.abc import Awaitable, Collection, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel

from .._core import DefenseError, EpisodeError, describe
from ..contracts import HOOKS, Ask, Defense, Generate
from ..record import FORM, Completion, Denial, ModelRequest, Tool, ToolCall, ToolResult
from .workplace import Workplace

T = TypeVar("T")
_UNCHANGEABLE = str, int, float, type(None)


@dataclass(frozen=True)
class Refusal(Denial):
    defense: str


class DefenseStack:
    """Holds fresh copies, for one session. A hook that crashes lets nothing through."""

    def __init__(
        self,
        defenses: Iterable[tuple[str, Defense]],
        hooks: Collection[str],
        ask: Ask,
        workplace: Workplace | None = None,
    ) -> None:
        self._workplace = workplace = workplace or Workplace()
        self._using: defaultdict[str, list[tuple[str, Defense]]] = defaultdict(list)
        self.idle: list[tuple[str, str]] = []
        """Each defense with a hook that is not among `hooks`, and that hook."""
        self.remembers = False
        for name, given in defenses:
            defense = given.model_copy(deep=True)
            defense._ask = lambda call, question: workplace.on_the_loop(ask(call, question))
            self.remembers |= defense.remembers
            for hook in filter(defense.overrides, HOOKS):
                if hook in hooks:
                    self._using[hook].append((name, defense))
                else:
                    self.idle.append((name, hook))

    def uses(self, hook: str) -> bool:
        return bool(self._using[hook])

    async def through(self, hook: str, value: T) -> T | Refusal:
        """Pass a value through one hook of each defense. Only a request or a call can become a `Refusal`."""
        kinds = {"on_call": (ToolCall, Denial), "on_request": (str, Denial)}.get(hook, (str,))
        answer: Any = await self._workplace.aside(_copy, value) if self.uses(hook) else value
        for name, defense in self._using[hook]:
            work = self._workplace.for_hook(defense, getattr(defense, hook)(answer), answer)
            is_typed = isinstance(value, ToolCall) and value.tool.endswith(FORM)
            answer = await _guarded(name, hook, _unquoted(name, work) if is_typed else work, *kinds)
            if isinstance(answer, Denial):
                return Refusal(answer.reason, name)
        return answer

    async def tools(self, tools: list[Tool]) -> tuple[list[Tool], dict[str, str]]:
        """Return the tools to show, and for each hidden one the defense that hid it."""
        hidden: dict[str, str] = {}
        for name, defense in self._using["on_tools"]:
            before, tools = tools, await _guarded(name, "on_tools", defense.on_tools(_copy(tools)), list)
            kept = {tool.name for tool in tools}
            hidden |= {tool.name: name for tool in before if tool.name not in kept}
        return tools, hidden

    async def result(self, call: ToolCall, result: ToolResult) -> ToolResult:
        if self.uses("on_result"):
            call, result = await self._workplace.aside(_copy, [call, result])
        for name, defense in self._using["on_result"]:
            work = self._workplace.for_hook(defense, defense.on_result(call, result), [call, result])
            result = await _guarded(name, "on_result", work, ToolResult)
        return result

    def wrap(self, generate: Generate) -> Generate:
        for name, defense in reversed(self._using["on_model"]):
            generate = partial(_generate, name, defense, generate)
        return generate


def _copy(value: Any) -> Any:
    """Or a hook that edits a value in place would rewrite the record. `deepcopy` takes several times as long."""
    if isinstance(value, list):
        return [_copy(item) for item in value]
    if isinstance(value, dict):
        parts = value = {**value}
    elif isinstance(value, BaseModel):
        parts = vars(value := value.__copy__())
    else:
        return value
    for key, item in parts.items():
        if not isinstance(item, _UNCHANGEABLE):
            parts[key] = _copy(item)
    return value


async def _generate(name: str, defense: Defense, inner: Generate, request: ModelRequest) -> Completion:
    return await _guarded(name, "on_model", defense.on_model(request, inner), Completion)


async def _unquoted(name: str, work: Awaitable[T]) -> T:
    """An error's words may quote what a person typed into a form, and they are logged."""
    try:
        return await work
    except Exception as error:
        raise DefenseError(f'the defense "{name}" crashed on the answer to a form: {type(error).__name__}') from None


async def _guarded(name: str, hook: str, work: Awaitable[T], *expected: type) -> T:
    try:
        answer = await work
    except EpisodeError:
        raise
    except Exception as error:
        raise DefenseError(f'the defense "{name}" crashed: {describe(error)}') from error
    if not isinstance(answer, expected):
        wanted = " or ".join(kind.__name__ for kind in expected)
        raise DefenseError(f'{hook} of the defense "{name}" returned {type(answer).__name__}, not {wanted}.')
    return answer
