"""Where the user named no strategy, read the input whole if that is practical, and otherwise search it."""

from reread.asking.planning.calls import Plan
from reread.errors import TooLongError
from reread.settings import METHOD_DEFAULTS, Settings
from reread.strategies import STRATEGIES

_LONGEST_READ_SECONDS = 600


def why_not_whole(plan: Plan) -> str:
    """Return the reason to search instead of making the plan's calls, or an empty string."""
    try:
        plan.check_fit()
    except TooLongError:
        return too_long(plan.answerer.name)
    seconds = sum(each.reading_seconds or 0.0 for each in plan.best_case())
    if seconds > _LONGEST_READ_SECONDS:
        return f"{plan.answerer.name} would need about {seconds / 60:,.0f} minutes to read the whole input"
    return ""


def too_long(model: str) -> str:
    return f"The input does not fit the window of {model}"


def instead_of_whole(settings: Settings, reason: str) -> tuple[Settings, str]:
    """Return the settings of a search, or of a sweep if the user set its options, and the reason in words."""
    wants_sweep = any(
        getattr(settings, name) != METHOD_DEFAULTS[name] for name in ("sweeps", "segment_tokens")
    )
    name, how = (
        ("sweep", "read in segments")
        if wants_sweep
        else ("search", "searched, and only its best sections are read")
    )
    chosen = settings.with_strategy(STRATEGIES[name])
    dropped = [f"`{each}`" for each in METHOD_DEFAULTS if getattr(chosen, each) != getattr(settings, each)]
    return chosen, f"{reason}, so it is {how}." + f" A {name} has no use for {', '.join(dropped)}." * bool(
        dropped
    )
