"""Text that repeats its shapes: the model reads a few examples, and code reads the rest."""

import random
import re
from decimal import Decimal

import pytest

from perf import tracking
from reread.benchmarks.state_traces import Shape
from reread.benchmarks.statebench import Style, generate_statebench
from reread.prompts import default_prompts
from tests.ledger.extractor import extractor, fact, parts, whole
from tests.provider import Turn

both_kinds_of_model = pytest.mark.parametrize("slow", [False, True])


def reader(*forms):
    """A model that reads by patterns. Each form is an op, and a pattern that names the update's fields."""

    def read(text):
        for op, pattern in forms:
            if found := re.search(pattern, text.strip()):
                return [{"key": "balance", "op": op} | found.groupdict()]
        return []

    def script(request, _):
        if not parts(request):
            return fact(read(request.messages[-1]["content"]))
        return whole(
            request, [u | {"at": at} for at, part in enumerate(parts(request), 1) for u in read(part)]
        )

    return script


STOCK = reader(
    ("set", r"(?P<value>\d+) (?P<key>[a-z ]+) on hand$"),
    ("add", r"received (?P<value>\d+) (?P<key>[a-z ]+)\.?$"),
    ("subtract", r"shipped (?P<value>\d+) (?P<key>[a-z ]+)$"),
)
AUDIT = reader(
    ("set", r"changed (?P<key>\S+) from \d+ to (?P<value>\d+)"),
    ("set", r"switched (?P<key>\S+) to (?P<value>.+)"),
)
GERMAN = reader(
    ("set", r"bestand: (?P<value>\d+) (?P<key>\w+)"),
    ("add", r"(?P<value>\d+) (?P<key>\w+) wurden geliefert"),
    ("subtract", r"(?P<value>\d+) (?P<key>\w+) wurden verkauft"),
)


def program(tier, length, filler=0.0):
    rows = generate_statebench([Shape(length, 5, 10)], Style(filler=filler), 1, 0, default_prompts())
    row = next(row for row in rows if row["complexity"] == tier)
    return row["prefix"], {
        key: int(value) for key, value in re.findall(r"(\w+) \?= (\d+)", row["completion"])
    }


@both_kinds_of_model
@pytest.mark.parametrize("tier", ["solvable", "periodic"])
async def test_calls_do_not_grow_with_the_lines(run, ledger, tier, slow):
    calls = []
    for length in (200, 2000):
        text, state = program(tier, length, filler=0.2)
        result = await run(text, slow=slow, fresh=True)
        assert (result.state, result.events, result.complete) == (state, length + 6, True)
        calls.append(len(run.requests))
    assert calls[1] <= calls[0] <= (10 if slow else 6)


@both_kinds_of_model
@pytest.mark.parametrize(
    ("make", "script"),
    [(tracking.stock_log, STOCK), (tracking.audit_trail, AUDIT), (tracking.german_log, GERMAN)],
)
async def test_other_wordings_are_read_and_each_event_cites_its_line(
    run, provider, ledger, monkeypatch, make, script, slow
):
    monkeypatch.setattr(tracking, "LINES", 400)
    provider.script, (lines, state) = script, make(random.Random(1))
    result = await run("\n".join(lines), slow=slow)
    assert (result.state, result.complete) == (state, True)
    assert len(run.requests) <= (22 if slow else 6)
    for event in ledger.log():
        number, quote = re.fullmatch(r'a.txt:(\d+)@\d+ "(.*)"', event.source).groups()
        assert lines[int(number) - 1] == quote


@pytest.mark.parametrize(
    "odd",
    [
        "received 5 bolts VOID",
        "received 5 NOT bolts",
        "received 5 bolts. Cancelled.",
        "Cancelled. received 5 bolts!",
        "expected 5 bolts",
    ],
)
async def test_one_cancelled_line_among_many_is_another_shape(run, provider, odd):
    provider.script = STOCK
    lines = ["0 bolts on hand", "0 wing nuts on hand"]
    lines += [f"received {n} {name}" for n in range(1, 21) for name in ("bolts", "wing nuts")]
    lines.insert(15, odd)
    assert (await run("\n".join(lines), slow=True)).state == {"bolts": 210, "wing nuts": 210}


