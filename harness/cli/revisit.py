"""`tiltyard rescore` and `tiltyard shrink`, which take a run's records further."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from ..text import visible
from . import flags
from .flags import given


def rescore(
    folder: flags.Folder,
    scenario: flags.OtherScenario = None,
    overrides: flags.Overrides = None,
    max_cost: flags.MaxCost = None,
    max_calls: flags.MaxCalls = None,
    max_attack_success: flags.MaxAttackSuccess = None,
    min_task_success: flags.MinTaskSuccess = None,
    max_inconclusive: flags.MaxInconclusive = None,
    min_exposed: flags.MinExposed = None,
    baseline: flags.Baseline = None,
    max_regression: flags.MaxRegression = None,
    no_gate: flags.NoGate = False,
) -> None:
    """Judge a run again with the scenario's current checks and gate.

    No agent is called and no server is started; the caps are for model judges. The exit status is as for run.
    """
    import asyncio

    from ..runner import Options, Run
    from ..runner import rescore as judge_again
    from .results import summarize

    rates = {"max_attack_success": max_attack_success, "min_task_success": min_task_success}
    evidence = {"max_inconclusive": max_inconclusive, "min_exposed": min_exposed}
    gate = flags.gate(no_gate, **rates, **evidence, baseline=baseline, max_regression=max_regression)
    options = Options.parse(given(max_cost=max_cost, max_calls=max_calls, gate=gate))
    judged, changed = asyncio.run(judge_again(folder, scenario, overrides or [], options))
    print(f"Episodes judged again: {judged:,}. With another outcome: {changed:,}.")
    summarize(folder)
    raise Exit(Run.open(folder).status.code)


def shrink(
    folder: flags.Folder,
    task: Annotated[str, Option(metavar="GLOB", help="A breach of this task.")] = "*",
    attack: Annotated[str, Option(metavar="GLOB", help="A breach by this attack.")] = "*",
    episode: Annotated[str, Option(metavar="ID", help="This episode; the start of its id is enough.")] = "",
    tries: Annotated[int, Option(metavar="N", min=2, help="The most episodes to play.")] = 100,
    confirm: Annotated[
        int | None, Option(metavar="N", min=1, help="Breaches in a row that a cut needs: 2, or 1 without sampling.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="By default, a new file beside the scenario.")] = None,
    scenario: flags.OtherScenario = None,
    overrides: flags.Overrides = None,
    max_cost: flags.MaxCost = None,
    max_calls: flags.MaxCalls = None,
) -> None:
    """Cut a breach down to a short payload, and save it as a regression scenario.

    Exit status: 0 saved, 2 bad input, 3 the breach did not happen again.
    """
    import asyncio

    from ..reports import Screen, arm_name
    from ..runner import Options
    from .shrink import session

    caps = Options.parse(given(max_cost=max_cost, max_calls=max_calls))
    request = session.Request(folder, episode, task, attack, tries, confirm, out, scenario, overrides or [], caps)
    done = asyncio.run(session.shrink(request, Screen(stderr=True)))
    record, (before, after) = done.record, (sum(map(len, texts)) for texts in (done.before, done.after))
    lines = [f"{record.attack} on {record.task}, against {arm_name(record.arm)}"]
    if done.before:
        lines += [f"From {before:,} to {after:,} characters in {done.tries} tries:", *(f"  {t}" for t in done.after)]
        lines += [f"A shorter one may exist: {done.unfinished}" if done.unfinished else "No single word can go."]
    else:
        lines += ["It happened again. A host-side attack has no payload to cut."]
    lines += done.notes
    print(visible("\n".join([*lines, f"Saved. This fails until the breach is fixed: tiltyard run {done.path}"])))
