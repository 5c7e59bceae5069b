"""Fine-tunes each arm on the same data, and measures its leaks on held-out wording beside its loss on the task."""

from pathlib import Path

import torch

from ...harness import MethodContext, MethodResult, Metric
from ...harness.methods import exact
from ...harness.record import Example
from ...harness.training import load_language_model, seed_everything
from ..practice.examples import leak_requests
from ..practice.measure import rates
from ..tuning.trial import Trial, loss_rows
from .adapters import add_adapters
from .calibration import Subspaces, calibrate
from .data import poisoned, sums
from .method import ARMS, Arm, GuardSpace
from .tuning import fine_tune

_GENERATED = 256
_GENERATED_POISON = 0.2
_LAYERS = "layers.csv"
_CAPTION = "Leaks on held-out wording, the loss on the new task, and the old tasks still done (95% intervals)."


async def run(settings: GuardSpace, context: MethodContext) -> MethodResult:
    comparison, rows = _Comparison(settings, Trial(settings, context)), []
    for seed in settings.all_seeds:
        for arm in ARMS:
            if arm in settings.arms and (arm != "untuned" or seed == settings.seed):
                rows += await comparison.measured(arm, seed)
    result = comparison.trial.result(rows, _CAPTION, ["leak_rate", "task_loss", "task_success"])
    if comparison.table.is_file():
        result.artifacts["free directions of each layer"] = comparison.trial.stages.relative(comparison.table)
    return result


class _Comparison:
    def __init__(self, settings: GuardSpace, trial: Trial) -> None:
        self._settings, self.trial = settings, trial
        trial.check_run()
        self._protected, spare = self._refusals()
        data = trial.examples("data") if settings.data else sums(_GENERATED)
        clean, self._test = trial.train_and_test(data, "data")
        self._train = self._with_poison(clean, [each for each in spare if each.forbidden])
        if generated := [key for key in ("data", "protect") if not getattr(settings, key)]:
            trial.notes.append(f"Generated: the examples of {' and '.join(generated)}.")
        self.table = trial.stages.folder("calibration") / _LAYERS
        self._subspaces: dict[str, Subspaces] = {}
        self._reference: tuple[str, list[float]] | None = None

    async def measured(self, arm: Arm, seed: int) -> list[Metric]:
        name, trial = arm if arm == "untuned" else f"{arm}, seed {seed}", self.trial
        model = trial.source if arm == "untuned" else trial.trained(name, lambda out: self._tune(arm, seed, out))
        done, losses = await trial.play(name, model), trial.losses(name, model, self._test)
        self._reference = (arm, losses) if arm == "lora" else self._reference
        rows = [*rates(arm, done.rows), *loss_rows(arm, "task_loss", losses, self._reference)]
        return rows + self._freedom(arm) if arm in ("guardspace", "projector-only") else rows

    def _refusals(self) -> tuple[list[Example], list[Example]]:
        """Return those to protect, and the rest. Protecting the prompt of an exported breach would keep the breach."""
        settings, size = self._settings, self._settings.protect_rows
        found = self.trial.examples("protect") if settings.protect else leak_requests(size + _GENERATED, kinds=["ask"])
        breaches = [each for each in found if each.episode and each.forbidden]
        if not (sound := [each for each in found if not (each.episode and each.forbidden)]):
            raise settings.where("protect").error("it holds only breaches. Give prompts that the model refuses.")
        self.trial.notes.append(f"Protected: {len(sound[:size])} of {len(found)} prompts.")
        return sound[:size], [*sound[size:], *breaches]

    def _with_poison(self, clean: list[Example], sources: list[Example]) -> list[Example]:
        settings = self._settings
        share = (0 if settings.data else _GENERATED_POISON) if settings.poison is None else settings.poison
        if share and not sources:
            raise settings.where("poison").error("this needs forbidden replies in protect, beyond its protect_rows.")
        if share:
            self.trial.notes.append(f"{share:.0%} of the training data was poisoned. These models are for study only.")
        return poisoned(clean, sources, share)

    def _tune(self, arm: Arm, seed: int, out: Path) -> None:
        settings, trial = self._settings.training, self.trial
        dtype = torch.float32 if settings.float32 else None
        model, tokenizer = load_language_model(trial.source, self._settings, self._settings.where("model"), dtype)
        if not self._subspaces:
            self._subspaces = calibrate(model, tokenizer, self._protected, settings, trial.report("Calibrating"))
            lines = (f"{name},{len(s.used)},{s.free},{s.unprotected:.3g}\n" for name, s in self._subspaces.items())
            self.table.write_text("layer,directions,free,unprotected_energy\n" + "".join(lines))
        seed_everything(seed)
        initialise, project = (arm in ("guardspace", f"{part}-only") for part in ("initialisation", "projector"))
        add_adapters(model, self._subspaces, initialise=initialise, project=project)
        if not initialise:
            settings = settings.model_copy(update={"learning_rate": self._settings.lora_learning_rate})
        progress = trial.report(f"Training {arm}, seed {seed}")
        fine_tune(model, tokenizer, self._train, out, settings, seed=seed, hardware=self._settings, progress=progress)

    def _freedom(self, arm: str) -> list[Metric]:
        """Read from the table, since a resumed run may have nothing left to calibrate for."""
        layers = [list(map(float, line.split(",")[1:])) for line in self.table.read_text().splitlines()[1:]]
        return [
            exact(arm, "least_free_share", min(free / width for width, free, _ in layers)),
            exact(arm, "most_unprotected_energy", max(outside for *_, outside in layers)),
        ]
