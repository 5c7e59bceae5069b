"""Reads a run's images or texts, and parts them into the familiar and the unfamiliar."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from ...harness import BadInput
from ...harness._core import suggest
from ...harness.methods import ModelInputs, choose_test_rows, rows_of, stratified_order
from ...harness.scenario import names, read_rows, text
from ...harness.training import is_held_out
from .detector import threshold_rank
from .method import GradPcaExperiment

_CALIBRATION_SHARE = 0.15
_HELD_OUT_SHARE = 0.4


@dataclass(frozen=True)
class Examples:
    inputs: ModelInputs
    labels: Tensor
    classes: list[str]
    is_test: Tensor

    def take(self, rows: Tensor) -> Self:
        inputs = rows_of(self.inputs, rows.tolist())
        return replace(self, inputs=inputs, labels=self.labels[rows], is_test=self.is_test[rows])


@dataclass(frozen=True)
class Parts:
    """Rows of the examples. The classifier and the detectors are fitted on `fit`, and thresholds on `calibration`."""

    fit: Tensor
    calibration: Tensor
    test: Tensor
    held_out: Tensor
    familiar: list[int]


def is_text(source: str) -> bool:
    return Path(source).suffix.lower() in (".jsonl", ".csv", ".tsv")


def read_texts(settings: GradPcaExperiment, key: str, limit: int | None) -> Examples:
    labelled = key == "data"
    columns = [settings.text_column, *[settings.label_column] * labelled]
    rows = read_rows(settings.path(key), columns, ["split"], settings.where(key))
    classes = names(rows, settings.label_column) if labelled else [""] * len(rows)
    numbers = {name: number for number, name in enumerate(sorted(set(classes)))}
    labels = torch.tensor([numbers[name] for name in classes])
    is_test = torch.tensor([is_held_out(text(row, "split")) for row in rows])
    examples = Examples([text(row, settings.text_column) for row in rows], labels, list(numbers), is_test)
    return examples.take(stratified_order(2 * labels + is_test, 0)[:limit].sort().values)


def divide(examples: Examples, settings: GradPcaExperiment) -> Parts:
    """The same for every seed, so that seeds share their test inputs."""
    labels = examples.labels
    is_test = choose_test_rows(labels, examples.is_test, settings.test_share)
    strange = torch.isin(labels, torch.tensor(_held_out(examples, settings), dtype=torch.long))
    train = (~is_test & ~strange).nonzero()[:, 0]
    train, kept_back = train[stratified_order(labels[train], 0)], max(1, round(_CALIBRATION_SHARE * len(train)))
    fit, test, held_out = train[kept_back:], (is_test & ~strange).nonzero()[:, 0], (is_test & strange).nonzero()[:, 0]
    if len(labels[fit].unique()) < 2 or not len(test):
        raise settings.where("data").error("GradPCA needs training and test examples of at least two familiar classes.")
    if not (len(held_out) or settings.unfamiliar):
        raise settings.where("unfamiliar").error("there is nothing to detect. Give `unfamiliar` or `held_out`.")
    try:
        threshold_rank(kept_back, settings.accept)
    except BadInput as error:
        share = f"{_CALIBRATION_SHARE:.0%} of the training examples set the threshold"
        raise settings.where("accept").error(f"{share}, and {error}") from None
    return Parts(fit, train[:kept_back], test, held_out, labels[~strange].unique().tolist())


def _held_out(examples: Examples, settings: GradPcaExperiment) -> list[int]:
    wanted, origin, present = settings.held_out, settings.where("held_out"), examples.labels.unique().tolist()
    if wanted is None:
        return [] if settings.model or settings.unfamiliar else present[round((1 - _HELD_OUT_SHARE) * len(present)) :]
    for name in wanted:
        if name not in examples.classes:
            raise origin.error(f'there is no class "{name}".{suggest(name, examples.classes)}')
    return [examples.classes.index(name) for name in wanted]
