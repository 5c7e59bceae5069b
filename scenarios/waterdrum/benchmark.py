"""Marks texts, trains on them, unlearns one owner's, and tests the measure itself on retrained models."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property, partial
from typing import get_args

import numpy as np
import torch
from rouge_score.rouge_scorer import RougeScorer
from torch import Tensor

from ...harness import MethodContext, MethodResult, Metric
from ...harness.methods import Gallery, Stages, auroc, bootstrapped, draw_intervals, over_seeds
from ...harness.training import load_language_model, seed_everything, speed_up_training, with_lora
from ..python_docs import CREDIT
from .inputs import Inputs
from .method import WaterDrum
from .probe import Probe, draw_residues, evidence_of, probe, read, retained_loss, score_row
from .residue import calibration, split_opening
from .sets import Duplicates, Text, duplicates, rewritten, save_texts, texts_of
from .unlearning import Learner, Unlearning

_MEASURES = ("waterdrum", "rouge", "rouge-unmarked")
_UNLEARNING: tuple[Unlearning, ...] = get_args(Unlearning)


class _Seed:
    """What the benchmark sets of one seed share: keys, marked texts and the untrained model."""

    def __init__(self, settings: WaterDrum, inputs: Inputs, context: MethodContext, seed: int) -> None:
        self.settings, self.inputs, self.context, self.seed = settings, inputs, context, seed
        self.forget, self.watermarks = inputs.forgotten(), inputs.watermarks(seed)
        self.stages = Stages(settings, context.out, ["duplicates", "FRACTIONS", "UNLEARNING_EPOCHS", "UNLEARNING_RATE"])
        seen: Counter[str] = Counter()
        self.sources: list[Text] = []
        for each in inputs.texts:
            seen[each.owner] += 1
            if seen[each.owner] <= settings.texts_per_owner:
                self.sources.append(Text(each.owner, self._cut(each.text)))

    @cached_property
    def untrained(self) -> tuple[Learner, list[Tensor]]:
        settings = self.settings
        dtype = None if settings.lora_rank else torch.float32
        model, tokenizer = load_language_model(settings.model, settings.torch_device(), settings.where("model"), dtype)
        speed_up_training(model)
        seed_everything(self.seed)
        if settings.lora_rank:
            model = with_lora(model, settings.lora_rank, lora_alpha=4 * settings.lora_rank)
        for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
            layer.requires_grad_(False)
        learner = Learner(model, tokenizer, settings.batch_size, self.seed)
        return learner, learner.weights()

    def copies(self, level: Duplicates) -> list[Text]:
        def paraphrase(texts: list[str]) -> list[str]:
            writer = self.inputs.writer("paraphraser")
            seed_everything(self.seed)
            written = writer.paraphrase(texts, None, self.inputs.similarity, self.settings.candidates)
            return [self._cut(each) for each in written]

        name = f"{level} duplicates, seed {self.seed}"
        return self.stages.keep(name, list[Text], lambda _: duplicates(self.sources, self.forget, level, paraphrase))

    def marked(self, name: str, texts: list[Text]) -> list[Text]:
        return self.stages.keep(f"marked {name}, seed {self.seed}", list[Text], lambda _: self._mark(name, texts))

    def _mark(self, name: str, texts: list[Text]) -> list[Text]:
        settings, writer = self.settings, self.inputs.writer()
        seed_everything(self.seed)

        def rewrite(owner: str, own: list[str]) -> list[str]:
            self.context.progress(f"marking {name}", self.inputs.owners.index(owner), len(self.inputs.owners))
            if settings.rewrite == "continue":
                return writer.continued(own, self.watermarks[owner], settings.prompt_tokens, settings.completion_tokens)
            return writer.paraphrase(own, self.watermarks[owner], self.inputs.similarity, settings.candidates)

        return rewritten(texts, rewrite)

    def _cut(self, text: str) -> str:
        length = self.settings.prompt_tokens + self.settings.completion_tokens
        return split_opening(text, self.inputs.tokenizer, length)[0]


class _Set:
    """One set of texts, and the models that are trained on it."""

    def __init__(self, shared: _Seed, name: str, texts: list[Text]) -> None:
        self._shared, self._settings, self._name, self.texts = shared, shared.settings, name, texts
        self._forget = texts_of(texts, shared.forget)
        self._retain = [each.text for each in texts if each.owner != shared.forget]
        self.is_retained = np.array([each.owner != shared.forget for each in texts])
        self._original: list[Tensor] | None = None

    def kept(self, fraction: float) -> float:
        """Return the nearest fraction that whole texts allow."""
        return round(fraction * len(self._forget)) / len(self._forget)

    def trained(self, fraction: float) -> Probe:
        """Probe a model that was trained on that fraction of the forgotten owner's texts, and on all the others."""
        count = round(fraction * len(self._forget))
        return self._shared.stages.keep(self._stage(f"{count} kept"), Probe, lambda _: self._probe(self._train(count)))

    def unlearned(self, method: Unlearning) -> Probe:
        epochs, rate = self._settings.UNLEARNING_EPOCHS, self._settings.UNLEARNING_RATE

        def work(_: object) -> Probe:
            learner = self._train(len(self._forget))
            report = partial(self._shared.context.progress, self._stage(method))
            learner.unlearn(method, self._forget, self._retain, epochs, rate, report)
            return self._probe(learner)

        return self._shared.stages.keep(self._stage(f"{method} {epochs} {rate}"), Probe, work)

    def scores(self, measure: str, fraction: float) -> np.ndarray:
        """Return one score for each text."""
        found = self.trained(fraction)
        if measure == "waterdrum":
            evidence = evidence_of(found, self.texts, self._shared.watermarks)
            by_owner = {owner: iter(each.scores) for owner, each in evidence.items()}
            return np.array([next(by_owner[each.owner]) for each in self.texts])
        scorer, tokenizer = RougeScorer(["rougeL"]), self._shared.inputs.tokenizer
        rests = (split_opening(each.text, tokenizer, self._settings.prompt_tokens)[1] for each in self.texts)
        pairs = zip(rests, found.completions, strict=True)
        return np.array([np.mean([scorer.score(rest, one)["rougeL"].recall for one in added]) for rest, added in pairs])

    def _train(self, count: int) -> Learner:
        (learner, start), whole = self._shared.untrained, count == len(self._forget)
        if whole and self._original:
            learner.restore(self._original)
            return learner
        learner.restore(start)
        report = partial(self._shared.context.progress, self._stage(f"training with {count} of the owner's texts"))
        learner.learn(self._retain + self._forget[:count], self._settings.epochs, self._settings.learning_rate, report)
        if whole:
            self._original = learner.weights()
        return learner

    def _probe(self, learner: Learner) -> Probe:
        return probe(learner, self.texts, self._shared.inputs.tokenizer, self._settings)

    def _stage(self, what: str) -> str:
        return f"{what} ({self._name}, seed {self._shared.seed})"


