"""The score of each task, the file that holds the scores, and their means with intervals."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from reread.carry import Policy
from reread.errors import InputError
from reread.evaluation.statistics import Difference, Mean, bootstrap, mean_score
from reread.support.files import replacing
from reread.support.json_text import dumps, loads

POLICIES: dict[str, Policy] = {"on": "episode", "off": "drop"}

_STUDY, _VERSION = "carry-forward", 1
_STORED_KEYS = ("task", "carry", "outcome", "steps", "input_tokens", "output_tokens", "reasoning_carried")


@dataclass(frozen=True)
class Attempt:
    """One task under one condition."""

    task: str
    carry: str  # a key of `POLICIES`
    outcome: str  # finished, wrong, step_limit, or the kind of the model's failure
    steps: int
    input_tokens: int
    output_tokens: int
    reasoning_carried: int  # tokens of earlier reasoning in the last request


_MEASURES: dict[str, Callable[[Attempt], float]] = {
    "finished": lambda attempt: 100 * (attempt.outcome == "finished"),
    "steps": lambda attempt: attempt.steps,
    "input_tokens": lambda attempt: attempt.input_tokens,
    "output_tokens": lambda attempt: attempt.output_tokens,
}


@dataclass(frozen=True)
class Comparison:
    on: Mean
    off: Mean
    difference: Difference


@dataclass(frozen=True)
class Scores:
    settings: dict[str, Any]
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def pairs(self) -> list[tuple[Attempt, Attempt]]:
        """The attempts with carry-forward on and off, for each task that has both."""
        found = {(attempt.task, attempt.carry): attempt for attempt in self.attempts}
        # A fixed order makes the bootstrap's draws independent of the order in which tasks ended.
        tasks = sorted(task for task, carry in found if carry == "on" and (task, "off") in found)
        return [(found[task, "on"], found[task, "off"]) for task in tasks]

    def outcomes(self, carry: str) -> dict[str, int]:
        attempts = (attempt for pair in self.pairs for attempt in pair if attempt.carry == carry)
        return dict(Counter(attempt.outcome for attempt in attempts).most_common())

    def compare(self) -> dict[str, Comparison]:
        """Return each measure's means and their paired difference, with 95% intervals."""
        comparisons, pairs = {}, self.pairs
        for name, measure in _MEASURES.items():
            interval = mean_score if name == "finished" else bootstrap
            on = interval([(on.task, measure(on)) for on, _ in pairs])
            off = interval([(off.task, measure(off)) for _, off in pairs])
            difference = bootstrap([(on.task, measure(on) - measure(off)) for on, off in pairs])
            assert on and off and difference, "There is at least one pair."
            comparisons[name] = Comparison(on, off, difference)
        return comparisons

    def write(self, path: Path) -> None:
        rows = [{key: getattr(each, key) for key in _STORED_KEYS} for pair in self.pairs for each in pair]
        lines = [{"study": _STUDY, "version": _VERSION, "settings": self.settings}, *rows]
        with replacing(path) as partial:
            partial.write_bytes(b"".join(dumps(line) + b"\n" for line in lines))

    @classmethod
    def read(cls, path: Path) -> "Scores":
        try:
            head, *rows = map(loads, filter(str.strip, path.read_text("utf-8-sig").splitlines()))
            if head["study"] == _STUDY and head["version"] > _VERSION:
                raise InputError(f"A newer reread wrote {path}. Upgrade reread to read it.")
            attempts = [Attempt(**{key: row[key] for key in _STORED_KEYS}) for row in rows]
            return cls(head["settings"], attempts)
        except InputError:
            raise
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path} does not hold the scores of a carry-forward study.") from None
