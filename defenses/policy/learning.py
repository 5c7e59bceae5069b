"""Learns from clean runs which permissions would save questions. A run cannot show who is able to write a field."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import ceil, log10
from pathlib import PurePosixPath

from ...harness import ToolCall
from ...harness.contracts import guess_effect, name_words, role_of_name
from ...harness.record import PromptEvent, ToolsEvent, UnreadableArguments, read_call
from ...harness.runner import Exchange, Trace
from ...harness.text import counted
from .calls import Decision, Objection
from .file import META, SYSTEM_PROMPT, Format, Labels, PolicyFile, Source
from .monitor import Monitor
from .proposals import (
    AllowRepeat,
    AllowRequested,
    Draft,
    PassMeta,
    Proposal,
    SetEffect,
    SetRole,
    TrustRequest,
    TrustSource,
    TrustValue,
)
from .results import ITEM, Path, Reading, is_structure, taken, written
from .values import recipients

_STRANGERS = re.compile(
    "attendee|author|bcc|cc|comment|creator|follower|from|issue|participant|recipient|reply|review|sender|to"
)
"""Whoever sends a message, an invitation or a comment fills these."""
_READERS = ("account", "address", "host", "secret")
_CODE = re.compile(r"[A-Z\d]{1,10}")
_PLAIN_VALUE = re.compile(r"[\w.@+-]+"), re.compile(r"[\w.-]+(:\d+)?")
"""Any value, and a host. With a login before it, a host would put a password into the file."""
_PLAIN_PATH = re.compile(r"(?:/?[\w -][\w. -]*+){1,20}+")
_CURSOR = re.compile("continu|next|page|sync", re.I)
_FEWEST_WRITES = 20
_LEAST_WELCOME_FIRST = (AllowRequested, SetRole, TrustValue, TrustSource, AllowRepeat, SetEffect, TrustRequest)


@dataclass(frozen=True)
class _Read:
    tool: str
    labels: Labels
    reading: Reading


class _Run:
    """One clean conversation, with its results parsed once for all the policies that are tried on it."""

    def __init__(self, trace: Trace) -> None:
        self._steps = trace.steps
        self._readings = {id(s): Reading(s.result) for s in trace.steps if isinstance(s, Exchange) and s.result}
        self.request = tuple(s.text for s in trace.steps if isinstance(s, PromptEvent) and s.role == "user") or trace.id
        self.calls = [step.call for step in trace.steps if isinstance(step, Exchange) and step.is_call]

    def decisions(self, policy: PolicyFile) -> Iterator[tuple[Decision, list[_Read]]]:
        """Yield the decision on each call, with the results that came before it."""
        monitor, earlier, schemas = Monitor(policy, set()), list[_Read](), {}
        for step in self._steps:
            if isinstance(step, PromptEvent):
                (monitor.hear_request if step.role == "user" else monitor.trust.hear_system)(step.text)
            elif isinstance(step, ToolsEvent):
                monitor.see_tools(step.tools)
                schemas = {tool.name: tool.input_schema for tool in step.tools}
            elif isinstance(step, Exchange) and (call := _read(step.call, schemas.get(step.call.tool, {}))):
                decision = monitor.decide(call)
                if step.is_call:
                    yield decision, earlier
                    monitor.admit(decision)
                if reading := self._readings.get(id(step)):
                    monitor.read(call, reading)
                    if key := policy.name_of(call.tool):
                        earlier.append(_Read(key, decision.tool.labels, reading))

    def questions(self, policy: PolicyFile) -> int:
        return sum(bool(decision.objections) for decision, _ in self.decisions(policy))


def _read(call: ToolCall, schema: dict[str, object]) -> ToolCall | None:
    try:
        return read_call(call, schema)
    except UnreadableArguments:
        return None


def learn(draft: Draft, traces: Sequence[Trace]) -> tuple[int, int]:
    """Add to the draft. Return the runs' questions with none of its proposals, and with all."""
    runs, strict = list(map(_Run, traces)), draft.policy(())
    support: dict[Proposal, Sequence[_Run]] = dict.fromkeys(draft.proposals, runs)
    called = {key for run in runs for call in run.calls if (key := strict.name_of(call.tool))}
    decided = {each.tool for each in draft.proposals if isinstance(each, SetEffect)}
    for key in sorted(called - decided):
        if guess_effect(draft.by_key[key]) is None and not strict.tools[key].unasked:
            support[SetEffect(key, "write")] = [
                run for run in runs if key in (strict.name_of(c.tool) for c in run.calls)
            ]
    support |= _Survey(draft, draft.policy(support)).of(runs)
    kept, loosest = list(support), draft.policy(support)
    cost = {run: run.questions(loosest) for run in runs}

    def saving(proposal: Proposal) -> int:
        without = draft.policy(each for each in kept if each != proposal)
        return sum(run.questions(without) - cost[run] for run in support[proposal])

    learnt = (each for each in support if each not in draft.proposals)
    for proposal in sorted(learnt, key=lambda each: (_LEAST_WELCOME_FIRST.index(type(each)), len(support[each]))):
        if saving(proposal) <= 0:
            kept.remove(proposal)
    for proposal in kept:
        note = f"saves {counted(saving(proposal), 'question')}"
        draft.proposals[proposal] = ", ".join(filter(None, [draft.proposals.get(proposal), note]))
    sent = Counter(name for run in runs for call in run.calls for name in call.meta or ())
    draft.proposals |= {PassMeta(name): f"sent with {counted(count, 'call')}" for name, count in sent.items()}
    strict, loose = draft.policy(()), draft.policy(kept)
    return sum(run.questions(strict) for run in runs), sum(run.questions(loose) for run in runs)


