"""Write a cell's number as its Excel format shows it. Dates and times are always in ISO order.

A date's own format is not followed, because 01/02/24 means different days in different countries.
"""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache
from math import isfinite
from operator import eq, ge, gt, le, lt, ne

Formatter = Callable[[float], str]

# A file names these formats by number only. The currency of 5 to 8 depends on the reader's country.
BUILT_IN = {1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%", 11: "0.00E+00", 12: "# ?/?"}
BUILT_IN |= {13: "# ??/??", 22: "yyyy-mm-dd hh:mm", 45: "mm:ss", 46: "[h]:mm:ss", 47: "mm:ss.0", 48: "0.0E+0"}
BUILT_IN |= dict.fromkeys((5, 6, 37, 38, 41, 42), "#,##0") | dict.fromkeys((7, 8, 39, 40, 43, 44), "#,##0.00")
BUILT_IN |= dict.fromkeys((*range(14, 18), *range(27, 32), 36, *range(50, 59), *range(71, 75)), "yyyy-mm-dd")
BUILT_IN |= dict.fromkeys((*range(18, 22), *range(32, 36), 75, 76), "hh:mm")

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|General|[Ee][+-][0#]+|.', re.I | re.S)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?[\d.]+)\]")
_COMPARISONS = {"<=": le, ">=": ge, "<>": ne, "<": lt, ">": gt, "=": eq}
_DIGITS = ("0", "#", "?")
_EXACT = Context(prec=700, rounding=ROUND_HALF_UP)


def general(value: float) -> str:
    if 1e15 <= abs(value) < 1e16 and value % 1 == 0:  # such as a card or an order number
        return str(int(value))
    return f"{value:.15g}"  # Spreadsheets show at most 15 digits, which hides binary rounding.


def with_stored_digits(shown: str, value: float) -> str:
    """Add the stored number where a format has rounded digits away, as in `0.00 [stored: 0.004]`."""
    if general(value).lstrip("-") in shown.replace(",", "") or not (value and re.search(r"\d", shown)):
        return shown
    exact = Decimal(general(value)).scaleb(2 * ("%" in shown)).normalize()
    stored_digits, shown_digits = "".join(map(str, exact.as_tuple().digits)), re.sub(r"\D", "", shown)
    fraction = re.search(r"\d/(\d+)$", shown)
    if stored_digits in shown_digits or (fraction and exact * int(fraction[1]) % 1 == 0):
        return shown
    if len(stored_digits) > 12 and value % 1 and abs(value) < 1e9:  # the endless tail of a division
        if len(shown_digits.lstrip("0")) >= 3:
            return shown
        exact = Context(prec=6).normalize(exact)
    return f"{shown} [stored: {general(float(exact))}{'%' * ('%' in shown)}]"


def stored_text(shown: str, value: float) -> str:
    """Return a formatted amount as it is stored, in its unit. Dates, times and ids give an empty string."""
    if shown == general(value) or re.search(r"\d-\d|\d:\d\d|^0\d", shown.partition(" [")[0]):
        return ""
    if "%" in shown:
        return f"{general(value * 100)}%"
    return "".join(re.findall("[$€£¥₹₩₽]", shown)[:1]) + general(value)


@lru_cache(maxsize=1024)
def number_format(code: str, epoch_1904: bool = False) -> Formatter:
    """The function that writes numbers in the format `code`."""
    if code.lower() in ("", "general", "@") or len(code) > 255:
        return general
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    sections = [tokens for tokens in sections[:3] if "@" not in tokens] or [[]]
    clocks = [_time_writer(tokens, epoch_1904) for tokens in sections]
    writers = [clock or _number_writer(tokens) for clock, tokens in zip(clocks, sections, strict=True)]
    conditions = [next(filter(None, map(_CONDITION.fullmatch, tokens)), None) for tokens in sections]

    def write(value: float) -> str:
        if not isfinite(value):
            return general(value)
        if any(conditions):
            applies = (not test or _COMPARISONS[test[1]](value, float(test[2])) for test in conditions)
            index = next((index for index, found in enumerate(applies) if found), 0)
        else:
            index = 1 if value < 0 and len(writers) > 1 else 2 if value == 0 and len(writers) > 2 else 0
        text = writers[index](abs(value)).strip() or general(abs(value))
        # A format may show a negative number only by its colour, which text does not have.
        shows_sign = (
            index > 0 and re.search(r"[-−(▲▼△]|[^\W\d]{2}", text) and text != writers[0](-value).strip()
        )
        text = f"-{text}" if value < 0 and not shows_sign else text
        return text if clocks[index] else with_stored_digits(text, value)

    return write


def _time_writer(tokens: list[str], epoch_1904: bool) -> Formatter | None:
    """The writer for a section that shows a date, a time or a duration."""
    letters = {token.lower() for token in tokens}
    if any(re.fullmatch(r"\[(h+|m+|s+)\]", token) for token in letters):
        return _duration
    unquoted = "".join(token for token in tokens if len(token) == 1)
    if "#" in letters or re.match(r"[$( -]*[0?]", unquoted):
        return None  # The letters of a format such as 0.00 USD are a unit, and not parts of a date.
    has_time = bool(letters & {"h", "s"})
    # e and g are the year and the name of an era, b is a Buddhist year, and aaa is a day of the week.
    if letters & {*"ydegb"} or "aaa" in unquoted or ("m" in letters and not has_time):
        return lambda value: _date(value, epoch_1904, has_time)
    if has_time:
        return lambda value: _duration(value) if value < 366 else _date(value, epoch_1904, True)
    return None


def _number_writer(tokens: list[str]) -> Formatter:
    places = [
        at for at, token in enumerate(tokens) if token in _DIGITS or re.match(r"(?i)general|e[+-]", token)
    ]
    if not places:
        return lambda _: "".join(map(_literal, tokens))
    start, end = places[0], places[-1] + 1
    start -= tokens[start - 1 : start] == ["."]
    end += bool(re.match(r"/[1-9]", "".join(tokens[end:])))  # a fixed denominator, as in # ?/8
    while end < len(tokens) and (tokens[end] in (",", ".") or tokens[end].isdigit()):
        end += 1
    before, after = ("".join(map(_literal, part)) for part in (tokens[:start], tokens[end:]))
    digits = _digits_writer(tokens[start:end], 100 ** tokens.count("%"))
    # Accounting formats show zero as a dash before some blank places.
    shown = (" " if token[0] == "*" else _literal(token) for token in tokens if token != "?")
    blank = " ".join("".join(shown).split())
    has_blank_zero = {*tokens[start:end]} == {"?"}
    return lambda value: blank if has_blank_zero and not value else before.lstrip() + digits(value) + after


def _digits_writer(tokens: list[str], factor: int) -> Formatter:
    pattern = "".join(token for token in tokens if token[0] not in '"\\_*[')  # A literal "." is no point.
    if "general" in pattern.lower():
        return general
    if fraction := re.search(r"[?#0]/([?#]+|[1-9]\d*)", pattern):
        return lambda value: _fraction(value, fraction[1])
    whole, _, rest = pattern.partition(".")
    decimals = sum(map(re.split("[Ee]", rest)[0].count, _DIGITS))
    if re.search("[Ee][+-]", pattern):
        return lambda value: f"{value:.{decimals}E}"
    # Each comma that follows the last digit, or stands before the point, divides by a thousand.
    thousands = sum(map(len, re.findall(r",+(?=\.|$)", pattern)))
    scale, step = Decimal(factor).scaleb(-3 * thousands), Decimal(1).scaleb(-decimals)
    mask = [token for token in tokens[: tokens.index(".") if "." in tokens else None] if token != ","]
    has_literals = any(token not in _DIGITS for token in mask)
    grouped, width, required = "," in whole.rstrip(","), mask.count("0"), rest.count("0")

    def write(value: float) -> str:
        rounded = (Decimal(general(value)) * scale).quantize(step, context=_EXACT)
        integer, _, tail = f"{rounded:f}".partition(".")
        tail = tail.rstrip("0").ljust(required, "0")
        if has_literals:
            integer = _fill(mask, integer)
        else:
            integer = f"{int(integer):,}" if grouped else integer.zfill(width)
        return f"{integer}.{tail}" if tail else integer

    return write


def _fill(mask: list[str], digits: str) -> str:
    """Put digits into a mask such as 000-00-0000, from the right."""
    text = ""
    for token in reversed(mask):
        if token in _DIGITS:
            text, digits = (digits[-1:] or "0" * (token == "0")) + text, digits[:-1]
        else:
            text = _literal(token) + text
    return digits + text


def _fraction(value: float, denominator: str) -> str:
    if denominator.isdigit():
        exact = Fraction(round(value * int(denominator)), int(denominator))
    else:
        exact = Fraction(value).limit_denominator(10 ** len(denominator) - 1)
    whole, part = divmod(exact, 1)
    return f"{whole} {part}" if whole and part else str(exact)


def _literal(token: str) -> str:
    if token[0] == "[":  # Only a currency, as in [$€-407], shows. Colours and conditions do not.
        return token[2:-1].partition("-")[0] if token[1] == "$" else ""
    if len(token) > 1:
        return {'"': token[1:-1], "\\": token[1:], "_": " "}.get(token[0], "")
    return token


def _date(value: float, epoch_1904: bool, has_time: bool) -> str:
    if value >= 2_957_000:  # after the year 9999
        return general(value)
    # Excel counts a 29 February 1900 that never was.
    epoch = datetime(1904, 1, 1) if epoch_1904 else datetime(1899, 12, 31 if value < 60 else 30)
    moment = epoch + timedelta(seconds=round(value * 86400))
    return moment.isoformat(" ").removesuffix(":00") if has_time else moment.date().isoformat()


def _duration(value: float) -> str:
    minutes, milliseconds = divmod(round(value * 86_400_000), 60_000)
    seconds = f":{milliseconds / 1000:06.3f}".removesuffix(".000")
    return f"{minutes // 60:02}:{minutes % 60:02}{seconds}"
