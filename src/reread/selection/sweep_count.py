"""Count things that prose tells of. A sweep's model writes a record for each, and code checks and counts."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from reread.citations.sources import Citation
from reread.method.problem import Problem
from reread.models.messages import text_of
from reread.models.planned import PlannedPass
from reread.models.protocol import Request
from reread.models.schemas import schema_fields
from reread.selection.query.schema import stems
from reread.selection.sweep_prompts import SweepPrompts
from reread.support.json_text import loads

_OCCASIONS = r"(?:times|occasions|occurrences|mentions)\b"
_COUNTS = re.compile(
    rf"(?i)\b(?:how many|number of) (?:(?:different|distinct|separate|unique) (\w+)|({_OCCASIONS})"
    r"|(\w+)(?=.* (?:mention|(?:are|were) (?:described|named|cited|quoted)\b)))"
)
_FIGURE = r"\b(?:\d[\d,]*|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|\w{3,5}ty)"
_FILLERS = stems("how many number the did does are was were has have there times different distinct unique")
# Without a verdict of its own to give, a small model lists every item that is like the ones asked for.
_FIELDS = {"quote": "string", "name": "string", "counts": "boolean"}
_RECORD = {
    "type": "object",
    "properties": {name: {"type": kind} for name, kind in _FIELDS.items()},
    "required": [*_FIELDS],
    "additionalProperties": False,
}
_SCHEMA = _RECORD | {"properties": {"items": {"type": "array", "items": _RECORD}}, "required": ["items"]}
_YES = (True, "true", "yes")
_LEAST_QUOTED = 0.8  # of a quotation's words, which must be in its passage or next to it


class Record(NamedTuple):
    passage: int  # 0 if no passage has the words that the model quoted
    name: str  # empty if the text does not have it


def counts_items(problem: Problem) -> bool:
    """Whether a question asks to count things one by one, and not for a figure that the text may state."""
    question = text_of({"content": problem.question})
    if re.search(r"(?i)(?:^\W*|[.?!] |please )count\b", question):
        return True
    if not (found := _COUNTS.search(question)):
        return False
    noun = "(?:times|occasions|meetings)" if found[2] else found[1] or found[3]
    subject = stems(question) - stems(found[0]) - _FILLERS
    documents = problem.passages.documents if problem.passages else ()
    for text in [each.text for each in documents] or [text_of({"content": problem.context})]:
        for each in re.finditer(rf" {noun}\b", text):
            before, after = text[max(0, each.start() - 100) : each.start()], text[each.end() :][:100]
            has_figure = re.search(rf"(?i){_FIGURE}(?: \w+)?$", before)
            if has_figure and 2 * len(subject & stems(before + after)) >= len(subject):
                return False
    return True


class CountPrompts(SweepPrompts):
    def segment_request(self, segment: Iterable[int], state: str = "", *, narrow: bool = False) -> Request:
        prompt = {"role": "user", "content": self._fill("sweep_count", segment=self._render(segment))}
        fields = schema_fields(self.reader, _SCHEMA, "items")
        return replace(super().segment_request(()), messages=[prompt], fields=fields)

    def passes(self, *, full: bool) -> list[PlannedPass]:
        return super().passes(full=full)[:1]

    def counted_problem(self, count: str, notes: str) -> Problem:
        context = self._fill("sweep_counted", count=count, notes=notes)
        return replace(self._cited, context=context, history=(), passages=None, cite=None)

    def records(self, reply: str, segment: Sequence[int]) -> list[Record] | None:
        """Return the records that count, each with the passage that it quotes. None means no list."""
        try:
            items = loads(reply[reply.index("{") : reply.rindex("}") + 1])["items"]
            told = [(str(each["name"] or ""), each["quote"]) for each in items if each["counts"] in _YES]
            quoted = [(name, {*_words(re.sub(r"\[#\d+\]", "", quote))}) for name, quote in told]
        except (ValueError, LookupError, TypeError):
            return None
        texts = {number: {*_words(self.passages[number].quote)} for number in segment}
        records: list[Record] = []
        for name, quote in quoted:
            # A sentence may stand in the text twice, so each repeat takes the next one.
            taken = {each.passage for each in records if each.name == name}
            _, _, number = min((-len(quote & words), n in taken, n) for n, words in texts.items())
            beside = (words for n, words in texts.items() if abs(n - number) <= 1)
            is_there = quote and len(quote & set().union(*beside)) >= _LEAST_QUOTED * len(quote)
            is_named = _words(name) and {*_words(name)} <= set().union(*texts.values())
            records.append(Record(number if is_there else 0, name if is_named else ""))
        return records

    def tally(self, records: Collection[Record]) -> tuple[int, str, list[Citation]]:
        """Return the number of different items, a list of them, and the passage that first tells of each."""
        confirmed = sorted((each for each in records if each.passage), key=lambda each: each.passage)
        fuller = defaultdict[tuple[str, ...], list[tuple[str, ...]]](list)
        for name in {_words(each.name) for each in confirmed}:
            for start in range(1, len(name)):
                fuller[name[start:]].append(name)
        counts_occasions = re.search(rf"(?i)\b{_OCCASIONS}", self._question)
        items: dict[object, Record] = {}
        for record in confirmed:
            # "Vell" is "Captain Vell", unless another name ends that way too.
            same = fuller[name := _words(record.name)]
            name = same[0] if len(same) == 1 else name
            items.setdefault(record.passage if counts_occasions or not name else name, record)
        numbers = {each: n for n, each in enumerate(dict.fromkeys(r.passage for r in items.values()), 1)}
        lines = (
            f"- {' '.join([*each.name.split(), ''])}[{numbers[each.passage]}]" for each in items.values()
        )
        cited = [Citation.of(n, self.passages[at], self.passages.header(at)) for at, n in numbers.items()]
        return len(items), "\n".join(lines), cited


def _words(text: str) -> tuple[str, ...]:
    words = tuple(re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+", text.casefold()))
    return words[1:] if words[1:] and words[0] in ("the", "a", "an") else words
