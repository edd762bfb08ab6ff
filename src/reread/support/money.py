"""Write a cost the same way everywhere."""

import math


def dollars(cost: float | None) -> str:
    """Show cents, or three significant digits below a dollar, so that a small cost is never zero."""
    if cost is None:
        return "unknown"
    return f"${cost:,.{max(2, 2 - math.floor(math.log10(cost))) if cost > 0 else 2}f}"