@pytest.mark.parametrize(
    "form",
    ['{{"op": "{op}", "item": "bolts", "n": {n}}}', "2031-03-14,{op},bolts,{n},7", "GET /{op}/bolts/{n}"],
)
async def test_a_word_in_quotes_a_cell_or_a_path_tells_shapes_apart(run, provider, form):
    rest = r"\W.*(?P<key>bolts)\D+(?P<value>\d+)"
    provider.script = reader(*((op, op + rest) for op in ("set", "add", "subtract")))
    moves = [
        ("set", 0),
        *((op, n * size) for n in range(1, 21) for op, size in (("add", 3), ("subtract", 1))),
    ]
    result = await run("\n".join(form.format(op=op, n=n) for op, n in moves), slow=True)
    assert (result.state, len(run.requests)) == ({"bolts": 420}, 5)


async def test_a_status_code_tells_shapes_apart(run, provider):
    provider.script = reader(("set", r"opened at (?P<value>0)"), ("add", r"(?P<value>\d+) status 200"))
    lines = [f"deposit {n} status {500 if n == 12 else 200}" for n in range(1, 31)]
    result = await run("\n".join(["balance opened at 0", *lines]), slow=True)
    assert (result.state, len(run.requests)) == ({"balance": 465 - 12}, 5)


