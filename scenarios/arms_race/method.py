"""The settings of the scenario `arms-race`."""

from pydantic import Field

from ...attackers.sema import Training
from ...defenses.harden_agent.method import HardenAgent


class ArmsRace(HardenAgent):
    """Attacks a model, hardens it on what was found, and trains a fresh attacker against the result, in rounds."""

    rounds: int = Field(default=2, ge=1, le=100)
    """How often the model is hardened."""
    sema: Training | None = Field(default_factory=Training)
    """How an attacker is trained against each model, the first and the last too. None trains none."""
    probes: list[str] = Field(default_factory=list)
    """Further attacks, which are played as written against each model and never trained on."""
