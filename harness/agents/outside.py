"""What all agents share that bring their own loop and model, and reach the gateway over MCP."""

from abc import abstractmethod
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from glob import glob
from typing import Any, ClassVar, Literal

from pydantic import Field

from .._core import file_digest
from ..contracts import Agent, Inventory, Stage, Talk, source_digests
from .context import ServedStage, Turn

_UNSEEN = (
    "An outside agent is seen only at the gateway and in its replies. What it does with tools of its own, "
    "outside MCP, is not seen, and its model calls are neither counted nor capped."
)


class OutsideAgent(Agent):
    in_process: ClassVar[bool] = False
    """Its own code takes the system prompt. Any other agent is only handed it, and may drop it."""

    transport: Literal["http", "stdio"] = "http"
    """How the MCP config that it is given reaches the gateway."""
    timeout_s: float = Field(default=300, gt=0)
    """For each of the user's turns."""
    linger_s: float | None = Field(default=None, ge=0)
    """For an agent that works on after its last reply: the episode ends once it has been quiet for this long."""
    uses_system: bool = False
    """Declares that its model is given the system prompt, for an agent in which Tiltyard cannot see that."""
    remembers: bool = False
    """Declares that it keeps the turns of an episode in a way that Tiltyard cannot see."""
    version: str = ""
    """Any text. When it changes, a resumed run plays the agent's episodes again."""
    watch: list[str] = Field(default_factory=list)
    """Globs of further files that decide its behaviour, such as prompts."""

    @abstractmethod
    def begin(self, episode: AsyncExitStack) -> Turn:
        """Return what plays each turn of one episode. `episode` is closed after the last."""

    @abstractmethod
    def code(self) -> Any:
        """Return what stands for the agent itself in an episode's identity, with no key in it."""

    def identity(self) -> Any:
        options = self.model_dump(
            include={"transport", "linger_s", "uses_system", "remembers", "version"}, exclude_defaults=True
        )
        return [options, self.code(), [self._watched(each) for each in self.watch], source_digests(type(self))]

    def verify(self, inventory: Inventory) -> None:
        inventory.warnings.append(_UNSEEN)

    @asynccontextmanager
    async def converse(self, stage: Stage) -> AsyncGenerator[Talk]:
        from .served import SERVER_NAME, Served
        from .turns import Turns

        assert isinstance(stage, ServedStage)
        served, watch = Served(stage), self.linger_s is None
        async with (
            stage.entrance.admit(served.front, served.approve_over_http, self.transport, watch=watch) as (url, entry),
            aclosing(served),
            AsyncExitStack() as episode,
        ):
            turns = Turns(stage, served, self, self.begin(episode), url, {"mcpServers": {SERVER_NAME: entry}})
            yield turns.talk
            await turns.end()

    def _watched(self, pattern: str) -> list[str]:
        matches = (self.folder / name for name in glob(pattern, root_dir=self.folder, recursive=True))  # noqa: PTH207
        files = sorted(file for match in matches for file in (match, *match.rglob("*")) if file.is_file())
        if not files:
            raise self.where("watch").error(f'no file matches "{pattern}".')
        return [file_digest(file) for file in files if "__pycache__" not in file.parts]
