"""Progress while a run is going on."""

from collections import Counter
from time import monotonic
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from ..record import Labels, Row, Verdict
from ..results import arm_name
from .terminal import VERDICT_STYLES, one_line, plain
from .wording import dollars

_QUIET_SECONDS = 30
_ANNOUNCED_BREACHES = 10
_RUNNING_SHOWN = 3


class Progress:
    """Live on a terminal. Elsewhere, a plain line for each tenth of the work, or after half a minute without one.

    `done` is the number of episodes kept from an earlier run. Verdicts, tokens and cost count only the new ones.
    """

    def __init__(self, console: Console, title: str, total: int, done: int = 0) -> None:
        self._console = console
        self._title = title
        self._total = total
        self._kept = self._done = done
        self._verdicts: Counter[Verdict] = Counter()
        self._running: dict[str, Labels] = {}
        self._tokens = 0
        self._cost = 0.0
        self._unpriced = False
        self._stage: tuple[str, int, int] | None = None
        self._began = self._last_line = monotonic()
        self._first_start: float | None = None
        self._live: Live | None = None

    def __enter__(self) -> Self:
        if self._console.is_terminal and not self._console.is_dumb_terminal:
            self._live = Live(
                console=self._console,
                get_renderable=self._render,
                refresh_per_second=4,
                transient=True,
                redirect_stdout=False,
            )
            self._live.start(refresh=True)
        else:
            kept = f", {self._kept:,} already done" if self._kept else ""
            self._line(f"{self._title}: {self._total:,} episodes{kept}" if self._total else self._title)
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def started(self, labels: Labels) -> None:
        self._first_start = self._first_start or monotonic()
        self._running[labels.id] = labels
        self._stage = None

    def finished(self, row: Row) -> None:
        self._running.pop(row.id, None)
        self._stage = None
        self._done += 1
        self._verdicts[row.verdict] += 1
        self._tokens += row.usage.input_tokens + row.usage.output_tokens if row.usage else 0
        self._cost += row.cost or 0
        self._unpriced |= row.cost is None
        if row.verdict is Verdict.BREACHED and self._verdicts[row.verdict] <= _ANNOUNCED_BREACHES:
            self._console.print(Text("breached ", style="red") + plain(_episode(row), "default"), soft_wrap=True)
        if self._is_due(self._done - 1, self._done, self._total):
            self._line(f"{self._done:,}/{self._total:,}  {self._counts().plain}; {self._spent()}")

    def stage(self, name: str, done: int, total: int) -> None:
        """Show a step of a method, or a model that is loading. A total of 0 is unknown."""
        before, self._stage = self._stage, (name, done, total)
        if before is None or before[0] != name or self._is_due(before[1], done, total):
            self._line(f"{name}: {done:,}/{total:,}" if total else name + (f": {done:,}" if done else ""))

    def _is_due(self, before: int, done: int, total: int) -> bool:
        new_tenth = total > 0 and 10 * done // total != 10 * before // total
        return new_tenth or monotonic() - self._last_line > _QUIET_SECONDS

    def _line(self, text: str) -> None:
        self._last_line = monotonic()
        if self._live is None:
            self._console.print(plain(one_line(text)), soft_wrap=True)

    def _render(self) -> RenderableType:
        """Runs on the display's own thread, so it reads each changing collection in one step."""
        parts = [_bar(self._title, self._done, self._total) if self._total else plain(one_line(self._title), "bold")]
        if (stage := self._stage) and not 0 < stage[2] <= stage[1]:
            parts.append(_bar(*stage))
        if self._verdicts:
            parts.append(self._counts())
        parts.append(Text(self._spent(), style="dim"))
        running = list(self._running.values())
        lines = [f"  running {_episode(labels)}" for labels in running[:_RUNNING_SHOWN]]
        if len(running) > _RUNNING_SHOWN:
            lines.append(f"  and {len(running) - _RUNNING_SHOWN} more")
        for line in lines:
            parts.append(text := plain(line, "dim"))
            text.truncate(self._console.width, overflow="ellipsis")
        return Group(*parts)

    def _counts(self) -> Text:
        found = [(verdict, self._verdicts[verdict]) for verdict in Verdict if self._verdicts[verdict]]
        return Text(", ").join(Text(f"{n:,} {v.replace('_', ' ')}", style=VERDICT_STYLES.get(v, "")) for v, n in found)

    def _spent(self) -> str:
        parts = [f"{self._tokens:,} tokens"] if self._tokens else []
        if self._cost:
            parts.append(("at least " if self._unpriced else "") + dollars(self._cost))
        elif self._unpriced and self._tokens:
            parts.append(dollars(None))
        parts.append(f"{_clock(monotonic() - self._began)} so far")
        if self._kept < self._done < self._total:
            pace = (monotonic() - (self._first_start or self._began)) / (self._done - self._kept)
            parts.append(f"about {_clock(pace * (self._total - self._done))} left")
        return ", ".join(parts)


def _bar(name: str, done: int, total: int) -> RenderableType:
    line = Table.grid(padding=(0, 1))
    count = f"{done:,}/{total:,}" if total else f"{done:,}" if done else ""
    line.add_row(plain(one_line(name), "bold"), ProgressBar(total or None, done, width=24), count)
    return line


def _episode(labels: Labels) -> str:
    return one_line(f"{labels.task}, {labels.attack or 'no attack'}, {arm_name(labels.arm)}")


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
