"""What one call of the library owns: its budget, journal, paid calls, warnings and listener."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

from reread.errors import ModelError
from reread.models import protocol
from reread.models.call import OnEvent, call
from reread.models.guards.budget import Budget
from reread.models.guards.journal import Journal
from reread.models.protocol import Failed, Model, Notice, Outcome, Reply, Request, Restart, output_chars
from reread.models.usage import Usage
from reread.support.amounts import sum_known

EventKind = Literal[
    "started", "reasoning", "text", "answer", "restarted", "ended", "spent", "progress", "warning"
]


@dataclass(frozen=True, slots=True)
class Event:
    """Something that happened during a call. `on_event` receives these in order.

    | kind | Meaning |
    |---|---|
    | `started`, `ended` | One sample of a pass started, or ended with a `reply` or an `error`. |
    | `reasoning`, `text` | A pass wrote more reasoning, or more of a reply that is not the answer. |
    | `answer` | The last pass wrote more of the answer. |
    | `restarted` | A sample starts again, so its text so far is void. `text` gives the reason. |
    | `spent` | An attempt used `usage`, at a price of `cost_usd`. |
    | `progress`, `warning` | `text` is a status line, or a warning. |
    """

    kind: EventKind
    text: str = ""
    stage: str = ""  # the pass, such as "first pass" or "reread"
    question: int = 0  # the question's index, where there are several
    round: int = 1
    sample: int = 0
    chars: int = 0  # not public: the terminal's count of output, including what `text` cannot show
    usage: Usage | None = None
    cost_usd: float | None = None
    reply: Reply | None = field(default=None, repr=False)
    error: ModelError | None = None


Listener = Callable[[Event], object]


@dataclass(frozen=True)
class Stage:
    """One pass over one problem."""

    name: str
    round: int = 1
    final: bool = False  # its text is the answer, so it may be shown as it arrives
    question: int = 0


@dataclass(frozen=True)
class Call:
    """One attempt that used tokens."""

    stage: str
    model: str  # the name that the provider reported, or else the one that the user gave
    usage: Usage
    cost_usd: float | None
    replayed: bool = False  # an earlier, unfinished command paid for it


def total_usage(calls: Sequence[Call]) -> Usage:
    return sum((each.usage for each in calls), Usage())


def total_cost(calls: Sequence[Call]) -> float | None:
    return sum_known(each.cost_usd for each in calls)


def warning_kind(text: str) -> str:
    """Return a warning without its figures, so that warnings of one kind compare equal."""
    return re.sub(r"[\d,]+", "", text)


class RunJournal(Journal, Protocol):
    """A journal that also keeps named records, such as a trace block, and can forget a call."""

    def get_record(self, name: str) -> bytes | None: ...

    def put_record(self, name: str, data: bytes, *, provisional: bool = False) -> None:
        """A provisional record is dropped if the job resumes under other output limits."""

    def forget(self, key: str) -> None: ...


@dataclass
class Run:
    budget: Budget = field(default_factory=Budget)
    on_event: Listener | None = None
    journal: RunJournal | None = None
    journaled_calls: int = 0  # what the journal kept for the next try, once it has been closed
    # Each warning maps to the questions that it concerns. None stands for all of them.
    _warnings: dict[str, set[int | None]] = field(default_factory=dict)

    def emit(self, event: Event) -> None:
        if self.on_event:
            self.on_event(event)

    def warn(self, text: str, question: int | None = None) -> None:
        """Record a warning. The listener hears each text once, however many questions meet it."""
        is_new = text not in self._warnings
        self._warnings.setdefault(text, set()).add(question)
        if is_new:
            self.emit(Event("warning", text, question=question or 0))

    def warnings(self, question: int | None = None) -> list[str]:
        """Return every warning so far, or those that concern one question."""
        return [
            text
            for text, about in self._warnings.items()
            if question is None or None in about or question in about
        ]

    def own_warnings(self, question: int) -> tuple[str, ...]:
        """Return one question's warnings, without those about the whole job."""
        return tuple(text for text, about in self._warnings.items() if question in about)

    async def call(
        self, stage: Stage, model: Model, request: Request, calls: list[Call], watch: OnEvent | None = None
    ) -> list[Outcome]:
        """Send a request, tell the listener what happens, and add each paid attempt to `calls`."""
        blank = Event("started", stage=stage.name, question=stage.question, round=stage.round)

        def on_event(event: protocol.Event) -> None:
            if isinstance(event, Notice):
                self.warn(event.text, stage.question)
                return
            if isinstance(event, Reply | Failed | Restart) and event.usage != Usage():
                name, replayed = (event.model, event.replayed) if isinstance(event, Reply) else ("", False)
                cost = model.profile.cost(event.usage)
                calls.append(Call(stage.name, name or model.profile.model, event.usage, cost, replayed))
                if not replayed:
                    self.emit(
                        replace(blank, kind="spent", sample=event.sample, usage=event.usage, cost_usd=cost)
                    )
            if watch:
                watch(event)
            if self.on_event:
                self.on_event(_public_event(event, replace(blank, sample=event.sample), stage.final))

        for sample in request.samples:
            self.emit(replace(blank, sample=sample))
        return await call(model, request, on_event)


def _public_event(event: protocol.Event, blank: Event, final: bool) -> Event:
    match event:
        case Reply():
            return replace(blank, kind="ended", usage=event.usage, reply=event)
        case Failed():
            return replace(blank, kind="ended", usage=event.usage, error=event.error)
        case Restart():
            return replace(blank, kind="restarted", text=event.reason, error=event.error)
        case protocol.Reasoning(text):
            return replace(blank, kind="reasoning", text=text, chars=len(text))
        case protocol.Text(text):
            return replace(blank, kind="answer" if final else "text", text=text, chars=len(text))
    return replace(blank, kind="text", chars=output_chars(event))
