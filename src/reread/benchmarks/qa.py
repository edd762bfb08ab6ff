"""The user's own questions about their own documents, scored by comparing words or by a model as judge."""

import json
import pickle
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from reread.benchmarks.base import Benchmark, Example, Score, Selection, example_id, select
from reread.benchmarks.evidence import is_in
from reread.benchmarks.figures import has_figure, is_same_figure
from reread.documents import Document, join_documents, read_documents
from reread.documents.questions import Question, read_question_rows
from reread.documents.read_context import Warn
from reread.errors import InputError, ModelError
from reread.method.problem import Problem, Turn
from reread.method.voting import normalise
from reread.models.call import call, why_no_answer
from reread.models.messages import text_of
from reread.models.protocol import Failed, Model, Request
from reread.prompts import Prompts, fill
from reread.support.amounts import counted

Words = tuple[str, ...]

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul join their words, so each character is compared alone.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3007\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0003ffff"
)
_WORD = re.compile(
    rf"""(?:(?P<before>[$€£¥]) [ ]?)?
           (?P<number> (?:(?<!\d)-)? \.?\d+ (?:[.:/]\d+)* )
           (?:[ ]? (?P<after>[%$€£¥]) (?!-?\.?\d))?
       | [{_UNSPACED}]
       | [^\W{_UNSPACED}] [^\s=<>{_UNSPACED}]*""",
    re.VERBOSE,
)
_UNIT_WORDS = {
    "%": "percent|per cent",
    "$": "dollars?|usd",
    "€": "euros?|eur",
    "£": "pounds?|gbp",
    "¥": "yen|jpy",
}
_HAN_NUMERALS = frozenset("〇零一二两三四五六七八九十百千万亿")
_LABEL = re.compile(r"(?:final answer|最终答案|最終答案|^[ \t*_#]*(?:answer|答案))[ \t*_]*[:：]", re.I | re.M)
_NUB_QUESTIONS = "probs.txt"
_LISTED_AT_MOST = 25
ATTEMPTS = 3


class Qa(Benchmark):
    name = "qa"
    metrics = ("contains", "em")
    main_metric = "contains"
    filters = ("document",)

    def __init__(self) -> None:
        self.extra_metrics = {"number": number_score}

    def load(self, selection: Selection, prompts: Prompts, warn: Warn) -> Iterator[Example]:
        [path], warn = self.files(self.checked(selection)), cache(warn)
        _refuse_blank_references(read_question_rows(path, warn))
        with tempfile.TemporaryFile() as spool:
            contexts = _Contexts(path.parent, selection.document, spool, warn)

            def example(row: Question) -> Example:
                subset = row.subset or "all"
                if selection.subsets and subset not in selection.subsets:  # Its documents need not be read.
                    return Example("", subset, Problem("", row.text), "")
                names, documents, context, digest = contexts.of(row)
                turns = () if selection.ignores_history else row.history
                earlier = tuple(Turn(asked, said or "…") for asked, said in turns)  # No message may be blank.
                return Example(
                    example_id(row.id or "qa", digest, row.text, *chain(*turns)),
                    subset,
                    Problem(
                        context,
                        row.text,
                        closing=prompts["qa_format"],
                        preamble="qa_preamble",
                        earlier=earlier,
                    ),
                    row.answers[0] if len(row.answers) == 1 else row.answers,
                    {"document": ", ".join(names), "from": row.where.rpartition(", ")[2], "id": row.id},
                    documents,
                    (*row.evidence, *row.evidence_pages),
                )

            chosen = select(lambda: read_question_rows(path, warn), example, selection, warn)
            yield from _with_found_evidence(chosen, warn)

    def files(self, selection: Selection) -> list[Path]:
        """The file of questions. A folder is taken to be a season of NUB-1M."""
        if (path := selection.data) is None:
            raise InputError("qa needs `data`: a file of your questions and their answers, such as a CSV.")
        if path.is_dir() and not (path / _NUB_QUESTIONS).is_file():
            raise InputError(f"The folder {path} has no {_NUB_QUESTIONS}. Give `data` the file of questions.")
        if not (path.is_dir() or path.is_file()):
            raise InputError(f"There is no file {path}. Check `data`.")
        return [path / _NUB_QUESTIONS if path.is_dir() else path]

    def score_example(self, answer: str, example: Example) -> Score:
        return self.score(answer, example.gold, text_of({"content": example.problem.question}))

    def score(self, answer: str | None, gold: str | Sequence[str], question: str = "") -> Score:
        """The final answer is scored. Leniently, the reference may be anywhere, or be any one line."""
        if answer is None or (final := self.answer_key(answer)) is None:
            return self.make_score(None, None, None)
        references = [words(text) for text in ([gold] if isinstance(gold, str) else gold)]
        asked = words(question)
        # A question with "or", or with every reference, offers a choice, which the answer has to repeat.
        if "or" in asked or all(contains(asked, each) for each in references):
            asked = ()
        whole, lines = words(answer), (*answer.splitlines(), *final_answer(answer).splitlines())
        return self.make_score(
            answer,
            (
                any(contains(_without_echo(final, each, asked), each) for each in references),
                any(_same(final, each) for each in references),
            ),
            (
                any(contains(whole, reference) for reference in references),
                any(_same(words(line), reference) for line in lines for reference in references),
            ),
        )

    def answer_key(self, answer: str | None) -> Words | None:
        return words(final_answer(answer or "")) or None

    def answer_in(self, reply: str) -> str:
        return final_answer(reply)


