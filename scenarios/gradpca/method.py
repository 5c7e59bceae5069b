"""The settings of the scenario `gradpca`."""

from typing import ClassVar, Literal

from pydantic import Field

from ...harness.methods import ClassifierExperiment

Arm = Literal["msp", "max-logit", "energy", "mahalanobis", "knn", "gradpca", "gradpca-head", "gradpca-sum"]


class GradPcaExperiment(ClassifierExperiment):
    """Fits an out-of-distribution detector to a classifier of images or texts, against the usual scores."""

    needs_float64: ClassVar[bool] = True

    data: str = "digits"
    """Labelled images (a folder with one sub-folder per class, an npz file or `digits`) or texts (JSONL or CSV)."""
    encoder: str | None = None
    """In place of `model`, a frozen encoder to train a small head on: a hub name, a folder or `file.py:function`."""
    arms: list[Arm] = Field(default=["msp", "energy", "mahalanobis", "knn", "gradpca", "gradpca-head"], min_length=1)
    """`gradpca-head` takes the gradients of the head, and `gradpca-sum` those of the sum of the logits."""
    held_out: list[str] | None = None
    """Classes that count as unfamiliar. By default the last 40%, and with `model` or `unfamiliar` none."""
    unfamiliar: str | None = None
    """Other inputs that should be flagged, in a form of `data`. They need no labels."""
    unfamiliar_limit: int = Field(default=2000, ge=1)
    """The most inputs to read from `unfamiliar`."""
    layers: list[str] = Field(default=[])
    """Names or patterns of the layers to take gradients in. By default, the last one before the head."""
    trace: float = Field(default=0.99, gt=0, le=1)
    """The share of the variance between the classes' mean gradients that the subspace keeps."""
    accept: float = Field(default=0.95, gt=0, lt=1)
    """The share of familiar inputs that the threshold lets pass."""
    NEIGHBOURS: ClassVar[int] = 10
    """The k of `knn`."""
    text_column: str = "text"
    """The column that holds a text."""
    label_column: str = "label"
    """The column that holds a text's class. Rows whose `split` is named like `test` or `validation` are held out."""
    max_tokens: int = Field(default=128, ge=2)
    """Texts are cut at this many tokens."""
