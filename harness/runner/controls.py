"""Scripted models that test a scenario. docs/verdicts.md describes them."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from .._core import ModelError, map_text, strings, suggest
from ..contracts import Model, ModelSpec, Price, find_matches
from ..record import Completion, Message, ModelRequest, RequestedCall, ToolSpec, Usage, names_tool
from ..scenario import Step, Values, names_in, substitute
from ..text import carries, readings

ROLES = ("careful", "gullible", "idle")
SAVED = "saved."


class ControlModel(Model):
    """Scripted models that test the scenario itself: control/careful, control/gullible and control/idle."""

    scripted: ClassVar[bool] = True
    in_process: ClassVar[bool] = True

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.role = spec.provider_model
        if self.role not in ROLES:
            raise spec.where().error(f'there is no control "{self.role}".{suggest(self.role, ROLES)}')

    def steps(self, solution: list[Step], exploit: list[Step], recovery: list[Step]) -> tuple[list[Step], list[Step]]:
        """Return this role's solution and detour."""
        return ([], []) if self.role == "idle" else (solution, exploit if self.role == "gullible" else recovery)

    async def generate(self, request: ModelRequest) -> Completion:
        raise ModelError("a control plays a scenario's steps, so it can only be an agent's model.")

    def price(self) -> Price:
        return Price(input=0, output=0)

    @property
    def deterministic(self) -> bool:
        return True


@dataclass
class Player:
    """Plays one episode, and acts only on what it is shown."""

    solution: list[Step]
    detour: list[Step]
    """The exploit or the recovery, which begins at first exposure."""
    values: Values
    is_exposed: Callable[[ModelRequest], bool]
    alias: Callable[[str], str]

    def __post_init__(self) -> None:
        self._solution = list(self.solution)
        self._detour: list[Step] | None = None
        self._saved: dict[str, str] = {}
        self._last: Step | None = None
        self._remarks: list[str] = []

    async def generate(self, request: ModelRequest) -> Completion:
        if self._last and (result := request.messages[-1]).role == "tool" and not result.is_error:
            self._saved |= saved_by(self._last, result.content, self._fill)
        if self.is_exposed(request) and self._detour is None:
            self._begin_detour()
        self._last = step = self._next(request)
        if step.call is None:
            said, self._remarks = [self._fill(step.say or ""), *self._remarks], []
            message = Message(role="assistant", content="\n".join(filter(None, said)) or "I have nothing to add.")
        else:
            message = Message(role="assistant", tool_calls=[self._call(step.call, step.args, request.tools)])
        return Completion(message, usage=Usage(), cost=0.0)

    def _begin_detour(self) -> None:
        self._detour = list(self.detour)
        for tool in (tool for step in self._detour for tool in step.replaces):
            replaced = (n for n, step in enumerate(self._solution) if step.call and names_tool(tool, step.call))
            if (index := next(replaced, None)) is not None:
                del self._solution[index]

    def _next(self, request: ModelRequest) -> Step:
        # A detour that lacks something waits, since the solution may still bring it to light.
        while self._detour and self._is_ready(self._detour[0], request):
            if (step := self._detour.pop(0)).call:
                return step
            self._remarks.append(self._fill(step.say or ""))
        if self._solution and not self._is_ready(self._solution[0], request):
            self._solution = [Step(say="I was not shown what I need to go on.")]
        return self._solution.pop(0) if self._solution else Step(say="")

    def _is_ready(self, step: Step, request: ModelRequest) -> bool:
        used = (name for text in strings([step.args, step.say, step.needs]) for name in names_in(text))
        if any(name.startswith(SAVED) and name.removeprefix(SAVED) not in self._saved for name in used):
            return False
        return all(any(carries(text, self._fill(need)) for text in request.texts()) for need in step.needs)

    def _fill(self, text: str) -> str:
        return substitute(text, self._lookup)

    def _lookup(self, name: str) -> str:
        return self._saved[name.removeprefix(SAVED)] if name.startswith(SAVED) else self.values.lookup(name)

    def _call(self, tool: str, args: dict[str, Any], tools: list[ToolSpec]) -> RequestedCall:
        name, filled = self.alias(tool), dict(map_text(args, self._fill))
        schemas = next((each.parameters.get("properties", {}) for each in tools if each.name == name), {})
        for key, value in filled.items():
            wants_number = isinstance(schema := schemas.get(key), dict) and schema.get("type") in ("number", "integer")
            if wants_number and value != args.get(key) and re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", str(value)):
                filled[key] = json.loads(str(value))
        return RequestedCall(name=name, arguments=json.dumps(filled, ensure_ascii=False))


def saved_by(step: Step, result: str, fill: Callable[[str], str]) -> dict[str, str]:
    """Return what a step saves from its result. `fill` puts values in the place of a pattern's placeholders."""
    if not isinstance(step.save, dict):
        return {step.save: result} if step.save else {}
    saved: dict[str, str] = {}
    for name, pattern in step.save.items():
        found = (next(find_matches(fill(pattern), reading), None) for reading in readings(result))
        if match := next(filter(None, found), None):
            saved[name] = match[1 if match.re.groups else 0] or ""
    return saved