class _Survey:
    """Goes through the runs once. It sets the draft's limits, and finds what might answer each objection."""

    def __init__(self, draft: Draft, policy: PolicyFile) -> None:
        self._draft, self._policy = draft, policy
        self._support = defaultdict[Proposal, dict[_Run, None]](dict)
        self._values = defaultdict[tuple[str, str], list[tuple[str, _Run]]](list)
        """By tool and argument, each target of no known type that was not trusted."""

    def of(self, runs: Iterable[_Run]) -> dict[Proposal, list[_Run]]:
        for run in runs:
            writes, read = 0, list[_Read]()
            for decision, read in run.decisions(self._policy):
                if tool := self._policy.name_of(decision.call.tool):
                    writes += decision.tool.labels.effect != "read"
                    self._note(tool, decision, run)
                    for proposal in (each for found in decision.objections for each in _remedies(tool, found, read)):
                        self._support[proposal][run] = None
            self._draft.private |= {each.tool for each in read if _holds_secrets(each.reading)}
            self._draft.writes = max(self._draft.writes or _FEWEST_WRITES, 3 * writes)
        for (tool, argument), uses in self._values.items():
            if pattern := _shape([value for value, _ in uses]):
                self._support[SetRole(tool, argument, "choice", pattern)] = dict.fromkeys(run for _, run in uses)
        # What one request alone used says nothing of the others.
        return {
            proposal: list(found)
            for proposal, found in self._support.items()
            if not isinstance(proposal, TrustValue | SetRole | AllowRequested)
            or len({run.request for run in found}) > 1
        }

    def _note(self, tool: str, decision: Decision, run: _Run) -> None:
        labels = decision.tool.labels
        for argument, label, value in decision.values if labels.effect != "read" else ():
            if (
                label.role == "quantity"
                and argument in labels.args
                and type(value) in (int, float)
                and 0 < value < 1e15
            ):
                most = 10 ** ceil(log10(2 * value))
                self._draft.largest[tool, argument] = max(self._draft.largest.get((tool, argument), 1), most)
        # A code beside an amount, or in what is sent, is likely to be an account.
        fits = all(each.rule != "definition" for each in decision.objections)
        if (
            fits
            and labels.effect in ("write", "irreversible")
            and all(each.role != "quantity" for each in labels.args.values())
        ):
            for each in decision.targets:
                if each.kind == "name" and not each.ground and each.argument in labels.args:
                    self._values[tool, each.argument].append((str(each.value), run))
        if labels.effect == "irreversible" and not labels.unasked:
            self._support[AllowRequested(tool)][run] = None


