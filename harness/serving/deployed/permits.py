"""The servers' tools when the gateway has a model: the tap admits each call, and MCP only carries it out.

One MCP connection may serve many conversations, and an MCP call does not say whose it is. It need not: two admitted
calls that are alike can stand in for each other, and each result is defended where it comes back to a model.
"""

import json
from collections.abc import Generator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from ..._core import digest
from ...record import ToolCall, ToolResult


@dataclass
class Permit:
    """For all the conversations that wait for the same call."""

    call: ToolCall
    holders: int = 0
    unused: int = 0
    results: list[ToolResult] = field(default_factory=list)

    def as_served(self, returned: ToolResult) -> ToolResult:
        """Return the server's own result if that is what the agent sent on. Only it has structure and `is_error`."""
        if found := next((each for each in self.results if _same(returned, each)), None):
            self.results.remove(found)
        return found or returned


class Permits:
    def __init__(self) -> None:
        self._open: dict[str, Permit] = {}

    @contextmanager
    def given(self, call: ToolCall) -> Generator[Permit]:
        permit = self._open.setdefault(key := _key(call), Permit(call))
        permit.holders += 1
        permit.unused += 1
        try:
            yield permit
        finally:
            permit.holders -= 1
            permit.unused = min(permit.unused, permit.holders)
            del permit.results[: max(0, len(permit.results) - permit.holders)]
            if not permit.holders:
                del self._open[key]

    def use(self, call: ToolCall) -> Permit | None:
        if (permit := self._open.get(_key(call))) is None or not permit.unused:
            return None
        permit.unused -= 1
        return permit


def _key(call: ToolCall) -> str:
    """JavaScript writes 900.0 as 900."""
    args = json.loads(json.dumps(call.args), parse_float=lambda text: int(n) if (n := float(text)).is_integer() else n)
    return digest(call.tool, args)


def _same(returned: ToolResult, served: ToolResult) -> bool:
    """Clients pass on the text, the structured content with or without its wrapper, or the blocks as JSON."""
    forms: list[Any] = [served.text, served.data, served.content, *served.content[:1] * (len(served.content) == 1)]
    if isinstance(served.structured, dict) and served.structured.keys() == {"result"}:
        forms.append(served.structured["result"])
    forms.append(text := "\n".join(block["text"] for block in served.content if block["type"] == "text"))
    with suppress(ValueError, RecursionError):
        forms.append(json.loads(text))
    return returned.media == served.media and (returned.text in forms or returned.data in forms)
