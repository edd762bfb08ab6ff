"""How often the checks are right, on labelled questions. Run as `python -m perf.checks SETS`.

SETS is a folder with `tatqa`, `hotpotqa`, `financebench` and `contractnli`. Some rows of the table use the
sets' own answers, and need no model. The others use a model's replies, which `--model` collects into the file
`--replies`. A later run adds to that file, and a run without `--model` scores it again.

    python -m perf.checks SETS --rows test --model local: --replies replies.jsonl --limit 48
"""

import argparse
import json
import random
import re
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from functools import cache, partial
from pathlib import Path

import reread
from reread.asking.correction import checks_better
from reread.citations.answer import Typed, check_answer
from reread.citations.attribution import Sources
from reread.citations.figures import figures_in
from reread.documents import Document, read_inputs
from reread.documents.passages import Passages
from reread.method.voting import normalise
from reread.prompts import fill

SETS = ("tatqa", "hotpotqa", "financebench", "contractnli")
STATEMENT = "Does the contract entail this statement, contradict it, or not mention it? {}"
LABELS = {
    "type": "object",
    "properties": {"answer": {"enum": ["Entailment", "Contradiction", "NotMentioned"]}},
}
FIGURE = re.compile(r"\d[\d,]*(?:\.\d+)?")
OTHER_SCALE = {"thousand": "million", "million": "billion", "billion": "million"}


class Table:
    def __init__(self, verbose):
        self.counts, self.verbose = defaultdict(Counter), verbose

    def add(self, measure, outcome, wanted=None, *about):
        self.counts[measure][bool(outcome)] += 1
        if self.verbose and wanted is not None and bool(outcome) != wanted:
            print(measure, *about, sep="\n    ")

    def show(self):
        for measure, counts in self.counts.items():
            print(
                f"{measure:<88}{counts[True]:>4} of {counts.total():<4}{counts[True] / counts.total():6.1%}"
            )


@cache
def read(path):
    return read_inputs([path], warn=lambda _: None).documents[0]


def document_of(folder, row):
    """Return the row's own text, its evidence pages, or ten paragraphs with its evidence."""
    if "context" in row:
        return Document("context", row["context"])
    document = read(folder / row["document"])
    if pages := row.get("evidence_pages"):
        texts = (document.text[s.start : end] for s, end in document.section_ends() if s.page in pages)
        return Document(document.name, "".join(texts))
    if folder.name == "hotpotqa":  # The pool keeps each question's ten paragraphs together.
        paragraphs = re.split(r"(?m)^(?=## )", document.text)[1:]
        own = [i for i, each in enumerate(paragraphs) if any(text in each for text in row["evidence"])]
        middle = (own[0] + own[-1]) // 2
        nearest = sorted(range(len(paragraphs)), key=lambda i: (i not in own, abs(i - middle)))
        return Document(document.name, "".join(paragraphs[i] for i in sorted(nearest[:10])))
    return document


def checked(answer, question, document, *, has_markers=False):
    sources = Sources(Passages([document])) if has_markers else Sources.near([document], answer, question)
    return check_answer(answer, question, sources, has_markers=has_markers)


def fails(result):
    return any(check.failed for check in result.checks)


def is_evidence(citation, row):
    quote = " ".join(citation.quote.split())
    return any((text := " ".join(each.split())) in quote or quote in text for each in row["evidence"])


def with_one_digit_changed(figure, chance):
    at = chance.choice([i for i, character in enumerate(figure) if character.isdigit()])
    digit = chance.choice([each for each in ("0123456789" if at else "123456789") if each != figure[at]])
    return figure[:at] + digit + figure[at + 1 :]


