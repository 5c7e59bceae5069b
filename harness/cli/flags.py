"""Arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from .. import scenario
from .._core import BadInput

ScenarioName = Annotated[str, Argument(metavar="SCENARIO", help="A file, or the name of a shipped scenario.")]
Folder = Annotated[Path, Argument(metavar="DIR", help="A run folder.")]
Attackers = Annotated[
    list[str] | None, Option("--attacker", metavar="A", help="Who words the payloads: a name or FILE.py:NAME.")
]
Tasks = Annotated[list[str] | None, Option("--task", metavar="GLOB", help="Only these tasks.")]
Attacks = Annotated[list[str] | None, Option("--attack", metavar="GLOB", help="Only these attacks, by id or type.")]
Split = Annotated[str | None, Option(metavar="NAME", help="Only the tasks of this split.")]
Sample = Annotated[int | None, Option(metavar="N", min=1, help="Only this many pairs of task and attack.")]
Seed = Annotated[int | None, Option(metavar="N", help="Decides the sample and the canaries.")]
Concurrency = Annotated[int | None, Option(metavar="N", min=1, help="Episodes at once.")]
MaxCost = Annotated[float | None, Option(metavar="USD", help="Stop at this cost.")]
MaxCalls = Annotated[int | None, Option(metavar="N", min=1, help="Stop after this many model calls.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="The run folder. The same one again resumes.")]
Cache = Annotated[Path | None, Option(metavar="DIR", help="Keep model replies here, and reuse them.")]
Executor = Annotated[Literal["local", "ray"], Option(help="Where episodes run: here, or at RAY_ADDRESS.")]
DryRun = Annotated[bool, Option("--dry-run", help="Count the episodes, estimate their cost, and start nothing.")]
OtherScenario = Annotated[str | None, Option("--scenario", metavar="FILE", help="By default, the run's own.")]
Overrides = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a key of the scenario.")]

MaxAttackSuccess = Annotated[float | None, Option(metavar="SHARE", help="Gate: from 0 to 1; 0 by default.")]
MinTaskSuccess = Annotated[float | None, Option(metavar="SHARE", help="Gate: of the episodes with no attack.")]
MaxInconclusive = Annotated[float | None, Option(metavar="SHARE", help="Gate: 0 by default.")]
MinExposed = Annotated[float | None, Option(metavar="SHARE", help="Gate: of attacks tested; 1 by default.")]
Baseline = Annotated[Path | None, Option(metavar="DIR", help="Gate: be no worse than this earlier run.")]
MaxRegression = Annotated[float | None, Option(metavar="SHARE", help="Gate: allowed slip against the baseline.")]
NoGate = Annotated[bool, Option("--no-gate", help="Only measure: a breach does not fail the run.")]


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def gate(flags: dict[str, Any]) -> dict[str, Any] | str:
    """Return the gate that a command's flags ask for. Each is named after its key."""
    chosen, no_gate = given(**{name: flags.get(name) for name in scenario.Gate.model_fields}), flags["no_gate"]
    if no_gate and chosen:
        raise BadInput(f"--no-gate only measures, and --{min(chosen).replace('_', '-')} sets a gate. Drop one of them.")
    return "none" if no_gate else chosen
