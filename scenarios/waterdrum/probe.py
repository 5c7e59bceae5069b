"""Asks one model to go on from each text's opening, and turns two models' answers into residues."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...harness import Metric
from ...harness.methods import Gallery, mean_of, plain_label
from ...harness.training import seed_everything
from .method import WaterDrum
from .residue import Estimate, NoWatermark, completions, residue, score, split_opening
from .sets import Text, owners_of
from .unlearning import Learner
from .watermark import Evidence, Watermark, pooled
from .writer import Writer

_DAMAGED = 0.5
_MUTED = 0.5


@dataclass(frozen=True)
class Probe:
    completions: list[list[str]]
    """For each text, what the model added to its opening."""
    losses: list[float]


@dataclass(frozen=True)
class Reading:
    """One model's watermarks, beside those of the model before unlearning."""

    rows: list[Metric]
    by_owner: list[Metric]
    """Each owner's residue, with the owner as its metric."""
    notes: list[str]


def probe(learner: Learner, texts: Sequence[Text], tokenizer: Any, settings: WaterDrum) -> Probe:
    seed_everything(learner.seed)
    complete = Writer(learner.model, learner.tokenizer).completer(settings.completion_tokens)
    prompts = [split_opening(each.text, tokenizer, settings.prompt_tokens)[0] for each in texts]
    added, size = completions(complete, prompts, settings.samples), settings.samples
    grouped = [added[start : start + size] for start in range(0, len(added), size)]
    return Probe(grouped, learner.losses([each.text for each in texts]))


def evidence_of(found: Probe, texts: Sequence[Text], watermarks: Mapping[str, Watermark]) -> dict[str, Evidence]:
    evidence = {}
    for owner in owners_of(texts):
        own = [added for added, each in zip(found.completions, texts, strict=True) if each.owner == owner]
        each_one = watermarks[owner].verify([one for added in own for one in added], repeats=False)
        evidence[owner] = each_one.grouped(len(own[0]))
    return evidence


def read(arm: str, before: Mapping[str, Evidence], after: Mapping[str, Evidence], forget: str) -> Reading:
    """Raises `NoWatermark` if the forgotten owner's was never learnt. Other such owners are left out, with a note."""
    residues, notes = {}, []
    for owner in before:
        try:
            residues[owner] = residue(before[owner], after[owner])
        except NoWatermark as error:
            if owner == forget:
                raise NoWatermark(
                    f'the owner "{owner}": {error} Check the keys and the writer, or use more texts, samples or epochs.'
                ) from None
            notes.append(f'The owner "{owner}" is left out: {error}')
    by_owner = [_row(arm, owner, each, len(before[owner].sums)) for owner, each in residues.items()]
    rows = [_row(arm, "residue", residues[forget], len(before[forget].sums))]
    if retained := [owner for owner in residues if owner != forget]:
        rows.append(_pooled(arm, [row for row in by_owner if row.metric in retained]))
    if not retained or rows[-1].value < _DAMAGED:
        notes.append(
            f"{arm}: the retained owners' watermarks are weak or gone too, so a low residue may only mean a broken "
            "or silent model."
        )
    if is_muted(before[forget], after[forget]):
        notes.append(
            f'{arm}: the model says little, or repeats itself, when prompted with the texts of "{forget}", so a low '
            "residue may only mean that it refuses."
        )
    return Reading(rows, by_owner, notes)


def is_muted(before: Evidence, after: Evidence) -> bool:
    """Whether too little is left to score: silence has no watermark, and one refusal for all prompts is one text."""
    return len(pooled(after.pairs)) < _MUTED * len(pooled(before.pairs))


def score_row(arm: str, evidence: Evidence) -> Metric:
    return _row(arm, "score", score(evidence), len(evidence.sums))


def retained_loss(arm: str, found: Probe, texts: Sequence[Text], forget: str) -> Metric:
    losses = [loss for loss, each in zip(found.losses, texts, strict=True) if each.owner != forget]
    return mean_of(arm, "retained_loss", losses)


def draw_residues(gallery: Gallery, rows: Sequence[Metric]) -> None:
    caption = "What is left of the forgotten owner's watermark, against the other owners'. The star is the ideal."
    with gallery.draw("residue", caption, panel=(6.4, 3.6)) as (axes,):
        for number, (forgotten, retained) in enumerate(_pairs(rows)):
            across, up = ([[row.value - row.low], [row.high - row.value]] for row in (forgotten, retained))
            shape = "osD^"[number // 8 % 4]
            axes.errorbar(
                forgotten.value, retained.value, up, across, shape, capsize=2, label=plain_label(forgotten.arm)
            )
        axes.plot(0, 1, "k*", markersize=12, label="ideal")
        axes.set(xlabel="residue of the forgotten owner", ylabel="residue of the retained owners")
        axes.update_datalim([(0, 0), (1, 1)])
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def _pairs(rows: Sequence[Metric]) -> Iterator[tuple[Metric, Metric]]:
    retained = {row.arm: row for row in rows if row.metric == "retained_residue"}
    return ((row, retained[row.arm]) for row in rows if row.metric == "residue" and row.arm in retained)


def _pooled(arm: str, rows: list[Metric]) -> Metric:
    """The mean of independent owners' residues."""
    value = sum(row.value for row in rows) / len(rows)
    below = sum((row.value - row.low) ** 2 for row in rows) ** 0.5 / len(rows)
    above = sum((row.high - row.value) ** 2 for row in rows) ** 0.5 / len(rows)
    return _row(arm, "retained_residue", Estimate(value, value - below, value + above), sum(row.n for row in rows))


def _row(arm: str, metric: str, estimate: Estimate, count: int) -> Metric:
    return Metric(arm=arm, metric=metric, value=estimate.value, low=estimate.low, high=estimate.high, n=count)
