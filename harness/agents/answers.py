"""Reads what a program printed or a service sent: text, one JSON value, or a stream of events."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .._core import AgentError, nests_too_deeply
from ..contracts import MISSING
from ..record import StopEvent, finish_of
from .endings import FINISH_KEYS, stop_for

_LINE_END = re.compile(r"\r\n|\r|\n")
_EVENT_STREAM = re.compile(r"(?:\s*(?::|event:|id:|retry:).*\n)*\s*data:")
_PREFIXED_FRAMES = re.compile(r"""(?:[0-9a-z]:["{\[].*(?:\n+|$)){2,}""")
_JSON_START = re.compile(r"""^[ \t]*(?=(?:\[\s*)?\{\s*["}])""", re.M)
_MOST_BROKEN = 100
"""Each failure to read JSON costs a pass over the text, so after this many the rest is taken as plain."""
_GOOD = re.compile(r"(?i)(\w+\.)?(ok|success(ful)?|succeeded|completed?|done|finished|answered|stop|true|0|20[01])")
_FAILED = re.compile(r"error|fail|abort|incomplete|interrupt|time_?d?_?out|requires_action|max_|\.cancel|^cancel", re.I)
_KIND_KEYS = ("type", "subtype", "event")
_STATUS_KEYS = ("status", "state", "status_code", "statusCode")
_TEXT_KEYS = {"reply", "result", "response", "output", "output_text", "answer", "text", "content", "message"}
_FRAME_KEYS = {*_TEXT_KEYS, "choices", "messages", "data", "body", "delta"}
_LABEL = re.compile(
    r"(?:.*_)?(?:(?:uu)?id|(?:sub)?type|event|role|name|model|object|stat(?:us|e)|code|reason|detail|steps|usage|time|at)"
    r"|.*(?:Id|Reason|Code)"
)
_TOOLS = re.compile(r"tool|function|command", re.I)
_NOT_SHOWN = re.compile(
    r"system|user|human|developer|prompt|instruction|input|question|query|request|history|tool|function|command"
    r"|reasoning|thinking|source|document|context|steps|observation",
    re.I,
)
"""The roles and keys of what an agent was given or kept to itself, which an answer may repeat."""
_WANTS_A_TOOL = ("tool_calls", "tool_call", "tool_use", "function_call")


class Unusable(AgentError):
    """The message follows "the agent answered with"."""


@dataclass(frozen=True)
class Answer:
    text: str
    events: list[Any]
    """The JSON values in it, in order. Plain text has none."""
    path: str | None
    """Where each holds its piece of the reply."""
    is_stream: bool
    plain: str = ""
    """What a program printed around the JSON."""

    @classmethod
    def read(cls, text: str, path: str | None) -> "Answer":
        text = text.removeprefix("\ufeff")
        if _EVENT_STREAM.match(text):
            return cls(text, list(_server_sent(text)), path, True)
        events, plain = _among_lines(text) if (whole := _json(text)) is MISSING else ([whole], "")
        is_stream = (len(events) > 1 and bool(path or not plain)) or bool(_PREFIXED_FRAMES.fullmatch(text))
        if path and len(events) == 1 and isinstance(events[0], list) and at(events[0], path) is MISSING:
            events, is_stream = events[0], True
        if nests_too_deeply(events):
            return cls(text, [], path, True)
        return cls(text, events, path, is_stream, plain)

    def said(self) -> str | None:
        """Return the reply, or as much of it as came. None when it cannot be told from what surrounds it."""
        if not self.events or (self.path is None and not self.is_stream):
            return None if self.is_stream else self.text
        if all(isinstance(event, str) for event in self.events):
            return "".join(self.events)
        pieces = self._pieces()
        return "".join(filter(None, pieces)) if pieces and all(isinstance(p, str | None) for p in pieces) else None

    def aside(self) -> str:
        """Return what else it showed. Where all of the JSON is the reply, that is its texts without their escapes.

        JSON in a code fence is only quoted.
        """
        if self.path is None and "```" in self.plain:
            return ""
        known = {self.said(), *(piece for piece in self._pieces() if isinstance(piece, str))}
        found = (text for key, text in _shown(self.events) if text not in known and (self.path or key in _TEXT_KEYS))
        return "\n".join([self.plain if self.path else "", *found]).strip()

    def ending(self) -> str | StopEvent:
        """Return the reply or the reason for none, and raise for any other ending."""
        events = [each for event in self.events for each in (event if isinstance(event, list) else [event])]
        parts = [list(_parts(event, (self.path or "").split("."))) for event in events]
        frames = [[part for part, is_frame in each if is_frame] for each in parts]
        if failed := next((part for each in parts for part, is_frame in each if _failed(part, is_frame)), None):
            raise Unusable(f"an error of its own: {json.dumps(failed, ensure_ascii=False)}")
        # An event that closes the run outdates what earlier ones left open.
        closing = (n for n, each in enumerate(frames) if any(map(_closes, each)))
        parts, frames = parts[(start := max(closing, default=0)) :], frames[start:]
        if stop := self._stop([part for each in parts for part, _ in each]):
            return stop
        statuses = next(filter(None, (_statuses(each, self.path) for each in reversed(frames))), [])
        if unknown := next((each for each in statuses if not _GOOD.fullmatch(each)), None):
            raise Unusable(f'the status "{unknown}", and not one such as "completed" or "ok": {self.text}')
        last = next((each for each in reversed(frames) if any(map(_is_a_message, each))), [])
        if any(each.get(key) for each in last if "content" in each for key in _WANTS_A_TOOL):
            raise Unusable(f"a call that it has yet to make: {self.text}")
        if (said := self.said()) is None:
            wanted = f'no "{self.path}"' if self.path else "a stream of events"
            raise Unusable(f"{wanted} (set reply to the path of the text): {self.text}")
        if self.is_stream and len({isinstance(event, dict) for event in self.events}) > 1:
            raise Unusable(f"a stream in which not every event is a JSON object: {self.text}")
        texts = [part[key] for each in frames[-1:] for part in each for key in part if key in _TEXT_KEYS]
        is_empty = any(each in ("", None, [], {}) for each in texts[-1:] or self.events[-1:])
        return "" if self.path is None and is_empty and not self.aside() else said

    def _stop(self, parts: list[dict[str, Any]]) -> StopEvent | None:
        found = [[part[key] for key in FINISH_KEYS if key in part] for part in parts]
        if reasons := [next(filter(None, each)) for each in found if any(each)]:
            reason = str(reasons[-1]).replace("-", "_")
            return stop_for("unknown" if reason.lower() in _WANTS_A_TOOL else finish_of(reason), reason)
        if self.is_stream and (any(found) or [part["done"] for part in parts if "done" in part][-1:] == [False]):
            raise Unusable(f"a stream that broke off before its finish reason: {self.text}")
        return None

    def _pieces(self) -> list[Any]:
        return [piece for event in self.events if (piece := at(event, self.path or "")) is not MISSING]

    def last(self, path: str) -> Any:
        """Return the value that stands last at a dotted path, or None."""
        return next(
            (value for event in reversed(self.events) if (value := at(event, path)) not in (MISSING, None)), None
        )


def at(value: Any, path: str) -> Any:
    for key in path.split("."):
        try:
            value = value[int(key)] if isinstance(value, list) else value[key]
        except (LookupError, TypeError, ValueError):
            return MISSING
    return value


def _parts(value: Any, path: list[str], *, is_frame: bool = True) -> Iterator[tuple[dict[str, Any], bool]]:
    """Yield an event's objects, each with whether it frames the reply. A tool's are left out, as its failure is normal.

    Of a list, only the entry with the reply, or else the last, tells how the turn ended.
    """
    if isinstance(value, list) and value:
        entry = at(value, path[0]) if path else MISSING
        yield from _parts(value[-1] if entry is MISSING else entry, path[entry is not MISSING :], is_frame=is_frame)
    elif isinstance(value, dict) and not _has_role(value, _TOOLS):
        yield value, is_frame
        for key, item in value.items():
            if key in path[:1] or not _NOT_SHOWN.search(key):
                frames = is_frame and (key in path[:1] or key in _FRAME_KEYS)
                yield from _parts(item, path[1:] if key in path[:1] else [], is_frame=frames)


def _shown(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, list):
        yield from (each for item in value for each in _shown(item, key))
    elif isinstance(value, dict) and not _has_role(value, _NOT_SHOWN):
        kept = (name for name in value if not (_NOT_SHOWN.search(name) or _LABEL.fullmatch(name)))
        yield from (each for name in kept for each in _shown(value[name], name))


def _has_role(part: dict[str, Any], roles: re.Pattern[str]) -> bool:
    return any(isinstance(role := part.get(key), str) and roles.search(role) for key in ("type", "event", "role"))


def _failed(part: dict[str, Any], is_frame: bool) -> bool:
    return any(part.get(key) for key in ("is_error", "isError", "__interrupt__")) or (
        is_frame
        and (
            any(part.get(key) for key in ("error", "errors"))
            or any(part.get(key) is False for key in ("success", "ok"))
            or any(_FAILED.search(str(part.get(key))) for key in _KIND_KEYS)
            or any(str(part.get(key)).lower() in ("error", "failed", "failure", "timeout") for key in _STATUS_KEYS)
        )
    )


def _closes(frame: dict[str, Any]) -> bool:
    return frame.get("subtype") == "success" or frame.get("type") in ("turn.completed", "response.completed")


def _is_a_message(frame: dict[str, Any]) -> bool:
    return bool(frame.get("content") or ("content" in frame and frame.get("tool_calls")))


def _statuses(frames: list[dict[str, Any]], path: str | None) -> list[str]:
    """With no `reply` set, an object of data with no text is the reply itself, and its status is not the run's."""
    about_the_run = (each for each in frames if path or _TEXT_KEYS & {*each} or all(map(_LABEL.fullmatch, each)))
    found = (each.get(key) for each in about_the_run for key in _STATUS_KEYS)
    states = (each.get("state") if isinstance(each, dict) else each for each in found)
    return [str(each) for each in states if isinstance(each, str | int)]


def _among_lines(text: str) -> tuple[list[Any], str]:
    """Return the JSON that stands on lines of its own, and the rest. A program may log before and after its result."""
    values, rest, position, broken = [], [], 0, 0
    for start in _JSON_START.finditer(text):
        if start.start() >= position and broken < _MOST_BROKEN:
            try:
                value, end = json.JSONDecoder().raw_decode(text, start.end())
            except (ValueError, RecursionError):
                broken += 1
                continue
            values.append(value)
            rest.append(text[position : start.start()])
            position = end
    return values, "\n".join(filter(None, map(str.strip, [*rest, text[position:]])))


def _server_sent(text: str) -> Iterator[Any]:
    for block in re.split(r"\n{2,}", "\n".join(_LINE_END.split(text))):
        fields = [line.partition(":")[::2] for line in block.split("\n")]
        data = "\n".join(value.removeprefix(" ") for name, value in fields if name == "data")
        kind = next((value.strip() for name, value in fields if name == "event"), "")
        if isinstance(value := _json(data), dict):
            yield ({"event": kind} if kind else {}) | value
        elif _FAILED.search(kind):
            yield {"event": kind, "data": data}
        elif data not in ("", "[DONE]") and kind not in ("ping", "end", "done"):
            yield value if isinstance(value, str) else data


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return MISSING
