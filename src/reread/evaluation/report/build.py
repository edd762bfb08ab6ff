"""Gather everything that the report says."""

from dataclasses import asdict, dataclass
from typing import Any

from reread.evaluation.records import JUDGE_METRIC, ConditionFacts, RunFacts, RunResults
from reread.evaluation.report import breakdowns
from reread.evaluation.report.costs import PassUsage, find_pass_usage
from reread.evaluation.report.paper import Paper, find_paper
from reread.evaluation.report.recommendation import Agreement, Recommendation, find_agreement, recommend
from reread.evaluation.report.scoreboard import Scoreboard
from reread.evaluation.report.scores import Cell, Contrast, find_cells, find_contrasts
from reread.evaluation.report.verdict import Verdict, find_verdict
from reread.evaluation.stored_format import encode_facts
from reread.support.amounts import counted
from reread.support.json_text import dumps, loads


@dataclass(frozen=True)
class Completion:
    problems: int
    planned: int  # answers
    pending: int
    failure_kinds: dict[str, int]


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
    cells: list[Cell]
    contrasts: list[Contrast]
    usage: RunUsage
    choice: Recommendation
    agreement: list[Agreement]
    curves: list[breakdowns.Curve]
    profiles: list[breakdowns.DifficultyPoint]
    tiers: list[breakdowns.TierPoint]
    paper: Paper | None
    run: RunFacts
    conditions: list[ConditionFacts]
    metric: str  # the main metric, which the verdict and the recommendation use

    def ordered_metrics(self) -> list[str]:
        """The run's metrics, with the main one first."""
        return sorted(self.run.metrics, key=lambda metric: metric != self.metric)

    def to_json(self) -> dict[str, Any]:
        """Plain dicts and lists, as in `report.json`."""
        plain: dict[str, Any] = loads(dumps(asdict(self) | {"run": encode_facts(self.run)}))
        return plain

    def __repr__(self) -> str:
        return (
            f"<Report on {self.run.benchmark}{', partial' if self.partial else ''}: {self.verdict.headline}>"
        )


def build_report(run: RunResults, metric: str | None = None) -> Report:
    board = Scoreboard(run, metric)
    contrasts = find_contrasts(board)
    verdict = find_verdict(board, contrasts)
    pending = sum(record.pending for record in run.records)
    failures = board.failures((record for record in run.records if not record.pending), JUDGE_METRIC)
    used = run.spend.usage
    return Report(
        verdict=verdict,
        partial=pending > 0,
        progress=Completion(len(run.problems), len(run.records), pending, failures),
        cells=list(find_cells(board)),
        contrasts=contrasts,
        usage=RunUsage(
            *(used.cached_input, used.missed_input, used.output),
            *(run.spend.cost, run.spend.calls, used.estimated),
            passes=find_pass_usage(board),
        ),
        choice=recommend(board, verdict),
        agreement=list(find_agreement(board)),
        curves=breakdowns.find_curves(board),
        profiles=list(breakdowns.find_difficulty_points(board)),
        tiers=list(breakdowns.find_tiers(board)),
        paper=find_paper(board),
        run=run.facts,
        conditions=list(run.conditions),
        metric=board.metric,
    )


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
