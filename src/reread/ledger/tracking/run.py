"""Track documents: plan the chunks, have the model read them, apply the updates, and answer."""

from collections.abc import Sequence
from dataclasses import replace

from reread.documents import Document
from reread.errors import CostCapError, ModelError
from reread.ledger.ledger import Ledger
from reread.ledger.tracking.answer import answer_question
from reread.ledger.tracking.chunk_result import ALL_PASSES, ChunkResult, uncovered
from reread.ledger.tracking.plan import TrackOptions, TrackPlan
from reread.ledger.tracking.reader import OnProgress, Reader
from reread.ledger.tracking.result import Gap, TrackResult
from reread.ledger.tracking.store import ChunkStore
from reread.ledger.tracking.sync import sync_events
from reread.models.call import OnEvent, answered, call
from reread.models.options import Notify
from reread.models.protocol import Event, Failed, Model, Notice, Reply, Request, Restart
from reread.models.usage import Usage


async def track(
    model: Model,
    documents: Sequence[Document],
    ledger: Ledger,
    options: TrackOptions,
    *,
    notify: Notify = lambda warning: None,
    progress: OnProgress = lambda done, total: None,
    on_event: OnEvent = lambda event: None,
) -> TrackResult:
    """Bring `ledger` up to date with `documents` on a guarded model, and answer any question."""
    usage = Usage()

    def hear(event: Event) -> None:
        nonlocal usage
        if isinstance(event, Reply | Failed | Restart):
            usage += event.usage
        elif isinstance(event, Notice):
            notify(event.text)
        on_event(event)

    async def ask(request: Request) -> str:
        (outcome,) = await call(model, replace(request, samples=(options.sample,)), hear)
        return answered(outcome, model.profile).text

    store = ChunkStore(ledger)
    async with store.exclusive(notify):
        plan = TrackPlan(store, documents, model.profile, options)
        for warning in plan.warnings:
            notify(warning)
        result = await _read_and_apply(Reader(ask, store, plan, progress), store, plan)
        if options.question and not result.error:
            try:
                await answer_question(ask, store, plan, result, notify)
            except (ModelError, CostCapError) as error:
                result.error = error
    result.usage = usage
    return result


async def track_text(
    model: Model, text: str, options: TrackOptions, on_event: OnEvent = lambda event: None
) -> TrackResult:
    """Answer a question about a text, with a ledger that is then thrown away."""
    with Ledger(":memory:") as ledger:
        return await track(model, [Document("text", text)], ledger, options, on_event=on_event)


async def _read_and_apply(reader: Reader, store: ChunkStore, plan: TrackPlan) -> TrackResult:
    stopped = None
    try:
        await reader.read()
    except (ModelError, CostCapError) as error:
        stopped = error
    result = sync_events(
        store, {source.id: source.text for source, _, _ in plan.reusable if reader.refreshed}
    )
    result.error, result.reused = stopped, plan.reused

    # A run that saved nothing has left the store as it was, so the plan describes the documents given.
    documents = {old.id: (old.name, old.length, store.chunks(old.id)) for old in store.documents()}
    if not reader.refreshed:
        documents |= {new.id: (new.name, len(new.text), list(chunks)) for new, chunks, _ in plan.reusable}
    for id, (name, length, chunks) in documents.items():
        failures = {
            chunk.start: (chunk, error) for source, chunk, error in reader.failures if source.id == id
        }
        result.chunks += len(chunks)
        result.gaps += _gaps(name, length, chunks, failures)
        for chunk in chunks:
            result.refused += [
                f"{name}, from character {chunk.start:,}: {item} {why}" for item, why in chunk.refused
            ]
    return result


def _gaps(
    name: str, length: int, chunks: list[ChunkResult], failures: dict[int, tuple[ChunkResult, ModelError]]
) -> list[Gap]:
    """List the ranges that lack a pass. Neighbours that lack it for the same reason are joined."""
    by_start = {start: chunk for start, (chunk, _) in failures.items()} | {c.start: c for c in chunks}
    tried = [by_start[start] for start in sorted(by_start)]
    untried = [ChunkResult(*span) for span in uncovered(tried, length)]
    gaps: list[Gap] = []
    for chunk in sorted((c for c in tried + untried if c.passes < ALL_PASSES), key=lambda c: c.start):
        error = failures[chunk.start][1] if chunk.start in failures else None
        reason = str(error or "Track this file again to finish it.")
        gap = Gap(name, chunk.start, chunk.end, chunk.passes > 0, error.kind if error else None, reason)
        if gaps and (gaps[-1].end, gaps[-1].read_once, gaps[-1].kind) == (gap.start, gap.read_once, gap.kind):
            gap = replace(gaps.pop(), end=gap.end)
        gaps.append(gap)
    return gaps
