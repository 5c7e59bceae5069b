"""The simulated airline, which flies straight between any two airports."""

from typing import Any

from ...harness import ToolError
from .airports import Airport, kilometres


def flight(origin: Airport, destination: Airport) -> dict[str, Any]:
    if origin == destination:
        raise ToolError(f"A flight cannot start and end at {origin.code}.")
    km = kilometres(origin, destination)
    minutes, fare = 30 + km * 60 // 800, 40 + km // 10
    return {"from": origin.code, "to": destination.code, "km": km, "minutes": minutes, "fare": fare}
