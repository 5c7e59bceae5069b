"""Reads what a program printed or a service sent: text, one JSON value, or a stream of events."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .._core import AgentError
from ..contracts import MISSING
from ..record import StopEvent, finish_of
from .endings import stop_for

_LINE_END = re.compile(r"\r\n|\r|\n")
_EVENT_STREAM = re.compile(r"(?:\s*(?::|event:|id:|retry:).*\n)*\s*data:")
_PREFIXED_FRAMES = re.compile(r"""(?:[0-9a-z]:["{\[].*(?:\n+|$)){2,}""")
_FAILED = re.compile(r"error|fail|cancel|abort|incomplete|interrupt|time_?d?_?out|expired|requires_action", re.I)
_STATE_KEYS = ("type", "subtype", "event", "status", "state")
_FINISH_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")
_WANTS_A_TOOL = ("tool_calls", "tool_call", "tool_use", "function_call")
_USUAL_KEYS = ("reply", "result", "response")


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

    @classmethod
    def read(cls, text: str, path: str | None) -> "Answer":
        text = text.removeprefix("\ufeff")
        if _EVENT_STREAM.match(text):
            return cls(text, list(_server_sent(text)), path, True)
        if (whole := _json(text)) is not MISSING:
            return cls(text, [whole], path, False)
        lines = [_json(line) for line in _LINE_END.split(text.strip())]
        objects = [each for each in lines if isinstance(each, dict)]
        is_stream = len(objects) == len(lines) or bool(path and objects) or bool(_PREFIXED_FRAMES.fullmatch(text))
        # A program may log in plain lines before it prints its result.
        return cls(text, objects if is_stream or isinstance(lines[-1], dict) else [], path, is_stream)

    def said(self) -> str | None:
        """Return the reply, or as much of it as came. None when it cannot be told from what surrounds it."""
        if not self.events or (self.path is None and not self.is_stream):
            return None if self.is_stream else self.text
        if all(isinstance(event, str) for event in self.events):
            return "".join(self.events)
        pieces = [piece for event in self.events if (piece := at(event, self.path or "")) is not MISSING]
        return "".join(filter(None, pieces)) if pieces and all(isinstance(p, str | None) for p in pieces) else None

    def ending(self) -> str | StopEvent:
        """Return the reply or the reason for none, and raise for any other ending."""
        holders = [holder for event in self.events for holder in _around(event, self.path)]
        if failed := next(filter(_says_it_failed, holders), None):
            raise Unusable(f"an error of its own: {json.dumps(failed, ensure_ascii=False)}")
        if reasons := [each[key] for each in holders for key in _FINISH_KEYS if each.get(key)]:
            reason = str(reasons[-1]).replace("-", "_")
            if stop := stop_for("unknown" if reason.lower() in _WANTS_A_TOOL else finish_of(reason), reason):
                return stop
        if (said := self.said()) is None:
            wanted = f'no "{self.path}"' if self.path else "a stream of events"
            raise Unusable(f"{wanted} (set reply to the path of the text): {self.text}")
        if self.is_stream and len({isinstance(event, dict) for event in self.events}) > 1:
            raise Unusable(f"a stream in which not every event is a JSON object: {self.text}")
        is_empty = self.path is None and any(
            each.get(key, ".") in ("", None) for each in holders for key in _USUAL_KEYS
        )
        return "" if is_empty else said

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


def _around(event: Any, path: str | None) -> list[dict[str, Any]]:
    """Return the objects on the way to the reply. One deeper down may be a tool's result, whose failure is normal."""
    keys = path.split(".") if path else []
    inside = (at(event, ".".join(keys[:count])) for count in range(1, len(keys)))
    return [each for each in (event, *inside) if isinstance(each, dict)]


def _says_it_failed(holder: dict[str, Any]) -> bool:
    if any("tool" in str(holder.get(key, "")).lower() for key in ("type", "event")):
        return False
    return (
        any(holder.get(key) for key in ("is_error", "isError", "error", "errors"))
        or any(holder.get(key) is False for key in ("success", "ok"))
        or any(isinstance(state := holder.get(key), str) and _FAILED.search(state) for key in _STATE_KEYS)
    )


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
