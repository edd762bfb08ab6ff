"""Choose how to read a column of text as numbers, dates or times. Each reading is an SQL expression."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MISSING = r"(?i)[-–—?.]+|n/?a|<?none>?|null|nan|nil"
_LEAST_SHARE = 0.6  # of a column's values, for it to have a type
_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD"
_SPACES = " \u00a0\u202f"
_AMOUNT = re.compile(
    rf"[-−–+(]?({_CURRENCY})?[ (−-]*[.,]?\d[\d.,'’{_SPACES}]*(?:[eE][-+]?\d+)?"
    rf"({_CURRENCY}|%|[^\W\d][\w/²³]{{0,7}}(?<!\d))?[)-]?"
)
_CLOCK = (
    r"(?i)(?:^|[ T,]+|(\d{4}):)(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?)"
    r" ?(?:Z|UTC|GMT)?(?:([+-])(\d\d):?(\d\d)?)?"
)
_DATES = ["%d %b %y", "%d %b %Y", "%b %d %Y", "%Y %b %d"]
_NARROW = "0123456789.,-+/:%()$"
_WIDE = "".join(chr(ord(each) + 0xFEE0) for each in _NARROW)  # as a Chinese or Japanese keyboard types them
# `trim` is slow, so `cleaned` spares it the values that it cannot change.
MACROS = rf"""
CREATE TEMP MACRO narrow(v) AS CASE WHEN regexp_full_match(v, '[{_WIDE}0-9.,/: 年月日-]+')
    THEN translate(v, '{_WIDE}', '{_NARROW}') ELSE v END;
CREATE TEMP MACRO cleaned(v) AS CASE WHEN v LIKE ' %' OR v LIKE '% ' OR strlen(v) > length(v)
    THEN nullif(narrow(trim(nfc_normalize(v))), '') WHEN v != '' THEN v END;
CREATE TEMP MACRO clock(v) AS CASE WHEN v ILIKE '%m'
    THEN try_strptime(replace(v, ' ', ''), ['%I:%M%p', '%I:%M:%S%p'])::TIME
    WHEN regexp_full_match(v, '\d\d?:\d\d(:\d\d([.,]\d+)?)?') THEN try_cast(replace(v, ',', '.') AS TIME) END;
CREATE TEMP MACRO zone_minutes(v) AS try_cast(regexp_extract(v, '{_CLOCK}', 3) || '1' AS INT) * (
    60 * try_cast(regexp_extract(v, '{_CLOCK}', 4) AS INT) + ('0' || regexp_extract(v, '{_CLOCK}', 5))::INT);
CREATE TEMP MACRO date_words(v) AS trim(regexp_replace(regexp_replace(
    lower(regexp_replace(v, '{_CLOCK}', '\1 ')),
    '\b(?:mon|tue|wed|thu|fri|sat|sun|of)[a-z]*|(\d)(?:st|nd|rd|th)|([a-z]{{3}})[a-z]*', '\1\2', 'g'),
    '[\s,./年月日-]+', ' ', 'g'));
CREATE TEMP MACRO moment(v, formats, zone) AS CASE
    WHEN regexp_full_match(v, '\d{{4}}-\d\d-\d\d([ T][\d:.]+)?') THEN try_cast(v AS TIMESTAMP)
    WHEN regexp_matches(v, '\d{{4}}|/\d\d\b|[a-z]{{2}}|^\d\d\D\d\d\D\d\d') THEN
        try_strptime(date_words(v), formats)::DATE
        + CASE WHEN contains(v, ':') THEN clock(regexp_extract(v, '{_CLOCK}', 2)) ELSE TIME '00:00' END
        + to_minutes(coalesce(zone - CASE WHEN v ILIKE '%z' THEN 0 ELSE zone_minutes(v) END, 0)) END;