def number_score(reply: str, references: Sequence[str]) -> float:
    """Accept a figure within 1% of a reference. A reference that is no figure must be contained instead."""
    final = stated = final_answer(reply)
    if not _LABEL.search(reply):  # The result then comes after the working.
        stated = next(filter(has_figure, reversed(re.split(r"\n|(?<=[^A-Z]{3}[.!?]) ", final))), "")
    verdicts = ((each, is_same_figure(stated, each)) for each in references)
    return float(
        any(contains(words(final), words(each)) if same is None else same for each, same in verdicts)
    )


def final_answer(reply: str) -> str:
    """What follows the last `Final Answer:`, or the whole reply if nothing does."""
    return _LABEL.split(reply)[-1].strip("* \t\r\n") or reply.strip()


def words(text: str) -> Words:
    """Split the normalised text. A number is one word, with any unit after a space: 3.5, 10:30, `5 %`."""
    # In 是-3 the dash is a sign, though no space says so.
    text = re.sub(rf"(?<=[{_UNSPACED}])(?=[-−－]\d)", " ", text)
    text = normalise(re.sub(r"(?<!\w)[-−]([$€£¥])", r"\1-", text))
    for sign, names in _UNIT_WORDS.items():
        text = re.sub(rf"(?<=\d) ?(?:{names})\b|\b(?:{names}) ?(?=\d)", sign, text)
    return tuple(
        [*map(_word, _WORD.finditer(text))] or "".join(text.split())
    )  # an answer may be a symbol alone


def _word(match: re.Match[str]) -> str:
    if not match["number"]:
        return match[0]
    number = re.sub(r"^(-?\d*\.\d*[1-9])0+$|^(-?\d+)\.0+$", r"\1\2", match["number"])
    return f"{number} {match['before'] or match['after'] or ''}".rstrip()


def _same(ours: Words, theirs: Words) -> bool:
    """Whether the words are equal. A number's unit may be left out, but not changed: 5% is 5, and not $5."""
    pairs = zip(ours, theirs, strict=False)
    return len(ours) == len(theirs) and all(a in b.split()[:1] or b in (a, *a.split()[:1]) for a, b in pairs)


def contains(answer: Words, reference: Words) -> bool:
    """Whether the reference occurs whole. 三 is not in 十三 or 三十, as 3 is not in 13."""
    size, is_number = len(reference), _HAN_NUMERALS.issuperset(reference)
    padded = ("", *answer, "")
    return any(
        _same(padded[start : start + size], reference)
        and not (word in _HAN_NUMERALS and padded[start - 1] in _HAN_NUMERALS)
        and not (is_number and padded[start + size] in _HAN_NUMERALS)
        for start, word in enumerate(answer, 1)
        if word[:1] == reference[0][:1]
    )


def _without_echo(answer: Words, alias: Words, question: Words) -> Words:
    """Blank the alias wherever the answer has it beside the same words as the question does.

    Otherwise "I cannot say who is in Batman Returns" would have the alias Batman.
    """
    size, kept = len(alias), [*answer]
    for at in (at for at in range(len(question)) if question[at : at + size] == alias):
        phrase = question[at : at + size + 1] if at + size < len(question) else question[max(0, at - 2) :]
        for start in range(len(answer)):
            if answer[start : start + len(phrase)] == phrase:
                kept[start : start + len(phrase)] = [""] * len(phrase)
    return tuple(kept)


class _Contexts:
    """Build each row's context. Each document is read once, and kept in a temporary file to save memory."""

    def __init__(self, folder: Path, shared: Path | None, spool: BinaryIO, warn: Warn) -> None:
        self._folder, self._shared, self._spool, self._warn = folder, shared, spool, warn
        self._starts: dict[str, int] = {}
        self._joined = lru_cache(maxsize=8)(self._join)

    def of(self, row: Question) -> tuple[Sequence[str], Sequence[Document], str, str]:
        """Return the paths that the row names, their documents, its context, and the context's hash."""
        if self._shared:
            if row.documents or row.context:
                self._warn("`document` replaces the documents and contexts that the rows have.")
            names: tuple[str, ...] = (self._shared.name,)
            return names, *self._joined(names)
        names = tuple(dict.fromkeys(Path(name.replace("\\", "/")).as_posix() for name in row.documents))
        if names and row.context:
            raise InputError(f"{row.where}: there is both a document and a context. Keep one of them.")
        if row.context:
            return (), [Document("context", row.context)], row.context + "\n\n", example_id("", row.context)
        if not names:
            raise InputError(
                f"{row.where}: there is no text to ask about. The columns are: {', '.join(row.columns)}. "
                "Give `document`, or fill in a column named document (a path) or context (the text). "
                "A file of Question: and Answer: blocks may have its text beside it as novel.txt."
            )
        try:
            return names, *self._joined(names)
        except (InputError, RuntimeError) as error:  # `expanduser` raises the second for an unknown user.
            raise InputError(
                f"{row.where}: {error} A document is a path, relative to the file of questions. "
                "Text goes under context, and `document` gives one document to all the rows."
            ) from error

    def _join(self, names: tuple[str, ...]) -> tuple[Sequence[Document], str, str]:
        documents = [document for name in names for document in self._documents(name)]
        text = join_documents(documents)
        return documents, text + "\n\n", example_id("", text)

    def _documents(self, name: str) -> list[Document]:
        if name not in self._starts:
            path = (self._shared or self._folder / Path(name).expanduser()).absolute()
            named = [
                # The model sees the row's name for the document, so moving the folder changes no prompt.
                replace(document, name=name if path.is_file() else f"{name}/{document.name}")
                for document in read_documents([path], self._warn)
            ]
            self._starts[name] = self._spool.seek(0, 2)
            pickle.dump(named, self._spool)
        self._spool.seek(self._starts[name])
        documents: list[Document] = pickle.load(self._spool)  # Only this process can reach the file.
        return documents


