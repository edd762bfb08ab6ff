"""Read a run's results from its folder, finished or not, or from `scores.jsonl`, which is written here.

Users keep that file, so its keys and their order must not change.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from reread.benchmarks.base import find_benchmark
from reread.errors import InputError
from reread.evaluation.conditions import Condition
from reread.evaluation.first_pass_store import LATEST, FirstPassStore
from reread.evaluation.grading import SCORED, UNJUDGED
from reread.evaluation.metrics import OWN_METRICS, add_score
from reread.evaluation.records import (
    JUDGE_METRIC,
    WORDING,
    AnswerText,
    ConditionFacts,
    FirstPassUsage,
    ProblemFacts,
    Record,
    RunResults,
    Spend,
    Transcript,
)
from reread.evaluation.run_store import NAME, RunStore, decode_facts, decode_usage, encode_facts, encode_usage
from reread.models.protocol import Reply
from reread.models.usage import Usage
from reread.support.amounts import sum_known
from reread.support.json_text import dumps, loads
from reread.support.rows import read_rows

SCORES_FILE, _SCORES_FORMAT, _SCORES_VERSION = "scores.jsonl", "reread scores", 2
_NO_TRACE_CAP = 1 << 62


def read_run(folder: Path, metric: str | None = None) -> RunResults:
    """Return the latest command's problems, under every condition that was ever run in the folder.

    If `metric` is one of the benchmark's extra ones, it is computed from the stored answers.
    """
    if folder.is_file():
        return _read_scores(folder)
    if not (folder / NAME).is_file():
        inner = sorted(str(path.parent) for path in folder.glob(f"*/{NAME}"))
        hint = f"Name one of: {', '.join(inner)}." if inner else "Give the folder of `reread eval --run`."
        raise InputError(f"There is no run in {folder}. {hint}")
    # The run may be going on, so all the reads share one snapshot.
    with closing(RunStore(folder)) as store, store.transaction() as db:
        if (outline := store.setting("outline")) is None:
            raise InputError(f"The run in {folder} has not started. Run its `reread eval` command again.")
        return _Reader(folder, store, outline, metric).read(store, db)


class _Reader:
    def __init__(self, folder: Path, store: RunStore, outline: dict[str, Any], metric: str | None) -> None:
        self._folder = folder.absolute()
        self._facts = decode_facts(outline["facts"])
        self._prices = self._facts.prices
        self._problems = [ProblemFacts(**problem) for problem in outline["problems"]]
        self._conditions = store.conditions().values()
        self._rows = [_decode_condition_facts(c) for _, c in outline["conditions"]]
        self._asked = set(outline["asked"])
        self._builds: set[str] = set()
        self._benchmark, named = find_benchmark(self._facts.benchmark), (metric, store.setting("metric"))
        self._extra = {name: each for name, each in self._benchmark.extra_metrics.items() if name in named}

    def read(self, store: RunStore, db: sqlite3.Connection) -> RunResults:
        found = [record for problem in self._problems for record in self._records(store, problem)]
        [(calls,)] = store.rows("SELECT count(*) FROM spending")
        spent = ((model, loads(usage)) for model, usage in db.execute("SELECT model, usage FROM spending"))
        shown = {record.condition for record in found}
        own = store.setting(OWN_METRICS, [])
        partial = [name for name in own if any(each.scores and name not in each.scores for each in found)]
        metrics = (*self._facts.metrics, *self._extra, *(name for name in own if name not in partial))
        preferred = (store.setting("metric"), JUDGE_METRIC, self._benchmark.main_metric)
        return RunResults(
            replace(self._facts, metrics=metrics, builds=tuple(sorted(self._builds - {""}))),
            [row for row in self._rows if row.label in shown],
            self._problems,
            found,
            self._first_passes(db),
            Spend(calls, *self._total(spent)),
            self._transcript,
            next(metric for metric in preferred if metric in metrics),
            partial,
        )

    def _answers(self, store: RunStore, problem: str) -> Iterator[tuple[Condition, int, str, Any]]:
        query = "SELECT arm, repeat, status, value FROM answers WHERE problem = ? AND judge = ?"
        stored = {
            (key, repeat): (status, loads(value))
            for key, repeat, status, value in store.rows(query, problem, self._facts.judge)
            if status != UNJUDGED
        }
        for condition in self._conditions:
            answers = [stored.get((condition.key, repeat), ("", None)) for repeat in range(condition.repeats)]
            # This command will not finish an earlier command's condition, so that is never pending.
            if condition.key in self._asked or all(status for status, _ in answers):
                yield from ((condition, repeat, *answer) for repeat, answer in enumerate(answers))

    def _records(self, store: RunStore, problem: ProblemFacts) -> Iterator[Record]:
        for condition, repeat, status, answer in self._answers(store, problem.id):
            if answer is None:
                yield Record(problem.id, condition.label, repeat, pending=True)
                continue
            for name, metric in self._extra.items():
                add_score(store, problem, condition, answer, name, metric)
            if not (condition.trace_model and answer["stopped_early"]):
                self._builds.add(answer["outcome"].get("build", ""))
            failure: Any = None if status == SCORED else status
            scores, lenient = (_interned(*answer[name].items()) for name in ("scores", "lenient"))
            yield Record(
                *(problem.id, condition.label, repeat, False, failure, scores, lenient),
                *self._total(answer["bills"]),
                *self._total(answer["cold_bills"]),
                stopped_early=answer["stopped_early"],
                evidence=_interned(*answer.get("evidence", {}).items()),
                searches=tuple(answer.get("searches", ())),
            )

    def _first_passes(self, db: sqlite3.Connection) -> list[FirstPassUsage]:
        subsets = {problem.id: problem.subset for problem in self._problems}
        calls: dict[tuple[str, str], list[Any]] = defaultdict(list)
        query = "SELECT problem, model, value FROM notes WHERE name = ?"
        for problem, role, value in db.execute(query, (LATEST,)):
            if problem in subsets:
                first, model = loads(value), role.partition(WORDING)[0]
                name = model if model in self._prices else self._facts.model
                outcomes = first["plain"] + first["notes"]
                calls[subsets[problem], role] += [(name, outcome["usage"]) for outcome in outcomes]
        return [FirstPassUsage(subset, *self._total(each), role) for (subset, role), each in calls.items()]

    def _total(self, calls: Iterable[tuple[str, Sequence[Any]]]) -> tuple[Usage, float | None]:
        """Costs are worked out on reading, so that a price given later applies to the whole run."""
        total, costs = Usage(), []
        for model, counts in calls:
            usage, price = decode_usage(counts), self._prices.get(model)
            total += usage
            costs.append(price.cost(usage) if price else None)
        return total, sum_known(costs) if costs or self._prices.get(self._facts.model) else None

    def _transcript(self, problem: str) -> Transcript:
        with closing(RunStore(self._folder)) as store:
            roles = dict.fromkeys(
                [self._facts.trace_model, "", *(each.first_role for each in self._conditions)]
            )
            found = (FirstPassStore(store).latest(problem, role).traces(_NO_TRACE_CAP) for role in roles)
            traces, replies = next(filter(None, found), list[str]()), []
            for condition, repeat, _, answer in self._answers(store, problem):
                if answer is not None:
                    outcome = store.decode(answer["outcome"])
                    reply = outcome if isinstance(outcome, Reply) else Reply("")
                    is_shown = reply.reasoning in traces and not condition.strategy.uses_traces
                    reasoning = "" if is_shown else reply.reasoning
                    texts = (
                        reply.text,
                        reasoning,
                        answer["note"],
                        answer.get("read", ()),
                        answer.get("cited", ()),
                    )
                    replies.append(AnswerText(condition.label, repeat, *texts))
            return Transcript(traces, replies)


@lru_cache(maxsize=256)
def _interned(*scores: tuple[str, float]) -> dict[str, float]:
    """Most answers score alike, and a dict for each would be half of a large run's memory."""
    return dict(scores)


