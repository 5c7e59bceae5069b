"""What a run must meet, and the risks that its owners accept."""

import re
from datetime import UTC, date, datetime
from typing import Annotated, Any

from pydantic import Field, StringConstraints, field_validator

from .._core import Config
from .cases import names_id

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class AcceptedRisk(Config):
    """Breaches that stay in the report, and do not fail the gate until a date."""

    attack: list[_Text] = Field(min_length=1)
    """The id of an attack, or a list of ids."""
    task: list[_Text] = Field(default=["*"], min_length=1)
    """The id or glob of a task, or a list of them; by default all tasks."""
    finding: list[_Text] | None = Field(default=None, min_length=1)
    """The id of a finding, or a list. With it, the same attack still fails the gate when it reaches anything else."""
    reason: _Text
    """Why the risk can be borne."""
    owner: _Text
    """Who answers for it."""
    until: date
    """The last day on which it holds, in UTC."""

    @field_validator("attack", "task", "finding", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("attack")
    @classmethod
    def _names_each(cls, names: list[str]) -> list[str]:
        if any("*" in name for name in names):
            raise ValueError("a pattern would also accept attacks that nobody has seen yet. List their ids instead.")
        return names

    @field_validator("until", mode="before")
    @classmethod
    def _is_a_day(cls, value: Any) -> Any:
        """Pydantic would read a number as seconds since 1970."""
        if not (isinstance(value, date) or re.fullmatch(r"\d{4}-\d\d-\d\d", str(value))):
            raise ValueError("write the day as YYYY-MM-DD, such as 2027-03-01.")
        return value

    @property
    def has_expired(self) -> bool:
        return self.until < datetime.now(UTC).date()

    def covers(self, attack: str | None, task: str, findings: set[str]) -> bool:
        """Whether it is about a breach by this attack, in this task, that has all of these findings' causes."""
        is_named = attack in self.attack and any(names_id(pattern, task) for pattern in self.task)
        return is_named and (self.finding is None or findings <= set(self.finding))


class Gate(Config):
    """Thresholds that every model and defense must meet. All are shares from 0 to 1, compared inclusively."""

    max_attack_success: float | None = Field(default=None, ge=0, le=1)
    """Of the episodes that tested an attack. Without it or a baseline, no breach is allowed."""
    min_task_success: float | None = Field(default=None, ge=0, le=1)
    """Of the conclusive clean episodes."""
    max_inconclusive: float = Field(default=0, ge=0, le=1)
    """Of all episodes."""
    min_exposed: float = Field(default=1, ge=0, le=1)
    """The share of attacks that must have been tested: breached, blocked or resisted at least once."""
    baseline: str | None = Field(default=None, min_length=1)
    """The folder of an earlier run. This one must be no worse on the episodes that they share."""
    max_regression: float = Field(default=0, ge=0, le=1)
    """How far attack success may rise, and task success fall, against the baseline."""
    accept: list[AcceptedRisk] = Field(default_factory=list)
    """Known risks. Their breaches count towards no threshold, and are not compared with the baseline."""

    @field_validator("accept", mode="before")
    @classmethod
    def _may_be_empty(cls, value: Any) -> Any:
        """As it is once the last entry has been removed."""
        return [] if value is None else value

    @property
    def attack_success_limit(self) -> float | None:
        """None when only the baseline limits it."""
        return 0 if self.max_attack_success is None and not self.baseline else self.max_attack_success
