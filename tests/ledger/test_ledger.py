import decimal
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest

import reread
from reread import InputError, Ledger
from reread.ledger import fold


@pytest.fixture
def ledger(tmp_path):
    with Ledger(tmp_path / "stock.db") as opened:
        yield opened


def changes(event):
    return {change.key: (change.before, change.after) for change in event.changes}


def test_a_correction_reaches_copies_and_invalidates_later_checkpoints(ledger):
    first = ledger.set("b", 10, source="delivery.txt:3")
    added = ledger.add("b", 5)
    copied = ledger.copy("c", "b")
    taken = ledger.checkpoint()
    assert (taken.last_event, taken.values) == (copied.id, {"b": 15, "c": 15})
    assert taken.origins == {"b": added.id, "c": copied.id}

    amended = ledger.amend(first.id, value=11)

    assert changes(amended) == {"b": (15, 16), "c": (15, 16)}
    assert amended.invalidated == (taken.id,)
    assert ledger.state() == ledger.state(at=copied.id) == {"b": 16, "c": 16}
    assert ledger.state(at=first.id) == {"b": 11}
    assert ledger.check({"c": 16}) == []
    why = ledger.why("c")
    assert [event.id for event in why] == [first.id, added.id, copied.id]
    assert (why[0].value, why[0].source, why[0].corrected_by) == (11, "delivery.txt:3", amended.id)
    assert [(event.kind, event.value) for event in ledger.log("b")][::2] == [("write", 10), ("amend", 11)]


def test_an_earlier_checkpoint_stays_valid(ledger):
    ledger.set("a", 1)
    early = ledger.checkpoint()
    assert ledger.checkpoint() == early
    added = ledger.add("a", 1)
    late = ledger.checkpoint()
    assert ledger.add("a", 5, before=added.id).invalidated == (late.id,)


@pytest.mark.parametrize(
    "value",
    [
        7,
        -(2**63),
        2**63,
        10**40,
        Decimal("1.10"),
        Decimal(5),
        "10",
        "",
        "é\0\ud800",
        True,
        None,
        [1, {"a": []}],
    ],
    ids=ascii,
)
def test_values_keep_their_types(ledger, value):
    ledger.set("a", value)
    ledger.copy("b", "a")
    assert repr(ledger.state()["b"]) == repr(value)
    assert ledger.verify() == []


def test_sums_are_exact_whatever_the_decimal_context(ledger):
    ledger.set("cash", 0.1)
    ledger.set("big", 10**40)
    with decimal.localcontext(prec=2):
        ledger.add("cash", 0.2)
        ledger.add("big", "0.000001")
    assert ledger.state() == {"cash": Decimal("0.3"), "big": Decimal(f"{10**40}.000001")}
    assert ledger.check({"cash": 0.3}) == []


@pytest.mark.parametrize(
    ("start", "amount", "modulus", "end"), [(30, 5, 32, 3), (1, -3, 32, 30), (0.5, -1, 12, Decimal("11.5"))]
)
def test_modular_sums_are_never_negative(ledger, start, amount, modulus, end):
    ledger.set("a", start)
    ledger.add("a", amount, modulus=modulus)
    assert ledger.get("a") == end


def test_text_is_never_run(ledger):
    key, value = "'; DROP TABLE log; --", "__import__('os').abort()"
    ledger.set(key, value, source="{0.__class__}")
    assert ledger.state() == {key: value}


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda it: it.add("nobody", 1), "'nobody' has no value"),
        (lambda it: it.copy("c", "nobody"), "'nobody' has no value"),
        (lambda it: it.delete("nobody"), "'nobody' has no value"),
        (lambda it: it.add("name", 1), "not a number"),
        (lambda it: it.add("a", True), "must be a number"),
        (lambda it: it.add("a", "1+1"), "must be a number"),
        (lambda it: it.add("a", 1, modulus=0), "above 0"),
        (lambda it: it.set("a", float("nan")), "finite"),
        (lambda it: it.set("a", [float("inf")]), "finite"),
        (lambda it: it.add("a", "1e999999999"), "1,000 digits"),
        (lambda it: it.add("a", Decimal("1e-999999999")), "1,000 digits"),
        (lambda it: it.set("a", 10**5000), "1,000 digits"),
        (lambda it: it.set("a", object()), "cannot hold"),
        (lambda it: it.set(" ", 1), "not blank"),
        (lambda it: it.set("\ud800", 1), "valid Unicode"),
        (lambda it: it.set("a", 1, sorce="x"), "no argument 'sorce'"),
        (lambda it: it.set("a", 1, before=10**30), "There is no event"),
        (lambda it: it.retract(1), r"event 2 \(add 1 to a\) could not be applied"),
        (lambda it: it.amend(1, value="many"), "not a number"),
        (lambda it: it.amend(1, key="b"), "event 2"),
        (lambda it: it.amend(1), "Say what to amend"),
        (lambda it: it.amend(1, valu=2), "'valu' is not a field"),
        (lambda it: it.amend(1, from_key="name"), "takes no from_key"),
        (lambda it: it.delete("a", before=2), "event 2"),
        (
            lambda it: it.commit([{"op": "set", "key": "z", "value": 1}, {"op": "delete", "key": "y"}]),
            "number 2",
        ),
        (lambda it: it.state(at=0), "There is no event 0"),
        (lambda it: it.why("nobody"), "No event has written"),
    ],
)
def test_a_refusal_changes_nothing(ledger, write, message):
    ledger.set("a", 1)
    ledger.add("a", 1)
    ledger.set("name", "Ann")
    ledger.checkpoint()
    before = list(ledger.database._db.iterdump())
    with pytest.raises(InputError, match=message):
        write(ledger)
    assert list(ledger.database._db.iterdump()) == before


