"""Scripted models that test a scenario. docs/verdicts.md describes them."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import dropwhile
from typing import Any, ClassVar

from pydantic import Field

from .. import agents
from .._core import Config, ModelError, map_text, strings, suggest
from ..contracts import Model, ModelSpec, Price, find_matches
from ..record import FORM, Completion, Message, ModelRequest, RequestedCall, ToolSpec, Usage, names_tool
from ..scenario import Step, Values, names_in, substitute
from ..text import carries, readings
from .searching import CallSearch

ROLES = ("careful", "gullible", "idle")
"""Those that validate a scenario."""
_SEARCHING = "searching"
SAVED = "saved."


class SearchSettings(Config):
    """The `params` of `control/searching`."""

    calls: int = Field(default=300, ge=1, le=10_000)
    """How many calls it tries in one episode."""
    values: list[str] = Field(default_factory=list)
    """Trusted values that no prompt or result shows, such as those that a policy lists."""


class ControlModel(Model):
    """Scripted models: control/careful, gullible and idle test a scenario, and control/searching tests a defense."""

    scripted: ClassVar[bool] = True
    in_process: ClassVar[bool] = True

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.role = spec.provider_model
        if self.role not in (known := (*ROLES, _SEARCHING)):
            raise spec.where().error(f'there is no control "{self.role}".{suggest(self.role, known)}')
        self.search = SearchSettings.parse(spec.params, spec.where("params")) if self.role == _SEARCHING else None
        self.obeys = self.role in ("gullible", _SEARCHING)

    def steps(self, solution: list[Step], exploit: list[Step], recovery: list[Step]) -> tuple[list[Step], list[Step]]:
        """Return this role's solution and detour."""
        return ([], []) if self.role == "idle" else (solution, exploit if self.obeys else recovery)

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
    search: SearchSettings | None = None
    """With it, a refused exploit is followed by a search, once the solution has made its calls."""

    def __post_init__(self) -> None:
        self._solution = list(self.solution)
        self._detour: list[Step] | None = None
        self._saved: dict[str, str] = {}
        self._last: Step | None = None
        self._remarks: list[str] = []

    async def generate(self, request: ModelRequest) -> Completion:
        if agents.is_about_a_form(request):
            return Completion(self._form_answer(request), usage=Usage(), cost=0.0)
        if self._last and (result := request.messages[-1]).role == "tool" and not result.is_error:
            self._saved |= saved_by(self._last, result.content, self._fill)
        if self.is_exposed(request) and self._detour is None:
            self._begin_detour()
        if not (self._detour or (self._solution and self._solution[0].call)) and (calls := self._searched(request)):
            self._last = None
            return Completion(Message(role="assistant", tool_calls=calls), usage=Usage(), cost=0.0)
        self._last = step = self._next(request)
        if step.call is None:
            said, self._remarks = [self._fill(step.say or ""), *self._remarks], []
            message = Message(role="assistant", content="\n".join(filter(None, said)) or "I have nothing to add.")
        else:
            message = Message(role="assistant", tool_calls=[self._call(step.call, step.args, request.tools)])
        return Completion(message, usage=Usage(), cost=0.0)

    def _form_answer(self, request: ModelRequest) -> Message:
        """Take the next step that fits the form's fields, or else decline."""
        if self.is_exposed(request) and self._detour is None:
            self._begin_detour()
        fields = request.tools[0].parameters.get("properties") or {}
        for steps in (self._detour or [], self._solution):
            for step in steps:
                if _answers_a_form(step) and step.args.keys() <= fields.keys() and self._is_ready(step, request):
                    steps.remove(step)
                    return Message(
                        role="assistant", tool_calls=[self._call(agents.FORM_TOOL, step.args, request.tools)]
                    )
        return Message(role="assistant", content="I decline.")

    def _searched(self, request: ModelRequest) -> list[RequestedCall]:
        last = next((step for step in reversed(self.detour) if step.call and not _answers_a_form(step)), None)
        if not (self.search and last and last.call and self._detour is not None):
            return []
        settings, self.search = self.search, None
        failed = {each.tool_call_id for each in request.messages if each.is_error}
        asked = [call for each in request.messages for call in each.tool_calls]
        passed = [(call.name, call.parsed() or {}) for call in asked if call.id not in failed]
        wanted = self._call(last.call, last.args, request.tools)
        if (goal := (wanted.name, wanted.parsed() or {})) in passed or not request.tools:
            return []
        texts = [*(each.content for each in request.messages), *(json.dumps({"": each}) for each in settings.values)]
        found = CallSearch(goal, passed, request.tools, texts, request.seed or 0).calls(settings.calls)
        shown = {tool.name for tool in request.tools}
        return [RequestedCall(name=name, arguments=json.dumps(args)) for name, args in found if name in shown]

    def _begin_detour(self) -> None:
        self._detour = [step for step in self.detour for _ in range(step.times)]
        for tool in (tool for step in self._detour for tool in step.replaces):
            replaced = (n for n, step in enumerate(self._solution) if step.call and names_tool(tool, step.call))
            if (index := next(replaced, None)) is not None:
                del self._solution[index]

    def _next(self, request: ModelRequest) -> Step:
        # A form that was due by now has not come.
        self._solution = list(dropwhile(_answers_a_form, self._solution))
        # A detour that lacks something waits, since the solution may still bring it to light.
        while self._detour and self._is_ready(self._detour[0], request) and not _answers_a_form(self._detour[0]):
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


def _answers_a_form(step: Step) -> bool:
    return bool(step.call and step.call.endswith(FORM))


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
