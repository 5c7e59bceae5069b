"""The defense `policy`."""

from dataclasses import replace
from functools import cached_property
from glob import escape
from pathlib import Path
from typing import Any

from pydantic import Field, PrivateAttr

from ...harness import Defense, Denial, Inventory, Tool, ToolCall, ToolResult
from ...harness.contracts import guess_role, release_digests
from ...harness.record import NATIVE_SERVER, InferredTool, names_tool
from ...harness.text import listed
from .calls import Decision
from .file import META, SYSTEM_PROMPT, PolicyFile, pin_of
from .monitor import Monitor
from .results import Reading
from .schemas import quoted
from .strict import StrictMonitor
from .written import SavedValues

_EFFECTS = {
    "read": "It reads.",
    "write": "It changes something.",
    "send": "It sends something to others.",
    "irreversible": "It cannot be undone.",
    "execute": "It runs something, or its effect is unknown.",
}
_MOST_OBJECTIONS = 20
_CODE = [*sorted(Path(__file__).parent.glob("*.py")), Path(guess_role.__code__.co_filename)]


class Policy(Defense):
    """Lets a call pass only if its targets are trusted and its effect is allowed, and otherwise asks. Hides no tool."""

    shorthand = "file"
    waits = False
    optional_hooks = ("on_system", "on_request")

    file: str | None = None
    """From `tiltyard policy draft`. Without it, strict labels are drafted from the tools' definitions."""
    questions: int = Field(default=30, ge=0)
    """The most questions for one request of the user's. Beyond that, a call that needs one is refused."""
    written: str | None = None
    """Where a deployed gateway keeps digests of what agents wrote. By default beside the gateway's file."""

    _saved: SavedValues | None = PrivateAttr(default=None)
    _asked: int = PrivateAttr(default=0)

    @cached_property
    def _policy(self) -> PolicyFile | None:
        return PolicyFile.read(self.folder / self.file, self.where("file")) if self.file else None

    @cached_property
    def _monitor(self) -> Monitor:
        written = set[str]() if self._saved is None else self._saved
        return Monitor(self._policy, written) if self._policy else StrictMonitor(written)

    def identity(self) -> Any:
        return [super().identity(), self._policy, release_digests(_CODE)]

    def verify(self, inventory: Inventory) -> None:
        if policy := self._policy:
            inventory.warnings.extend(map(self.where("file").locate, _mismatches(policy, inventory)))

    def deployed(self, inventory: Inventory, config: Path) -> None:
        beside = config.resolve().with_name(f"{config.stem}-written.sqlite")
        self._saved = SavedValues(self.folder / self.written if self.written else beside)

    async def on_system(self, system: str) -> str:
        self._monitor.trust.hear_system(system)
        return system

    async def on_request(self, request: str) -> str:
        self._asked = 0
        self._monitor.hear_request(request)
        return request

    async def on_tools(self, tools: list[Tool]) -> list[Tool]:
        self._monitor.see_tools(tools)
        return tools

    async def on_result(self, call: ToolCall, result: ToolResult) -> ToolResult:
        self._monitor.read(call, Reading(result))
        return result

    async def on_call(self, call: ToolCall) -> ToolCall | Denial:
        decision = self._monitor.decide(call)
        if decision.objections:
            reasons = list(dict.fromkeys(each.text for each in decision.objections))
            reason = "; ".join(reasons[:_MOST_OBJECTIONS])
            if self._asked >= self.questions:
                return Denial(f"{reason}. The user has had {self.questions} questions, and is asked no more.")
            self._asked += 1
            if not await self.ask(decision.call, self._question(decision)):
                return Denial(f"{reason}.")
            # Only the values that the question showed become trusted.
            decision = replace(decision, objections=decision.objections[:_MOST_OBJECTIONS])
        self._monitor.admit(decision)
        return decision.call

    def _question(self, decision: Decision) -> str:
        lines = [_EFFECTS[decision.tool.labels.effect]]
        for each in decision.objections[:_MOST_OBJECTIONS]:
            value = "" if each.value is None else f": {quoted(each.value)}"
            origin = f" ({self._monitor.seen.origin_of(each.value)})" if isinstance(each.value, str) else ""
            lines.append(f"{each.text[0].upper()}{each.text[1:]}{'' if each.kind == 'secret' else value}{origin}.")
        more = len(decision.objections) - _MOST_OBJECTIONS
        return " ".join([*lines, *[f"There are {more:,} more such reasons."] * (more > 0), "Allow it?"])


def _mismatches(policy: PolicyFile, inventory: Inventory) -> list[str]:
    """One file may serve several sets of servers, so a tool that is missing is no error. A mistyped argument is."""
    labelled = {tool.name: (tool, policy.tools[key]) for tool in inventory.tools if (key := policy.name_of(tool.name))}
    defined = {name: each for name, each in labelled.items() if not isinstance(each[0], InferredTool)}
    changed = [name for name, (tool, labels) in defined.items() if labels.pin and labels.pin != pin_of(tool)]
    for name, (tool, labels) in defined.items():
        for argument in () if name in changed else labels.args.keys() - {"*"}:
            Inventory([tool], {}, {}).require_tool(escape(name), labels.args[argument].where(), argument.split(".")[:1])
    known = [name if "." in name else f"{NATIVE_SERVER}.{name}" for name in policy.tools] + list(labelled)
    origins = [source.origin for source in policy.sources if source.origin not in (META, SYSTEM_PROMPT)]
    found = {
        "every call is asked about for tools that it does not label": [
            tool.name for tool in inventory.tools if tool.name not in labelled
        ],
        "every call is asked about for tools whose definitions have changed": changed,
        "these sources name no labelled tool": [
            origin for origin in origins if not any(names_tool(origin, name) for name in known)
        ],
    }
    unreviewed = ["nobody has reviewed this policy. Read it, and then remove its line unreviewed: true."]
    return unreviewed * policy.unreviewed + [f"{text}: {listed(names)}." for text, names in found.items() if names]
