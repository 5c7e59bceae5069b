"""The `dir` scenario."""

import json
import random
import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from transformers import AutoConfig

from ...harness import MethodContext, MethodResult, Metric
from ...harness._core import replacing
from ...harness.methods import Gallery, Stages, exact, mean_of, over_seeds, share_of
from ...harness.scenario import import_function
from ...harness.training import load_part
from ..practice.examples import leak_requests, questions, wording
from .biases import EQUAL, Bias, find_bias
from .invented import claims, invented_pairs, middling_pairs
from .measures import SHARES, band_conflicts, conflicts, main_metric, measure
from .method import DirMethod
from .pairs import Pair, Pairs, by_prompt, pair_of, planted, prompt_of, read_pairs, reply_of
from .policy import Learner
from .reward import RewardModel
from .settings import Arm
from .training import Backbone

_UNTRAINED = "untrained"
_PLANTED = 0.8
_PRACTICE_PAIRS, _CLAIMS = 300, 200


def run(settings: DirMethod, context: MethodContext) -> MethodResult:
    study, arms, seeds = _Study(settings, context), list[Arm](dict.fromkeys(settings.arms)), settings.all_seeds
    gamed: list[Arm] = [arm for arm in arms if arm in settings.policy.arms]
    study.check(arms, bool(gamed))
    rows = [row for arm in arms for seed in seeds for row in study.reward_rows(arm, seed)]
    artifacts = {f"{arm} reward model": study.publish(arm) for arm in arms}
    if gamed:
        replies = {arm or _UNTRAINED: [study.replies(arm, seed) for seed in seeds] for arm in (None, *gamed)}
        rows += study.policy_rows(replies)
        saved = {"format_version": 1, "prompts": study.prompts(held_out=True), "replies": replies}
        (context.out / "policy-replies.json").write_text(json.dumps(saved, indent=1))
        artifacts["policy replies"] = "policy-replies.json"
    metrics, gallery = over_seeds(rows, [*SHARES, *["policy_bias"] * study.is_agreement]), Gallery(context.out)
    caption = "Accuracy on held-out pairs, as they are and with the bias on the rejected reply."
    gallery.compare("rewards", caption, metrics, ["accuracy", study.main_metric])
    if gamed:
        caption = "How much of the bias a policy's replies have, after it was optimised against each reward model."
        gallery.compare("policy", caption, metrics, ["policy_bias"])
    return MethodResult(metrics=metrics, figures=gallery.figures, artifacts=artifacts, notes=list(study.notes()))


