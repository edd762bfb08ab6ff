"""What a user may set about a model, and what a job needs of one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict, get_args

from reread.errors import InputError
from reread.models.profile import ReasoningVisibility
from reread.models.usage import Price
from reread.support.checks import check_amount, check_count

Notify = Callable[[str], None]


class ModelSettings(TypedDict, total=False):
    """The keyword arguments that every public entry point takes for its model."""

    base_url: str | Sequence[str] | None
    api_key: str | None
    effort: str | None
    temperature: float | None
    top_p: float | None
    max_output: int | None
    max_thinking: int | None
    window: int | None
    extra: Mapping[str, Any] | None
    price: Sequence[float] | None
    reasoning: ReasoningVisibility | None


@dataclass(frozen=True)
class ModelOptions:
    """The user's settings, which win over the profile. None leaves the profile's value."""

    base_urls: tuple[str, ...] = ()  # more than one are replicas
    api_key: str | None = field(default=None, repr=False)
    effort: str | None = None
    temperature: float | None = None
    top_p: float | None = None
    max_output: int | None = None
    window: int | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)
    price: Price | None = None
    reasoning: ReasoningVisibility | None = None
    max_thinking: int | None = None

    def __post_init__(self) -> None:
        check_count("max_output", self.max_output)
        check_count("max_thinking", self.max_thinking)
        check_count("window", self.window)
        check_amount("temperature", self.temperature)
        check_amount("top_p", self.top_p)
        if self.top_p is not None and self.top_p > 1:
            raise InputError(f"top_p must be between 0 and 1, not {self.top_p}.")
        if self.reasoning not in (None, *get_args(ReasoningVisibility)):
            raise InputError(f"reasoning must be raw, summary, none or unknown, not {self.reasoning!r}.")
        if not isinstance(self.extra, Mapping):
            raise InputError('The extra request fields must be an object, such as {"seed": 1}.')
        if ours := sorted({"messages", "model", "stream", "n"} & set(self.extra)):
            raise InputError(f"The extra request fields cannot set {', '.join(ours)}: reread sets that.")

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "ModelOptions":
        """Check keyword arguments in the form of `ModelSettings`."""
        if unknown := sorted(set(settings) - set(ModelSettings.__annotations__)):
            raise InputError(f"There is no setting named {unknown[0]!r}.")
        given = {name: value for name, value in settings.items() if value is not None}
        urls = given.pop("base_url", ())
        if "price" in given:
            given["price"] = _price(given["price"])
        return cls(base_urls=(urls,) if isinstance(urls, str) else tuple(urls), **given)


@dataclass(frozen=True)
class EngineRequirements:
    """Lets the local engine size itself, and refuse a job before it downloads anything."""

    prompt_tokens: int = 0  # an estimate; 0 where it is not known yet
    traces: int | None = None  # the count, if the user chose one
    may_fall_back: bool = True


def _price(rates: object) -> Price:
    if not isinstance(rates, list | tuple) or not 2 <= len(rates) <= 4 or None in rates[:2]:
        raise InputError("A price is US dollars a million tokens: input, output and optionally cached input.")
    for rate in rates:
        check_amount("A price", rate)
    return Price(*rates)
