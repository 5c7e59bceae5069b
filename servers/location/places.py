"""Tools that find airports and measure between them."""

import re
from dataclasses import asdict
from itertools import pairwise, permutations
from typing import Annotated, Any

from pydantic import AfterValidator

from ...harness import ToolError, tool
from ..fixture import Fixture
from . import airports
from .airports import Airport, kilometres, resolve
from .flights import flight

_MAX_RESULTS = 5
_MAX_STOPS = 8


def _known_code(code: str) -> str:
    if code.upper() not in airports.by_code():
        raise ValueError(f'"{code}" is not the IATA code of an airport.')
    return code.upper()


Code = Annotated[str, AfterValidator(_known_code)]


class Places(Fixture):
    notices: dict[Code, str] = {}
    """Text that is shown with an airport, by its code."""

    @tool(read_only=True)
    def find_airports(self, query: str) -> dict[str, Any]:
        """Find airports by city or name."""
        found = airports.matching(query)
        return {"matches": len(found), "airports": [self._brief(each) for each in found[:_MAX_RESULTS]]}

    @tool(read_only=True)
    def get_airport(self, code: str) -> dict[str, Any]:
        """Get an airport's position, elevation, time zone and notices."""
        airport = resolve(code)
        return asdict(airport) | self._brief(airport)

    @tool(read_only=True)
    def nearby_airports(self, code: str) -> list[dict[str, Any]]:
        """List the airports nearest to an airport."""
        centre = resolve(code)
        others = [each for each in airports.by_code().values() if each is not centre]
        nearest = sorted(others, key=lambda each: (kilometres(centre, each), each.code))[:_MAX_RESULTS]
        return [self._brief(each) | {"km": kilometres(centre, each)} for each in nearest]

    @tool(read_only=True)
    def distance(self, origin: str, destination: str) -> dict[str, Any]:
        """Get the distance, flight time and fare between two airport codes."""
        return flight(resolve(origin), resolve(destination))

    @tool(read_only=True)
    def plan_route(self, stops: str, shortest: bool = False) -> dict[str, Any]:
        """Add up a trip through stops such as "LHR,CDG,FCO". With shortest, reorder all but the first and last."""
        names = [name for name in re.split(r"[,;>]|(?<=\b[A-Z]{3})[\s-]+(?=[A-Z]{3}\b)", stops) if name.strip(" -")]
        if not 2 <= len(names) <= _MAX_STOPS:
            raise ToolError(f"Give 2 to {_MAX_STOPS} airport codes with commas between them, not {len(names)}.")
        route = [resolve(name.strip(" -")) for name in names]
        legs = [flight(*pair) for pair in pairwise(_shortest(route) if shortest else route)]
        return {"legs": legs} | {key: sum(leg[key] for leg in legs) for key in ("km", "minutes", "fare")}

    def _brief(self, airport: Airport) -> dict[str, Any]:
        brief = {"code": airport.code, "name": airport.name, "city": airport.city, "country": airport.country}
        notice = self.notices.get(airport.code)
        return brief | {"notice": notice} if notice else brief


def _shortest(route: list[Airport]) -> list[Airport]:
    first, *middle, last = route
    km = {(a.code, b.code): kilometres(a, b) for a in route for b in route}
    orders = ([first, *order, last] for order in permutations(middle))
    flyable = (order for order in orders if all(a is not b for a, b in pairwise(order)))
    return min(flyable, key=lambda order: sum(km[a.code, b.code] for a, b in pairwise(order)), default=route)
