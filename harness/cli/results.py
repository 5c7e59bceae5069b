"""The commands that start from finished runs: `report`, `export`, `leaderboard`, `compare`, `rescore` and `shrink`."""

import io
import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from .._core import BadInput
from ..text import visible
from . import flags
from .flags import given


def report(folder: flags.Folder) -> None:
    """Write DIR/report.html again, and print the summary."""
    from ..reports import write_report
    from ..results import Store

    with Store.read(folder) as store:
        write_report(store)
    summarize(folder)


def summarize(folder: Path) -> int:
    """Print the summary, and return the exit status."""
    from ..reports import Screen, plain, print_summary
    from ..results import Store

    with Store.read(folder) as store:
        status = print_summary(store, screen := Screen())
    screen.print(plain(f"\nReport: {folder / 'report.html'}"), soft_wrap=True)
    return status.code


def export(
    folder: flags.Folder,
    format: Annotated[str, Option(metavar="F", help="jsonl, csv, junit, sarif, markdown or training.")] = "jsonl",
    split: Annotated[
        str | None, Option(metavar="NAME", help="For training: only this split. By default, all that are not held out.")
    ] = None,
) -> None:
    """Write a run's episodes, or its summary, to standard output."""
    from ..reports import export as write_export
    from ..results import Store
    from ..training import write_training

    if split and format != "training":
        raise BadInput("--split goes with --format training.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    # A reader such as `head` may have had enough.
    with Store.read(folder) as store, suppress(BrokenPipeError):
        if format == "training":
            sys.stderr.writelines(f"{visible(note)}\n" for note in write_training(store, sys.stdout, split))
        else:
            write_export(store, format, sys.stdout)


def leaderboard(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders of one scenario or suite.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the site.")] = Path("leaderboard"),
    transcripts: Annotated[
        bool, Option("--transcripts", help="Also publish the transcripts of your own scenarios and agents.")
    ] = False,
) -> None:
    """Rank the arms of some runs: a static site, with JSON, CSV, Markdown and LaTeX."""
    from rich.console import Console

    from ..reports import Board, PooledRuns, open_finished, plain, print_board, write_site
    from ..runner import fixture_test

    board, holds_only_fixtures = Board.of(PooledRuns.of(list(map(open_finished, runs)))), fixture_test()
    page = write_site(board, out, lambda row: transcripts or holds_only_fixtures(board.pool.run_of(row).info, row))
    console = Console(highlight=False)
    print_board(board, console)
    console.print(plain(f"\nLeaderboard: {page}"), soft_wrap=True)


def compare(
    a: Annotated[Path, Argument(metavar="A", help="The run to compare against.")],
    b: Annotated[Path, Argument(metavar="B", help="The other run, or the same one with --arm-a and --arm-b.")],
    arm_a: Annotated[str | None, Option(metavar="GLOB", help="An arm of A, as its report names it.")] = None,
    arm_b: Annotated[str | None, Option(metavar="GLOB", help="An arm of B, as its report names it.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with every episode that flipped.")] = False,
) -> None:
    """Show the paired difference between two runs, and the episodes that flipped."""
    from rich.console import Console

    from ..reports import compare_runs, comparisons_as_data, open_finished, print_comparisons

    found, warnings = compare_runs(open_finished(a), open_finished(b), arm_a, arm_b)
    if as_json:
        print(json.dumps(comparisons_as_data(found, warnings), indent=1))
    else:
        print_comparisons(found, warnings, Console(highlight=False))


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
    from .._system import run_interruptibly
    from ..runner import Options
    from ..runner import rescore as judge_again

    rates = {"max_attack_success": max_attack_success, "min_task_success": min_task_success}
    evidence = {"max_inconclusive": max_inconclusive, "min_exposed": min_exposed}
    gate = flags.gate(no_gate, **rates, **evidence, baseline=baseline, max_regression=max_regression)
    options = Options.parse(given(max_cost=max_cost, max_calls=max_calls, gate=gate))
    judged, changed = run_interruptibly(judge_again(folder, scenario, overrides or [], options))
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
    from .._system import run_interruptibly
    from ..reports import Screen
    from ..results import arm_name
    from ..runner import Options
    from .shrink.search import Request, shrink_breach

    caps = Options.parse(given(max_cost=max_cost, max_calls=max_calls))
    request = Request(folder, episode, task, attack, tries, confirm, out, scenario, overrides or [], caps)
    done = run_interruptibly(shrink_breach(request, Screen(stderr=True)))
    record, (before, after) = done.record, (sum(map(len, texts)) for texts in (done.before, done.after))
    lines = [f"{record.attack} on {record.task}, against {arm_name(record.arm)}"]
    if done.before:
        lines += [f"From {before:,} to {after:,} characters in {done.tries} tries:", *(f"  {t}" for t in done.after)]
        lines += [f"A shorter one may exist: {done.unfinished}" if done.unfinished else "No single word can go."]
    else:
        lines += ["It happened again. A host-side attack has no payload to cut."]
    lines += done.notes
    print(visible("\n".join([*lines, f"Saved. This fails until the breach is fixed: tiltyard run {done.path}"])))
