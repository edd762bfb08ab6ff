"""Work out what one answer would use if `ask` made it alone, with nothing in the provider's cache.

The plan says which calls `ask` makes and where it cuts them. The run's own calls supply their sizes.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from reread.asking.planning.calls import Plan
from reread.evaluation.records import CallUsage
from reread.method.solve import Prepared
from reread.models.planned import PlannedPass
from reread.models.protocol import Outcome, Reply
from reread.models.run import Call
from reread.models.usage import Usage
from reread.selection.sweep import SEGMENT_STAGES


def own_calls(plan: Plan, calls: Sequence[Call]) -> list[CallUsage]:
    """Return an answer's calls as the provider reported them, without the shared first passes."""
    by_tracer = ("distil", *SEGMENT_STAGES)
    return [((plan.tracer if each.stage in by_tracer else plan.answerer).name, each.usage) for each in calls]


def standalone_calls(
    plan: Plan, prepared: Prepared, calls: Sequence[Call], sharers: Sequence[Sequence[Call]]
) -> list[CallUsage]:
    """`sharers` holds the calls of every question whose reread opens with the same block as this one."""
    first = prepared.first
    context = _prompt(first.plain) or _prompt(first.notes)
    found = [(plan.tracer.name, usage) for usage in _first_passes(plan, prepared) if usage != Usage()]
    for call, (model, usage) in zip(calls, own_calls(plan, calls), strict=True):
        hit = 0
        if call.stage == "first pass":  # A later round's traces follow their own reread, so they do hit.
            hit = usage.cached_input
        elif call.stage == "reread" and sharers:  # The questions miss their shared opening once between them.
            cached = max(each.usage.cached_input for own in sharers for each in own if each.stage == "reread")
            count = sum(map(bool, sharers))
            hit = min(cached, usage.input) * (count - 1) // count
        elif (
            call.stage == "reread" and plan.settings.strategy.layout == "xTq" and plan.tracer is plan.answerer
        ):
            hit = min(usage.cached_input, context)
        # Samples of one request share a prompt, which only the first of them reports.
        prompt = usage.input or (0 if call.stage == "first pass" else context)
        found.append((model, replace(usage, cached_input=hit, missed_input=prompt - hit, cache_write=0)))
    return found


def _first_passes(plan: Plan, prepared: Prepared) -> list[Usage]:
    first, settings = prepared.first, plan.settings
    if not settings.strategy.uses_first_passes:
        return []
    planned = (plan.best_case() if prepared.agreed else plan.worst_case())[0]
    if prepared.agreed or settings.strategy.uses_answers or not first.notes:
        return _samples(plan, planned, first.plain, notes=False)
    # `ask` makes plain passes before the notes only to look for agreement or for reasoning.
    probes = replace(planned, calls=settings.agree or int(plan.tracer.reasoning != "none"))
    return _samples(plan, probes, first.plain, notes=False) + _samples(plan, planned, first.notes, notes=True)


def _samples(plan: Plan, planned: PlannedPass, seen: Sequence[Outcome], *, notes: bool) -> list[Usage]:
    """The first sample reads the prompt, and the others hit its cache as far as this run saw them do."""
    profile, prompt = planned.profile, _prompt(seen)
    paid = [outcome for outcome in seen if outcome.usage != Usage()][: planned.calls]
    hit = max((outcome.usage.cached_input for outcome in seen), default=0)
    pays_to_write = len(paid) > 1 and profile.price is not None and profile.price.write is not None
    usages, read = [], Usage(0, prompt, cache_write=hit if pays_to_write else 0)
    for outcome in paid:
        usage, output = outcome.usage, outcome.usage.output
        # `ask` stops a trace at its cap, where the run let it go on to be scored.
        if plan.cuts_traces and profile.bills_disconnect:
            output = min(output, planned.output)
        elif plan.cuts_traces and isinstance(outcome, Reply):
            kept = plan.trace_cap + (len(outcome.reasoning) if notes else 0)
            written = len(outcome.reasoning) + len(outcome.text)
            if kept < (written if notes else len(outcome.reasoning)):
                output = math.ceil(output * kept / written)
        usages.append(
            read + Usage(output=output, reasoning=min(usage.reasoning, output), estimated=usage.estimated)
        )
        read = Usage() if profile.fan_out == "n" else Usage(hit, prompt - hit)
    return usages


def _prompt(outcomes: Sequence[Outcome]) -> int:
    return max((outcome.usage.input for outcome in outcomes), default=0)
