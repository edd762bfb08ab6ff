"""Score `reread track` on made-up diaries or logs, by whether the whole final state is right.

    python -m perf.tracking tune|test|logs [--model MODEL] [--base-url URL]

A state is right if the result is complete, each thing has a key, and every key for it has the right value.
Other keys, such as one for the weather, are counted apart. A log's state is computed as it is written.
"""

import argparse
import asyncio
import random
import re
import tempfile
import tomllib
from datetime import datetime, timedelta
from pathlib import Path

import reread

LINES = 2000
PARTS = ["hex bolts", "washers", "wing nuts", "hinges", "cable ties", "rivets"]
SETTINGS = ["db.timeout", "cache.size", "pool.max", "retry.limit"]
USERS = [f"{first}.{last}" for first in ("ana", "bo", "cy", "di", "ed") for last in ("kim", "roy", "fox")]


def times(rng):
    at = datetime(2031, 3, 14, 9)
    while True:
        yield (at := at + timedelta(seconds=rng.randint(1, 4000)))


def stock_log(rng):
    state, clock = {part: rng.randint(500, 900) for part in PARTS}, times(rng)
    lines = [f"{next(clock)} stocktake: {count} {part} on hand" for part, count in state.items()]
    for _ in range(LINES):
        part, count = rng.choice(PARTS), rng.randint(2, 40)
        form, sign = rng.choice([("received {}", 1), ("shipped {}", -1), ("shipped {} - CANCELLED", 0)])
        lines.append(f"{next(clock)} {form.format(f'{count} {part}')}")
        state[part] += sign * count
    return lines, state


def audit_trail(rng):
    state, clock, lines = dict.fromkeys(SETTINGS, 10), times(rng), []
    for _ in range(LINES):
        who, name, value = rng.choice(USERS), rng.choice(SETTINGS), rng.randint(11, 500)
        start = f"[{next(clock):%Y-%m-%dT%H:%M:%SZ}] {who}"
        if (kind := rng.random()) < 0.5:
            lines.append(f"{start} changed {name} from {state[name]} to {value}")
            state[name] = value
        elif kind < 0.7:
            lines.append(f"{start} switched log.level to {(level := rng.choice(['debug', 'info', 'warn']))}")
            state["log.level"] = level
        else:
            lines.append(f"{start} tried to change {name} to {value}: permission denied")
    return lines, state


def german_log(rng):
    state = {name: rng.randint(500, 900) for name in ("Schrauben", "Dübel", "Nägel", "Muttern")}
    lines, clock = [f"Anfangsbestand: {count} {name}." for name, count in state.items()], times(rng)
    forms = [("wurden geliefert", 1), ("wurden verkauft", -1), ("wurden nicht geliefert", 0)]
    for _ in range(LINES):
        name, count, (what, sign) = rng.choice([*state]), rng.randint(2, 40), rng.choice(forms)
        lines.append(f"{next(clock):%d.%m.%Y}: {count} {name} {what}.")
        state[name] += sign * count
    return lines, state


def problems(name):
    if name != "logs":
        return tomllib.loads(Path("perf/diaries.toml").read_text("utf-8"))[name]
    made = (make(random.Random(0)) for make in (stock_log, audit_trail, german_log))
    return [{"text": "\n".join(lines) + "\n", "state": state} for lines, state in made]


def wrong_things(state, expected):
    def is_right(value, wanted):
        return re.search(wanted, str(value), re.I) if isinstance(wanted, str) else value == wanted

    held = {thing: [v for key, v in state.items() if re.search(thing, key, re.I)] for thing in expected}
    return [t for t, found in held.items() if not found or not all(is_right(v, expected[t]) for v in found)]


async def score(session, path, problem):
    events = []
    path.write_text(problem["text"], "utf-8")
    try:
        result = await session.track_async(path, ledger=path.with_suffix(".db"), on_event=events.append)
    except reread.IncompleteError as error:
        result = error.result
    wrong = wrong_things(result.state, problem["state"])
    others = [key for key in result.state if not re.search("|".join(problem["state"]), key, re.I)]
    calls = sum(event.kind == "ended" for event in events)
    print(f"{path.stem}: {calls} calls, wrong {wrong}, missing {result.missing[:3]}, state {result.state}")
    return result.complete and not wrong, not others, len(problem["state"]) - len(wrong)


async def main(name, **settings):
    chosen = problems(name)
    with tempfile.TemporaryDirectory() as folder:
        async with reread.Session(**{key: value for key, value in settings.items() if value}) as session:
            scores = await asyncio.gather(
                *(score(session, Path(folder, f"{n}.txt"), each) for n, each in enumerate(chosen, 1))
            )
    right, things = [exact for is_right, exact, _ in scores if is_right], sum(len(p["state"]) for p in chosen)
    print(f"{len(right)} of {len(chosen)} states are right, {sum(right)} of them with no other key.")
    print(f"{sum(count for _, _, count in scores)} of {things} values are right.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["tune", "test", "logs"])
    parser.add_argument("--model")
    parser.add_argument("--base-url")
    asyncio.run(main(**vars(parser.parse_args())))
