"""Write numbers and names the same way in the verdict, the tables and the charts."""

from collections.abc import Mapping

from reread.evaluation.statistics import Interval

_METRICS = {
    "em": "exact match",
    "f1": "F1",
    "seq": "sequence ratio",
    "contains": "containment",
    "judge": "judged accuracy",
    "state": "whole state",
    "register": "per register",
}
FAILURES = {
    "blocked": "the provider rejected the request, or there was no trace to build it from",
    "overlong": "the prompt did not fit the window",
    "malformed": "the reply was not in the format asked for",
    "missing": "the reply held no answer",
    "unfinished": "the reply was truncated before it ended",
    "filtered": "a content filter or a refusal stopped the reply",
    "transient": "a rate limit, server fault or lost connection; the same command retries these",
    "judge": "the judge gave no readable verdict",
}


def metric_name(metric: str) -> str:
    return _METRICS.get(metric, metric.replace("_", " "))


def kinds(failures: Mapping[str, int]) -> str:
    return ", ".join(f"{number:,} {kind}" for kind, number in failures.items())


def signed(points: float) -> str:
    return f"{points:+.1f}" if round(points, 1) else "0.0"


def with_interval(mean: float, ci: Interval) -> str:
    return f"{mean:.1f} [{ci[0]:.1f}, {ci[1]:.1f}]"


def difference(delta: float | None, ci: Interval | None) -> str:
    """Write a difference and its interval, as far as they are known."""
    interval = f" [{signed(ci[0])}, {signed(ci[1])}]" if ci else ""
    return "" if delta is None else signed(delta) + interval


def one_line(text: str, limit: int) -> str:
    line = " ".join(text[: 4 * limit].split())
    return line if len(line) <= limit else line[: limit - 1] + "…"
