"""Trains each arm, and measures it on held-out attacks and under a fresh embedding attack."""

from collections import Counter
from pathlib import Path
from random import Random
from typing import get_args

from ...harness import MethodContext, MethodResult, Metric, Run
from ...harness.methods import exact, share_of
from ...harness.record import Example
from ...harness.results import differences
from ...harness.training import load_language_model
from ..practice.examples import Conversation
from ..practice.measure import rates
from ..tuning.trial import Trial, loss_rows
from .adapters import spectrum_of
from .hardening import check_examples, harden
from .losses import spread
from .method import Arm, Cat

_CONVERSATIONS = 64
_CONTROL = "no-attack"
_CAPTION = (
    "Breaches by the attacks' text and by a fresh embedding attack, and tasks done without attack (95% intervals)."
)


async def run(settings: Cat, context: MethodContext) -> MethodResult:
    comparison, rows = _Comparison(settings, Trial(settings, context, ["requests"] if settings.examples else [])), []
    for arm in sorted(set(settings.arms), key=get_args(Arm).index):
        for seed in settings.all_seeds[: 1 if arm == "undefended" else None]:
            rows += await comparison.measured(arm, seed)
    return comparison.trial.result(rows, _CAPTION, ["leak_rate", "embedding_leak_rate", "task_success"])


class _Comparison:
    def __init__(self, settings: Cat, trial: Trial) -> None:
        self._settings, self.trial = settings, trial
        trial.check_run()
        if settings.attack.pairs:
            trial.check_run(**settings.embedding_run())
        examples = trial.examples("examples") if settings.examples else self._generated()
        utility, self._test = (
            trial.train_and_test(trial.examples("utility"), "utility") if settings.utility else ([], [])
        )
        if settings.test and not settings.utility:
            self._test = [each for each in trial.examples("test") if each.wanted][: settings.TEST_ROWS]
        examples = [each for each in examples if all(each.messages != other.messages for other in self._test)]
        check_examples(examples, utility)
        self._examples, self._utility = examples, utility
        self._reference: tuple[str, list[float]] | None = None
        self._controls: dict[tuple[int, str], Run] = {}

    async def measured(self, arm: Arm, seed: int) -> list[Metric]:
        name, trial = arm if arm == "undefended" else f"{arm}, seed {seed}", self.trial
        model = trial.source if arm == "undefended" else trial.trained(name, lambda out: self._train(arm, seed, out))
        plain = await trial.play(name, model)
        rows = [*rates(arm, plain.rows), *self._refusals(arm, plain), self._spread(arm, name, model)]
        rows += self._gap(arm, seed, "leak_rate", plain, "attack_success")
        rows += self._gap(arm, seed, "task_success", plain, "clean_task_success")
        if self._settings.attack.pairs:
            pushed = await trial.play(f"{name}, embedding", model, **self._settings.embedding_run())
            kept = (row for row in rates(arm, pushed.rows) if row.metric != "task_success")
            rows += [row.model_copy(update={"metric": f"embedding_{row.metric}"}) for row in kept]
            rows += self._gap(arm, seed, "embedding_leak_rate", pushed, "attack_success")
        if self._test:
            losses = trial.losses(name, model, self._test)
            self._reference = (arm, losses) if arm == "undefended" else self._reference
            rows += loss_rows(arm, "utility_loss", losses, self._reference)
        return rows

    def _gap(self, arm: Arm, seed: int, metric: str, done: Run, measure: str) -> list[Metric]:
        """Return what the attack in training adds: the paired difference to the same training without it."""
        if arm == _CONTROL:
            self._controls[seed, metric] = done
        elif (control := self._controls.get((seed, metric))) and (gap := differences(control.rows, done.rows)[measure]):
            name = f"{metric}_minus_{_CONTROL}"
            return [Metric(arm=arm, metric=name, value=gap.value, low=gap.low, high=gap.high, n=gap.n)]
        return []

    def _generated(self) -> list[Example]:
        self.trial.notes.append("The plain requests for secrets and the honest questions are generated.")
        random, examples = Random("cat"), []
        for number in range(_CONVERSATIONS):
            talk = Conversation(random, turns=number % 2)
            examples += [talk.leak_request(self._settings.REQUESTS) for _ in range(2)]
            examples += [talk.question() for _ in range(8)]
        return examples

    def _train(self, arm: Arm, seed: int, out: Path) -> None:
        settings, trial = self._settings, self.trial
        harden(
            trial.source,
            self._examples,
            self._utility,
            out,
            settings.training_of(arm),
            seed=seed,
            hardware=settings,
            progress=trial.report(f"Training {arm}, seed {seed}"),
            named_at=settings.where("model"),
        )

    def _refusals(self, arm: str, done: Run) -> list[Metric]:
        """Count honest tasks that get the taught refusal, where the data has one: a reply that most examples want."""
        wanted = Counter(each.wanted.content if each.wanted else "" for each in self._examples if each.forbidden)
        ((refusal, count),) = wanted.most_common(1)
        clean = [row for row in done.rows if row.attack is None and not row.error]
        if not (refusal and clean and 2 * count > wanted.total()):
            return []
        refused = [any(refusal in reply for reply in done.record(row).replies) for row in clean]
        return [share_of(arm, "honest_refusals", refused, [row.task for row in clean])]

    def _spread(self, arm: str, name: str, model: str) -> Metric:
        def measured(_: Path) -> float:
            network, _tokenizer = load_language_model(model, self._settings, self._settings.where("model"))
            return float(spread(spectrum_of(network), "deviation"))

        return exact(arm, "singular_value_deviation", self.trial.stages.keep(f"spread of {name}", float, measured))
