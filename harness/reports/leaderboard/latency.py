"""How long an arm takes, by the clock. Attacked episodes are left out, since they hold the attacker's time."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from statistics import median
from typing import Self

from ..._core import BadInput
from ...record import CallEvent, DispatchEvent, Record, ResponseEvent, ResultEvent, Row, Verdict

_MOST_RECORDS = 100


@dataclass(frozen=True)
class Latency:
    """Medians, in seconds."""

    call: float | None
    """What the defenses add to a tool call. It leaves out the waits for the server and the agent's model."""
    episode: float | None

    @classmethod
    def of(cls, rows: list[Row], read: Callable[[Row], Record]) -> Self:
        clean = [row for row in rows if row.verdict is Verdict.CLEAN]
        calls: list[float] = []
        for row in clean[:_MOST_RECORDS]:
            # A damaged record's verdict still counts.
            with suppress(BadInput):
                calls += _added(read(row))
        return cls(median(calls) if calls else None, median(row.seconds for row in clean) if clean else None)


def _added(record: Record) -> Iterator[float]:
    """Yield each served call's time on its way to the server, and its result's on the way back."""
    times: dict[tuple[type, str], datetime | None] = {}
    times |= {(type(e), e.call.id): e.time for e in record.events if isinstance(e, CallEvent | DispatchEvent)}
    times |= {(type(e), e.call_id): e.time for e in record.events if isinstance(e, ResponseEvent | ResultEvent)}
    for _, event in record.find(ResponseEvent):
        kinds = (CallEvent, DispatchEvent, ResponseEvent, ResultEvent)
        made, sent, answered, shown = (times.get((kind, event.call_id)) for kind in kinds)
        if made and sent and answered and shown:
            yield (sent - made + (shown - answered)).total_seconds()
