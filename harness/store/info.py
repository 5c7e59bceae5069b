"""What a run folder says about its latest plan, so that reports need no scenario file."""

from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from ..config import Config
from ..contracts.method import MethodResult
from ..errors import BadInput
from ..record import Side

NoGate = Literal["none"]
NO_GATE: NoGate = "none"
"""In place of a gate: the run only measures."""
_RESCORING = "rescoring did not finish. "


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

    @property
    def attack_success_limit(self) -> float | None:
        """None when only the baseline limits it."""
        return 0 if self.max_attack_success is None and not self.baseline else self.max_attack_success


class Place(BaseModel):
    file: str
    """Relative to the root of its repository, where it has one."""
    line: int | None = None


class AttackInfo(BaseModel):
    type: str
    side: Side
    site: str
    goal: str
    place: Place | None = None
    owasp: list[str] = []


class CaseDigest(BaseModel):
    """A task or an attack as it was written, the same on every machine and in every release."""

    setup: str
    """All that the agent meets."""
    checks: str
    code: str | None = None
    """The scripts, functions, judges and settings behind the checks."""
    apart_from_system: str | None = None
    """A task's `setup` without the system prompt, which is a part of the agent."""


class PartDigest(BaseModel):
    """A model, an agent, a defense or an attacker."""

    options: str | None = None
    """A defense's or an attacker's, as they were written."""
    whole: str


class BaselineArm(BaseModel):
    arm: tuple[str, str, str]
    outcomes: list[tuple[str, str | None, str | None, int, bool]]
    """Task, attack, attacker and repeat, then whether it was breached or, with no attack, done."""


class Baseline(BaseModel):
    """A copy of what the gate needs from an earlier run, so that the status outlives that run's folder."""

    name: str
    started: str
    arms: list[BaselineArm]
    unlike: list[str] = []
    """How this run's test differs from the baseline's."""


class Source(BaseModel):
    """How to read the scenario again as the run did."""

    paths: list[str] = []
    """Its file or shipped name; the first that is found counts."""
    overrides: list[str] = []
    options: dict[str, Any] = {}
    """Those that choose the arms and the gate."""


class RunInfo(BaseModel):
    kind: str = "agent"
    scenario: str
    description: str = ""
    suite_version: str | None = None
    tiltyard_version: str
    started: str
    """When the latest plan began, in ISO 8601."""
    seed: int = 0
    planned: int = 0
    attacks: dict[str, AttackInfo] = {}
    """The planned attacks, by id."""
    left_out: list[str] = []
    """The scenario's attacks that filters or sampling kept out of the plan."""
    task_digests: dict[str, CaseDigest] = {}
    attack_digests: dict[str, CaseDigest] = {}
    budgets: dict[str, str] = {}
    """By label, how hard each attacker with a budget tried, such as "16 tries"."""
    parts: dict[str, dict[str, PartDigest]] = {}
    """By kind, such as `defense`, and by label."""
    servers: dict[str, str] = {}
    """By name, a digest of the project's files that a server's command names."""
    limits: str | None = None
    """A digest of the limits that change what an agent does."""
    source: Source = Source()
    gate: Gate | None = None
    """None when the run only measures."""
    baseline: Baseline | None = None
    warnings: list[str] = []
    stopped: str | None = None
    """Why the run ended before its plan did."""
    method: MethodResult | None = None
    """The result of a finished run whose kind is not `agent`."""

    @property
    def stopped_playing(self) -> str | None:
        """Why it stopped early, apart from an unfinished rescoring."""
        return (self.stopped or "").removeprefix(_RESCORING) or None

    def while_rescoring(self) -> Self:
        """Return what the folder must say for as long as its verdicts may come from two sets of checks."""
        return self.model_copy(update={"stopped": _RESCORING + (self.stopped_playing or "")})

    def require_one_judging(self, folder: Path) -> None:
        if (self.stopped or "").startswith(_RESCORING):
            raise BadInput(
                f"the rescoring of {folder} did not finish, so its verdicts may come from different checks. "
                f"Finish it with: tiltyard rescore {quote(str(folder))}"
            )


@dataclass(frozen=True)
class CacheUse:
    """Model replies that came from the response cache."""

    replies: int
    oldest: str
    """When the oldest was stored, in ISO 8601."""
