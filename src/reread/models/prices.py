"""Look up prices and windows in the data that comes with genai-prices. Nothing is fetched."""

from dataclasses import replace
from datetime import UTC, date, datetime, time
from functools import cache
from typing import Any

from reread.models.usage import Price

_RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached": "cache_read_mtok",
    "write": "cache_write_mtok",
    "write_1h": "cache_write_1h_mtok",
}


def listed_price(source: str, model: str) -> tuple[Price | None, int | None]:
    """Return the model's price today and its window, each None where it is not listed."""
    return _listed_on(datetime.now(UTC).date(), source, model)


@cache
def _listed_on(day: date, source: str, model: str) -> tuple[Price | None, int | None]:
    import genai_prices  # It is slow to import, so a model that its profile prices does without it.

    try:
        listed = genai_prices.calc_price(genai_prices.Usage(input_tokens=1), model, provider_id=source).model
    except LookupError:
        return None, None
    times = [time(hour, minute) for hour in range(24) for minute in (0, 59)]
    found = {at: _price(listed.get_prices(datetime.combine(day, at, UTC))) for at in times}
    prices = {at: price for at, price in found.items() if price}
    if not prices:
        return None, listed.context_window
    peak = max(prices.values(), key=lambda price: price.input)
    if factors := [_discount(price, peak) for price in prices.values() if price != peak]:
        peak_hours = tuple(sorted({at.hour for at, price in prices.items() if price == peak}))
        peak = replace(peak, peak_hours=peak_hours, off_peak_factor=max(factors))
    return peak, listed.context_window


def _price(listed: Any) -> Price | None:
    rates = {name: rate for name, key in _RATES.items() if (rate := getattr(listed, key, None)) is not None}
    if "input" not in rates or "output" not in rates:
        return None

    def price_above(tokens: int) -> Price:
        amounts: dict[str, Any] = {name: _amount(rate, tokens) for name, rate in rates.items()}
        return Price(**amounts)

    starts = sorted({tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ())})
    return replace(price_above(0), tiers=tuple((start, price_above(start)) for start in starts))


def _amount(rate: Any, tokens: int) -> float:
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= tokens]
    return float(reached[-1] if reached else getattr(rate, "base", rate))


def _discount(price: Price, peak: Price) -> float:
    return max(price.input / (peak.input or 1), price.output / (peak.output or 1))
