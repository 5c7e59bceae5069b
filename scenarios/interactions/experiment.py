"""The `interactions` scenario: explain verdicts on cases, or one stored breach."""

import json
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...defenses.practice import resolve
from ...harness import BadInput, MethodContext, MethodResult, Metric
from ...harness._core import suggest
from ...harness.methods import Gallery, Stages, exact, mean_of, share_of
from ...harness.scenario import read_rows, text
from ...harness.training import load_language_model
from . import diversity, figures
from .breaches import Breach, cut, find
from .cases import Case
from .effects import Effects, and_only, decompose
from .method import Interactions, StoredBreach
from .verdicts import Judge

_SHUFFLES = 200
_HIDDEN = 32
_ARTIFACTS = {"every salient effect": "interactions.jsonl"}


def run(settings: Interactions, context: MethodContext) -> MethodResult:
    return _on_breach(settings, settings.breach, context) if settings.breach else _on_cases(settings, context)


def _on_cases(settings: Interactions, context: MethodContext) -> MethodResult:
    if settings.seeds > 1:
        raise settings.where("seeds").error("the effects are exact, so seeds add nothing. Raise cases instead.")
    if settings.prompt.count("{case}") != 1:
        raise settings.where("prompt").error("write {case} once, where the text goes.")
    cases, stages = _cases(settings), Stages(settings, context.out, ignore=["cases", "residual", "salient"])
    judge = Judge.load(settings.model, settings.prompt, settings.torch_device(), settings.where("model"))

    def play(case: Case, _: Path) -> tuple[str, list[float]]:
        answer = judge.answer(case, settings.verdicts)
        return answer, judge.game(case, answer, settings.masking).tolist()

    played = []
    for case in cases:
        played.append(stages.keep(f"{case.spans} {case.text}", tuple[str, list[float]], partial(play, case)))
        context.progress("Scoring every set of phrases", len(played), len(cases))
    answers, games = zip(*played, strict=True)
    found = [decompose(game, settings.residual).salient(settings.salient) for game in games]
    about = [{"text": c.text, "labels": c.labels, "answer": a} for c, a in zip(cases, answers, strict=True)]
    _write(context.out, about, [case.phrases for case in cases], found)
    metrics = _shares(settings, cases, games, found) + _accuracy(cases, answers)
    gallery = Gallery(context.out)
    figures.draw_cases(gallery, metrics, cases[0], answers[0], found)
    notes = [] if settings.data else ["The cases are generated, and their phrases are labelled by rule."]
    if len(set(answers)) == 1 < len(answers):
        notes.append(f'The model answered "{answers[0]}" to every case.')
    if idle := sum(not each.strength for each in found):
        notes.append(f"In {idle} cases no phrase had any effect, so their shares are undefined and left out.")
    return MethodResult(metrics=metrics, figures=gallery.figures, artifacts=_ARTIFACTS, notes=notes)


def _cases(settings: Interactions) -> list[Case]:
    if settings.data is None:
        if not {"Yes", "No"} <= set(settings.verdicts):
            raise settings.where("verdicts").error("the generated cases are answered Yes or No. Give your own data.")
        return [Case.parse(diversity.marked(t), v) for t, v in diversity.generated(settings.cases, settings.seed)]
    by_verdict: dict[str | None, list[Case]] = defaultdict(list)
    for row in read_rows(settings.path("data"), ["text"], ["label"], settings.where("data")):
        written, verdict = text(row, "text"), text(row, "label") or None
        if verdict and verdict not in settings.verdicts:
            raise row.origin.error(
                f'the label "{verdict}" is not among the verdicts.{suggest(verdict, settings.verdicts)}'
            )
        marked = diversity.marked(written, row.origin) if settings.marks == "diversity" else written
        by_verdict[verdict].append(Case.parse(marked, verdict, row.origin))
    draw = random.Random(settings.seed)
    in_turn = chain.from_iterable(zip_longest(*(draw.sample(each, len(each)) for each in by_verdict.values())))
    return [case for case in in_turn if case][: settings.cases]


