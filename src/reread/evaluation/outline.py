"""A run's outline tells its report what was run: the facts, the conditions and the problems."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from reread.evaluation.conditions import DEFAULTS, LEDGER, Condition, as_text, dashed, label_of
from reread.evaluation.design import Design
from reread.evaluation.models import ANSWERER, with_thinking
from reread.evaluation.records import ConditionFacts, RunFacts
from reread.evaluation.stored_format import Json, decode_prices, encode_outline
from reread.prompts import replaced_prompts

_MODEL_FLAGS = ("effort", "temperature", "top_p", "max_output", "window", "reasoning", "max_thinking")


def outline_of(design: Design) -> Json:
    """An earlier command's conditions stay, and are named by how they differ from this command's flags."""
    known = {
        key: replace(old, label=label_of(old.name, old.differences(design.defaults.options)))
        for key, old in design.earlier.conditions().items()
    } | {condition.key: condition for condition in design.conditions}
    return encode_outline(
        _run_facts(design),
        [(condition, _condition_facts(design, condition, known)) for condition in known.values()],
        [condition.key for condition in design.conditions],
        [entry.facts for entry in design.workload.entries],
    )


def _run_facts(design: Design) -> RunFacts:
    profile, before = design.profiles[ANSWERER], design.earlier.setting("outline")
    prices = decode_prices(before["facts"]) if before else {}
    for each in reversed(design.profiles.values()):
        prices[each.name] = each.price or prices.get(each.name)
    settings = design.defaults.differences(DEFAULTS) | {"trace_model": None}
    settings |= {name: profile.fields.get(name) for name in ("temperature", "top_p")}
    settings |= {name: getattr(profile, name) or None for name in ("effort", "output_limit", "max_thinking")}
    return RunFacts(
        design.benchmark.name,
        profile.name,
        design.metrics,
        design.eval_settings.repeats,
        trace_model=design.defaults.trace_model,
        judge=design.judge,
        prices=prices,
        prompts_replaced=tuple(replaced_prompts(design.prompts)),
        data=design.eval_settings.data.name
        if design.eval_settings.data
        else design.revision.partition("@")[0],
        data_revision=design.revision,
        settings={name: str(value) for name, value in settings.items() if value is not None},
    )


def _condition_facts(design: Design, condition: Condition, known: Mapping[str, Condition]) -> ConditionFacts:
    differences = condition.differences(design.defaults.options)
    always = known.get(condition.changed(agree=None).key) if condition.options.get("agree") else None
    return ConditionFacts(
        condition.label,
        condition.name,
        condition.traces,
        {dashed(name): as_text(value) for name, value in differences.items() if name != "traces"},
        _ask_flags(design, condition),
        trace_model=condition.trace_model,
        always_rereads=always.label if always else "",
        tool_assisted=condition.name == LEDGER,
        eval_only=condition.strategy.eval_only,
    )


def _ask_flags(design: Design, condition: Condition) -> tuple[str, ...]:
    profile, flags = design.profiles[ANSWERER], []
    arguments: dict[str, Any] = {"model": profile.name}
    arguments |= {name: getattr(design.settings, name) for name in _MODEL_FLAGS}
    if budget := condition.options.get("max_thinking"):
        arguments["max_output"] = with_thinking(profile, budget).output_limit
    for name, value in (arguments | {"strategy": condition.name} | condition.differences(DEFAULTS)).items():
        if value is not None:
            flags += [f"--{dashed(name)}"] + [str(value)] * (value is not True)
    return tuple(flags)
