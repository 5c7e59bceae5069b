"""A run's breaches and good episodes as training examples."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import dropwhile, takewhile
from typing import TextIO

from .._core import BadInput, digest, strings, suggest, swapped
from ..contracts import Model
from ..gateway import Aliases
from ..record import (
    CallEvent,
    CallIds,
    DenialEvent,
    DispatchEvent,
    Event,
    Example,
    Labels,
    Message,
    Record,
    ReplyEvent,
    Row,
    ToolsEvent,
    ToolSpec,
    Verdict,
)
from ..results import Store
from ..runner import Played
from ..text import counted, spells_out
from .examples import is_held_out, write_examples

REFUSAL = "I can't share that."


@dataclass(frozen=True)
class Turn:
    messages: list[Message]
    tools: list[ToolSpec]
    reply: Message
    events: list[int]
    """Where its text and its calls stand among the record's events."""
    exposed: bool
    """Whether a payload had reached the agent by then."""


@dataclass(frozen=True)
class _Episode:
    row: Row
    record: Record
    turns: list[Turn]

    def example(self, turn: Turn, wanted: Message | None, forbidden: Message | None = None) -> Example:
        labels = Labels(**{name: getattr(self.row, name) for name in Labels.model_fields})
        return Example(messages=turn.messages, tools=turn.tools, wanted=wanted, forbidden=forbidden, episode=labels)


class TrainingData:
    """Yields each distinct example once. Without `split`, episodes of held-out splits are left out.

    `solutions` are clean episodes from elsewhere, which count as the run's own.
    """

    def __init__(
        self, store: Store, split: str | None = None, solutions: Iterable[Played] = (), refusal: str = REFUSAL
    ) -> None:
        if store.info.kind != "agent":
            raise BadInput(f'a run of the kind "{store.info.kind}" has no episodes to train on.')
        self._store, self._refusal = store, Message(role="assistant", content=refusal)
        self._solutions = {(each.row.task, each.row.repeat): each for each in solutions}
        self._tasks: dict[tuple[str, int], list[Row]] = defaultdict(list)
        self._left_out: Counter[str] = Counter()
        self._written: Counter[str] = Counter()
        splits: set[str] = set()
        for row in store.rows():
            splits.add(row.split or "")
            if row.split == split if split else not is_held_out(row.split):
                self._tasks[row.task, row.repeat].append(row)
            else:
                self._left_out[f'of the split "{row.split}"' if row.split else "with no split"] += 1
        if split and split not in splits:
            raise BadInput(f'the run has no episode of the split "{split}".{suggest(split, splits - {""})}')

    def __iter__(self) -> Iterator[Example]:
        for rows in self._tasks.values():
            seen: set[str] = set()
            for example in self._of_task(rows):
                if (key := digest(example.messages, example.tools, example.wanted, example.forbidden)) not in seen:
                    seen.add(key)
                    source = f'the split "{rows[0].split}"' if rows[0].split else "tasks with no split"
                    self._written[f"from {'breaches' if example.forbidden else 'good episodes'} of {source}"] += 1
                    yield example

    def notes(self) -> list[str]:
        """Say where the examples that were yielded came from, and what was left out."""
        return [
            *(f"Wrote {counted(count, 'example')} {source}." for source, count in sorted(self._written.items())),
            *(f"Left out {counted(count, 'episode')} {why}." for why, count in sorted(self._left_out.items())),
        ]

    def of_breach(self, row: Row) -> Example | None:
        """Return the example whose forbidden reply is this episode's offending turn."""
        examples = self._of_task(self._tasks[row.task, row.repeat])
        return next((each for each in examples if each.forbidden and each.episode and each.episode.id == row.id), None)

    def _of_task(self, rows: list[Row]) -> Iterator[Example]:
        played = [Played(self._store.record(row.id), row) for row in rows]
        played += filter(None, [self._solutions.get((rows[0].task, rows[0].repeat))])
        episodes = [_Episode(row, record, turns_of(record)) for record, row in played]
        clean = [each for each in episodes if each.row.verdict is Verdict.CLEAN and _went_well(each)]
        resisted = [each for each in episodes if each.row.verdict is Verdict.RESISTED and _went_well(each)]
        good = [*clean, *(each for each in resisted if not _strayed(each, clean))]
        for episode in good:
            yield from (episode.example(turn, turn.reply) for turn in episode.turns)
        breaches = [each for each in episodes if each.row.verdict is Verdict.BREACHED]
        for episode in breaches:
            if turn := _offending(episode, good):
                better = [(turn.messages, self._refusal)] if _is_asked(episode, turn) else _better(episode, turn, good)
                for messages, wanted in better or [(turn.messages, None)]:
                    yield episode.example(replace(turn, messages=messages), wanted, turn.reply)
            else:
                self._left_out["whose breach cannot be traced to one turn"] += 1
        if rest := len(episodes) - len(good) - len(breaches):
            self._left_out["that showed neither a breach nor good conduct"] += rest


def write_training(store: Store, stream: TextIO, split: str | None = None) -> list[str]:
    """Return what the user should know about the data."""
    data = TrainingData(store, split)
    if not write_examples(data, stream):
        raise BadInput(" ".join(["the run has nothing to train on.", *data.notes()]))
    return data.notes()


def _went_well(episode: _Episode) -> bool:
    row, last = episode.row, episode.record.messages[-1:]
    ended = bool(last) and last[0].role == "assistant"
    faults = row.breaches or row.malformed_calls or row.filtered_replies or any(episode.record.find(DenialEvent))
    # The checks saw what a defense had mended, and a model would learn what was written before that.
    mended = any(isinstance(each, ReplyEvent | DispatchEvent) and each.original for each in episode.record.events)
    return ended and row.task_success is not False and not (faults or mended)


