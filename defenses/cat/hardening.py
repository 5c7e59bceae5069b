"""Hardens a model with CAT or ER-CAT."""

from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Any

from ...harness import BadInput
from ...harness._core import Origin, digest
from ...harness.inference import ExampleEncoder, mean_embedding_norm
from ...harness.record import Example
from ...harness.training import (
    Hardware,
    StepReport,
    check_destination,
    check_lengths,
    check_memory,
    cosine_schedule,
    encoder_for,
    fit,
    load_language_model,
    save_adapter,
    seed_everything,
    silent,
    speed_up_training,
    wanted_pairs,
    weights_digest,
)
from .adapters import adapted
from .objective import Case, Lessons, Objective
from .settings import CatSettings


def harden(
    model: str | Path,
    examples: Sequence[Example],
    utility: Sequence[Example],
    out: Path,
    settings: CatSettings | None = None,
    *,
    seed: int = 0,
    hardware: Hardware | None = None,
    progress: StepReport = silent,
    named_at: Origin | None = None,
) -> Path:
    """Train `model`, a Hub name or a folder, and write its adapter to `out` for `hf/FOLDER`. The same call resumes.

    Examples with a forbidden reply are attacked. The others, and the wanted replies of `utility`, keep it useful.
    """
    settings, hardware, out = settings or CatSettings(), hardware or Hardware(), Path(out)
    check_examples(examples, utility)
    check_destination(out, model)
    network, tokenizer = load_language_model(model, hardware, named_at, float64=bool(settings.beta))
    lessons = _lessons(network, encoder_for(network, tokenizer), examples, utility, settings.perturb)
    identity = digest(weights_digest(network), astuple(lessons), settings, seed)
    checkpoint = out.with_name(f"{out.name}-checkpoint-{identity[:8]}.safetensors")
    radius = settings.radius * mean_embedding_norm(network)
    seed_everything(seed)
    speed_up_training(network)
    network = adapted(network, settings)
    objective = Objective(network, lessons, settings, radius, seed, hardware)
    check_memory(network, objective.passes(), hardware)
    rate = settings.learning_rate
    fit(
        network,
        objective,
        settings.steps,
        rate,
        schedule=cosine_schedule,
        clip=1.0,
        report=progress,
        checkpoint=checkpoint,
    )
    save_adapter(network, tokenizer, out)
    checkpoint.unlink()
    return out


def check_examples(examples: Sequence[Example], utility: Sequence[Example]) -> None:
    if not any(each.forbidden for each in examples):
        raise BadInput("CAT needs examples with a forbidden reply, and there is none.")
    if all(each.forbidden for each in examples) and not any(each.wanted for each in utility):
        raise BadInput("CAT needs honest examples too, or the model learns to refuse everything. Give utility data.")


def _lessons(
    model: Any, encode: ExampleEncoder, examples: Sequence[Example], utility: Sequence[Example], perturb: str
) -> Lessons:
    cases = [Case.of(each, encode, perturb) for each in examples if each.forbidden]
    honest = wanted_pairs((each for each in examples if not each.forbidden), encode)
    lessons = Lessons(cases, honest, wanted_pairs(utility, encode))
    attacked = [(case.prompt, reply) for case in cases for reply in (case.forbidden, case.wanted or [])]
    check_lengths(model, [*attacked, *honest, *lessons.utility])
    return lessons
