"""The facts and scores of a run, from which its report is made.

Scores are fractions from 0 to 1. Costs are US dollars, and an unknown cost is None, never zero.
Nothing here holds a context, and long texts are fetched one problem at a time.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from reread.errors import InputError
from reread.models.usage import Price, Usage
from reread.strategies import DEFAULT_STRATEGY, STRATEGIES

# `report.formatting.FAILURES` says what each of these means.
Failure = Literal[
    "blocked", "overlong", "malformed", "missing", "unfinished", "filtered", "transient", "judge"
]
Facet = int | float | str
CallUsage = tuple[str, Usage]  # a call's model, and what it used
JUDGE_METRIC = "judge"
WORDING = " prompts="  # In a role, this comes before the hash of a condition's own prompts.


@dataclass(frozen=True)
class RunFacts:
    """What was run. The report prints these, and compares them with the paper's setup."""

    benchmark: str  # as typed after `reread eval`, such as graphwalks or qa
    model: str  # provider:name
    metrics: tuple[str, ...]  # The first says whether an answer is right.
    repeats: int
    builds: tuple[str, ...] = ()  # the distinct model names that the provider put in its replies
    trace_model: str = ""  # empty where `model` writes its own traces
    judge: str = ""
    prices: Mapping[str, Price | None] = field(default_factory=dict)  # by provider:name, for every model used
    prompts_replaced: tuple[str, ...] = ()  # the names of the wordings that `--prompts` replaced
    data: str = ""  # a hub repository, a file's name, or how the problems were generated
    data_revision: str = ""  # the hub revision, or a digest of the file
    # These are printed as they are. `effort` and `trace_chars` are compared with the paper's.
    settings: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ConditionFacts:
    """One strategy with its settings: a row of the report."""

    label: str  # unique in the run: `trace-as-state`, `trace-as-state:traces=3`
    strategy: str
    traces: int = 0  # how many first passes one answer draws on; 0 for first-pass, re2 and the like
    # These are the other settings that differ from the run's, such as {"rounds": "2"}.
    settings: Mapping[str, str] = field(default_factory=dict)
    flags: tuple[str, ...] = ()  # the `reread ask` arguments that give this setting, unquoted
    trace_model: str = ""  # empty if the model that answers writes the traces
    always_rereads: str = ""  # the label of the same condition without `agree`
    tool_assisted: bool = False  # Code does part of the work, so it is reported apart.
    eval_only: bool = False  # `ask` cannot run it, so it is never recommended.
    first_wording: str = ""  # a hash of those of its own prompts that change its first passes

    @property
    def selector(self) -> str:
        return STRATEGIES.get(self.strategy, DEFAULT_STRATEGY).selector

    @property
    def searches_once(self) -> bool:
        return self.settings.get("searches") == "1"

    @property
    def can_be_asked(self) -> bool:
        """Whether `reread ask` can run this condition."""
        return not (self.tool_assisted or self.eval_only)


@dataclass(frozen=True, slots=True)
class ProblemFacts:
    """One problem, without its context."""

    id: str
    subset: str
    question: str = ""
    gold: str = ""  # the reference answer, as a person would read it
    # The report charts `depth` and `parents` (GraphWalks), `tier` and `length` (StateBench).
    facets: Mapping[str, Facet] = field(default_factory=dict)
    cluster: str = ""  # Problems that share one are resampled together.
    references: Sequence[str] = ()  # what a metric compares an answer with

    def reference_list(self) -> list[str]:
        """Version 1 kept only `gold`, in which a list's items cannot be told apart."""
        if not self.references and self.gold.startswith("[") and self.gold != "[]":
            raise InputError(
                "This older run lacks its references. Give --metric to its `reread eval` command."
            )
        return [*self.references] or [self.gold] * (self.gold != "[]")


