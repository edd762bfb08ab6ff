"""Store a problem's first passes, and freeze those of a block before any reread uses it.

A first pass that succeeds on a retry is scored, but is not added to a block that is already frozen.
"""

import random
from collections.abc import Sequence
from typing import Any

from reread.evaluation.conditions import Condition
from reread.evaluation.run_store import RunStore
from reread.method.first_passes import FirstPasses
from reread.models.profile import Profile

LATEST = "latest"  # This record holds the first passes as they now stand, retries included.
_TRACES = "traces"  # This one lists the frozen sets of traces. Each extends the one before it.


class FirstPassStore:
    def __init__(self, store: RunStore) -> None:
        self._store = store

    def latest(self, problem: str, role: str) -> FirstPasses:
        return self._decode(self._store.record(problem, role, LATEST)) or FirstPasses()

    def needed(self, problem: str, conditions: Sequence[Condition], profile: Profile) -> tuple[int, int]:
        """Count the first passes that some conditions need for their answers, and for their traces."""
        answers = traces = 0
        for condition in conditions:
            agree = condition.options.get("agree") or 0
            is_frozen = condition.strategy.places_block and self._frozen(problem, condition)
            # Agreement needs answers, which a block of notes does not hold.
            if is_frozen and len(self._store.record(problem, condition.first_role, LATEST)["plain"]) >= agree:
                continue
            scored = condition.repeats if condition.name == "first-pass" else 0
            answers = max(answers, agree, scored, condition.traces * condition.strategy.uses_answers)
            traces = max(traces, condition.traces * condition.strategy.uses_traces)
        # A plain pass gives both an answer and a trace, unless the model's traces are notes.
        return max(answers, traces) if answers and profile.reasoning != "none" else answers, traces

    def put(self, problem: str, role: str, first: FirstPasses, conditions: Sequence[Condition]) -> None:
        """Store the first passes, and freeze them for each condition that lacks a block and can make one."""
        store = self._store
        with store.transaction(write=True):
            plain, notes = ([*map(store.encode, each)] for each in (first.plain, first.notes))
            encoded = {"prompt_tokens": first.prompt_tokens, "plain": plain, "notes": notes}
            store.put_record(problem, role, LATEST, _extended(encoded, store.record(problem, role, LATEST)))
            for condition in conditions:
                if not condition.strategy.places_block or self._frozen(problem, condition):
                    continue
                if condition.strategy.uses_traces and first.traces(condition.options["trace_chars"]):
                    sets = store.record(problem, role, _TRACES) or []
                    newest = _extended(sets[-1], encoded) if sets else encoded
                    serves = max(condition.traces, len(first.notes or first.plain))
                    store.put_record(problem, role, _TRACES, [*sets, newest | {"serves": serves}])
                elif condition.strategy.uses_answers and any(first.answers[: condition.traces]):
                    store.put_record(problem, role, f"answers:{condition.traces}", encoded)

    def for_block(self, problem: str, condition: Condition) -> FirstPasses | None:
        return self._decode(self._frozen(problem, condition))

    def for_random_block(
        self, problem: str, condition: Condition, peers: Sequence[str]
    ) -> FirstPasses | None:
        """Return another problem's first passes. It is drawn once, with this problem's id as the seed."""
        place = (problem, condition.first_role, f"donor:{condition.traces}")
        if (donor := self._store.record(*place)) is None:
            order = random.Random(problem).sample(sorted(peers), len(peers))
            if donor := next((peer for peer in order if self._frozen(peer, condition)), None):
                self._store.put_record(*place, donor)
        return self.for_block(donor, condition) if donor else None

    def groups(self, questions: dict[str, str], condition: Condition) -> list[dict[str, str]]:
        """Group the questions, by id, that share a reread. Questions that come later form a new group."""
        store, role, key = self._store, condition.first_role, condition.key
        leaders = {problem: store.record(problem, role, f"group:{key}") for problem in questions}
        new = {p: questions[p] for p, leader in leaders.items() if not leader and self._frozen(p, condition)}
        if new and condition.shares_reread:
            leader = next(iter(new))
            with store.transaction(write=True):
                store.put_record(leader, role, f"members:{key}", new)
                for problem in new:
                    leaders[problem] = leader
                    store.put_record(problem, role, f"group:{key}", leader)
        groups = [
            store.record(each, role, f"members:{key}") for each in dict.fromkeys(leaders.values()) if each
        ]
        return groups + [{problem: questions[problem]} for problem, leader in leaders.items() if not leader]

    def _frozen(self, problem: str, condition: Condition) -> Any:
        if not condition.strategy.uses_traces:
            return self._store.record(problem, condition.first_role, f"answers:{condition.traces}")
        sets = self._store.record(problem, condition.first_role, _TRACES) or []
        return next((each for each in sets if each["serves"] >= condition.traces), None)

    def _decode(self, encoded: dict[str, Any] | None) -> FirstPasses | None:
        if encoded is None:
            return None
        plain, notes = (tuple(map(self._store.decode, encoded[name])) for name in ("plain", "notes"))
        return FirstPasses(plain, notes, encoded["prompt_tokens"])


def _extended(base: dict[str, Any], more: dict[str, Any] | None) -> dict[str, Any]:
    """Return `base` with the samples of `more` that come after its own."""
    if more is None:
        return base
    longer = {name: base[name] + more[name][len(base[name]) :] for name in ("plain", "notes")}
    return longer | {"prompt_tokens": base["prompt_tokens"] or more["prompt_tokens"]}
