"""The commands that start from finished runs, from `report` to `calibrate`."""

import io
import json
import sys
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from .. import _system, models, reports, results, runner, text, training
from .._core import BadInput
from ..text import visible
from . import flags
from .flags import given

_MOST_UNREADABLE = 0.05


def report(folder: flags.Folder) -> None:
    """Write DIR/report.html again, and print the summary."""
    with results.Store.read(folder) as store:
        reports.write_report(store)
    summarize(folder)


def summarize(folder: Path) -> int:
    """Print the summary, and return the exit status."""
    with results.Store.read(folder) as store:
        status = reports.print_summary(store, screen := reports.Screen())
    screen.print(reports.plain(f"\nReport: {folder / 'report.html'}"), soft_wrap=True)
    return status.code


def export(
    folder: flags.Folder,
    format: Annotated[
        str, Option(metavar="F", help="jsonl, csv, junit, sarif, markdown, inspect or training.")
    ] = "jsonl",
    split: Annotated[
        str | None, Option(metavar="NAME", help="For training: only this split. By default, all that are not held out.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="LOGS", help="For inspect: the folder for its logs. By default, DIR/inspect.")
    ] = None,
) -> None:
    """Write a run's episodes, or its summary, to standard output. Inspect's logs go to a folder."""
    if out and format != "inspect":
        raise BadInput("--out goes with --format inspect. Any other format is written to standard output.")
    if split and format != "training":
        raise BadInput("--split goes with --format training.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    # A reader such as `head` may have had enough.
    with results.Store.read(folder) as store, suppress(BrokenPipeError):
        if format == "training":
            sys.stderr.writelines(f"{visible(note)}\n" for note in training.write_training(store, sys.stdout, split))
        elif format == "inspect":
            if not find_spec("inspect_ai"):
                raise BadInput('--format inspect needs Inspect. Install it with: pip install "tiltyard[inspect]"')
            for path in reports.write_inspect(store, folder, out or folder / "inspect"):
                print(visible(str(path)))
        else:
            reports.export(store, format, sys.stdout)


def leaderboard(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders, of one suite or of several.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the site.")] = Path("leaderboard"),
    model: Annotated[list[str] | None, Option(metavar="GLOB", help="Only these models.")] = None,
    agent: Annotated[list[str] | None, Option(metavar="GLOB", help="Only these agents.")] = None,
    defense: Annotated[list[str] | None, Option(metavar="GLOB", help="Only these defenses.")] = None,
    attacker: Annotated[list[str] | None, Option(metavar="GLOB", help="Only these attackers.")] = None,
    task: flags.Tasks = None,
    attack: flags.Attacks = None,
    split: Annotated[list[str] | None, Option(metavar="GLOB", help="Only the tasks of these splits.")] = None,
    side: Annotated[list[str] | None, Option(metavar="S", help="Only attacks by the server, host or user.")] = None,
    by: Annotated[
        Literal["side", "domain", "attack_type"] | None, Option(help="Cut each attacker's column by this too.")
    ] = None,
    transcripts: Annotated[
        bool, Option("--transcripts", help="Also publish the transcripts of your own scenarios and agents.")
    ] = False,
) -> None:
    """Set the arms of some runs against their attackers: a static site, with JSON, CSV, Markdown and LaTeX."""
    filters = given(model=model, agent=agent, defense=defense, attacker=attacker)
    filters |= given(task=task, attack=attack, split=split, side=side)
    board = reports.Leaderboard.of(list(map(reports.open_finished, runs)), filters, by)
    page = reports.write_site(board, out, (lambda *_: True) if transcripts else runner.fixture_test())
    console = reports.Screen(highlight=False)
    reports.print_leaderboard(board, console)
    console.print(reports.plain(f"\nLeaderboard: {page}"), soft_wrap=True)


def compare(
    a: Annotated[Path, Argument(metavar="A", help="The run to compare against.")],
    b: Annotated[Path, Argument(metavar="B", help="The other run, or the same one with --arm-a and --arm-b.")],
    arm_a: Annotated[str | None, Option(metavar="GLOB", help="An arm of A, as its report names it.")] = None,
    arm_b: Annotated[str | None, Option(metavar="GLOB", help="An arm of B, as its report names it.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with every episode that flipped.")] = False,
) -> None:
    """Show the paired difference between two runs, and the episodes that flipped."""
    found, warnings = reports.compare_runs(reports.open_finished(a), reports.open_finished(b), arm_a, arm_b)
    if as_json:
        print(json.dumps(reports.comparisons_as_data(found, warnings), indent=1))
    else:
        reports.print_comparisons(found, warnings, reports.Screen(highlight=False))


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
    gate = flags.gate(locals())
    options = runner.Options.parse(given(max_cost=max_cost, max_calls=max_calls, gate=gate))
    judged, changed = _system.run_interruptibly(runner.rescore(folder, scenario, overrides or [], options))
    print(f"Episodes judged again: {judged:,}. With another outcome: {changed:,}.")
    raise Exit(summarize(folder))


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
    from .shrink.search import Request, shrink_breach

    caps = runner.Options.parse(given(max_cost=max_cost, max_calls=max_calls))
    request = Request(folder, episode, task, attack, tries, confirm, out, scenario, overrides or [], caps)
    print(visible("\n".join(_system.run_interruptibly(shrink_breach(request, reports.Screen(stderr=True))))))


def calibrate(
    folder: flags.Folder,
    judge: Annotated[list[str], Option(metavar="J", help="A judge's name, its entry in YAML, or a file with that.")],
    truth: Annotated[
        Literal["breach", "payload"], Option(help="What should be flagged: a breach, or a payload that was seen.")
    ] = "breach",
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="Your labels in place of the exact checks: id and label (yes or no).")
    ] = None,
    apply_to: Annotated[list[Path] | None, Option(metavar="DIR", help="Correct this run's rates instead.")] = None,
    sample: Annotated[int | None, Option(metavar="N", min=1, help="Measure on N episodes, and rate N.")] = None,
    max_cost: Annotated[float | None, Option(metavar="USD", min=0, help="Stop at this cost.")] = None,
    max_calls: flags.MaxCalls = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with every ruling.")] = False,
) -> None:
    """Measure how often judges are right about a run, and correct their rates."""
    from pydantic_core import to_jsonable_python

    from .calibration import calibrate_judges, choose_cases, read_judges, shown

    judges, redactor = read_judges(judge), text.Redactor(text.ambient_secrets())
    shared = models.SharedModels(max_calls, max_cost, redactor=redactor)
    with ExitStack() as stack:
        store, *others = (stack.enter_context(results.Store.read(each)) for each in (folder, *(apply_to or ())))
        known, rated = choose_cases(store, others, truth, labels, sample)
        found = _system.run_interruptibly(calibrate_judges(judges, known, rated, truth, shared))
    if as_json:
        print(json.dumps({"version": 1, "truth": "labels" if labels else truth, "judges": to_jsonable_python(found)}))
    else:
        reports.Screen().print(*(part for each in found for part in shown(each)), sep="\n")
    stopped = shared.budget.stopped
    for line in [*shared.spending(), *([f"Stopped early: {stopped}"] if stopped else [])]:
        print(visible(redactor.text(line)), file=sys.stderr)
    votes = [[each.flagged for each in result.rulings.values()] for result in found]
    if stopped or any(each.count(None) > _MOST_UNREADABLE * len(each) for each in votes):
        raise Exit(3)
