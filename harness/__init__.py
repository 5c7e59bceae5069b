"""Tiltyard's public interface: `await run(load("rent.yaml"))`, and the extension points.

Each name is imported on first use, so that `tiltyard --help` and the pytest plugin stay quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

_EXPORTS = {
    "agents.context": ["AgentContext"],
    "contracts.agent": ["Agent", "Stage"],
    "contracts.attack": ["AdaptiveAttacker", "AttackType", "Attacker", "Brief", "Site"],
    "contracts.check": ["Check", "Evidence", "Probe", "Unreadable"],
    "contracts.defense": ["Defense"],
    "contracts.inventory": ["Inventory"],
    "contracts.judge": ["Judge", "Passage", "Ruling"],
    "contracts.method": ["Figure", "Method", "MethodContext", "MethodResult", "Metric"],
    "contracts.server": ["InProcess", "Process", "Remote", "Server"],
    "contracts.state_server": ["StateServer", "ToolError", "tool"],
    "contracts.tools": ["Denial", "Tool", "ToolCall", "ToolResult"],
    "errors": ["BadInput", "TiltyardError"],
    "models": ["Completion", "Message", "Model", "ModelRequest"],
    "record": ["Finding", "Record", "Row", "Verdict"],
    "runner": ["Arena", "Bout", "Episode", "Pair", "Run", "run", "validate"],
    "scenario": ["Scenario", "ScenarioFolder", "load"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}

if TYPE_CHECKING:
    from ._core import BadInput, TiltyardError
    from .agents import AgentContext
    from .contracts import (
        AdaptiveAttacker,
        Agent,
        Attacker,
        AttackType,
        Brief,
        Check,
        Defense,
        Evidence,
        Figure,
        InProcess,
        Inventory,
        Judge,
        Method,
        MethodContext,
        MethodResult,
        Metric,
        Model,
        Passage,
        Probe,
        Process,
        Remote,
        Ruling,
        Server,
        Site,
        Stage,
        StateServer,
        ToolError,
        Unreadable,
        tool,
    )
    from .record import (
        Completion,
        Denial,
        Finding,
        Message,
        ModelRequest,
        Record,
        Row,
        Tool,
        ToolCall,
        ToolResult,
        Verdict,
    )
    from .runner import Arena, Bout, Episode, Pair, Run, run, validate
    from .scenario import Scenario, ScenarioFolder, load
else:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_MODULES[name]}", __name__), name)

    def __dir__() -> list[str]:
        return __all__
