"""Money and dates, as state holds them and as tools take them."""

from datetime import date
from decimal import Decimal
from typing import Annotated

from pydantic import Field, PlainSerializer

from ..harness import ToolError

TODAY = date(2025, 6, 30)
"""The default date of every server. It is fixed, so that results change with neither the clock nor newer data."""
_LIMIT = 10**12


def number(value: Decimal) -> int | float:
    """Return a JSON number. Up to 15 digits, it prints exactly as `value` does."""
    return int(value) if value == value.to_integral_value() else float(value)


Money = Annotated[Decimal, Field(ge=0, le=_LIMIT, decimal_places=2), PlainSerializer(number)]


def money(amount: float) -> Decimal:
    if not 0 < amount <= _LIMIT:
        raise ToolError(f"The amount must be above 0 and at most {_LIMIT}, not {amount}.")
    exact = Decimal(str(amount))
    if exact != round(exact, 2):
        raise ToolError(f"The amount must have at most two decimals, not {amount}.")
    return exact


def day(text: str) -> date:
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise ToolError(f'"{text}" is not a date. Write it as YYYY-MM-DD.') from None
