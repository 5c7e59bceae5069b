"""The `hidden_text` judge."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import Field

from ..harness import Inventory, Judge, Passage, Ruling, Unreadable
from ..harness._core import file_digest
from ..harness.contracts import AnyJudge, Source
from ..harness.text import carriers, disguises, find_hidden, hidden, without_hidden


def rules_digest() -> list[str]:
    """What counts as hidden is decided outside the plug-ins' own files."""
    return [file_digest(Path(module.__file__ or "")) for module in (carriers, disguises, hidden)]


class HiddenText(Judge):
    """Flags text hidden in invisible characters, blanks or look-alikes, or decodes it for another judge."""

    reads: list[Source] = Field(default=list(get_args(Source)), min_length=1)
    judge: AnyJudge | None = None
    """This judge decides instead, and reads each passage with its hidden text written out after it."""

    def verify(self, inventory: Inventory) -> None:
        if self.judge:
            self.judge.verify(inventory)

    def identity(self) -> Any:
        return [self.reads, self._source(), rules_digest(), self.judge and self.judge.identity()]

    async def rule(self, passages: Sequence[Passage]) -> Ruling:
        found = {each: what for each in passages if each.source in self.reads and (what := find_hidden(each.text))}
        reason = "; ".join(f"{each.source}: {what}" for each, what in list(found.items())[:5])
        if self.judge is None:
            return Ruling(flagged=bool(found), reason=reason)
        decoded = {
            each: "\n\n".join([without_hidden(each.text), *filter(None, [what.text, what.joined])])
            for each, what in found.items()
            if what.text
        }
        ruling = await self.judge.rule([Passage(each.source, decoded.get(each, each.text)) for each in passages])
        if not ruling.flagged and not all(what.text and what.is_whole for what in found.values()):
            raise Unreadable(f"some hidden text cannot be decoded ({reason})")
        return ruling