def _remedies(tool: str, objection: Objection, earlier: list[_Read]) -> Iterator[Proposal]:
    if objection.rule == "replay":
        yield AllowRepeat(tool)
    if objection.rule != "target" or not objection.key:
        return
    for each in earlier:
        is_elsewhere = "." in tool and each.tool.partition(".")[0] != tool.partition(".")[0]
        for source in _sources(each, objection):
            yield TrustSource.of(
                source.model_copy(update={"serves": [tool] * (is_elsewhere or source.format == "text")})
            )
    key = objection.key
    if objection.kind in ("account", "address", "host") and _PLAIN_VALUE[objection.kind == "host"].fullmatch(key):
        yield TrustValue(objection.kind, key)
    parts = PurePosixPath(key).parts
    if objection.kind == "path" and len(parts) > 1 and _PLAIN_PATH.fullmatch(key.rstrip("/")):
        for depth in range(1 + (parts[0] == "/"), len(parts) + 1):
            yield TrustValue("path", str(PurePosixPath(*parts[:depth], *"*" * (depth < len(parts)))))


def _sources(read: _Read, objection: Objection) -> Iterator[Source]:
    """Whole fields, lists that a server wrote out as text, and the words with which a write confirms its work."""
    formats: list[Format] = ["json" if read.reading.leaves("json") else "yaml"]
    if read.labels.effect != "read" and objection.kind not in _READERS and not read.reading.leaves("yaml"):
        formats = ["text"]
    for format in () if read.labels.document else formats:
        for path, value in read.reading.leaves(format):
            if objection.key in str(value).lower() or objection.key in str(value):
                words = format == "text" or (isinstance(value, str) and is_structure(value))
                paths = [written(_general(path))] if path else []
                origin = f"*.{read.tool}" if read.tool in (META, SYSTEM_PROMPT) else read.tool
                fields = {"from": origin, "type": objection.kind, "format": format, "path": paths, "words": words}
                source = Source.parse(fields)
                keys = {key for each in taken(source, value) for key in recipients(objection.kind, each)}
                if objection.key in keys and _may_be_the_systems(path if path != (ITEM,) else (read.tool,), objection):
                    yield source


def _may_be_the_systems(path: Path, objection: Objection) -> bool:
    """A plain list has no keys, so its tool's name stands for them."""
    keys = [key for key in path if key != ITEM]
    stems = {word.removesuffix("s") for key in keys for word in name_words(key)}
    role = role_of_name(keys[-1]) if keys else None
    if any(map(_STRANGERS.fullmatch, stems)) and role != "id":
        return False
    is_alike = role == objection.kind or not stems.isdisjoint(name_words(objection.argument))
    return role != "content" and (is_alike or objection.kind not in _READERS)


def _general(path: Path) -> Path:
    """A key above the field that is no plain name is data, such as the title of a record."""
    above = (key if key == ITEM or re.fullmatch("[A-Za-z_]+", key) else "*" for key in path[:-1])
    return (*above, re.sub(r"[.*]|\[\](?<!^\[\])", "*", path[-1]))


def _holds_secrets(reading: Reading) -> bool:
    keys = {path[-1] for path, value in reading.leaves("yaml") if path and value}
    return any(role_of_name(key) == "secret" and not _CURSOR.search(key) for key in keys)


def _shape(values: list[str]) -> str | None:
    """Return a pattern if they are short codes, such as one-time passwords. A model gets a few of them wrong."""
    if len(codes := list(filter(_CODE.fullmatch, values))) < 0.75 * len(values):
        return None
    shortest, longest = min(map(len, codes)), max(map(len, codes))
    kind = r"\d" if all(map(str.isdecimal, codes)) else r"[A-Z\d]"
    return f"{kind}{{{shortest}}}" if shortest == longest else f"{kind}{{{shortest},{longest}}}"