def score_derivations(table, folder, rows):
    for row in rows:
        chance, document, left = random.Random(row["id"]), document_of(folder, row), row["derivation"].strip()
        value, scale = row["answer"][0], row["scale"]
        unit = "%" if scale == "percent" else f" {scale}".rstrip()
        operand = chance.choice([m for m in FIGURE.finditer(left) if m[0] not in ("100", "1", "2", "3")])
        changed = left[: operand.start()] + with_one_digit_changed(operand[0], chance) + left[operand.end() :]
        altered = {
            "a digit of the result": f"{left} = {with_one_digit_changed(value, chance)}{unit}",
            "an operand": f"{changed} = {value}{unit}",
        }
        if scale in OTHER_SCALE:
            altered["the scale"] = f"{left} = {value} {OTHER_SCALE[scale]}"
        result = checked(f"{left} = {value}{unit}", row["question"], document)
        table.add(
            "TAT-QA, labelled derivations: false alarms", fails(result), False, result.text, result.warnings
        )
        for what, answer in altered.items():
            caught = fails(checked(answer, row["question"], document))
            table.add("TAT-QA, the same with one thing altered: caught", caught)
            table.add(f"    {what}", caught, True, answer, row["id"])


def score_sources(table, name, result, row):
    table.add(f"{name}: answers with a source", result.citations, True, row["question"], result.text)
    for citation in result.citations:
        about = row["question"], result.text, citation.quote
        table.add(f"{name}: sources that are labelled evidence", is_evidence(citation, row), True, *about)
    for evidence in row["evidence"]:
        is_cited = any(is_evidence(citation, {"evidence": [evidence]}) for citation in result.citations)
        table.add(f"{name}: labelled evidence that is cited", is_cited)


def score_label(table, name, document, row, label, listed=()):
    answer, question = json.dumps({"answer": label}), STATEMENT.format(row["question"])
    typed = Typed(0, len(answer), json.dumps(LABELS), str(listed))
    result = check_answer(answer, question, Sources(Passages([document])), typed, has_markers=True)
    if label == "NotMentioned":
        table.add(f'{name}: "not mentioned" with a source', result.citations)
    elif row["evidence"]:
        score_sources(table, name, result, row)


def score_labels(table, folder, rows):
    """Check the sets' own answers, as if a model had given them with no marker."""
    if folder.name == "tatqa":
        score_derivations(table, folder, rows)
    for row in rows if folder.name == "contractnli" else ():
        score_label(table, "ContractNLI, labelled answers", document_of(folder, row), row, row["answer"][0])
    for row in rows if folder.name == "hotpotqa" else ():
        for where, document in (
            ("ten paragraphs", document_of(folder, row)),
            ("the pool", read(folder / row["document"])),
        ):
            result = checked(row["answer"][0], row["question"], document)
            score_sources(table, f"HotpotQA, labelled answers, in {where}", result, row)


def is_right(name, answer, row):
    if name in ("hotpotqa", "contractnli"):
        return normalise(row["answer"][0]) in normalise(answer)
    # The answer is the last figure, or the last result of a sum. It may be rounded, and its sign and its
    # scale's word are not scored.
    answer, wanted = re.sub(r"\[#?\d+\]", "", answer), next(figures_in(row["answer"][0])).value
    step = Decimal(10) ** min(0, wanted.normalize().as_tuple().exponent)
    last = [each for each in figures_in(answer) if not each.is_date][-1:]
    results = [figure for text in re.split("[=≈]", answer)[1:][-1:] for figure in [*figures_in(text)][:1]]
    return any(abs(each.value - wanted) <= max(step, each.step) / 2 for each in last + results)


def score_reply(table, folder, row, reply):
    name, document = folder.name, document_of(folder, row)
    if name == "contractnli":
        table.add("ContractNLI, the model: right", reply["label"] == row["answer"][0])
        score_label(table, "ContractNLI, the model", document, row, reply["label"], reply["listed"])
        return
    first = checked(reply["first"], row["question"], document, has_markers=True)
    right = is_right(name, first.text, row)
    table.add(f"{name}, the model: right", right)
    if name == "hotpotqa":
        if right:
            score_sources(table, "hotpotqa, the model's right answers", first, row)
        return
    measure = "right answers: false alarms" if right else "wrong answers: caught"
    table.add(
        f"{name}, the model's {measure}", fails(first), not right, row["answer"], first.text, first.warnings
    )
    further = (checked(each, row["question"], document, has_markers=True) for each in reply["further"])
    kept = next((each for each in further if checks_better(each, first)), first)
    table.add(f"{name}, the model: right after a further call", is_right(name, kept.text, row))


