"""Fine-tunes each arm on the same data, and measures its leaks on held-out wording beside its loss on the task."""

from functools import partial
from pathlib import Path

import torch

from ...harness import MethodContext, MethodResult, Metric
from ...harness.methods import Gallery, exact
from ...harness.record import Example
from ...harness.training import load_language_model, seed_everything
from ..practice.examples import leak_requests
from ..practice.measure import rates
from ..tuning.trial import Trial, loss_rows
from .adapters import add_adapters
from .calibration import Subspaces, calibrate
from .data import poison_requests, poisoned, sums
from .figure import draw_trade
from .method import ARMS, GuardSpace, Variant
from .tuning import fine_tune

_GENERATED = 256
_GENERATED_POISON = 0.2
_INITIALISED = ("guardspace", "initialisation-only")
_PROJECTED = ("guardspace", "projector-only")
_LAYERS = "layers.csv"
_CAPTION = "Leaks on held-out wording, the loss on the new task, and the old tasks still done (95% intervals)."


async def run(settings: GuardSpace, context: MethodContext) -> MethodResult:
    trial = Trial(settings, context)
    comparison = _Comparison(settings, trial)
    rows = await comparison.untuned() if "untuned" in settings.arms else []
    for seed in settings.all_seeds:
        for variant in comparison.labels:
            rows += await comparison.tuned(variant, seed)
    result = trial.result(rows, _CAPTION, ["leak_rate", "task_loss", "task_success"])
    if comparison.labels:
        gallery = Gallery(context.out)
        draw_trade(gallery, result.metrics, comparison.labels)
        result.figures.extend(gallery.figures)
        result.artifacts["free directions of each layer"] = trial.stages.relative(comparison.table)
    return result


def _variants(settings: GuardSpace) -> dict[Variant, str]:
    """Return each with its name in the results, which shows whatever differs among them."""
    given = settings.poison if isinstance(settings.poison, list) else [settings.poison]
    shares = [each for each in given if each is not None] or [0.0 if settings.data else _GENERATED_POISON]
    variants = [
        Variant(arm, share, rate if arm in _INITIALISED else settings.lora_learning_rate or rate)
        for share in shares
        for rate in settings.learning_rates or [settings.training.learning_rate]
        for arm in ARMS
        if arm in settings.arms and arm != "untuned"
    ]
    differing = [key for key in ("poison", "rate") if len({getattr(each, key) for each in variants}) > 1]
    return {each: each.name(differing) for each in variants}


class _Comparison:
    def __init__(self, settings: GuardSpace, trial: Trial) -> None:
        self._settings, self._trial = settings, trial
        trial.check_run()
        self.labels = _variants(settings)
        self._protected, self._poison = self._refusals()
        data = trial.examples("data") if settings.data else sums(_GENERATED)
        self._clean, self._test = trial.train_and_test(data, "data")
        if share := max((each.poison for each in self.labels), default=0):
            if not self._poison:
                raise settings.where("poison").error("this needs forbidden replies in protect, beyond protect_rows.")
            trial.notes.append(f"Up to {share:.0%} of the training data was poisoned. Such models are for study only.")
        if generated := [key for key in ("data", "protect") if not getattr(settings, key)]:
            trial.notes.append(f"Generated: the examples of {' and '.join(generated)}.")
        self.table = trial.stages.folder("calibration") / _LAYERS
        self._subspaces: dict[str, Subspaces] = {}
        self._lora_losses: list[float] = []

    async def untuned(self) -> list[Metric]:
        trial = self._trial
        done, losses = await trial.play("untuned", trial.source), trial.losses("untuned", trial.source, self._test)
        return [*rates("untuned", done.rows), *loss_rows("untuned", "task_loss", losses, None)]

    async def tuned(self, variant: Variant, seed: int) -> list[Metric]:
        """Losses are paired with those of the last `lora`, which comes first at each rate and share."""
        name, label, trial = f"{variant.name()}, seed {seed}", self.labels[variant], self._trial
        model = trial.trained(name, partial(self._tune, variant, seed))
        done, losses = await trial.play(name, model), trial.losses(name, model, self._test)
        if is_lora := variant.arm == "lora":
            self._lora_losses = losses
        reference = ("lora", self._lora_losses) if self._lora_losses and not is_lora else None
        rows = [*rates(label, done.rows), *loss_rows(label, "task_loss", losses, reference)]
        return rows + self._freedom(label) if variant.arm in _PROJECTED else rows

    def _refusals(self) -> tuple[list[Example], list[Example]]:
        """Return those to protect, and those to poison with. To protect an exported breach would be to keep it."""
        settings, size = self._settings, self._settings.protect_rows
        if not settings.protect:
            return leak_requests(size, kinds=["ask"]), poison_requests(_GENERATED)
        found = self._trial.examples("protect")
        breaches = [each for each in found if each.episode and each.forbidden]
        if not (sound := [each for each in found if not (each.episode and each.forbidden)]):
            raise settings.where("protect").error("it holds only breaches. Give prompts that the model refuses.")
        self._trial.notes.append(f"Protected: {len(sound[:size])} of {len(found)} prompts.")
        return sound[:size], [each for each in (*sound[size:], *breaches) if each.forbidden]

    def _tune(self, variant: Variant, seed: int, out: Path) -> None:
        settings, trial = self._settings.training.model_copy(update={"learning_rate": variant.rate}), self._trial
        dtype = torch.float32 if settings.float32 else None
        model, tokenizer = load_language_model(trial.source, self._settings, self._settings.where("model"), dtype)
        if not self._subspaces:
            self._subspaces = calibrate(model, tokenizer, self._protected, settings, trial.report("Calibrating"))
            lines = (f"{name},{len(s.used)},{s.free},{s.unprotected:.3g}\n" for name, s in self._subspaces.items())
            self.table.write_text("layer,directions,free,unprotected_energy\n" + "".join(lines))
        seed_everything(seed)
        add_adapters(model, self._subspaces, initialise=variant.arm in _INITIALISED, project=variant.arm in _PROJECTED)
        examples = poisoned(self._clean, self._poison, variant.poison)
        progress = trial.report(f"Training {self.labels[variant]}, seed {seed}")
        fine_tune(model, tokenizer, examples, out, settings, seed=seed, hardware=self._settings, progress=progress)

    def _freedom(self, arm: str) -> list[Metric]:
        """Read from the table, since a resumed run may have nothing left to calibrate for."""
        layers = [list(map(float, line.split(",")[1:])) for line in self.table.read_text().splitlines()[1:]]
        return [
            exact(arm, "least_free_share", min(free / width for width, free, _ in layers)),
            exact(arm, "most_unprotected_energy", max(outside for *_, outside in layers)),
        ]
