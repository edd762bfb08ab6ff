"""What one answer would use on its own, from a cold cache, with its calls made as `ask` makes them."""

import math
from collections.abc import Sequence
from dataclasses import replace

from reread.evaluation.attempt import Bill
from reread.method.first_passes import FirstPasses
from reread.method.passes import SolveOptions
from reread.method.window import output_past
from reread.models.profile import Profile
from reread.models.protocol import Outcome, Reply
from reread.models.usage import Usage
from reread.run import Stage


def own_bills(setup: SolveOptions, ended: Sequence[tuple[Stage, Outcome]]) -> list[Bill]:
    """An answer's own calls, as the provider reported them."""
    return [(_model(setup, stage), outcome.usage) for stage, outcome in ended if outcome.usage != Usage()]


def cold_first_passes(setup: SolveOptions, first: FirstPasses, *, stopped_early: bool) -> list[Bill]:
    """The first sample reads the prompt, and the rest hit its cache as far as this run saw them do."""
    method, profile = setup.settings, setup.tracer.profile
    if not method.strategy.uses_first_passes:
        return []
    whole = method.agree or 0  # passes that must run to their answers
    if stopped_early or method.strategy.uses_answers:
        drawn = first.plain[: whole if stopped_early else setup.trace_count]
        usages = _fanned_out(profile, first.plain, [outcome.usage for outcome in drawn])
    elif first.notes:
        probes = first.plain[: whole or int(profile.reasoning != "none")]
        notes = [_as_cut(setup, outcome, notes=True) for outcome in first.notes[: setup.trace_count]]
        usages = _fanned_out(profile, first.plain, [o.usage for o in probes])
        usages += _fanned_out(profile, first.notes, notes)
    else:
        traced = [i for i, o in enumerate(first.plain) if isinstance(o, Reply) and o.reasoning.strip()]
        drawn = first.plain[: max([setup.trace_count, *(i + 1 for i in traced[: setup.trace_count])])]
        each = [o.usage if i < whole else _as_cut(setup, o, notes=False) for i, o in enumerate(drawn)]
        usages = _fanned_out(profile, first.plain, each)
    return [(profile.name, usage) for usage in usages]


def cold_own(setup: SolveOptions, first: FirstPasses, ended: Sequence[tuple[Stage, Outcome]]) -> list[Bill]:
    """The answer's own calls, less the hits that it owed to other repeats and conditions."""
    prompt = _prompt(first.plain) or _prompt(first.notes)
    shares_context = setup.settings.strategy.layout == "xTq" and setup.trace_model is None
    bills = []
    for stage, outcome in ended:
        usage = outcome.usage
        if usage == Usage():
            continue
        if stage.name != "first pass":  # a later round's extra traces follow their own reread, and do hit
            hit = min(usage.cached_input, prompt) if shares_context and stage.name == "reread" else 0
            # Samples of one request share a prompt, which only the first reports.
            usage = replace(
                usage, cached_input=hit, missed_input=(usage.input or prompt) - hit, cache_write=0
            )
        bills.append((_model(setup, stage), usage))
    return bills


def sharing_the_read(bills: Sequence[Sequence[Bill]], hit: int) -> list[list[Bill]]:
    """Rereads that open alike miss that opening once between them. Each list ends in its reread."""
    count = sum(map(bool, bills))
    shared = []
    for each in bills:
        own = list(each)
        if own:
            model, usage = own[-1]
            cached = min(hit, usage.input) * (count - 1) // count
            own[-1] = model, replace(usage, cached_input=cached, missed_input=usage.input - cached)
        shared.append(own)
    return shared


def _model(setup: SolveOptions, stage: Stage) -> str:
    return (setup.tracer if stage.name == "distil" else setup.answerer).profile.name


def _prompt(outcomes: Sequence[Outcome]) -> int:
    return max((outcome.usage.input for outcome in outcomes), default=0)


def _fanned_out(profile: Profile, seen: Sequence[Outcome], usages: Sequence[Usage]) -> list[Usage]:
    paid = [usage for usage in usages if usage != Usage()]
    prompt = _prompt(seen)
    hit = max((outcome.usage.cached_input for outcome in seen), default=0)
    pays_to_write = len(paid) > 1 and profile.price is not None and profile.price.write is not None
    leader = Usage(0, prompt, cache_write=hit if pays_to_write else 0)
    follower = Usage() if profile.fan_out == "n" else Usage(hit, prompt - hit)
    return [
        (follower if number else leader) + replace(usage, cached_input=0, missed_input=0, cache_write=0)
        for number, usage in enumerate(paid)
    ]


def _as_cut(setup: SolveOptions, outcome: Outcome, *, notes: bool) -> Usage:
    """`ask` hangs up once a trace has passed its cap, where the run let it go on to be scored."""
    usage, cap = outcome.usage, setup.trace_cap
    if not isinstance(outcome, Reply) or setup.settings.trace_keep != "head":
        return usage
    if setup.tracer.profile.bills_disconnect:
        output = min(usage.output, output_past(cap))
    elif len(outcome.text if notes else outcome.reasoning) > cap:
        before = len(outcome.reasoning) if notes else 0
        output = math.ceil(usage.output * (before + cap) / (len(outcome.reasoning) + len(outcome.text)))
    else:
        return usage
    return replace(usage, output=output, reasoning=min(usage.reasoning, output))