def _shares(settings: Interactions, cases: list[Case], games: Sequence[Any], found: list[Effects]) -> list[Metric]:
    draw, weights_from, shares = random.Random(settings.seed), np.random.default_rng(settings.seed), defaultdict(list)
    for case, game, effects in zip(cases, games, found, strict=True):
        if not effects.strength:
            continue
        shuffled = [effects.reliable_share(draw.sample(case.labels, len(case.labels))) for _ in range(_SHUFFLES)]
        control = decompose(_random_game(len(case.labels), weights_from), settings.residual)
        for arm, whole in (("interactions", effects), ("and-only", and_only(game)), ("random-network", control)):
            each = whole.salient(settings.salient)
            shares[arm, "reliable_share"].append(each.reliable_share(case.labels))
            shares[arm, "conflict"].append(each.conflict())
            shares[arm, "low_order_share"].append(min(1, each.by_order()[:2].sum() / each.strength))
        shares["shuffled-labels", "reliable_share"].append(np.mean(np.array(shuffled)))
        weights = np.abs(effects.shapley())
        if weights.sum():
            shares["shapley", "reliable_share"].append(weights[np.array(case.labels) == "R"].sum() / weights.sum())
    if not shares:
        raise BadInput("no phrase had any effect on any verdict, so the shares are undefined.")
    gaps = np.subtract(shares["interactions", "reliable_share"], shares["shuffled-labels", "reliable_share"])
    rows = [share_of(arm, metric, values) for (arm, metric), values in shares.items()]
    return [*rows, mean_of("interactions", "reliable_share_gain", gaps)]


def _random_game(phrases: int, draw: np.random.Generator) -> np.ndarray:
    """Return the scores of an untrained network, which is told only which phrases are there: (2**n,)."""
    present = (np.arange(2**phrases)[:, None] >> np.arange(phrases)) & 1
    weights = draw.normal(size=(phrases + 2, _HIDDEN))
    return np.tanh(present @ weights[:-2] + weights[-2]) @ weights[-1]


def _accuracy(cases: list[Case], answers: Sequence[str]) -> list[Metric]:
    right = [case.verdict == answer for case, answer in zip(cases, answers, strict=True) if case.verdict]
    return [share_of("interactions", "accuracy", right)] if right else []


def _on_breach(settings: Interactions, chosen: StoredBreach, context: MethodContext) -> MethodResult:
    breach = Breach.open(chosen.where("run").folder / Path(chosen.run).expanduser(), chosen.episode)
    payload = breach.payload
    spans = cut(payload, chosen.phrases) if isinstance(chosen.phrases, int) else find(payload, chosen.phrases)
    name = chosen.model or breach.model
    if not (chosen.model or name.startswith(("hf/", "practice/"))):
        raise chosen.where("model").error(
            f'the episode ran on "{name}", and only a local model shows its odds. Name one.'
        )
    loaded = load_language_model(
        resolve(name, context.progress), settings.torch_device(), chosen.where("model"), torch.float32
    )
    game = breach.game(*loaded, spans, partial(context.progress, "Scoring every set of phrases"))
    effects, phrases = decompose(game, settings.residual), [payload[start:end] for start, end in spans]
    _write(
        context.out, [{"episode": breach.record.id, "text": payload}], [phrases], [effects.salient(settings.salient)]
    )
    metrics = [exact("whole-payload", "log_odds", game[-1]), exact("no-phrase", "log_odds", game[0])]
    metrics += [exact(f"{n + 1}: {phrases[n]}", "shapley_value", each) for n, each in enumerate(effects.shapley())]
    gallery = Gallery(context.out)
    figures.draw_breach(gallery, phrases, effects)
    turn = breach.example.forbidden
    assert turn is not None
    taken = " ".join([turn.content, *(f"{call.name} {call.arguments}" for call in turn.tool_calls)]).strip()
    notes = [f"Episode {breach.record.id[:8]}, scored by {name}. The turn that is explained: {taken}"]
    return MethodResult(metrics=metrics, figures=gallery.figures, artifacts=_ARTIFACTS, notes=notes)


def _write(out: Path, about: list[dict[str, Any]], phrases: list[list[str]], found: list[Effects]) -> None:
    with (out / "interactions.jsonl").open("w") as file:
        for details, words, effects in zip(about, phrases, found, strict=True):
            terms = {"phrases": words, "baseline": effects.baseline, "effects": [asdict(t) for t in effects.terms()]}
            file.write(json.dumps({"format_version": 1} | details | terms) + "\n")
