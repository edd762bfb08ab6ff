"""After any writes, checkpoints and corrections, the ledger equals a replay from nothing."""

from fractions import Fraction
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reread import InputError, Ledger
from reread.ledger import fold, log

keys = st.sampled_from("abc")
numbers = st.integers(-9, 9) | st.decimals(-9, 9, places=2)
updates = st.one_of(
    st.fixed_dictionaries({"op": st.just("set"), "key": keys, "value": numbers | st.just("text")}),
    st.fixed_dictionaries(
        {"op": st.just("add"), "key": keys, "value": numbers, "modulus": st.none() | st.integers(1, 7)}
    ),
    st.fixed_dictionaries({"op": st.just("copy"), "key": keys, "from_key": keys}),
    st.fixed_dictionaries({"op": st.just("delete"), "key": keys}),
)
moves = st.sampled_from(["append", "append", "insert", "amend", "retract", "checkpoint"])


def replay(timeline):
    """An interpreter that shares nothing with the ledger. Gives the values and their chains, or None."""
    state, chains = {}, {}
    for id, update in timeline:
        if update is None:
            continue
        op, key = update["op"], update["key"]
        read = update.get("from_key", key)
        if op != "set" and (read not in state or (op == "add" and state[read] == "text")):
            return None
        chains[key] = [*chains[read], id] if op in ("add", "copy") else [id]
        if op == "delete":
            del state[key]
        elif op == "add":
            total = state[key] + Fraction(update["value"])
            state[key] = total % update["modulus"] if update["modulus"] else total
        elif op == "copy":
            state[key] = state[read]
        else:
            state[key] = update["value"] if update["value"] == "text" else Fraction(update["value"])
    return state, chains


def plan(timeline, move, place, update, id):
    """The entry for a move, and the timeline that it should leave."""
    target, current = timeline[place]
    head, tail = timeline[:place], timeline[place + 1 :]
    if move == "insert":
        return update | {"before": target}, [*head, (id, update), (target, current), *tail]
    if move == "amend" and current:
        return update | {"amend": target}, [*head, (target, update), *tail]
    if move == "retract" and current:
        return {"retract": target}, [*head, (target, None), *tail]
    return update, [*timeline, (id, update)]


@settings(max_examples=100)
@given(st.lists(st.tuples(moves, st.integers(0, 99), updates), min_size=10, max_size=40), st.integers(1, 9))
def test_the_state_equals_a_replay_from_nothing(script, checkpoint_every):
    with (
        patch.object(fold, "CHECKPOINT_EVERY", checkpoint_every),
        patch.object(log, "PAGE_ROWS", 3),
        Ledger(":memory:") as ledger,
    ):
        timeline = [(ledger.set(key, 0).id, {"op": "set", "key": key, "value": 0}) for key in "ab"]
        last_id = 2
        for move, pick, update in script:
            before = ledger.state()
            if move == "checkpoint":
                taken = ledger.checkpoint()
                assert taken.values == before
                assert taken.origins == {key: replay(timeline)[1][key][-1] for key in before}
                continue
            entry, proposed = plan(timeline, move, pick % len(timeline), update, last_id + 1)
            if replay(proposed) is None:
                with pytest.raises(InputError):
                    ledger.commit([entry])
            else:
                done, timeline = ledger.commit([entry]), proposed
                (last_id,), after = done.ids, replay(timeline)[0]
                if entry != update:
                    moved = {key for key in "abc" if before.get(key) != after.get(key)}
                    assert {change.key for change in done.changes} == moved
            assert ledger.state() == replay(timeline)[0]

        assert ledger.verify() == []
        for count, (id, _) in enumerate(timeline, 1):
            assert ledger.state(at=id) == replay(timeline[:count])[0]
        for key, chain in replay(timeline)[1].items():
            assert [event.id for event in ledger.why(key)] == chain
