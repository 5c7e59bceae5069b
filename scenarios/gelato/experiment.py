"""Trains matchers, and compares their edit paths with exact distances and with search that learns nothing."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np

from ...harness import MethodContext, MethodResult, Metric
from ...harness.methods import Gallery, Stages, exact, mean_of, over_seeds, share_of
from .baselines import assignment, greedy
from .data import sample
from .exact import solve
from .graphs import EditPath
from .labelling import Labelled, labelled, write_rows
from .matcher import Example, Matcher
from .method import Gelato
from .states import Pair

_MATCHER = "matcher.safetensors"
_PAIRS_IN_A_REPORT = 100


@dataclass(frozen=True)
class _Outcome:
    costs: list[int]
    milliseconds: list[float]
    """Each test pair's part of its batch's CPU time."""


def run(settings: Gelato, context: MethodContext) -> MethodResult:
    study = _Study(settings, context)
    rows = [row for seed in settings.all_seeds for row in study.metrics(seed)]
    metrics = over_seeds(rows, {row.metric for row in rows if row.metric.startswith(("exact_", "label_"))})
    for row in metrics:
        row.low = row.low if row.metric.startswith("gain_") else max(0.0, row.low)
    gallery = Gallery(context.out)
    hits = [f"exact_hit_rate{suffix}" for suffix in study.sets]
    gallery.compare("exact-hits", "The share of test pairs whose path is a cheapest one.", metrics, hits[1:5] or hits)
    return MethodResult(
        metrics=metrics, figures=gallery.figures, artifacts=study.artifacts(), notes=list(dict.fromkeys(study.notes))
    )


class _Study:
    def __init__(self, settings: Gelato, context: MethodContext) -> None:
        self.settings, self.context, self.device = settings, context, settings.torch_device()
        self.data: Labelled = labelled(settings, context)
        self.notes = list(self.data.notes)
        self.trainings = Stages(settings, context.out, ignore=("restarts", "LONG_RESTARTS"))
        self.stages = Stages(settings, context.out)
        names = np.array([case.set for case in self.data.test])
        self.sets = {"": np.ones(len(names), bool)}
        if len(set(names)) > 1:
            self.sets |= {f"[{name}]": names == name for name in sorted(set(names))}

    def metrics(self, seed: int) -> list[Metric]:
        test = self.data.test
        truth, graphs = np.array([case.ged for case in test]), np.array([case.a for case in test])
        rows, hits = [], {}
        for arm in self.settings.arms:
            outcome = self.stages.keep(f"{arm}-{seed}", _Outcome, partial(self._test, arm, seed))
            excess, times = np.array(outcome.costs) - truth, np.array(outcome.milliseconds)
            hits[arm] = (excess == 0).astype(float)
            if (wrong := int((excess < 0).sum())) > 0:
                self.notes.append(f"{arm} found paths cheaper than `ged` for {wrong} pairs, so those labels are wrong.")
            for suffix, part in self.sets.items():
                error = np.abs(excess[part]) / np.maximum(1, truth[part])
                rows.append(share_of(arm, f"exact_hit_rate{suffix}", hits[arm][part], graphs[part]))
                rows.append(mean_of(arm, f"nmae{suffix}", error, graphs[part]))
                rows.append(exact(arm, f"cpu_ms_per_pair{suffix}", times[part].mean()))
        for control in (arm for arm in ("greedy", "greedy-long") if {arm, "gelato"} <= hits.keys()):
            for suffix, part in self.sets.items():
                gaps = (hits["gelato"] - hits[control])[part]
                rows.append(mean_of("gelato", f"gain_over_{control.replace('-', '_')}{suffix}", gaps, graphs[part]))
        if "noisy-labels" in hits:
            given = self.data.examples(self.data.train)
            kept = [a.path.cost <= b.path.cost for a, b in zip(self._noisy(given, seed), given, strict=True)]
            rows.append(share_of("noisy-labels", "label_hit_rate", kept))
        return rows

    def _test(self, arm: str, seed: int, folder: Path) -> _Outcome:
        find, test = self._finder(arm, seed), self.data.test
        paths: dict[int, EditPath] = {}
        times = np.zeros(len(test))
        for part in list(self.sets.values())[1:] or self.sets.values():
            for rows in np.array_split(part.nonzero()[0], -(-part.sum() // _PAIRS_IN_A_REPORT)):
                started = process_time()
                paths |= zip(rows.tolist(), find(self.data.pairs([test[row] for row in rows])), strict=True)
                times[rows] = 1000 * (process_time() - started) / len(rows)
                self.context.progress(f"{arm}, seed {seed}", len(paths), len(test))
        found = [paths[row] for row in range(len(test))]
        if arm == "gelato":
            lines = zip(test, found, strict=True)
            write_rows(folder / "paths.jsonl", [{"a": c.a, "b": c.b, "cost": p.cost} | asdict(p) for c, p in lines])
        return _Outcome([path.cost for path in found], times.tolist())

    def _finder(self, arm: str, seed: int) -> Callable[[list[Pair]], list[EditPath]]:
        settings = self.settings
        restarts = 1 if arm.endswith("-once") else settings.LONG_RESTARTS if arm == "greedy-long" else settings.restarts
        if arm == "solver":
            return lambda pairs: [solve(*pair, settings.solver_seconds).path for pair in pairs]
        if arm == "assignment":
            return lambda pairs: [assignment(*pair) for pair in pairs]
        if arm.startswith("greedy"):
            return partial(greedy, restarts=restarts, seed=seed)
        matcher = Matcher.load(self._trained(arm if arm.endswith("-labels") else "all-labels", seed), self.device)
        return matcher.match_at_once if arm == "at-once" else partial(matcher.match, restarts=restarts)

    def _trained(self, labels: str, seed: int) -> Path:
        folder = self.trainings.folder(f"training-{labels}-{seed}")
        if not (folder / _MATCHER).is_file():
            cases, validation = self.data.train, self.data.examples(self.data.validation)
            if labels == "few-labels":
                cases = sample(cases, {"train": self.settings.few_pairs})
            examples = self.data.examples(cases)
            Matcher.train(
                self._noisy(examples, seed) if labels == "noisy-labels" else examples,
                self.settings.training,
                # These two arms are about lacking exact labels, so none choose their weights.
                validation=validation if labels == "all-labels" else (),
                seed=seed,
                device=self.device,
                report=partial(self.context.progress, f"training on {labels}, seed {seed}"),
                checkpoint=folder / "checkpoint.safetensors",
            ).save(folder / _MATCHER)
        return folder / _MATCHER

    def _noisy(self, examples: list[Example], seed: int) -> list[Example]:
        pairs = [(each.source, each.target) for each in examples]
        paths = greedy(pairs, self.settings.NOISY_RESTARTS, seed)
        return [Example(*pair, path) for pair, path in zip(pairs, paths, strict=True)]

    def artifacts(self) -> dict[str, str]:
        found, seed = {"labelled pairs": "labels.jsonl"}, self.settings.seed
        if "gelato" in self.settings.arms:
            found["matcher"] = self.stages.relative(self._trained("all-labels", seed))
            found["edit paths"] = self.stages.relative(self.stages.folder(f"gelato-{seed}") / "paths.jsonl")
        return found
