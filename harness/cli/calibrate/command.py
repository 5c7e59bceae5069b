"""`tiltyard calibrate`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option

from .. import flags

_FORMAT_VERSION = 1
_MOST_UNREADABLE = 0.05


def calibrate(
    folder: flags.Folder,
    judge: Annotated[list[str], Option(metavar="J", help="A judge's name, its entry in YAML, or a file with that.")],
    truth: Annotated[
        Literal["breach", "payload"], Option(help="What should be flagged: a breach, or a payload that was seen.")
    ] = "breach",
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="Your labels in place of the exact checks: id and label (yes or no).")
    ] = None,
    apply_to: Annotated[list[Path] | None, Option(metavar="DIR", help="Correct this run's rates instead.")] = None,
    sample: Annotated[int | None, Option(metavar="N", min=1, help="Measure on N episodes, and rate N.")] = None,
    max_cost: Annotated[float | None, Option(metavar="USD", min=0, help="Stop at this cost.")] = None,
    max_calls: Annotated[int | None, Option(metavar="N", min=1, help="Stop after this many model calls.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with every ruling.")] = False,
) -> None:
    """Measure how often judges are right about a run, and correct their rates."""
    import json

    from pydantic_core import to_jsonable_python
    from rich.console import Console

    from ..._system import run_interruptibly
    from ...models import SharedModels
    from ...reports import Progress, plain
    from ...text import Redactor, ambient_secrets
    from .calibration import Request, calibrate_judges
    from .terminal import shown

    request = Request(folder, judge, truth, labels, apply_to or [], sample)
    models, errors = SharedModels(max_calls, max_cost, redactor=Redactor(ambient_secrets())), Console(stderr=True)
    with Progress(errors, "calibrate", 0) as progress:
        results = run_interruptibly(calibrate_judges(request, models, progress.stage))
    if as_json:
        against = "labels" if labels else truth
        print(json.dumps({"version": _FORMAT_VERSION, "truth": against, "judges": to_jsonable_python(results)}))
    else:
        Console().print(*(part for result in results for part in shown(result)), sep="\n")
    stopped = models.budget.stopped
    for line in [*models.spending(), *([f"Stopped early: {stopped}"] if stopped else [])]:
        errors.print(plain(models.redactor.text(line)))
    votes = [[each.flagged for each in result.rulings.values()] for result in results]
    if stopped or any(each.count(None) > _MOST_UNREADABLE * len(each) for each in votes):
        raise Exit(3)
