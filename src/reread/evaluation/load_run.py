"""Read a run folder, finished or not, as the records that a report is made of."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from reread.benchmarks.base import find_benchmark
from reread.errors import InputError
from reread.evaluation import stored_format
from reread.evaluation.conditions import Condition
from reread.evaluation.first_pass_store import LATEST, FirstPassStore
from reread.evaluation.grading import SCORED, UNJUDGED
from reread.evaluation.records import (
    JUDGE_METRIC,
    AnswerText,
    FirstPassUsage,
    ProblemFacts,
    Record,
    RunResults,
    Spend,
    Transcript,
)
from reread.evaluation.run_store import NAME, RunStore
from reread.models.protocol import Reply
from reread.models.usage import Usage
from reread.support.amounts import sum_known
from reread.support.json_text import loads

_NO_TRACE_CAP = 1 << 62


def read_run(folder: Path) -> RunResults:
    """Return the latest command's problems, under every condition that was ever run in the folder."""
    if folder.is_file():
        return stored_format.read_scores(folder)
    if not (folder / NAME).is_file():
        inner = sorted(str(path.parent) for path in folder.glob(f"*/{NAME}"))
        hint = f"Name one of: {', '.join(inner)}." if inner else "Give the folder of `reread eval --run`."
        raise InputError(f"There is no run in {folder}. {hint}")
    with closing(RunStore(folder)) as store:
        store.rows("BEGIN")  # The run may be going on, so all the reads share one snapshot.
        if (outline := store.setting("outline")) is None:
            raise InputError(f"The run in {folder} has not started. Run its `reread eval` command again.")
        return _Reader(folder, outline).read(store)


class _Reader:
    def __init__(self, folder: Path, outline: dict[str, Any]) -> None:
        self._folder = folder.absolute()
        self._facts = stored_format.decode_facts(outline["facts"])
        self._prices = self._facts.prices
        self._problems = [ProblemFacts(**problem) for problem in outline["problems"]]
        self._conditions = stored_format.decode_conditions(outline)
        self._rows = [stored_format.decode_condition_facts(c) for _, c in outline["conditions"]]
        self._asked = set(outline["asked"])
        self._builds: set[str] = set()

    def read(self, store: RunStore) -> RunResults:
        found = [record for problem in self._problems for record in self._records(store, problem.id)]
        [(calls,)] = store.rows("SELECT count(*) FROM spending")
        spent = ((model, loads(usage)) for model, usage in store.each("SELECT model, usage FROM spending"))
        shown = {record.condition for record in found}
        return RunResults(
            replace(self._facts, builds=tuple(sorted(self._builds - {""}))),
            [row for row in self._rows if row.label in shown],
            self._problems,
            found,
            self._first_passes(store),
            Spend(calls, *self._total(spent)),
            self._transcript,
            self._main_metric(store.setting("metric")),
        )

    def _main_metric(self, chosen: str | None) -> str:
        preferred = (chosen, JUDGE_METRIC, find_benchmark(self._facts.benchmark).main_metric)
        return next(metric for metric in preferred if metric and metric in self._facts.metrics)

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

    def _records(self, store: RunStore, problem: str) -> Iterator[Record]:
        for condition, repeat, status, answer in self._answers(store, problem):
            if answer is None:
                yield Record(problem, condition.label, repeat, pending=True)
                continue
            if not (condition.trace_model and answer["stopped_early"]):
                self._builds.add(answer["outcome"].get("build", ""))
            failure: Any = None if status == SCORED else status
            scores, lenient = (_interned(*answer[name].items()) for name in ("scores", "lenient"))
            yield Record(
                *(problem, condition.label, repeat, False, failure, scores, lenient),
                *self._total(answer["bills"]),
                *self._total(answer["cold_bills"]),
                stopped_early=answer["stopped_early"],
            )

    def _first_passes(self, store: RunStore) -> list[FirstPassUsage]:
        subsets = {problem.id: problem.subset for problem in self._problems}
        calls: dict[tuple[str, str], list[Any]] = defaultdict(list)
        query = "SELECT problem, model, value FROM notes WHERE name = ?"
        for problem, role, value in store.each(query, LATEST):
            if problem in subsets:
                first, name = loads(value), role if role in self._prices else self._facts.model
                outcomes = first["plain"] + first["notes"]
                calls[subsets[problem], role] += [(name, outcome["usage"]) for outcome in outcomes]
        return [FirstPassUsage(subset, *self._total(each), role) for (subset, role), each in calls.items()]

    def _total(self, calls: Iterable[tuple[str, Sequence[Any]]]) -> tuple[Usage, float | None]:
        """Costs are worked out on reading, so that a price given later applies to the whole run."""
        total, costs = Usage(), []
        for model, counts in calls:
            usage, price = stored_format.decode_usage(counts), self._prices.get(model)
            total += usage
            costs.append(price.cost(usage) if price else None)
        return total, sum_known(costs) if costs or self._prices.get(self._facts.model) else None

    def _transcript(self, problem: str) -> Transcript:
        with closing(RunStore(self._folder)) as store:
            roles = dict.fromkeys([self._facts.trace_model, "", *(each.tracer for each in self._conditions)])
            found = (FirstPassStore(store).latest(problem, role).traces(_NO_TRACE_CAP) for role in roles)
            traces, replies = next(filter(None, found), list[str]()), []
            for condition, repeat, _, answer in self._answers(store, problem):
                if answer is not None:
                    outcome = store.decode(answer["outcome"])
                    reply = outcome if isinstance(outcome, Reply) else Reply("")
                    is_shown = reply.reasoning in traces and not condition.strategy.uses_traces
                    reasoning = "" if is_shown else reply.reasoning
                    replies.append(AnswerText(condition.label, repeat, reply.text, reasoning, answer["note"]))
            return Transcript(traces, replies)


@lru_cache(maxsize=256)
def _interned(*scores: tuple[str, float]) -> dict[str, float]:
    """Most answers score alike, and a dict for each would be half of a large run's memory."""
    return dict(scores)
