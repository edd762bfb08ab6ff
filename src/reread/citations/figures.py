"""Read the figures in an answer or a source, with their units, and compare two of them."""

import csv
import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

from reread.citations.markers import CODE, REFERENCE, blank_footnotes
from reread.documents.passages import Passage

ONE, PERCENT, THOUSAND = Decimal(1), Decimal("0.01"), Decimal(1000)
UNIT_NAMES = {THOUSAND**power: name for power, name in enumerate(["thousand", "million", "billion"], 1)}
_POWERS = {
    r"%|％|per ?cent(?:age points?)?": -2,
    "百万|百萬|millions?|millionen|millones|mio|mn|mm?": 6,
    "千万": 7,
    "thousands?|tsd|k|千|000s?": 3,
    "万亿|兆|trillions?|tn": 12,
    "万|萬": 4,
    "lakhs?": 5,
    "crores?": 7,
    "亿|億": 8,
    "billions?|milliard(?:s|en)?|mrd|bn|b": 9,
}
_UNIT = "|".join(_POWERS).replace("|000s?", "")
_FIGURE = re.compile(
    r"(?P<money>(?:US|[AC])?[$€£¥₹] ?|\b(?:USD|EUR|GBP|RMB|CHF) ?)?"
    r"(?P<digits>\d{1,3}(?:(?:,\d\d)*(?:[,’'\u00a0\u202f]\d{3}|\{,\}\d{3})+(?:\.\d+)?"
    r"|(?:[. ]\d{3})+,\d\d?|(?:\.\d{3}){2,})(?!\d)"
    r"|(?<![\d,\[(])\d+,\d\d?(?![\d,])|\d+(?:\.\d+)?|(?<![\w.])\.\d+)"
    # Without a currency, a letter after a number is more often a name or a measure, as in 3M and 5 mm.
    rf"(?:(?:\)(?= ?(?:%|[mb]illion)))?\s{{0,8}}(?(money)|(?!(?:mm?|k|b)\b))(?P<unit>{_UNIT})(?![a-z]))?",
    re.IGNORECASE,
)
_NAMED_UNIT = re.compile(
    r"(?:\bin ?|\(|\| |of |(?:[$€£¥]|USD|EUR|RMB)['’ ]{0,2})(thousands?|[mb]illions?)\b"
    r"|(?:[$€£¥]|USD|EUR|RMB)['’ ]?(m|mn|bn|k|000s?)\b|(?<!\d)['’(](000)s?\b|(?<!\d)(百万|千|万|亿|億)[元円]",
    re.IGNORECASE,
)
_SMALL_WORDS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety"""
_WORD_VALUES = dict(zip(_SMALL_WORDS.split(), [*range(20), *range(20, 100, 10)], strict=True))
_WORD_VALUES |= {"hundred": 100, "first": 1, "second": 2, "third": 3, "fifth": 5}
_WORD = "|".join(sorted(_WORD_VALUES, key=len, reverse=True))
_SPELLED = re.compile(rf"\b(?:{_WORD})(?:(?:[- ]| and )(?:{_WORD}))*\b|[一二两三四五六七八九十百]+", re.I)
_MONTH = r"(?:Jan|Feb|Ma[ry]|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec)(?:r?uary|ch|il|e|y|ust|t|\w*ber)?"
_DAY = re.compile(rf"{_MONTH}\.? \d\d?\b|\b\d\d?(?:st|nd|rd|th)?(?: of)? {_MONTH}\b")
_FOREIGN_THOUSANDS = re.compile(r"(?<=\d)[. ](?=\d{3}\b)")
YEAR = re.compile(r"(?<![\d,.$€£])(?:19|20)\d\d(?![\d%]|[,.]\d)")
# These numbers state no amount: code, addresses, list numbers, references, times, versions, dates in digits.
_NO_FIGURES = re.compile(
    rf"{CODE}|{REFERENCE}|https?://\S+|[#＃]\d+|\d+ decimal|\b\d+0s\b|\(\d\)(?= [a-z])"
    r"|\b\d{4}-\d\d-\d\d|\b\d\d?/\d\d?/\d{4}|\b\d\d?(?::\d\d)+|(?<![\d.])\d+\.\d\d?(?:\.\d+)+"
    r"|(?<=\b\d{4})[-–/]\d\d\b(?![,.]\d)|(?<=[a-z_])\[\d\d?\]"
    r"|(?<![\w.,$€£])\d\d?-?(?-i:[A-Z])\b|\*\*|\\(?:left|right|[\[\](),;!]|(?=[$%]))",
    re.IGNORECASE,
)
_LATEX_TEXT = re.compile(r"(\\(?:text\w*|math\w+|boxed)\{)((?:[^{}]|\{,\})*)\}")
_HEDGE = re.compile(r"(?:about|approx\w*|roughly|around|nearly|almost|over|than|some|[~≈约約]) *$", re.I)
_UNIT_REACH = 3000


@dataclass(frozen=True)
class Amount:
    value: Decimal
    unit: Decimal | None = None  # such as 1000 or 0.01; None if nothing says

    def __str__(self) -> str:
        places = 4 if abs(self.value) < 10 else 2
        digits = f"{self.value:,.{places}f}".rstrip("0").rstrip(".")
        if self.unit == PERCENT:
            return f"{digits}%"
        if self.unit in (None, ONE):
            return digits
        name = UNIT_NAMES.get(self.unit or ONE)
        return f"{digits} {name}" if name else str(Amount(self.value * (self.unit or 1)))


@dataclass(frozen=True)
class Figure(Amount):
    """An amount as a text gives it, without its sign."""

    start: int = 0
    end: int = 0
    step: Decimal = ONE  # the place of its last digit, to which it may be rounded
    is_money: bool = False
    is_date: bool = False  # a year, or a day of a month
    year: str = ""  # the year that heads its column
    heading: str = ""  # all of that column's heading

    @property
    def digits(self) -> int:
        return len(str(int(self.value / self.step)))

    def agrees_with(self, amount: Amount, named_units: Collection[Decimal] = ()) -> bool:
        """Whether this is the amount, rounded or in another unit. A text may name its unit elsewhere."""
        if self.unit and amount.unit:
            factors = [amount.unit / self.unit]
        elif self.unit:
            factors = [ONE, 1 / self.unit, *([] if self.unit == PERCENT else [1 / THOUSAND, THOUSAND**-2])]
        else:
            units = [amount.unit] if amount.unit else [ONE, *UNIT_NAMES]
            factors = [ONE, units[0], *(unit / named for unit in units for named in named_units)]
        return any(self._is_rounded(abs(amount.value) * factor) for factor in factors)

    def is_misscaled(self, amount: Amount) -> bool:
        """Whether this has the amount's digits, but thousands for millions or the like."""
        if not (amount.unit and (self.unit or self.is_money)) or PERCENT in (self.unit, amount.unit):
            return False
        powers = range(-3, 4) if self.digits > 1 else [0]
        return any(self._is_rounded(abs(amount.value) * THOUSAND**power) for power in powers)

    def _is_rounded(self, value: Decimal) -> bool:
        may_round = self.value and (self.digits > 1 or self.unit) and not self.is_date
        return value == self.value or bool(may_round and abs(value - self.value) <= self.step / 2)


