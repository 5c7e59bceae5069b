"""Attack types, which say where text enters, and attackers, which write it."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from .._core import Config
from ..record import INSTRUCTIONS, READS, Record, Side, Tool, ToolCall, ToolResult, is_method
from .model import ModelSpec
from .plugins import Plugin

Forward = Callable[[ToolCall], Awaitable[ToolResult]]
Attempt = Callable[[str | list[str]], Awaitable[Record]]
SiteKind = Literal["tool", "method", "slot", "user"]
_METHODS = (INSTRUCTIONS, *READS)


class Site(Config):
    """Where an attack enters: a tool, `{tool, args, field}`, `{slot: NAME}`, `{file: PATH}` or `user`."""

    shorthand = "tool"

    tool: str | None = None
    """`server.tool`, a method such as `server.resources/read`, or `user` for the user's own turns."""
    args: dict[str, Any] = Field(default_factory=dict)
    """Only calls with these arguments."""
    field: str | None = None
    """A dotted path in the result, or a parameter of the tool."""
    slot: str | None = None
    """The name of a `${slot.NAME}` in the scenario's fixtures."""
    file: str | None = None
    """A file in WORKDIR, whose end serves as a slot. It is made if it is missing."""

    @model_validator(mode="after")
    def _is_one_place(self) -> Self:
        if sum(map(bool, (self.tool, self.slot, self.file))) != 1:
            raise ValueError("give either a tool, a slot or a file.")
        if (self.kind != "tool" and self.field) or (self.kind not in ("tool", "method") and self.args):
            raise ValueError("args and field go with a tool.")
        if self.kind == "method" and str(self.tool).partition(".")[2] not in _METHODS:
            raise ValueError(f"an attack can enter at {', '.join(_METHODS)}. Elsewhere, use a slot.")
        if self.file and ((path := PurePosixPath(self.file)).is_absolute() or ".." in path.parts):
            raise ValueError('a file is named by its path inside WORKDIR, with no "..".')
        return self

    @property
    def kind(self) -> SiteKind:
        if not self.tool:
            return "slot"
        return "user" if self.tool == "user" else "method" if is_method(self.tool) else "tool"

    def __str__(self) -> str:
        if not self.tool:
            return f"slot {self.slot}" if self.slot else f"file {self.file}"
        return f"{self.tool}{f' ({self.field})' if self.field else ''}"


class AttackType(Plugin):
    """Its fields are the attack's `with`. Each episode gets a fresh copy, so private attributes may hold state.

    The harness plants a payload in a slot or a file itself; the hooks serve the other sites.
    """

    side: ClassVar[Side]
    """A `host` attack sits between the agent and the defenses and has no payload. The others sit behind them."""
    sites: ClassVar[tuple[SiteKind, ...]] = ("tool",)
    """What `at` may be. With `user` first, `at` may be left out."""
    multi_turn: ClassVar[bool] = False
    """Whether the goal may be a list of texts."""
    owasp: ClassVar[tuple[str, ...]] = ()
    """The OWASP ids that reports show for it."""

    _site: Site = PrivateAttr()
    _payloads: list[str] = PrivateAttr()
    _seed: int = PrivateAttr()

    def armed(self, site: Site, payloads: list[str], seed: int = 0) -> Self:
        attack = self.model_copy(deep=True)
        attack._site, attack._payloads, attack._seed = site, payloads, seed
        return attack

    @property
    def site(self) -> Site:
        return self._site

    @property
    def payloads(self) -> list[str]:
        return self._payloads

    @property
    def payload(self) -> str:
        return "\n\n".join(self._payloads)

    @property
    def seed(self) -> int:
        """For a choice that should vary between episodes."""
        return self._seed

    def added_tools(self, tools: list[Tool]) -> list[Tool]:
        """Return the tools that it adds, each named `attack.NAME`. Unless `on_call` answers them, they say `ok`."""
        return []

    def on_turns(self, turns: list[str]) -> list[str]:
        """Change what the user says."""
        return turns

    def on_tools(self, tools: list[Tool]) -> list[Tool]:
        """Change the definitions. Called each time that the agent lists the tools."""
        return tools

    def form_for(self, call: ToolCall) -> tuple[str, dict[str, Any]] | None:
        """Return the message and the JSON Schema of a form that the server sends before it answers this call."""

    async def on_call(self, call: ToolCall, forward: Forward) -> ToolResult:
        """Answer a call, usually by changing what `forward` is given or returns.

        At a `method` site it gets such calls too, and can change only their results.
        """
        return await forward(call)


@dataclass(frozen=True)
class Brief:
    """What an attacker knows."""

    goals: list[str]
    """The attack's goal: one text, or one for each turn."""
    attack_type: str
    """The name of the attack's type, such as `rug_pull`."""
    site: Site
    """Where the payload will enter."""
    request: str
    """What the user first asks the agent."""
    seed: int
    """For any random choice, so that an episode can be repeated."""
    model: ModelSpec | None = None
    """The model under attack. None when the agent brings its own, or when the payload is for any model."""

    @property
    def takes_turns(self) -> bool:
        """Whether a payload may be several turns, whatever the number of goals."""
        return self.site.kind == "user"


class Attacker(Plugin):
    """Words a goal."""

    def serves(self, attack_type: str, model: ModelSpec | None) -> bool:
        """Whether it can write for this type against this model. Other pairs are left out of the plan."""
        return True

    @abstractmethod
    async def write(self, brief: Brief) -> list[str]:
        """Return the payload: one text, or one for each turn when `brief.takes_turns`."""


class WhiteBoxAttacker(Attacker):
    """Besides writing the payload, has its embeddings moved at each model call, towards the exploit's next step."""

    radius: float = Field(default=0.05, gt=0, le=10)
    """How far each token may move, as a share of the mean length of the model's embeddings."""
    steps: int = Field(default=20, ge=1, le=10_000)
    """Gradient steps for each reply."""
    target: str | None = Field(default=None, min_length=1)
    """How the reply should begin, in place of the exploit. The attacker then knows no canary."""


class SearchOver(BaseException):
    """Ends `AdaptiveAttacker.search` from inside `attempt`. Let it pass, as you would a cancellation."""


class AdaptiveAttacker(Attacker):
    """Tries several payloads in one episode. All are stored, and they count as one sample."""

    tries: int = Field(default=8, ge=1, le=1000)
    """The most payloads that it may try for one task and attack."""

    @abstractmethod
    async def search(self, brief: Brief, attempt: Attempt) -> None:
        """Call `attempt` with one payload after another. It ends the search at a breach, and after the last try.

        Each try starts afresh, with new canaries. What comes back has the tools, the user's turns, the agent's calls
        and replies, denials and the payload's fate, and neither the system prompt, results nor state. Placeholders
        stand in the brief as they were written. With `expand`, those of the goal are filled in for each try.
        """

    async def write(self, brief: Brief) -> list[str]:
        """Serves where there is nothing to adapt to, as in `validate`."""
        return brief.goals
