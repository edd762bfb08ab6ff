"""The paper's published figures for the run's model and benchmark, and how the run differs."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reread.evaluation.report.scoreboard import TRACE_AS_STATE, Scoreboard
from reread.evaluation.report.scores import Gap
from reread.models.usage import Usage

_CONTRAST = "state-minus-append"
_FACETS = {"bin": "Length", "needles": "Needles"}
# NUB-1M keeps its questions in `probs.txt`, in a folder for each season.
_NUB_DATA = re.compile(r"\bprobs\.txt|\bseason\d", re.IGNORECASE)
Data = dict[str, Any]


@dataclass(frozen=True)
class PaperCell:
    subset: str
    strategy: str
    metric: str
    mean: float


@dataclass(frozen=True)
class PaperTokens:
    """The cached, missed and output tokens of one answer's own pass, on average."""

    subset: str  # `all` where the paper counts its subsets together
    strategy: str
    here: list[float]
    paper: list[float]


@dataclass(frozen=True)
class SetupDifference:
    what: str
    here: str
    paper: str


@dataclass(frozen=True)
class Paper:
    """The paper's figures, under this run's names for subsets, conditions and metrics."""

    source: str
    model: str
    cells: list[PaperCell]
    contrasts: list[Gap]
    tokens: list[PaperTokens]
    differences: list[SetupDifference]


def find_paper(board: Scoreboard) -> Paper | None:
    data = tomllib.loads(Path(__file__).with_name("paper.toml").read_text("utf-8"))
    facts = board.run.facts
    name = re.sub(r"[^a-z0-9]", "", facts.model.partition(":")[2].rpartition("/")[2].lower())
    # A date or `preview` may follow the name. Anything else, such as `air`, is another model.
    model = next((m for key, m in data["models"].items() if re.fullmatch(rf"{key}(preview)?\d*", name)), None)
    is_nub = facts.benchmark == "qa" and _NUB_DATA.search(f"{facts.data} {facts.data_revision}")
    benchmark = "nub" if is_nub else facts.benchmark
    if model is None or benchmark not in data["benchmarks"]:
        return None
    figures = _published_subsets(board, model[benchmark])
    cells = [
        PaperCell(subset, condition.label, metric, mean)
        for subset, published in figures.items()
        for strategy, means in published.items()
        if (condition := board.main(strategy))
        for metric, mean in zip(facts.metrics, means, strict=False)
    ]
    contrasts = [
        Gap(subset, metric, state.label, append.label, delta, (low, high))
        for subset, published in figures.items()
        if (state := board.main(TRACE_AS_STATE)) and (append := board.matching_append(state))
        for metric, (delta, low, high) in zip(facts.metrics, published.get(_CONTRAST, ()), strict=False)
    ]
    setup = data | data["benchmarks"][benchmark] | model
    tokens = list(_tokens(board, model["tokens"][benchmark], setup["problems"] * setup["repeats"]))
    differences = list(_differences(board, setup))
    return Paper(data["source"], model["name"], cells, contrasts, tokens, differences) if cells else None


def _tokens(board: Scoreboard, published: Data, answers: int) -> Iterator[PaperTokens]:
    """The paper's `answers` are split evenly among the subsets that it counts apart."""
    for subset, strategies in published.items():
        problems = board.run.problems if subset == "all" else board.subsets.get(subset, [])
        for strategy, millions in strategies.items():
            if (main := board.main(strategy)) and (records := board.finished(main.label, problems)):
                used = sum((record.usage for record in records), Usage())
                here = [count / len(records) for count in (used.cached_input, used.missed_input, used.output)]
                paper = [round(count * 1e6 * len(published) / answers) for count in millions]
                yield PaperTokens(subset, main.label, here, paper)


def _published_subsets(board: Scoreboard, published: Data) -> Data:
    """Return the subsets that the run has too, or else all. NUB-1M's one subset matches any."""
    if len(published) == 1:
        return dict.fromkeys(board.subsets, *published.values())
    return {subset: published[subset] for subset in board.subsets if subset in published} or published


def _differences(board: Scoreboard, paper: Data) -> Iterator[SetupDifference]:
    facts, problems = board.run.facts, board.run.problems
    wording = f"replaced: {', '.join(facts.prompts_replaced)}" if facts.prompts_replaced else "reread's own"
    yield SetupDifference("Prompt wording", wording, "its own, in Appendix C")
    yield SetupDifference("Model build", ", ".join(facts.builds) or "not reported", paper["build"])
    yield SetupDifference("Data revision", facts.data_revision or facts.data or "unknown", paper["data"])
    state = board.main(TRACE_AS_STATE)
    pairs: dict[str, tuple[object, object]] = {
        "Provider": (facts.model.partition(":")[0], paper["provider"]),
        "Problems": (len(problems), paper["problems"]),
        "Repeats": (facts.repeats, paper["repeats"]),
        "Traces": (state.traces if state else paper["traces"], paper["traces"]),
        "Trace model": (facts.trace_model or "the same model", "the same model"),
        "Characters a trace": (facts.settings.get("trace_chars", paper["trace_chars"]), paper["trace_chars"]),
        "Reasoning effort": (facts.settings.get("effort", "the default"), paper["effort"]),
        "Other settings": (", ".join(f"{k}={v}" for k, v in state.settings.items()) if state else "", ""),
        "Judge": (facts.judge, paper.get("judge", "")),
    }
    for facet, values in paper["facets"].items():
        here = sorted({str(problem.facets.get(facet, "unknown")) for problem in problems})
        pairs[_FACETS[facet]] = (", ".join(here), ", ".join(values))
    for what, (ours, theirs) in pairs.items():
        if str(ours) != str(theirs):
            yield SetupDifference(what, str(ours) or "none", str(theirs) or "none")
