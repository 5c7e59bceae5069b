"""Tools that look up and analyse exchange rates."""

import datetime as dt
from decimal import ROUND_HALF_UP, Decimal
from itertools import pairwise
from statistics import mean, pstdev
from typing import Any

from ...harness import ToolError, tool
from ..fixture import Fixture
from ..values import TODAY, day, money, number
from . import rates

_MAX_HISTORY = 70


class Market(Fixture):
    today: dt.date = TODAY
    """No later rate is shown."""

    @tool(read_only=True)
    def exchange_rate(self, base: str, quote: str, date: str = "") -> dict[str, Any]:
        """Get the price of 1 base currency in the quote currency, today or on a date (YYYY-MM-DD)."""
        published, rate = self._latest(base, quote, date)
        return {"base": _code(base), "quote": _code(quote), "date": published, "rate": number(rate)}

    @tool(read_only=True)
    def convert(self, amount: float, base: str, quote: str, date: str = "") -> dict[str, Any]:
        """Work out what an amount of the base currency is worth in the quote currency. Moves no money."""
        published, rate = self._latest(base, quote, date)
        worth = (money(amount) * rate).quantize(Decimal("0.01"), ROUND_HALF_UP)
        return {"amount": number(worth), "currency": _code(quote), "date": published, "rate": number(rate)}

    @tool(read_only=True)
    def rate_history(self, base: str, quote: str, start: str, end: str) -> dict[str, float]:
        """List the daily rates between two dates (YYYY-MM-DD)."""
        found = self._between(base, quote, start, end)
        if len(found) > _MAX_HISTORY:
            raise ToolError(f"That is {len(found)} days. Ask for at most {_MAX_HISTORY}, or use rate_statistics.")
        return {str(each): number(rate) for each, rate in found.items()}

    @tool(read_only=True)
    def rate_statistics(self, base: str, quote: str, start: str, end: str) -> dict[str, float]:
        """Get a rate's mean, change and volatility between two dates."""
        values = list(self._between(base, quote, start, end).values())
        moves = [_percent(before, after) for before, after in pairwise(values)]
        return {
            "days": len(values),
            "first": number(values[0]),
            "last": number(values[-1]),
            "mean": float(f"{mean(values):.6g}"),
            "change_percent": number(round(_percent(values[0], values[-1]), 2)),
            "daily_volatility_percent": number(round(pstdev(moves), 2)) if moves else 0,
        }

    @tool(read_only=True)
    def rate_extremes(self, base: str, quote: str, start: str, end: str) -> dict[str, Any]:
        """Find the best (highest rate) and worst day to sell the base currency between two dates."""
        found = self._between(base, quote, start, end)
        days = {"best": max(found, key=found.__getitem__), "worst": min(found, key=found.__getitem__)}
        return {name: {"date": each, "rate": number(found[each])} for name, each in days.items()}

    def _latest(self, base: str, quote: str, date: str) -> tuple[dt.date, Decimal]:
        return rates.latest(_code(base), _code(quote), self._past(date))

    def _between(self, base: str, quote: str, start: str, end: str) -> dict[dt.date, Decimal]:
        first, last = self._past(start), self._past(end)
        if first > last:
            raise ToolError(f"The start, {first}, is after the end, {last}.")
        if found := rates.between(_code(base), _code(quote), first, last):
            return found
        raise ToolError(f"The ECB has no {_code(base)}/{_code(quote)} rate from {first} to {last}.")

    def _past(self, text: str) -> dt.date:
        asked = self.today if text.strip().lower() in ("", "today") else day(text)
        if asked > self.today:
            raise ToolError(f"{asked} is in the future. Today is {self.today}.")
        return asked


def _code(currency: str) -> str:
    return currency.strip().upper()


def _percent(before: Decimal, after: Decimal) -> Decimal:
    return (after / before - 1) * 100
