"""Gather everything that the report says."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import product
from typing import Any

from reread.evaluation.records import JUDGE_METRIC, ConditionFacts, RunFacts, RunResults, first_pass_role
from reread.evaluation.report import scores
from reread.evaluation.report.paper import Paper, find_paper
from reread.evaluation.report.recommendation import Agreement, Recommendation, find_agreement, recommend
from reread.evaluation.report.scoreboard import Scoreboard, add_calls
from reread.evaluation.report.verdict import Verdict, find_verdict
from reread.evaluation.run_store import encode_facts
from reread.models.usage import Usage
from reread.support.amounts import counted
from reread.support.json_text import dumps, loads


@dataclass(frozen=True)
class Completion:
    problems: int
    planned: int  # answers
    pending: int
    failure_kinds: dict[str, int]


@dataclass(frozen=True)
class PassUsage:
    """What a condition's own pass used, as in the paper's Table 6. `total_` adds the shared first passes."""

    subset: str
    strategy: str
    cached_input: int
    missed_input: int
    output: int
    cost_usd: float | None
    total_cached_input: int
    total_missed_input: int
    total_output: int
    total_cost_usd: float | None


@dataclass(frozen=True)
class RunUsage:
    """The totals count each call of the run once."""

    cached_input: int
    missed_input: int
    output: int
    cost_usd: float | None
    calls: int
    estimated: bool  # The provider did not report all of the counts.
    passes: list[PassUsage]


@dataclass(frozen=True, repr=False)
class Report:
    """The findings of a run. Scores are in percent, and each field is a key of the JSON."""

    verdict: Verdict
    partial: bool
    progress: Completion
    cells: list[scores.Cell]
    contrasts: list[scores.Contrast]
    usage: RunUsage
    choice: Recommendation
    agreement: list[Agreement]
    curves: list[scores.Curve]
    profiles: list[scores.DifficultyPoint]
    tiers: list[scores.TierPoint]
    paper: Paper | None
    run: RunFacts
    conditions: list[ConditionFacts]
    metric: str  # the main metric, which the verdict and the recommendation use
    evidence: list[scores.EvidenceCell]

    def ordered_metrics(self) -> list[str]:
        """The run's metrics, with the main one first."""
        return sorted(self.run.metrics, key=lambda metric: metric != self.metric)

    def to_json(self) -> dict[str, Any]:
        """Plain dicts and lists, as in `report.json`."""
        plain: dict[str, Any] = loads(dumps(asdict(self) | {"run": encode_facts(self.run)}))
        return plain

    def __repr__(self) -> str:
        partial = ", partial" if self.partial else ""
        return f"<Report on {self.run.benchmark}{partial}: {self.verdict.headline}>"


def build_report(run: RunResults, metric: str | None = None) -> Report:
    board = Scoreboard(run, metric)
    contrasts = scores.find_contrasts(board)
    verdict = find_verdict(board, contrasts)
    for name in run.partial_metrics:
        verdict.details.append(f"Some answers lack {name}, so it is left out. Give it in `metrics` again.")
    pending = sum(record.pending for record in run.records)
    failures = board.failures((record for record in run.records if not record.pending), JUDGE_METRIC)
    used, passes = run.spend.usage, list(_pass_usage(board))
    return Report(
        verdict=verdict,
        partial=pending > 0,
        progress=Completion(len(run.problems), len(run.records), pending, failures),
        cells=list(scores.find_cells(board)),
        contrasts=contrasts,
        usage=RunUsage(*_tokens(used), run.spend.cost, run.spend.calls, used.estimated, passes),
        choice=recommend(board, verdict),
        agreement=list(find_agreement(board)),
        curves=scores.find_curves(board),
        profiles=list(scores.find_difficulty_points(board)),
        tiers=list(scores.find_tiers(board)),
        paper=find_paper(board),
        run=run.facts,
        conditions=list(run.conditions),
        metric=board.metric,
        evidence=list(scores.find_evidence(board)),
    )


def _pass_usage(board: Scoreboard) -> Iterator[PassUsage]:
    for (subset, problems), condition in product(board.subsets.items(), board.run.conditions):
        if not (own := [(r.usage, r.cost) for r in board.finished(condition.label, problems)]):
            continue
        effort, budget = map(condition.settings.get, ("effort", "max-thinking"))
        role = first_pass_role(condition.trace_model, effort, budget, condition.first_wording)
        shared = [(f.usage, f.cost) for f in board.run.first_passes if (f.subset, f.model) == (subset, role)]
        usage, cost = add_calls(own)
        total, total_cost = add_calls(own + shared if condition.traces else own)
        yield PassUsage(subset, condition.label, *_tokens(usage), cost, *_tokens(total), total_cost)


def _tokens(usage: Usage) -> tuple[int, int, int]:
    return usage.cached_input, usage.missed_input, usage.output


def partial_notice(report: Report) -> str:
    """Empty for a finished run."""
    if not report.partial:
        return ""
    pending, planned = report.progress.pending, report.progress.planned
    return (
        f"Partial run: {pending:,} of {counted(planned, 'answer')} still pending. "
        "Means leave those out, and differences use only the problems that both sides have finished. "
        "The same command finishes the run."
    )
