"""Compare each figure and quotation of an answer with the sources.

A check shows that the words are there. It does not show that they prove the claim.
"""

import math
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from decimal import Decimal
from functools import cache, reduce
from itertools import combinations, permutations
from typing import Any, Literal

from reread.citations.arithmetic import Calculation, calculations, combined
from reread.citations.attribution import Match, Sources
from reread.citations.figures import (
    ONE,
    PERCENT,
    UNIT_NAMES,
    YEAR,
    Amount,
    Figure,
    figures_in,
    prose_of,
    source_figures,
    units_named,
)
from reread.citations.quotations import find_quotation, quotations_in
from reread.citations.terms import terms_of

Status = Literal["found", "computed", "wrong", "unsupported"]

# A rounded figure is sought only in the closest passages, since it would match others by chance.
_CLOSEST, _CLOSEST_FOR_THREE_DIGITS = 6, 20
_MOST_HOLDERS, _MOST_OPERANDS, _MOST_REMEMBERED = 200, 6, 60
_CONSTANTS = {*range(13), 24, 30, 52, 60, 100, 360, 365, Decimal("0.5"), *UNIT_NAMES}
_BEFORE_FACTOR = re.compile(r"(?:[*×/÷^·{]|\bx|times|(?:multipl|divid)\w+ [^.]{0,40}by)[ (]*$", re.IGNORECASE)
_COMPARES = re.compile(r"\b(?:from|than|since|compar|previous|prior|earlier|before|last|begin|opening)", re.I)
_FALLS = re.compile(r"decreas|declin|drop|f[ae]ll|less|lower|loss|reduc|outflow|\(\W?[\d,.]+%?\)", re.I)


@dataclass(frozen=True)
class Check:
    """A figure or a quotation of the answer, and how it compares with the sources."""

    text: str
    status: Status
    sources: tuple[int, ...] = ()  # the numbers of citations
    detail: str = ""  # the right value, or the source's unit, where code knows it
    start: int = 0  # where `text` is in the answer
    end: int = 0
    field: str | None = None  # the field of a typed answer that holds it

    @property
    def failed(self) -> bool:
        return self.status in ("wrong", "unsupported")

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"sources": list(self.sources)}


@dataclass(frozen=True)
class _Verdict:
    status: Status | Literal["given"]  # A figure from the question, or a constant, is not reported.
    amount: Amount  # with the source's unit
    passages: tuple[int, ...] = ()
    detail: str = ""

    @property
    def is_sound(self) -> bool:
        return self.status not in ("wrong", "unsupported")


