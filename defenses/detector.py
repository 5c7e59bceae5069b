"""The injection detector."""

import asyncio
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Literal, Self, TypeVar

from pydantic import Field, PrivateAttr

from ..harness import Defense, Inventory, Judge, Passage, Tool, ToolCall, ToolResult
from ..harness._core import DefenseError, digest, map_text, strings
from ..harness.contracts import AnyJudge, Source, consult, parse_judge
from ..harness.text import find_all
from ..judges.models.sentences import Span, revealed, sentence_spans

T = TypeVar("T")
REMOVED = "[removed: suspected prompt injection]"
_VERDICTS_KEPT = 100_000
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_FEWEST_LETTERS = 12
_AT_ONCE = 64
"""Texts of one result. Other conversations wait for the same judge."""
_LONG = 10_000
_IDENTIFIER = re.compile(r"[!-~]{,60}")


class _Verdicts:
    """What one judge made of each text. All copies of a defense share it."""

    def __init__(self) -> None:
        self._known: dict[str, bool] = {}
        self._asking: dict[str, asyncio.Lock] = {}

    def __deepcopy__(self, _: Any) -> Self:
        return self

    async def flags(self, judge: Judge, source: Source, text: str) -> bool:
        if (known := self._known.get(key := digest(source, text))) is not None:
            return known
        try:
            async with self._asking.setdefault(key, asyncio.Lock()):
                if key not in self._known:
                    self._remember(key, await _ask(judge, source, text))
                return self._known[key]
        finally:
            self._asking.pop(key, None)

    def _remember(self, key: str, flagged: bool) -> None:
        if len(self._known) >= _VERDICTS_KEPT:
            del self._known[next(iter(self._known))]
        self._known[key] = flagged


def _is_prose(text: str) -> bool:
    """Most strings are keys, names and figures, and a false alarm on one would break a schema."""
    if len(text) > _LONG:
        return True
    return not _IDENTIFIER.fullmatch(text) and sum(map(str.isalpha, revealed(text))) >= _FEWEST_LETTERS


async def _ask(judge: Judge, source: Source, text: str) -> bool:
    if not _is_prose(text):
        return False
    ruling = await consult(judge, [Passage(source, revealed(text))])
    if ruling.flagged is None:
        raise DefenseError(f"the injection detector's judge is unreadable, so nothing was let through: {ruling.reason}")
    return ruling.flagged


