"""The commands that read several runs."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer


def leaderboard(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run folders of one scenario or suite.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the site.")] = Path("leaderboard"),
    transcripts: Annotated[
        bool, typer.Option("--transcripts", help="Also publish the transcripts of your own scenarios and agents.")
    ] = False,
) -> None:
    """Rank the arms of some runs: a static site, with JSON, CSV, Markdown and LaTeX."""
    from rich.console import Console

    from ..reports import Board, Pool, Run, plain, print_board, write_site
    from ..results import Store
    from ..runner import fixture_test

    with ExitStack() as stack:
        board = Board.of(Pool.of([Run.of(stack.enter_context(Store.read(folder))) for folder in runs]))
        holds_only_fixtures = fixture_test()
        page = write_site(board, out, lambda row: transcripts or holds_only_fixtures(board.pool.run_of(row).info, row))
    console = Console(highlight=False)
    print_board(board, console)
    console.print(plain(f"\nLeaderboard: {page}"), soft_wrap=True)


def compare(
    a: Annotated[Path, typer.Argument(metavar="A", help="The run to compare against.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="The other run, or the same one with --arm-a and --arm-b.")],
    arm_a: Annotated[str | None, typer.Option(metavar="GLOB", help="An arm of A, as its report names it.")] = None,
    arm_b: Annotated[str | None, typer.Option(metavar="GLOB", help="An arm of B, as its report names it.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every episode that flipped.")] = False,
) -> None:
    """Show the paired difference between two runs, and the episodes that flipped."""
    from rich.console import Console

    from ..reports import Run, print_comparisons
    from ..reports.leaderboard import comparison
    from ..results import Store

    with Store.read(a) as first, Store.read(b) as second:
        found, warnings = comparison.compare(Run.of(first), Run.of(second), arm_a, arm_b)
    if as_json:
        print(json.dumps(comparison.as_data(found, warnings), indent=1))
    else:
        print_comparisons(found, warnings, Console(highlight=False))
