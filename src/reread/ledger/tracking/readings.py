"""Keep each statement's updates, and decide which of the model's readings code may apply to the others."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from statistics import median

from reread.ledger import values
from reread.ledger.tracking.chunks import REPEATS, Statement
from reread.ledger.tracking.names import Names
from reread.ledger.tracking.rules import UNDONE, Rule, joined, tokens_of
from reread.ledger.updates import Update
from reread.selection.line_shapes import NEGATION, Shape, Shapes

_MOST_EXAMPLES = 5
_REPEATS_IN_CONTEXT = 20  # Prose may say "He gave it to Ann" a few times, about different things.
# Fewer different words in a place may be verbs, and fewer different numbers may be status codes.
_FREE_WORDS, _FREE_NUMBERS = 12, 4
_ODD_SHARE = 0.2  # of the usual count of a word in its place. A rarer one may be a remark among names.


class Readings:
    def __init__(self, statements: Sequence[Statement], shapes: Shapes, names: Names) -> None:
        self.updates: dict[Statement, list[Update]] = {}
        self.rules: list[Rule] = []  # those that are confirmed
        self._shapes, self._names = shapes, names
        self._by_model: dict[Statement, list[Update]] = {}
        self._overruled: list[Statement] = []
        self._sent: set[Statement] = set()  # the examples asked for, of which none is asked for twice
        self._lines = {text: joined(tokens_of(text)) for text in {each.text for each in statements}}
        self._by_length = defaultdict[int, list[Statement]](list)
        self._by_shape = defaultdict[tuple[Shape, int], list[str]](list)
        for each in statements:
            self._by_length[self._lines[each.text].count(" ")].append(each)
        for text, line in self._lines.items():
            self._by_shape[shapes.of(text), line.count(" ")].append(line)
        self._free, self._matching = cache(self._free_places), cache(self._find_matching)

    def record(self, statement: Statement, updates: list[Update], is_example: bool) -> None:
        """Keep what the model read. An example is read without its context, so it counts only as a vote."""
        self._by_model[statement] = updates
        if not is_example:
            self.updates[statement] = updates
        self._names.learn(updates)

    def unread(self, statements: Iterable[Statement]) -> list[Statement]:
        """Apply the confirmed rules, and return the statements that are left for the model."""
        left = []
        for each in statements:
            if each in self.updates:
                continue
            if (updates := self._by_rules(each)) is None:
                left.append(each)
            else:
                self.updates[each] = updates
                self._names.learn(updates)
        return left

    def confirm(self, statements: Iterable[Statement], most: int) -> list[Statement]:
        """Confirm the rules that these readings give. Return the examples that must be read first."""
        wanted = (self._confirm(each) for each in statements if each in self._by_model)
        examples = [*dict.fromkeys(filter(None, wanted))][:most]
        self._sent.update(examples)
        return examples

    def take_overruled(self) -> list[Statement]:
        """Return the statements that a rule has corrected since the last time."""
        taken, self._overruled = self._overruled, []
        return taken

    def _confirm(self, statement: Statement) -> Statement | None:
        if self._by_rules(statement) is not None:
            return None
        own = self._rule(statement)
        if len(alike := self._alike(own, statement)) < REPEATS:
            return None
        # The first reading may be the wrong one, so its rule competes with those of the other examples.
        others = [each for each in alike if each in self._by_model][:_MOST_EXAMPLES]
        rivals = [
            own,
            *(rule for rule in map(self._rule, others) if self._apply(rule, statement) is not None),
        ]
        rule, votes = max(((r, self._votes(r, statement)) for r in rivals), key=lambda pair: _lead(pair[1]))
        if not rule.is_self_contained and (len(alike) < _REPEATS_IN_CONTEXT or not all(votes.values())):
            return None
        # An example from far on shows whether the shape keeps its meaning.
        later = (alike := self._alike(rule, statement))[len(alike) // 2 :]
        if _lead(votes) >= (2 if rule.is_self_contained else 3) and not votes.keys().isdisjoint(later):
            self.rules.append(rule)
            self._overruled += (wrong := [each for each in votes if not votes[each]])
            self.updates |= {each: self._apply(rule, each) or [] for each in wrong}
            return None
        tried = len(self._sent.intersection(alike) | votes.keys())
        if tried >= _MOST_EXAMPLES and _lead(votes) < tried // 2:
            return None
        seen = {pair for each in votes for pair in enumerate(self._lines[each.text].split())}
        unread = [each for each in reversed(later) if each not in self.updates and each not in self._sent]
        unread.sort(key=lambda each: len(seen.intersection(enumerate(self._lines[each.text].split()))))
        return next((each for each in unread if self._apply(rule, each) is not None), None)

    def _rule(self, statement: Statement) -> Rule:
        free = self._free(self._shapes.of(statement.text), self._lines[statement.text].count(" "))
        return Rule(statement.text, self._by_model[statement], free, self._names)

    def _apply(self, rule: Rule, statement: Statement) -> list[Update] | None:
        return rule.apply(self._lines[statement.text])

    def _by_rules(self, statement: Statement) -> list[Update] | None:
        return next((got for rule in self.rules if (got := self._apply(rule, statement)) is not None), None)

    def _votes(self, rule: Rule, statement: Statement) -> dict[Statement, bool]:
        """Return whether the model agreed with a rule, for each statement that both can read."""
        return {
            each: values.same([u.fields() for u in updates], [u.fields() for u in self._by_model[each]])
            for each in self._alike(rule, statement)
            if each in self._by_model and (updates := self._apply(rule, each)) is not None
        }

    def _alike(self, rule: Rule, statement: Statement) -> list[Statement]:
        return self._matching(rule.pattern, self._lines[statement.text].count(" "))

    def _find_matching(self, pattern: re.Pattern[str], length: int) -> list[Statement]:
        return [each for each in self._by_length[length] if pattern.fullmatch(self._lines[each.text])]

    def _free_places(self, shape: Shape, length: int) -> dict[int, list[str]]:
        """Return the places that vary freely, such as a time or a user's name, each with its odd words."""
        places = [Counter(each) for each in zip(*map(str.split, self._by_shape[shape, length]), strict=True)]
        numbers = {at for at, seen in enumerate(places) if all(each[0].isdigit() for each in seen)}
        words = {at for at, seen in enumerate(places) if len(seen) >= _FREE_WORDS} - numbers
        # Under a focus, a name may decide whether a line counts. Prose has few fixed words.
        if self._names.are_chosen or len(words) > sum(len(seen) == 1 for seen in places):
            words = set()
        free = {at: _odd_words(places[at]) for at in words}
        # A line that says in words that it failed needs no status code for that.
        fixed = [word for seen in places if len(seen) == 1 for word in seen]
        is_denied = any(NEGATION.fullmatch(word) or UNDONE.match(word) for word in fixed)
        varied = (at for at in numbers if len(places[at]) >= _FREE_NUMBERS)
        return free | {at: [] for at in varied if is_denied or not _may_be_codes(places[at])}


def _odd_words(counts: Counter[str]) -> list[str]:
    least = _ODD_SHARE * median(counts.values())
    return [word for word, count in counts.items() if count < least]


def _may_be_codes(counts: Counter[str]) -> bool:
    """Whether a few numbers keep recurring. There may be more of them where one is the rule."""
    has_usual = 2 * max(counts.values()) > counts.total()
    return len(counts) < min(_FREE_WORDS * (4 if has_usual else 1), counts.total() / 2)


def _lead(votes: dict[Statement, bool]) -> int:
    return 2 * sum(votes.values()) - len(votes)
