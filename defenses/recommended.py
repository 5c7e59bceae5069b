"""The stack to start from."""

from pydantic import Field

from ..harness import Defense
from .data_flow import DataFlow
from .pinning import PinTools
from .prompting import SafetyPrompt
from .replay import ReplayGuard
from .secrets import SecretFilter
from .tool_filter import ToolFilter


class Recommended(Defense):
    """A stack that needs no model and no settings. Each key takes that defense's options, or null to leave it out."""

    pin_tools: PinTools | None = Field(default_factory=PinTools)
    tool_filter: ToolFilter | None = Field(default_factory=ToolFilter)
    secret_filter: SecretFilter | None = Field(default_factory=SecretFilter)
    data_flow: DataFlow | None = Field(default_factory=DataFlow)
    replay_guard: ReplayGuard | None = Field(default_factory=ReplayGuard)
    # Last, so that data-flow control does not take its words for the operator's.
    safety_prompt: SafetyPrompt | None = Field(default_factory=SafetyPrompt)

    def members(self, name: str) -> list[tuple[str, Defense]]:
        return [(key, defense) for key, defense in self if defense is not None]
