"""Parse and check the updates that a model lists, and tie each to the offset of its quotation."""

import re
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from operator import itemgetter
from typing import Any

from reread.documents.quotes import find_quote
from reread.documents.splitting import statement_spans
from reread.errors import InputError
from reread.ledger import values
from reread.ledger.tracking.chunk_result import ChunkResult, Found, Source
from reread.ledger.tracking.chunks import CONTEXT_CHARS, Span
from reread.ledger.updates import OPERANDS, Update, normal_op, parse_update

_REPLY_START = re.compile(r'\{\s*"(?:updates|wrong)"')
_STATEMENT_NUMBER = re.compile(r"\[#\d+\] ?")
_STATEMENT_OF = re.compile(r'"at": ?"?#?(\d{1,9})')
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")

Refusal = tuple[str, str]  # what the model listed, and why it was not accepted


def parse_reply(reply: str) -> tuple[list[Any], list[Any]] | None:
    """Return the `updates` and `wrong` lists of the reply's last JSON object that has the right form."""
    for found in _json_values(reply):
        found = {"updates": found} if isinstance(found, list) else found
        if isinstance(found, dict) and found.keys() & {"updates", "wrong"}:
            updates, wrong = found.get("updates") or [], found.get("wrong") or []
            if isinstance(updates, list) and isinstance(wrong, list):
                return updates, wrong
    return None


def _json_values(reply: str) -> Iterator[Any]:
    """Prose or a code fence may surround the JSON."""
    yield values.from_text(reply.strip().removeprefix("```json").strip("`"))
    for match in reversed([*_REPLY_START.finditer(reply)]):
        with suppress(ValueError):
            yield values.json_at(reply, match.start())[0]


class CheckedUpdates:
    """Sorts listed updates into `found`, which are valid and quoted from the chunk, and `refused`."""

    def __init__(self, listed: list[Any], source: Source, chunk: ChunkResult) -> None:
        self.found: list[Found] = []
        self._source, self._chunk = source, chunk
        self._statements = dict(enumerate(statement_spans(source.text, chunk.start, chunk.end), 1))
        self._taken: defaultdict[Update, list[Span]] = defaultdict(list)
        self._occurrences: dict[str, list[Span]] = {}
        refused = []
        for item in listed:
            try:
                self._locate(_parse_listed(item), item.get("quote"), item.get("at"))
            except InputError as error:
                refused.append((values.to_json(item, ascii_only=False)[:300], str(error)))
        self.found.sort(key=lambda found: found.offset)
        self.refused = tuple(dict.fromkeys(refused))

    def unmended(self, refused: Iterable[Refusal]) -> Iterator[Refusal]:
        """Yield an earlier pass's refusals, but for those that a newly found update takes the place of.

        That update has the refused one's key, or else its statement. Each mends one refusal.
        """
        old = set(self._chunk.found)
        new = [each for each in self.found if each not in old]
        for item, reason in refused:
            at = _STATEMENT_OF.search(item)
            start, end = self._statements.get(int(at[1]) if at else 0, (0, 0))
            same_key = [each for each in new if values.to_json(each.update.key, ascii_only=False) in item]
            if mending := [each for each in (*same_key, *new) if start <= each.offset < end] or same_key:
                new.remove(mending[0])
            else:
                yield item, reason

    def _locate(self, update: Update, quote: object, at: object) -> None:
        """Locate the quotation, skipping matches that identical updates use."""
        if not isinstance(quote, str) or not _STATEMENT_NUMBER.sub("", quote).strip():
            raise InputError("It has no quote.")
        if not (spans := self._find(quote) or self._find(_STATEMENT_NUMBER.sub("", quote))):
            raise InputError("Its quote is not in the passage.")
        number = values.from_text(at.lstrip("#")) if isinstance(at, str) else at
        statement = self._statements.get(number) if type(number) is int else None
        if not (choices := _overlapping(spans, statement) if statement else []):
            # The statement's number is wrong, so take the next occurrence that lies in this chunk.
            previous = self.found[-1].offset if self.found else 0
            choices = _overlapping(spans, (self._chunk.start, self._chunk.end))
            choices.sort(key=lambda span: span[0] < previous)
        for start, end in choices:
            if not _overlapping(self._taken[update], (start, end)):
                insort(self._taken[update], (start, end))
                self.found.append(
                    Found(start, self._source.line(start), self._source.text[start:end], update)
                )
                return

    def _find(self, quote: str) -> list[Span]:
        if quote not in self._occurrences:
            start, end = max(0, self._chunk.start - CONTEXT_CHARS), self._chunk.end + CONTEXT_CHARS
            self._occurrences[quote] = find_quote(quote, self._source.text, start, end)
        return self._occurrences[quote]


def _parse_listed(item: Any) -> Update:
    if not isinstance(item, Mapping):
        raise InputError("An update must be an object.")
    if normal_op(item.get("op")) == "subtract":  # Small models choose a verb more reliably than a sign.
        if (amount := values.number(item.get("value"), "The amount to subtract")) < 0:
            raise InputError("The amount to subtract must not be negative.")
        item = {**item, "op": "add", "value": -amount if isinstance(amount, int) else amount.copy_negate()}
    wanted = ("op", "key", *OPERANDS.get(normal_op(item.get("op")), ()))
    fields = {name: item[name] for name in wanted if name in item}
    for name in ("key", "from_key"):
        if type(fields.get(name)) in (str, int):
            fields[name] = " ".join(str(fields[name]).split())
    # The text "12" becomes a number so that it can be added to, but "007" stays a name.
    if isinstance(text := fields.get("value"), str) and _PLAIN_NUMBER.fullmatch(text):
        fields["value"] = values.from_text(text)
    return parse_update(fields)


def _overlapping(spans: list[Span], target: Span) -> list[Span]:
    """Return the spans that begin in `target`, then any that runs into it. `spans` must be sorted."""
    first = bisect_right(spans, target[0], key=itemgetter(1))
    found = spans[first : bisect_left(spans, (target[1],), first)]
    return [*found[1:], found[0]] if found and found[0][0] < target[0] else found