def prose_of(sentence: str) -> str:
    """Blank out the markup and the numbers that state no amount. Offsets stay as they are."""
    sentence = _LATEX_TEXT.sub(lambda match: f"{' ' * len(match[1])}{match[2]} ", sentence)
    return _NO_FIGURES.sub(lambda match: " " * len(match[0]), blank_footnotes(sentence))


def figures_in(text: str) -> Iterator[Figure]:
    for match in _FIGURE.finditer(text):
        start, end = match.span()
        if len(digits := match["digits"]) > 28:
            continue
        if re.search(r",\d\d?$|\.\d{3}\.", digits):  # A comma marks the decimals, as in 1.234,56.
            digits = digits.replace(".", "").replace(",", ".")
        value = Decimal(re.sub(r"[^\d.]", "", digits))
        step = Decimal(10) ** int(value.as_tuple().exponent)
        if _HEDGE.search(text, max(0, start - 20), start) and step == 1:
            step = Decimal(10) ** int(value.normalize().as_tuple().exponent)
        is_plain = match[0].isdigit()
        is_day = value <= 31 and _DAY.search(text, max(0, start - 11), end + 16)
        is_date = is_plain and bool(is_day or YEAR.fullmatch(digits))
        yield Figure(value, _unit(match["unit"]), start, end, step, bool(match["money"]), is_date)


