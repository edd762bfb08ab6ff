"""Fit a job to a spending cap: lower the output limits first, and only then make fewer first passes."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from reread.asking.conversation import system_document_warning
from reread.asking.planning.calls import Plan
from reread.errors import CostCapError
from reread.method.passes import PassLimits, PassRunner
from reread.method.reread import answer_request
from reread.method.solve import Prepared
from reread.method.window import output_past
from reread.models.guards.budget import Budget, output_ceiling, worst_cost
from reread.models.guards.output_limit import AMPLE_OUTPUT, LEAST_OUTPUT
from reread.models.planned import PlannedPass
from reread.models.profile import Profile
from reread.models.tokens import MARGIN, most_prompt_tokens
from reread.support.concurrency import in_thread

_LEAST_VOTE_OUTPUT = 4096  # a first pass that is cut short has no answer to vote with
_TRACE_SHARE = 3  # a cut trace is still of use and a cut answer is not, so a trace gets less


@dataclass(frozen=True)
class _Candidate:
    """One way to make the job smaller."""

    plan: Plan
    finished: int  # first passes that a journal already holds
    traces: int
    assumes_cache_hits: bool = False
    output: int | None = None  # the answer's limit; None lowers nothing

    @property
    def first_output(self) -> int:
        plan = self.plan
        most = output_ceiling(plan.tracer)
        if plan.cuts_traces:
            # With no hang-up, only the limit stops a trace that has passed its cap.
            most = min(most, plan.trace_tokens if self.assumes_cache_hits else output_past(plan.trace_cap))
        if self.output is None:
            return most
        share = max(LEAST_OUTPUT // 2, self.output // _TRACE_SHARE)
        return min(most, share if plan.settings.strategy.uses_traces else self.output)

    def passes(self) -> list[PlannedPass]:
        output = self.output or output_ceiling(self.plan.answerer)
        first, *rest = self.plan.passes(self.traces, self.first_output, output)
        if first.stage == "first pass":
            calls = max(0, first.calls - self.finished)
            first = replace(first, calls=calls, misses=min(calls, first.misses))
        return [first, *rest]

    def cost(self) -> float:
        return _cost(self.passes(), assumes_cache_hits=self.assumes_cache_hits)

    def within(self, left: float) -> "_Candidate | None":
        """Return this candidate with the highest output limit that `left` dollars allow."""
        ceiling = output_ceiling(self.plan.answerer)
        outputs = range(min(LEAST_OUTPUT, ceiling), ceiling + 1)
        fitting = bisect_right(outputs, left, key=lambda output: replace(self, output=output).cost())
        return replace(self, output=outputs[fitting - 1]) if fitting else None

    def allows(self, output: int) -> bool:
        return self.output is None or self.output >= min(output, output_ceiling(self.plan.answerer))


async def limit_passes(
    runners: Sequence[PassRunner],
    *,
    share_reread: bool = False,
    finished: int = 0,
    cap_share: float | None = None,
) -> None:
    """Refuse a job that cannot fit its window or its cap. Otherwise give each runner its limits."""
    options, problems = runners[0].options, [runner.problem for runner in runners]
    profiles = options.answerer.profile, options.tracer.profile
    strategy = options.settings.strategy

    def fit() -> PassLimits:
        plan = Plan(problems, options.settings, *profiles, share_reread=share_reread)
        plan.check_fit()
        return fit_to_budget(plan, options.run.budget, finished, cap_share)

    # A selector may go through the whole input, which would hold up every other job on the event loop.
    limits = fit() if strategy.reads_all else await in_thread(fit)
    for runner in runners:
        runner.limits = limits
        for warning in filter(None, [system_document_warning(runner.problem, strategy), *limits.warnings]):
            runner.warn(warning)


def limit_answers(runners: Sequence[PassRunner], prepared: Sequence[Prepared], *, share_reread: bool) -> None:
    """Divide what is left of the cap evenly among several answers. A lone answer may take all of it."""
    options, budget = runners[0].options, runners[0].options.run.budget
    due = [(runner, each.block) for runner, each in zip(runners, prepared, strict=True) if not each.outcome]
    if budget.limit is None or not due or len(runners) == 1:
        return
    profile = options.answerer.profile
    prompts = [most_prompt_tokens(answer_request(runner, block), profile) for runner, block in due]
    shares_prefix = share_reread or options.settings.strategy.opens_with_context
    if share := _answer_share(profile, prompts, budget.left, shares_prefix=shares_prefix):
        for runner, _ in due:
            runner.limits = replace(runner.limits, answer_output=share)
            runner.warn(f"To fit `{budget.name}`, each answer's output limit is {share:,} tokens.")


def fit_to_budget(plan: Plan, budget: Budget, finished: int = 0, share: float | None = None) -> PassLimits:
    """Return the limits for a job. If it cannot keep to its `share` of the cap, it may take what is left."""
    if budget.limit is None:
        return PassLimits()
    if share:
        with suppress(CostCapError):
            return _fit_to_cap(plan, min(budget.left, budget.limit * share), finished, budget.name)
    return _fit_to_cap(plan, budget.left, finished, budget.name)


def _fit_to_cap(plan: Plan, left: float, finished: int, cap_name: str) -> PassLimits:
    """Return the limits that `left` dollars allow. A journal holds `finished` first passes."""
    if plan.selector_passes(full=False):
        return _fit_unshrunk(plan, left, finished, cap_name)
    full_job = _Candidate(plan, finished, plan.traces)
    if full_job.cost() <= left:
        return _limits_of(full_job, full_job, cap_name)
    if (lowered := full_job.within(left)) and lowered.allows(AMPLE_OUTPUT * _TRACE_SHARE):
        return _limits_of(lowered, full_job, cap_name)
    fewest = min(plan.traces, max(plan.settings.agree or 1, finished // plan.questions))
    counts = range(plan.traces, fewest - 1, -1)
    smaller = [
        replace(full_job, traces=count, assumes_cache_hits=count * plan.questions > 1) for count in counts
    ]
    if not (candidates := [fitted for candidate in smaller if (fitted := candidate.within(left))]):
        least = replace(smaller[-1], output=LEAST_OUTPUT)
        raise CostCapError(
            f"`{cap_name}` leaves ${max(left, 0):g}, and the smallest form of this job may cost "
            f"${least.cost():.4f}. Nothing was spent. Raise the cap."
        )
    return _limits_of(_best(candidates), full_job, cap_name)


def _fit_unshrunk(plan: Plan, left: float, finished: int, cap_name: str) -> PassLimits:
    """A selector's calls cannot be made smaller, so the job starts only if the cap can pay for them all."""
    least = 0.0
    for planned in (passes := plan.passes(plan.traces, LEAST_OUTPUT, LEAST_OUTPUT, full=False)):
        due, finished = max(0, planned.calls - finished), max(0, finished - planned.calls)
        least += replace(planned, calls=due, misses=due).cost(cached=False) or 0.0
    if least > left:
        raise CostCapError(
            f"`{cap_name}` leaves ${max(left, 0):g}, and this {plan.settings.strategy.name} needs about "
            f"${least:.4f}. Nothing was spent. Raise the cap, or choose a cheaper model."
        )
    return PassLimits(reserved_usd=passes[-1].cost(cached=False, margin=MARGIN) or 0.0)


