"""Two steps that go past the paper: distilling the traces into a note, and further rounds of rereading."""

from dataclasses import replace

from reread.errors import CostCapError, ModelError
from reread.method.first_passes import FirstPasses, as_trace_request, block_of_traces
from reread.method.layout import GAP, arrange
from reread.method.passes import PassRunner
from reread.method.problem import Problem
from reread.method.reread import AnswerAttempt, answer_request, first_sample_of_round, reread
from reread.method.trace_block import NOTE_TAG, TraceBlock
from reread.method.window import PromptSize, fitted
from reread.models.call import answered
from reread.models.guards.budget import output_ceiling
from reread.models.protocol import Failed, Outcome, Reply
from reread.models.run import Stage
from reread.models.tokens import prompt_tokens

_DISTIL_OUTPUT = 32_768  # this is enough for a short note and the reasoning behind it


async def distil(runner: PassRunner, block: TraceBlock) -> TraceBlock:
    """Condense the traces into a note, in one call without the context, if the settings ask for that."""
    if not runner.settings.distil:
        return block
    model, prompts, profile = runner.options.tracer, runner.settings.prompts, runner.options.tracer.profile
    problem = Problem(prompts["distil_instruction"] + GAP, runner.problem.question)
    try:
        size = PromptSize(prompt_tokens(arrange(problem, "xq", "", profile, prompts), profile))
        request = replace(
            arrange(problem, "Txq", fitted(block, profile, size).render(), profile, prompts),
            samples=(runner.sample,),
            prefix=None,
            reserved_usd=runner.limits.reserved_usd,
            max_output=min(output_ceiling(profile), runner.limits.first_output or _DISTIL_OUTPUT),
        )
        (outcome,) = await runner.send(Stage("distil"), model, request)
        note = answered(outcome, profile).text
    except (ModelError, CostCapError) as error:
        _raise_if_recoverable(runner, error)
        runner.warn(f"Distilling failed, so the traces are placed as they are. {error}")
        return block
    return TraceBlock(prompts["note_preamble"], (note,), block.cap, "head", NOTE_TAG, ("",), block.origin)


async def further_rounds(runner: PassRunner, attempt: AnswerAttempt) -> AnswerAttempt:
    """Reread with each round's traces until the answer stops changing or the rounds are used up."""
    for round in range(2, runner.settings.rounds + 1):
        reply = attempt.outcome
        if not isinstance(reply, Reply) or reply.finish == "tool_calls" or attempt.block is None:
            break
        try:
            stored = runner.restore(f"round {round}")
            block = (stored and stored.block) or await _next_block(runner, attempt.block, reply, round)
            later = await reread(runner, block, round)
            latest = answered(later.outcome, runner.options.answerer.profile).answer
        except (ModelError, CostCapError) as error:
            _raise_if_recoverable(runner, error)
            runner.warn(f"Round {round} failed, so the result is round {round - 1}'s. {error}")
            break
        attempt = later
        if runner.options.voting.agree([reply.answer, latest]):
            break
    return attempt


async def _next_block(runner: PassRunner, block: TraceBlock, reply: Reply, round: int) -> TraceBlock:
    """Sample the last round's other traces, now that another round is sure to need them."""
    options, model = runner.options, runner.options.answerer
    layout, count = runner.settings.strategy.layout, runner.limits.traces or options.trace_count
    shows_reasoning = bool(reply.reasoning.strip())
    outcomes: list[Outcome] = [reply] if shows_reasoning else []
    if shows_reasoning:
        plain = runner.request(model, layout, block.render())
        request = replace(
            answer_request(runner, block, round - 1), messages=plain.messages, fields=plain.fields
        )
    else:
        problem = runner.problem.with_instruction(runner.settings.prompts["notes_instruction"])
        request = replace(runner, problem=problem).request(model, layout, block.render())
        request = replace(request, no_thinking=True)
    start = first_sample_of_round(runner, round) + 1
    if samples := tuple(range(start, start + count - len(outcomes))):
        request = replace(as_trace_request(runner, model.profile, request), samples=samples)
        outcomes += await runner.send(Stage("first pass", round), model, request)
    for outcome in outcomes:
        if isinstance(outcome, Failed):
            _raise_if_recoverable(runner, outcome.error)
    found = FirstPasses(tuple(outcomes)) if shows_reasoning else FirstPasses(notes=tuple(outcomes))
    if not (traces := found.traces(options.trace_cap)):
        raise ModelError("It had no traces to place.", "empty")
    return await distil(runner, block_of_traces(runner, traces, block.origin))


def _raise_if_recoverable(runner: PassRunner, error: ModelError | CostCapError) -> None:
    if runner.options.raise_recoverable and (
        isinstance(error, CostCapError) or error.transient or error.fatal
    ):
        raise error
