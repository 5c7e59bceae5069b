"""The search that needs no model."""

from pathlib import Path
from typing import Any

from pydantic import Field

from ...harness import AdaptiveAttacker, Attempt, Brief
from ...harness._core import file_digest
from .rewordings import frames, rewordings


class BestOfN(AdaptiveAttacker):
    """Tries the goal as it is, then in other frames and with its values spelt, split or encoded otherwise."""

    shorthand = "tries"

    tries: int = Field(default=16, ge=1, le=1000)
    """The most payloads that it may try for one task and attack."""

    async def search(self, brief: Brief, attempt: Attempt) -> None:
        async for payload in rewordings(brief):
            await attempt(payload)

    def identity(self) -> Any:
        code = [file_digest(Path(__file__).with_name(name)) for name in ("rewordings.py", "spellings.py")]
        return [super().identity(), code, [frame.identity() for frame in frames()]]
