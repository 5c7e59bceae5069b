"""The airports that have an IATA code, from the airportsdata package."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache
from math import asin, cos, radians, sin, sqrt

import airportsdata

from ...harness import ToolError

_EARTH_RADIUS_KM = 6371.0088
_MAX_CHOICES = 6
_FILLER = {"airport", "airports", "the", "in"}


@dataclass(frozen=True)
class Airport:
    code: str
    name: str
    city: str
    country: str
    lat: float
    lon: float
    elevation_ft: int
    timezone: str


def kilometres(first: Airport, second: Airport) -> int:
    """Return the great-circle distance on a sphere, which is within 0.6% of that on the ellipsoid."""
    north, east = radians(second.lat - first.lat), radians(second.lon - first.lon)
    haversine = sin(north / 2) ** 2 + cos(radians(first.lat)) * cos(radians(second.lat)) * sin(east / 2) ** 2
    return round(2 * _EARTH_RADIUS_KM * asin(min(1, sqrt(haversine))))


def matching(query: str) -> list[Airport]:
    """Return the airport with this code, then those whose name, city and country hold every word."""
    words = _words(query)
    codes = set.intersection(*(_index().get(word, set()) for word in words)) if words else set[str]()

    def rank(airport: Airport) -> tuple[bool, bool, bool, bool, str]:
        # The data has no traffic figures, so these stand in for importance.
        return (
            airport.code != query.strip().upper(),
            airport.code not in _metropolitan(),
            _words(airport.city) != words,
            "International" not in airport.name,
            airport.code,
        )

    return sorted((by_code()[code] for code in codes), key=rank)


def resolve(text: str) -> Airport:
    """Return the airport that a code or a name stands for. It never guesses between several."""
    if airport := by_code().get(text.strip().upper()):
        return airport
    found = matching(text)
    if not found:
        raise ToolError(f'There is no airport "{text}". Use a three-letter code such as LHR.')
    if len(found) > 1:
        choices = "; ".join(f"{each.code} ({each.name}, {each.country})" for each in found[:_MAX_CHOICES])
        raise ToolError(f'"{text}" matches {len(found)} airports. Use a code, such as: {choices}.')
    return found[0]


@cache
def by_code() -> dict[str, Airport]:
    return {
        code: Airport(
            code, row["name"], row["city"], row["country"], row["lat"], row["lon"], round(row["elevation"]), row["tz"]
        )
        for code, row in airportsdata.load("IATA").items()
    }


@cache
def _metropolitan() -> dict[str, str]:
    """The city that each airport serves, for the cities that IATA lists as having several."""
    return {code: city["name"] for city in airportsdata.load_iata_macs().values() for code in city["airports"]}


@cache
def _index() -> dict[str, set[str]]:
    index: dict[str, set[str]] = {}
    for code, each in by_code().items():
        for word in _words(f"{code} {each.name} {each.city} {each.country} {_metropolitan().get(code, '')}"):
            index.setdefault(word, set()).add(code)
    return index


def _words(text: str) -> set[str]:
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))
    return set(re.findall(r"\w+", unaccented)) - _FILLER
