"""What a run folder says about its latest plan, so that reports need no scenario file."""

from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from typing import Any, Self

from pydantic import BaseModel

from .._core import BadInput
from ..contracts import MethodResult
from ..record import Side
from ..scenario import AcceptedRisk, Gate
from .causes import Severity
from .remedies import Advice

_RESCORING = "rescoring did not finish. "


class Place(BaseModel):
    file: str
    """Relative to the root of its repository, where it has one."""
    line: int | None = None


class Commit(BaseModel):
    """The state of the Git repository that holds the scenario's file."""

    id: str
    dirty: bool
    """Files differed from the commit, or were new and not ignored, so the commit is not all that was tested."""

    def __str__(self) -> str:
        return self.id[:12] + (", with uncommitted changes" if self.dirty else "")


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


class BaselineFinding(BaseModel):
    id: str
    title: str
    severity: Severity
    cases: list[tuple[str, str | None, str | None]]
    """The task, attack and attacker of its breaches."""
    also: list[str] = []
    """The ids of the lesser things that its episodes reached too."""


class BaselineArm(BaseModel):
    arm: tuple[str, str, str]
    outcomes: list[tuple[str, str | None, str | None, int, bool]]
    """Task, attack, attacker and repeat, then whether it was breached or, with no attack, done."""
    findings: list[BaselineFinding] | None = None
    """None in a copy that was made without them."""


class Baseline(BaseModel):
    """A copy of what the gate needs from an earlier run, so that the status outlives that run's folder."""

    name: str
    started: str
    arms: list[BaselineArm]
    unlike: list[str] = []
    """How this run's test differs from the baseline's."""
    commit: Commit | None = None

    def counterpart(self, arm: tuple[str, str, str]) -> BaselineArm | None:
        """The arm of the same name, or else the only one, so that a new model or defense can be gated."""
        only = self.arms[0] if len(self.arms) == 1 else None
        return next((each for each in self.arms if each.arm == arm), only)


class RunSource(BaseModel):
    """How to read the scenario again as the run did."""

    paths: list[str] = []
    """Its file or shipped name; the first that is found counts."""
    overrides: list[str] = []
    options: dict[str, Any] = {}
    """Those that choose the arms and the gate."""


class Selection(BaseModel):
    """The filters and the sample that chose a run's cases."""

    tasks: list[str] = []
    attacks: list[str] = []
    split: str | None = None
    sample: int | None = None


class RunInfo(BaseModel):
    kind: str = "agent"
    scenario: str
    description: str = ""
    suite_version: str | None = None
    user: str = "absent"
    """The simulated user who answered questions."""
    tiltyard_version: str
    started: str
    """When the latest plan began, in ISO 8601."""
    commit: Commit | None = None
    """None for a shipped scenario, outside a repository, and in a run of format 1."""
    models: dict[str, str] = {}
    """By label, the model as its provider names it, such as `openai/NAME`."""
    repeats: int | None = None
    """None in a run of format 1."""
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
    options: dict[str, dict[str, list[tuple[str, dict[str, Any]]]]] = {}
    """In the same way for defenses and attackers: the name of each part, with the options that are not its defaults."""
    selection: Selection | None = None
    """None in a run of format 1."""
    servers: dict[str, str] = {}
    """By name, a digest of the project's files that a server's command names."""
    limits: str | None = None
    """A digest of the limits that change what an agent does."""
    source: RunSource = RunSource()
    gate: Gate | None = None
    """None when the run only measures."""
    baseline: Baseline | None = None
    advice: list[Advice] = []
    """What would have stopped the findings. It is worked out when a run ends."""
    warnings: list[str] = []
    stopped: str | None = None
    """Why the run ended before its plan did."""
    method: MethodResult | None = None
    """The result of a finished run whose kind is not `agent`."""

    @property
    def suite(self) -> str:
        """Such as `mcp-safety`, for `mcp-safety/finance`."""
        return self.scenario.partition("/")[0]

    @property
    def accepted_risks(self) -> list[AcceptedRisk]:
        return self.gate.accept if self.gate else []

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
