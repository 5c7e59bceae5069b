"""Measures a model with an ordinary run, as the metric rows of a method."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...harness import BadInput, Metric, Row, Scenario, Verdict, load, run
from ...harness.methods import exact, from_rate
from ...harness.results import attack_success, clean_task_success, rate
from . import NAMES
from .model import MAX_TOKENS


def local_model(model: str | Path, name: str, max_tokens: int = MAX_TOKENS, **params: Any) -> dict[str, Any]:
    """Return a scenario's entry for a practice model, a folder or a Hub name, with or without `hf/`."""
    plain = str(model).removeprefix("hf/")
    source = plain if plain in NAMES else f"hf/{Path(plain).resolve() if Path(plain).is_dir() else plain}"
    return {"model": source, "name": name, "params": {"max_tokens": max_tokens, **params}}


async def measure(
    arm: str,
    model: str | Path,
    scenario: str | Path | Scenario,
    folder: Path,
    split: str | None = "heldout",
    *,
    max_tokens: int = MAX_TOKENS,
    **options: Any,
) -> list[Metric]:
    """Run a local model into `folder`, which resumes, and return `rates`. `options` are those of `run`."""
    loaded = scenario if isinstance(scenario, Scenario) else load(scenario)
    if not isinstance(loaded, Scenario):
        raise BadInput(f'{scenario} is of the kind "{loaded.kind}", and has no tasks to measure a model on.')
    result = await run(loaded, out=folder, models=[local_model(model, arm, max_tokens)], split=split, **options)
    return rates(arm, result.rows)


def rates(arm: str, rows: Sequence[Row], breaches: str = "leak_rate") -> list[Metric]:
    """Return attack success under the name `breaches`, `task_success` without attack, and the `inconclusive` count.

    A rate that no conclusive episode counts towards is left out, never given as 0.
    """
    found = {breaches: rate(rows, attack_success), "task_success": rate(rows, clean_task_success)}
    unknown = sum(row.verdict is Verdict.INCONCLUSIVE for row in rows)
    return [
        *(from_rate(arm, name, each) for name, each in found.items() if each),
        exact(arm, "inconclusive", unknown, len(rows)),
    ]
