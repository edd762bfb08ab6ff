"""Find the calculations that a sentence states, and work them out. No text is ever run as code."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

from reread.citations.figures import ONE, PERCENT, Amount, Figure

_MOST_TOKENS = 120
_LARGEST = Decimal(10) ** 24
_SYMBOLS = {
    r"=|≈|\\approx|\bequals\b": "=",
    r"\+|\bplus\b": "+",
    r"[-−–]|\bminus\b": "-",
    r"[*×·]|\bx\b|\\times|\\cdot|\btimes\b|\bmultiplied by\b|(?<=% )of\b": "*",
    r"[/÷]|\\div|\bdivided by\b": "/",
    r"\^": "**",
    r"[(\[]": "(",
    r"[)\]]": ")",
    r"\}\s*\{": ")/(",
    r"(?:\\[dt]?frac)?\{": "((",
    r"\}": "))",
}
# A label in brackets, as in "1,577 (capex)", is no part of the calculation.
_TOKEN = re.compile(rf"\([^\W\d][^()=]*\)|\s+|[$€£¥]|{'|'.join(f'({each})' for each in _SYMBOLS)}|(\w+|.)")
_NOUN = re.compile(r"(?: (?!x |of |plus|minus|times|equals)[a-z]+){1,2}(?= [-+*×/÷=])")
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}

Token = Figure | str


@dataclass(frozen=True)
class Calculation:
    tree: ast.expr  # Its names are indexes into `operands`.
    operands: Sequence[Figure]
    result: Figure | None  # what the sentence says that it equals
    is_negative: bool  # whether that result has a minus sign
    follows_another: bool  # It stands after an equals sign.

    def steps(self, amount_of: Callable[[Figure], Amount]) -> list[Amount]:
        """Return the result of each operation, the whole last. If one has no result, return none."""
        steps = []

        def value(node: ast.expr) -> Amount:
            match node:
                case ast.Name(name):
                    return amount_of(self.operands[int(name[1:])])
                case ast.UnaryOp(ast.USub(), operand):
                    steps.append(Amount(-(inner := value(operand)).value, inner.unit))
                case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                    steps.append(combined(value(left), _OPERATORS[type(operator)], value(right)))
                case _:
                    raise ArithmeticError
            return steps[-1]

        try:
            value(self.tree)
        except ArithmeticError:
            return []
        return steps


def combined(left: Amount, operator: str, right: Amount) -> Amount:
    """Apply an operator to two amounts, and work out the unit. Raise `ArithmeticError` past the bounds."""
    a, b, unit = left.value, right.value, left.unit or right.unit
    if operator in "+-":
        if left.unit and right.unit:
            unit = min(left.unit, right.unit)
            a, b = a * left.unit / unit, b * right.unit / unit
        elif unit == PERCENT and (b if left.unit else a) == 1:  # as in 1 + 5%
            a, b, unit = a * (left.unit or 1), b * (right.unit or 1), None
        value = a + b if operator == "+" else a - b
    elif operator == "**":
        value, unit = (a * (left.unit or 1)) ** b, None
    elif operator == "*" and 100 in (a, b):
        is_percent = b == 100 and left.unit == PERCENT  # People write 14% × 100 for 14%.
        value, unit = (a, unit) if is_percent else (a * b, None)
    elif not right.unit and b < 100:  # An average has the unit of its terms.
        value = a * b if operator == "*" else a / b
    else:
        has_units = bool(left.unit and right.unit)
        a, b = (x.value * (x.unit if x.unit and (has_units or x.unit < 1) else 1) for x in (left, right))
        value, unit = a * b if operator == "*" else a / b, ONE if has_units else None
    if abs(value) > _LARGEST:
        raise OverflowError
    return Amount(value, unit)


def calculations(text: str, figures: Sequence[Figure]) -> Iterator[Calculation]:
    """Yield each expression in the text. One that has words among its terms is left out."""
    for run in _runs(text, figures):
        sides: list[list[Token]] = [[]]
        for token in run:
            sides.append([]) if token == "=" else sides[-1].append(token)
        for side, following in zip(sides, [*sides[1:], []], strict=True):
            operands = [token for token in side if isinstance(token, Figure)]
            if 1 < len(operands) < len(side) <= _MOST_TOKENS and (tree := _parsed(side)):
                stated = [token for token in following if token not in ("(", ")")]
                last = stated[-1] if stated and stated[:-1] in ([], ["-"], ["+"]) else None
                result = last if isinstance(last, Figure) else None
                yield Calculation(tree, operands, result, "-" in stated, side is not sides[0])


def _runs(text: str, figures: Sequence[Figure]) -> Iterator[list[Token]]:
    """Yield the stretches that hold only figures and symbols."""
    starts, symbols = {figure.start: figure for figure in figures}, [*_SYMBOLS.values()]
    run: list[Token] = []
    at = 0
    while at < len(text):
        tokens: list[Token] = []
        if figure := starts.get(at):
            noun = None if figure.is_date else _NOUN.match(text, figure.end)  # as in "5 days + 3 days"
            tokens, at = [figure], noun.end() if noun else figure.end
        elif match := _TOKEN.match(text, at):
            at = match.end()
            if match.lastindex and match.lastindex <= len(symbols):
                tokens = re.findall(r"\*\*|.", symbols[match.lastindex - 1])
                # A dash that follows a word takes something from what that word stands for.
                if not run and tokens == ["-"] and text[at : at + 1] == " ":
                    tokens = ["/"]
            elif match.lastindex:
                yield run
                run = []
        ends_term = run and (isinstance(run[-1], Figure) or run[-1] == ")")
        if ends_term and tokens and (figure or tokens[0] == "("):
            yield run
            run = []
        run += tokens
    yield run


def _parsed(side: Sequence[Token]) -> ast.expr | None:
    names = iter(range(len(side)))
    source = " ".join(token if isinstance(token, str) else f"n{next(names)}" for token in side)
    unclosed = source.count("(") - source.count(")")  # The whole equation may stand in brackets.
    try:
        return ast.parse(source + ")" * unclosed, mode="eval").body
    except SyntaxError:
        return None
