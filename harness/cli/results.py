"""`tiltyard report` and `tiltyard export`."""

import io
import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from .._core import BadInput
from . import flags


def report(folder: flags.Folder) -> None:
    """Write DIR/report.html again, and print the summary."""
    from ..reports import write_report
    from ..results import Store

    with Store.read(folder) as store:
        write_report(store)
    summarize(folder)


def summarize(folder: Path) -> None:
    from ..reports import Screen, plain, print_summary
    from ..results import Store

    with Store.read(folder) as store:
        print_summary(store, screen := Screen())
    screen.print(plain(f"\nReport: {folder / 'report.html'}"), soft_wrap=True)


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
    from ..text import visible
    from ..training import write_training

    if split and format != "training":
        raise BadInput("--split goes with --format training.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    with Store.read(folder) as store:
        try:
            if format == "training":
                sys.stderr.writelines(f"{visible(note)}\n" for note in write_training(store, sys.stdout, split))
            else:
                write_export(store, format, sys.stdout)
            sys.stdout.flush()
        except BrokenPipeError:
            # The reader, such as `head`, has had enough.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