def scores_lines(run: RunResults) -> Iterator[str]:
    """Yield a line about the run, and then one for each problem. They hold no texts."""
    header = {
        "format": _SCORES_FORMAT,
        "version": _SCORES_VERSION,
        "facts": encode_facts(run.facts),
        "main_metric": run.main_metric,
        "conditions": [asdict(condition) for condition in run.conditions],
        "first_passes": [[f.subset, f.model, encode_usage(f.usage), f.cost] for f in run.first_passes],
        "spend": [run.spend.calls, encode_usage(run.spend.usage), run.spend.cost],
    }
    yield dumps(header).decode() + "\n"
    answers: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for record in sorted(run.records, key=lambda record: record.repeat):
        answers[record.problem][record.condition].append(_encode_record(record))
    for problem in run.problems:
        facts = {key: getattr(problem, key) for key in ("id", "subset", "facets", "cluster")}
        yield dumps(facts | {"answers": answers[problem.id]}).decode() + "\n"


def _decode_condition_facts(stored: dict[str, Any]) -> ConditionFacts:
    return ConditionFacts(**{**stored, "flags": tuple(stored["flags"])})


def _encode_record(record: Record) -> dict[str, Any] | None:
    if record.pending:
        return None
    stored = {
        "scores": record.scores,
        "usage": [encode_usage(record.usage), record.cost],
        "alone": [encode_usage(record.standalone_usage), record.standalone_cost],
    }
    rare: dict[str, Any] = {"failure": record.failure, "stopped_early": record.stopped_early}
    rare["evidence"] = record.evidence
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
        evidence=stored.get("evidence", {}),
    )


def _read_scores(path: Path) -> RunResults:
    lines = [row.values for row in read_rows([path])] if path.suffix == ".jsonl" else []
    if not lines or lines[0].get("format") != _SCORES_FORMAT:
        raise InputError(f"There is no run in {path}. Give a run's folder, or a copy of its {SCORES_FILE}.")
    header, *problems = lines
    if header.get("version") not in range(1, _SCORES_VERSION + 1):  # Version 2 only added keys.
        raise InputError(f"{path} was written by a newer version of reread. Upgrade reread to read it.")
    try:
        calls, usage, cost = header["spend"]
        return RunResults(
            decode_facts(header["facts"]),
            [_decode_condition_facts(stored) for stored in header["conditions"]],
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
