"""Every setting of a call. Keyword arguments, flags, TOML keys and evaluation conditions derive from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal, get_args

from reread.errors import InputError
from reread.models.catalog import default_model
from reread.models.options import ModelOptions
from reread.models.profile import Profile
from reread.models.protocol import Model
from reread.prompts import Prompts, default_prompts, load_prompts
from reread.strategies import DEFAULT_STRATEGY, STRATEGIES, Strategy, strategy_named
from reread.support.options import (
    check_amount,
    check_count,
    check_switches,
    option,
    options_of,
    parse_options,
)

Keep = Literal["head", "tail", "ends"]

PAPER_TRACES = 5
PAPER_TRACE_CHARS = 50_000
MOST_TRACES = 256
LEAST_READ_TOKENS = 200  # about one section

# The trace model has `trace_` settings of its own for these.
_TRACE_MODEL_OPTIONS = ("base_url", "api_key", "effort", "window", "price")
# Any strategy accepts these, as in the proxy's `{"strategy": "re2", "traces": 3}`, and some ignore them.
_IGNORED_WHEN_UNUSED = ("traces", "trace_chars")

_FIRST_PASSES: Callable[[Strategy], bool] = attrgetter("uses_first_passes")
_BLOCK: Callable[[Strategy], bool] = attrgetter("places_block")
_TRACES: Callable[[Strategy], bool] = attrgetter("uses_traces")


def _selects_by(*selectors: str) -> Callable[[Strategy], bool]:
    """A strategy that the user did not name may give way to any selector."""
    return lambda strategy: strategy.selector in selectors or not strategy.named


def _method(help: str, flag_type: Any = bool, metavar: str = "", **details: Any) -> Any:
    return option(help, flag_type, metavar, group="method", **details)


@dataclass(frozen=True)
class Settings(ModelOptions):
    """The model, the method and the spending cap. The defaults are the paper's method."""

    model: str | Model | None = option(
        "The model: see `reread models`. Default: REREAD_MODEL, then a local model.", str, "PROVIDER:NAME"
    )
    strategy: Strategy = option(
        "One of: "
        + ", ".join(name for name, s in STRATEGIES.items() if not s.eval_only)
        + ". Default: the first, or question-first on the default local model. An input that is too long "
        "gets search, query or sweep.",
        str,
        "NAME",
        default=DEFAULT_STRATEGY,
        group="strategy",
        parse=strategy_named,
    )
    traces: int | None = _method(
        "First passes. Default: 5, or fewer on a local model.", int, "N", used_by=_FIRST_PASSES
    )
    trace_chars: int | None = _method(
        "Characters kept of each trace. Default: 50000.", int, "N", used_by=_BLOCK
    )
    trace_keep: Keep = _method(
        "The part of a long trace that is kept: head (default), tail or ends.",
        str,
        "PART",
        default="head",
        used_by=_TRACES,
    )
    dedupe: bool = _method("Drop duplicate and looping traces.", default=False, used_by=_TRACES)
    distil: bool = _method("Condense the traces into one short note.", default=False, used_by=_TRACES)
    rounds: int = _method(
        "The most rereads, each opened by the last one's traces. Default: 1.",
        int,
        "R",
        default=1,
        used_by=_TRACES,
    )
    agree: int | None = _method(
        "Skip the reread if the first K passes give the same answer.", int, "K", used_by=_FIRST_PASSES
    )
    read_tokens: int | None = _method(
        "The most that a search shows the model. Default: 16000, or 2400 on a local model.",
        int,
        "N",
        used_by=_selects_by("search"),
    )
    searches: int | None = _method(
        "The most rounds of searching, the question's own included. Default: 3, or 2 on a local model.",
        int,
        "N",
        used_by=_selects_by("search"),
    )
    sweeps: int = _method(
        "The most sweeps over the segments. Default: 2.", int, "N", default=2, used_by=_selects_by("sweep")
    )
    segment_tokens: int | None = _method(
        "The size of a sweep's segments. Default: 8000, or 1000 on a local model.",
        int,
        "N",
        used_by=_selects_by("sweep"),
    )
    trace_model: str | Model | None = _method(
        "Another model to write the traces, or to read a sweep's segments. It gets the document too.",
        str,
        "PROVIDER:NAME",
        parse=lambda model: model or None,
        used_by=lambda strategy: strategy.places_block or strategy.selector == "sweep",
    )
    trace_base_url: str | Sequence[str] | None = _method(
        "The trace model's address. Default: the model's, if they share a provider.", list[str], "URL"
    )
    trace_api_key: str | None = _method("The trace model's key.", None, repr=False)
    trace_effort: str | None = _method("The trace model's reasoning effort.", str, "LEVEL")
    trace_window: int | None = _method("The trace model's context window.", int, "TOKENS")
    trace_price: Sequence[float] | None = _method("The trace model's price.", str, "IN,OUT[,CACHED]")
    prompts: Prompts = option(
        "A TOML file that replaces prompts by name.",
        Path,
        "FILE",
        default=default_prompts,
        repr=False,
        group="prompts",
        parse=load_prompts,
    )
    max_cost: float | None = option(
        "A spending cap that calls in flight cannot overshoot.", float, "USD", group="cost"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_amount("max_cost", self.max_cost)
        for name in ("traces", "trace_chars", "rounds", "searches", "sweeps", "segment_tokens"):
            check_count(name, getattr(self, name))
        check_count("agree", self.agree, least=2)
        check_count("read_tokens", self.read_tokens, least=LEAST_READ_TOKENS)
        check_switches(dedupe=self.dedupe, distil=self.distil)
        if max(self.traces or 0, self.rounds, self.searches or 0) > MOST_TRACES:
            raise InputError(f"`traces`, `rounds` and `searches` can be at most {MOST_TRACES}.")
        if self.trace_keep not in get_args(Keep):
            raise InputError(f"`trace_keep` must be head, tail or ends, not {self.trace_keep!r}.")
        if self.agree and self.agree > (traces := self.traces or PAPER_TRACES):
            raise InputError(f"`agree` ({self.agree}) cannot exceed `traces` ({traces}).")
        for name, default in _unused_by(self.strategy).items():
            if getattr(self, name) != default:
                raise InputError(
                    f"The strategy {self.strategy.name} has no use for `{name}`. Drop one of the two."
                )

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Settings":
        """Check a user's keyword arguments, flags or TOML table."""
        return cls().changed(settings)

    def changed(self, settings: Mapping[str, Any]) -> "Settings":
        """Return these settings with a user's further keyword arguments applied."""
        values = parse_options(Settings, settings)
        inherited = self.with_strategy(values["strategy"]) if "strategy" in values else self
        changed = replace(inherited, **values)
        for name in _TRACE_MODEL_OPTIONS:
            if values.get(f"trace_{name}") and changed.trace_model is None:
                raise InputError(f"`trace_{name}` needs a trace model. Name one with `trace_model`.")
        _ = changed.trace_options  # building them checks their values
        return changed

    def for_call(self, changes: Mapping[str, Any]) -> "Settings":
        """Return a session's settings with those of one call, which cannot change the model."""
        for name, value in changes.items():
            if name in CONNECTION_SETTINGS and value is not None:
                raise InputError(f"`{name}` belongs to the session's model. Give it to Session().")
        return self.changed(changes) if changes else self

    def with_strategy(self, strategy: Strategy) -> "Settings":
        """Return these settings under another strategy, without the options that it does not use."""
        return replace(self, strategy=strategy, **_unused_by(strategy))

    def suited_to(self, answerer: Profile) -> "Settings":
        """Read once if the model gains nothing by rereading, unless the user chose a strategy or traces."""
        options = options_used_by(STRATEGIES["trace-as-state"])
        sets_traces = any(getattr(self, name) != METHOD_DEFAULTS[name] for name in options)
        if answerer.rereads or self.strategy.named or sets_traces:
            return self
        return self.with_strategy(replace(STRATEGIES["question-first"], named=False))

    @cached_property
    def model_options(self) -> ModelOptions:
        return ModelOptions(**{each.name: getattr(self, each.name) for each in fields(ModelOptions)})

    @cached_property
    def trace_options(self) -> ModelOptions:
        own = ModelOptions.of({name: getattr(self, f"trace_{name}") or None for name in _TRACE_MODEL_OPTIONS})
        return self.options_for(self.trace_model, own)

    def options_for(self, choice: object, own: ModelOptions) -> ModelOptions:
        """Return a second model's options, with this model's address and key if they share a provider."""
        if own.base_urls or not isinstance(choice, str) or not isinstance(self.model, str | None):
            return own
        theirs, ours = choice.strip(), (self.model or default_model()).strip()
        if theirs.partition(":")[0] != ours.partition(":")[0]:
            return own
        price = own.price or (self.price if theirs == ours else None)
        return replace(own, base_urls=self.base_urls, api_key=own.api_key or self.api_key, price=price)

    def trace_count(self, tracer: Profile) -> int:
        return self.traces or max(self.agree or 0, min(PAPER_TRACES, tracer.traces or PAPER_TRACES))

    def trace_cap(self, answerer: Profile) -> int:
        return self.trace_chars or min(PAPER_TRACE_CHARS, answerer.trace_chars or PAPER_TRACE_CHARS)


METHOD_DEFAULTS: dict[str, Any] = {
    each.name: each.default for each in fields(Settings) if each.metadata["option"].used_by
}
"""The options that only some strategies use, with their defaults. An evaluation's conditions vary these."""


CONNECTION_SETTINGS = frozenset(
    {"model", "trace_model", *options_of(ModelOptions), *(f"trace_{name}" for name in _TRACE_MODEL_OPTIONS)}
)
"""The settings that choose and open models, so a session fixes them for all of its calls."""


def options_used_by(strategy: Strategy) -> list[str]:
    return [name for name, each in options_of(Settings).values() if each.used_by and each.used_by(strategy)]


def _unused_by(strategy: Strategy) -> dict[str, Any]:
    accepted = (*options_used_by(strategy), *_IGNORED_WHEN_UNUSED)
    return {name: default for name, default in METHOD_DEFAULTS.items() if name not in accepted}
