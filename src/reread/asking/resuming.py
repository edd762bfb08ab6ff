"""Find a job's rows in the journal, so that a second try pays only for what is left.

Stored journals hold these hashes, so what goes into them must not change.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

from reread.asking.output_format import OutputFormat
from reread.asking.pipeline import Answer, answer_questions
from reread.method.checkpoints import Checkpoint
from reread.method.passes import PassRunner, SolveOptions
from reread.method.problem import MessageContent, Problem
from reread.models.guards.budget import Budget
from reread.models.guards.journal import replay_only
from reread.models.profile import Profile
from reread.models.protocol import Reply
from reread.models.run import Event, Run
from reread.prompts import replaced_prompts
from reread.settings import Settings
from reread.storage.journal import JobIdentity, JobJournal
from reread.support.json_text import digest

RESUMING = "Resuming an unfinished command: its finished calls come from the journal, and cost nothing now."
_METHOD = ("trace_chars", "trace_keep", "dedupe", "distil", "rounds", "agree")


@contextmanager
def open_journal(identity: JobIdentity, run: Run, *, fresh: bool) -> Iterator[JobJournal]:
    def announce_resume() -> None:
        run.emit(Event("warning", RESUMING))

    with closing(JobJournal(identity, run.warn, fresh=fresh, on_resume=announce_resume)) as journal:
        run.journal = journal
        try:
            yield journal
        finally:
            run.journaled_calls = len(journal)


def job_identity(
    problems: Sequence[Problem], context: MessageContent, settings: Settings, profile: Profile, budget: Budget
) -> JobIdentity:
    # Each call's own key covers its prompt, and more traces only add calls.
    method = {"strategy": settings.strategy.name, "traces": None, "prompts": None}
    method |= {name: getattr(settings, name) for name in _METHOD}
    questions = [problem.question for problem in problems]
    earlier = [[turn.question, turn.answer] for turn in problems[0].earlier]
    return JobIdentity(
        scope=digest([settings.base_urls, method, context]),
        command=digest([profile.name, profile.effort, dict(profile.fields), questions, *earlier]),
        limits=digest([settings.max_cost, settings.max_output, settings.window, *budget.shared_caps]),
        trace_cap=settings.trace_cap(profile),
    )


def question_key(problem: Problem, options: SolveOptions, *, share_reread: bool) -> str:
    """Hash all that shapes a question's answer, beyond the job's scope."""
    models = [
        [profile.name, profile.effort, dict(profile.fields), profile.max_thinking]
        for profile in (options.answerer.profile, options.tracer.profile)
    ]
    prompt = [problem.system, problem.question, problem.ending, replaced_prompts(options.settings.prompts)]
    schema = options.form.schema if isinstance(options.form, OutputFormat) else None
    return digest([models, prompt, schema, options.settings.traces, share_reread])


async def recover_old_answers(
    runners: Sequence[PassRunner], journal: JobJournal, *, share_reread: bool
) -> None:
    """Turn the answers in a version 1 journal into checkpoints.

    Version 1 filed them under a hash that cannot now be computed. So the job is replayed from the journal
    alone, to find the question that each answer belongs to.
    """
    if not (old := journal.old_answers()):
        return
    options = runners[0].options
    offline = replace(
        options,
        answerer=replay_only(options.answerer.profile, journal),
        trace_model=options.trace_model and replay_only(options.trace_model.profile, journal),
        run=Run(),
    )
    replays = [PassRunner(runner.problem, offline, runner.index) for runner in runners]
    for runner, answer in zip(
        runners, await answer_questions(replays, share_reread=share_reread), strict=True
    ):
        if not (runner.checkpoints and isinstance(answer, Answer)):
            continue
        if isinstance(reply := answer.solution.outcome, Reply) and reply.text in old:
            checkpoint = Checkpoint(answer.solution.block, tuple(answer.runner.calls), reply, old[reply.text])
            runner.checkpoints.save("answer", checkpoint, provisional=False)