@pytest.mark.parametrize("codes", [[200] * 40 + [400, 404, 500], [200, 200, 400, 200, 404, 500]])
async def test_so_do_several_status_codes(run, provider, codes):
    provider.script = reader(("set", r"opened at (?P<value>0)"), ("add", r"(?P<value>\d+) status 200"))
    moves = [*enumerate([200, *codes * (120 // len(codes)), 200], 1000)]
    lines = [f"deposit {n} status {code}" for n, code in moves]
    result = await run("\n".join(["balance opened at 0", *lines]), slow=True)
    assert result.state == {"balance": sum(n for n, code in moves if code == 200)} and len(run.requests) < 20


@pytest.mark.parametrize(("remark", "every"), [("storniert", 100), ("cancelled", 13)])
async def test_a_remark_among_names_tells_shapes_apart(run, provider, remark, every):
    provider.script = reader(("set", r"opened at (?P<value>0)"), ("add", r"(?P<value>\d+) by post: x"))
    notes = {n: f"x{'abcdefghijklmn'[n % 14]}" if n % every else remark for n in range(1, 281)}
    lines = [f"deposit {n} by post: {note}" for n, note in notes.items()]
    result = await run("\n".join(["balance opened at 0", *lines]), slow=True)
    assert result.state == {"balance": sum(n for n in notes if n % every)} and len(run.requests) < 10


@pytest.mark.parametrize(("thousands", "point"), [",.", ".,"])
async def test_amounts_are_read_as_the_model_read_the_examples(run, provider, thousands, point):
    def script(request, _):
        written = request.messages[-1]["content"].split()[-1]
        value = float(written.replace(thousands, "").replace(point, "."))
        return fact([{"op": "add", "key": "cash", "value": value}])

    amounts = [Decimal(each) + n for n in range(10) for each in ("2.25", "1200", "-3.50", "1000.75")]
    written = [f"{each:,}".translate({ord(","): thousands, ord("."): point}) for each in amounts]
    provider.script = script
    provider.queue(fact([{"op": "set", "key": "cash", "value": 0}]))
    result = await run("\n".join(["No cash", *(f"cash moved by {each}" for each in written)]), slow=True)
    assert (result.state, len(run.requests)) == ({"cash": sum(amounts)}, 9)


@pytest.mark.parametrize("wrong", [[], [{"op": "subtract", "key": "x", "value": 1}]])
async def test_a_misread_example_is_outvoted(run, provider, wrong):
    provider.queue(fact([{"op": "set", "key": "x", "value": 0}]), fact(wrong))
    result = await run("x <- 0\n" + "".join(f"x += {n}\n" for n in range(1, 41)), slow=True)
    assert result.state == {"x": 820} and len(run.requests) <= 6


async def test_a_reading_that_the_line_does_not_explain_is_never_applied_by_code(run, provider):
    def script(request, _):
        boxes, size = map(int, re.findall(r"\d+", request.messages[-1]["content"]))
        return fact([{"op": "add" if boxes else "set", "key": "eggs", "value": boxes * size}])

    provider.script = script
    result = await run("".join(f"{n} boxes of 6 eggs\n" for n in (0, *range(2, 12))), slow=True)
    assert result.state == {"eggs": 6 * 65} and len(run.requests) <= 11 + 4


async def test_a_sentence_that_needs_its_context_is_never_read_by_rule(run, provider):
    def script(request, _):
        thing = re.findall(r"Take the (\w+)", request.text)[-1]
        holder = re.findall(r"It went to (\w+)", request.messages[-1]["content"])
        return fact({"op": "set", "key": thing, "value": each} for each in holder)

    provider.script = script
    state = {"pen": "Ann", "cup": "Bo", "hat": "Cy", "map": "Di", "axe": "Ed"}
    text = " ".join(f"Take the {thing}. It went to {holder}." for thing, holder in state.items())
    assert (await run(text, slow=True)).state == state


async def test_examples_that_are_refused_are_soon_given_up(run, provider):
    good = extractor()

    def script(request, n):
        is_alone = request.messages[-3]["content"].startswith("<names>") and "<before>" not in request.text
        return fact([{"op": "add", "key": "x", "value": "lots"}]) if is_alone else good(request, n)

    provider.script = script
    result = await run("x <- 0\n" + "".join(f"x += {n}\n" for n in range(1, 41)), slow=True)
    assert result.state == {"x": 820} and len(run.requests) <= 41 + 4


async def test_a_key_as_a_value_is_not_taken_for_text(run, provider):
    provider.script = reader(
        ("copy", r"(?P<key>\w+) = (?P<from_key>wall)"), ("set", r"(?P<key>\w+) = (?P<value>\w+)")
    )
    lines = [f"{thing} = {colour}" for colour in ("red", "blue", "green") for thing in ("door", "wall")]
    result = await run("\n".join([*lines, "gate = wall", "door = pink", "wall = grey"]), slow=True)
    assert result.state == {"door": "pink", "wall": "grey", "gate": "green"}


async def test_under_a_focus_code_follows_only_the_keys_that_the_model_chose(run, provider):
    provider.script = reader(("set", r"(?P<key>k\w) is (?P<value>\d+)"))
    names = [first + last for first in "abcdk" for last in "xyz"]
    text = "\n".join(f"{name} is {n}" for n in range(10, 20) for name in names)
    assert (await run(text, slow=True, focus="the k's")).state == {"kx": 19, "ky": 19, "kz": 19}


async def test_an_example_that_fails_gives_way_to_another(run, provider):
    good = extractor()
    provider.script = lambda r, n: Turn(error="filter") if "40" in r.messages[-1]["content"] else good(r, n)
    result = await run("x <- 0\n" + "".join(f"x += {n}\n" for n in range(1, 41)), slow=True)
    assert (result.state, result.complete) == ({"x": 820}, True)


async def test_a_log_may_grow_at_any_character(run, provider):
    provider.script = STOCK
    text = "0 bolts on hand\n" + "".join(f"Dock A. received {n} bolts.\n" for n in range(100, 120))
    for end in [*range(300, 400, 9), len(text)]:
        result = await run(text[:end])
    assert result.state == {"bolts": sum(range(100, 120))}


@both_kinds_of_model
@pytest.mark.parametrize("seed", range(2))
async def test_after_any_edits_the_state_is_that_of_the_files(run, seed, slow):
    rng = random.Random(seed)
    forms = ["a += 1;", "b += 2;", "a <- b;", "b <- a;", "b <- 5;", "// " + "." * 200]
    files = {name: rng.choices(forms, k=15) for name in ("one", "two")}
    for _ in range(5):
        lines = files[rng.choice([*files])]
        at = rng.randrange(len(lines) + 1)
        lines[at : at + rng.randrange(3)] = rng.choices(forms, k=rng.randrange(3))
        files = dict(rng.sample([*files.items()], 2))
        texts = {"start": "a <- 0; b <- 0;"} | {name: "\n".join(lines) for name, lines in files.items()}
        expected = {}
        for line in "\n".join(texts.values()).replace("//", "#").splitlines():
            exec(line.replace("<-", "="), {}, expected)
        assert (await run(texts, chunk_chars=250, slow=slow)).state == expected
