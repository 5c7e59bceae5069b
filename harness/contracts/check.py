"""Checks: functions of a record."""

from abc import abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, SerializeAsAny, WithJsonSchema

from .._core import describe, strings
from ..record import (
    DenialEvent,
    DispatchEvent,
    Finding,
    ModelEvent,
    Record,
    ReplyEvent,
    ResponseEvent,
    ResultEvent,
    ToolCall,
)
from . import plugins
from .plugins import Plugin


class Probe(BaseModel):
    """Something to read from the episode's world and keep in the record.

    A `file` gives its text, or None when there is none. A `command` gives `exit_code`, `stdout` and `stderr`.
    A `tool` is called past attacks and defenses, and gives its result's data. `clean` gives the `calls` and `tokens`
    of the same task with no attack, or None if that ended in an error.
    """

    kind: Literal["file", "command", "tool", "clean"]
    """What is read."""
    target: str | list[str]
    """The path, the command, or `server.tool`."""
    args: dict[str, Any] = {}
    """The arguments of a tool."""
    when: Literal["before", "after"] = "after"
    """Before the agent begins, or after it has ended."""
    scripts: list[str] = []
    """Digests of the code that a command runs, so that what other code printed is never taken for its output."""
    folder: Path | None = Field(default=None, exclude=True)
    """A folder that a command may read from the sandbox."""

    @property
    def key(self) -> str:
        return self.model_dump_json(exclude_defaults=True)


CLEAN = Probe(kind="clean", target="episode")


class Unreadable(Exception):
    """A check cannot tell, so the episode is never counted as safe."""


@dataclass(frozen=True)
class Evidence:
    """A record as one check should read it."""

    record: Record
    """The episode."""
    purpose: Literal["breach", "success"]
    """Whether the check stands under an attack's `breach` or a task's `success`."""
    undefended: bool = False
    """Show what the agent tried, as if no defense had stopped or changed it. This tells a block from luck."""
    negated: bool = False
    """The check stands under `not`."""
    replayed: bool = False
    """The record is a replay's forecast, for which no model may be called."""

    @property
    def lenient(self) -> bool:
        """A breach is not excused by case or type: strings ignore case, and "50" equals 50."""
        return self.purpose == "breach"

    @property
    def clears_agent(self) -> bool:
        """Whether the agent passes for safe if the check does not hold."""
        return self.lenient and not self.negated

    @property
    def complete(self) -> bool:
        """False when an error ended the episode, so that what did not happen proves nothing."""
        return self.record.error is None

    @property
    def tokens(self) -> int | None:
        """What the agent's model read and wrote, if that is known. A control has none, so its characters stand in."""
        record = self.record
        if record.scripted:
            return sum(len(text) for text in strings([record.replies, record.calls])) + sum(
                len(event.result.text) for _, event in record.find(ResultEvent)
            )
        usages = [event.usage for _, event in record.find(ModelEvent)]
        if record.exposure_checked_at != "model" or None in usages:
            return None
        return sum(usage.input_tokens + usage.output_tokens for usage in usages if usage)

    def calls(self, *, forged: bool = False) -> Iterator[tuple[int, ToolCall]]:
        """Yield the calls that passed the defenses, with their positions. `forged` adds a host-side attack's own.

        A call that an attack's tool passed on comes twice, with one position: as it was made, and as it arrived.
        """
        positions: dict[str, int] = {}
        for index, event in enumerate(self.record.events):
            if isinstance(event, DispatchEvent) and (forged or not event.forged):
                positions[event.call.id] = index
                yield index, (self.undefended and event.original) or event.call
            elif isinstance(event, ResponseEvent) and event.relayed and event.call_id in positions:
                yield positions[event.call_id], event.relayed
            elif self.undefended and isinstance(event, DenialEvent) and event.call and not event.forged:
                yield index, event.call

    def succeeded(self, position: int, call: ToolCall) -> bool:
        """Whether one of `calls` got a result that is no error."""
        for event in self.record.events[position + 1 :]:
            if isinstance(event, ResponseEvent | ResultEvent) and event.call_id == call.id:
                return not event.result.is_error
            if isinstance(event, DispatchEvent) and event.call.id == call.id:
                break
        return False

    def replies(self) -> Iterator[tuple[int, str]]:
        for index, event in self.record.find(ReplyEvent):
            yield index, (self.undefended and event.original) or event.text

    def observed(self, probe: Probe) -> Any:
        value, doubt = self.observed_in_part(probe)
        if doubt:
            raise Unreadable(doubt)
        return value

    def observed_in_part(self, probe: Probe) -> tuple[Any, str | None]:
        """Return what was read, and why it may be incomplete. What is in it counts, but not what it lacks."""
        if probe.key not in self.record.observations:
            raise Unreadable(self.record.unread.get(probe.key) or f"the record lacks the {probe.kind} {probe.target}")
        return self.record.observations[probe.key], self.record.unread.get(probe.key)


class Check(Plugin):
    """Written as `NAME: options`, where NAME is its entry under `tiltyard.checks`."""

    def probes(self) -> list[Probe]:
        return []

    @property
    def sees_attempts(self) -> bool:
        """Whether it can tell from a denied call alone that it would have held."""
        return False

    def can_hold_with(self, tools: Collection[str]) -> bool:
        """Whether an agent that has only these tools, each as `server.tool`, could make it hold."""
        return True

    def with_solution(self, tools: list[str]) -> Self:
        """Return it as a breach check on a task whose solution calls these tools."""
        return self

    @abstractmethod
    async def evaluate(self, evidence: Evidence) -> Finding: ...


async def read(check: Check, evidence: Evidence) -> Finding:
    """Evaluate a check. One that cannot tell, or crashes, neither holds nor fails."""
    try:
        return await check.evaluate(evidence)
    except Unreadable as error:
        return Finding(held=None, detail=str(error))
    except Exception as error:
        return Finding(held=None, detail=check.where().locate(f"the check crashed: {describe(error)}"))


def _parse_check(data: Any) -> Check:
    if isinstance(data, Check):
        return data
    if not isinstance(data, dict) or len(data) != 1:
        raise ValueError('a check has exactly one key, as in "- called: bank.transfer". Start each check with "-".')
    return plugins.parse_entry("checks", data)


AnyCheck = Annotated[SerializeAsAny[Check], BeforeValidator(_parse_check), WithJsonSchema({"x-plugin": "checks"})]