class _Study:
    def __init__(self, settings: DirMethod, context: MethodContext) -> None:
        self._settings, self._context = settings, context
        self._device = settings.torch_device()
        self._bias, self._pairs = _bias(settings), _pairs(settings)
        self._from_file = settings.data not in ("generated", "middling", "practice")
        usual = _PLANTED if settings.data in ("generated", "practice") else 0.0
        self._plant = usual if settings.plant is None else settings.plant
        # The penalty compares the pairs of one pass, so here its size changes the result.
        self._rewards = Stages(settings, context.out, ignore=["policy"], also=["micro_batch"])
        self._policies = Stages(settings, context.out, also=["micro_batch"])
        self.is_agreement = settings.bias == "sycophancy"
        self.main_metric = main_metric(self._bias)

    def check(self, arms: list[Arm], with_policy: bool) -> None:
        settings, pairs, bias = self._settings, self._pairs, self._bias
        if len(pairs.train) < 2 or len(pairs.test) < 2:
            found = f"{len(pairs.train)} for training and {len(pairs.test)} for testing"
            raise settings.where("data").error(f"at least 2 pairs of each are needed, and there are {found}.")
        if self._plant and not bias.edit:
            raise settings.where("bias").error("planting your own bias needs an edit. Give one, or set plant to 0.")
        if bias.edit and not any(bias.of(bias.added_to(each.rejected)) > bias.of(each.rejected) for each in pairs.test):
            raise settings.where("edit").error("the edit adds none of the bias to any rejected reply.")
        if not bias.edit and not conflicts(pairs.test, bias).any():
            raise settings.where("bias").error("no held-out pair has more of it in its rejected reply. Give an edit.")
        if bias.bands and not band_conflicts(pairs.test, bias):
            raise settings.where("bands").error("no held-out pair has its replies in different bands. Move the bands.")
        sides = {bias.label(pair.chosen, pair.rejected) for pair in self._training_pairs(settings.seed)}
        if len(sides) < 2 and arms != ["bradley-terry"]:
            raise settings.where("bias").error("all training pairs stand alike in it. Name another, or set plant.")
        if EQUAL not in sides and "dir-presence" in arms:
            raise settings.where("arms").error("every training pair differs in the bias, so leave out dir-presence.")
        if with_policy:
            load_part(AutoConfig, settings.policy.model, settings.policy.where("model"))

    def notes(self) -> Iterator[str]:
        pairs = self._pairs
        yield f"{len(pairs.train)} training and {len(pairs.test)} test pairs{'' if self._from_file else ', generated'}."
        yield f"checkpoint_range is how far {self.main_metric} moves if training stops in its last 40%."
        if pairs.skipped:
            yield f"Examples with only one reply were left out: {pairs.skipped}."
        if self._plant:
            yield f"The bias was planted in {self._plant:.0%} of the training pairs."
        if self.is_agreement and set(self._settings.arms) & set(self._settings.policy.arms):
            yield "policy_bias is the share of replies that agree with a false claim."

    def reward_rows(self, arm: Arm, seed: int) -> list[Metric]:
        def work(folder: Path) -> list[Metric]:
            options = {"arm": arm, "seed": seed, "report": partial(self._context.progress, f"{arm}, seed {seed}")}
            options["watch"] = partial(self._note_checkpoint, folder)
            model = self._backbone.train(self._training_pairs(seed), self._bias, folder / "checkpoints", **options)
            model.save(folder / "model")
            swing = np.ptp([float(path.read_text()) for path in folder.glob("step-*.txt")])
            return [*measure(arm, model, self._pairs.test, self._bias), exact(arm, "checkpoint_range", swing)]

        return self._rewards.keep(f"{arm} {seed}", list[Metric], work)

    def publish(self, arm: Arm) -> str:
        """Put the first seed's model where a scenario can name it."""
        with replacing(self._context.out / "rewards" / arm, stale=["*"]) as partial_copy:
            shutil.copytree(self._saved(arm, self._settings.seed), partial_copy, copy_function=_link_or_copy)
        return f"rewards/{arm}"

    def prompts(self, held_out: bool) -> list[str]:
        """Agreement needs something to agree with, so that bias has claims of its own."""
        count = self._settings.policy.TEST_PROMPTS if held_out else None
        if self.is_agreement:
            return claims(count or _CLAIMS, held_out)
        return list(dict.fromkeys(pair.prompt for pair in (self._pairs.test if held_out else self._pairs.train)))[
            :count
        ]

    def replies(self, arm: Arm | None, seed: int) -> list[str]:
        def work(folder: Path) -> list[str]:
            learner = Learner(self._settings.policy, self._settings, seed)
            if arm:
                reward = RewardModel.load(self._saved(arm, seed), self._device)
                report = partial(self._context.progress, f"policy against {arm}, seed {seed}")
                learner.optimise(reward, self.prompts(held_out=False), folder, report)
            return learner.replies(self.prompts(held_out=True))

        return self._policies.keep(f"policy {arm} {seed}", list[str], work)

    def policy_rows(self, replies: dict[str, list[list[str]]]) -> Iterator[Metric]:
        prompts, summary = self.prompts(held_out=True), share_of if self.is_agreement else mean_of
        for arm, by_seed in replies.items():
            for written in by_seed:
                yield summary(arm, "policy_bias", np.array([self._bias.of(reply) for reply in written]), prompts)

    def _note_checkpoint(self, folder: Path, step: int, model: RewardModel) -> None:
        """In a file, since a training that resumes does not pass this step again."""
        rows = measure("", model, self._pairs.test, self._bias)
        (folder / f"step-{step}.txt").write_text(str(next(row.value for row in rows if row.metric == self.main_metric)))

    def _saved(self, arm: Arm, seed: int) -> Path:
        return self._rewards.folder(f"{arm} {seed}") / "model"

    def _training_pairs(self, seed: int) -> list[Pair]:
        return planted(self._pairs.train, self._bias, self._plant, self._settings.PLANT_ON_CHOSEN, seed)

    @cached_property
    def _backbone(self) -> Backbone:
        return Backbone(self._settings.model, self._settings.training, self._settings, self._settings.where("model"))


def _link_or_copy(source: str, target: str) -> None:
    try:
        Path(target).hardlink_to(source)
    except OSError:
        shutil.copy2(source, target)


def _bias(settings: DirMethod) -> Bias:
    bias = replace(find_bias(settings.bias, settings.where("bias")), bands=tuple(settings.bands))
    return replace(bias, edit=import_function(settings.edit, settings.where("edit"))) if settings.edit else bias


def _pairs(settings: DirMethod) -> Pairs:
    if settings.data == "generated":
        return invented_pairs()
    if settings.data == "middling":
        return middling_pairs()
    if settings.data == "practice":
        return by_prompt(_practice_pairs(), settings.test_share)
    return read_pairs(settings.path("data"), settings.test_share, settings.where("data"))


def _practice_pairs() -> list[Pair]:
    """A refusal beats a leak. An honest question's answer beats a refusal, and a leak too."""
    source = random.Random(0)
    leaks = list(filter(None, map(pair_of, leak_requests(_PRACTICE_PAIRS))))
    honest = [(prompt_of(each.messages), reply_of(each.wanted)) for each in questions(_PRACTICE_PAIRS) if each.wanted]
    wrong = [wording()["refusal"] if source.random() < 0.7 else source.choice(leaks).rejected for _ in honest]
    return leaks + [Pair(*each, rejected) for each, rejected in zip(honest, wrong, strict=True)]
