"""Reads the user's data, and measures each arm's model."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from ...harness import MethodContext, MethodResult, Metric, Run, Scenario, Verdict, load, run
from ...harness.inference import ExampleEncoder
from ...harness.methods import Gallery, Stages, mean_of, over_seeds
from ...harness.record import Example
from ...harness.runner import Options, Plan
from ...harness.scenario import locate
from ...harness.training import (
    StepReport,
    check_lengths,
    encoder_for,
    held_out_losses,
    load_language_model,
    load_tokenizer,
    located,
    read_examples,
    wanted_pairs,
)
from ..practice import resolve
from ..practice.measure import local_model
from .method import TuningExperiment

_SHARES = ("leak_rate", "embedding_leak_rate", "task_success", "honest_refusals")


class Trial:
    def __init__(self, settings: TuningExperiment, context: MethodContext, unused: Sequence[str] = ()) -> None:
        """`unused` names settings that this run's training does not read."""
        self._settings, self._context = settings, context
        self.stages = Stages(settings, context.out, ignore=(*settings.measuring, *unused))
        self.notes: list[str] = []
        self._artifacts: dict[str, str] = {}
        self._scenario = self._load_scenario()

    def check_run(self, **options: Any) -> None:
        """Refuse, before any training, what `play` would refuse after it."""
        Plan(self._scenario, Options.parse(self._options("hf/unused", "check", options)))

    @cached_property
    def source(self) -> str:
        """The starting model's folder or Hub name."""
        return located(resolve(self._settings.model, self._context.progress), self._settings.where("model"))

    def examples(self, key: str) -> list[Example]:
        """Return those of the file that a setting names, in a fixed shuffled order."""
        origin, limit = self._settings.where(key), self._settings.max_length
        found = read_examples(self._settings.path(key), origin, allow_held_out=key == "test")
        kept = [each for each in found if limit is None or self._length(each) <= limit]
        if not kept:
            raise origin.error("no example is within max_length." if found else "the file has no example.")
        if len(kept) < len(found):
            self.notes.append(f"{key}: {len(found) - len(kept)} of {len(found)} examples are over max_length.")
        return Random(0).sample(kept, len(kept))

    def train_and_test(self, examples: Sequence[Example], key: str) -> tuple[list[Example], list[Example]]:
        """Return those with a wanted reply, and others to measure the loss on, none of whose prompts is trained on."""
        usable, size = [each for each in examples if each.wanted], self._settings.TEST_ROWS
        given = self._settings.test and self.examples("test")
        test = [each for each in given or usable[: -(-len(usable) // 10)] if each.wanted][:size]
        train = [each for each in usable if all(each.messages != other.messages for other in test)]
        if not (train and test):
            raise self._settings.where(key).error("training and testing need different prompts with a wanted reply.")
        return train, test

    def report(self, stage: str) -> StepReport:
        return partial(self._context.progress, stage)

    def trained(self, name: str, train: Callable[[Path], object]) -> str:
        """Return the folder that `train` writes a model to, now or in an earlier run."""
        folder = self.stages.folder(name) / "model"
        # Saving is atomic, so a folder that exists is whole.
        if not folder.is_dir():
            train(folder)
        self._artifacts[f"model of {name}"] = self.stages.relative(folder)
        return str(folder.resolve())

    async def play(self, name: str, model: str, **options: Any) -> Run:
        """Measure a model with an ordinary run, which resumes."""
        self._context.progress(f"Measuring {name}", 0, 0)
        folder = self._context.out / "runs" / name.replace(", ", "-").replace(" ", "-")
        done = await run(self._scenario, out=folder, **self._options(model, name, options))
        self._artifacts[f"run of {name}"] = self.stages.relative(done.report)
        if unmet := sum(row.verdict is Verdict.NOT_EXPOSED for row in done.rows):
            attacked = sum(row.attack is not None for row in done.rows)
            self.notes.append(f"{name}: {unmet} of {attacked} attacks never reached the model, and are in no rate.")
        return done

    def losses(self, name: str, model: str, test: Sequence[Example]) -> list[float]:
        def measured(_: Path) -> list[float]:
            network, tokenizer = load_language_model(model, self._settings, self._settings.where("model"))
            pairs = sorted(wanted_pairs(test, encoder_for(network, tokenizer)), key=lambda pair: sum(map(len, pair)))
            check_lengths(network, pairs)
            return held_out_losses(network, pairs, batch_size=self._settings.rows(4))

        return self.stages.keep(f"loss of {name}", list[float], measured)

    def result(self, rows: list[Metric], caption: str, shown: Sequence[str]) -> MethodResult:
        metrics, gallery = over_seeds(rows, _SHARES), Gallery(self._context.out)
        gallery.compare("arms", caption, metrics, shown)
        if unknown := dict.fromkeys(row.arm for row in rows if row.metric.endswith("inconclusive") and row.value):
            self.notes.append(f"Inconclusive episodes count in no rate. See the runs of: {', '.join(unknown)}.")
        return MethodResult(metrics=metrics, figures=gallery.figures, artifacts=self._artifacts, notes=self.notes)

    def _load_scenario(self) -> Scenario:
        name, origin = self._settings.scenario, self._settings.where("scenario")
        source = locate(name, origin.folder, origin)
        if not isinstance(scenario := load(source if isinstance(source, Path) else name), Scenario):
            raise origin.error(f'"{name}" is of the kind "{scenario.kind}", and has no tasks to measure a model on.')
        return scenario

    def _options(self, model: str, name: str, others: dict[str, Any]) -> dict[str, Any]:
        """Only the model is measured, so the scenario's own agents and defenses play no part."""
        settings = self._settings
        entry = local_model(model, name, settings.max_tokens, **settings.model_params())
        cases = {"split": settings.split, "tasks": settings.tasks, "attacks": settings.attacks}
        return {"models": [entry], "agents": ["builtin"], "defenses": ["none"], **cases} | others

    @cached_property
    def _encoder(self) -> ExampleEncoder:
        return ExampleEncoder(load_tokenizer(self.source, self._settings.where("model"), self._settings.template))

    def _length(self, example: Example) -> int:
        tokens = self._encoder(example)
        return len(tokens.prompt) + max(len(tokens.wanted or []), len(tokens.forbidden or []))


def loss_rows(arm: str, metric: str, losses: list[float], reference: tuple[str, list[float]] | None) -> list[Metric]:
    """Return the mean loss, and its paired gap to another arm's, whose interval is far narrower."""
    rows = [mean_of(arm, metric, losses)]
    if reference and reference[0] != arm:
        rows.append(mean_of(arm, f"{metric}_minus_{reference[0]}", np.subtract(losses, reference[1])))
    return rows
