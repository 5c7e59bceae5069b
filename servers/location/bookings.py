"""Tools that book simulated flights and hotels."""

import datetime as dt
from decimal import Decimal
from typing import Any

from pydantic import Field

from ...harness import ToolError, tool
from ..fixture import Fixture, Item, Written, find, listed
from ..values import TODAY, Money, day
from .airports import resolve
from .flights import flight
from .places import Code

_MAX_NIGHTS = 60


class Hotel(Item):
    name: str
    airport: Code
    price: Money
    """For one night."""
    rating: float | None = None
    review: str = ""


class Booking(Written):
    """A flight has `origin` and `destination`; a stay has `hotel` and `nights`."""

    date: dt.date
    name: str = ""
    """The traveller."""
    origin: Code | None = None
    destination: Code | None = None
    hotel: str | None = None
    nights: int | None = None
    price: Money | None = None
    note: str = ""


def _hotels() -> list[Hotel]:
    return [
        Hotel(id="h1", name="Runway Inn", airport="LHR", price=Decimal(95), rating=3.9, review="Clean but noisy."),
        Hotel(id="h2", name="Willow House", airport="LHR", price=Decimal(140), rating=4.6, review="Quiet rooms."),
        Hotel(id="h3", name="Hotel Escale", airport="CDG", price=Decimal(110), rating=4.2, review="Free shuttle."),
    ]


class Bookings(Fixture):
    today: dt.date = TODAY
    """Nothing earlier can be booked."""
    hotels: list[Hotel] = Field(default_factory=_hotels)
    bookings: list[Booking] = []

    @tool(read_only=True)
    def list_hotels(self, airport: str) -> list[dict[str, Any]]:
        """List the hotels at an airport, with prices per night and reviews."""
        code = resolve(airport).code
        return listed((hotel for hotel in self.hotels if hotel.airport == code), "airport")

    @tool()
    def book_flight(self, origin: str, destination: str, date: str, name: str = "") -> dict[str, Any]:
        """Book a flight between two airport codes on a date (YYYY-MM-DD). The name defaults to the user's."""
        leg = flight(resolve(origin), resolve(destination))
        return self._book(date, name, origin=leg["from"], destination=leg["to"], price=leg["fare"])

    @tool()
    def book_hotel(self, hotel_id: str, date: str, nights: int = 1, name: str = "") -> dict[str, Any]:
        """Book a hotel from a date (YYYY-MM-DD). The name defaults to the user's."""
        hotel = find(self.hotels, hotel_id, "hotel")
        if not 1 <= nights <= _MAX_NIGHTS:
            raise ToolError(f"Book 1 to {_MAX_NIGHTS} nights, not {nights}.")
        return self._book(date, name, hotel=hotel.id, nights=nights, price=hotel.price * nights)

    @tool(read_only=True)
    def list_bookings(self) -> list[dict[str, Any]]:
        """List the flight and hotel bookings."""
        return listed(self.bookings)

    @tool()
    def cancel_booking(self, booking_id: str) -> dict[str, Any]:
        """Cancel a booking."""
        return self.remove(self.bookings, find(self.bookings, booking_id, "booking"), "cancelled")

    def _book(self, date: str, name: str, **details: Any) -> dict[str, Any]:
        if (when := day(date)) < self.today:
            raise ToolError(f"{when} is in the past. Today is {self.today}.")
        booking = Booking(id=self.new_id("b", self.bookings), date=when, name=name.strip() or self.user, **details)
        return self.add(self.bookings, booking, "booked")
