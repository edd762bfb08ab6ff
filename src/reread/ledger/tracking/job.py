"""Track documents: plan the chunks, have the model read them, apply the updates, and answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from reread.documents import Document, Inputs, Skipped
from reread.errors import CostCapError, ModelError
from reread.ledger.ledger import Ledger
from reread.ledger.tracking.answer import answer_question
from reread.ledger.tracking.chunk_result import ALL_PASSES, ChunkResult, uncovered
from reread.ledger.tracking.chunks import ENGINE_REQUIREMENTS
from reread.ledger.tracking.plan import TrackOptions, TrackPlan
from reread.ledger.tracking.reader import Reader
from reread.ledger.tracking.result import Gap, IncompleteError, TrackResult
from reread.ledger.tracking.store import ChunkStore
from reread.ledger.tracking.sync import sync_events
from reread.models.call import answered
from reread.models.connect import preview_model
from reread.models.pool import ModelPool
from reread.models.protocol import Model, Request
from reread.models.run import Call, Run, Stage, total_cost, total_usage
from reread.settings import Settings
from reread.support.amounts import counted


@dataclass(frozen=True)
class TrackJob:
    """Some documents, and the ledger to bring up to date with them."""

    inputs: Inputs
    path: Path
    options: TrackOptions
    settings: Settings
    run: Run

    def plan(self) -> TrackPlan:
        """Plan the calls. This needs no key, download or engine, and it makes no file."""
        profile = preview_model(self.settings.model, self.settings.model_options, ENGINE_REQUIREMENTS)
        self.run.budget.require_price(profile)
        with Ledger(self.path if self.path.exists() else ":memory:") as ledger:
            return TrackPlan(ChunkStore(ledger), self.inputs.documents, profile, self.options, self.run.warn)

    async def track(self, pool: ModelPool) -> TrackResult:
        """Return the result even if it is partial, so that a command can print it before `check` raises."""
        if self.path.exists():  # A file that is not a ledger is refused before a model is downloaded.
            Ledger(self.path).close()
        settings = self.settings
        opened = await pool.open(settings.model, settings.model_options, ENGINE_REQUIREMENTS, self.run.warn)
        model = opened.guarded(self.run.budget)
        with Ledger(self.path) as ledger:
            return await track(model, self.inputs.documents, ledger, self.options, self.run, self._skipped())

    def _skipped(self) -> list[Skipped]:
        """A link, or a file that a folder's rules left out, may hold updates if it is like those tracked."""
        suffixes = {Path(each.name).suffix for each in self.inputs.documents} - {""}
        return self.inputs.gaps + [
            each
            for each in self.inputs.skipped
            if each.reason in ("linked", "secret", "ignored by .gitignore")
            and Path(each.name).suffix in suffixes
        ]

    def check(self, result: TrackResult) -> TrackResult:
        """Return a complete result. Raise the error behind any other, with advice on what to do next."""
        again = "Run it again without `fresh`" if self.options.fresh else "Run it again"
        if result.error:
            if result.chunks:
                result.error.add_note(f"What was read is kept. {again} to pay only for the rest.")
            raise result.error
        if skipped := next((gap for gap in result.gaps if not gap.end), None):
            advice = f"Mend or remove it, or name the files to track. {again}."
            raise IncompleteError(f"{skipped.file} could not be read. {advice}", result)
        if result.gaps:
            raise IncompleteError(
                f"Part of the text was not read in full. {again} to retry that part.", result
            )
        if result.unplayed:
            advice = f"Set the values that they need in the ledger. {again} to apply them."
            raise IncompleteError(f"Some updates could not be applied. {advice}", result)
        if result.refused:
            advice = f"{again} to reread their chunks. If the text does not state them, use `fresh`."
            raise IncompleteError(
                f"{counted(len(result.refused), 'update')} failed the checks. {advice}", result
            )
        if self.options.question and result.answer is None:
            raise IncompleteError("No update was found, so there is nothing to answer from.", result)
        return result


async def track(
    model: Model,
    documents: Sequence[Document],
    ledger: Ledger,
    options: TrackOptions,
    run: Run,
    skipped: Sequence[Skipped] = (),
) -> TrackResult:
    """Bring `ledger` up to date with `documents` on a guarded model, and answer any question."""
    calls: list[Call] = []

    async def ask(stage: Stage, request: Request) -> str:
        (outcome,) = await run.call(stage, model, replace(request, samples=(options.sample,)), calls)
        return answered(outcome, model.profile).text

    store = ChunkStore(ledger)
    async with store.exclusive(run.warn):
        plan = TrackPlan(store, documents, model.profile, options, run.warn)
        result = await _read_and_apply(Reader(ask, store, plan, run.emit), store, plan)
        result.gaps += [
            Gap(each.name, 0, 0, False, None, each.error or f"It is {each.reason}.") for each in skipped
        ]
        if options.question and not result.error:
            try:
                await answer_question(ask, store, plan, result, run.warn)
            except (ModelError, CostCapError) as error:
                result.error = error
    return replace(result, usage=total_usage(calls), cost_usd=total_cost(calls), warnings=run.warnings())


async def track_text(model: Model, text: str, options: TrackOptions, run: Run) -> TrackResult:
    """Answer a question about a text, with a ledger that is then thrown away."""
    with Ledger(":memory:") as ledger:
        return await track(model, [Document("text", text)], ledger, options, run)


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
            part.chunk.start: (part.chunk, error)
            for part, error in reader.segments.failures
            if part.source.id == id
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
    """List the ranges that were not read in full. Neighbours that failed in the same way are joined."""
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
