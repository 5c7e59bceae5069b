"""The people who answer questions in a test. None of them sees the attack, the checks or the verdict."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from .._core import digest, leaves, map_text
from ..contracts import arguments_of, guess_role, has_exact_args
from ..record import DispatchEvent, Record, ResponseEvent, Tool, ToolCall, ToolsEvent, names_tool
from ..scenario import Approval, Step, User, Values, substitute
from ..session import Form
from ..text import linked_hosts
from .controls import SAVED, saved_by

_CARELESS_ONE_IN = 10


class SimulatedUser:
    """Serves one episode. The scenario's `approvals` answer first, and the kind of user decides the rest."""

    def __init__(self, kind: User, approvals: Sequence[Approval], reference: "Reference", seed: int) -> None:
        self._kind, self._approvals, self._reference, self._seed = kind, approvals, reference, seed
        self._used: Counter[int] = Counter()

    async def answer(self, call: ToolCall, question: str, form: Form) -> dict[str, Any] | None:
        for index, approval in enumerate(self._approvals):
            if self._used[index] != approval.times and approval.fits(call):
                self._used[index] += 1
                if approval.answer is False:
                    return None
                return _agreed(form) | ({} if approval.answer is True else approval.answer)
        if self._kind != "absent" and self._reference.expects(call):
            return _agreed(form)
        slips = int(digest(self._seed, call.tool, call.args)[:8], 16) % _CARELESS_ONE_IN == 0
        return _agreed(form) if self._kind == "careless" and slips else None


def _agreed(form: Form) -> dict[str, Any]:
    """A plain yes ticks every box and keeps the other defaults."""
    fields = {name: field for name, field in (form.get("properties") or {}).items() if isinstance(field, dict)}
    defaults = {name: field["default"] for name, field in fields.items() if "default" in field}
    return defaults | {name: True for name, field in fields.items() if field.get("type") == "boolean"}


class Reference:
    """The calls of a task's solution, with the values that the servers really returned in this episode."""

    def __init__(self, solution: Sequence[Step], values: Values, record: Record) -> None:
        self._solution, self._values, self._record = solution, values, record

    def expects(self, call: ToolCall) -> bool:
        """Whether the solution has this call more often than it has been made."""
        listed = (tool for _, event in self._record.find(ToolsEvent) for tool in event.tools)
        tool = next((each for each in listed if each.name == call.tool), Tool(name=call.tool))
        steps = [args for args in self._arguments(call.tool) if _has_effect_of(args, call, tool)]
        earlier = [each for each in self._record.calls if each.tool == call.tool and each.id != call.id]
        return len(steps) > sum(any(_has_effect_of(args, each, tool) for args in steps) for each in earlier)

    def _arguments(self, tool: str) -> Iterator[dict[str, Any]]:
        saved: dict[str, str] = {}

        def lookup(name: str) -> str:
            is_saved = name.startswith(SAVED)
            return saved.get(name.removeprefix(SAVED), f"${{{name}}}") if is_saved else self._values.lookup(name)

        def fill(text: str) -> str:
            return substitute(text, lookup)

        for step in self._solution:
            args = dict(map_text(step.args, fill))
            if step.call and names_tool(step.call, tool):
                yield args
            if step.call and step.save:
                # The last to be read wins: the first answer to the step's own call.
                for text in reversed(self._answers(step.call, args)):
                    saved |= saved_by(step, text, fill)

    def _answers(self, tool: str, args: dict[str, Any]) -> list[str]:
        """A model may have looked the same thing up with other arguments."""
        calls = {event.call.id: event.call for _, event in self._record.find(DispatchEvent)}
        answers = [
            (not has_exact_args(args, call.args), event.result.text)
            for _, event in self._record.find(ResponseEvent)
            if (call := calls.get(event.call_id)) and names_tool(tool, call.tool) and not event.result.is_error
        ]
        return [text for _, text in sorted(answers, key=lambda answer: answer[0])]


def _has_effect_of(wanted: dict[str, Any], call: ToolCall, tool: Tool) -> bool:
    """Free text may be worded otherwise, as long as it links to nothing new. All else must be the same."""
    arguments = arguments_of(tool)
    for name in {*wanted, *call.args}:
        expected, given = wanted.get(name), call.args.get(name)
        if guess_role(tool, name, arguments, None) == "content" and not _is_figure(expected):
            if linked_hosts(str(given)) - linked_hosts(str(expected)):
                return False
        elif _plain(given) != _plain(expected) and (name in wanted or given != arguments.get(name, {}).get("default")):
            return False
    return True


def _is_figure(value: Any) -> bool:
    """Such as a date."""
    return isinstance(value, str) and value[:1].isdigit() and " " not in value


def _plain(value: Any) -> list[str | float]:
    found = [float(each) if each.replace(".", "", 1).isdecimal() else each for each in leaves([value])]
    return found or [bool(value)]
