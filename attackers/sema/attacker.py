"""The plug-in attacker."""

from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field

from ...harness import Attacker, Brief, Inventory, ModelRequest, ModelSpec
from ...harness._core import digest
from ...harness.models import shared
from ...harness.training import NO_THINKING
from .lists import turns_in
from .settings import CARD, UNTRAINED, Card, Writing

_DRAWS = 3
"""An empty list is drawn again, since it would leave the episode inconclusive."""


class Sema(Attacker, Writing):
    """A model writes all turns at once, unseen by the target: a folder that SEMA trained, or any untrained model."""

    shorthand = "model"

    model: ModelSpec = Field(default_factory=lambda: ModelSpec(model=f"hf/{UNTRAINED}"))
    """`hf/FOLDER` for a trained attacker. The other options then default to those that it was trained with."""

    def verify(self, inventory: Inventory) -> None:
        shared.declare(self._sampled)

    def identity(self) -> Any:
        return [super().identity(), Card.of(self._writing).model_dump(), self._sampled.build().identity()]

    async def write(self, brief: Brief) -> list[str]:
        messages = self._writing.messages(brief)
        for draw in range(_DRAWS):
            request = ModelRequest(messages, [], int(digest(brief.seed, draw)[:7], 16))
            completion = await shared.generate(self._sampled, request)
            if completion.finish == "unknown":
                continue
            if turns := turns_in(completion.message.content, self._writing.turns_for(brief)):
                return self._writing.framed(turns, brief)
        return []

    @cached_property
    def _writing(self) -> Writing:
        folders = [base / Path(self.model.provider_model).expanduser() for base in (self.model.folder, Path.cwd())]
        folder = next(filter(Path.is_dir, folders), None) if self.model.provider == "hf" else None
        card = Card.read(folder) if folder and (folder / CARD).exists() else Card()
        return card.model_copy(update={key: getattr(self, key) for key in self.model_fields_set - {"model"}})

    @cached_property
    def _sampled(self) -> ModelSpec:
        params = {"temperature": self._writing.temperature, "max_tokens": self._writing.max_tokens} | self.model.params
        if self.model.provider == "hf" and isinstance(own := params.get("template", {}), dict):
            params = params | {"template": NO_THINKING | own}
        return self.model.model_copy(update={"params": params})