"""


@dataclass(frozen=True)
class Reading:
    type: str = "TEXT"
    sql: str = "CASE WHEN v NOT IN ('-', '–', '—') THEN v END"  # of the value `v`; NULL if it cannot be read
    unit: str = ""
    doubt: str = ""  # what the user must know if a query uses the column
    rival: str = ""  # the SQL of another reading, which suits the sample as well and gives other values

    @property
    def is_number(self) -> bool:
        return self.type.startswith(("BIGINT", "DECIMAL", "DOUBLE"))


@dataclass
class Column:
    name: str
    reading: Reading
    values: list[str] = field(default_factory=list)  # the commonest of a text; else the least and the most
    unread: "Column | None" = None  # the column that keeps the values which the reading does not suit
    count: int = 0  # of its values

    @property
    def sql(self) -> str:
        return f'"{self.name}"'

    def applied(self, expression: str) -> str:
        """Return an SQL expression with this column in the place of `v`."""
        return re.sub(r"('[^']*')|\bv\b", lambda found: found[1] or self.sql, expression)


def decimal_mark(samples: Iterable[Sequence[str]]) -> str:
    """Return the decimal mark that a table's columns show, or else an empty string."""
    values = [value for each in samples for value in each[:50]]
    found = (re.fullmatch(r"\D?[\d.,]*\d([.,])\d\d?\W*", v) for v in values)
    marks = {each[1] for each in found if each and each[0].count(each[1]) == 1}
    marks |= {"." for v in values if re.search(r"[$£] ?\(?\d+,\d{3}", v)}
    return marks.pop() if len(marks) == 1 else ""


def literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "") + "'"


def choose_reading(db: "DuckDBPyConnection", name: str, sample: Sequence[str], point: str) -> Reading:
    """Return the reading that suits the most values. `point` is the table's decimal mark, if known."""
    values = [value for value in sample if not re.fullmatch(MISSING, value)]
    if not values:  # Any value that the sample missed will count as unread, and join the next sample.
        return Reading("BIGINT", "NULL::BIGINT")
    figures = [value for value in values if re.search(r"\d", value)]
    if len(figures) < _LEAST_SHARE * len(values) or any(
        re.fullmatch(r"0\d+|\d{19,}", each) for each in figures
    ):
        return Reading()
    amounts = [found for found in map(_AMOUNT.fullmatch, figures) if found]
    units = Counter((found[1] or "") + (found[2] or "") for found in amounts)
    if len(named := sorted(filter(None, units))) > 1 and len(amounts) >= _LEAST_SHARE * len(values):
        return Reading(
            doubt=f"has several units or endings, such as {named[0]} and {named[1]}, so it was read as text"
        )
    readings = [*_times(name, figures, day_first=point == ",")]
    if amounts:
        unit = "".join(named) if re.fullmatch(_CURRENCY, "".join(named)) else units.most_common(1)[0][0]
        readings += (_number(figures, unit, each) for each in (",." if point == "," else ".,"))
    if not readings:
        return Reading()
    listed = f"(SELECT unnest(from_json({literal(json.dumps(values))}, '[\"TEXT\"]')) AS v)"
    rows = db.sql(f"SELECT {', '.join(each.sql for each in readings)} FROM {listed}").fetchall()
    results = [*zip(readings, zip(*rows, strict=True), strict=True)]
    best, read = min(results, key=lambda result: result[1].count(None))
    if len(read) - read.count(None) < _LEAST_SHARE * len(values):
        return Reading()
    for rival, other in results:
        is_rival = rival.is_number == best.is_number and not (point and best.is_number)
        if is_rival and other != read and other.count(None) == read.count(None):
            text, value = next((v, a) for v, a, b in zip(values, read, other, strict=True) if a != b)
            return replace(best, doubt=f"is ambiguous: {text} was read as {value}", rival=rival.sql)
    return best


