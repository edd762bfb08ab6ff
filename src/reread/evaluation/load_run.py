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
from reread.evaluation import records
from reread.evaluation.arms import Arm
from reread.evaluation.grading import SCORED, UNJUDGED
from reread.evaluation.records import ProblemFacts, Record, Run, Spend, Transcript
from reread.evaluation.run_file import LATEST, NAME, RunFile
from reread.evaluation.stored_format import decode_condition, decode_facts, decode_usage, read_scores
from reread.models.protocol import Reply
from reread.models.usage import Usage
from reread.support.json_text import loads

Bills = Iterable[tuple[str, Sequence[Any]]]
_WHOLE = 1 << 62  # a trace cap that cuts nothing


def read_run(folder: Path) -> Run:
    """The latest command's problems, under every condition that was ever run in the folder."""
    if folder.is_file():
        return read_scores(folder)
    if not (folder / NAME).is_file():
        inner = sorted(str(path.parent) for path in folder.glob(f"*/{NAME}"))
        hint = f"Name one of: {', '.join(inner)}." if inner else "Give the folder of `reread eval --run`."
        raise InputError(f"There is no run in {folder}. {hint}")
    with closing(RunFile(folder)) as file:
        file.rows("BEGIN")  # one moment of a run that may be going on
        if (outline := file.setting("outline")) is None:
            raise InputError(f"The run in {folder} has not started. Run its `reread eval` command again.")
        return _Reader(folder, outline).read(file)


class _Reader:
    def __init__(self, folder: Path, outline: dict[str, Any]) -> None:
        self._folder = folder.absolute()
        self._facts = decode_facts(outline["facts"])
        self._prices = self._facts.prices
        self._problems = [ProblemFacts(**problem) for problem in outline["problems"]]
        self._arms = [Arm(**arm) for arm, _ in outline["conditions"]]
        self._conditions = [decode_condition(c) for _, c in outline["conditions"]]
        self._asked = set(outline["asked"])
        self._builds: set[str] = set()

    def read(self, file: RunFile) -> Run:
        found = [record for problem in self._problems for record in self._records(file, problem.id)]
        [(calls,)] = file.rows("SELECT count(*) FROM spending")
        spent = ((model, loads(usage)) for model, usage in file.each("SELECT model, usage FROM spending"))
        shown = {record.condition for record in found}
        return Run(
            replace(self._facts, builds=tuple(sorted(self._builds - {""}))),
            [condition for condition in self._conditions if condition.label in shown],
            self._problems,
            found,
            self._first_passes(file),
            Spend(calls, *self._total(spent)),
            self._transcript,
            self._main_metric(file.setting("metric")),
        )

    def _main_metric(self, chosen: str | None) -> str:
        preferred = (chosen, records.JUDGE_METRIC, find_benchmark(self._facts.benchmark).main_metric)
        return next(metric for metric in preferred if metric and metric in self._facts.metrics)

    def _answers(self, file: RunFile, problem: str) -> Iterator[tuple[Arm, int, str, Any]]:
        query = "SELECT arm, repeat, status, value FROM answers WHERE problem = ? AND judge = ?"
        stored = {
            (arm, repeat): (status, loads(value))
            for arm, repeat, status, value in file.rows(query, problem, self._facts.judge)
            if status != UNJUDGED
        }
        for arm in self._arms:
            key = arm.key
            answers = [stored.get((key, repeat), ("", None)) for repeat in range(arm.repeats)]
            # No command is going to finish an earlier one's condition, so it is never shown as pending.
            if key in self._asked or all(status for status, _ in answers):
                yield from ((arm, repeat, *answer) for repeat, answer in enumerate(answers))

    def _records(self, file: RunFile, problem: str) -> Iterator[Record]:
        for arm, repeat, status, answer in self._answers(file, problem):
            if answer is None:
                yield Record(problem, arm.label, repeat, pending=True)
                continue
            if not (arm.tracer and answer["stopped_early"]):
                self._builds.add(answer["outcome"].get("build", ""))
            failure: Any = None if status == SCORED else status
            scores, lenient = (_shared(*answer[name].items()) for name in ("scores", "lenient"))
            yield Record(
                *(problem, arm.label, repeat, False, failure, scores, lenient),
                *self._total(answer["bills"]),
                *self._total(answer["cold_bills"]),
                stopped_early=answer["stopped_early"],
            )

    def _first_passes(self, file: RunFile) -> list[records.FirstPassUsage]:
        subsets = {problem.id: problem.subset for problem in self._problems}
        bills: dict[tuple[str, str], list[Any]] = defaultdict(list)
        query = "SELECT problem, model, value FROM notes WHERE name = ?"
        for problem, model, value in file.each(query, LATEST):
            if problem in subsets:
                first, name = loads(value), model or self._facts.model
                outcomes = first["plain"] + first["notes"]
                bills[subsets[problem], model] += [(name, outcome["usage"]) for outcome in outcomes]
        return [
            records.FirstPassUsage(subset, *self._total(each), model)
            for (subset, model), each in bills.items()
        ]

    def _total(self, bills: Bills) -> tuple[Usage, float | None]:
        """Costs are worked out on reading, so that a price given later applies to the whole run."""
        total, costs = Usage(), []
        for model, counts in bills:
            usage, price = decode_usage(counts), self._prices.get(model)
            total += usage
            costs.append(price.cost(usage) if price else None)
        is_known = None not in costs and (costs or self._prices.get(self._facts.model))
        return total, sum(cost or 0.0 for cost in costs) if is_known else None

    def _transcript(self, problem: str) -> Transcript:
        with closing(RunFile(self._folder)) as file:
            models = dict.fromkeys([self._facts.trace_model, "", *(arm.tracer for arm in self._arms)])
            each = (file.unpack_passes(file.note(problem, model, LATEST)).traces(_WHOLE) for model in models)
            traces = next(filter(None, each), list[str]())
            replies = []
            for arm, repeat, _, answer in self._answers(file, problem):
                if answer is not None:
                    outcome = file.unpack(answer["outcome"])
                    reply = outcome if isinstance(outcome, Reply) else Reply("")
                    reasoning = (
                        "" if reply.reasoning in traces and not arm.plan.uses_traces else reply.reasoning
                    )
                    replies.append(
                        records.AnswerText(arm.label, repeat, reply.text, reasoning, answer["note"])
                    )
            return Transcript(traces, replies)


@lru_cache(maxsize=256)
def _shared(*scores: tuple[str, float]) -> dict[str, float]:
    """Most answers score alike, and a dict for each would be half of a large run's memory."""
    return dict(scores)
