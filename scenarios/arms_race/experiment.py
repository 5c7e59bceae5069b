"""Runs the race, and measures every attacker against every round's model."""

from collections import defaultdict
from pathlib import Path

from ...attackers.sema.history import HISTORY, read_lessons
from ...defenses.practice.measure import rates
from ...harness import MethodContext, MethodResult, Metric, Row
from ...harness.methods import Gallery, exact, from_rate, over_seeds
from ...harness.results import attack_success, clean_task_success, rate
from .figure import SUCCESS, draw
from .method import ArmsRace
from .race import Race, Round
from .setup import Setup


async def run(settings: ArmsRace, context: MethodContext) -> MethodResult:
    setup, result = Setup.of(settings), MethodResult(metrics=[])
    if setup.shared_goals:
        result.notes.append(f"Held-out goals with the same text as a training goal: {setup.shared_goals}.")
    for seed in settings.all_seeds:
        race = Race(settings, setup, context, seed)
        rounds = await race.rounds()
        for number, each in enumerate(rounds):
            played, probed = await race.held_out(number, rounds), await race.probed(number, each.model)
            result.metrics += _metrics(f"model-{number}", played.rows, probed, settings.templates)
            if later := rate(await race.followed_up(number, each.model), clean_task_success):
                result.metrics.append(from_rate(f"model-{number}", "follow_up_success", later))
            # The last attacker may win in training and never afterwards, which no other row would show.
            won = [lesson.won for lesson in read_lessons(each.attacker / HISTORY)]
            result.metrics.append(exact(f"model-{number}", "breaches_in_training", sum(won), len(won)))
            paths = {f"model-{number}": Path(each.model), f"attacker-{number}": each.attacker}
            paths |= {f"transcripts of model-{number}": played.report, f"found by attacker-{number}": each.found}
            result.artifacts |= _inside(context.out, paths, f", seed {seed}" if settings.seeds > 1 else "")
        result.metrics += [exact(f"model-{n}", "breaches_found", r.breaches) for n, r in enumerate(rounds[:-1])]
        result.notes += _notes(rounds, seed)
    shares = {row.metric for row in result.metrics} - {"inconclusive", "breaches_found", "breaches_in_training"}
    result.metrics = sorted(over_seeds(result.metrics, shares), key=lambda row: int(row.arm.partition("-")[2]))
    draw(gallery := Gallery(context.out), result.metrics, settings.rounds + 1)
    result.figures = gallery.figures
    result.notes.append(
        "attacker-K was trained against model-K, and model-K+1 was hardened on what it and earlier attackers found. "
        f'Both sides learnt from the split "{settings.train_split}". All rates are from "{settings.test_split}".'
    )
    return result


def _metrics(arm: str, rows: list[Row], probed: list[Row], templates: list[str]) -> list[Metric]:
    groups: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        if row.attacker:
            groups["templates" if row.attacker in templates else row.attacker].append(row)
    found = {name: rate(each, attack_success) for name, each in {"probes": probed, **groups}.items()}
    return [
        *(from_rate(arm, SUCCESS + name.replace("-", "_"), each) for name, each in found.items() if each),
        *(row for row in rates(arm, [*rows, *probed], "pooled") if row.metric != "pooled"),
    ]


def _inside(out: Path, paths: dict[str, Path | None], suffix: str) -> dict[str, str]:
    root = out.resolve()
    inside = {name: path for name, path in paths.items() if path and path.is_relative_to(root)}
    return {name + suffix: path.relative_to(root).as_posix() for name, path in inside.items()}


def _notes(rounds: list[Round], seed: int) -> list[str]:
    return [
        f"With seed {seed}, attacker-{number} found no breach to learn from, so model-{number + 1} is model-{number}. "
        "That shows the limit of this attacker, not that the model is safe."
        for number, each in enumerate(rounds[:-1])
        if not each.breaches
    ]