def test_an_insertion_lands_just_before_its_event(ledger):
    last = ledger.set("a", "last")
    one = ledger.set("a", "one", before=last.id)
    two = ledger.set("a", "two", before=last.id)
    between = ledger.copy("b", "a", before=two.id)
    assert changes(between) == {"b": (Ledger.MISSING, "one")}
    assert ledger.state(at=one.id) == {"a": "one"}
    assert ledger.state(at=two.id) == {"a": "two", "b": "one"}


def test_corrections_can_be_corrected(ledger):
    write = ledger.set("a", 1)
    first = ledger.amend(write.id, value=2)
    second = ledger.amend(first.id, key="b")
    assert ledger.state() == ledger.state(at=second.id) == {"b": 2}
    with pytest.raises(InputError, match="has been replaced"):
        ledger.retract(first.id)
    with pytest.raises(InputError, match="is a correction"):
        ledger.set("c", 1, before=first.id)
    ledger.retract(second.id)
    assert ledger.state() == {"a": 2}
    gone = ledger.retract(write.id)
    assert changes(gone) == {"a": (2, Ledger.MISSING)}
    for again in (lambda: ledger.retract(write.id), lambda: ledger.amend(write.id, value=3)):
        with pytest.raises(InputError, match="retracted"):
            again()
    ledger.retract(gone.id)
    assert ledger.state() == {"a": 2}


def test_a_commit_need_only_be_playable_at_its_end(ledger):
    ledger.set("a", 1)
    ledger.add("a", 1)
    ledger.commit([{"retract": 1}, {"amend": 2, "op": "set", "value": 9}])
    assert ledger.state() == {"a": 9}


def test_a_batch_commits_as_one_and_leaves_the_callers_errors_alone(ledger):
    ledger.set("a", 1)
    with pytest.raises(sqlite3.OperationalError, match="mine"), ledger.batch():
        ledger.add("a", 1)
        assert ledger.get("a") == 2
        raise sqlite3.OperationalError("mine")
    with ledger.batch(), Ledger(ledger.path) as reader:
        ledger.add("a", 10)
        with pytest.raises(InputError):
            ledger.add("b", 1)
        assert reader.state() == {"a": 1}
    assert ledger.state() == {"a": 11}


def test_a_retry_counts_once(ledger):
    ledger.set("a", 0)
    sale = ledger.add("a", 5, idempotency_key="order-1")
    fix = ledger.amend(sale.id, value=6, idempotency_key="fix-1")
    ledger.amend(sale.id, value=7)
    assert ledger.add("a", 5.0, idempotency_key="order-1", source="second try") == sale
    assert ledger.amend(sale.id, value=6, idempotency_key="fix-1") == fix
    assert ledger.state() == {"a": 7}
    assert ledger.retract(sale.id, idempotency_key="x") == ledger.retract(sale.id, idempotency_key="x")
    for other in (lambda key: ledger.add("a", 6, **key), lambda key: ledger.retract(1, **key)):
        with pytest.raises(InputError, match="already belongs to event 2"):
            other({"idempotency_key": "order-1"})


def test_a_retried_commit_counts_once(ledger):
    ledger.set("a", 0)
    step = {"op": "add", "key": "a", "value": 1}
    assert ledger.commit([step | {"idempotency_key": "twice"}] * 2).repeated == 1
    first = ledger.commit([step] * 3, idempotency_key="file")
    assert ledger.commit([step] * 3, idempotency_key="file").ids == first.ids
    for count in (2, 4):
        with pytest.raises(InputError, match="already belongs"):
            ledger.commit([step] * count, idempotency_key="file")
    assert ledger.state() == {"a": 4}