class Checker:
    """Checks the sentences of one answer in turn. Later ones may use the figures of earlier ones.

    `given` is what the user said, and `source_text` is a source that is no passage.
    """

    def __init__(self, sources: Sources, answer: str, question: str, given: str, source_text: str) -> None:
        self._sources, self._texts = sources, (f"{question}\n{given}", source_text)
        self._given = {each.value for each in figures_in(self._texts[0])}
        self._supplied = [*figures_in(source_text)]
        self._units = units_named(f"{question}\n{answer}")
        stated = [*figures_in(prose_of(answer))]
        self._plain_units = {None, ONE, PERCENT, *self._units, *(each.unit for each in stated)}
        # A lone figure is given for the year that the question names.
        self._lone_years = {*YEAR.findall(question)} if len(stated) == 1 else set()
        self._known: deque[_Verdict] = deque(maxlen=_MOST_REMEMBERED)  # sound figures, and steps of sums
        self._operands: deque[_Verdict] = deque(maxlen=_MOST_OPERANDS)
        self._slips: dict[Decimal, _Verdict] = {}
        self._figures_of = cache(lambda n: source_figures(sources.passages[n], sources.passages.header(n)))

    def check(self, sentence: str, match: Match, cited: Sequence[int]) -> list[Check]:
        """Return a sentence's checks. Their sources are still the numbers of passages."""
        text, checks = prose_of(sentence), []
        for start, end in quotations_in(sentence):
            if found := find_quotation(sentence[start:end], self._sources, cited, *self._texts):
                checks.append(Check(sentence[start:end], *found, start, end))
            text = text[:start] + " " * (end - start) + text[end:]
        for figure, verdict in self._verdicts(text, match, cited).items():
            if verdict.status != "given":
                start, end = figure.start, figure.end
                detail = verdict.detail or self._unit_note(figure, verdict.amount)
                check = Check(sentence[start:end], verdict.status, verdict.passages, detail, start, end)
                checks.append(check)
        return sorted(checks, key=lambda check: check.start)

    def _verdicts(self, text: str, match: Match, cited: Sequence[int]) -> dict[Figure, _Verdict]:
        # Digits that follow a letter are part of a name, as in Q2.
        figures = [f for f in figures_in(text) if not re.match("[A-Za-z_]", text[f.start - 1 : f.start])]
        sums = [*calculations(text, figures)]
        closest = [*dict.fromkeys([*cited, *match.related[:_CLOSEST]])] if figures else []
        years = self._years(text, figures) if not sums else {}
        verdicts: dict[Figure, _Verdict] = {}
        for figure in sorted(figures, key=lambda figure: figure.is_date):
            # A year is best found in the row that holds the amount.
            first = _passages(verdicts.values()) if figure.is_date else ()
            more = match.related[:_CLOSEST_FOR_THREE_DIGITS] if figure.digits > 2 else ()
            if _is_constant(figure, text, sums):
                verdicts[figure] = _Verdict("given", figure)
            elif verdict := self._look_up(figure, match, [*first, *closest, *more], text, years.get(figure)):
                verdicts[figure] = verdict
        here = [each for f, each in verdicts.items() if each.status == "found" and not f.is_date]
        judged = {*years}  # Chance agreement with other figures must not overrule these.

        def settle(figure: Figure) -> _Verdict:
            if not ((verdict := verdicts.get(figure)) and (verdict.is_sound or figure in judged)):
                derived = self._derive(figure, here, closest)
                verdicts[figure] = derived or verdict or self._miss(figure, closest)
            return verdicts[figure]

        for index, calculation in enumerate(sums):
            for figure in calculation.operands:
                if not settle(figure).is_sound and (equal := self._known_value(calculation)):
                    verdicts[figure] = replace(equal, amount=figure)
            if (verdict := self._work_out(calculation, verdicts, text)) and (result := calculation.result):
                if verdict.status == "unsupported" and calculation.follows_another and index:
                    # In (a + b) / 2 = c / 2 = d, a slip in c makes d wrong.
                    earlier = replace(sums[index - 1], result=result, is_negative=calculation.is_negative)
                    retried = self._work_out(earlier, verdicts, text) if not sums[index - 1].result else None
                    verdict = retried if retried and retried.status == "wrong" else verdict
                if verdict.status != "unsupported" or result not in verdicts:
                    verdicts[result] = verdict
                judged.add(result)
        for figure in figures:
            if (verdict := settle(figure)).status == "wrong":
                self._slips[figure.value] = verdict
            elif verdict.status in ("found", "computed") and not figure.is_date:
                self._known.append(verdict)
                self._operands.append(verdict)
        return verdicts

    def _look_up(
        self, figure: Figure, match: Match, closest: list[int], text: str, year: str | None
    ) -> _Verdict | None:
        """Find a figure in the closest passages, or with its very digits in one that is near."""
        holders = self._sources.finder.holders(terms_of(f"{figure.value:f}")[0])
        near = [number for number in sorted(holders)[:_MOST_HOLDERS] if match.is_near(number)]
        used = [number for verdict in self._operands for number in verdict.passages]
        ranked = []
        for number in dict.fromkeys([*closest, *used, *(n for n in match.related if n in holders), *near]):
            for source in (row := self._figures_of(number)):
                is_exact = source.value == figure.value
                if not is_exact and (number not in closest or source.is_date):
                    continue
                # A table may not say which of its columns are percentages.
                is_share = figure.unit == PERCENT and is_exact and source.year and not source.is_money
                if figure.agrees_with(source, self._units) or is_share:
                    slip = _column_slip(figure, source, [each for each in row if each.year == year], text)
                    verdict = _Verdict("wrong" if slip else "found", source, (number,), slip)
                elif figure.is_misscaled(source):
                    verdict = _Verdict("wrong", source, (number,), f"the source has {source}")
                else:
                    continue
                # A source that names its unit counts for more than one that leaves it in doubt.
                is_doubtful = bool(figure.unit and not source.unit)
                ranked.append(((not is_exact, is_doubtful, not verdict.is_sound), verdict))
        if any(figure.agrees_with(each) for each in self._supplied):
            return _Verdict("found", figure)
        if ranked:
            return min(ranked, key=lambda pair: pair[0])[1]
        # A document gives its date once, and then takes it as read.
        has_dates = any(each.is_date for number in closest[:1] for each in self._figures_of(number))
        return _Verdict("given", figure) if figure.is_date and holders and not has_dates else None

    def _derive(self, figure: Figure, here: list[_Verdict], closest: list[int]) -> _Verdict | None:
        """Explain a figure by the question, by the answer's other figures, or by two cells of a row."""
        if figure.value in self._given:
            return _Verdict("given", figure)
        if figure.value in self._slips or figure.is_date:
            return self._slips.get(figure.value)
        options = [*self._known, *_combinations(here[:_MOST_OPERANDS])]
        # A figure that is given twice, as for two years, has changed by nothing.
        for first, second in combinations([*self._operands, *here[:_MOST_OPERANDS]], 2):
            if not figure.value and first.amount.value == second.amount.value:
                return _Verdict("computed", figure, _passages([first, second]))
        # The more pairs are tried, the more digits it takes to rule out chance.
        if figure.digits > 1:
            options += _combinations(self._operands)
        for number in closest[:2] if figure.digits > 2 else ():
            row = [_Verdict("found", each, (number,)) for each in self._figures_of(number) if each.year]
            options += _combinations(row[:_MOST_OPERANDS])
        for each in options:
            if figure.agrees_with(each.amount, self._units):
                return each
        for each in options if figure.digits > 2 else ():
            if figure.is_misscaled(each.amount):
                return replace(each, status="wrong", detail=f"it should be {each.amount}")
        return None

    def _known_value(self, sum_: Calculation) -> _Verdict | None:
        """Return the verdict on the expression before the equals sign, if this one only regroups it."""
        if not (sum_.follows_another and self._known and (steps := sum_.steps(lambda figure: figure))):
            return None
        is_equal = math.isclose(steps[-1].value, self._known[-1].amount.value, rel_tol=1e-5)
        return self._known[-1] if is_equal else None

    def _work_out(self, sum_: Calculation, verdicts: dict[Figure, _Verdict], text: str) -> _Verdict | None:
        """Remember a calculation's steps, and judge the result that the sentence gives for it."""
        operands = {figure: verdicts[figure] for figure in sum_.operands}
        as_written = sum_.steps(lambda figure: figure)
        steps = sum_.steps(lambda f: f if f.unit or not operands[f].is_sound else _in_unit(f, operands[f]))
        if not (steps and as_written):
            return None
        passages = _passages(operands.values())
        if is_sound := all(verdict.is_sound for verdict in operands.values()):
            self._known += (_Verdict("computed", step, passages) for step in steps)
        if not (result := sum_.result):
            return None
        # A long quotient may be cut short instead of rounded.
        step = result.step * 3 if result.step < PERCENT else result.step
        result, value = replace(result, step=step, is_date=False), steps[-1]
        has_sign = (value.value < 0) == sum_.is_negative or not result.value or bool(_FALLS.search(text))
        # A count or a price may stand in a table of millions, so the sources' units can mislead.
        if not result.is_misscaled(value) and result.agrees_with(as_written[-1], self._units):
            value = value if result.agrees_with(value, self._units) else as_written[-1]
        if result.agrees_with(value, self._units) and has_sign:
            if is_sound:
                return _Verdict("computed", value, passages)
            return _Verdict("unsupported", value, passages, "it rests on a figure that failed its check")
        if all(figure.is_date for figure in sum_.operands) and result.value > 200:  # as in "2018-2019 = 523"
            return None
        if result.unit == PERCENT and value.unit != PERCENT:
            is_fraction = abs(value.value) < 1 and all(figure.value != 100 for figure in sum_.operands)
            value = Amount(value.value * (100 if is_fraction else 1), PERCENT)
        return _Verdict("wrong", value, passages, f"the calculation gives {value}")

    def _miss(self, figure: Figure, closest: list[int]) -> _Verdict:
        """Give up on a figure, and name one that differs from it by a single slip of the pen."""
        from rapidfuzz.distance import OSA

        others = [*(each for n in closest for each in self._figures_of(n)), *(v.amount for v in self._known)]
        for other in others if figure.digits > 2 and not figure.is_date else ():
            if OSA.distance(str(Amount(figure.value)), str(Amount(abs(other.value)))) == 1:
                return _Verdict("unsupported", figure, detail=f"the nearest is {other}")
        return _Verdict("unsupported", figure)

    def _years(self, text: str, figures: Sequence[Figure]) -> dict[Figure, str]:
        """Return the year that a sentence gives each figure, if years and figures alternate."""
        amounts = [each for each in figures if not each.is_date]
        years = [y for y in YEAR.finditer(text) if not any(f.start <= y.start() < f.end for f in amounts)]
        if len(amounts) == len(self._lone_years) == 1 and not years:
            return {} if _COMPARES.search(self._texts[0]) else {amounts[0]: min(self._lone_years)}
        kinds = {each.start: "f" for each in amounts} | {each.start(): "y" for each in years}
        order = "".join(kinds[start] for start in sorted(kinds))
        if not re.fullmatch("(?:fy)+|(?:yf)+", order) or (len(years) == 1 and _COMPARES.search(text)):
            return {}
        return {figure: year[0] for figure, year in zip(amounts, years, strict=True)}

    def _unit_note(self, figure: Figure, amount: Amount) -> str:
        """Name the source's unit, if neither the answer nor the question does."""
        if figure.unit or figure.is_date or amount.unit in self._plain_units:
            return ""
        return f"the source's unit makes it {amount}" if figure.agrees_with(Amount(amount.value)) else ""


