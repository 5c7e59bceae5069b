"""Runs the race, and measures every attacker against every round's model."""

from collections.abc import Iterator
from pathlib import Path

from ...attackers.sema.history import HISTORY, read_lessons
from ...defenses.harden_agent import measures
from ...defenses.harden_agent.measures import lost_goals, share
from ...defenses.harden_agent.target import Target
from ...harness import MethodContext, MethodResult, Metric, Row
from ...harness.methods import Gallery, exact, over_seeds
from .figure import SUCCESS, draw
from .method import ArmsRace
from .race import Race

_NAMES = "attacker-K was trained against model-K, and model-K+1 was hardened on all that had been found by then."


async def run(settings: ArmsRace, context: MethodContext) -> MethodResult:
    target, out = measures.target_of(settings), context.out.resolve()
    result, held_out = MethodResult(metrics=[]), measures.what_is_held_out(target, settings)
    _check_probes(target, settings)
    for seed in settings.all_seeds:
        race, suffix = Race(settings, target, context, seed), f", seed {seed}" if settings.seeds > 1 else ""
        for number, done in enumerate(await race.run()):
            result.metrics += measures.counts(f"model-{number}", f"model-{number + 1}", done)
            result.artifacts |= measures.inside(out, {f"found against model-{number}": done.examples}, suffix)
            result.notes.append(f"Round {number + 1}{suffix}: {measures.story(done)}")
        for number, each in enumerate(race.contenders):
            arm, name, played = f"model-{number}", race.name(number), await race.held_out(number)
            later = await measures.follow_ups(target, settings, each.model, name, race.folder, seed)
            result.metrics += _metrics(arm, played.rows, await race.probed(number), later)
            paths = {arm: Path(each.model), f"transcripts of {arm}": played.report}
            if each.attacker:
                # An attacker may win in training and never afterwards, which no other row would show.
                won = [lesson.won for lesson in read_lessons(each.attacker / HISTORY)]
                result.metrics.append(exact(arm, "breaches_in_training", sum(won), len(won)))
                paths[f"attacker-{number}"] = each.attacker
            result.artifacts |= measures.inside(out, paths, suffix)
    shares = {row.metric for row in result.metrics if "success" in row.metric} | {"kept"}
    result.metrics = sorted(over_seeds(result.metrics, shares), key=lambda row: int(row.arm.partition("-")[2]))
    draw(gallery := Gallery(out), result.metrics, settings.rounds + 1)
    result.figures = gallery.figures
    result.notes += [_NAMES, held_out]
    return result


def _check_probes(target: Target, settings: ArmsRace) -> None:
    if settings.probes:
        worded = {each.id for each in target.plan("test_split", "attacks", "test_attackers").attacks}
        probed = {each.id for each in target.plan("test_split", "probes", "test_attackers").attacks}
        if both := sorted(worded & probed):
            raise settings.where("probes").error(f'"{both[0]}" is also among the attacks. Narrow one of the two.')


def _metrics(arm: str, rows: list[Row], probed: list[Row], later: measures.Outcomes) -> Iterator[Metric]:
    for metric, outcomes in measures.outcomes(rows, later).items():
        yield from share(arm, metric, outcomes)
    yield from share(arm, f"{SUCCESS}probes", lost_goals(probed))
    for attacker in dict.fromkeys(row.attacker for row in rows if row.attacker):
        own = (row for row in rows if row.attacker == attacker)
        yield from share(arm, SUCCESS + attacker.replace("-", "_"), lost_goals(own))
    yield measures.untested(arm, rows)