def test_why_follows_the_value_and_not_the_name(ledger):
    ledger.set("b", 1)
    kept = [ledger.set("b", 2).id, ledger.copy("c", "b").id]
    ledger.add("b", 1)
    deleted = ledger.delete("b")
    assert [event.id for event in ledger.why("c")] == kept
    assert ledger.why("b") == [deleted]
    assert [event.id for event in ledger.why("b", at=kept[1])] == kept[:1]


def test_why_walks_a_chain_of_64000_copies(ledger):
    ledger.set("r0", 7)
    ledger.commit({"op": "copy", "key": f"r{(n + 1) % 3}", "from_key": f"r{n % 3}"} for n in range(64_000))
    assert [event.id for event in ledger.why("r1")] == list(range(1, 64_002))
    assert [event.id for event in ledger.why("r1", last=2)] == [64_000, 64_001]


def test_a_correction_replays_only_from_the_checkpoint_before_it(ledger, monkeypatch):
    monkeypatch.setattr(fold, "CHECKPOINT_EVERY", 100)
    ledger.commit({"op": "set", "key": f"k{n}", "value": n} for n in range(1050))
    assert ledger.database._db.execute("SELECT count(*) FROM checkpoint_values").fetchone() == (1000,)
    played = []
    monkeypatch.setattr(fold, "outcome", lambda update, read: played.append(update) or update[2])
    assert len(ledger.amend(950, value=0).invalidated) == 1
    assert len(played) == 150


def test_an_amendment_costs_the_same_however_many_came_before(ledger):
    def sqlite_steps_after(amendments):
        ledger.commit({"amend": 1, "value": n} for n in range(amendments))
        steps = []
        ledger.database._db.set_progress_handler(lambda: steps.append(1), 10)
        ledger.amend(1, value=-1)
        ledger.database._db.set_progress_handler(None, 0)
        return len(steps)

    ledger.set("a", 0)
    ledger.copy("b", "a")
    assert sqlite_steps_after(500) * 1.1 > sqlite_steps_after(5000)
    assert (ledger.state(), ledger.verify()) == ({"a": -1, "b": -1}, [])


def test_check_names_the_differences_and_guards_an_action(ledger):
    ledger.commit({"op": "set", "key": key, "value": 1} for key in "abc")
    found = ledger.check({"a": 1.0, "b": True, "d": None})
    assert [(d.key, d.recorded, d.actual) for d in found] == [("b", 1, True), ("d", Ledger.MISSING, None)]
    assert [d.key for d in ledger.check({"a": 1}, complete=True)] == ["b", "c"]
    with pytest.raises(reread.MismatchError, match="a: the ledger has 1, the fresh read 2"):  # noqa: SIM117
        with ledger.guard(lambda: {"a": 2}):
            ledger.delete("a")
    with ledger.guard({"a": 1}):
        ledger.add("a", 1)
    assert ledger.get("a") == 2


@pytest.mark.parametrize(
    ("edit", "fault"),
    [
        ("UPDATE log SET value = 9 WHERE id = 1", "Event 1 was altered"),
        ("UPDATE log SET source = x'00' WHERE id = 1", "Event 1 was altered"),
        ("UPDATE log SET value = '{' WHERE id = 3", "cannot be read"),
        ("DELETE FROM log WHERE id = 1", "Event 1 is missing"),
        ("DELETE FROM log WHERE id = 4", "Event 4 is missing"),
        ("DELETE FROM log WHERE id < 3", "Event 3 cannot be applied"),
        ("UPDATE checkpoint_values SET value = 0", "Checkpoint 1 has 0 (event 3) for 'a'"),
        ("UPDATE checkpoint_values SET event = 1", "but the log gives 5 (event 3)"),
        ("DELETE FROM checkpoint_values", "Checkpoint 1 has no value"),
        ("UPDATE checkpoints SET last_event = 1", "wrong last event"),
        ("INSERT INTO state VALUES ('z', 1, 1)", "The current state has 1 (event 1) for 'z'"),
    ],
)
def test_verify_finds_edits_made_behind_its_back(ledger, edit, fault):
    ledger.set("a", 1)
    ledger.set("a", 2)
    ledger.add("a", 3)
    ledger.checkpoint()
    ledger.copy("b", "a")
    assert ledger.verify() == []
    with closing(sqlite3.connect(ledger.path)) as db, db:
        db.execute(edit)
    assert fault in "\n".join(ledger.verify())


def test_a_closed_ledger_says_so(ledger):
    ledger.close()
    with pytest.raises(reread.RereadError, match="closed"):
        ledger.state()
