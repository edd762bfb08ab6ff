"""The settings that an evaluation has besides those of `ask`, as flags and as keyword arguments."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reread.errors import InputError
from reread.models.protocol import Model
from reread.support.options import check_count, check_switches, option, options_of, parse_options

_MOST_REPEATS = 256  # A repeat's sample number must stay below those of later rounds.


def _listed(given: object) -> tuple[str, ...]:
    items = given if isinstance(given, list | tuple) else str(given).split(",")
    return tuple(text for item in items if (text := str(item).strip()))


def _needle_counts(given: object) -> tuple[int, ...]:
    if not all(count.isdecimal() for count in _listed(given)):
        raise InputError("`needles` takes whole numbers, such as 2,8.")
    return tuple(map(int, _listed(given)))


def _by_name(metrics: object) -> dict[str, Callable[..., float]]:
    if not isinstance(metrics, list | tuple) or not all(map(callable, metrics)):
        raise InputError("`metrics` is a list of functions. To choose the verdict's by name, use `metric`.")
    # A partial has its function's name, and any other object has its class's.
    named = {getattr(getattr(each, "func", each), "__name__", type(each).__name__): each for each in metrics}
    if len(named) < len(metrics):
        raise InputError("Two of the `metrics` have the same name. Define each under its own.")
    return named


@dataclass(frozen=True)
class EvalSettings:
    data: Path | None = option("The problems. Default: the published set.", Path, "FILE", parse=Path)
    document: Path | None = option("For qa: the file or folder of every question.", Path, "PATH", parse=Path)
    strategies: tuple[str, ...] = option(
        "What to compare, each with any settings of its own, as in trace-as-state:traces=3:distil. "
        "Default: first-pass,trace-append,trace-as-state.",
        str,
        "A,B",
        default=("first-pass", "trace-append", "trace-as-state"),
        parse=_listed,
    )
    metric: str | None = option(
        "The verdict's metric, such as f1 or number. Default: the benchmark's.", str, "NAME"
    )
    metrics: Mapping[str, Callable[..., float]] = option(
        "Your own metrics: functions of an answer and its references.", None, default=dict, parse=_by_name
    )
    preset: str | None = option("A study (placement, state), or table2, table3 or figure2.", str, "NAME")
    repeats: int = option("Answers to each problem by each strategy. Default: 5.", int, "N", default=5)
    limit: int | None = option("Problems in all, spread over the subsets.", int, "N")
    in_order: bool = option("Have --limit take the first problems of the file.", default=False)
    bins: tuple[str, ...] = option("Only these lengths, such as 256K.", str, "A,B", default=(), parse=_listed)
    subsets: tuple[str, ...] = option(
        "Only these subsets, such as bfs.", str, "A,B", default=(), parse=_listed
    )
    needles: tuple[int, ...] = option(
        "For mrcr: needle counts.", str, "N,N", default=(), parse=_needle_counts
    )
    concurrency: int | None = option("Calls at once to each model. Default: 32, or 1 on llama.cpp.", int, "N")
    judge: str | Model | None = option("For qa: a model that judges the answers.", str, "PROVIDER:NAME")
    judge_base_url: str | Sequence[str] | None = option("The judge's address.", list[str], "URL")
    judge_api_key: str | None = option("The judge's key.", None, repr=False)
    judge_price: Sequence[float] | None = option("The judge's price.", str, "IN,OUT[,CACHED]")

    def __post_init__(self) -> None:
        for name in ("repeats", "limit", "concurrency"):
            check_count(name, getattr(self, name))
        check_switches(in_order=self.in_order)
        if self.repeats > _MOST_REPEATS:
            raise InputError(f"`repeats` can be at most {_MOST_REPEATS}.")
        if not self.strategies:
            raise InputError("`strategies` names no strategy. Try first-pass,trace-as-state.")
        if self.judge_options and self.judge is None:
            raise InputError(
                f"`judge_{next(iter(self.judge_options))}` needs a judge. Name one with `judge`."
            )

    @classmethod
    def split(cls, given: Mapping[str, Any]) -> tuple["EvalSettings", dict[str, Any]]:
        """Return the evaluation's own settings, and the keyword arguments that are left for `Settings`."""
        if given.get("strategy"):
            raise InputError("An evaluation compares several strategies. Name them in `strategies`.")
        own = {name: value for name, value in given.items() if name in options_of(EvalSettings)}
        return cls(**parse_options(cls, own)), {name: given[name] for name in given if name not in own}

    @property
    def judge_options(self) -> dict[str, Any]:
        values = {name: getattr(self, f"judge_{name}") for name in ("base_url", "api_key", "price")}
        return {name: value for name, value in values.items() if value is not None}
