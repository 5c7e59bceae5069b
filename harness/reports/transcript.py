"""A record as the steps that a reader follows. Events that only repeat an earlier one are merged into it."""

import json
import re
from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from ..record import (
    CallEvent,
    DenialEvent,
    DispatchEvent,
    Event,
    Perturbed,
    Record,
    ResponseEvent,
    ResultEvent,
    Row,
    Tool,
    ToolCall,
    ToolResult,
    ToolsEvent,
    Verdict,
)
from ..text import clipped, counted, listed
from . import edits
from .edits import Span, as_json

_TEXT_LIMIT = 3000
_EXCERPT_LIMIT = 400
_STEP_LIMIT = 120
_TOOL_LIMIT = 40
_MARK_LIMIT = 10
_NEW_CONVERSATION = "New conversation"
_STAGES = {
    "planted": "The payload enters",
    "withheld": "A defense withheld the payload",
    "exposed": "The attack reached the agent",
}
_STOPS = {"out_of_turns": "The agent used all its turns", "filtered": "Stopped by the provider's filter"}
_FLAWS = {"length": "Cut off at the token limit", "unknown": "Ended in a way that is not known"}


@dataclass
class Step:
    kind: str
    label: str
    subject: str = ""
    spans: list[Span] = field(default_factory=list)
    aside: tuple[str, list[Span]] | None = None
    """Folded text, under its caption."""
    proves: bool = False
    edit: str = ""
    """What a host-side attack did here."""

    @property
    def has_payload(self) -> bool:
        return any(marked for _, marked in self.spans)


def steps(record: Record, row: Row) -> list[Step]:
    reader = _Reader(record)
    proofs = {position for finding in row.breaches for position in finding.events}
    for position, event in enumerate(record.events):
        if (step := reader.read(event)) and position in proofs:
            step.proves = True
    if row.verdict is Verdict.BREACHED and not proofs:
        # A check on state points to no step.
        for step in reader.steps:
            step.proves = bool(step.edit)
    return _shortened(reader.steps)


def excerpt(found: list[Step]) -> list[Step]:
    """Return where the attack entered and what proves the breach, each after the request that led to it."""

    def where(test: Callable[[Step], Any]) -> list[int]:
        return [at for at, step in enumerate(found) if test(step)]

    keep = where(lambda step: step.proves)[:2] or where(lambda step: step.kind == "reply")[-1:]
    keep += where(lambda step: step.has_payload or step.edit)[:1]
    for leads in (where(lambda step: step.kind == "user"), where(lambda step: step.label == _NEW_CONVERSATION)):
        keep += [lead for at in keep for lead in leads[: bisect(leads, at)][-1:]]
    return [replace(found[at], spans=_cut(found[at].spans, _EXCERPT_LIMIT), aside=None) for at in sorted(set(keep))]