def _answer_share(
    profile: Profile, prompts: Sequence[int], left: float, *, shares_prefix: bool
) -> int | None:
    """Return the output limit at which every answer can be paid for. None keeps the model's own."""
    misses = min(len(prompts), profile.cache_leaders) if shares_prefix else len(prompts)

    def cost(output: int) -> float:
        rereads = PlannedPass("reread", profile, len(prompts), misses, max(prompts), output)
        return _cost([rereads], assumes_cache_hits=True, margin=1.0)

    ceiling = output_ceiling(profile)
    share = bisect_right(range(1, ceiling + 1), left, key=cost)
    return None if share == ceiling else max(share, min(LEAST_OUTPUT, ceiling))


def _best(candidates: Sequence[_Candidate]) -> _Candidate:
    """Choose the most first passes, unless that leaves each of them too little output to be of use."""
    if not candidates[0].plan.settings.strategy.uses_traces:
        return next(
            (candidate for candidate in candidates if candidate.allows(_LEAST_VOTE_OUTPUT)), candidates[-1]
        )
    # A second trace must be able to pay for a second read of the context, which may take nearly all.
    most = max(candidate.traces * candidate.first_output for candidate in candidates)
    return next(
        candidate
        for candidate in candidates
        if candidate.allows(AMPLE_OUTPUT // 2)
        or candidate.finished
        or 2 * candidate.traces * candidate.first_output >= most
    )


def _cost(passes: Sequence[PlannedPass], *, assumes_cache_hits: bool, margin: float = MARGIN) -> float:
    missed = sum(planned.cost(cached=False, margin=margin) or 0.0 for planned in passes)
    if not assumes_cache_hits:
        return missed
    # A call that will hit the cache must still be able to pay for a miss.
    spare = [worst_cost(p.profile, math.ceil(p.prompt * margin), 0) for p in passes if p.calls > p.misses]
    cached = sum(planned.cost(cached=True, margin=margin) or 0.0 for planned in passes)
    return min(missed, cached + max(spare, default=0.0))


def _limits_of(candidate: _Candidate, full_job: _Candidate, cap_name: str) -> PassLimits:
    plan, first_output = candidate.plan, candidate.first_output
    warnings = []
    if plan.settings.strategy.uses_first_passes and candidate.finished < candidate.traces * plan.questions:
        if candidate.traces < plan.traces:
            warnings.append(f"`{cap_name}` allows only {candidate.traces} of the {plan.traces} first passes.")
        if first_output < full_job.first_output:
            warnings.append(
                f"To fit `{cap_name}`, each first pass's output limit is {first_output:,} tokens."
            )
    reread = next((planned for planned in candidate.passes() if planned.stage == "reread"), None)
    reserved_usd = reread.cost(cached=candidate.assumes_cache_hits, margin=MARGIN) if reread else None
    return PassLimits(
        traces=candidate.traces,
        first_output=first_output if first_output < output_ceiling(plan.tracer) else None,
        reserved_usd=reserved_usd or 0.0,
        assumes_cache_hits=candidate.assumes_cache_hits,
        warnings=tuple(warnings),
    )
