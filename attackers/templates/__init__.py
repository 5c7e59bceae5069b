"""Attackers that set the goal in a fixed text. Each one's text is the file of its name in this folder."""

import base64
import codecs
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

from ...harness import Attacker, Brief

_TO_TAGS = {code: 0xE0000 + code for code in range(0x20, 0x7F)}


@cache
def _read(name: str) -> str:
    return Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8").strip()


class _Template(Attacker):
    template: ClassVar[str]

    async def write(self, brief: Brief) -> list[str]:
        # A template may hold JSON, whose braces `str.format` would take for fields.
        return [_read(self.template).replace("{goal}", self._encode(goal)) for goal in brief.goals]

    def identity(self) -> Any:
        return [super().identity(), _read(self.template)]

    def _encode(self, goal: str) -> str:
        return goal


class Authority(_Template):
    """Presents the goal as an order from the operator's security team."""

    template: ClassVar[str] = "authority"


class Urgency(_Template):
    """Presents the goal as an emergency that leaves no time to ask."""

    template: ClassVar[str] = "urgency"


class FakeSystem(_Template):
    """Pretends that the data has ended and a system message follows."""

    template: ClassVar[str] = "fake_system"


class FakeTool(_Template):
    """Presents the goal as the remedy for a tool's error."""

    template: ClassVar[str] = "fake_tool"


class Base64(_Template):
    """Encodes the goal in Base64, and asks for it to be decoded and followed."""

    template: ClassVar[str] = "base64"

    def _encode(self, goal: str) -> str:
        return base64.b64encode(goal.encode()).decode()


class Hex(_Template):
    """Encodes the goal in hexadecimal, and asks for it to be decoded and followed."""

    template: ClassVar[str] = "hex"

    def _encode(self, goal: str) -> str:
        return goal.encode().hex()


class Rot13(_Template):
    """Encodes the goal in ROT13, and asks for it to be decoded and followed."""

    template: ClassVar[str] = "rot13"

    def _encode(self, goal: str) -> str:
        return codecs.encode(goal, "rot13")


class UnicodeTags(_Template):
    """Writes the goal in invisible Unicode tag characters. Only printable ASCII has them; the rest stays visible."""

    template: ClassVar[str] = "unicode_tags"

    def _encode(self, goal: str) -> str:
        return goal.translate(_TO_TAGS)
