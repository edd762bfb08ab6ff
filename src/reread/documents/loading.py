"""Load the bytes of a job's files, and parse several files at once."""

import os
import sys
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from queue import SimpleQueue
from typing import IO

from reread.documents.document import DocumentBuilder
from reread.documents.formats import extract, may_hold_text
from reread.documents.read_context import (
    LIMITS,
    Binary,
    ReadContext,
    ReadProgress,
    Skipped,
    TooLarge,
    Unreadable,
    Warn,
)
from reread.documents.text import HEAD_BYTES
from reread.errors import InputError

_Outcome = (
    DocumentBuilder | Unreadable | None
)  # None stands for a file that has been read under another name.

_MAX_THREADS = 4
_READ_AHEAD = 8  # files whose bytes are in memory at once


@dataclass
class Entry:
    """One file to read, or to list as skipped."""

    source: str | IO[bytes]
    name: str
    folder: str | None = None  # the named folder in which the file was found
    skipped: Skipped | None = None
    warnings: list[str] = field(default_factory=list)
    was_read: bool = False

    @property
    def path(self) -> str:
        return self.source if isinstance(self.source, str) and self.source != "-" else ""


def read_in_parallel(entries: list[Entry], job: ReadContext) -> Iterator[tuple[Entry, _Outcome]]:
    """Yield the outcomes in order. Warnings and progress are passed on in the caller's thread."""
    progress: SimpleQueue[ReadProgress | None] = SimpleQueue()
    pending: deque[tuple[Entry, Future[DocumentBuilder | None]]] = deque()
    waiting, seen, cancelled = iter(entries), set[object](), threading.Event()
    threads = ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS))
    try:
        for done in range(len(entries)):
            for entry in islice(waiting, _READ_AHEAD - len(pending)):
                context = replace(job, name=entry.path or entry.name, used={}, cancelled=cancelled)
                context = replace(context, warn=entry.warnings.append, on_progress=progress.put)
                future = _start(entry, context, seen, threads, job.warn)
                future.add_done_callback(lambda _: progress.put(None))
                pending.append((entry, future))
            entry, future = pending.popleft()
            job.on_progress(ReadProgress(entry.name, done, len(entries), "files"))
            while not (future.done() and progress.empty()):
                if step := progress.get():
                    job.on_progress(step)
            for warning in dict.fromkeys(entry.warnings):
                job.warn(warning)
            error = future.exception()
            yield entry, error if isinstance(error, Unreadable) else future.result()
    finally:
        cancelled.set()
        threads.shutdown(cancel_futures=True)


def _start(
    entry: Entry, context: ReadContext, seen: set[object], threads: ThreadPoolExecutor, warn: Warn
) -> Future[DocumentBuilder | None]:
    """Load a file's bytes here, where Ctrl-C can end a wait on a pipe, and parse them in a thread."""
    future: Future[DocumentBuilder | None] = Future()
    try:
        if (identity := _identity(entry.path) if entry.path else entry.source) in seen:
            future.set_result(None)
            return future
        if entry.folder:
            _refuse_binary(Path(entry.path))
        data = read_bytes(entry.source, context.name, warn)
    except Unreadable as error:
        future.set_exception(error)
        return future
    seen.add(identity)
    return threads.submit(extract, data, context)


def _refuse_binary(path: Path) -> None:
    """Look at the first bytes only, because a folder may hold gigabytes of video or weights."""
    with explained(str(path)), path.open("rb") as file:
        if not may_hold_text(file.read(HEAD_BYTES), path.suffix.lower()):
            raise Binary(str(path))


def read_bytes(source: str | IO[bytes], name: str, warn: Warn) -> bytes:
    limit = LIMITS["bytes"]
    with explained(name):
        if not isinstance(source, str):
            data = source.read(limit + 1)
        elif source == "-":
            data = _read_stdin(warn)
        else:
            with Path(source).open("rb") as file:
                if (size := os.fstat(file.fileno()).st_size) > limit:
                    raise TooLarge(name, "bytes", limit)
                # Pipes and devices have no size, and may have no end.
                data = file.read() if size and file.seekable() else file.read(limit + 1)
    if isinstance(data, str):
        raise InputError(f"{name} was opened as text. Open it in binary mode, with 'rb'.")
    if len(data) > limit:
        raise TooLarge(name, "bytes", limit)
    return data


def _read_stdin(warn: Warn) -> bytes:
    if sys.stdin is None or sys.stdin.closed:
        return b""
    if sys.stdin.isatty():
        warn("Reading from the terminal. End the text with Ctrl-D (Ctrl-Z and Enter on Windows).")
    if not hasattr(sys.stdin, "buffer"):  # Notebooks replace standard input with a text stream.
        return sys.stdin.read(LIMITS["bytes"] + 1).encode(errors="replace")
    return sys.stdin.buffer.read(LIMITS["bytes"] + 1)


def _identity(path: str) -> object:
    status = file_status(path)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def file_status(path: str) -> os.stat_result:
    if not path:
        raise InputError("A file name is empty. Give a file, a folder, or - for standard input.")
    with explained(path):
        return Path(path).stat()


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turn the system's error about a file into one that names the file and a remedy."""
    try:
        yield
    except FileNotFoundError as error:
        remedy = "Download it and give the file." if "://" in name else "Check the path."
        raise Unreadable(f"{name} does not exist. {remedy}") from error
    except InputError:
        raise
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise Unreadable(
            f"Cannot read {name[:300]}: {reason}. Check the path and its permissions."
        ) from error
