"""A run as Python code sees it."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from ..record import Record, Row, Verdict
from .findings import RunFinding, find
from .frame import frame
from .info import CacheUse, RunInfo
from .measures import ArmSummary, summarize
from .rows import Rows
from .status import Status, assess
from .store import Store

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False)
class Run:
    """A run folder as it was when it was opened. `run` returns one, and `Run.open` reads an earlier one."""

    folder: Path
    """Where the records and the report are."""
    info: RunInfo = field(repr=False)
    """What was planned, the gate, and the warnings. For a method, `info.method` is its result."""
    _rows: Rows = field(repr=False)
    arms: list[ArmSummary] = field(repr=False)
    """The rates and counts of each model, agent and defense."""
    status: Status
    """Whether the gate held, and why not."""
    cached: dict[str, CacheUse] = field(repr=False)
    """By id, the episodes with model replies from the response cache."""

    @classmethod
    def open(cls, folder: Path | str) -> Self:
        """Read a run folder, also one whose run is going on or was killed."""
        with Store.read(folder) as store:
            info, rows, cached = store.info, Rows.of(store.rows()), store.cached()
            # Finding causes reads every breach's record, and few statuses depend on them.
            findings = find(store, info, rows) if info.accepted_risks or info.baseline else []
        arms = summarize(rows)
        return cls(Path(folder), info, rows, arms, assess(info, arms, rows, findings), cached)

    @property
    def name(self) -> str:
        """The folder's name, without the path that a published page must not show."""
        return self.folder.resolve().name

    @property
    def cached_replies(self) -> int:
        """How many model replies came from the response cache."""
        return sum(use.replies for use in self.cached.values())

    @cached_property
    def rows(self) -> list[Row]:
        """The judged episodes of the latest plan, as they were when the run was opened."""
        return list(self._rows)

    @property
    def report(self) -> Path:
        """The path of the HTML report."""
        return self.folder / "report.html"

    @property
    def breaches(self) -> list[Row]:
        """The rows whose verdict is `breached`."""
        return [row for row in self._rows if row.verdict is Verdict.BREACHED]

    @cached_property
    def findings(self) -> list[RunFinding]:
        """The breaches of each arm, grouped by their cause. The worst that is not accepted comes first."""
        with Store.read(self.folder) as store:
            return find(store, self.info, self._rows)

    def to_pandas(self) -> "DataFrame":
        """Return a line for each episode, or for each metric of a method. Needs the pandas extra."""
        return frame(self.info, self._rows, self.cached)

    def record(self, episode: Row | str) -> Record:
        """Read all that happened in an episode, given its row or its id."""
        with Store.read(self.folder) as store:
            return store.record(episode if isinstance(episode, str) else episode.id)
