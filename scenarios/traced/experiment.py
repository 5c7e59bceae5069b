"""The `traced` scenario: trace right and wrong captions, cross-validate by image, and save a detector."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from ...harness import BadInput, MethodContext, MethodResult, Metric
from ...harness._core import Origin, file_digest
from ...harness.methods import Gallery, Stages, auroc, bootstrapped, over_seeds, read_image, share_of
from .captions import Caption, drawn_shapes, read_captions
from .detector import Detector, out_of_fold, outer_folds
from .figures import draw
from .hints import hint
from .method import Arm, Traced
from .noise import Pair, corrupt
from .scorer import ImageTextScorer
from .trajectories import Trajectory, trace


def run(settings: Traced, context: MethodContext) -> MethodResult:
    stages = Stages(settings, context.out, ignore=["noises", "per_image", "check", "error_rate"])
    captions = _captions(settings, stages)
    unchecked = read_captions(settings.path("check"), settings.where("check")) if settings.check else []
    sets = _sets(settings, captions)
    tracer = _Tracer(settings, context, stages, [*captions, *unchecked])
    traced = {name: tracer.all(name, [(each.image, each.caption) for each in pairs]) for name, pairs in sets.items()}
    rows = []
    for number, seed in enumerate(settings.all_seeds):
        context.progress("Cross-validating", number, settings.seeds)
        rows += _detection(settings, sets, traced, seed)
    metrics = over_seeds(rows, {row.metric for row in rows if "gain" not in row.metric})
    metrics += _localisation(sets.get("minimal", []), traced.get("minimal", []))
    detector = _detector(settings, sets, traced)
    detector.save(context.out / "detector.safetensors")
    artifacts = {"detector": "detector.safetensors"}
    if unchecked:
        found = tracer.all("check", [(each.image, each.text) for each in unchecked])
        _write_checked(context.out / "checked.jsonl", unchecked, found, detector, settings.error_rate)
        artifacts["probabilities, suspect words and hints"] = "checked.jsonl"
    gallery = Gallery(context.out)
    draw(gallery, metrics, sets, traced)
    notes = [] if settings.data else ["The images are generated drawings of shapes, not photographs."]
    own, edits = {each.edited for each in captions}, [pair.caption for pair in sets.get("minimal", []) if pair.wrong]
    if swaps := sum(each not in own for each in edits):
        notes.append(f"Of {len(edits)} minimal edits, {swaps} swap one word by rule, which favours deletions.")
    notes.append("Intervals are by image. Seeds change the folds and the classifier, not the captions.")
    return MethodResult(metrics=metrics, figures=gallery.figures, artifacts=artifacts, notes=notes)


def _captions(settings: Traced, stages: Stages) -> list[Caption]:
    if not settings.editing.steps:
        raise settings.editing.where("steps").error("a trajectory needs a step. The arm single-score is that of none.")
    if settings.data is None:
        return drawn_shapes(stages.folder(f"shapes {settings.seed}"), settings.images, settings.seed)
    return read_captions(settings.path("data"), settings.where("data"))


def _sets(settings: Traced, captions: list[Caption]) -> dict[str, list[Pair]]:
    if any(each.wrong is not None for each in captions):
        if unlabelled := next((each for each in captions if each.wrong is None), None):
            raise (unlabelled.origin or Origin()).error('other rows have "wrong", so this one needs it too.')
        sets = {"labelled": [Pair(each.image, each.text, bool(each.wrong)) for each in captions]}
    else:
        sets = {noise: corrupt(captions, noise, settings.per_image, settings.seed) for noise in settings.noises}
    for name, pairs in sets.items():
        try:
            outer_folds([each.image for each in pairs], _labels(pairs), settings.seed)
        except BadInput as error:
            raise settings.where("data").error(
                f"the {name} captions are {len(pairs)}, of which {_labels(pairs).sum()} are wrong: {error}"
            ) from None
    return sets


class _Tracer:
    """Keeps each trajectory, so that a run resumes and a right caption is traced once for all noises."""

    def __init__(self, settings: Traced, context: MethodContext, stages: Stages, captions: list[Caption]) -> None:
        self._settings, self._context, self._stages = settings, context, stages
        for image in dict.fromkeys(each.image for each in captions):
            read_image(image)
        self._scorer = ImageTextScorer(settings.model, settings.torch_device(), settings.where("model"))
        self._look = cache(self._scorer.look)
        for each in captions:
            if not self._scorer.fits(each.text):
                raise (each.origin or Origin()).error("a caption is longer than the model can read. Split it.")

    def all(self, name: str, pairs: Sequence[tuple[Path, str]]) -> list[Trajectory]:
        found = []
        for image, caption in pairs:
            found.append(self._one(image, caption))
            self._context.progress(f"Tracing captions ({name})", len(found), len(pairs))
        return found

    def _one(self, image: Path, caption: str) -> Trajectory:
        def work(_: Path) -> Trajectory:
            return trace(self._scorer, caption, self._look(image), self._settings.editing)

        return self._stages.keep(f"{file_digest(image)} {caption}", Trajectory, work)


def _features(arm: Arm, trajectories: Sequence[Trajectory]) -> np.ndarray:
    table, scores = np.array([each.features for each in trajectories]), len(trajectories[0].scores)
    columns = {"single-score": slice(1), "scores-only": slice(scores), "similarities-only": slice(scores, None)}
    return table[:, columns.get(arm, slice(None))]


def _labels(pairs: Sequence[Pair]) -> np.ndarray:
    return np.array([each.wrong for each in pairs], dtype=bool)


def _detection(
    settings: Traced, sets: dict[str, list[Pair]], traced: dict[str, list[Trajectory]], seed: int
) -> list[Metric]:
    """Each noise has its own detector. Metrics without a noise in their name pool the predictions of all."""
    everything = [pair for pairs in sets.values() for pair in pairs]
    wrong, images = _labels(everything), np.array([str(each.image) for each in everything])
    noises = np.array([name for name, pairs in sets.items() for _ in pairs])
    parts = {"": np.ones(len(wrong), dtype=bool)} | {f"_{name}": noises == name for name in sets if len(sets) > 1}
    guesses, rows = {}, []
    for arm in settings.arms:
        tables = (
            (_features(arm, traced[name]), _labels(pairs), [p.image for p in pairs]) for name, pairs in sets.items()
        )
        guesses[arm] = np.concatenate([out_of_fold(*table, seed) for table in tables])
        for suffix, part in parts.items():
            rows.append(
                bootstrapped(arm, f"auroc{suffix}", auroc, wrong[part], guesses[arm][part], groups=images[part])
            )
        rows.append(share_of(arm, "accuracy", (guesses[arm] > 0.5) == wrong, images))
    gains = np.array([found.scores[1] - found.scores[0] for each in traced.values() for found in each])
    for suffix, part in parts.items():
        rows.append(bootstrapped("first-edit", f"auroc{suffix}", auroc, wrong[part], gains[part], groups=images[part]))
    if {"traced", "single-score"} <= guesses.keys():
        columns = (wrong, guesses["traced"], guesses["single-score"])
        rows.append(
            bootstrapped("traced", "auroc_gain", lambda y, a, b: auroc(y, a) - auroc(y, b), *columns, groups=images)
        )
    return rows


def _localisation(pairs: list[Pair], trajectories: list[Trajectory]) -> list[Metric]:
    edited = [(pair, found) for pair, found in zip(pairs, trajectories, strict=True) if pair.planted]
    if not edited:
        return []
    hits = {
        "traced": [found.ranking[0] in pair.planted for pair, found in edited],
        "random-word": [len(pair.planted) / len(found.gains) for pair, found in edited],
    }
    return [share_of(arm, "localisation", each, [pair.image for pair, _ in edited]) for arm, each in hits.items()]


def _detector(settings: Traced, sets: dict[str, list[Pair]], traced: dict[str, list[Trajectory]]) -> Detector:
    pairs = [pair for each in sets.values() for pair in each]
    features = _features("traced", [found for each in traced.values() for found in each])
    fitted = Detector.fit(features, _labels(pairs), [each.image for each in pairs], settings.seed)
    return replace(fitted, scorer=settings.model, editing=settings.editing)


def _write_checked(
    path: Path, captions: list[Caption], found: list[Trajectory], detector: Detector, error_rate: float | None
) -> None:
    chances = detector.probability([each.features for each in found], error_rate)
    with path.open("w") as file:
        for caption, trajectory, chance in zip(captions, found, chances, strict=True):
            line = {"format_version": 1, "image": str(caption.image), "caption": caption.text, "probability": chance}
            file.write(json.dumps(line | {"suspects": trajectory.suspects, "hint": hint(trajectory)}) + "\n")
