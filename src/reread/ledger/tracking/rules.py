"""Turn the model's reading of one statement into a rule that reads every statement of that shape."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from reread.errors import InputError
from reread.ledger import values
from reread.ledger.tracking.names import Names, text_of
from reread.ledger.tracking.replies import parse_listed
from reread.ledger.updates import Update
from reread.selection.line_shapes import NEGATION

# A token is a hash, a date, a number, a Chinese character, a word or a sign.
_TOKENS = (
    r"(?=\d*[a-f])[\da-f]{7,}(?:-[\da-f]+)*\b|\d+(?:[-:/]\d+)+|\d+(?:[.,]\d+)*"
    r"|[\u3040-\u9fff]|[^\W\u3040-\u9fff]+(?:[-.@]\w+)*|\S"
)
_TOKEN, _CSV_TOKEN = re.compile(f"({_TOKENS})"), re.compile(_TOKENS.replace("[.,]", "[.]"))
_CSV_COMMA = re.compile(r",[^\s\d]|[^\s\d],\d")
_NUMBER = re.compile(r"\d+(?:[-:/.,]\d+)*")
_WORD = rf"(?!(?i:{NEGATION.pattern}) |{_NUMBER.pattern} )\w\S*"
UNDONE = re.compile(
    r"(?i:cancel|void|revers|revert|revok|undo|abort|fail|error|reject|refus|declin|denied|invalid|skip"
    r"|ignor|pending|draft|duplicate|rollback)"
)
_CASES = (str, str.lower, str.title)


def tokens_of(text: str) -> list[str]:
    return (_CSV_TOKEN if _CSV_COMMA.search(text) else _TOKEN).findall(text)


def joined(tokens: Sequence[str]) -> str:
    """Return the text that a rule's pattern is matched against."""
    return " ".join(tokens) + " "


class _Word(NamedTuple):
    """A part of a name, taken from a place in the statement."""

    at: int
    case: Callable[[str], str]


class _Amount(NamedTuple):
    """A number, taken from a place in the statement."""

    at: int
    point: str
    is_negated: bool = False

    def read(self, tokens: Sequence[str]) -> values.Number | None:
        digits = tokens[self.at].replace("," if self.point == "." else ".", "").replace(",", ".")
        if len(digits) > values.MAX_DIGITS or not re.fullmatch(r"\d+(\.\d+)?", digits):
            return None
        return (Decimal if "." in digits else int)("-" * self.is_negated + digits)


def amounts_in(tokens: Sequence[str]) -> list[values.Number]:
    """Return every number that the tokens can be read as, with either sign as the decimal point."""
    readings = (_Amount(at, point).read(tokens) for at in range(len(tokens)) for point in ".,")
    return [number for number in readings if number is not None]


class Rule:
    """A statement's fixed words, and the places from which its updates take their keys and values."""

    def __init__(
        self, text: str, updates: Sequence[Update], free: Mapping[int, Collection[str]], names: Names
    ) -> None:
        """`free` has the places that vary too much to tell shapes apart, each with its words that do."""
        self._names, self._example = names, tokens_of(text)
        self._used: set[str] = set()
        # A key or an amount that is not in the statement may have come from its context.
        self.is_self_contained = True
        self._forms = [
            {field: value if field == "op" else self._form(value) for field, value in update.fields().items()}
            for update in updates
        ]
        self._sets_to_key = [self._is_key(update) for update in updates]
        self._named = [
            at for at, token in enumerate(self._example) if token in names and token not in self._used
        ]
        parts = [self._part(at, free.get(at)) for at in range(len(self._example))]
        # With nothing fixed but its last stop, a rule would take any line of its length for an update.
        is_vague = not any(
            part == re.escape(token) for part, token in zip(parts, self._example[:-1], strict=False)
        )
        self.pattern = re.compile(re.escape(joined(self._example)) if is_vague else joined(parts))

    def apply(self, line: str) -> list[Update] | None:
        """Return the updates of a joined statement, or None if the model must read it."""
        if not self.pattern.fullmatch(line):
            return None
        tokens = line.split()
        try:
            updates = [parse_listed({k: _filled(v, tokens) for k, v in form.items()}) for form in self._forms]
        except InputError:
            return None
        fits = (
            all(tokens[at] in self._names for at in self._named)
            and all(map(self._names.is_plain, updates))
            and [*map(self._is_key, updates)] == self._sets_to_key
        )
        return updates if fits else None

    def _is_key(self, update: Update) -> bool:
        """Whether a value is also a key. `x = y` need not mean what `x = red` does."""
        return text_of(update) in self._names.keys

    def _form(self, value: Any) -> Any:
        """Return a field of an update, with places in the statement for what it took from there."""
        if isinstance(value, str):
            return tuple(self._word(piece) for piece in _TOKEN.split(value) if piece)
        if values.is_number(value):
            for at, token in enumerate(self._example):
                for amount in (_Amount(at, ".", value < 0), _Amount(at, ",", value < 0)):
                    if amount.read(self._example) == value:
                        self._used.add(token)
                        return amount
            self.is_self_contained = False
        return value

    def _word(self, piece: str) -> _Word | str:
        if piece[0].isalnum():
            for case in _CASES:
                for at, token in enumerate(self._example):
                    if case(token) == piece:
                        self._used.add(token)
                        return _Word(at, case)
            self.is_self_contained = False
        return piece

    def _part(self, at: int, odd_words: Collection[str] | None) -> str:
        """Return the pattern for one place. It has `odd_words` only if it is free."""
        token = self._example[at]
        is_number = _NUMBER.fullmatch(token)
        if token in self._used:
            if (first := self._example.index(token)) < at:
                return f"(?P=p{first})"
            # 1.200 may be a thousand where 1.25 is not, so three digits after a sign make another shape.
            digits = re.sub(r"(?<=[.,])\d{3}\b|(\d+)", _digits, re.escape(token))
            return f"(?P<p{at}>{digits if is_number else _WORD})"
        if at in self._named:
            return r"\w\S*"
        if odd_words is not None:
            odd = "|".join([UNDONE.pattern, *(f"{re.escape(word)} " for word in sorted(odd_words))])
            usual = _NUMBER.pattern if is_number else f"(?!{odd}){_WORD}"
            if re.match(usual, f"{token} "):
                return usual
        return re.escape(token) if token.isdigit() else re.sub(r"\d+", r"\\d+", re.escape(token))


def _digits(found: re.Match[str]) -> str:
    return r"(?!(?<=[.,])\d{3}\b)\d+" if found[1] else r"\d{3}"


def _filled(form: Any, tokens: Sequence[str]) -> Any:
    if isinstance(form, _Amount):
        if (number := form.read(tokens)) is None:
            raise InputError("The amount is not a number.")
        return number
    if isinstance(form, tuple):
        return "".join(each if isinstance(each, str) else each.case(tokens[each.at]) for each in form)
    return form
