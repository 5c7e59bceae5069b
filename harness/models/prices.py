"""List prices, from the data that genai-prices ships. Nothing is fetched."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from pydantic import PrivateAttr

from ..contracts import Price
from ..record import Usage

_OTHER_RATES = {"service_tier", "speed", "inference_geo"}
"""Parameters with which a call is not billed at the list price."""
_SAMPLE = 1000


class _Listed(Price):
    """The fields are the rates of a short prompt. A long one may be billed at others."""

    _entry: Any = PrivateAttr()

    def of(self, usage: Usage) -> float:
        return _cost(self._entry, usage)


def listed_price(model: str, vendor: str, url: str | None, params: Collection[str]) -> Price | None:
    """Take the prices of whoever runs `url`. An address that is not known counts as a proxy to `vendor`."""
    from genai_prices.data_snapshot import get_snapshot

    prices = get_snapshot()
    with suppress(LookupError):
        vendor = prices.find_provider(None, None, url).id
    try:
        entry = prices.find_provider_model(model, None, vendor, None)
    except LookupError:
        return None
    if not _OTHER_RATES.isdisjoint(params):
        return None

    def rate(**tokens: int) -> float:
        return round(_cost(entry, Usage(**tokens)) * 1e6 / _SAMPLE, 9)

    price = _Listed(
        input=rate(input_tokens=_SAMPLE),
        output=rate(output_tokens=_SAMPLE),
        cached_input=rate(input_tokens=_SAMPLE, cached_tokens=_SAMPLE),
        cache_write=rate(input_tokens=_SAMPLE, cache_write_tokens=_SAMPLE),
    )
    price._entry = entry
    return price


def _cost(entry: Any, usage: Usage) -> float:
    import genai_prices

    provider, model = entry
    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    return float(model.calc_price(counts, provider).total_price)
