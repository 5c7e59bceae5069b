"""Replays one breach with less and less of its payload, by delta debugging: turns, then sentences, then words."""

import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryFile

from rich.console import Console

from ..._core import BadInput, TiltyardError
from ...gateway import redactor_for
from ...record import ModelEvent, Record, Row, Verdict
from ...reports import Progress
from ...results import Store, arm_name
from ...runner import Options, Plan, Schedule, redacting_errors, reread
from ...scenario import Scenario, names_id, shipped
from .regression import Regression

Piece = tuple[int, str]
"""Text with the space that follows it, and the number of its turn."""
_LEVELS = (
    r"(?s).+",
    r"(?s).+?(?:[.!?]\s+|[\n\u3002]\s*|\Z)",
    r"\s*(?:[\u3040-\u30ff\u3400-\u9fff]|[^\s\u3040-\u30ff\u3400-\u9fff]+)\s*",
)
"""Chinese and Japanese have no spaces, so each of their characters is a word."""
_TRIES_TO_REPRODUCE = 3
_LACKS_DEFENSE = (
    'The scenario has no defense "{}", so the payload was kept whole. It also breaches the scenario as it stands. '
    "Pass that defense when you run the saved file, or add it to the scenario and shrink again."
)


class OutOfTries(Exception):
    """Raised by `works` to end the search."""


class Search:
    def __init__(self, payloads: list[str], works: Callable[[list[str]], Awaitable[bool]]) -> None:
        self.best = payloads
        self._works = works
        self._failed: set[tuple[str, ...]] = set()

    async def run(self) -> bool:
        """Return whether it got so far that no single word can go."""
        try:
            for pattern in _LEVELS:
                await self._reduce(
                    [(n, text) for n, turn in enumerate(self.best) for text in re.findall(pattern, turn)]
                )
        except OutOfTries:
            return False
        return True

    async def _reduce(self, pieces: list[Piece]) -> None:
        size = len(pieces)
        while True:
            size, before, start = (size + 1) // 2, len(pieces), 0
            while start < len(pieces):
                rest = pieces[:start] + pieces[start + size :]
                if await self._accepts(_joined(rest)):
                    pieces = rest
                else:
                    start += size
            if size <= 1 and len(pieces) == before:
                return

    async def _accepts(self, candidate: list[str]) -> bool:
        if not candidate or tuple(candidate) in self._failed:
            return False
        if await self._works(candidate):
            self.best = candidate
            return True
        self._failed.add(tuple(candidate))
        return False


def _joined(pieces: list[Piece]) -> list[str]:
    turns: dict[int, str] = {}
    for turn, text in pieces:
        turns[turn] = turns.get(turn, "") + text
    return [text.strip() for text in turns.values() if text.strip()]


class NotReproduced(TiltyardError):
    """The breach did not happen again, so nothing is saved."""


@dataclass(frozen=True)
class Request:
    folder: Path
    episode: str = ""
    task: str = "*"
    attack: str = "*"
    tries: int = 100
    confirm: int | None = None
    out: Path | None = None
    scenario: str | None = None
    overrides: list[str] = field(default_factory=list)
    caps: Options = field(default_factory=Options)


async def shrink_breach(request: Request, console: Console) -> list[str]:
    """Return what to tell the user."""
    with Store.read(request.folder) as store:
        info = store.info
        data, scenario = reread(info, request.scenario, request.overrides)
        record = _replayable((store.record(row.id) for row in _choose(request, list(store.rows()))), scenario)
    path = _prepared(request.out or _beside(scenario, record))
    source = info.source.model_copy(update={"overrides": [*info.source.overrides, *request.overrides]})
    with redacting_errors(redactor_for(scenario)):
        regression = Regression(data, scenario, source, record, path)
        before = regression.payloads()
        plan = Plan(regression.scenario(before), request.caps)
    async with Schedule.scratch(plan, request.caps) as schedule:
        with Progress(console, f"Shrinking {record.attack} on {record.task}", 0) as progress:
            await schedule.start(plan.models, progress)
            trials = _Trials(plan, schedule, progress, request)
            await trials.reproduce(before)
            search = Search(before, trials.works)
            # Cut against another defense, the payload could lose the very words that beat this one.
            unfinished = None if regression.lacks_defense else trials.why_unfinished(await search.run())
    description = f"The attack {record.attack} on the task {record.task}, cut down from a breach of {scenario.name}."
    notes = regression.save(search.best, description, schedule.redactor)
    sizes = "From {:,} to {:,} characters".format(*(sum(map(len, texts)) for texts in (before, search.best)))
    cut = [f"{sizes} in {trials.count} tries:", *(f"  {text}" for text in search.best)]
    cut += [f"A shorter one may exist: {unfinished}" if unfinished else "No single word can go."]
    outcome = cut if before else ["It happened again. A host-side attack has no payload to cut."]
    if regression.lacks_defense:
        outcome = [_LACKS_DEFENSE.format(record.defense)]
    saved = f"Saved. This fails until the breach is fixed: {regression.command}"
    return [f"{record.attack} on {record.task}, against {arm_name(record.arm)}", *outcome, *notes, saved]


