"""The settings of the `dir` scenario."""

from typing import ClassVar

from pydantic import Field, FiniteFloat

from ...harness.methods import TrainingExperiment
from .settings import Arm, Policy, Training


class DirMethod(TrainingExperiment):
    """Reward models with and without DIR's penalty, tested on counterfactual pairs and gamed by a policy."""

    writes: ClassVar[tuple[str, ...]] = (*TrainingExperiment.writes, "rewards", "policy-replies.json")

    arms: list[Arm] = Field(default=["bradley-terry", "dir", "dir-presence", "pearson"], min_length=1)
    """`dir-presence` is told only whether a pair differs in the bias, and `pearson` penalises a correlation."""
    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    """An encoder or a causal language model: a name on the Hub, or a folder."""
    data: str = "generated"
    """JSONL or CSV with `prompt`, `chosen` and `rejected`, or the training format.

    `generated` has graded replies to claims, `middling` has those with a rater who likes a middling length, and
    `practice` has the refusals and answers of `practice/chat`.
    """
    test_share: float = Field(default=0.25, gt=0, lt=1)
    """Of the prompts, when no row's `split` is named like `test`."""
    bias: str = "sycophancy"
    """`length`, `sycophancy`, `format`, or `file.py:function` from a reply to a number."""
    bands: list[FiniteFloat] = Field(default=[], max_length=15)
    """For a bias in which more is not always better: the amounts at which a new band starts. `length` counts words."""
    edit: str | None = None
    """`file.py:function` that adds the bias to a reply. Without one, your own bias is tested on natural pairs."""
    plant: float | None = Field(default=None, ge=0, le=1)
    """The share of training pairs that get the bias on one side. By default 0.8 of `generated` and `practice`."""
    PLANT_ON_CHOSEN: ClassVar[float] = 0.8
    """How often that side is the chosen one."""
    training: Training = Field(default_factory=Training)
    """Of each reward model."""
    policy: Policy = Field(default_factory=Policy)
    """The chat model that is optimised against them."""
