"""What every selector does, and the plainest one, which shows the whole context."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from reread.citations.sources import Citation
from reread.method.layout import arrange
from reread.method.passes import AnswerForm, PassRunner
from reread.method.problem import Problem
from reread.method.solve import Prepared
from reread.models.options import EngineRequirements
from reread.models.planned import PlannedPass
from reread.models.profile import Profile
from reread.models.tokens import estimate_messages, estimate_text
from reread.settings import Settings


@dataclass(frozen=True)
class SectionPlace:
    file: str
    page: int | None
    line: int | None
    place: str  # for people, such as `lease.pdf, page 6`


@dataclass(frozen=True)
class Coverage:
    """How much of the input was read."""

    read_tokens: int
    total_tokens: int
    searches: list[str] = field(default_factory=list)  # the queries, in order
    read: list[SectionPlace] = field(default_factory=list)  # the sections that a search showed
    sweeps: int = 0
    segments: int = 0
    failed: list[str] = field(default_factory=list)  # the places that the last sweep could not read
    skipped: list[str] = field(default_factory=list)  # the files and pages that could not be turned into text


@dataclass(frozen=True)
class QueryResult:
    sql: str
    columns: list[str]
    rows: list[list[Any]]  # numbers, text and None; dates and times are ISO text
    unparsed: int  # the lines and values of the query's tables that could not be read


@dataclass(frozen=True)
class Selection:
    problem: Problem  # the question, with what was picked as its context
    coverage: Coverage | None = None  # None if every file was read, and is shown whole
    notes: list[str] = field(default_factory=list)  # what the model wrote while it read
    prepared: Prepared | None = None  # what the method starts from, such as a failure or "not found"
    # This takes the answer and whether it cites anything, and returns what its reader must be told.
    caveat: Callable[[str, bool], str] = lambda answer, is_cited: ""
    source_text: str = ""  # what code computed, which is then the answer's only source
    query: QueryResult | None = None
    citations: Sequence[Citation] = ()  # the sources that code found, where the model points at none


@dataclass
class Selector:
    """Plans and makes the selection for one question."""

    problem: Problem
    settings: Settings
    answerer: Profile
    tracer: Profile
    form: AnswerForm | None = None

    @staticmethod
    def requirements(problem: Problem, settings: Settings) -> EngineRequirements:
        """Return what a local engine must have room for."""
        return EngineRequirements(problem.local_tokens() * settings.strategy.context_copies, settings.traces)

    @staticmethod
    def costliest(problems: Sequence[Problem]) -> Problem:
        """Return the question by which all of them are planned."""
        return max(problems, key=lambda problem: len(problem.question))

    @property
    def needs_answer(self) -> bool:
        """Whether a plain answer takes a call of its own, after the selector's."""
        return True

    def passes(self, *, full: bool) -> list[PlannedPass]:
        """List the selector's own calls. With `full`, they write and find as much as they can."""
        return []

    def prompt_tokens(self, layout: str, profile: Profile, *, full: bool) -> int:
        """Estimate the prompt that holds the selection, without any trace block."""
        request = arrange(self.problem, layout, "", profile, self.settings.prompts)
        return estimate_messages(request.messages, profile.digits_per_token)

    async def select(self, runner: PassRunner) -> Selection:
        if not self.problem.skipped:
            return Selection(self.problem)
        tokens = self.total_tokens()
        return Selection(self.problem, Coverage(tokens, tokens, skipped=[*self.problem.skipped]))

    def total_tokens(self) -> int:
        problem, digits = self.problem, self.answerer.digits_per_token
        if problem.passages:
            return sum(estimate_text(each.text, digits) for each in problem.passages.documents)
        return estimate_messages([*problem.history, {"content": problem.context}], digits)
