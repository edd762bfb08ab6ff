"""Small runs whose every reply is known, and a way to tell from a prompt which condition sent it."""

import json
import re
import warnings

import reread
from tests.provider import Turn

PRICE = (1, 2, 0.1)


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def graphs(path, count=4, gold=("a", "b"), padding=0):
    """Problems 0, 2, ... are bfs and the others parents."""
    rows = [
        {
            "prompt": f"GRAPH {n}.\n{'x y ' * padding}\nOperation:\nQUESTION {n}.",
            "answer_nodes": list(gold),
            "problem_type": ("bfs", "parents")[n % 2],
        }
        for n in range(count)
    ]
    return write_rows(path, rows)


def questions(path, documents=(0, 1), padding=0):
    """One question for each item of `documents`, which numbers its context."""
    rows = [
        {"context": f"GRAPH {d}. {'x y ' * padding}", "question": f"QUESTION {n}.", "answer": "Clara"}
        for n, d in enumerate(documents)
    ]
    return write_rows(path, rows)


def problem_of(request):
    return int(re.findall(r"QUESTION (\d+)", request.text)[-1])


def traces_in(request):
    return re.findall(r"trace (\d+\.\d+)", request.text)


def kind_of(request):
    """The strategy, told by the order of the prompt's parts alone."""
    if request.text.lstrip().endswith("}"):
        return "judge"
    if "cannot see" in request.text:
        return "distil"
    letters = {"GRAPH": "x", "QUESTION": "q", "<first_run_r": "T", "<first_run_a": "a", "<state_note>": "T"}
    text = re.sub(r"\[Question \d+\] QUESTION", "", request.text)
    layout = "".join(letters[found] for found in re.findall("|".join(letters), text))
    foreign = traces_in(request) and not any(
        t.startswith(f"{problem_of(request)}.") for t in traces_in(request)
    )
    return {
        "xq": "first-pass",
        "xTq": "trace-append",
        "Txq": "random-trace" if foreign else "trace-as-state",
        "qxq": "question-first",
        "xqxq": "re2",
        "axq": "answer-feedback",
        "Tq": "trace-only",
    }[layout]


def right(request, sample):
    """The right answer, with a trace that names its problem and its sample."""
    if kind_of(request) == "judge":
        return Turn('{"correct": true, "reason": "The same person."}')
    answer = "[a, b]" if "Operation:" in request.text else "Clara"
    return Turn(f"Final Answer: {answer}", f"trace {problem_of(request)}.{sample}")


def sent(provider, kind, start=0):
    return [request for request in provider.requests[start:] if kind_of(request) == kind]


def evaluate(provider, data, benchmark="graphwalks", **settings):
    """Run in the folder `run` beside the data."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return reread.evaluate(
            benchmark,
            **{"run": data and data.parent / "run", "data": data, **provider.settings(), **settings},
        )


def means(report, metric="em", subset="bfs"):
    return {c.strategy: c.mean for c in report.cells if (c.metric, c.subset) == (metric, subset)}
