"""Run a reader in a separate process, so that a crash or a runaway in a native parser ends one file only.

The workers are plain subprocesses. `multiprocessing` imports the user's script again in each, and loky's
helper processes import from the current folder, so they would run a `random.py` among the documents.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import psutil

from reread.documents.read_context import ParserFailed, ReadContext, Unreadable

T = TypeVar("T")
Reader = Callable[[bytes, ReadContext], T]

CPU_SECONDS = 120.0  # for one file, or for one page of a PDF
OCR_MEMORY = 4_000_000_000
_POLL_SECONDS = 0.02
_IDLE_SECONDS = 10

_idle: dict[int, list["_Worker"]] = defaultdict(list)  # by owner, so that a fork takes none of its parent's
_send: Callable[..., None] = lambda *_: None  # noqa: E731  (A worker replaces it.)


def run_isolated(reader: Reader[T], data: bytes, context: ReadContext, memory: int) -> T:
    """Call `reader` in a worker, whose memory may grow by `memory` bytes and a few copies of the file."""
    if context.cancelled is None:  # This process is already a worker.
        return reader(data, context)
    worker = _take_idle_worker() or _Worker()
    try:
        outcome = worker.run(reader, data, context, memory + 4 * len(data))
    except BaseException:
        worker.stop()
        raise
    worker.release()
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _take_idle_worker() -> "_Worker | None":
    with suppress(IndexError):
        worker = _idle[os.getpid()].pop()
        worker.idle_timer.cancel()
        return worker if worker.process.poll() is None else None
    return None


class _Worker:
    """One process. It ends when it passes a limit, has been idle for a while, or loses its parent."""

    def __init__(self) -> None:
        # With -P, a file such as email.py in the current folder is not imported in place of a library.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, map(str, sys.path)))},
        )
        self._messages: SimpleQueue[tuple[str, Any]] = SimpleQueue()
        threading.Thread(target=self._receive, daemon=True).start()
        # In a Windows venv, Popen starts a launcher, and the parser is the launcher's child.
        self._parser = psutil.Process(self._messages.get()[1] or self.process.pid)

    def run(self, reader: Reader[T], data: bytes, context: ReadContext, memory: int) -> T | Exception:
        """Send one file, pass on the reader's warnings and progress, and watch the limits."""
        assert self.process.stdin and context.cancelled
        cause = "crashed"
        with suppress(OSError, psutil.Error):
            memory_at_start, cpu_at_step = self._parser.memory_info().rss, self._cpu_seconds()
            portable = replace(context, warn=print, on_progress=print, skipped=[], cancelled=None)
            pickle.dump((reader, data, portable), self.process.stdin)
            self.process.stdin.flush()
            while not context.cancelled.is_set():
                with suppress(Empty):
                    match self._messages.get(timeout=_POLL_SECONDS):
                        case "done", (outcome, used, skipped):
                            context.skipped.extend(skipped)
                            context.used.update(used)
                            return outcome  # type: ignore[no-any-return]
                        case "warning", text:
                            context.warn(text)
                        case "ocr", progress:
                            memory = max(memory, OCR_MEMORY)
                            context.on_progress(progress)
                        case "exit", _:
                            break
                    cpu_at_step = self._cpu_seconds()
                if self._parser.memory_info().rss - memory_at_start > memory:
                    cause = f"passed the limit of {memory // 1_000_000:,} MB of memory"
                    break
                if self._cpu_seconds() - cpu_at_step > CPU_SECONDS:
                    cause = f"passed the limit of {CPU_SECONDS:g} seconds"
                    break
        self.stop()
        if self.process.returncode == -signal.SIGINT:  # Ctrl-C reaches the workers too.
            raise KeyboardInterrupt
        if context.cancelled.is_set():
            raise CancelledError
        raise ParserFailed(context.name, cause)

    def release(self) -> None:
        """Offer this worker for the next file, and stop it if none comes."""
        self.idle_timer = threading.Timer(_IDLE_SECONDS, self._stop_if_idle)
        self.idle_timer.daemon = True
        self.idle_timer.start()
        _idle[os.getpid()].append(self)

    def stop(self) -> None:
        with suppress(psutil.Error):
            self._parser.kill()
        self.process.wait()
        assert self.process.stdin
        with suppress(OSError):
            self.process.stdin.close()

    def _stop_if_idle(self) -> None:
        with suppress(ValueError):
            _idle[os.getpid()].remove(self)
            self.stop()

    def _cpu_seconds(self) -> float:
        return sum(self._parser.cpu_times()[:2])

    def _receive(self) -> None:
        assert self.process.stdout
        with self.process.stdout as pipe, suppress(Exception):
            while True:
                self._messages.put(pickle.load(pipe))
        self._messages.put(("exit", None))


def finish_step() -> None:
    """Tell the parent that a page is done, which restarts the limit on time."""
    _send("step", None)


def serve() -> None:
    """The worker's loop. It ends when the parent closes the pipe."""
    global _send
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not reach the pipe.

    def send(*message: object) -> None:
        pickle.dump(message, replies)
        replies.flush()

    _send = send
    send("started", os.getpid())
    with suppress(EOFError):
        while True:
            reader, data, context = pickle.load(sys.stdin.buffer)
            context = replace(
                context, warn=lambda text: send("warning", text), on_progress=lambda step: send("ocr", step)
            )
            try:
                outcome = reader(data, context)
            except Unreadable as error:
                outcome = error
            except Exception as error:  # A library's own errors may not survive pickling.
                outcome = RuntimeError(str(error) or type(error).__name__)
            send("done", (outcome, context.used, context.skipped))