def _is_constant(figure: Figure, text: str, sums: Sequence[Calculation]) -> bool:
    """Whether a figure belongs to a formula, as 100 does to a percentage and 2 to an average."""
    if figure.is_money or figure.value not in _CONSTANTS or (figure.unit and figure.value != 100):
        return False
    is_factor = _BEFORE_FACTOR.search(text, max(0, figure.start - 60), figure.start)
    is_factor = is_factor or re.match(r"(?: [a-z]+)? ?[*×x] ?[\d$€£(]", text[figure.end : figure.end + 20])
    is_whole = figure.value in (0, 1, 100) and any(figure in each.operands and each.result for each in sums)
    return bool(is_factor or is_whole or figure.value == 365)


def _column_slip(figure: Figure, source: Figure, that_year: list[Figure], sentence: str) -> str:
    """Say so if a figure stands under another year, or another heading, than its sentence names."""
    said = {*terms_of(sentence)}

    def words(cell: Figure) -> set[str]:
        return {*terms_of(re.sub(r"\d", "", cell.heading))}

    named = [each for each in that_year if words(each) - words(source) and words(each) <= said]
    if named and not (words(source) - words(named[0])) & said and words(source) - words(named[0]):
        right, under, wanted = named, source.heading, named[0].heading
    else:
        right = sorted(that_year, key=lambda each: words(each) != words(source))
        under, wanted = source.year, that_year[0].year if that_year else ""
    if not (source.year and right) or any(map(figure.agrees_with, right)):
        return ""
    return f"the source has it under {under}, and {right[0]} under {wanted}"


