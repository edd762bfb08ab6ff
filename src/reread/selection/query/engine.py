"""Run a model's queries in a process of their own, within limits that hold whatever a query says.

DuckDB's settings keep a query from files, the network and extensions. But its memory limit leaves out large
single values, and it cannot be interrupted inside a function, so the process also watches itself.
This file is that process's script. It imports nothing of reread, so that it starts quickly.
"""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from typing import Any

SECONDS, MEMORY_BYTES = 60.0, 2_000_000_000
MOST_ROWS, _CELL_CHARS = 10_000, 10_000
OFFLINE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
_LIMITS = {71: "It passed the limit on time.", 72: "It passed the limit on memory."}  # by exit status


def run_selects(database: str, selects: Sequence[str]) -> list[dict[str, Any]]:
    """Return each statement's `columns`, which are `numeric`, and its `rows` as text; or an `error`."""
    child = subprocess.run(
        [sys.executable, "-P", __file__],
        input=json.dumps([database, selects, SECONDS, MEMORY_BYTES]).encode(),
        capture_output=True,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, map(str, sys.path)))},
    )
    results = [json.loads(line) for line in child.stdout.split(b"\n")[:-1]]
    crash = f"The engine stopped. {child.stderr[-300:].decode(errors='replace')}"
    return results + [{"error": _LIMITS.get(child.returncode, crash)}] * (len(selects) - len(results))


def _watch(seconds: float, memory: int) -> None:
    import psutil

    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if psutil.Process().memory_info().rss > memory:
            os._exit(72)
        time.sleep(0.02)
    os._exit(71)


def _serve(database: str, selects: Sequence[str], seconds: float, memory: int) -> None:
    import duckdb

    threading.Thread(target=_watch, args=(seconds, memory), daemon=True).start()
    # One thread makes the order of tied rows, and the last digit of a sum, the same each time.
    limits: dict[str, Any] = {"threads": 1, "memory_limit": f"{memory // 2}B", "temp_directory": ""}
    db = duckdb.connect(database, read_only=True, config=OFFLINE | limits)
    db.execute(
        "SET enable_progress_bar = false; SET enable_external_access = false; SET lock_configuration = true"
    )
    for select in selects:
        result: dict[str, Any] = {"error": "Only one SELECT statement may run."}
        try:
            if [each.type for each in db.extract_statements(select)] == [duckdb.StatementType.SELECT]:
                found = db.sql(select)
                rows = found.limit(MOST_ROWS + 1).project("COLUMNS(*)::TEXT").fetchall()
                result = {
                    "columns": found.columns,
                    "numeric": [
                        each.id.endswith(("int", "integer", "decimal", "double", "float"))
                        for each in found.types
                    ],
                    "rows": [
                        [c and c[:_CELL_CHARS] + "…" * (len(c) > _CELL_CHARS) for c in row] for row in rows
                    ],
                }
        except duckdb.Error as error:
            result = {"error": str(error)}
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    _serve(*json.load(sys.stdin))
