"""Synthetic runs, for testing the report without a runner."""

import random

from reread.evaluation.records import (
    AnswerText,
    ConditionFacts,
    FirstPassUsage,
    ProblemFacts,
    Record,
    RunFacts,
    RunResults,
    Spend,
    Transcript,
)
from reread.models.usage import Price, Usage

PRICE = Price(input=1.0, output=2.0, cached=0.1)
CALL = Usage(cached_input=800, missed_input=200, output=500)  # $0.00128
COLD_CALL = Usage(missed_input=1000, output=500)  # $0.002


def condition(label, **changes):
    strategy, _, rest = label.partition(":")
    settings = dict(pair.split("=") for pair in rest.split(",") if pair)
    traces = int(settings.pop("traces", 0 if strategy in ("first-pass", "re2", "ledger") else 5))
    flags = ("--strategy", strategy, *(("--traces", str(traces)) if traces else ()))
    defaults = {"flags": flags, "tool_assisted": strategy == "ledger", "eval_only": strategy == "oracle"}
    return ConditionFacts(label, strategy, traces, settings, **defaults | changes)


def record(problem, setting, repeat, outcome, metrics, price):
    """`outcome` is a score, a failure's kind, None for pending, or a dict of the record's fields."""
    if outcome is None:
        return Record(problem.id, setting.label, repeat, pending=True)
    cold = sum([COLD_CALL] * (1 + setting.traces), Usage())
    fields = {"usage": CALL, "standalone_usage": cold}
    if price:
        fields |= {"cost": price.cost(CALL), "standalone_cost": price.cost(cold)}
    if isinstance(outcome, str):
        fields["failure"] = outcome
    elif isinstance(outcome, dict):
        fields |= outcome
    else:
        fields["scores"] = dict.fromkeys(metrics, float(outcome))
    return Record(problem.id, setting.label, repeat, **fields)


def make_run(outcomes, *, problems=None, conditions=(), price=PRICE, transcript=None, **facts):
    """`outcomes` maps each label to one outcome a problem, or to one list of repeats a problem."""
    size = len(next(iter(outcomes.values())))
    problems = problems or [ProblemFacts(f"p{n}", "all", f"Question {n}?", "gold") for n in range(size)]
    given = {setting.label: setting for setting in conditions}
    settings = [given.get(label) or condition(label) for label in outcomes]
    facts = {"benchmark": "qa", "model": "test:model", "metrics": ("em",), "repeats": 1} | facts
    records = [
        record(problem, setting, repeat, outcome, facts["metrics"], price)
        for setting in settings
        for problem, repeats in zip(problems, outcomes[setting.label], strict=True)
        for repeat, outcome in enumerate(repeats if isinstance(repeats, list) else [repeats])
    ]
    subsets = [problem.subset for problem in problems]
    shared = {subset: sum([CALL] * 5 * subsets.count(subset), Usage()) for subset in dict.fromkeys(subsets)}
    spent = sum((r.usage for r in records), Usage())
    return RunResults(
        RunFacts(prices={facts["model"]: price}, **facts),
        settings,
        problems,
        records,
        [FirstPassUsage(subset, usage, price and price.cost(usage)) for subset, usage in shared.items()],
        Spend(sum(not r.pending for r in records), spent, price and price.cost(spent)),
        transcript or (lambda problem: Transcript()),
    )


def saying(text, labels, repeats=1):
    """A transcript in which every trace, answer and note is `text`."""
    replies = [
        AnswerText(label, repeat, text, text, text[:80]) for label in labels for repeat in range(repeats)
    ]
    return lambda problem: Transcript([text] * 5, replies)


def graphwalks_run(skills, size=40, repeats=2, text="a -> b\n", **options):
    """`skills` maps each label to its chance of a right answer."""
    chance = random.Random(0)
    problems = [
        ProblemFacts(
            f"p{n}", subset, f"Find the {subset} of node {n:010x}.", "[a, b]", {"bin": "256K", facet: value}
        )
        for n in range(size)
        for subset, facet, value in [
            ("bfs", "depth", 1 + n // 2 % 10) if n % 2 else ("parents", "parents", n // 2 % 8)
        ]
    ]
    luck = [chance.uniform(-0.3, 0.3) for _ in problems]

    def outcome(skill):
        right = chance.random() < skill
        return {"scores": {"em": float(right), "f1": 1.0 if right else chance.random() * 0.7}}

    outcomes = {
        label: [[outcome(s + x) for _ in range(repeats)] for x in luck] for label, s in skills.items()
    }
    options = {"model": "deepseek:deepseek-v4-pro", "transcript": saying(text, skills, repeats)} | options
    return make_run(
        outcomes, problems=problems, benchmark="graphwalks", metrics=("em", "f1"), repeats=repeats, **options
    )


def statebench_run(lengths=(8, 64, 512), sources=4):
    """Harder tiers and greater lengths go wrong more often, and the longest replies are truncated."""
    chance = random.Random(0)
    tiers = ("r-trivial", "aperiodic", "solvable", "periodic")
    places = [
        (tier, step, source) for tier in range(4) for step in range(len(lengths)) for source in range(sources)
    ]
    problems = [
        ProblemFacts(
            f"p{n}", tiers[tier], "Final values?", "a ?= 1;", {"length": lengths[step]}, f"{step}-{source}"
        )
        for n, (tier, step, source) in enumerate(places)
    ]

    def outcome(tier, step, help_given):
        difficulty = tier / 3 * (step + 1) / len(lengths) - help_given
        return "unfinished" if chance.random() < difficulty - 0.4 else int(chance.random() > 1.3 * difficulty)

    helps = {"first-pass": 0, "trace-as-state": 0.2, "ledger": 0.7}
    outcomes = {
        label: [outcome(tier, step, given) for tier, step, _ in places] for label, given in helps.items()
    }
    return make_run(outcomes, problems=problems, benchmark="statebench", metrics=("state", "register"))