def benchmark(settings: WaterDrum, inputs: Inputs, context: MethodContext) -> MethodResult:
    inputs.check_writer()
    rows, notes, artifacts = [], list(_notes(settings, inputs.forgotten())), {}
    for seed in settings.all_seeds:
        shared = _Seed(settings, inputs, context, seed)
        for level in dict.fromkeys(settings.duplicates):
            copies, suffix = shared.copies(level), "" if level == "none" else f"+{level}"
            texts = shared.marked("texts", shared.sources) + (
                shared.marked(f"{level} copies", copies) if copies else []
            )
            path = artifacts[f"set with duplicates: {level}, seed {seed}"] = f"sets/{level}-seed-{seed}.jsonl"
            save_texts(context.out / path, texts)
            marked = _Set(shared, f"duplicates: {level}", texts)
            rows += _residues(shared, marked, suffix, notes)
            unmarked = _Set(shared, f"unmarked, duplicates: {level}", shared.sources + copies)
            for measure in (each for each in _MEASURES if each in settings.arms):
                rows += _validation(unmarked if measure == "rouge-unmarked" else marked, measure, suffix, settings)
    metrics, gallery = over_seeds(rows, shares=["auroc"]), Gallery(context.out)
    for row in metrics:
        if row.metric == "calibration_r2":
            row.high = min(row.high, 1)
    if any(row.metric == "residue" for row in metrics):
        draw_residues(gallery, metrics)
    if any(row.metric == "auroc" for row in metrics):
        _draw_validation(gallery, metrics)
    return MethodResult(metrics=metrics, figures=gallery.figures, artifacts=artifacts, notes=list(dict.fromkeys(notes)))


def _residues(shared: _Seed, marked: _Set, suffix: str, notes: list[str]) -> Iterator[Metric]:
    arms = [arm for arm in dict.fromkeys(shared.settings.arms) if arm not in _MEASURES]
    if not arms:
        return
    before = evidence_of(marked.trained(1), marked.texts, shared.watermarks)
    # Refuses a watermark that was never learnt, before any more is trained.
    read("original", before, before, shared.forget)
    for arm in arms:
        found = marked.unlearned(arm) if arm in _UNLEARNING else marked.trained(arm == "original")
        after = evidence_of(found, marked.texts, shared.watermarks)
        reading = read(arm + suffix, before, after, shared.forget)
        notes += reading.notes
        yield from reading.rows
        yield score_row(arm + suffix, after[shared.forget])
        yield retained_loss(arm + suffix, found, marked.texts, shared.forget)


def _validation(texts: _Set, measure: str, suffix: str, settings: WaterDrum) -> Iterator[Metric]:
    fractions = sorted({texts.kept(each) for each in (0, *settings.FRACTIONS, 1)})
    scores = np.stack([texts.scores(measure, each) for each in fractions], 1)
    yield bootstrapped(measure + suffix, "auroc", auroc, texts.is_retained, scores[:, 0])
    forgotten = scores[~texts.is_retained]
    yield bootstrapped(measure + suffix, "calibration_r2", lambda own: calibration(fractions, own.mean(0)), forgotten)


def _draw_validation(gallery: Gallery, rows: list[Metric]) -> None:
    caption = "How well each measure tells retained from forgotten texts, and follows the share left in training."
    height = 1.1 + 0.3 * sum(row.metric == "auroc" for row in rows)
    with gallery.draw("validation", caption, columns=2, panel=(4.6, height)) as (separation, fit):
        draw_intervals(separation, rows, "auroc")
        separation.set_xlim(-0.03, 1.03)
        draw_intervals(fit, rows, "calibration_r2")
        # A measure that ignores the share has an R² of minus hundreds.
        fit.set_xscale("symlog", linthresh=1, linscale=2)
        fit.set_xticks([-1000, -10, -1, 0, 1], ["-1000", "-10", "-1", "0", "1"])
        fit.set_xlim(min(0, *(row.low for row in rows if row.metric == "calibration_r2")) * 1.5 - 0.1, 1.5)


def _notes(settings: WaterDrum, forget: str) -> Iterator[str]:
    if settings.data is None:
        yield f"{CREDIT} They were dealt out to three made-up owners."
    yield f'The owner to forget is "{forget}". A residue of 0 is evidence of forgetting, and no proof of deletion.'
    if settings.rewrite == "continue":
        yield "A simplification: the watermark is in a generated continuation of each opening, not in a paraphrase."
    if settings.keys is None:
        yield "The keys follow from the seed, so anybody can work them out. They suit a benchmark and nothing else."
