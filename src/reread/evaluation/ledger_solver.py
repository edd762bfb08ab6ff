"""Answer as `reread track` does: the model extracts the updates, and code applies them."""

from dataclasses import replace

from reread.benchmarks.base import Benchmark
from reread.benchmarks.qa import with_earlier_turns
from reread.documents import Document
from reread.errors import CostCapError, InputError, ModelError
from reread.evaluation.grading import Attempt
from reread.ledger.ledger import Ledger
from reread.ledger.tracking.job import track_text
from reread.ledger.tracking.plan import TrackOptions, TrackPlan
from reread.ledger.tracking.store import ChunkStore
from reread.method.problem import Problem
from reread.models.messages import text_of
from reread.models.planned import PlannedPass
from reread.models.profile import Profile
from reread.models.protocol import Failed, Model, Outcome, Reply
from reread.models.run import Event, Run
from reread.models.usage import Usage
from reread.prompts import Prompts


def ledger_input(
    benchmark: Benchmark, problem: Problem, prompts: Prompts, repeat: int = 0
) -> tuple[str, TrackOptions]:
    """Return the text to track, and the options for it. A conversation is read as its transcript."""
    turns = "".join(f"{message['role']}: {text_of(message)}\n\n" for message in problem.history)
    context, question = text_of({"content": problem.context}), with_earlier_turns(problem, prompts)
    if benchmark.main_metric == "state":  # The state is the answer, so no model need copy it.
        question = ""
    return turns + context, TrackOptions(question, problem.closing, sample=repeat, prompts=prompts)


def planned_tracking(
    profile: Profile, benchmark: Benchmark, problem: Problem, prompts: Prompts
) -> list[PlannedPass]:
    text, options = ledger_input(benchmark, problem, prompts)
    try:
        with Ledger(":memory:") as ledger:
            return TrackPlan(ChunkStore(ledger), [Document("text", text)], profile, options).passes()
    except InputError:  # The window is too small, so no call would be made.
        return []


async def track_attempt(
    model: Model, benchmark: Benchmark, problem: Problem, prompts: Prompts, repeat: int
) -> Attempt:
    ended: list[Event] = []
    run = Run(on_event=lambda event: ended.append(event) if event.kind == "ended" else None)
    try:
        tracked = await track_text(model, *ledger_input(benchmark, problem, prompts, repeat), run)
    except InputError as small_window:
        return Attempt(Failed(ModelError(str(small_window), "overflow")))
    if isinstance(tracked.error, CostCapError):
        raise tracked.error
    state = "; ".join(f"{key} = {value}" for key, value in tracked.state.items())
    outcome: Outcome = Reply(tracked.answer or state)
    if error := next(
        (event.error for event in ended if event.error and event.error.transient), tracked.error
    ):
        outcome = Failed(error if isinstance(error, ModelError) else ModelError(str(error)))
    elif gap := next((gap for gap in tracked.gaps if not gap.read_once), None):
        # The report must tell a chunk that was cut off from an answer that is wrong.
        outcome = Failed(ModelError("A chunk was not read.", gap.kind or "empty"))
    calls = [(model.profile.name, event.usage) for event in ended if event.usage and event.usage != Usage()]
    missed = [(name, replace(u, cached_input=0, missed_input=u.input, cache_write=0)) for name, u in calls]
    note = "" if tracked.complete else f"Incomplete: {'; '.join(tracked.missing[:3])}"
    return Attempt(outcome, calls, missed, note=note)
