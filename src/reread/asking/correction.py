"""Make one further call for an answer that failed a check, or that went round in circles.

A small model often picks the right figures and then slips in the sum, which code has just worked out. It may
also find the answer, and then go on through every other passage until it loops.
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
from reread.models.guards.loop_stop import ran_in_circles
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
    first = solution.outcome
    if not (isinstance(first, Reply) and _failures(checked)):
        return solution, checked
    if not (reply := await _further_call(runner, _request(runner, solution, first.text, checked))):
        return solution, checked
    again = await in_thread(partial(checked_reply, runner, selection, reply.text))
    if not checks_better(again, checked):
        return solution, checked
    replace_shown_answer(runner, again.text, "The first answer failed a check.")
    return replace(solution, outcome=reply), again


async def shortened(runner: PassRunner, solution: Solution) -> Solution | None:
    """If the answer went round in circles, ask for a short one. Return None if it did not, or that fails."""
    if not (isinstance(solution.outcome, Reply) and ran_in_circles(solution.outcome)):
        return None
    # The loop is left out, since a model that sees it goes on with it.
    closing = f"{runner.settings.prompts['cite_brief']} {runner.problem.closing}".strip()
    brief = replace(runner, problem=replace(runner.problem, closing=closing))
    request = replace(answer_request(brief, solution.block), input_tokens=None)
    if reply := await _further_call(runner, request):
        runner.warn(
            "The first answer kept repeating itself, so the model was asked for a short one. "
            "If that is a list, it may lack items."
        )
        return replace(solution, outcome=reply)
    runner.forget(runner.options.answerer.profile, request)
    return None


def replace_shown_answer(runner: PassRunner, text: str, reason: str) -> None:
    event = Event("restarted", reason, STAGE, runner.index, sample=runner.sample)
    runner.options.run.emit(event)
    runner.options.run.emit(replace(event, kind="answer", text=text))


async def _further_call(runner: PassRunner, request: Request) -> Reply | None:
    options = runner.options
    # Other questions may still wait for their answers.
    request = replace(request, reserved_usd=runner.limits.reserved_usd)
    try:
        (outcome,) = await runner.send(Stage(STAGE), options.answerer, request)
        return answered(outcome, options.answerer.profile)
    except (ModelError, CostCapError) as error:
        if options.raise_recoverable and (isinstance(error, CostCapError) or error.transient or error.fatal):
            raise
        runner.warn(f"The model could not be asked to correct its answer. {error}")
        return None


def checks_better(again: CheckedAnswer, first: CheckedAnswer) -> bool:
    """An answer with no source and nothing to check fails nothing, but is no better for that."""
    return bool(again.checks or again.citations) and _failures(again) < _failures(first)


def _request(runner: PassRunner, solution: Solution, answer: str, checked: CheckedAnswer) -> Request:
    """Go on from the answer's own prompt, which the provider has in its cache."""
    request = answer_request(runner, solution.block)
    told = fill(runner.settings.prompts["search_correction"], faults="\n".join(checked.warnings))
    turns: list[Message] = [{"role": "assistant", "content": answer}, {"role": "user", "content": told}]
    return replace(request, messages=[*request.messages, *turns], input_tokens=None)


def _failures(checked: CheckedAnswer) -> int:
    return sum(check.failed for check in checked.checks)
