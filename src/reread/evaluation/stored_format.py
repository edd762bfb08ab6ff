"""How a run's facts are written in `run.db` and in `scores.jsonl`.

Users keep these files, so the keys and their order are listed here and must not change.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from reread.errors import InputError
from reread.evaluation.conditions import Condition
from reread.evaluation.records import (
    CallUsage,
    ConditionFacts,
    FirstPassUsage,
    ProblemFacts,
    Record,
    RunFacts,
    RunResults,
    Spend,
)
from reread.models.usage import Price, Usage
from reread.support.json_text import dumps
from reread.support.rows import read_rows

Json = dict[str, Any]
SCORES_FILE, _SCORES_FORMAT, _SCORES_VERSION = "scores.jsonl", "reread scores", 1

_USAGE = "cached_input missed_input output cache_write reasoning estimated"
_PRICE = "input output cached write tiers"
_PROBLEM = "id subset question gold facets cluster"
_CONDITION = "label strategy traces settings flags trace_model always_rereads tool_assisted eval_only"
_FACTS = (
    "benchmark model metrics repeats builds trace_model judge prices prompts_replaced data data_revision "
    "settings"
)


def _fields(value: object, keys: str) -> Json:
    return {key: getattr(value, key) for key in keys.split()}


def encode_usage(usage: Usage) -> list[Any]:
    return list(_fields(usage, _USAGE).values())


def decode_usage(stored: Sequence[Any]) -> Usage:
    return Usage(**dict(zip(_USAGE.split(), stored, strict=True)))


def encode_calls(calls: Sequence[CallUsage]) -> list[Any]:
    return [[model, encode_usage(usage)] for model, usage in calls]


def _encode_price(price: Price) -> Json:
    return _fields(price, _PRICE) | {"tiers": [[start, _encode_price(tier)] for start, tier in price.tiers]}


def _decode_price(stored: Json) -> Price:
    return Price(
        **{**stored, "tiers": tuple((start, _decode_price(tier)) for start, tier in stored["tiers"])}
    )


def encode_facts(facts: RunFacts) -> Json:
    prices = {model: price and _encode_price(price) for model, price in facts.prices.items()}
    return _fields(facts, _FACTS) | {"prices": prices}


def decode_prices(facts: Json) -> dict[str, Price | None]:
    return {model: price and _decode_price(price) for model, price in facts["prices"].items()}


def decode_facts(stored: Json) -> RunFacts:
    tuples = {key: tuple(stored[key]) for key in ("metrics", "builds", "prompts_replaced")}
    return RunFacts(**{**stored, **tuples, "prices": decode_prices(stored)})


def decode_condition_facts(stored: Json) -> ConditionFacts:
    return ConditionFacts(**{**stored, "flags": tuple(stored["flags"])})


def encode_outline(
    facts: RunFacts,
    conditions: Sequence[tuple[Condition, ConditionFacts]],
    asked: Sequence[str],
    problems: Sequence[ProblemFacts],
) -> Json:
    """`asked` holds the keys of the latest command's conditions."""
    pairs = [
        [
            {"label": c.label, "strategy": c.name, "settings": c.options, "repeats": c.repeats},
            _fields(f, _CONDITION),
        ]
        for c, f in conditions
    ]
    encoded = [_fields(problem, _PROBLEM) for problem in problems]
    return {"facts": encode_facts(facts), "conditions": pairs, "asked": asked, "problems": encoded}


def decode_conditions(outline: Json) -> list[Condition]:
    return [
        Condition(c["label"], c["strategy"], c["settings"], c["repeats"]) for c, _ in outline["conditions"]
    ]


def scores_lines(run: RunResults) -> Iterator[str]:
    """Yield a line about the run, and then one for each problem. They hold no texts."""
    header = {
        "format": _SCORES_FORMAT,
        "version": _SCORES_VERSION,
        "facts": encode_facts(run.facts),
        "main_metric": run.main_metric,
        "conditions": [_fields(condition, _CONDITION) for condition in run.conditions],
        "first_passes": [[f.subset, f.model, encode_usage(f.usage), f.cost] for f in run.first_passes],
        "spend": [run.spend.calls, encode_usage(run.spend.usage), run.spend.cost],
    }
    yield dumps(header).decode() + "\n"
    answers: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for record in sorted(run.records, key=lambda record: record.repeat):
        answers[record.problem][record.condition].append(_encode_record(record))
    for problem in run.problems:
        yield (
            dumps(_fields(problem, "id subset facets cluster") | {"answers": answers[problem.id]}).decode()
            + "\n"
        )


def _encode_record(record: Record) -> Json | None:
    if record.pending:
        return None
    stored = {
        "scores": record.scores,
        "usage": [encode_usage(record.usage), record.cost],
        "alone": [encode_usage(record.standalone_usage), record.standalone_cost],
    }
    rare = _fields(record, "failure stopped_early")
    rare["lenient"] = record.lenient != record.scores and record.lenient
    return stored | {key: value for key, value in rare.items() if value}


def _decode_record(problem: str, label: str, repeat: int, stored: Mapping[str, Any] | None) -> Record:
    if stored is None:
        return Record(problem, label, repeat, pending=True)
    (usage, cost), (standalone_usage, standalone_cost) = stored["usage"], stored["alone"]
    return Record(
        problem,
        label,
        repeat,
        failure=stored.get("failure"),
        scores=stored["scores"],
        lenient=stored.get("lenient", stored["scores"]),
        usage=decode_usage(usage),
        cost=cost,
        standalone_usage=decode_usage(standalone_usage),
        standalone_cost=standalone_cost,
        stopped_early=stored.get("stopped_early", False),
    )


def read_scores(path: Path) -> RunResults:
    lines = [row.values for row in read_rows([path])] if path.suffix == ".jsonl" else []
    if not lines or lines[0].get("format") != _SCORES_FORMAT:
        raise InputError(f"There is no run in {path}. Give a run's folder, or a copy of its {SCORES_FILE}.")
    header, *problems = lines
    if header.get("version") != _SCORES_VERSION:
        raise InputError(f"{path} was written by a newer version of reread. Upgrade reread to read it.")
    try:
        calls, usage, cost = header["spend"]
        return RunResults(
            decode_facts(header["facts"]),
            [decode_condition_facts(stored) for stored in header["conditions"]],
            [ProblemFacts(p["id"], p["subset"], facets=p["facets"], cluster=p["cluster"]) for p in problems],
            [
                _decode_record(problem["id"], label, repeat, stored)
                for problem in problems
                for label, repeats in problem["answers"].items()
                for repeat, stored in enumerate(repeats)
            ],
            [FirstPassUsage(s, decode_usage(u), c, model) for s, model, u, c in header["first_passes"]],
            Spend(calls, decode_usage(usage), cost),
            main_metric=header["main_metric"],
        )
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({error!r}). Copy it from its run's folder again.") from error
