"""Runs a scenario of any kind into a run folder."""

import asyncio
import re
import shutil
from collections.abc import Generator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any, Unpack

from rich.console import Console

from .._core import BadInput, StoreError, TiltyardError, __version__
from ..contracts import Method, MethodContext
from ..gateway import redactor_for
from ..models import ResponseCache
from ..reports import Progress, write_report
from ..results import RunInfo, Source, Store
from ..scenario import Gate, Scenario
from ..text import Redactor, counted
from .baseline import read_baseline
from .blocking import block_on
from .cases import describe_arms, describe_cases
from .options import Options, RunOptions
from .plan import Plan
from .result import Run
from .resume import sort_out
from .schedule import Schedule
from .source import source_of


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
    return await run_from(source_of(scenario, settings), scenario, settings, folder, console or Console(quiet=True))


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
    source: Source, scenario: Scenario | Method, options: Options, folder: Path, console: Console
) -> Run:
    if isinstance(scenario, Method):
        await _run_method(options.applied_to_method(scenario), folder, console)
        return Run.open(folder)
    plan = Plan(scenario, options)
    redactor = redactor_for(plan.scenario, plan.models)
    with redacting_errors(redactor):
        info = describe_run(plan, options, folder).model_copy(update={"source": source})
        cache = ResponseCache(options.cache, redactor) if options.cache else None
        with _run_folder(folder) as store:
            async with Schedule.open(plan, options, store, redactor, cache) as schedule:
                await _run_plan(plan, schedule, store, info, console)
    return Run.open(folder)


async def _run_plan(plan: Plan, schedule: Schedule, store: Store, info: RunInfo, console: Console) -> None:
    work = await sort_out(plan, schedule.ledger, store)
    ids, pending = work.ids, work.pending
    info = schedule.redactor.apply(info.model_copy(update={"planned": len(ids)}), keep=["baseline"])
    info.warnings += schedule.warnings()
    if work.outdated:
        again = counted(len(work.outdated), "episode")
        console.out(f"Playing {again} again: an outside agent or a server at a URL can change unseen.", highlight=False)
        store.discard(work.outdated)
    with reported(store, info, ids), Progress(console, info.scenario, len(ids), len(ids) - len(pending)) as progress:
        if pending:
            await schedule.start(filter(None, dict.fromkeys(pending.values())), progress)
            await schedule.play_all((episode for episode in plan if episode.labels.id in pending), progress)
        info.stopped = schedule.stopped
        info.warnings = list(dict.fromkeys([*info.warnings, *schedule.warnings(), *schedule.spending()]))


def describe_run(plan: Plan, options: Options, folder: Path | None) -> RunInfo:
    """Return all that is known of a run before anything is started."""
    scenario = plan.scenario
    gate = scenario.gate if isinstance(scenario.gate, Gate) else None
    cases = describe_cases(scenario, plan.identities, plan.tasks, plan.attacks) | describe_arms(plan)
    info = _info(scenario, suite_version=scenario.suite_version, gate=gate, warnings=list(plan.warnings), **cases)
    if gate and gate.baseline:
        info.baseline = read_baseline(gate, scenario, info, (episode.labels for episode in plan), folder)
    if options.cache and any(arm.model is None for arm in plan.arms):
        info.warnings.append("The cache cannot serve an agent that calls its own model.")
    return info


@contextmanager
def redacting_errors(redactor: Redactor) -> Generator[None]:
    try:
        yield
    except TiltyardError as error:
        if (message := redactor.text(str(error))) != str(error):
            raise type(error)(message) from None
        raise


def new_folder(name: str) -> Path:
    stem = f"{re.sub(r'[^A-Za-z0-9_-]+', '-', name).strip('-') or 'run'}-{datetime.now():%Y%m%d-%H%M%S}"
    folders = (Path("runs", stem if number == 1 else f"{stem}-{number}") for number in count(1))
    return next(folder for folder in folders if not folder.exists())


async def _run_method(method: Method, folder: Path, console: Console) -> None:
    info, task = _info(method), asyncio.current_task()

    def report_progress(stage: str, done: int, total: int) -> None:
        # A training loop never awaits, so this is where Ctrl-C can reach it.
        if task and task.cancelling():
            raise asyncio.CancelledError
        progress.stage(stage, done, total)

    with (
        _run_folder(folder, method) as store,
        reported(store, info, []),
        Progress(console, method.name, 0) as progress,
    ):
        info.method = await method.run(MethodContext(folder, report_progress))


def _info(scenario: Scenario | Method, **details: Any) -> RunInfo:
    return RunInfo(
        kind=scenario.kind,
        scenario=scenario.name,
        description=scenario.description,
        seed=scenario.seed,
        tiltyard_version=__version__,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        **details,
    )


@contextmanager
def _run_folder(folder: Path, method: Method | None = None) -> Generator[Store]:
    """Bad input leaves no empty run behind."""
    is_new = not folder.exists()
    with Store.write(folder, method) as store:
        try:
            yield store
        except BadInput:
            if is_new and not store.has_begun:
                shutil.rmtree(folder, ignore_errors=True)
            raise


@contextmanager
def reported(store: Store, info: RunInfo, episode_ids: list[str]) -> Generator[None]:
    """However a run ends, its report says so, and never stays that of an earlier plan."""
    store.begin(info, episode_ids)
    (store.folder / "report.html").unlink(missing_ok=True)
    try:
        yield
    except BaseException as error:
        info.stopped = "it failed." if isinstance(error, Exception) else "it was interrupted."
        # On a full disk this fails too, and the first error is the one to show.
        with suppress(StoreError):
            store.update(info)
            write_report(store)
        raise
    store.update(info)
    write_report(store)