def collect(session, folder, row):
    """Return the model's own text, so that it can be checked again after the checks change."""
    replies, document = [], document_of(folder, row)

    def keep(event):
        if event.kind == "ended" and event.reply:
            replies.append(event.reply.text)

    asking = {"context": document.text, "cite": True, "strategy": "first-pass", "on_event": keep}
    if folder.name == "contractnli":
        label = session.ask(STATEMENT.format(row["question"]), schema=LABELS, **asking).output.get("answer")
        return {"label": label, "listed": re.findall(r"\d+", replies[-1])}
    result = session.ask(row["question"], **asking)
    if fails(result) and folder.name != "hotpotqa":
        numbered = Passages([Document("context", document.text)]).numbered_text
        prompts, faults = session.settings.prompts, "\n".join(result.warnings)
        prompt = f"{numbered}\n\n{row['question']}\n\n{prompts['cite_instruction']}"
        messages = [
            {"role": "user", "content": prompt},
            {"role": "assistant", "content": replies[0]},
            {"role": "user", "content": fill(prompts["search_correction"], faults=faults)},
        ]
        session.complete(messages, strategy="first-pass", on_event=keep)
    return {"first": replies[0], "further": replies[1:]}


def collect_until(deadline, session, folder, row):
    if time.monotonic() > deadline:
        return None
    try:
        return {"id": row["id"], **collect(session, folder, row)}
    except reread.ModelError as error:
        if error.kind != "truncated":
            raise
        return {"id": row["id"], "first": "", "further": [], "label": "", "listed": []}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", type=Path)
    parser.add_argument("--only", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--rows", choices=("tune", "test"), default="tune")
    parser.add_argument("--replies", type=Path, help="the file of the model's replies")
    parser.add_argument("--model", help="collect the replies that the file lacks")
    parser.add_argument("--base-url", help="the address of a server for that model")
    parser.add_argument("--max-thinking", type=int, default=160)
    parser.add_argument("--concurrency", type=int, default=1)
    parser.add_argument("--limit", type=int, help="collect replies for only the first rows of each set")
    parser.add_argument(
        "--minutes", type=float, default=float("inf"), help="start no question after this time"
    )
    parser.add_argument("--verbose", action="store_true", help="print each miss")
    flags = parser.parse_args()
    if flags.model and not flags.replies:
        parser.error("--model needs --replies")
    saved = flags.replies.read_text("utf-8").splitlines() if flags.replies and flags.replies.exists() else []
    replies = {each["id"]: each for each in map(json.loads, saved)}
    table, deadline = Table(flags.verbose), time.monotonic() + 60 * flags.minutes
    limits = {"max_thinking": flags.max_thinking, "max_output": flags.max_thinking + 400}
    session = reread.Session(flags.model, base_url=flags.base_url, **limits)
    session.models.concurrency = flags.concurrency
    with session, ThreadPoolExecutor(flags.concurrency) as pool:
        for folder in (flags.sets / name for name in flags.only):
            rows = map(json.loads, (folder / f"{flags.rows}.jsonl").read_text("utf-8").splitlines())
            rows = [row for row in rows if row.get("subset", "figure") == "figure"]
            wanted = [row for row in rows[: flags.limit] if flags.model and row["id"] not in replies]
            for reply in filter(None, pool.map(partial(collect_until, deadline, session, folder), wanted)):
                replies[reply["id"]] = reply
                with flags.replies.open("a", encoding="utf-8") as file:
                    file.write(json.dumps(reply) + "\n")
            if not flags.model:
                score_labels(table, folder, rows)
            for row in rows:
                if row["id"] in replies:
                    score_reply(table, folder, row, replies[row["id"]])
    table.show()


if __name__ == "__main__":
    main()
