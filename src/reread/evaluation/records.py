"""The facts and scores of a run, from which its report is made.

Scores are fractions from 0 to 1. Costs are US dollars, and an unknown cost is None, never zero.
Nothing here holds a context, and long texts are fetched one problem at a time.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from reread.errors import InputError
from reread.models.usage import Price, Usage

Failure = Literal[
    "blocked",  # the provider rejected the request, or there was no trace to build it from
    "overlong",  # the prompt does not fit the window
    "malformed",  # a whole reply, but not in the format that the benchmark asks for
    "missing",  # the reply held no answer
    "unfinished",  # truncated: it reached the output limit or the deadline
    "filtered",  # a content filter or a refusal
    "transient",  # a rate limit, server fault or lost connection; a resume retries it
    "judge",  # the judge gave no readable verdict
]
Facet = int | float | str
CallUsage = tuple[str, Usage]  # a call's model, and what it used
JUDGE_METRIC = "judge"


@dataclass(frozen=True)
class RunFacts:
    """What was run. The report prints these, and compares them with the paper's setup."""

    benchmark: str  # as typed after `reread eval`, such as graphwalks or qa
    model: str  # provider:name
    metrics: tuple[str, ...]  # the first is right-or-wrong
    repeats: int
    builds: tuple[str, ...] = ()  # the distinct model names that the provider put in its replies
    trace_model: str = ""  # empty where `model` writes its own traces
    judge: str = ""
    prices: Mapping[str, Price | None] = field(default_factory=dict)  # by provider:name, for every model used
    prompts_replaced: tuple[str, ...] = ()  # the names of the wordings that `--prompts` replaced
    data: str = ""  # a hub repository, a file's name, or how the problems were generated
    data_revision: str = ""  # the hub revision, or a digest of the file
    # Anything else worth printing. `effort` and `trace_chars` are compared with the paper's.
    settings: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ConditionFacts:
    """One strategy with its settings: a row of the report."""

    label: str  # unique in the run: `trace-as-state`, `trace-as-state:traces=3`
    strategy: str
    traces: int = 0  # how many first passes one answer draws on; 0 for first-pass, re2 and the like
    # The other settings that differ from the run's own, such as {"rounds": "2"}. Never the trace count:
    # conditions that differ only in `traces` form a trace-count curve, and conditions that differ only
    # in `strategy` are paired.
    settings: Mapping[str, str] = field(default_factory=dict)
    flags: tuple[str, ...] = ()  # the `reread ask` arguments that give this setting, unquoted
    trace_model: str = ""  # empty if the model that answers writes the traces
    always_rereads: str = ""  # if it stops on agreement: the label of the same setting without that
    tool_assisted: bool = False  # code does part of the work, so it is reported apart
    eval_only: bool = False  # oracle, random-trace: never recommended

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
    # Charted where present: `depth` and `parents` (GraphWalks), `tier` and `length` (StateBench).
    facets: Mapping[str, Facet] = field(default_factory=dict)
    cluster: str = ""  # problems that share one are resampled together; empty for a problem on its own


@dataclass(frozen=True, slots=True)
class Record:
    """One planned answer. Every problem x condition x repeat has one, whether or not it has been run.

    A condition that gives one answer a problem (majority, oracle) has only repeat 0.
    """

    problem: str  # `ProblemFacts.id`
    condition: str  # `ConditionFacts.label`
    repeat: int  # from 0
    pending: bool = False  # not run, or not judged, yet: every field below is then ignored
    failure: Failure | None = None
    scores: Mapping[str, float] = field(default_factory=dict)  # strict, by metric
    lenient: Mapping[str, float] = field(default_factory=dict)  # also for a failure; `scores` where absent
    # This answer's own pass as the provider reported it: no shared first pass, no judge. A first-pass
    # record carries its call's usage; majority and oracle carry none.
    usage: Usage = field(default_factory=Usage)
    cost: float | None = None  # of `usage`
    # What this one answer would take on its own from a cold cache, all its first passes included.
    cold_usage: Usage = field(default_factory=Usage)
    cold_cost: float | None = None
    stopped_early: bool = False  # the first passes agreed, so the reread was skipped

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
    reasoning: str = ""  # of this pass; may be left out for a first pass, whose trace is shown anyway
    note: str = ""  # the error's message, or the judge's reason


@dataclass(frozen=True)
class Transcript:
    """The long texts of one problem."""

    traces: Sequence[str] = ()  # the first passes' reasoning, in repeat order
    replies: Sequence[AnswerText] = ()


@dataclass(frozen=True)
class Run:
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


def first_pass_role(trace_model: str, max_thinking: object) -> str:
    """Name what makes a condition's first passes. It is empty for the run's model with the run's budget."""
    return trace_model or (f"max-thinking={max_thinking}" if max_thinking else "")


def check_metric(metric: str | None, metrics: Sequence[str]) -> None:
    if metric is not None and metric not in metrics:
        raise InputError(f"This run has no metric named {metric!r}. Choose one of: {', '.join(metrics)}.")