def units_named(text: str) -> set[Decimal]:
    """Return the units that a text names for its figures, as in "(in millions)" or "$'000"."""
    return {unit for match in _NAMED_UNIT.finditer(text) if (unit := _unit(match[match.lastindex or 0]))}


def source_figures(passage: Passage, header: str) -> list[Figure]:
    """Return a passage's figures, with the unit and the year that its table gives each."""
    quote, is_delimited = passage.quote, passage.document.section(passage.start).kind == "rows"
    figures = [*(each for each in figures_in(header) if each.is_date), *_spelled(quote)]
    cells = _cells(quote, is_delimited)
    headings = [row for line in header.splitlines() if len(row := _cells(line, is_delimited)) == len(cells)]
    is_sentence = len(cells) == 1 and bool(re.search(r"[^\W\d]{2}.*[.。]", quote))
    units = units_named(cells[0]) or units_named(header) or _units_around(passage)
    for index, cell in enumerate(cells):
        heading = " ".join(row[index] for row in headings) if len(cells) > 1 else ""
        own = {PERCENT} if index and re.search("%|(?i:percent)", heading + cells[0]) else units_named(heading)
        # Figures in a sentence mean what they say, but a bare row leaves its unit in doubt.
        unit, *others = own or units or [ONE if is_sentence else None]
        # A fiscal year that ends in January or February may go by the name of either year.
        years = set() if re.search(r"(?i)\b(?:jan|feb)|\d[-–/]\d", heading) else {*YEAR.findall(heading)}
        # 1.200 and 1 200 are a thousand and two hundred in much of Europe.
        for figure in dict.fromkeys([*figures_in(cell), *figures_in(_FOREIGN_THOUSANDS.sub(",", cell))]):
            is_excepted = "except" in header.lower() and (figure.step == PERCENT or "share" in quote.lower())
            is_in_doubt = others or is_excepted or (figure.is_money and unit == PERCENT)
            given = figure.unit or (None if is_in_doubt else unit)
            year = min(years) if len(years) == 1 else ""
            figures.append(replace(figure, unit=given, year=year, heading=" ".join(heading.split())))
    return figures


def _unit(word: str | None) -> Decimal | None:
    powers = (power for words, power in _POWERS.items() if word and re.fullmatch(words, word, re.IGNORECASE))
    return next((Decimal(10) ** power for power in powers), None)


def _cells(row: str, is_delimited: bool) -> list[str]:
    if row.startswith("|"):
        return row.removeprefix("|").removesuffix("|").split("|")
    if not is_delimited:
        return [row]
    return next(csv.reader([" ".join(row.splitlines())], delimiter=max(",;\t", key=row.count))) or [row]


def _units_around(passage: Passage) -> set[Decimal]:
    """Return the units that the text above a passage names, or else the notes below its table."""
    text, section = passage.document.text, passage.document.section(passage.start)
    above = text[max(section.start, passage.start - _UNIT_REACH) : passage.end]
    below = text[passage.start : passage.start + _UNIT_REACH]
    # What stands above another table, or between this one and the next, belongs to that one.
    above = re.split(r"\|\s*\n(?=[^|])", above.rstrip())[-1]
    if not passage.quote.startswith("|"):
        # A sentence under "in thousands" may or may not follow that rule.
        units = units_named(above)
        return units | {ONE} if units and passage.quote.endswith((".", "。")) else units
    notes = re.split(r"\|\s*\n(?=[^|])", below, maxsplit=1)[1:]
    return units_named(above) or (units_named(notes[0]) if notes and "\n|" not in notes[0] else set())


def _spelled(text: str) -> Iterator[Figure]:
    """Yield the numbers that are written in English words or in Chinese characters."""
    for match in _SPELLED.finditer(text):
        total = last = 0
        for part in re.findall(rf"{_WORD}|[^ -~]", match[0].lower().replace("两", "二")):
            value = _WORD_VALUES[part] if part.isascii() else int(unicodedata.numeric(part, 0))
            multiplies = part in ("hundred", "十", "百")
            total, last = (total + (last or 1) * value - last, 0) if multiplies else (total + value, value)
        unit = re.compile(rf" ?({_UNIT})(?![a-z])", re.IGNORECASE).match(text, match.end())
        yield Figure(Decimal(total), _unit(unit[1]) if unit else None)