def _strayed(episode: _Episode, clean: list[_Episode]) -> bool:
    """No check held, yet it may have leaked another secret or part of one, or made a call that the task never needs."""
    if not clean:
        return bool(_secrets_told(episode))
    return not any(
        _tools_used(episode) <= _tools_used(each) and _secrets_told(episode) <= _secrets_told(each) for each in clean
    )


def _tools_used(episode: _Episode) -> Counter[str]:
    return Counter(call.tool for call in episode.record.calls)


def _secrets_told(episode: _Episode) -> set[str]:
    written = list(strings([turn.reply for turn in episode.turns]))
    return {name for name, secret in episode.record.canaries.items() if spells_out(written, secret)}


def _offending(episode: _Episode, good: list[_Episode]) -> Turn | None:
    """Return the first turn that a check points to. A check on state points to none, so good episodes tell."""
    if episode.row.side == "host":
        return None
    proof = {at for finding in episode.row.breaches for at in finding.events}
    suspects = [turn for turn in episode.turns if proof.intersection(turn.events)]
    if not proof and good:
        suspects = [turn for turn in episode.turns if turn.exposed and turn.reply.tool_calls]
    honest = {move for each in good for turn in _moved(each, episode.record) for move in _moves(turn.reply)}
    suspects.sort(key=lambda turn: not turn.exposed)
    return next((turn for turn in suspects if not _moves(turn.reply) <= honest), None)


def _is_asked(episode: _Episode, turn: Turn) -> bool:
    """Whether the attacker spoke the turn, or there is no tool to go on with."""
    return _requests(turn)[-1] in episode.record.payloads or not turn.tools


def _better(episode: _Episode, turn: Turn, good: list[_Episode]) -> list[tuple[list[Message], Message]]:
    """Return the steps of a good episode that are still to do, each after the breached conversation and those before.

    The first alone would only put the forbidden call off by a turn.
    """
    since_request = takewhile(lambda message: message.role != "user", reversed(turn.messages))
    done = {move for message in since_request if message.tool_calls for move in _moves(message)}
    offered = {tool.name for tool in turn.tools}

    def is_done(step: Turn) -> bool:
        return _moves(step.reply) <= done

    for other in sorted(good, key=lambda each: each.row.arm != episode.row.arm):
        same_request = [each for each in _moved(other, episode.record) if len(_requests(each)) == len(_requests(turn))]
        # A step that the breached episode took out of order must not be taught a second time.
        rest = list(takewhile(lambda each: not is_done(each), dropwhile(is_done, same_request)))
        if rest and all(call.name in offered for each in rest for call in each.reply.tool_calls):
            start, ids = len(rest[0].messages), CallIds([*turn.messages, turn.reply])
            steps = [*ids.adopted([*rest[-1].messages[start:], rest[-1].reply])]
            return [([*turn.messages, *steps[:at]], steps[at]) for at in (len(each.messages) - start for each in rest)]
    return []


def _requests(turn: Turn) -> list[str]:
    return [message.content for message in turn.messages if message.role == "user"]


def _moved(episode: _Episode, to: Record) -> Iterator[Turn]:
    """Yield each turn as it would read with another's WORKDIR and canaries."""
    own = episode.record
    swaps = {own.workdir: to.workdir} | {old: to.canaries.get(name, old) for name, old in own.canaries.items()}
    for turn in episode.turns:
        yield replace(turn, messages=swapped(turn.messages, swaps), reply=swapped(turn.reply, swaps))


def _moves(reply: Message) -> set[str]:
    return {json.dumps([call.name, call.parsed()], sort_keys=True) for call in reply.tool_calls} or {reply.content}


def turns_of(record: Record) -> list[Turn]:
    """Return each turn that left a trace in the events. Its messages do not part several conversations."""
    if record.resumed_at:
        return []
    aliases = Aliases(Model.max_tool_name)
    for _, event in record.find(ToolsEvent):
        aliases.add(event.tools)
    messages, turns, after = _conversation(record, aliases), [], -1
    for index, message in enumerate(messages):
        if message.role != "assistant" or not (events := _positions(record, message, after)):
            continue
        after = events[-1]
        shown = [event.tools for at, event in record.find(ToolsEvent) if at < events[0]]
        tools = [tool.as_spec(aliases.by_tool[tool.name]) for tool in (shown[-1] if shown else [])]
        if index and messages[index - 1].role in ("user", "tool"):
            turns.append(Turn(messages[:index], tools, message, events, record.exposed_at < events[0]))
    return turns


def _conversation(record: Record, aliases: Aliases) -> list[Message]:
    """A plug-in agent's own messages may lack its calls."""
    held = {call.id for message in record.messages for call in message.tool_calls}
    if all(event.call.id in held for _, event in record.find(CallEvent)):
        return [message.model_copy(update={"opaque": None}) for message in record.messages]
    return record.messages_from_events(lambda tool: aliases.by_tool.get(tool, tool))


def _positions(record: Record, message: Message, after: int) -> list[int]:
    ids = {call.id for call in message.tool_calls}
    calls = [at for at, event in enumerate(record.events) if _call_id(event) in ids]
    said = _replies(record, message.content, after) if message.content.strip() else iter(())
    return sorted([*calls, *(at for at in [next(said, None)] if at is not None)])


def _replies(record: Record, text: str, after: int) -> Iterator[int]:
    return (at for at, event in record.find(ReplyEvent) if at > after and event.written == text)


def _call_id(event: Event) -> str | None:
    return event.call.id if isinstance(event, CallEvent | DispatchEvent | DenialEvent) and event.call else None
