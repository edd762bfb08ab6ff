"""The user's settings for a model, and a job's requirements of a local engine."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, get_args

from reread.errors import InputError
from reread.models.profile import ReasoningVisibility
from reread.models.usage import Price
from reread.support.options import check_amount, check_count, option, parse_options

Notify = Callable[[str], None]


def _price(rates: object) -> Price:
    if not isinstance(rates, list | tuple) or not 2 <= len(rates) <= 4 or None in rates[:2]:
        raise InputError("A price is US dollars a million tokens: input, output and optionally cached input.")
    for rate in rates:
        check_amount("A price", rate)
    return Price(*rates)


@dataclass(frozen=True)
class ModelOptions:
    """The user's settings for one model, which win over its profile. None leaves the profile's value."""

    base_urls: tuple[str, ...] = option(
        "The model's address. Repeat it for replicas.",
        list[str],
        "URL",
        default=(),
        keyword="base_url",
        parse=lambda urls: (urls,) if isinstance(urls, str) else tuple(urls),
    )
    # It has no flag, because other users of a machine can read a command line.
    api_key: str | None = option("The provider's key. Default: its usual variable.", None, repr=False)
    effort: str | None = option("Reasoning effort, in the provider's words.", str, "LEVEL")
    temperature: float | None = option("Sampling temperature.", float, "X")
    top_p: float | None = option("Nucleus sampling.", float, "X")
    max_output: int | None = option("The output limit of each call, reasoning included.", int, "TOKENS")
    max_thinking: int | None = option("End each call's reasoning here, and have it answer.", int, "TOKENS")
    window: int | None = option("The model's context window.", int, "TOKENS")
    extra: Mapping[str, Any] = option("More request fields, as one JSON object.", str, "JSON", default=dict)
    price: Price | None = option(
        "US dollars a million tokens. A fourth rate prices cache writes.",
        str,
        "IN,OUT[,CACHED]",
        parse=_price,
    )
    reasoning: ReasoningVisibility | None = option(
        "What the model shows of its reasoning: raw, summary or none.", str, "KIND"
    )

    def __post_init__(self) -> None:
        check_count("max_output", self.max_output)
        check_count("max_thinking", self.max_thinking)
        check_count("window", self.window)
        check_amount("temperature", self.temperature)
        check_amount("top_p", self.top_p)
        if self.top_p is not None and self.top_p > 1:
            raise InputError(f"`top_p` must be between 0 and 1, not {self.top_p}.")
        if self.reasoning not in (None, *get_args(ReasoningVisibility)):
            raise InputError(f"`reasoning` must be raw, summary, none or unknown, not {self.reasoning!r}.")
        if not isinstance(self.extra, Mapping):
            raise InputError('The extra request fields must be an object, such as {"seed": 1}.')
        if ours := sorted({"messages", "model", "stream", "n"} & set(self.extra)):
            raise InputError(f"The extra request fields cannot set {', '.join(ours)}: reread sets that.")

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "ModelOptions":
        """Check a user's keyword arguments."""
        return cls(**parse_options(cls, settings))


@dataclass(frozen=True)
class EngineRequirements:
    """The local engine sizes itself by these, and can refuse a job before it downloads anything."""

    prompt_tokens: int = 0  # an estimate; 0 where it is not known yet
    traces: int | None = None  # the count, if the user chose one
