"""The options that a client sets with a model suffix or a `reread` field, within the operator's limits."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from reread.errors import InputError
from reread.server.served import ServedModel
from reread.settings import Settings
from reread.strategies import strategy_named
from reread.support.checks import check_amount, check_count

When = Literal["unsaid", "never", "if_long", "always"]

# A client must never be able to name an address, a key, a file or another model.
_KEYS = ("strategy", "traces", "question", "max_cost")
_WORDS: dict[str, When] = {"off": "never", "auto": "if_long"}


@dataclass(frozen=True)
class ClientOptions:
    when: When
    settings: Settings
    question: str | None
    max_cost: float | None


def client_options(served: ServedModel, suffix: str | None, field: Any) -> ClientOptions:
    """The field wins over the suffix."""
    if isinstance(field, bool):
        field = {"strategy": "auto" if field else "off"}
    if not isinstance(field, dict | None):
        raise InputError('`reread` must be true, false or an object such as {"strategy": "re2"}.')
    if unknown := [key for key in field or () if key not in _KEYS]:
        raise InputError(f"`reread` has no key {unknown[0][:40]!r}. It takes {', '.join(_KEYS)}.")
    asked = _from_suffix(suffix) | {key: value for key, value in (field or {}).items() if value is not None}
    strategy, traces, question, cap = map(asked.get, _KEYS)
    if not isinstance(strategy, str | None) or len(strategy or "") > 40:
        raise InputError("reread.strategy must be a strategy's name, `auto` or `off`.")
    if question is not None and not (isinstance(question, str) and question.strip()):
        raise InputError("reread.question must be the question's text.")
    check_count("reread.traces", traces)
    check_amount("reread.max_cost", cap)
    when = _WORDS.get(strategy or "") or ("unsaid" if strategy is None and not traces else "always")
    method = _method(served, None if strategy in _WORDS else strategy, traces)
    caps = [limit for limit in (cap, served.config.settings.max_cost) if limit is not None]
    return ClientOptions(when, method, question, min(caps, default=None))


def _from_suffix(suffix: str | None) -> dict[str, Any]:
    """A suffix is `STRATEGY`, `STRATEGY:TRACES` or `TRACES`."""
    if suffix is None:
        return {}
    strategy, _, count = suffix.partition(":")
    if strategy.isdecimal() and not count:
        return {"traces": int(strategy[:9])}
    return {"strategy": strategy, "traces": int(count[:9]) if count.isdecimal() else count or None}


def _method(served: ServedModel, strategy: str | None, traces: int | None) -> Settings:
    method, allowed = served.config.settings, served.config.strategies
    if strategy is not None and strategy != method.strategy.name:
        chosen = strategy_named(strategy)
        if allowed is not None and strategy not in allowed:
            names = ", ".join(dict.fromkeys([method.strategy.name, *allowed]))
            raise InputError(f"This proxy does not allow the strategy {strategy}. It allows {names}.")
        method = method.with_strategy(chosen)
    if traces is None:
        if method.trace_count(served.tracing_profile) <= served.max_traces:
            return method
        traces = served.max_traces
    if traces > served.max_traces:
        raise InputError(
            f"This proxy allows at most {served.max_traces} traces, not {traces}. Ask for fewer."
        )
    return replace(method, traces=traces, agree=method.agree if (method.agree or 0) <= traces else None)
