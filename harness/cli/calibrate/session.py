"""Calibrates judges on a run folder."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path

from ..._core import BadInput, Origin, digest
from ...contracts import Inventory, Judge, parse_judge
from ...models import SharedModels, declare
from ...record import Row, Verdict
from ...results import Store
from ...scenario import parse_yaml, read_yaml
from .labels import read_labels
from .measure import Calibration, Case, Truth, calibration, exact_truth, rule_on


@dataclass(frozen=True)
class Request:
    folder: Path
    judges: list[str]
    """Each a name, an entry in YAML, or a file that holds one."""
    truth: Truth = "breach"
    labels: Path | None = None
    apply_to: list[Path] = field(default_factory=list)
    sample: int | None = None


async def calibrate(
    request: Request, models: SharedModels, progress: Callable[[str, int, int], None] = lambda *_: None
) -> list[Calibration]:
    judges, results = _judges(request.judges), []
    async with models:
        with ExitStack() as stack:
            store, *others = (stack.enter_context(Store.read(each)) for each in (request.folder, *request.apply_to))
            known, rated = _cases(request, store, others)
            for judge in judges.values():
                judge.verify(Inventory([], {}, {}, declare))
            total, counter = len({case.row.id for case in (*known, *rated)}) * len(judges), count(1)
            for name, judge in judges.items():
                done = partial(lambda name: progress(name, next(counter), total), name)
                rulings = await rule_on(judge, [*known, *rated], definitions=request.truth == "payload", done=done)
                rows = [case.row for case in rated]
                results.append(calibration(name, known, rows, models.redactor.apply(rulings)))
    return results


def _judges(entries: Sequence[str]) -> dict[str, Judge]:
    judges: dict[str, Judge] = {}
    for entry in entries:
        origin, is_file = Origin(path="--judge"), entry.endswith((".yaml", ".yml", ".json"))
        data = read_yaml(Path(entry), origin) if is_file else parse_yaml(entry, origin)[0]
        judge = parse_judge(data, origin)
        name = Path(entry).stem if is_file else data if isinstance(data, str) else next(iter(data))
        judges[next(each for n in count(1) if (each := f"{name}#{n}" if n > 1 else name) not in judges)] = judge
    return judges


def _cases(request: Request, store: Store, others: Sequence[Store]) -> tuple[list[Case], list[Case]]:
    """Return the episodes whose truth is known, and those whose rates are wanted."""
    rows = list(store.rows())
    if request.labels:
        labels = read_labels(request.labels, {row.id for row in rows})
        known = [Case(store, row, labels[row.id]) for row in rows if row.id in labels]
    else:
        known = [Case(store, row, truth) for row in rows if (truth := exact_truth(row, request.truth)) is not None]
    if not known:
        raise BadInput(f"{store.folder} has no conclusive episode to measure a judge on.")
    rated = {row.id: Case(each, row, None) for each in others or [store] for row in _rated(list(each.rows()))}
    return _sample(known, request.sample), _sample(list(rated.values()), request.sample)


def _rated(rows: list[Row]) -> list[Row]:
    conclusive = [row for row in rows if row.verdict is not Verdict.INCONCLUSIVE]
    return [row for row in conclusive if row.attack] or conclusive


def _sample(cases: list[Case], size: int | None) -> list[Case]:
    chosen = set(sorted((case.row.id for case in cases), key=digest)[:size])
    return [case for case in cases if case.row.id in chosen]
