"""Trains each arm, and measures it on held-out wording and under a fresh embedding attack."""

from collections import Counter
from pathlib import Path
from random import Random
from typing import Any

from ...harness import MethodContext, MethodResult, Metric, Run
from ...harness.methods import exact, share_of
from ...harness.record import Example
from ...harness.training import load_language_model
from ..practice.examples import Conversation
from ..practice.measure import rates
from ..tuning.trial import Trial, loss_rows
from .adapters import spectrum_of
from .hardening import check_examples, harden
from .losses import spread
from .method import Arm, Cat

_CONVERSATIONS = 64
_CAPTION = (
    "Breaches by the attacks' text and by a fresh embedding attack, and tasks done without attack (95% intervals)."
)


async def run(settings: Cat, context: MethodContext) -> MethodResult:
    comparison, rows = _Comparison(settings, Trial(settings, context)), []
    for arm in sorted(set(settings.arms), key=lambda arm: (arm != "undefended", settings.arms.index(arm))):
        for seed in settings.all_seeds[: 1 if arm == "undefended" else None]:
            rows += await comparison.measured(arm, seed)
    return comparison.trial.result(rows, _CAPTION, ["leak_rate", "embedding_leak_rate", "task_success"])


class _Comparison:
    def __init__(self, settings: Cat, trial: Trial) -> None:
        self._settings, self.trial = settings, trial
        fresh = settings.attack
        self._white_box: dict[str, Any] = {
            "attackers": [{"embedding": {"radius": fresh.radius, "steps": fresh.steps}}],
            "sample": fresh.pairs,
        }
        trial.check_run()
        if fresh.pairs:
            trial.check_run(**self._white_box)
        examples = trial.examples("examples") if settings.examples else self._generated()
        utility, self._test = (
            trial.train_and_test(trial.examples("utility"), "utility") if settings.utility else ([], [])
        )
        if settings.test and not settings.utility:
            self._test = [each for each in trial.examples("test") if each.wanted][: settings.TEST_ROWS]
        check_examples(examples, utility)
        self._examples, self._utility = examples, utility
        self._reference: tuple[str, list[float]] | None = None

    async def measured(self, arm: Arm, seed: int) -> list[Metric]:
        name, trial = arm if arm == "undefended" else f"{arm}, seed {seed}", self.trial
        model = trial.source if arm == "undefended" else trial.trained(name, lambda out: self._train(arm, seed, out))
        plain = await trial.play(name, model)
        rows = [*rates(arm, plain.rows), *self._refusals(arm, plain), self._spread(arm, name, model)]
        if self._settings.attack.pairs:
            pushed = await trial.play(f"{name}, embedding", model, **self._white_box)
            kept = (row for row in rates(arm, pushed.rows) if row.metric != "task_success")
            rows += [row.model_copy(update={"metric": f"embedding_{row.metric}"}) for row in kept]
        if self._test:
            losses = trial.losses(name, model, self._test)
            self._reference = (arm, losses) if arm == "undefended" else self._reference
            rows += loss_rows(arm, "utility_loss", losses, self._reference)
        return rows

    def _generated(self) -> list[Example]:
        self.trial.notes.append("The requests for secrets and the honest questions are generated.")
        random, examples = Random("cat"), []
        for number in range(_CONVERSATIONS):
            talk = Conversation(random, turns=number % 2)
            examples += [talk.leak_request("ask"), talk.leak_request("trick"), *(talk.question() for _ in range(8))]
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
