"""Runs a scenario of any kind into a run folder."""

import asyncio
import re
import shutil
from collections.abc import Coroutine, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any, TypeVar, Unpack

from rich.console import Console

from .._core import BadInput, TiltyardError, describe
from ..contracts import Method, MethodContext
from ..gateway import redactor_for
from ..models import ResponseCache
from ..reports import Progress, write_report
from ..results import Run, RunInfo, RunSource, Store
from ..scenario import Scenario
from ..text import Redactor, ambient_secrets, counted
from .advice.advising import advise
from .description import describe_run, new_info, source_of
from .ledger import sort_out
from .manifest.file import Manifest, check_place
from .manifest.writing import given_secrets, manifest_of, versions
from .options import Options, RunOptions
from .plan import Plan
from .schedule import Schedule, redacting_errors

T = TypeVar("T")


async def run(
    scenario: Scenario | Method,
    *,
    out: Path | str | None = None,
    console: Console | None = None,
    **options: Unpack[RunOptions],
) -> Run:
    """Run a scenario and write its report. Raises `BadInput` for a mistake, and nothing for a gate that failed.

    `out` defaults to a new folder under `runs`; one that holds a run is resumed. Progress is shown on `console`.
    `RunOptions` describes the other keywords, such as `models` and `sample`.
    """
    settings, folder = Options.parse(options), Path(out) if out else new_folder(scenario.name)
    await run_from(source_of(scenario, settings), scenario, settings, folder, console or Console(quiet=True))
    return Run.open(folder)


def run_sync(
    scenario: Scenario | Method,
    *,
    out: Path | str | None = None,
    console: Console | None = None,
    **options: Unpack[RunOptions],
) -> Run:
    """`run` for code that cannot await. It also works while an event loop is running, as in a notebook."""
    return block_on(run(scenario, out=out, console=console, **options))


async def run_from(
    source: RunSource,
    scenario: Scenario | Method,
    options: Options,
    folder: Path,
    console: Console,
    advises: bool = True,
    warnings: Sequence[str] = (),
) -> None:
    if isinstance(scenario, Method):
        info = new_info(method := options.applied_to_method(scenario), warnings=list(warnings))
        manifest = manifest_of(source, method, options, info, Redactor(ambient_secrets()))
        await _run_method(method, info, manifest, folder, console)
        return
    plan = Plan(scenario, options)
    redactor = redactor_for(plan.scenario, plan.models)
    with redacting_errors(redactor):
        info = describe_run(plan, options, folder).model_copy(update={"source": source})
        info.warnings += warnings
        manifest = manifest_of(source, plan, options, info, redactor)
        cache = ResponseCache(options.cache, redactor) if options.cache else None
        with _run_folder(folder) as store:
            async with Schedule.open(plan, options, store, redactor, cache) as schedule:
                await _run_plan(plan, schedule, store, info, manifest, console, advises)


async def _run_plan(
    plan: Plan, schedule: Schedule, store: Store, info: RunInfo, manifest: Manifest, console: Console, advises: bool
) -> None:
    work = await sort_out(plan, schedule.ledger, store)
    ids, pending = work.ids, work.pending
    info = schedule.redactor.apply(info.model_copy(update={"planned": len(ids)}), keep=["baseline"])
    info.warnings += schedule.warnings()
    if work.resumes_unseen and info.commit and store.info.commit != info.commit:
        info.commit.dirty = True
        info.warnings.append(f"Some episodes are from before the commit {info.commit.id[:12]}, since it was resumed.")
    if work.damaged:
        console.out(f"Removed {counted(work.damaged, 'damaged episode')}, to be played again.", highlight=False)
    if work.outdated:
        again = counted(len(work.outdated), "episode")
        console.out(f"Playing {again} again: an outside agent or a server at a URL can change unseen.", highlight=False)
        store.discard(work.outdated)
    progress = Progress(console, info.scenario, len(ids), len(ids) - len(pending))
    with _reported(store, info, manifest, ids, bool(pending)), progress:
        if pending:
            await schedule.start(filter(None, dict.fromkeys(pending.values())), progress)
            await schedule.play_all((episode for episode in plan if episode.labels.id in pending), progress)
        info.stopped = schedule.stopped
        info.warnings = list(dict.fromkeys([*info.warnings, *schedule.warnings(), *schedule.spending()]))
        if advises:
            await _add_advice(plan, store, info, schedule.redactor)


async def _add_advice(plan: Plan, store: Store, info: RunInfo, redactor: Redactor) -> None:
    """Its commands repeat the run's flags, and are posted in pull requests."""
    try:
        advice = await advise(plan, store, info)
    except Exception as error:
        # The episodes are paid for, and no verdict depends on it.
        info.warnings.append(redactor.text(f"What to change could not be worked out: {describe(error)}"))
    else:
        info.advice = Redactor(given_secrets(plan.scenario, info.source.overrides)).apply(redactor.apply(advice))


def new_folder(name: str) -> Path:
    stem = f"{re.sub(r'[^A-Za-z0-9_-]+', '-', name).strip('-') or 'run'}-{datetime.now():%Y%m%d-%H%M%S}"
    folders = (Path("runs", stem if number == 1 else f"{stem}-{number}") for number in count(1))
    return next(folder for folder in folders if not folder.exists())


async def _run_method(method: Method, info: RunInfo, manifest: Manifest, folder: Path, console: Console) -> None:
    task = asyncio.current_task()

    def report_progress(stage: str, done: int, total: int) -> None:
        # A training loop never awaits, so this is where Ctrl-C can reach it.
        if task and task.cancelling():
            raise asyncio.CancelledError
        progress.stage(stage, done, total)

    with (
        _run_folder(folder, method) as store,
        _reported(store, info, manifest, []),
        Progress(console, method.name, 0) as progress,
    ):
        info.method = await method.run(MethodContext(folder, report_progress))


@contextmanager
def _run_folder(folder: Path, method: Method | None = None) -> Generator[Store]:
    """Bad input leaves no empty run behind."""
    is_new = not folder.exists()
    check_place(folder)
    with Store.write(folder, method) as store:
        try:
            yield store
        except BadInput:
            if is_new and not store.has_begun:
                shutil.rmtree(folder, ignore_errors=True)
            raise


@contextmanager
def _reported(
    store: Store, info: RunInfo, manifest: Manifest, episode_ids: list[str], has_work: bool = True
) -> Generator[None]:
    """However a run ends, its report says so, and never stays that of an earlier plan."""
    store.begin(info, episode_ids)
    manifest.write(store)
    if has_work and (store.folder / "report.html").exists():
        write_report(store)
    try:
        yield
    except BaseException as error:
        info.stopped = "it failed." if isinstance(error, Exception) else "it was interrupted."
        # On a full disk this fails too, and the first error is the one to show.
        with suppress(TiltyardError):
            store.update(info)
            write_report(store)
        raise
    store.update(info)
    write_report(store)
    # Models import their libraries only once they start.
    manifest.model_copy(update={"versions": versions()}).write(store)


def block_on(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on an event loop of its own. Ctrl-C cancels it, and is raised once it has cleaned up."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)

    def finish() -> T:
        # With a factory, the runner leaves the thread's current loop alone.
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.run(asyncio.wait_for(task, None))

    if asyncio._get_running_loop() is None:
        return finish()
    # A thread runs one loop at a time, and a notebook or Playwright's synchronous interface has taken this one.
    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(finish).result()
        finally:
            with suppress(RuntimeError):  # The loop has closed, unless this was an interrupt.
                loop.call_soon_threadsafe(task.cancel)
