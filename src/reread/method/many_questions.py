"""Prepare several questions about one context, so that they share its cached read."""

from collections.abc import Sequence
from dataclasses import replace

from reread.errors import InputError, ModelError
from reread.method.passes import PassRunner
from reread.method.reread import fit_to_window
from reread.method.solve import Prepared, prepare
from reread.method.trace_block import TraceBlock, numbered
from reread.models.protocol import Failed
from reread.settings import Settings
from reread.support.concurrency import few_at_a_time

# A question in progress holds a prompt with a copy of the context. This many keep every connection busy.
QUESTIONS_AT_ONCE = 32


def check_shared_reread(settings: Settings) -> None:
    if settings.strategy.name != "trace-as-state" or settings.rounds > 1:
        raise InputError("A shared reread needs the trace-as-state strategy and one round.")


async def prepare_all(
    runners: Sequence[PassRunner], given: Sequence[Prepared | None], *, share_reread: bool
) -> list[Prepared]:
    """Make every question's first passes before any reread, while the context's cache is warm.

    With `share_reread`, every question gets the same block, so that the rereads share a cached read too.
    """
    if len(runners) == 1:
        return [await prepare(runners[0], given[0])]
    options, hides_reasoning = runners[0].options, False

    async def one(index: int) -> Prepared:
        runners[index].options = replace(options, reuse_prompts=True, hides_reasoning=hides_reasoning)
        return await prepare(runners[index], given[index])

    prepared = []
    if options.tracer.profile.reasoning == "unknown":  # one question finds out for all of them
        prepared.append(await one(0))
        hides_reasoning = bool(prepared[0].first.notes)
    prepared += await few_at_a_time(one, range(len(prepared), len(runners)), QUESTIONS_AT_ONCE)

    shares_prefix = share_reread or options.settings.strategy.opens_with_context
    for runner in runners:
        runner.options = replace(options, reuse_prompts=options.reuse_prompts or shares_prefix)
    return _with_shared_block(runners, prepared) if share_reread else prepared


def _with_shared_block(runners: Sequence[PassRunner], prepared: list[Prepared]) -> list[Prepared]:
    # A question whose block is stored keeps it, because its reread may be paid for.
    blocks = {i: each.block for i, each in enumerate(prepared) if each.block and not each.block.stored}
    if not blocks:
        return prepared
    for runner, each in zip(runners, prepared, strict=True):
        # A resume will supply this question's traces, and a reread without them would be wasted.
        if (
            runner.options.raise_recoverable
            and isinstance(each.outcome, Failed)
            and each.outcome.error.transient
        ):
            raise each.outcome.error

    labels: list[str] = []
    for index, block in blocks.items():
        own, runner = numbered("Trace", block.texts), runners[index]
        labels += [f"[Question {runner.index + 1}] {runner.problem.question}\n{own[0]}", *own[1:]]
    texts = tuple(text for block in blocks.values() for text in block.texts)
    one, preamble = next(iter(blocks.values())), runners[0].settings.prompts["shared_preamble"]
    shared = TraceBlock(preamble, texts, one.cap, one.keep, labels=tuple(labels))
    try:
        for index, block in blocks.items():  # fitting it to each question in turn makes it fit them all
            shared = fit_to_window(runners[index], replace(shared, origin=block.origin))
    except ModelError:
        runners[min(blocks)].warn("All the questions' traces do not fit at once, so each has its own reread.")
        return prepared
    return [
        replace(each, block=replace(shared, origin=blocks[index].origin)) if index in blocks else each
        for index, each in enumerate(prepared)
    ]
