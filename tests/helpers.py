import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from threading import current_thread, main_thread

import pytest

from tests.forked_cli import ForkServer

ROOT = Path(__file__).parent.parent
REREAD = [sys.executable, "-m", "reread"]
fork_server = cache(ForkServer)


def shared_data(name):
    """A real recording or data file kept beside the checkout. Skips the test where it is absent."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"needs ../shared/data/{name}, which is not part of the project")
    return path


def run_cli(*arguments, stdin="", env=None, cwd=None, timeout=300):
    """Run `reread` as a user would, in a process of its own."""
    arguments, environment = list(map(str, arguments)), {**os.environ, **(env or {})}
    # A fork's Python has already read its own environment variables.
    needs_new_python = any(name.startswith(("PYTHON", "LC_")) for name in env or ())
    if sys.platform == "linux" and current_thread() is main_thread() and not needs_new_python:
        return fork_server().run(arguments, stdin.encode(), environment, cwd, timeout)
    return subprocess.run(
        [*REREAD, *arguments],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        env=environment,
        cwd=cwd,
        timeout=timeout,
    )
