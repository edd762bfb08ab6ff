"""Start commands and servers for the scripts in this folder, and measure them."""

import http.client
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager

import psutil

ROUNDS = 9  # the most times that `best` runs each command
REREAD = [sys.executable, "-m", "reread"]
# A fork inherits its parent's peak memory, so a small process starts the command.
WATCHER = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
_, status, used = os.wait4(child.pid, 0)
assert not status
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


def run(command):
    """The wall seconds, CPU seconds and peak megabytes of a command."""
    with tempfile.TemporaryDirectory() as home:
        # An installed package has its bytecode.
        environment = {**os.environ, "REREAD_HOME": home, "PYTHONDONTWRITEBYTECODE": ""}
        figures = subprocess.check_output([sys.executable, "-c", WATCHER, *command], env=environment)
    return [float(figure) for figure in figures.split()]


def best(commands, count=None):
    """The commands take turns, so that a slow spell of the machine falls on all alike."""
    rounds = [[run(command) for command in commands] for _ in range(min(count or ROUNDS, ROUNDS))]
    return [[min(column) for column in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(command, port, health, env=None):
    """Yield a server's process and the seconds until it first answered."""
    began = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), env={**os.environ, **(env or {})}, **quiet) as process:
        try:
            while not answers(port, health):
                if process.poll() is not None:
                    sys.exit(f"This did not start: {' '.join(map(str, command))}")
                time.sleep(0.01)
            yield process, time.perf_counter() - began
        finally:
            process.terminate()


def answers(port, path):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    try:
        connection.request("GET", path)
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


def resident_mb(process):
    parent = psutil.Process(process.pid)
    return sum(each.memory_info().rss for each in (parent, *parent.children(recursive=True))) / 1e6