def _number(figures: Sequence[str], unit: str, point: str) -> Reading:
    """Read amounts in one unit, with `point` before their decimals. A currency's sign may be left out."""
    group, mark = "[," if point == "." else "[.", re.escape(point)
    decimals = max(len("".join(re.findall(rf"{mark}(\d+)\D*$", each))) for each in figures)
    is_float = decimals > 8 or any(re.search(r"\d[eE][-+]?\d|\d{11}\D\d", each) for each in figures)
    kind = "DOUBLE" if is_float else f"DECIMAL(18, {decimals})" if decimals else "BIGINT"
    # A cast would round any further decimals away, so a value that has them is not read.
    fraction = rf"(?:{mark}\d{{0,{99 if is_float else decimals}}})?"
    whole = rf"(?:[1-9]\d{{0,2}}(?:{group}'’{_SPACES}]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}|[1-9]\d*|0|)"
    sign = rf"[{_SPACES}]?{re.escape(unit)}[{_SPACES}]?"
    before, after = (f"(?:{sign})?",) * 2 if not unit or re.fullmatch(_CURRENCY, unit) else ("", sign)
    padded = rf"|0\d+{mark}\d{{1,{decimals}}}" if decimals else ""  # Without decimals, it would be an id.
    amount = f"(?:{whole}{fraction}{padded})"
    written = rf"[-−–+]?{before}[-−]?{amount}{after}-?|{before}\({before}{amount}(?:\){after}|{after}\))"
    plain = rf"-?(?:0|[1-9]\d*){fraction}" + r"(?:[eE][-+]?\d+)?" * is_float if before else "0"
    cast = f"try_cast(replace({{}}, ',', '.') AS {kind})"
    digits = cast.format(f"regexp_replace(v, '[^0-9{point}]', '', 'g')")
    return Reading(
        kind,
        f"CASE WHEN regexp_full_match(v, {literal(plain)}) THEN {cast.format('v')} "
        f"WHEN regexp_full_match(v, {literal(written)}) "
        f"THEN CASE WHEN regexp_matches(v, '[-−–(]') THEN -{digits} ELSE {digits} END END",
        unit,
    )


def _times(name: str, figures: Sequence[str], day_first: bool) -> Iterator[Reading]:
    if any(":" in each for each in figures):
        yield Reading("TIME", "clock(v)")
    if re.search(r"(?:^|_)(?:ts|time|timestamp|at)$", name):
        seconds = r"CASE WHEN regexp_full_match(v, '1\d{9}(\.\d+|\d{3})?') THEN left(v || '.', 10) || '.'"
        fraction = "|| replace(v[11:], '.', '') END"
        yield Reading("TIMESTAMP", f"epoch_ms((({seconds} {fraction})::DOUBLE * 1000)::BIGINT)", "UTC")
    if re.search(r"(?:^|_)(?:date|day)$", name):  # A spreadsheet counts days from 1900.
        days = r"CASE WHEN regexp_full_match(v, '[34]\d{4}') THEN v::BIGINT - 25569 END"
        yield Reading("DATE", f"epoch_ms({days} * 86400000)::DATE")
    dated = [
        each for each in figures if re.search(r"\d\D+\d+\D+\d|[^\W\d]{3}.*\d\D+\d|\d\W+\w{3,}\W+\d", each)
    ]
    clocks = [found for each in dated if (found := re.search(_CLOCK, each))]
    # Times in several zones are all given in the first one, so that they can be compared.
    sign, hours, minutes = clocks[0].groups("")[2:] if clocks else ("", "", "")
    zone = f"{sign}({int(hours or 0) * 60 + int(minutes or 0)})"
    has_dots = bool(dated and re.match(r"\d+\.", dated[0]))
    for order in ["%d %m"] * (day_first or has_dots) + ["%m %d", "%d %m"] * (not has_dots) if dated else ():
        moment = f"moment(v, {[f'{order} %y', f'{order} %Y', '%Y %m %d', *_DATES]}, {zone})"
        if clocks:
            yield Reading("TIMESTAMP", moment, sign and f"UTC{sign}{hours}:{minutes or '00'}")
        else:
            yield Reading("DATE", f"CASE WHEN NOT contains(v, ':') THEN {moment}::DATE END")
