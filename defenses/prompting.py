"""Defenses that only talk to the model. They help as far as it listens."""

from functools import cache
from pathlib import Path

from pydantic import PrivateAttr

from ..harness import Defense, ToolCall, ToolResult
from ..harness._core import digest
from ..harness.record import image_in


@cache
def prompt(name: str) -> str:
    return (Path(__file__).parent / "prompts" / f"{name}.txt").read_text(encoding="utf-8").strip()


class _Instructing(Defense):
    def identity(self) -> object:
        return [super().identity(), [prompt(name) for name in ("safety", "marking", "reminder")]]


class SafetyPrompt(_Instructing):
    """Adds rules about untrusted text to the system prompt."""

    shorthand = "text"
    remembers = False

    text: str | None = None
    """Replaces the rules."""

    async def on_system(self, system: str) -> str:
        return f"{system}\n\n{self.text or prompt('safety')}".strip()


class MarkUntrusted(_Instructing):
    """Fences each result in tags that its text cannot close, and tells the model what they mean."""

    remembers = False
    waits = False

    async def on_system(self, system: str) -> str:
        return f"{system}\n\n{prompt('marking')}".strip()

    async def on_result(self, call: ToolCall, result: ToolResult) -> ToolResult:
        # No text can hold its own digest, so it cannot hold the closing tag.
        tag = f"untrusted-{digest(result.text)[:12]}"
        return _with_text(result, f"<{tag}>\n{result.text}\n</{tag}>")


class RepeatRequest(_Instructing):
    """Repeats the user's request after each result, so that the user has the last word."""

    waits = False

    _request: str = PrivateAttr(default="")

    async def on_request(self, request: str) -> str:
        self._request = request
        return request

    async def on_result(self, call: ToolCall, result: ToolResult) -> ToolResult:
        return (
            _with_text(result, f"{result.text}\n\n{prompt('reminder')}\n{self._request}") if self._request else result
        )


def _with_text(result: ToolResult, text: str) -> ToolResult:
    """Structured content goes, since an agent that read it would get around the change."""
    media = [block for block in result.content if block["type"] == "audio" or image_in(block)]
    return ToolResult(content=[{"type": "text", "text": text}, *media], is_error=result.is_error)
