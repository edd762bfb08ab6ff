"""A strategy is a row: a selector that picks what is read, and a layout that orders the last prompt."""

from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from reread.errors import InputError


@dataclass(frozen=True)
class Strategy:
    name: str
    # x is the context, q the question, T the traces and a the first answers. A vote has no layout.
    layout: str
    selector: str = "all"  # a name in `reread.selection.SELECTORS`
    eval_only: bool = False
    named: bool = field(default=True, compare=False)  # One that the user named is never swapped.

    @property
    def reads_all(self) -> bool:
        """Whether x is the whole context. Otherwise it is the numbered passages that the selector picks."""
        return self.selector == "all"

    @property
    def computes(self) -> bool:
        """Whether code computes the answer, and finds its sources. The model then points at no passage."""
        return self.selector == "query"

    @property
    def asks_again(self) -> bool:
        """Whether an answer that loops gets a further call, which reads only the chosen passages again."""
        return self.selector in ("search", "sweep")

    @property
    def corrects(self) -> bool:
        """Whether an answer that fails a check gets a further call."""
        # A sweep's answer is often a list, and a correction would check better by leaving items out.
        return self.selector == "search"

    @property
    def votes(self) -> bool:
        return not self.layout

    @property
    def sees_context(self) -> bool:
        """Whether the pass that answers is shown x."""
        return self.votes or "x" in self.layout

    @property
    def opens_with_context(self) -> bool:
        """Whether the answering prompt starts with the whole context, and so can hit its cached read."""
        return self.reads_all and self.layout.startswith("x")

    @property
    def context_copies(self) -> int:
        """How many times the longest prompt holds x."""
        return max(1, self.layout.count("x"))

    @property
    def uses_traces(self) -> bool:
        """Whether the method samples traces. A selector that has some supplies its own."""
        return self.reads_all and "T" in self.layout

    @property
    def uses_answers(self) -> bool:
        return "a" in self.layout or self.votes

    @property
    def uses_first_passes(self) -> bool:
        return self.uses_traces or self.uses_answers

    @property
    def places_block(self) -> bool:
        """Whether the answering prompt holds something that the first passes wrote."""
        return self.uses_first_passes and not self.votes


STRATEGIES = {
    strategy.name: strategy
    for strategy in (
        Strategy("trace-as-state", "Txq"),
        Strategy("trace-append", "xTq"),
        Strategy("first-pass", "xq"),
        Strategy("question-first", "qxq"),
        Strategy("re2", "xqxq"),
        Strategy("answer-feedback", "axq"),
        Strategy("trace-only", "Tq"),
        Strategy("majority", ""),
        Strategy("search", "Txq", selector="search"),
        Strategy("sweep", "xq", selector="sweep"),
        Strategy("query", "xq", selector="query"),
        # The evaluation supplies another problem's first passes, and a vote that knows the gold answer.
        Strategy("random-trace", "Txq", eval_only=True),
        Strategy("oracle", "", eval_only=True),
        # These place a search's traces as the paper's controls do.
        Strategy("search-append", "xTq", selector="search", eval_only=True),
        Strategy("search-no-trace", "xq", selector="search", eval_only=True),
        Strategy("search-question-first", "qxq", selector="search", eval_only=True),
    )
}

DEFAULT_STRATEGY = replace(STRATEGIES["trace-as-state"], named=False)
"""It gives way to a search or a query where the input is too long: see `reread.asking.choice`."""


def strategy_named(name: str, *, in_eval: bool = False) -> Strategy:
    allowed = [known for known, strategy in STRATEGIES.items() if in_eval or not strategy.eval_only]
    if name in allowed:
        return STRATEGIES[name]
    if isinstance(name, str) and name in STRATEGIES:
        raise InputError(f"The strategy {name} is a control for experiments. Use it with `reread eval`.")
    near = get_close_matches(str(name), allowed, n=1)
    hint = f"Did you mean {near[0]}?" if near else f"Choose one of: {', '.join(allowed)}."
    raise InputError(f"There is no strategy named {name!r}. {hint}")
