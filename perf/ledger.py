"""Time a ledger of a million events on 1,000 keys: import, open, correct, explain and verify."""

import argparse
import json
import random
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from reread.documents import read_text
from reread.ledger.commit import import_events
from reread.ledger.ledger import Ledger

AMENDMENTS = 5_000  # in each of four commits


def write_events(path: Path, events: int, keys: int) -> None:
    rng = random.Random(0)
    with path.open("w") as file:
        for n in range(events):
            key = f"item-{n if n < keys else rng.randrange(keys)}"
            op = "set" if n < keys else rng.choice(("set", "add", "add", "copy"))
            operand = {"from_key": f"item-{rng.randrange(keys)}"} if op == "copy" else {"value": n % 97}
            print(json.dumps({"op": op, "key": key, **operand, "source": f"feed:{n}"}), file=file)


def timed(action: Callable[[], object], repeats: int = 1) -> tuple[float, float]:
    """The median seconds on the clock and on the processor."""
    runs = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        action()
        runs.append((time.perf_counter() - wall, time.process_time() - cpu))
    return statistics.median(run[0] for run in runs), statistics.median(run[1] for run in runs)


def bare_insert(source: Path, target: Path) -> None:
    """The floor: parse each line and put it in a table, with no checks, order or state."""
    with source.open("rb") as lines, closing(sqlite3.connect(target)) as db, db:
        db.execute("CREATE TABLE log (op, key, source)")
        rows = ((event["op"], event["key"], event["source"]) for event in map(json.loads, lines))
        db.executemany("INSERT INTO log VALUES (?, ?, ?)", rows)


def open_and_read(path: Path) -> None:
    with Ledger(path) as ledger:
        ledger.state()


def corrections(ledger: Ledger, events: int) -> None:
    for since in sorted({min(count, events) for count in (10_000, 100_000, 1_000_000)}):
        wall, cpu = timed(lambda since=since: ledger.amend(events - since + 1, op="set", value=-since))
        each = f"{wall / since * 1e6:.1f} µs an event, {cpu / since * 1e6:.1f} on the processor"
        print(f"correction, {since:>9,} events since its checkpoint: {wall * 1e3:8.1f} ms ({each})")
    ledger.checkpoint()
    recent = ledger.commit({"op": "add", "key": "item-0", "value": 1} for _ in range(100)).ids[0]
    wall, _ = timed(lambda: ledger.amend(recent, value=2), 5)
    print(f"correction, {100:>9,} events since its checkpoint: {wall * 1e3:8.1f} ms")


def repeated_amendments() -> None:
    """The time for each amendment of one event should not depend on how many came before it."""
    with Ledger(":memory:") as ledger:
        ledger.set("a", 0)
        for total in range(AMENDMENTS, 5 * AMENDMENTS, AMENDMENTS):
            _, together = timed(lambda: ledger.commit({"amend": 1, "value": n} for n in range(AMENDMENTS)))
            _, alone = timed(lambda: ledger.amend(1, value=0), 99)
            each = f"{together / AMENDMENTS * 1e6:.0f} µs in a commit, {alone * 1e6:.0f} µs alone"
            print(f"amendment {total:>6,} of one event: {each}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--keys", type=int, default=1000)
    size = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        source, path = Path(name, "events.jsonl"), Path(name, "ledger.db")
        write_events(source, size.events, size.keys)
        _, floor = timed(lambda: bare_insert(source, Path(name, "bare.db")))
        with Ledger(path) as ledger:
            wall, cpu = timed(lambda: import_events(ledger.database, read_text(source), source.name))
        print(
            f"import of {size.events:,} events on {size.keys:,} keys: {size.events / wall:,.0f} a second "
            f"({size.events / cpu:,.0f} by processor time, {cpu / floor:.1f}x a bare parse and insert); "
            f"{path.stat().st_size / size.events:.0f} bytes an event"
        )
        print(f"open and current state: {timed(lambda: open_and_read(path), 9)[0] * 1e3:.1f} ms")
        with Ledger(path) as ledger:
            middle = size.events // 2 - 1
            print(f"state as of event {middle:,}: {timed(lambda: ledger.state(middle))[0] * 1e3:.0f} ms")
            print(f"why: {timed(lambda: ledger.why('item-0'))[0] * 1e3:.1f} ms")
            corrections(ledger, size.events)
            print(f"one durable write: {timed(lambda: ledger.add('item-0', 1), 99)[0] * 1e3:.2f} ms")
            faults: list[str] = []
            print(f"verify: {timed(lambda: faults.extend(ledger.verify()))[0]:.1f} s, {len(faults)} faults")
    repeated_amendments()


if __name__ == "__main__":
    main()
