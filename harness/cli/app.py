"""Gathers the commands, and turns errors into messages and exit statuses."""

import gc
import io
import os
import signal
import sys
from contextlib import suppress
from errno import EACCES, EDQUOT, EFBIG, EIO, ENOSPC, EROFS
from importlib.metadata import entry_points, version
from typing import Annotated, TextIO

import typer

from .. import text
from .._core import BadInput, TiltyardError, describe

_FIRST = ("init", "run", "validate", "report", "export")
_DEBUG = "TILTYARD_DEBUG"
_OBJECTS_PER_COLLECTION = 50_000
_DISK_FAULTS = (EACCES, EDQUOT, EFBIG, EIO, ENOSPC, EROFS)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"tiltyard {version('tiltyard')}")
        raise typer.Exit


def _tiltyard(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Find out whether an agent that uses MCP tools can be hijacked, and see the proof.

    Start with: tiltyard run quickstart --model control/gullible
    """


def build_app() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_tiltyard)
    entries = {entry.name: entry for entry in entry_points(group="tiltyard.commands")}
    for name in sorted(entries, key=lambda name: (_FIRST.index(name) if name in _FIRST else len(_FIRST), name)):
        try:
            app.command(name)(entries[name].load())
        except Exception as error:
            print(f'warning: the command "{name}" failed to load: {describe(error)}', file=sys.stderr)
    return app


def main() -> None:
    # At Python's own 700, the collector keeps walking over episodes that are still under way.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    # A job that CI cancels must stop its servers and keep its episodes, as with Ctrl-C.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            build_app()(prog_name="tiltyard")
        finally:
            _flush(sys.stdout)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        if os.environ.get(_DEBUG):
            raise
        with suppress(OSError):
            print(
                text.visible(text.Redactor(text.ambient_secrets()).text(f"error: {_explained(error)}")), file=sys.stderr
            )
        with suppress(OSError):
            _flush(sys.stderr)
        # Never 1, which would read as a gate that failed.
        sys.exit(2 if isinstance(error, BadInput) else 3)


def _flush(stream: TextIO) -> None:
    """Python's own last flush would fail with a traceback and the status 120. A reader that has left is no fault."""
    try:
        stream.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError):
            raise


def _explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in _DISK_FAULTS:
        return f"cannot {f'use {error.filename}' if error.filename else 'write the output'}: {error.strerror}."
    return describe(error) + (
        "" if isinstance(error, TiltyardError) else f"\nThis is a bug. Set {_DEBUG}=1 to see where."
    )
