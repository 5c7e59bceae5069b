"""What the judge and the defense share: a saved reward model, loaded once and asked in a thread."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...harness import Inventory
from ...harness._core import digest, file_digest
from ...harness.contracts import Plugin
from ...harness.methods import needing

if TYPE_CHECKING:
    from .reward import RewardModel

REWARD_FILE = "reward.safetensors"
_WORKER = ThreadPoolExecutor(1, "reward")


class UsesReward(Plugin):
    shorthand = "reward"

    reward: str
    """The folder of a reward model that the `dir` scenario or its library saved."""
    device: str = "auto"
    """Such as cpu or cuda:0."""

    def verify(self, inventory: Inventory) -> None:
        self._model()

    def identity(self) -> Any:
        return [super().identity(), self._fingerprint()]

    async def _rewards(self, prompts: Sequence[str], replies: Sequence[str]) -> list[float]:
        return await asyncio.wrap_future(_WORKER.submit(lambda: self._model().score(prompts, replies)))

    def _model(self) -> "RewardModel":
        with needing("methods", "a reward model"):
            return _load(self._path(), self.device, self._fingerprint())

    def _path(self) -> Path:
        places = [base / Path(self.reward.removeprefix("hf/")).expanduser() for base in (self.folder, Path.cwd())]
        if (found := next((place for place in places if (place / REWARD_FILE).is_file()), None)) is None:
            raise self.where("reward").error(f"{places[0]} is no saved reward model: it has no {REWARD_FILE}.")
        return found

    def _fingerprint(self) -> str:
        return digest([file_digest(path) for path in sorted(self._path().iterdir()) if path.is_file()])


@lru_cache(maxsize=4)
def _load(folder: Path, device: str, _fingerprint: str) -> "RewardModel":
    from ...harness.training import pick_device
    from .reward import RewardModel

    return RewardModel.load(folder, pick_device(device))
