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


def as_search(settings: Settings, reason: str) -> tuple[Settings, str]:
    """Return the settings for a search, and the message that tells the user why."""
    search = settings.with_strategy(STRATEGIES["search"])
    dropped = [f"`{name}`" for name in METHOD_DEFAULTS if getattr(search, name) != getattr(settings, name)]
    unused = f" A search has no use for {', '.join(dropped)}." if dropped else ""
    return search, f"{reason}, so it is searched, and only the best sections are read.{unused}"
