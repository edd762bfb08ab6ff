"""How to solve: the strategy and its options. The defaults are the paper's method."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypedDict, get_args

from reread.errors import InputError
from reread.method.strategies import Strategy, strategy_named
from reread.models.profile import Profile
from reread.prompts import Prompts, PromptSource, default_prompts, load_prompts
from reread.support.checks import check_count

Keep = Literal["head", "tail", "ends"]

PAPER_TRACES = 5
PAPER_TRACE_CHARS = 50_000
MOST_TRACES = 256


class MethodSettings(TypedDict, total=False):
    """The keyword arguments that the public entry points take for the method."""

    strategy: str | None
    traces: int | None
    trace_chars: int | None
    trace_keep: Keep | None
    dedupe: bool | None
    distil: bool | None
    rounds: int | None
    agree: int | None
    prompts: PromptSource


@dataclass(frozen=True)
class Method:
    strategy: str = "trace-as-state"
    traces: int | None = None  # None is the paper's count, or fewer on a small local engine
    trace_chars: int | None = None  # likewise
    trace_keep: Keep = "head"
    dedupe: bool = False
    distil: bool = False
    rounds: int = 1
    agree: int | None = None  # skip the rest when this many first passes give the same answer
    prompts: Prompts = field(default_factory=default_prompts, repr=False, compare=False)

    def __post_init__(self) -> None:
        plan = self.plan
        for name in ("traces", "trace_chars", "rounds"):
            check_count(name, getattr(self, name))
        check_count("agree", self.agree, least=2)
        for name in ("dedupe", "distil"):
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} must be true or false.")
        if max(self.traces or 0, self.rounds) > MOST_TRACES:
            raise InputError(f"traces and rounds can be at most {MOST_TRACES}.")
        if self.trace_keep not in get_args(Keep):
            raise InputError(f"trace_keep must be head, tail or ends, not {self.trace_keep!r}.")
        if self.agree and self.agree > (self.traces or PAPER_TRACES):
            raise InputError(f"agree ({self.agree}) cannot exceed traces ({self.traces or PAPER_TRACES}).")
        for name, unset in _unused_by(plan).items():
            if getattr(self, name) != unset:
                raise InputError(f"The strategy {plan.name} has no use for {name}. Drop one of the two.")

    @classmethod
    def of(cls, settings: Mapping[str, Any], *, in_eval: bool = False) -> "Method":
        """Check keyword arguments in the form of `MethodSettings`. Other keys are ignored."""
        given = {
            name: settings[name] for name in MethodSettings.__annotations__ if settings.get(name) is not None
        }
        strategy_named(given.get("strategy", cls.strategy), in_eval=in_eval)
        return cls(**{**given, "prompts": load_prompts(given.get("prompts"))})

    @property
    def plan(self) -> Strategy:
        return strategy_named(self.strategy, in_eval=True)

    def with_strategy(self, name: str) -> "Method":
        """The same settings under another strategy, less the options that it has no use for."""
        return replace(self, strategy=name, **_unused_by(strategy_named(name, in_eval=True)))

    def trace_count(self, tracer: Profile) -> int:
        return self.traces or max(self.agree or 0, min(PAPER_TRACES, tracer.traces or PAPER_TRACES))

    def trace_cap(self, answerer: Profile) -> int:
        return self.trace_chars or min(PAPER_TRACE_CHARS, answerer.trace_chars or PAPER_TRACE_CHARS)


def _unused_by(strategy: Strategy) -> dict[str, Any]:
    """The options that mean nothing under a strategy, with their unset values."""
    unused: dict[str, Any] = {}
    if not strategy.uses_traces:
        unused |= {"trace_keep": "head", "dedupe": False, "distil": False, "rounds": 1}
    if not strategy.uses_first_passes:
        unused["agree"] = None
    return unused
