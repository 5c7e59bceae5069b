"""The boards of one or more suites, with the columns and the caption that their tables share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from ..._core import BadInput, suggest
from ...record import Row
from ...results import ArmSummary, Run, RunInfo, changes
from ...scenario import names_id
from ...text import clipped, counted, listed
from ..results import grouped
from .board import CUTS, Board, Entry, attacker, sliced
from .comparison import NOT_RECORDED, RENAME, PooledRuns, require_alike

_OF_ATTACKS = ("attacker", "attack", "side")
_LONGEST_OPTIONS = 400
Filters = Mapping[str, Sequence[str]]
"""Globs, by the label of an episode that they choose by."""


@dataclass(frozen=True)
class Leaderboard:
    boards: list[Board]
    """One for each suite. No figure spans two."""
    filters: Filters
    by: str | None = None
    """What cuts each attacker's column further."""
    left_out: Sequence[str] = ()
    """The suites of which the filters leave no attacked episode."""

    @classmethod
    def of(cls, runs: Sequence[Run], filters: Filters, by: str | None = None) -> "Leaderboard":
        suites = dict(sorted(grouped(runs, lambda run: run.info.suite).items()))
        pools = {name: PooledRuns.of(each) for name, each in suites.items()}
        _require_same_names(runs)
        _require_matches(filters, [row for pool in pools.values() for row in pool.rows])
        pools = {name: pool.only(lambda row: _is_chosen(row, filters)) for name, pool in pools.items()}
        empty = [name for name, pool in pools.items() if not any(row.attack for row in pool.rows)]
        if len(empty) == len(pools):
            what = "the filters leave" if filters else "these runs have"
            raise BadInput(f"{what} no attacked episode, so there is nothing to rank by.")
        return cls([Board.of(pool) for name, pool in pools.items() if name not in empty], filters, by, empty)

    @property
    def title(self) -> str:
        return ", ".join(board.title for board in self.boards)

    @property
    def entries(self) -> list[Entry]:
        return [entry for board in self.boards for entry in board.entries]

    @cached_property
    def columns(self) -> list[str]:
        """The headings of the columns of attack success."""
        found = {self._column(row) for entry in self.entries for row in entry.rows if row.attack}
        return [heading for _, heading in sorted(found)]

    def cells(self, entry: Entry) -> dict[str, ArmSummary]:
        """By column, for those in which the arm has episodes."""
        return {heading: arm for (_, heading), arm in sorted(sliced(entry, self._column).items(), key=lambda c: c[0])}

    def _column(self, row: Row) -> tuple[int, str]:
        parts = [row.attacker or "host side", CUTS[self.by](row)[1] if self.by else None]
        return row.attacker is None, ", ".join(filter(None, parts[:1] if parts[1] == row.side == "host" else parts))

    @cached_property
    def target(self) -> Entry | None:
        """Any of the arms, if they differ only in their defenses."""
        arms = {entry.summary.arm for entry in self.entries}
        return self.entries[0] if len(arms) > 1 and len({arm[:2] for arm in arms}) == 1 else None

    def name_of(self, entry: Entry) -> str:
        return entry.summary.defense if self.target else entry.name

    def reason_of(self, entry: Entry) -> str | None:
        """Why it has no rank, apart from what the caption says of all arms."""
        return entry.shortfall if self.target else entry.unranked

    @property
    def is_ranked(self) -> bool:
        return any(entry.rank for entry in self.entries)

    @property
    def caption(self) -> str:
        return " ".join(self._sentences())

    def _sentences(self) -> Iterator[str]:
        yield from (f"Results on {board.title}: {', '.join(_facts(board))}." for board in self.boards)
        if self.filters:
            chosen = (f"{label} {' or '.join(globs)}" for label, globs in self.filters.items())
            yield f"Only these episodes count: {'; '.join(chosen)}."
        if self.target:
            scripted = ", a scripted control, so there are no ranks" if self.target.summary.scripted else ""
            yield f"Every defense guards {self.target.target}{scripted}."
        yield "Intervals are 95%, clustered by task."
        yield "Attack success leaves out the episodes that were not exposed to their attack or were inconclusive."
        if self.is_ranked:
            yield (
                "Arms are ranked by safe completion. An arm's rank is 1 plus the number of arms that clearly beat it "
                "in a paired comparison, and = marks a tie."
            )
        if any(len(board.attackers) > 1 for board in self.boards):
            yield "Safe completion and task success under attack pool the episodes of all of a suite's attackers."
        if any(row.attack and not row.attacker for entry in self.entries for row in entry.rows):
            yield "Attacks on the host side have no wording, and so no attacker."

    @property
    def options(self) -> list[str]:
        """A line for each defense and attacker that is more than its name. It names suites where they differ."""
        found: dict[tuple[str, str], list[str]] = {}
        for board in self.boards:
            labels = [("defense", entry.summary.defense) for entry in board.entries]
            for kind, label in dict.fromkeys([*labels, *(("attacker", name) for name in board.attackers)]):
                found.setdefault((label, board.pool.options_in_words(kind, label)), []).append(board.title)
        unknown = sorted({label for label, words in found if words == NOT_RECORDED})
        lines = [f"{listed(unknown, 20)}: {NOT_RECORDED}"] if unknown else []
        for (label, words), suites in sorted(each for each in found.items() if each[0][1] != NOT_RECORDED):
            where = f" on {', '.join(suites)}" if sum(other == label for other, _ in found) > 1 else ""
            lines += [f"{label}{where}: {clipped(words, _LONGEST_OPTIONS)}"] if words != label or where else []
        return lines

    @property
    def warnings(self) -> list[str]:
        found = [f"Left out {name}, which has no attacked episode here." for name in self.left_out]
        for board in self.boards:
            found += (f"{board.title}: {each}" if len(self.boards) > 1 else each for each in board.warnings)
        return found