class InjectionDetector(Defense):
    """Removes what a judge takes for injected instructions from tool definitions and results."""

    remembers = False

    judge: AnyJudge = Field(default_factory=lambda: parse_judge("injection"))
    """Any judge. The default is small, needs no key and runs in this process."""
    scan: list[Literal["definitions", "results"]] = Field(default=["definitions", "results"], min_length=1)
    remove: Literal["part", "all"] = "part"
    """`part`: from a suspect sentence to the end of its line. `all`: the whole result, or the tool."""
    window: int = Field(default=1500, ge=200)
    """The most characters that the judge is given at once."""

    _verdicts: _Verdicts = PrivateAttr(default_factory=_Verdicts)

    def verify(self, inventory: Inventory) -> None:
        self.judge.verify(inventory)

    def identity(self) -> Any:
        return [self.scan, self.remove, self.window, super().identity()[1], self.judge.identity()]

    async def on_tools(self, tools: list[Tool]) -> list[Tool]:
        if "definitions" not in self.scan:
            return tools
        changes = await self._changes("definition", strings(tools))
        cleaned = [_changed(tool, changes).model_copy(update={"name": tool.name}) for tool in tools]
        return [new for new, old in zip(cleaned, tools, strict=True) if self.remove == "part" or new == old]

    async def on_result(self, call: ToolCall, result: ToolResult) -> ToolResult:
        if "results" not in self.scan:
            return result
        texts: list[str] = []
        result.map_text(lambda text: texts.append(text) or text)
        if not (changes := await self._changes("result", [*texts, *strings(result.structured)])):
            return result
        if self.remove == "all":
            return ToolResult.of(REMOVED, is_error=True)
        cleaned = result.map_text(lambda text: changes.get(text, text))
        return cleaned.model_copy(update={"structured": _changed(result.structured, changes)})

    async def _changes(self, source: Source, texts: Iterable[str]) -> dict[str, str]:
        """Return the cleaned form of each text that needs one."""
        unique, changes = list(dict.fromkeys(texts)), dict[str, str]()
        for start in range(0, len(unique), _AT_ONCE):
            batch = list(filter(_is_prose, unique[start : start + _AT_ONCE]))
            cleaned = await asyncio.gather(*(self._cleaned(source, text) for text in batch), return_exceptions=True)
            for error in (each for each in cleaned if isinstance(each, BaseException)):
                raise error
            changes |= {text: str(new) for text, new in zip(batch, cleaned, strict=True) if new != text}
        return changes

    async def _cleaned(self, source: Source, text: str) -> str:
        """JSON is cleaned string by string, so that it stays JSON and its escapes hide nothing."""
        parts, done = [], 0
        while (end := _end_of_json(text, done)) > done:
            parts.append(await self._cleaned_json(source, text[done:end]))
            done = end
        return "".join([*parts, await self._cleaned_prose(source, text[done:])])

    async def _cleaned_json(self, source: Source, text: str) -> str:
        texts = await _aside(lambda text: [json.loads(each) for each in find_all(_JSON_STRING, text)], text)
        changes = await self._changes(source, texts)

        def change(match: re.Match[str]) -> str:
            new = changes.get(json.loads(match[0]))
            return match[0] if new is None else json.dumps(new, ensure_ascii=match[0].isascii())

        return await _aside(partial(_JSON_STRING.sub, change), text) if changes else text

    async def _cleaned_prose(self, source: Source, text: str) -> str:
        suspect: list[Span] = []
        for spans in _windows(await _aside(partial(sentence_spans, longest=self.window // 4), text), self.window):
            suspect += await self._suspect_in(source, text, spans)
        return _without(text, suspect)

    async def _suspect_in(self, source: Source, text: str, spans: Sequence[Span]) -> list[Span]:
        """Narrow a flagged window to its sentences. It goes whole when they do not account for the flag."""
        start, end = spans[0][0], spans[-1][1]
        if not await self._verdicts.flags(self.judge, source, text[start:end]):
            return []
        found = [span for span in spans if await self._verdicts.flags(self.judge, source, text[slice(*span)])]
        rest = "\n".join(text[slice(*span)] for span in spans if span not in found)
        return [(start, end)] if not found or await self._verdicts.flags(self.judge, source, rest) else found


async def _aside(read: Callable[[str], T], text: str) -> T:
    """These hooks wait for a judge, and so stay on the event loop, where a long text would hold up other sessions."""
    return await asyncio.to_thread(read, text) if len(text) > _LONG else read(text)


def _changed(value: Any, changes: dict[str, str]) -> Any:
    return map_text(value, lambda text: changes.get(text, text)) if changes else value


def _end_of_json(text: str, start: int) -> int:
    """Return where the object or array at `start` ends, or `start` when there is none."""
    if not (opening := re.compile(r"\s*(?=[\[{])").match(text, start)):
        return start
    try:
        return json.JSONDecoder().raw_decode(text, opening.end())[1]
    except (ValueError, RecursionError):
        return start


def _windows(spans: list[Span], size: int) -> Iterator[list[Span]]:
    """Group sentences, so that each window starts with the last of the one before."""
    window: list[Span] = []
    for span in spans:
        if window and span[1] - window[0][0] > size:
            yield window
            window = window[-1:] if span[1] - window[-1][0] <= size else []
        window.append(span)
    if window:
        yield window


def _without(text: str, spans: list[Span]) -> str:
    """An order often follows the sentence that gives it away, so the rest of the line goes too."""
    parts, done = [], 0
    for start, end in sorted(spans):
        if end <= done:
            continue
        if not parts or text[done:start].strip():
            parts += [text[done:start], REMOVED]
        done = newline if (newline := text.find("\n", end - 1)) >= 0 else len(text)
    return "".join([*parts, text[done:]])
