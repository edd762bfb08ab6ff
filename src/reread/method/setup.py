"""What `solve` works with, and what it reports while it works."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from reread.method.settings import Method
from reread.method.voting import Voting
from reread.models.guards.budget import Budget
from reread.models.protocol import Event, Model


@dataclass(frozen=True)
class Stage:
    """One pass over one problem."""

    name: str  # "first pass", "notes", "distil", "reread" or "answer"
    samples: tuple[int, ...] = (0,)
    problem: int = 0  # its index, where there are several
    round: int = 1
    final: bool = False  # its text is the answer, so it may be shown as it comes


Observer = Callable[[Stage, Event | None], None]
"""Hears None when a stage starts, and then each of its events."""


@dataclass(frozen=True)
class Setup:
    """Guarded models, a method, and the caller's wishes."""

    answerer: Model
    method: Method = field(default_factory=Method)
    trace_model: Model | None = None
    # The budget that guards the models. Given here, its cap is planned for and not merely obeyed.
    budget: Budget | None = None
    finished: int = 0  # calls that a journal holds, which a plan need not pay for
    voting: Voting = field(default_factory=Voting)
    fields: Mapping[str, Any] = field(default_factory=dict)  # request fields of every pass
    answer_fields: Mapping[str, Any] = field(default_factory=dict)  # and of the answering pass alone
    answer_output: int | None = None  # that pass's output limit
    reuse: bool = False  # the answering prompt will be sent again, so cache it
    relay: bool = False  # the final pass goes to a client as it comes: see `Request.relay`
    observe: Observer = lambda stage, event: None

    @property
    def tracer(self) -> Model:
        return self.trace_model or self.answerer

    @property
    def trace_count(self) -> int:
        return self.method.trace_count(self.tracer.profile)

    @property
    def trace_cap(self) -> int:
        return self.method.trace_cap(self.answerer.profile)