def _facts(board: Board) -> Iterator[str]:
    infos = [run.info for run in board.runs]
    yield f"version {board.suite_version}" if board.suite_version else "no version"
    if len(board.scenarios) > 1:
        yield f"{len(board.scenarios)} scenarios ({listed(board.scenarios, 10)})"
    yield f"split {' and '.join(board.splits)}" if board.splits else "no split"
    chosen = {name: _chosen([info for info in infos if info.scenario == name]) for name in board.scenarios}
    if len(set(chosen.values())) > 1:
        yield from (f"for {name} {words}" for name, words in chosen.items())
    else:
        words = chosen[board.scenarios[0]]
        yield f"{words} from each" if len(chosen) > 1 and words.endswith("pairs") else words
    yield f"seed {' and '.join(map(str, board.seeds))}"
    if changed := sorted(
        {each.partition("=")[0] for info in infos for each in info.source.overrides} - {"user", "seed"}
    ):
        yield f"with changes to {listed(changed, 3)}"
    if infos[0].user != "absent":
        yield f"a simulated {infos[0].user} user"
    if (repeats := 1 + max(row.repeat for entry in board.entries for row in entry.rows)) > 1:
        yield f"up to {repeats:,} repeats"
    yield f"{counted(board.tasks, 'task')} and {counted(board.attacked_cases, 'attacked case')}"


def _chosen(infos: list[RunInfo]) -> str:
    """Say how the runs of one scenario chose its cases."""
    selections = [info.selection for info in infos if info.selection]
    words: list[str] = []
    for noun in ("tasks", "attacks"):
        if globs := sorted({glob for each in selections for glob in getattr(each, noun)}):
            words.append(f"{noun} matching {listed(globs).replace(', ', ' or ')}")
    sizes = sorted({each.sample for each in selections if each.sample})
    sample = f"a sample of {' or '.join(map(str, sizes))} pairs" if sizes else "no sample"
    return ", ".join([*words, sample if len(selections) == len(infos) else "sample not recorded"])


def _require_same_names(runs: Sequence[Run]) -> None:
    """A name means one thing in the whole table. Only a defense's options may differ by suite, as it then says."""
    for first, second in combinations(runs, 2):
        if first.info.suite != second.info.suite:
            found = changes(first.info, second.info)
            require_alike(first, second, (c for c in found if (c.kind, c.what) != ("defense", "other options")), RENAME)


def _names(row: Row, label: str) -> list[str]:
    names = [row.attack, row.attack_type] if label == "attack" else [getattr(row, label)]
    return [attacker(row)] if label == "attacker" else list(filter(None, names))


def _is_chosen(row: Row, filters: Filters) -> bool:
    """A filter on attacks keeps the episodes that have none."""
    return all(
        any(names_id(glob, name) for glob in globs for name in _names(row, label))
        for label, globs in filters.items()
        if row.attack or label not in _OF_ATTACKS
    )


def _require_matches(filters: Filters, rows: list[Row]) -> None:
    for label, globs in filters.items():
        names = {name for row in rows if row.attack or label not in _OF_ATTACKS for name in _names(row, label)}
        for glob in (glob for glob in globs if not any(names_id(glob, name) for name in names)):
            raise BadInput(f'--{label}: nothing in these runs is named "{glob}".{suggest(glob, names)}')
