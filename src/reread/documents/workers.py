"""Run a reader in a separate process, so that a crash or a runaway in a native parser ends one file only.

The workers are plain subprocesses. With `multiprocessing`, each would import the user's script again.
"""

import atexit
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace

from reread.documents.document import DocumentBuilder
from reread.documents.read_context import ReadContext, Unreadable

Reader = Callable[[bytes, ReadContext], DocumentBuilder]

CPU_SECONDS = 120.0  # for one file, or for one page of a PDF
OCR_MEMORY = 4_000_000_000
_POLL_SECONDS = 0.02
_IDLE_SECONDS = 10

_lock = threading.Lock()
_idle: list["_Worker"] = []
_alive: set["_Worker"] = set()


def run_isolated(
    reader: Reader, data: bytes, context: ReadContext, memory: int = 2_000_000_000
) -> DocumentBuilder:
    """Call `reader` in a worker, whose memory may grow by `memory` bytes and a few copies of the file."""
    if context.cancelled is None:  # This process is already a worker.
        return reader(data, context)
    with _lock:
        worker = _idle.pop() if _idle else None
    if worker is None or worker.process.poll() is not None:
        worker = _Worker()
    try:
        outcome = worker.run(reader, data, context, memory + 4 * len(data))
    except BaseException:
        worker.stop()
        raise
    worker.idle_since = time.monotonic()
    with _lock:
        _idle.append(worker)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


class _Worker:
    """One process, and a thread that ends it when it passes a limit or has been idle for a while."""

    def __init__(self) -> None:
        import psutil

        # With -P, a file such as email.py in the current folder is not imported in place of a library.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, map(str, sys.path)))},
        )
        self.idle_since = 0.0
        self._usage = psutil.Process(self.process.pid)
        self._context: ReadContext | None = None
        self._memory = self._memory_at_start = self._steps = 0
        self._stopped_for = ""
        _alive.add(self)
        threading.Thread(target=self._watch, daemon=True).start()

    def run(
        self, reader: Reader, data: bytes, context: ReadContext, memory: int
    ) -> DocumentBuilder | Exception:
        assert self.process.stdin and self.process.stdout
        self._memory, self._memory_at_start = memory, self._usage.memory_info().rss
        self._steps += 1
        self._context = context
        try:
            portable = replace(context, warn=print, on_progress=print, cancelled=None)
            pickle.dump((reader, data, portable), self.process.stdin)
            self.process.stdin.flush()
            while (message := pickle.load(self.process.stdout))[0] != "done":
                self._steps += 1
                if message[0] == "warning":
                    context.warn(message[1])
                elif message[0] == "ocr":
                    self._memory = max(memory, OCR_MEMORY)
                    context.on_progress(message[1])
        except (EOFError, OSError, pickle.UnpicklingError):
            raise self._failure(context) from None
        finally:
            self._context = None
        outcome: DocumentBuilder | Exception = message[1]
        context.used.update(message[2])
        return outcome

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        _alive.discard(self)
        for pipe in filter(None, (self.process.stdin, self.process.stdout)):
            with suppress(OSError):
                pipe.close()

    def _failure(self, context: ReadContext) -> BaseException:
        if self.process.wait() == -signal.SIGINT:  # Ctrl-C reaches the workers too.
            return KeyboardInterrupt()
        if context.cancelled and context.cancelled.is_set():
            return CancelledError()
        cause = f"passed the limit of {self._stopped_for}" if self._stopped_for else "crashed"
        return Unreadable(
            f"{context.name} could not be read: its parser {cause}. Save it again, or split it."
        )

    def _watch(self) -> None:
        import psutil

        steps, cpu_at_step = 0, 0.0
        with suppress(psutil.Error):
            while self.process.poll() is None:
                time.sleep(_POLL_SECONDS)
                if (context := self._context) is None:
                    self._retire_if_idle()
                    continue
                cpu = sum(self._usage.cpu_times()[:2])
                if steps != self._steps:
                    steps, cpu_at_step = self._steps, cpu
                if self._usage.memory_info().rss - self._memory_at_start > self._memory:
                    self._stopped_for = f"{self._memory // 1_000_000:,} MB of memory"
                elif cpu - cpu_at_step > CPU_SECONDS:
                    self._stopped_for = f"{CPU_SECONDS:g} seconds"
                must_stop = self._stopped_for or (context.cancelled and context.cancelled.is_set())
                if must_stop and self._context is context:  # By now it may be reading another job's file.
                    self.process.kill()
                    return
                self._stopped_for = ""

    def _retire_if_idle(self) -> None:
        with _lock:
            if self not in _idle or time.monotonic() - self.idle_since < _IDLE_SECONDS:
                return
            _idle.remove(self)
        self.stop()


_send: Callable[..., None] | None = None


def finish_step() -> None:
    """Tell the parent that a page is done, which restarts the limit on time."""
    if _send:
        _send("step")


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
            send("done", outcome, context.used)


@atexit.register
def _stop_all() -> None:
    for worker in list(_alive):
        worker.process.kill()


def _forget_all() -> None:
    """A forked child must not share its parent's workers."""
    global _lock
    _lock = threading.Lock()
    _idle.clear()
    _alive.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_all)
