"""Tell the model which checks its answer failed, and keep the answer that checks better.

A small model often picks the right figures and then slips in the sum, which code has just worked out.
"""

from dataclasses import replace
from functools import partial

from reread.asking.checking import checked_reply
from reread.citations.answer import CheckedAnswer
from reread.errors import CostCapError, ModelError
from reread.method.passes import PassRunner
from reread.method.reread import answer_request
from reread.method.solve import Solution
from reread.models.call import answered
from reread.models.protocol import Message, Reply, Request
from reread.models.run import Event, Stage
from reread.prompts import fill
from reread.selection.selector import Selection
from reread.support.concurrency import in_thread

STAGE = "correction"


async def corrected(
    runner: PassRunner, selection: Selection, solution: Solution, checked: CheckedAnswer
) -> tuple[Solution, CheckedAnswer]:
    """Make one more call if a check failed. If that call fails or does no better, the first answer stands."""
    options, first = runner.options, solution.outcome
    if not (isinstance(first, Reply) and _failures(checked)) or options.expects_structure:
        return solution, checked
    try:
        request = _request(runner, solution, first.text, checked)
        (outcome,) = await runner.send(Stage(STAGE), options.answerer, request)
        reply = answered(outcome, options.answerer.profile)
    except (ModelError, CostCapError) as error:
        if options.raise_recoverable and (isinstance(error, CostCapError) or error.transient or error.fatal):
            raise
        runner.warn(f"The model could not be asked to correct its answer. {error}")
        return solution, checked
    again = await in_thread(partial(checked_reply, runner, selection, reply.text))
    if not checks_better(again, checked):
        return solution, checked
    event = Event("restarted", "The first answer failed a check.", STAGE, runner.index, sample=runner.sample)
    runner.options.run.emit(event)
    runner.options.run.emit(replace(event, kind="answer", text=again.text))
    return replace(solution, outcome=reply), again


def checks_better(again: CheckedAnswer, first: CheckedAnswer) -> bool:
    """An answer with no source and nothing to check fails nothing, but is no better for that."""
    return bool(again.checks or again.citations) and _failures(again) < _failures(first)


def _request(runner: PassRunner, solution: Solution, answer: str, checked: CheckedAnswer) -> Request:
    """Go on from the answer's own prompt, which the provider has in its cache."""
    request = answer_request(runner, solution.block)
    told = fill(runner.settings.prompts["search_correction"], faults="\n".join(checked.warnings))
    turns: list[Message] = [{"role": "assistant", "content": answer}, {"role": "user", "content": told}]
    return replace(
        request,
        messages=[*request.messages, *turns],
        input_tokens=None,
        reserved_usd=runner.limits.reserved_usd,  # Other questions may still wait for their answers.
    )


def _failures(checked: CheckedAnswer) -> int:
    return sum(check.failed for check in checked.checks)
