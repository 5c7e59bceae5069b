"""Gathers the scenario's pairs, and solves those that come without a label."""

import json
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from ...harness import MethodContext
from ...harness._core import replacing
from ...harness.methods import Stages
from .data import Case, draw_pairs, generate_graphs, read_graphs, read_pairs, sample, shape, split_pairs
from .exact import solve
from .graphs import Graph, edit_path
from .matcher import Example
from .method import Gelato
from .states import Pair

_PAIRS_IN_A_STAGE = 250
_GENERATED = 400


@dataclass(frozen=True)
class Labelled:
    graphs: dict[str, Graph]
    train: list[Case]
    validation: list[Case]
    test: list[Case]
    notes: list[str]

    def pairs(self, cases: list[Case]) -> list[Pair]:
        return [(self.graphs[case.a], self.graphs[case.b]) for case in cases]

    def examples(self, cases: list[Case]) -> list[Example]:
        found = zip(self.pairs(cases), cases, strict=True)
        return [Example(*pair, edit_path(*pair, case.matching or ())) for pair, case in found]


def labelled(settings: Gelato, context: MethodContext) -> Labelled:
    """Also writes `labels.jsonl`, which a later run takes as `pairs`."""
    notes: list[str] = []
    graphs = _graphs(settings, notes)
    cases = _solved(_cases(settings, graphs, notes), graphs, settings, context)
    write_rows(context.out / "labels.jsonl", [asdict(case) for case in cases])
    train, validation, test = ([case for case in cases if case.split == split] for split in ("train", "val", "test"))
    known = [case for case in test if case.ged is not None]
    if not known:
        raise settings.where("solver_seconds").error("no test pair was solved in this time. Allow more, or give `ged`.")
    if unsolved := len(test) - len(known):
        notes.append(
            f"{unsolved} of {len(test)} test pairs were not solved in time and are left out: the hardest ones."
        )
    if unproven := sum(case.ged is None for case in train):
        notes.append(f"{unproven} of {len(train)} training matchings are not known to be the cheapest.")
    seen = {shape(graphs[name]) for name in {name for case in train for name in (case.a, case.b)}}
    if repeated := sum(shape(graphs[case.a]) in seen or shape(graphs[case.b]) in seen for case in known):
        notes.append(f"{repeated} of {len(known)} test pairs hold a graph that looks like one of the training graphs.")
    return Labelled(graphs, train, validation, known, notes)


def write_rows(path: Path, rows: list[dict[str, object]]) -> None:
    with replacing(path) as file:
        file.write_text("".join(json.dumps(row) + "\n" for row in rows))


def _graphs(settings: Gelato, notes: list[str]) -> dict[str, Graph]:
    if settings.graphs is None:
        notes.append("The graphs are generated: random trees of 6 to 9 labelled nodes, some with a ring.")
        return generate_graphs(_GENERATED)
    graphs = read_graphs(settings.path("graphs"), settings.label, settings.where("graphs"))
    if not any(any(graph.labels) for graph in graphs.values()):
        notes.append(f'No node has a label (in files, the attribute "{settings.label}"), so only structure counts.')
    return graphs


def _cases(settings: Gelato, graphs: dict[str, Graph], notes: list[str]) -> list[Case]:
    counts = {"train": settings.train_pairs, "val": settings.validation_pairs, "test": settings.test_pairs}
    if settings.pairs is None:
        cases = draw_pairs(graphs, counts)
    else:
        cases = given = read_pairs(settings.path("pairs"), graphs, settings.where("pairs"))
        if not given[0].split:
            cases = split_pairs(given, graphs)
            notes.append(f"The graphs were split by shape, and {len(given) - len(cases)} pairs across sides left out.")
    for split in ("train", "test"):
        if not any(case.split == split for case in cases):
            where = settings.where("graphs" if settings.pairs is None else "pairs")
            raise where.error(
                f"no pair falls in the {split} split. Give more different graphs, or each pair's `split`."
            )
    return sample(cases, counts)


def _solved(cases: list[Case], graphs: dict[str, Graph], settings: Gelato, context: MethodContext) -> list[Case]:
    unused = ("training", "restarts", "LONG_RESTARTS", "few_pairs", "NOISY_RESTARTS")
    stages = Stages(settings, context.out, ignore=unused)
    waiting = [case for case in cases if (case.ged if case.split == "test" else case.matching) is None]

    def label(start: int, _: Path) -> list[Case]:
        done = []
        for case in waiting[start : start + _PAIRS_IN_A_STAGE]:
            found = solve(graphs[case.a], graphs[case.b], settings.solver_seconds)
            done.append(replace(case, matching=found.path.matching, ged=found.path.cost if found.optimal else None))
            context.progress("exact labels", start + len(done), len(waiting))
        return done

    starts = range(0, len(waiting), _PAIRS_IN_A_STAGE)
    done = [case for start in starts for case in stages.keep(f"labels-{start}", list[Case], partial(label, start))]
    solved = dict(zip(waiting, done, strict=True))
    return [solved.get(case, case) for case in cases]
