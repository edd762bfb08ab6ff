"""Each problem's traces and answers for the page, within a fixed amount of text."""

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from reread.errors import InputError
from reread.evaluation.records import AnswerText, ProblemFacts, Record, RunResults
from reread.evaluation.report.formatting import metric_name
from reread.evaluation.report.scoreboard import Scoreboard
from reread.evaluation.statistics import average

TEXT_LIMIT = 6_000_000  # characters of questions, traces and answers in one page
ANSWER_LIMIT = 12_000  # answers in one page: the paper's largest run has 11,000
PROBLEM_LIMIT = 500


@dataclass(frozen=True)
class Answer:
    repeat: int
    status: str  # right, wrong or failed
    remark: str
    text: str
    reasoning: str
    note: str
    reading: dict[str, Sequence[str]]  # any `searches`, and the places that were `read` and `cited`


@dataclass(frozen=True)
class Column:
    label: str
    mean: float | None
    answers: list[Answer]


@dataclass(frozen=True)
class ProblemView:
    problem: ProblemFacts
    question: str
    gold: str
    change: float | None  # in the pair that the verdict compares
    failed: bool
    traces: list[str]
    columns: list[Column]
    cut: bool

    def __str__(self) -> str:
        parts = [("question", self.question), ("reference answer", self.gold)]
        parts += [(f"first-pass trace {number}", trace) for number, trace in enumerate(self.traces, 1)]
        for label, answer in ((column.label, each) for column in self.columns for each in column.answers):
            name = f"{label} {answer.repeat}"
            parts += [(f"{name}, {title}", "\n".join(lines)) for title, lines in answer.reading.items()]
            parts += [(f"{name}, reasoning", answer.reasoning)] if answer.reasoning else []
            parts.append((f"{name}, {answer.remark}", "\n".join(filter(None, (answer.text, answer.note)))))
        return "\n\n".join(f"== {title}\n{text}" for title, text in parts)


def shown_problems(board: Scoreboard) -> Sequence[ProblemFacts]:
    """The problems that have an answer, or an even spread of them if there are too many."""
    begun = {record.problem for record in board.run.records if not record.pending}
    problems = [problem for problem in board.run.problems if problem.id in begun]
    answers_each = len(board.run.records) / max(1, len(board.run.problems))
    room = max(1, min(PROBLEM_LIMIT, int(ANSWER_LIMIT / max(1, answers_each))))
    if len(problems) <= room:
        return problems
    return [problems[place * len(problems) // room] for place in range(room)]


def view_problems(board: Scoreboard, problems: Sequence[ProblemFacts], limit: int) -> Iterator[ProblemView]:
    """Yield one at a time, so that only one problem's whole texts are ever in memory."""
    pair = board.compared_pair()
    for problem in problems:
        yield _view(board, problem, pair, limit // len(problems))


def view_whole(run: RunResults, problem_id: str, metric: str | None = None) -> ProblemView:
    """Find a problem by the run's id for it, or else by its row's own, with which qa's ids start."""
    starts_so = re.compile(rf"{re.escape(problem_id)}-[0-9a-f]{{12}}(-\d+)?").fullmatch
    found = [problem for problem in run.problems if problem.id == problem_id]
    found = found or [p for p in run.problems if p.facets.get("id") == problem_id or starts_so(p.id)]
    if len(found) > 1:
        raise InputError(f"{len(found):,} problems have that id. Name one of them, such as {found[0].id}.")
    if not found:
        raise InputError(f"This run has no problem {problem_id!r}. The ids are in report-answers.csv.")
    return next(view_problems(Scoreboard(run, metric), found, sys.maxsize))


def _view(board: Scoreboard, problem: ProblemFacts, pair: tuple[str, str] | None, room: int) -> ProblemView:
    transcript = board.run.transcript(problem.id)
    replies = {(reply.condition, reply.repeat): reply for reply in transcript.replies}
    no_reply = AnswerText("", 0, "")  # A copy of the scores holds no texts.
    texts = [problem.question, problem.gold, *transcript.traces]
    texts += [text for reply in transcript.replies for text in (reply.answer, reply.reasoning, reply.note)]
    longest = fair_share([len(text) for text in texts], room)
    columns = []
    for label in (condition.label for condition in board.run.conditions):
        records = sorted(board.finished(label, [problem]), key=lambda record: record.repeat)
        answers = [_answer(board, r, replies.get((label, r.repeat), no_reply), longest) for r in records]
        columns.append(Column(label, average(board.scores(label, [problem])) if records else None, answers))
    gap = board.differences(*pair, [problem]) if pair else []
    return ProblemView(
        problem,
        clip(problem.question, longest),
        clip(problem.gold, longest),
        change=gap[0][1] if gap else None,
        failed=any(answer.status == "failed" for column in columns for answer in column.answers),
        traces=[clip(trace, longest) for trace in transcript.traces],
        columns=columns,
        cut=any(len(text) > longest for text in texts),
    )


def _answer(board: Scoreboard, record: Record, reply: AnswerText, longest: int) -> Answer:
    status = "failed" if record.failure_in(board.metric) else "right" if board.is_right(record) else "wrong"
    remarks = [f"failed: {record.failure}" if status == "failed" else status]
    if status == "wrong":
        partly = ((metric, record.score(metric)) for metric in board.run.facts.metrics)
        remarks += [f"{metric_name(metric)} {value:.0f}%" for metric, value in partly if value]
    if status != "right" and record.score(board.metric, lenient=True) == 100:
        remarks.append("right but for its format")
    if record.stopped_early:
        remarks.append("first passes agreed")
    text, reasoning, note = (clip(each, longest) for each in (reply.answer, reply.reasoning, reply.note))
    reading = {"searches": record.searches, "read": reply.read, "cited": reply.cited}
    reading = {name: lines for name, lines in reading.items() if lines}
    return Answer(record.repeat + 1, status, ", ".join(remarks), text, reasoning, note, reading)


def fair_share(lengths: Sequence[int], room: int) -> int:
    """The greatest length at which texts can be cut to fit `room` together. Short ones stay whole."""
    for done, length in enumerate(sorted(lengths)):
        if length > (share := room // (len(lengths) - done)):
            return share
        room -= length
    return max(lengths, default=0)


def clip(text: str, longest: int) -> str:
    """Keep both ends, because a reply's conclusion is at its end."""
    if len(text) <= longest:
        return text
    head, dropped = longest // 2, len(text) - longest
    return f"{text[:head]}\n[… {dropped:,} characters left out …]\n{text[head + dropped :]}"