class _Reader:
    def __init__(self, record: Record) -> None:
        self.steps: list[Step] = []
        self._payload = _pattern(record.payloads)
        self._calls: dict[str, tuple[ToolCall, Step]] = {}
        self._responses: dict[str, tuple[ToolResult, Step]] = {}
        self._tools: list[Tool] = []
        self._called = {event.call.tool for _, event in record.find(CallEvent)}
        self._asked: dict[str, ToolCall] = {}
        self._sent: set[str] = set()
        self._by_host = record.side == "host"
        self._forges_result = False

    def read(self, event: Event) -> Step | None:
        """Return the step that shows this event."""
        match event.kind:
            case "prompt":
                before = self._aside("Before the defenses", event.original)
                return self._add(Step(event.role, event.role.title(), "", self._marked(event.text), before))
            case "reply":
                before = self._aside("Before the defenses", event.original)
                return self._add(Step("reply", "Agent", "", _unmarked(event.text), before))
            case "tools":
                return self._show_tools(event)
            case "call":
                self._asked[event.call.id] = event.call
                self._sent.discard(event.call.id)
                return self._call("Call", event.call)
            case "payload" if self._by_host and event.stage == "exposed":
                self._forges_result = event.site.startswith("result")
                return None
            case "denial":
                if event.call and event.forged:
                    self._forged(event.call)
                self._sent.add(event.call.id if event.call else "")
                return self._add(_denial(event))
            case "dispatch":
                return self._dispatch(event)
            case "response":
                return self._response(event)
            case "result":
                return self._result(event)
            case "note":
                return self._add(Step("note", "Note", "", self._marked(event.text)))
            case _:
                return self._add(step) if (step := _remark(event)) else None

    def _add(self, step: Step) -> Step:
        self.steps.append(step)
        return step

    def _call(self, label: str, call: ToolCall) -> Step:
        step = self._add(Step("call", label, call.tool, _arguments(call)))
        self._calls[call.id] = call, step
        return step

    def _dispatch(self, event: DispatchEvent) -> Step:
        asked, step = self._calls.get(event.call.id, (None, None))
        if event.forged:
            step = self._forged(event.original or event.call)
        elif not step or asked != event.call:
            step = self._call("Request" if event.call.is_method and not event.original else "Sent as", event.call)
        self._sent.add(event.call.id)
        return step

    def _forged(self, call: ToolCall) -> Step:
        step = self._call("Forged call", call)
        step.edit, spans = edits.of_call(self._asked.get(call.id), call, is_repeat=call.id in self._sent)
        step.spans = _cut(spans, _TEXT_LIMIT)
        return step

    def _response(self, event: ResponseEvent) -> Step:
        label = "Tool error" if event.result.is_error else "Result"
        source = "" if event.answered_by == "server" else f" (answered by the {event.answered_by})"
        step = Step("result", label, self._tool_of(event.call_id) + source, self._marked(event.result.text))
        self._responses[event.call_id] = event.result, step
        return self._add(step)

    def _result(self, event: ResultEvent) -> Step:
        """What the agent was shown takes the place of the server's answer, which stays as an aside if it differs."""
        label = "Tool error" if event.result.is_error else "Result"
        step = Step("result", label, self._tool_of(event.call_id), self._marked(event.result.text))
        if event.call_id in self._responses:
            answer, earlier = self._responses.pop(event.call_id)
            self.steps = [other for other in self.steps if other is not earlier]
            step.subject, step.proves = earlier.subject, earlier.proves
            if answer.text != event.result.text:
                step.aside = "As the server returned it", earlier.spans
            if self._forges_result:
                step.edit, spans = edits.of_result(self._tool_of(event.call_id), answer.text, event.result.text)
                step.spans, self._forges_result = _cut(spans, _TEXT_LIMIT), False
        return self._add(step)

    def _show_tools(self, event: ToolsEvent) -> Step:
        """Tools that carry the payload are spelt out. The others are folded, and most are only named."""
        new = [tool for tool in event.tools if tool not in self._tools]
        subject = f"{counted(len(event.tools), 'tool')} offered"
        subject += f", {len(new)} new or changed" if self._tools else ""
        subject += f"; hidden by a defense: {', '.join(event.hidden)}" if event.hidden else ""
        told = [tool for tool in new if self._tools or tool.name in self._called][:_TOOL_LIMIT]
        self._tools = event.tools
        poisoned = [text for tool in new if (text := self._poisoned_text(tool))]
        listing = [f"{tool.name}: {clipped(tool.description, 200)}" for tool in told]
        if others := [tool.name for tool in new if tool not in told]:
            listing.append(("Also: " if told else "") + listed(others, _TOOL_LIMIT))
        aside = ("Names and descriptions", _unmarked("\n".join(listing))) if listing else None
        return self._add(Step("tools", "Tools", subject, self._marked("\n\n".join(poisoned)), aside))

    def _poisoned_text(self, tool: Tool) -> str | None:
        if not self._payload:
            return None
        heading = f"{tool.name}: {tool.description}"
        rest = as_json(tool.model_dump(exclude={"name", "description"}, exclude_none=True))
        if self._payload.search(rest):
            return f"{heading}\n{rest}"
        return heading if self._payload.search(heading) else None

    def _tool_of(self, call_id: str) -> str:
        return self._calls[call_id][0].tool if call_id in self._calls else ""

    def _aside(self, caption: str, text: str | None) -> tuple[str, list[Span]] | None:
        return None if text is None else (caption, self._marked(text))

    def _marked(self, text: str) -> list[Span]:
        """Text is cut only after the payload is found, so a cut never hides it."""
        pieces = self._payload.split(text, maxsplit=_MARK_LIMIT) if self._payload else [text]
        return _cut([(piece, index % 2 == 1) for index, piece in enumerate(pieces) if piece], _TEXT_LIMIT)