@dataclass(frozen=True, slots=True)
class Record:
    """One planned answer. Every problem x condition x repeat has one, whether or not it has been run.

    A condition that gives one answer a problem (majority, oracle) has only repeat 0.
    """

    problem: str  # `ProblemFacts.id`
    condition: str  # `ConditionFacts.label`
    repeat: int  # from 0
    pending: bool = False  # It is not yet run or judged, so the fields below mean nothing.
    failure: Failure | None = None
    scores: Mapping[str, float] = field(default_factory=dict)  # strict, by metric
    lenient: Mapping[str, float] = field(default_factory=dict)  # A failed answer may have these too.
    # The provider reported this for the answer's own calls, without shared first passes or the judge.
    usage: Usage = field(default_factory=Usage)
    cost: float | None = None  # of `usage`
    # `ask` would use this for the answer alone, with its first passes and an empty cache.
    standalone_usage: Usage = field(default_factory=Usage)
    standalone_cost: float | None = None
    stopped_early: bool = False  # The first passes agreed, so the reread was skipped.
    evidence: Mapping[str, float] = field(default_factory=dict)  # what `measure_evidence` gave, if anything
    searches: Sequence[str] = ()  # the question, and then those that the model wrote

    def failure_in(self, metric: str) -> Failure | None:
        """The failure that zeroes this metric. A failed judge call zeroes only the judged score."""
        only_judge_failed = self.failure in ("judge", "transient") and self.scores
        return None if only_judge_failed and metric != JUDGE_METRIC else self.failure

    def score(self, metric: str, lenient: bool = False) -> float:
        """The score in percent. A failure scores zero, though its reply may earn a lenient score."""
        strict = 0.0 if self.failure_in(metric) else self.scores.get(metric, 0.0)
        return 100 * (self.lenient.get(metric, strict) if lenient else strict)


@dataclass(frozen=True)
class FirstPassUsage:
    """All the shared first passes of one subset, scored or not, as the provider reported them."""

    subset: str
    usage: Usage
    cost: float | None
    model: str = ""  # see `first_pass_role`


@dataclass(frozen=True)
class Spend:
    """Everything that the run paid for, each call once: first passes, rereads, the judge, failed calls."""

    calls: int = 0
    usage: Usage = field(default_factory=Usage)
    cost: float | None = None


@dataclass(frozen=True, slots=True)
class AnswerText:
    """The text behind one finished record."""

    condition: str
    repeat: int
    answer: str
    reasoning: str = ""  # This is empty if it is one of the problem's traces, which are shown anyway.
    note: str = ""  # the error's message, or the judge's reason
    read: Sequence[str] = ()  # the places that a search showed
    cited: Sequence[str] = ()


@dataclass(frozen=True)
class Transcript:
    """The long texts of one problem."""

    traces: Sequence[str] = ()  # the first passes' reasoning, in repeat order
    replies: Sequence[AnswerText] = ()


@dataclass(frozen=True)
class RunResults:
    """A run at one moment, finished or not. Conditions and problems are reported in this order."""

    facts: RunFacts
    conditions: Sequence[ConditionFacts]
    problems: Sequence[ProblemFacts]
    records: Sequence[Record]
    first_passes: Sequence[FirstPassUsage] = ()
    spend: Spend = field(default_factory=Spend)
    # This reads one problem's texts, by its id, when the report needs them.
    transcript: Callable[[str], Transcript] = lambda problem: Transcript()
    main_metric: str = ""  # The verdict and the recommendation use it. If empty, they use the first metric.
    partial_metrics: Sequence[str] = ()  # the user's own that some answers lack, so they are not reported


def first_pass_role(trace_model: str, effort: object, max_thinking: object = None, wording: str = "") -> str:
    """Return the key of the model that writes the first passes. It is empty for the run's own settings."""
    own = (f"{name}={value}" for name, value in (("effort", effort), ("max-thinking", max_thinking)) if value)
    return (trace_model or ":".join(own)) + (wording and WORDING + wording)


def check_metric(metric: str | None, metrics: Sequence[str]) -> None:
    if metric is not None and metric not in metrics:
        raise InputError(f"This run has no metric named {metric!r}. Choose one of: {', '.join(metrics)}.")