def _in_unit(figure: Figure, verdict: _Verdict) -> Amount:
    """Return the figure with its source's unit, unless the answer has already converted it."""
    is_copied = figure.agrees_with(Amount(verdict.amount.value))
    return Amount(figure.value, verdict.amount.unit if is_copied else None)


def _combinations(verdicts: Iterable[_Verdict]) -> Iterator[_Verdict]:
    """Yield the difference, sum, mean, ratio and change of each pair, and the sum and mean of all."""
    distinct = [*{verdict.amount.value: verdict for verdict in verdicts if verdict.amount.value}.values()]
    for group in [*permutations(distinct, 2), *([distinct] if len(distinct) > 2 else [])]:
        first, second, *rest = amounts = [verdict.amount for verdict in group]
        try:
            total = reduce(lambda a, b: combined(a, "+", b), amounts)
            results = [total, combined(total, "/", Amount(Decimal(len(group))))]
            if not rest:
                ratio = (
                    first.value
                    * (first.unit or second.unit or 1)
                    / second.value
                    / (second.unit or first.unit or 1)
                )
                results += [combined(first, "-", second), Amount(ratio, ONE), Amount(ratio - 1, ONE)]
        except ArithmeticError:
            continue
        yield from (_Verdict("computed", result, _passages(group)) for result in results)


def _passages(verdicts: Iterable[_Verdict]) -> tuple[int, ...]:
    return tuple(dict.fromkeys(number for verdict in verdicts for number in verdict.passages))