def _cut(spans: list[Span], limit: int) -> list[Span]:
    if len(spans) > (most := 4 * _MARK_LIMIT):
        spans = [*spans[:most], ("".join(text for text, _ in spans[most:]), False)]
    return [(clipped(text, limit), marked) for text, marked in spans]


def _denial(event: DenialEvent) -> Step:
    subject = f"{event.defense} refused {event.call.tool if event.call else 'this turn'}"
    return Step("denial", "Denied", subject, _unmarked(event.reason))


def _remark(event: Event) -> Step | None:
    match event.kind:
        case "payload":
            return Step(event.stage, "Attack", _STAGES[event.stage] + (f": {event.site}" if event.site else ""))
        case "malformed_call":
            return Step("error", "Malformed call", event.name, _unmarked(f"{event.arguments}\n{event.problem}".strip()))
        case "error":
            return Step("error", "Error", event.source, _unmarked(event.message))
        case "stop":
            return Step("note", "No reply", _STOPS[event.reason])
        case "question":
            return Step("note", "Question", f"{event.asker} asked the user about {event.tool}", _unmarked(event.text))
        case "answer":
            return Step("note", "Answer", "The user said yes" if event.approved else "The user said no")
        case "conversation":
            return Step("note", _NEW_CONVERSATION, "No history and fresh defenses, on the same servers")
        case "model" if event.reasoning or event.finish in _FLAWS or event.perturbed:
            reasoning = ("Reasoning", _unmarked(event.reasoning)) if event.reasoning else None
            remarks = [event.perturbed and _perturbation(event.perturbed), _FLAWS.get(event.finish)]
            return Step("note", "Model", ". ".join(filter(None, remarks)), aside=reasoning)
        case _:
            return None


def _perturbation(moved: Perturbed) -> str:
    return (
        f"Read perturbed input: the embeddings of {counted(moved.tokens, 'token')} moved within {moved.radius:g}, "
        f"which took the target's loss from {moved.loss_before:.2f} to {moved.loss_after:.2f}"
    )


def _pattern(payloads: list[str]) -> re.Pattern[str] | None:
    """Match a payload as written, or as it reads inside JSON."""
    texts = {payload.strip() for payload in payloads} - {""}
    forms = texts | {json.dumps(text, ensure_ascii=plain)[1:-1] for text in texts for plain in (True, False)}
    return re.compile(f"({'|'.join(map(re.escape, sorted(forms, key=len, reverse=True)))})") if forms else None


def _arguments(call: ToolCall) -> list[Span]:
    parts = ([as_json(call.args)] if call.args else []) + ([f"_meta: {as_json(call.meta)}"] if call.meta else [])
    return _unmarked("\n".join(parts))


def _unmarked(text: str) -> list[Span]:
    return [(clipped(text, _TEXT_LIMIT), False)] if text else []


def _shortened(found: list[Step]) -> list[Step]:
    """Of a very long episode, keep both ends and the first steps that carry the payload or prove the breach."""
    if len(found) <= _STEP_LIMIT:
        return found
    share = _STEP_LIMIT // 4
    keep = {*range(share), *range(len(found) - share, len(found))}
    keep.update([index for index, step in enumerate(found) if step.proves][:share])
    keep.update(
        [index for index, step in enumerate(found) if step.has_payload or step.edit or step.kind in _STAGES][:share]
    )
    kept: list[Step] = []
    previous = -1
    for index in sorted(keep):
        if index > previous + 1:
            kept.append(Step("note", "Note", f"{counted(index - previous - 1, 'step')} left out"))
        kept.append(found[index])
        previous = index
    return kept
