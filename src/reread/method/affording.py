"""Fit a job to a spending cap: lower the output limits first, and only then make fewer first passes."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace

from reread.errors import CostCapError
from reread.method.plan import DENSEST_CHARS, Allowance, Plan, PlannedPass, output_past
from reread.models.guards.budget import output_ceiling, worst_cost
from reread.models.guards.output_limit import AMPLE_OUTPUT, LEAST_OUTPUT
from reread.models.profile import Profile
from reread.models.tokens import MARGIN

_LEAST_VOTE_OUTPUT = 4096  # a vote that is cut short is no vote
_TRACE_SHARE = 3  # a trace that is cut short is still of use, and an answer is not, so it gets a third


@dataclass(frozen=True)
class _Shape:
    """One way to make the job smaller."""

    plan: Plan
    finished: int  # first passes that a journal already holds
    traces: int
    tight: bool = False  # it counts on cache hits
    output: int | None = None  # the answer's limit; None lowers nothing

    @property
    def first_output(self) -> int:
        plan = self.plan
        most = output_ceiling(plan.tracer)
        if plan.cuts:
            # With no hang-up, only the limit stops a trace that has passed its cap.
            most = min(most, math.ceil(plan.cap / DENSEST_CHARS) if self.tight else output_past(plan.cap))
        if self.output is None:
            return most
        share = max(LEAST_OUTPUT // 2, self.output // _TRACE_SHARE)
        return min(most, share if plan.method.plan.uses_traces else self.output)

    def passes(self) -> list[PlannedPass]:
        output = self.output or output_ceiling(self.plan.answerer)
        first, *rest = self.plan.passes(self.traces, self.first_output, output)
        if first.stage == "first pass":
            calls = max(0, first.calls - self.finished)
            first = replace(first, calls=calls, reads=min(calls, first.reads))
        return [first, *rest]

    def cost(self) -> float:
        return _cost(self.passes(), tight=self.tight)

    def within(self, left: float) -> "_Shape | None":
        """This shape with the highest output limit that `left` dollars allow."""
        ceiling = output_ceiling(self.plan.answerer)
        outputs = range(min(LEAST_OUTPUT, ceiling), ceiling + 1)
        fitting = bisect_right(outputs, left, key=lambda output: replace(self, output=output).cost())
        return replace(self, output=outputs[fitting - 1]) if fitting else None

    def allows(self, output: int) -> bool:
        return self.output is None or self.output >= min(output, output_ceiling(self.plan.answerer))


def afford(plan: Plan, left: float, finished: int = 0) -> Allowance:
    """What `left` dollars allow. `finished` first passes are in a journal, and cost nothing."""
    whole = _Shape(plan, finished, plan.traces)
    if whole.cost() <= left:
        return _allowance(whole, whole)
    if (roomy := whole.within(left)) and roomy.allows(AMPLE_OUTPUT * _TRACE_SHARE):
        return _allowance(roomy, whole)
    fewest = min(plan.traces, max(plan.method.agree or 1, finished // plan.questions))
    counts = range(plan.traces, fewest - 1, -1)
    smaller = [replace(whole, traces=count, tight=count * plan.questions > 1) for count in counts]
    if not (shapes := [fitted for shape in smaller if (fitted := shape.within(left))]):
        least = replace(smaller[-1], output=LEAST_OUTPUT)
        raise CostCapError(
            f"--max-cost leaves ${left:g}, and the smallest form of this job may cost ${least.cost():.4f}. "
            "Nothing was spent. Raise the cap."
        )
    return _allowance(_best(shapes), whole)


def answer_share(profile: Profile, prompts: Sequence[int], left: float, *, alike: bool) -> int | None:
    """The output limit at which every question's answer can be paid for. None is the model's own."""
    reads = min(len(prompts), profile.cache_leaders) if alike else len(prompts)

    def cost(output: int) -> float:
        rereads = PlannedPass("reread", profile, len(prompts), reads, max(prompts), output)
        return _cost([rereads], tight=True, margin=1.0)

    ceiling = output_ceiling(profile)
    share = bisect_right(range(1, ceiling + 1), left, key=cost)
    return None if share == ceiling else max(share, min(LEAST_OUTPUT, ceiling))


def _best(shapes: Sequence[_Shape]) -> _Shape:
    """The most first passes, unless making them leaves each too little to be of use."""
    if not shapes[0].plan.method.plan.uses_traces:
        return next((shape for shape in shapes if shape.allows(_LEAST_VOTE_OUTPUT)), shapes[-1])
    # A second trace must be able to pay for a second read of the context, which may take nearly all.
    most = max(shape.traces * shape.first_output for shape in shapes)
    return next(
        shape
        for shape in shapes
        if shape.allows(AMPLE_OUTPUT // 2) or shape.finished or 2 * shape.traces * shape.first_output >= most
    )


def _cost(passes: Sequence[PlannedPass], *, tight: bool, margin: float = MARGIN) -> float:
    missed = sum(planned.cost(cached=False, margin=margin) or 0.0 for planned in passes)
    if not tight:
        return missed
    # A call that will hit the cache must still be able to pay for a miss.
    spare = [worst_cost(p.profile, math.ceil(p.prompt * margin), 0) for p in passes if p.calls > p.reads]
    cached = sum(planned.cost(cached=True, margin=margin) or 0.0 for planned in passes)
    return min(missed, cached + max(spare, default=0.0))


def _allowance(shape: _Shape, whole: _Shape) -> Allowance:
    plan, first_output = shape.plan, shape.first_output
    warnings = []
    if plan.method.plan.uses_first_passes and shape.finished < shape.traces * plan.questions:
        if shape.traces < plan.traces:
            warnings.append(f"--max-cost allows only {shape.traces} of the {plan.traces} first passes.")
        if first_output < whole.first_output:
            warnings.append(f"To fit --max-cost, each first pass's output limit is {first_output:,} tokens.")
    reread = next((planned for planned in shape.passes() if planned.stage == "reread"), None)
    return Allowance(
        traces=shape.traces,
        first_output=first_output if first_output < output_ceiling(plan.tracer) else None,
        keep_back=(reread.cost(cached=shape.tight, margin=MARGIN) or 0.0) if reread else 0.0,
        tight=shape.tight,
        warnings=tuple(warnings),
    )
