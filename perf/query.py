"""A query on a CSV and on a log of 10 and 100 MB, against the DuckDB command line on the same CSV.

    python -m perf.query [MEGABYTES]

The model is scripted, and `duckdb` must be on the PATH. Memory is that of the largest process.
"""

import random
import sys
import tempfile
from pathlib import Path

from perf.processes import REREAD, run
from tests.provider import Provider

NAMES = '{"1": "path", "2": "user", "3": "status"}'
QUESTION = ["-q", "How many?", "--window", "4000"]  # The input must not fit, or it is read whole.
QUERIES = {
    "sales.csv": "SELECT region, sum(amount) FROM {} WHERE day >= '2031-07-01' GROUP BY region",
    "app.log": "SELECT count(DISTINCT user) FROM {} WHERE status = 500 AND time_of_day >= '14:00'",
}


def write(path, megabytes):
    rng = random.Random(1)
    with path.open("w") as file:
        size = file.write("day,region,customer,amount,note\n") if path.suffix == ".csv" else 0
        while size < megabytes * 1e6:
            day, user = f"2031-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}", f"u{rng.randint(1, 9999)}"
            if path.suffix == ".csv":
                region = rng.choice(["north", "south", "east"])
                line = f'{day},{region},{user},{rng.random() * 3000:.2f},"order {size}, by post"'
            else:
                clock = f"{rng.randint(0, 23):02}:{rng.randint(0, 59):02}:{rng.randint(0, 59):02}"
                status = rng.choice([200, 200, 200, 404, 500])
                line = f"{day} {clock} INFO [http] GET /orders/{size} by {user} returned {status}"
            size += file.write(f"{line}\n")


def show(label, figures, base=None, of=""):
    wall, cpu, peak = figures
    ratios = ", ".join(f"{a / b:.1f}" for a, b in zip(figures, base, strict=True)) if base else ""
    print(f"{label}: {wall:.1f} s, {cpu:.1f} s of CPU, {peak:.0f} MB" + (ratios and f"; {ratios} times {of}"))


def main(largest):
    with tempfile.TemporaryDirectory() as folder, Provider(record=False, instant=True) as provider:
        for name, sql in QUERIES.items():
            path, measured = Path(folder, name), []
            provider.script = f"{NAMES}\n```sql\n{sql.format(path.stem)}\n```"
            for megabytes in (largest / 10, largest):
                write(path, megabytes)
                measured.append(run([*REREAD, "ask", str(path), *QUESTION, *provider.flags()]))
            show(f"{name}, {largest / 10:g} MB", measured[0])
            show(f"{name}, {largest:g} MB", measured[1], measured[0], "a tenth of it")
            if path.suffix == ".csv":
                show("duckdb", bare := run(["duckdb", "-c", sql.format(f"'{path}'")]))
                show("reread", measured[1], bare, "duckdb")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 100)
