"""The answering pass: fit the block to the window, send the prompt, and check the reply."""

from dataclasses import dataclass, replace

from reread.errors import ModelError
from reread.method.checkpoints import Checkpoint
from reread.method.citations import Citation, Renumberer
from reread.method.passes import PassRunner
from reread.method.problem import Problem
from reread.method.trace_block import Origin, TraceBlock
from reread.method.window import LEAST_TRACE_CHARS, PromptSize, fitted
from reread.models.messages import text_of
from reread.models.protocol import Failed, Outcome, Reply, Request
from reread.models.tokens import prompt_tokens
from reread.prompts import escape_closing_tags, fill
from reread.run import Stage
from reread.support.json_text import is_json

_MOST_SHORTENINGS = 4
_SAMPLES_A_ROUND = 1000  # this is more than there can be rounds or traces


@dataclass(frozen=True)
class AnswerAttempt:
    block: TraceBlock | None  # the block as it was placed
    outcome: Outcome


async def reread(runner: PassRunner, block: TraceBlock | None, round: int = 1) -> AnswerAttempt:
    options = runner.options
    is_final = runner.settings.rounds == 1 and not options.output_format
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


async def checked_output(runner: PassRunner, outcome: Outcome) -> Outcome:
    """If the caller asked for typed output, validate the answer. An invalid one gets one repair."""
    output, model = runner.options.output_format, runner.options.answerer
    if not (output and isinstance(outcome, Reply) and outcome.answer):
        return outcome
    if not (errors := output.errors_in(outcome.text)):
        return outcome
    runner.warn(f"The answer did not follow the schema, so the model was asked to repair it. {errors}")
    text, question = escape_closing_tags(outcome.text, "reply"), text_of({"content": runner.problem.question})
    prompt = fill(runner.settings.prompts["output_repair"], question=question, reply=text, errors=errors)
    request = replace(runner, problem=Problem("", prompt)).request(model, "q", role="answer")
    request = replace(request, prefix=None, fields=output.fields(model.profile))
    (repair,) = await runner.send(Stage("repair"), model, request)
    if isinstance(repair, Reply) and repair.answer and not (errors := output.errors_in(repair.text)):
        return repair
    if isinstance(repair, Failed):
        errors += f" The repair failed: {repair.error}"
    else:
        runner.forget_answers()
    raise ModelError(
        f"{model.profile.name} gave no answer that follows the schema. {errors}\n"
        f"Its answer was:\n{outcome.text}",
        "invalid_output",
        text=outcome.text,
    )


def cited_answer(runner: PassRunner, reply: Reply) -> tuple[str, list[Citation]]:
    """Return the answer with `[1]`, `[2]` for the passages that it cites, and those citations."""
    problem, output = runner.problem, runner.options.output_format
    if not (problem.passages and reply.answer):
        return reply.text, []
    renumberer = Renumberer(problem.passages, problem.shown)
    if output:
        value, sources = output.split_sources(reply.text)
        if output.errors_in(text := renumberer.in_json(value)):
            runner.warn("Renumbered citations would break the schema, so the answer has none.")
            return value, []
        renumberer.add(sources)
    elif "response_format" in runner.options.fields and is_json(reply.text):
        text = renumberer.in_json(reply.text)  # A list of numbers in the caller's JSON is not a marker.
    else:
        text = renumberer.finish(reply.text)
    for warning in renumberer.warnings:
        runner.warn(warning)
    return text, renumberer.citations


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
    prefix = request.prefix if options.reuse_prompts or settings.rounds > 1 or layout == "xTq" else None
    if prefix and request.fields.get("tools"):
        # The episode goes on from this very prompt, and signed reasoning is bound to how it is split.
        prefix = replace(prefix, tail=0)
    size = _prompt_size(runner, block.origin) if block and "x" in layout else None
    return replace(
        request,
        samples=(runner.sample if round == 1 else first_sample_of_round(runner, round),),
        max_output=min(filter(None, (options.answer_output, runner.limits.answer_output)), default=None),
        prefix=prefix,
        relay=options.relay and settings.rounds == 1,
        no_thinking=bool(block and block.origin.source == "notes") and options.trace_model is None,
        input_tokens=size.with_block(text, options.answerer.profile) if size and size.reported else None,
    )


def first_sample_of_round(runner: PassRunner, round: int) -> int:
    """A later round may repeat a prompt, so it numbers its samples apart to keep them apart in a journal."""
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
    """The first passes were accepted, so a refusal with no other known cause may be due to the block."""
    return isinstance(outcome, Failed) and outcome.error.may_be_overflow
