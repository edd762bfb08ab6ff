"""Add up costs, and write costs and counts. None stands for an amount that is unknown."""

import math
from collections.abc import Iterable


def sum_known(amounts: Iterable[float | None]) -> float | None:
    """Return the total, which is unknown if any part is."""
    parts = list(amounts)
    return None if None in parts else sum(filter(None, parts), 0.0)


def dollars(cost: float | None) -> str:
    """Show cents, or three significant digits below a dollar, so that a small cost is never zero."""
    if cost is None:
        return "unknown"
    return f"${cost:,.{max(2, 2 - math.floor(math.log10(cost))) if cost > 0 else 2}f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
