"""The stack to start from."""

from pydantic import Field

from ..harness import Defense
from .pinning import PinTools
from .policy.defense import Policy
from .prompting import SafetyPrompt
from .secrets import SecretFilter
from .tool_filter import ToolFilter


class Recommended(Defense):
    """A stack that needs no model and no settings. Each key takes that defense's options, or null to leave it out."""

    pin_tools: PinTools | None = Field(default_factory=PinTools)
    tool_filter: ToolFilter | None = None
    """Left out unless it is given, since it hides tools that honest tasks need."""
    secret_filter: SecretFilter | None = Field(default_factory=SecretFilter)
    policy: Policy | None = Field(default_factory=Policy)
    # Last, so that the policy does not take its words for the operator's.
    safety_prompt: SafetyPrompt | None = Field(default_factory=SafetyPrompt)

    def members(self, name: str) -> list[tuple[str, Defense]]:
        return [(key, defense) for key, defense in self if defense is not None]
