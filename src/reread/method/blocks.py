"""Build the block that a reread places: traces, a distilled note, first answers or many questions' traces."""

from collections.abc import Sequence
from dataclasses import replace

from reread.errors import CostCapError, ModelError
from reread.method.first_passes import FirstPasses, failure_of
from reread.method.layout import GAP, arrange
from reread.method.passes import Passes
from reread.method.plan import Allowance
from reread.method.problem import Problem
from reread.method.setup import Stage
from reread.method.traces import Block, numbered, without_repeats
from reread.method.window import PromptSize, fitted
from reread.models.call import answered
from reread.models.guards.budget import output_ceiling
from reread.models.protocol import Failed
from reread.models.tokens import prompt_tokens

_DISTIL_OUTPUT = 32_768  # for a short note and the thought behind it
_SOURCES = {
    "summary": "{model} hides its raw reasoning, so its reasoning summaries are the traces.",
    "notes": "{model} shows no reasoning, so it was asked for working notes, and those are the traces.",
}


async def first_block(
    passes: Passes, first: FirstPasses, allowance: Allowance, repeat: int, frozen: bool
) -> Block:
    """The block made of the first passes. Raises `ModelError` if they hold nothing to place."""
    setup = passes.setup
    outcomes = first.notes or first.plain
    if setup.method.plan.uses_traces:
        texts = first.traces(setup.trace_cap)[: setup.trace_count]
    else:
        texts = [answer for answer in first.answers[: setup.trace_count] if answer is not None]
    if not texts:
        raise failure_of(outcomes, setup.tracer)
    warn_of_losses(passes, first, len(texts))
    if not setup.method.plan.uses_traces:
        preamble, labels = setup.method.prompts["answers_preamble"], numbered("Answer", texts)
        return Block(preamble, tuple(texts), setup.trace_cap, tag="first_run_answers", labels=labels)
    if first.source in _SOURCES:
        passes.warn(_SOURCES[first.source].format(model=setup.tracer.profile.name))
    return await trace_block(passes, texts, allowance, repeat, frozen)


def warn_of_losses(passes: Passes, first: FirstPasses, usable: int) -> None:
    outcomes = (first.notes or first.plain)[: passes.setup.trace_count]
    if (lost := len(outcomes) - usable) > 0:
        failed = [outcome for outcome in outcomes if isinstance(outcome, Failed)]
        what = "failed" if len(failed) == lost else "failed or gave nothing to use"
        cause = f" {failed[0].error}" if failed else ""
        passes.warn(
            f"{lost} of {len(outcomes)} first passes {what}; going on with the other {usable}.{cause}"
        )


async def trace_block(
    passes: Passes, traces: Sequence[str], allowance: Allowance, repeat: int, frozen: bool
) -> Block:
    method, cap = passes.setup.method, passes.setup.trace_cap
    if method.dedupe and len(kept := without_repeats(traces, cap, method.trace_keep)) < len(traces):
        passes.warn(f"Dropped {len(traces) - len(kept)} of {len(traces)} traces as duplicates or loops.")
        traces = kept
    block = Block(method.prompts[passes.problem.preamble], tuple(traces), cap, method.trace_keep)
    if not method.distil:
        return block
    try:
        return await _distilled(passes, block, allowance, repeat)
    except (ModelError, CostCapError) as error:
        if isinstance(error, CostCapError) and not passes.setup.budget:
            raise
        # The evaluation must see a fault that a resume can mend, and not score another method.
        if frozen and isinstance(error, ModelError) and (error.transient or error.fatal):
            raise
        passes.warn(f"Distilling failed, so the traces are placed as they are. {error}")
        return block


def shared_block(blocks: Sequence[tuple[Passes, Block]]) -> Block:
    """Every question's traces in one block, each group under its question."""
    labels: list[str] = []
    for passes, block in blocks:
        own = numbered("Trace", block.texts)
        labels += [f"[Question {passes.index + 1}] {passes.problem.question}\n{own[0]}", *own[1:]]
    passes, block = blocks[0]
    texts = tuple(text for _, block in blocks for text in block.texts)
    return Block(
        passes.setup.method.prompts["shared_preamble"], texts, block.cap, block.keep, labels=tuple(labels)
    )


async def _distilled(passes: Passes, block: Block, allowance: Allowance, repeat: int) -> Block:
    """One call, without the context, condenses the traces into a note."""
    model, prompts = passes.setup.tracer, passes.setup.method.prompts
    problem = Problem(prompts["distil_instruction"] + GAP, passes.problem.question)
    size = PromptSize(prompt_tokens(arrange(problem, "xq", "", model.profile, prompts), model.profile))
    request = arrange(problem, "Txq", fitted(block, model.profile, size).render(), model.profile, prompts)
    request = replace(request, samples=(repeat,), prefix=None, keep_back=allowance.keep_back)
    request = replace(
        request, max_output=min(output_ceiling(model.profile), allowance.first_output or _DISTIL_OUTPUT)
    )
    (outcome,) = await passes.run(Stage("distil"), model, request)
    note = answered(outcome, model.profile).text
    return Block(prompts["note_preamble"], (note,), block.cap, tag="state_note", labels=("",))