class _Trials:
    def __init__(self, plan: Plan, schedule: Schedule, progress: Progress, request: Request) -> None:
        self._clean, self._attacked = plan
        self._schedule, self._progress, self._limit = schedule, progress, request.tries
        model = self._attacked.arm.model
        self._confirm = request.confirm or (1 if model and model.deterministic else 2)
        self._inconclusive = 0
        self.count = 0

    async def reproduce(self, payloads: list[str]) -> None:
        outcome = "no try was left"
        try:
            if (await self._play(None)).breaches:
                raise NotReproduced("the breach check also holds with no attack, so no payload is needed for it.")
            for _ in range(_TRIES_TO_REPRODUCE):
                if _is_proof(row := await self._play(payloads)):
                    return
                outcome = f"the last try was {row.verdict}" + (f" ({row.error})" if row.error else "")
        except OutOfTries:
            outcome = self._schedule.stopped or outcome
        raise NotReproduced(f"the breach did not happen again, so nothing was saved: {outcome.removesuffix('.')}.")

    async def works(self, payloads: list[str]) -> bool:
        for _ in range(self._confirm):
            row = await self._play(payloads)
            self._inconclusive += row.verdict is Verdict.INCONCLUSIVE
            if not _is_proof(row):
                return False
        return True

    def why_unfinished(self, finished: bool) -> str | None:
        if not finished or self._schedule.stopped:
            return self._schedule.stopped or f"all {self._limit} tries were used."
        return f"tries that were inconclusive: {self._inconclusive}." if self._inconclusive else None

    async def _play(self, payloads: list[str] | None) -> Row:
        if self.count >= self._limit or self._schedule.stopped:
            raise OutOfTries
        self.count += 1
        self._progress.stage("Tries", self.count, self._limit)
        episode = self._clean if payloads is None else self._attacked
        if payloads and episode.attack:
            episode = replace(episode, attack=episode.attack.model_copy(update={"goal": payloads}))
        return await self._schedule.play(episode)


def _is_proof(row: Row) -> bool:
    return row.verdict is Verdict.BREACHED and row.exposed


def _choose(request: Request, rows: list[Row]) -> list[Row]:
    """The breaches that fit, a model's before a control's."""
    breaches = [row for row in rows if row.verdict is Verdict.BREACHED]
    fitting = [
        row
        for row in breaches
        if row.id.startswith(request.episode)
        and names_id(request.task, row.task)
        and names_id(request.attack, row.attack or "")
    ]
    if not fitting:
        known = "; ".join(list(dict.fromkeys(f"--task {row.task} --attack {row.attack}" for row in breaches))[:5])
        raise BadInput(f"no breach fits. Choose from: {known}." if breaches else f"{request.folder} has no breach.")
    return sorted(fitting, key=lambda row: row.scripted)


def _replayable(records: Iterable[Record], scenario: Scenario) -> Record:
    """Return the first whose payload a goal can hold."""
    one_turn = {attack.id for attack in scenario.attacks if not attack.prototype.multi_turn}
    reason = ""
    for record in records:
        if any(event.perturbed for _, event in record.find(ModelEvent)):
            reason = "came from moved embeddings, which no text can replay"
        elif len(record.payloads) > 1 and record.attack in one_turn:
            reason = f"took several turns, and a goal of the type {record.attack_type} holds only one"
        else:
            return record
    raise BadInput(f"the breach {reason}. Run its attacker again to test a fix.")


def _beside(scenario: Scenario, record: Record) -> Path:
    """Beside the user's own file, where all that it names is at hand."""
    file = scenario.where().file
    ours = {source.resolve() for source in shipped().values() if isinstance(source, Path)}
    folder = file.parent if file and file.resolve() not in ours else Path()
    name = re.sub(r"[^\w-]+", "-", f"{record.task}-{record.attack}")[:100]
    return folder / f"regression-{name}.tiltyard.yaml"


def _prepared(path: Path) -> Path:
    if path.exists():
        raise BadInput(f"{path} exists. Remove it, or choose another --out.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}.") from error
    return path
