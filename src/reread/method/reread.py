"""The answering pass: fit the block to the window, and send the prompt."""

from dataclasses import dataclass, replace

from reread.method.checkpoints import Checkpoint
from reread.method.passes import PassRunner
from reread.method.trace_block import Origin, TraceBlock
from reread.method.window import LEAST_TRACE_CHARS, PromptSize, fitted
from reread.models.protocol import Failed, Outcome, Reply, Request
from reread.models.run import Stage
from reread.models.tokens import prompt_tokens

_MOST_SHORTENINGS = 4
_SAMPLES_A_ROUND = 1000  # this is more than there can be rounds or traces


@dataclass(frozen=True)
class AnswerAttempt:
    block: TraceBlock | None  # the block as it was placed
    outcome: Outcome


async def reread(runner: PassRunner, block: TraceBlock | None, round: int = 1) -> AnswerAttempt:
    options = runner.options
    is_final = runner.settings.rounds == 1 and not options.form
    stage, calls_before = Stage("reread" if block else "answer", round, is_final), tuple(runner.calls)
    block = block and fit_to_window(runner, block)
    if block and not block.stored:
        runner.store(f"round {round}", Checkpoint(block, calls_before), provisional=True)
    for shortenings_left in reversed(range(_MOST_SHORTENINGS + 1)):
        (outcome,) = await runner.send(stage, options.answerer, answer_request(runner, block, round))
        if not (block and shortenings_left and _may_be_too_long(outcome)) or options.fixed_block:
            break
        # The figures in providers' errors vary too much to say how much shorter the traces must be.
        if (cap := min(block.cap, max(map(len, block.texts))) // 3) < LEAST_TRACE_CHARS:
            break
        runner.warn(f"The prompt was too long, so each trace was shrunk to at most {cap:,} characters.")
        block = replace(block, cap=cap)
    if block and isinstance(outcome, Reply) and outcome.answer and runner.settings.rounds > 1:
        # Later rounds build on this answer, so its block must outlast a change of the output limits.
        runner.store(f"round {round}", Checkpoint(block, calls_before))
    return AnswerAttempt(block, outcome)


def fit_to_window(runner: PassRunner, block: TraceBlock) -> TraceBlock:
    """Return the block with a cap that fits. Raise `ModelError` if the window has no room for any trace."""
    options = runner.options
    smaller = fitted(
        block, options.answerer.profile, _prompt_size(runner, block.origin), options.answer_output
    )
    if smaller.cap == block.cap:
        return block
    runner.warn(f"To fit the window, each trace was shrunk to at most {smaller.cap:,} characters.")
    return replace(smaller, stored=False)


def answer_request(runner: PassRunner, block: TraceBlock | None, round: int = 1) -> Request:
    options, settings = runner.options, runner.settings
    layout, text = settings.strategy.layout, block.render() if block else ""
    request = runner.request(options.answerer, layout, text, "answer")
    follows_first_pass = layout == "xTq" or ("T" in layout and not block)
    is_reused = options.reuse_prompts or (options.reuse_context and settings.strategy.opens_with_context)
    prefix = request.prefix if is_reused or settings.rounds > 1 or follows_first_pass else None
    if prefix and request.fields.get("tools"):
        # The episode goes on from this very prompt, and signed reasoning is bound to how it is split.
        prefix = replace(prefix, tail=0)
    size = _prompt_size(runner, block.origin) if block and "x" in layout else None
    return replace(
        request,
        samples=(runner.sample if round == 1 else first_sample_of_round(runner, round),),
        max_output=min(filter(None, (options.answer_output, runner.limits.answer_output)), default=None),
        prefix=prefix,
        stops_loops=options.may_ask_again,
        relay=options.relay and settings.rounds == 1,
        no_thinking=bool(block and block.origin.source == "notes" and settings.strategy.uses_traces)
        and options.trace_model is None,
        input_tokens=size.with_block(text, options.answerer.profile) if size and size.reported else None,
    )


def first_sample_of_round(runner: PassRunner, round: int) -> int:
    """Number a round's samples apart, since it may repeat a prompt that the journal holds."""
    return ((runner.sample + 1) * _SAMPLES_A_ROUND + round) * _SAMPLES_A_ROUND


def _prompt_size(runner: PassRunner, origin: Origin) -> PromptSize:
    options = runner.options
    has_context = options.fixed_block or "x" in runner.settings.strategy.layout
    request = runner.request(options.answerer, "xq" if has_context else "q")
    estimated = prompt_tokens(request, options.answerer.profile)
    if options.trace_model is not None:  # the trace model's counts come from another tokenizer
        return PromptSize(estimated)
    return PromptSize(estimated, origin.prompt_tokens if has_context else None, origin.token_scale)


def _may_be_too_long(outcome: Outcome) -> bool:
    """Whether the block may have caused the failure, given that the first passes were accepted."""
    return isinstance(outcome, Failed) and outcome.error.may_be_overflow
