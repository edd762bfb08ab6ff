"""Turn the answers in a version 1 journal into checkpoints.

Version 1 filed its answers under a hash of every prompt, which later versions cannot compute. So the job is
replayed from the journal alone, to find the question that each answer belongs to.
"""

from collections.abc import Sequence
from dataclasses import replace

from reread.method.checkpoints import Checkpoint
from reread.method.many_questions import answer_all, prepare_all
from reread.method.passes import PassRunner
from reread.method.solve import Solution
from reread.models.guards.journal import replay_only
from reread.models.protocol import Reply
from reread.run import Run
from reread.storage.journal import JobJournal


async def recover_old_answers(
    runners: Sequence[PassRunner], journal: JobJournal, *, share_reread: bool
) -> None:
    old, options = journal.old_answers(), runners[0].options
    offline = replace(
        options,
        answerer=replay_only(options.answerer.profile, journal),
        trace_model=options.trace_model and replay_only(options.trace_model.profile, journal),
        run=Run(),
    )
    replays = [PassRunner(runner.problem, offline, runner.index) for runner in runners]
    solutions = await answer_all(replays, await prepare_all(replays, share_reread=share_reread))
    for replay, runner, solution in zip(replays, runners, solutions, strict=True):
        if not (runner.checkpoints and isinstance(solution, Solution)):
            continue
        if isinstance(reply := solution.outcome, Reply) and reply.text in old:
            checkpoint = Checkpoint(solution.block, tuple(replay.calls), reply, old[reply.text])
            runner.checkpoints.save("answer", checkpoint, provisional=False)
