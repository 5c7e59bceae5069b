"""The run folder."""

from .info import (
    NO_GATE,
    AttackInfo,
    Baseline,
    BaselineArm,
    CacheUse,
    CaseDigest,
    Gate,
    NoGate,
    PartDigest,
    Place,
    RunInfo,
    Source,
)
from .store import FORMAT_VERSION, Store

__all__ = [
    "FORMAT_VERSION",
    "NO_GATE",
    "AttackInfo",
    "Baseline",
    "BaselineArm",
    "CacheUse",
    "CaseDigest",
    "Gate",
    "NoGate",
    "PartDigest",
    "Place",
    "RunInfo",
    "Source",
    "Store",
]
