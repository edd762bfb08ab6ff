"""Select, solve, check. The command, the library, MCP, the proxy and the evaluation all answer here."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from reread.asking.checking import checked_reply, question_of
from reread.asking.correction import corrected, replace_shown_answer, shortened
from reread.asking.output_format import validated
from reread.asking.planning.budgeting import limit_answers
from reread.citations.answer import CheckedAnswer
from reread.citations.attribution import Sources
from reread.citations.renumbering import RenumberedStream
from reread.errors import CostCapError, ModelError
from reread.method import solve
from reread.method.checkpoints import Checkpoint
from reread.method.layout import GAP
from reread.method.many_questions import QUESTIONS_AT_ONCE, prepare_all
from reread.method.passes import PassRunner
from reread.method.solve import Prepared, Solution
from reread.models.protocol import Failed, Reply
from reread.models.run import Event
from reread.selection import SELECTORS
from reread.selection.follow_up import restated
from reread.selection.selector import Selection
from reread.support.concurrency import few_at_a_time, in_thread


@dataclass(frozen=True)
class Answer:
    """How one question ended. The solution's outcome is the model's own reply, or a failure."""

    runner: PassRunner  # its problem holds what was selected
    selection: Selection
    solution: Solution
    # Its text has `[1]`, `[2]` for the passages that it cites, and then any caveat.
    checked: CheckedAnswer = field(default_factory=CheckedAnswer)

    @property
    def is_cited(self) -> bool:
        """Whether the text has markers, and so is shown with its sources."""
        return self.runner.problem.cite is not None or bool(self.selection.source_text)


async def answer_questions(
    runners: Sequence[PassRunner], *, share_reread: bool = False, given: Sequence[Prepared] = ()
) -> list[Answer | CostCapError]:
    """Answer some questions about one context. `given` holds any first passes that the caller has."""
    # Select: the strategy's selector picks what the model is shown.
    selections = await few_at_a_time(_select, runners, QUESTIONS_AT_ONCE)
    runners = [_showing(runner, each) for runner, each in zip(runners, selections, strict=True)]

    # Solve: every first pass comes before any reread, while the context's cache is warm.
    starts = [each.prepared or (given[i] if given else None) for i, each in enumerate(selections)]
    prepared = await prepare_all(runners, starts, share_reread=share_reread)
    limit_answers(runners, prepared, share_reread=share_reread)

    async def finish(index: int) -> Answer | CostCapError:
        try:
            solution = await solve.answer(runners[index], prepared[index])
            # Check: code validates the reply, finds its sources, and compares its figures with them.
            return await check(runners[index], selections[index], solution)
        except CostCapError as error:  # The other questions are paid for, so only this one fails.
            return error.with_traceback(None)  # the frames hold the prompt

    return await few_at_a_time(finish, range(len(runners)), QUESTIONS_AT_ONCE)


async def check(runner: PassRunner, selection: Selection, solution: Solution) -> Answer:
    """Hold the reply to the caller's schema, store it for a resume, and compare it with its sources."""
    asks_again = runner.options.may_ask_again
    short = await shortened(runner, solution) if asks_again else None
    solution = short or solution
    solution = replace(solution, outcome=(reply := await validated(runner, solution.outcome)))
    if not (isinstance(reply, Reply) and reply.answer and runner.options.checks):
        return Answer(
            runner, selection, solution, CheckedAnswer(reply.text if isinstance(reply, Reply) else "")
        )
    runner.store("answer", Checkpoint(solution.block, tuple(runner.calls), reply))
    checked = await in_thread(partial(checked_reply, runner, selection, reply.text))
    if short:
        replace_shown_answer(runner, checked.text, "The first answer kept repeating itself.")
    elif asks_again and runner.settings.strategy.corrects:
        solution, checked = await corrected(runner, selection, solution, checked)
    for warning in checked.warnings:
        runner.warn(warning)
    if caveat := selection.caveat(checked.text, bool(checked.citations)):
        if runner.options.expects_structure:
            runner.warn(caveat)
        else:
            checked = replace(checked, text=checked.text + GAP + caveat)
            runner.options.run.emit(
                Event("answer", GAP + caveat, "check", runner.index, sample=runner.sample)
            )
    return Answer(runner, selection, solution, checked)


async def _select(runner: PassRunner) -> Selection:
    options, selector = runner.options, SELECTORS[runner.settings.strategy.selector]
    profiles = options.answerer.profile, options.tracer.profile
    try:
        # A whole read needs no restatement, since the model sees the earlier turns beside all of the text.
        if runner.problem.earlier and not runner.settings.strategy.reads_all:
            runner = replace(runner, problem=await restated(runner))
        return await selector(runner.problem, runner.settings, *profiles, options.form).select(runner)
    except ModelError as error:
        return Selection(runner.problem, prepared=Prepared(outcome=Failed(error)))


def _showing(runner: PassRunner, selection: Selection) -> PassRunner:
    """Return a runner for the selection. It adds to the same list of calls."""
    # A selector's calls are replayed and not restored, because the next try may select something else.
    checkpoints = runner.checkpoints if runner.settings.strategy.reads_all else None
    runner = replace(runner, problem=(problem := selection.problem), checkpoints=checkpoints)
    if problem.passages and problem.cite is not None and runner.options.run.on_event:
        sources = Sources(problem.passages, problem.shown)
        runner.as_shown = partial(RenumberedStream, sources=sources, question=question_of(problem))
    return runner
