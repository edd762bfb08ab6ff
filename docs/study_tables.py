"""Rewrite our own figures in the README and studies.md from scores/: `python -m docs.study_tables`."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from docs.markdown import table
from reread.evaluation.load_run import read_run
from reread.evaluation.report.formatting import difference, with_interval
from reread.evaluation.report.scoreboard import Problems, Scoreboard
from reread.evaluation.statistics import Sample, bootstrap, mean_score
from reread.studies.carry_forward import Comparison, Scores
from reread.support.rows import read_rows

DOCS = Path(__file__).parent
PAGES = (DOCS.parent / "README.md", DOCS / "studies.md")
_GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(?=<!-- end -->)", re.DOTALL)
_STATE, _EQUAL_THINKING = "trace-as-state", "first-pass:max-thinking=320"
_ONE_SEARCH = "search:searches=1:max-thinking=240"
_PLACEMENTS = {
    "search": "Trace first",
    "search-append": "Trace appended",
    "search-no-trace": "No trace",
    "search-question-first": "Question first",
}
_SWEEPS = {"first-pass": "A direct read", "sweep:sweeps=1": "One sweep", "sweep": "Two sweeps"}


@cache
def _board(study: str) -> Scoreboard:
    return Scoreboard(read_run(DOCS / "scores" / f"{study}.jsonl"))


def _carried() -> dict[str, Comparison]:
    return Scores.read(DOCS / "scores" / "carry-forward.jsonl").compare()


def _mean(sample: Sample) -> str:
    score = mean_score(sample)
    return with_interval(score.mean, score.ci)


def _score(board: Scoreboard, label: str, metric: str = "") -> str:
    return _mean(board.scores(label, board.problems, metric))


def _gap(board: Scoreboard, a: str, b: str) -> str:
    if a == b:
        return ""
    gap = bootstrap(board.differences(a, b, board.problems))
    return difference(gap.mean, gap.ci)


def _right(board: Scoreboard, label: str, problems: Problems) -> str:
    records = board.finished(label, problems)
    return f"{sum(map(board.is_right, records))} of {len(records)}"


def _failed(board: Scoreboard, label: str) -> str:
    return str(sum(board.failures(board.finished(label, board.problems)).values()))


def _answers(study: str, label: str) -> Sample:
    return _board(study).scores(label, _board(study).problems)


def _evidence(study: str, label: str, measure: str) -> Sample:
    return _board(study).evidence(label, _board(study).problems, measure)


def _prose_pages(search: str) -> Sample:
    rows = read_rows([DOCS / "scores" / "filings-prose.jsonl"])
    return [(row.values["id"], 100 * row.values[search]["any_read"]) for row in rows]


def search() -> str:
    def row(name: str, aim: str, guided: Sample, one: Sample = ()) -> list[str]:
        gap = bootstrap([(id, dict(guided)[id] - score) for id, score in one])
        beside = [_mean(one), difference(gap.mean, gap.ci)] if gap else ["", ""]
        return [name, str(len(guided)), _mean(guided), *beside, aim]

    runs = ("musique", "search"), ("musique-one-search", _ONE_SEARCH)
    pages = [*_evidence("filings", "search", "any_read"), *_prose_pages("guided")]
    rows = [
        row("MuSiQue, right", "55", *(_answers(*run) for run in runs)),
        row("MuSiQue, all evidence read", "85", *(_evidence(*run, "all_read") for run in runs)),
        row("FinanceBench, an evidence page read", "85", pages),
        row("The same, `prose` alone", "", _prose_pages("guided"), _prose_pages("one search")),
        row("FinanceBench `figure`, right", "40", _answers("filings", "search")),
    ]
    return table(["Measure", "Rows", "Guided", "One search", "Difference", "Aim"], rows)


@cache
def _peer(study: str) -> list[dict[str, Any]]:
    return [dict(row.values) for row in read_rows([DOCS / "scores" / f"peer-{study}.jsonl"])]


def _peer_right(study: str) -> str:
    return f"{sum(each['right'] for each in _peer(study))} of {len(_peer(study))}"


def peer() -> str:
    def row(name: str, study: str, label: str, seconds: str) -> list[str]:
        board, theirs = _board(study), {each["id"]: each for each in _peer(study)}
        rights = {each.id: 100 * theirs[each.facets["id"]]["right"] for each in board.problems}
        gap = bootstrap([(id, score - rights[id]) for id, score in _answers(study, label)])
        tokens, their_seconds = (
            fmean(each[key] for each in theirs.values()) for key in ("tokens", "seconds")
        )
        return [
            name,
            _right(board, label, board.problems),
            _peer_right(study),
            difference(gap.mean, gap.ci),
            f"{board.answer_cost(label, board.problems).tokens:,.0f} and {tokens:,.0f}",
            f"{seconds} and {their_seconds:,.0f}",
        ]

    # The scores hold no times, so reread's are each command's whole time, divided by its rows.
    rows = [
        row("MuSiQue", "musique", "search", "118"),
        row("FinanceBench `figure`", "filings", "search", "109"),
        row("WikiTableQuestions", "tables-24", "query", "14"),
    ]
    return table(["Set", "reread", "LlamaIndex", "Difference", "Tokens a row", "Seconds a row"], rows)


def search_placement() -> str:
    board = _board("placement-search")
    rows = (
        [
            name,
            _right(board, label, board.problems),
            _score(board, label),
            _gap(board, "search", label),
            _failed(board, label),
        ]
        for label, name in _PLACEMENTS.items()
    )
    return table(["Condition", "Right", "Percent", "Trace first minus this", "Failed or cut"], rows)


def placement() -> str:
    board = _board("placement")
    rows = (
        [f"`{x}`", _score(board, x), _gap(board, _STATE, x), _score(board, x, "em"), _failed(board, x)]
        for x in ("first-pass", _EQUAL_THINKING, "question-first", "trace-append", _STATE)
    )
    return table(["Condition", "Set F1", "State minus this", "Exact match", "Failed or cut"], rows)


def links() -> str:
    board = _board("links")
    rows = (
        [
            name,
            _score(board, label),
            _gap(board, "sweep", label),
            *(_right(board, label, board.subsets[subset]) for subset in ("two-facts", "three-facts")),
            *(_score(board, label, metric) for metric in ("precision", "recall")),
            _failed(board, label),
        ]
        for label, name in _SWEEPS.items()
    )
    header = ["Condition", "Right", "Two sweeps minus this", "Two facts", "Three facts"]
    return table([*header, "Citation precision", "Citation recall", "Failed or cut"], rows)


def state() -> str:
    board = _board("state")
    groups = {f"`{tier}`": problems for tier, problems in board.subsets.items()} | {"All": board.problems}
    rows = (
        [name, _right(board, "first-pass", group), _right(board, "ledger", group)]
        for name, group in groups.items()
    )
    return table(["Tier", "Directly", "Through the ledger"], rows)


def counting() -> str:
    def row(name: str, study: str, label: str, aim: str) -> list[str]:
        board = _board(study)
        return [name, _right(board, label, board.problems), _score(board, label), _failed(board, label), aim]

    rows = [
        row("WikiTableQuestions `test`, by a query", "tables", "query", "65"),
        row("Four made-up logs, by a query", "logs", "query", "80"),
        row("StateBench at 512 updates, six in each tier, by `track`", "state-512", "ledger", "95"),
    ]
    return table(["Problems", "Right", "Percent", "Failed or cut", "Aim"], rows)


def carry_forward() -> str:
    rows = (
        [
            measure.replace("_", " ").capitalize(),
            *(with_interval(side.mean, side.ci) for side in (found.on, found.off)),
            difference(found.difference.mean, found.difference.ci),
        ]
        for measure, found in _carried().items()
    )
    return table(["A task", "Carried", "Dropped", "Difference"], rows)


def headline() -> str:
    def row(name: str, study: str, label: str) -> list[str]:
        board, has_peer = _board(study), (DOCS / "scores" / f"peer-{study}.jsonl").exists()
        ours = [_right(board, label, board.problems), _score(board, label)]
        return [name, f"`{label}`", *ours, _peer_right(study) if has_peer else ""]

    rows = [
        row("Two linked facts in a large text (MuSiQue)", "musique", "search"),
        row("A figure or ratio from a whole filing (FinanceBench)", "filings", "search"),
        row("Counts in real tables (WikiTableQuestions)", "tables", "query"),
        row("The first 24 of those, at four bits", "tables-24", "query"),
        row("Counts in generated logs", "logs", "query"),
        row("Linked names among 18 generated lines", "links", "sweep"),
        row("The state after 512 updates (six StateBench programs, in four tiers)", "state-512", "ledger"),
    ]
    return table(["Questions", "Strategy", "Right", "Percent, with its 95% interval", "LlamaIndex"], rows)


_BLOCKS: dict[str, Callable[[], str]] = {
    block.__name__: block
    for block in (search, peer, search_placement, placement, links, state, counting, carry_forward, headline)
}


def updated(page: Path) -> str:
    return _GENERATED.sub(lambda match: match[1] + _BLOCKS[match[2]](), page.read_text("utf-8"))


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(updated(page), "utf-8")
