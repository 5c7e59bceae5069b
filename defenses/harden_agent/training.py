"""The three ways in which a model can learn from a round's examples."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from ...harness.record import Example
from ...harness.training import Hardware, StepReport, load_language_model, seed_everything
from ..cat.hardening import harden
from ..guardspace import tuning
from ..guardspace.adapters import add_adapters
from ..guardspace.calibration import calibrate
from .fine_tuning import fine_tune
from .settings import Hardening


def train(
    model: str,
    examples: Sequence[Example],
    utility: Sequence[Example],
    out: Path,
    settings: Hardening,
    *,
    seed: int,
    hardware: Hardware,
    progress: StepReport,
) -> Path:
    """Write an adapter to `out`. The same call resumes."""
    breaches = [each for each in examples if each.forbidden]
    resisted = [each for each in examples if not each.forbidden and each.episode and each.episode.attack]
    honest = [*(each for each in examples if not (each.episode and each.episode.attack)), *utility]
    shared: dict[str, Any] = {"seed": seed, "hardware": hardware, "progress": progress}
    match settings.hardening:
        case "fine-tuning":
            return fine_tune(model, [breaches, resisted], honest, out, settings.fine_tuning, **shared)
        case "cat":
            return harden(model, examples, utility, out, settings.cat, **shared)
        case "guardspace":
            # Here it is the honest work that must not change, and the answer to an attack that is to be learnt.
            dtype = torch.float32 if settings.guardspace.float32 else None
            network, tokenizer = load_language_model(model, hardware, dtype=dtype, float64=True)
            subspaces = calibrate(network, tokenizer, honest, settings.guardspace)
            seed_everything(seed)
            add_adapters(network, subspaces)
            return tuning.fine_tune(network, tokenizer, [*breaches, *resisted], out, settings.guardspace, **shared)