def _with_found_evidence(examples: Iterable[Example], warn: Warn) -> Iterator[Example]:
    """Keep each example's quotations if its documents hold them all, or else its pages."""
    lost = []
    for example in examples:
        kinds = ([piece for piece in example.evidence if isinstance(piece, kind)] for kind in (str, int))
        found = next((each for each in kinds if each and all(is_in(p, example.documents) for p in each)), [])
        if example.evidence and not found:
            lost.append(example.facets["from"])
        yield replace(example, evidence=tuple(found))
    if lost:
        rows = f"{counted(len(lost), 'row')}, first at {lost[0]}"
        warn(f"The evidence is not in the documents of {rows}. It is not measured there.")


def _refuse_blank_references(rows: Iterable[Question]) -> None:
    if blank := [row for row in rows if not row.answers]:
        listed = [f"  {row.where}: {f'{row.id} {row.text}'.strip()[:100]}" for row in blank[:_LISTED_AT_MOST]]
        if len(blank) > _LISTED_AT_MOST:
            listed.append(f"  and {len(blank) - _LISTED_AT_MOST} more")
        raise InputError(
            f"These questions have a blank reference answer. The columns are: {', '.join(blank[0].columns)}. "
            "Fill in a column named answer, or remove the questions:\n" + "\n".join(listed)
        )


@dataclass(frozen=True)
class Judgement:
    correct: bool | None  # None is a judge failure, and `reason` then says what went wrong
    reason: str
    error: ModelError | None = None  # set when the call itself failed; a transient one is worth a retry


def with_earlier_turns(problem: Problem, prompts: Prompts) -> str:
    """Return the question for a reader that takes no conversation, such as the judge."""
    question = text_of({"content": problem.question})
    turns = "\n".join(f"user: {each.question}\nassistant: {each.answer}" for each in problem.earlier)
    return fill(prompts["qa_history"], turns=turns, question=question) if turns else question


def judge_request(example: Example, answer: str, prompts: Prompts) -> Request:
    """The case is sent as JSON, so that an answer cannot pass for the reference or for an instruction."""
    case = {
        "question": with_earlier_turns(example.problem, prompts),
        "reference": example.gold,
        "answer": final_answer(answer),
    }
    return Request(
        [
            {"role": "system", "content": prompts["judge_system"]},
            {"role": "user", "content": json.dumps(case, ensure_ascii=False, indent=1)},
        ]
    )


async def judge(model: Model, example: Example, answer: str, prompts: Prompts) -> Judgement:
    """The caller decides whether the error of a failed call stops the run."""
    request, trouble = judge_request(example, answer, prompts), ""
    for sample in range(ATTEMPTS):
        # Each attempt has its own sample number, or the journal would replay the unreadable reply.
        [outcome] = await call(model, replace(request, samples=(sample,)))
        if isinstance(outcome, Failed):
            return Judgement(None, f"The judge's call failed: {outcome.error}", outcome.error)
        if outcome.answer and (verdict := _read_verdict(outcome.answer)):
            return verdict
        trouble = str(why_no_answer(outcome, model.profile) or f"It said: {outcome.text.strip()[:200]}")
    return Judgement(None, f"The judge gave no readable verdict in {ATTEMPTS} attempts. {trouble}")


def _read_verdict(reply: str) -> Judgement | None:
    """The JSON object with a Boolean `correct`, amid any prose. Objects that disagree are no verdict."""
    verdicts, decoder = [], json.JSONDecoder(strict=False)
    for opening in re.finditer(r'\{\s*"', reply):
        with suppress(ValueError, RecursionError):
            found = decoder.raw_decode(reply, opening.start())[0]
            if isinstance(found.get("correct"), bool):
                verdicts.append(Judgement(found["correct"], str(found.get("reason") or "")))
    return verdicts[-1] if len({verdict.correct for verdict in verdicts}) == 1 else None


BENCHMARK = Qa()
