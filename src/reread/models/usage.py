"""Token counts, and what they cost."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens of one call or many. `cache_write` is part of `missed_input`, and `reasoning` of `output`."""

    cached_input: int = 0
    missed_input: int = 0
    output: int = 0
    cache_write: int = 0
    reasoning: int = 0
    estimated: bool = False  # reread counted some of the tokens, because the provider did not report them
    # These two only set the price, and are not public. The first is the part of `cache_write` that is kept
    # for an hour. The second says that the call began and ended outside the provider's peak hours.
    cache_write_1h: int = field(default=0, kw_only=True, repr=False)
    off_peak: bool = field(default=False, kw_only=True, repr=False)

    @property
    def input(self) -> int:
        return self.cached_input + self.missed_input

    def to_dict(self) -> dict[str, int]:
        """Return the counts for JSON output and for journals. The keys must not change."""
        names = ("cached_input", "missed_input", "output", "cache_write", "reasoning", "estimated")
        return {name: getattr(self, name) for name in names}

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.cached_input + other.cached_input,
            self.missed_input + other.missed_input,
            self.output + other.output,
            self.cache_write + other.cache_write,
            self.reasoning + other.reasoning,
            self.estimated or other.estimated,
            cache_write_1h=self.cache_write_1h + other.cache_write_1h,
        )


@dataclass(frozen=True, slots=True)
class Price:
    """US dollars a million tokens, at peak hours. A cache rate that is not given equals the input rate."""

    input: float
    output: float
    cached: float | None = None
    write: float | None = None
    # Prompt sizes in rising order, each with the rates that apply to the whole of a larger call.
    tiers: tuple[tuple[int, "Price"], ...] = ()
    write_1h: float | None = None  # providers that offer it charge twice the input rate
    peak_hours: Sequence[int] = ()  # in UTC
    off_peak_factor: float = 1.0

    def at(self, input_tokens: int) -> "Price":
        return next((price for start, price in reversed(self.tiers) if input_tokens > start), self)

    def cost(self, usage: Usage) -> float:
        """Return the cost of one call. Add up costs, not usages, since rates depend on the call."""
        rates = self.at(usage.input)
        cached = rates.input if rates.cached is None else rates.cached
        write = rates.input if rates.write is None else rates.write
        write_1h = max(write, 2 * rates.input) if rates.write_1h is None else rates.write_1h
        microdollars = (
            usage.cached_input * cached
            + (usage.missed_input - usage.cache_write) * rates.input
            + (usage.cache_write - usage.cache_write_1h) * write
            + usage.cache_write_1h * write_1h
            + usage.output * rates.output
        )
        return microdollars * (self.off_peak_factor if usage.off_peak else 1) / 1e6
