"""Load the bytes of a job's files, and parse several files at once."""

import hashlib
import os
import sys
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from queue import SimpleQueue
from typing import IO

from reread.documents.cache import ReadingCache
from reread.documents.credentials import Secret, has_secret_name, refuse_secrets
from reread.documents.document import DocumentBuilder, Original
from reread.documents.formats import IMAGE, PDF, format_of, may_hold_text
from reread.documents.read_context import (
    LIMITS,
    Binary,
    ReadContext,
    ReadProgress,
    Skipped,
    TooLarge,
    Unreadable,
    Warn,
    suffixes_of,
)
from reread.documents.text import HEAD_BYTES
from reread.errors import InputError

_Reading = Future[DocumentBuilder]

_NAME = "\0file\0"
_MAX_THREADS = 4
_READ_AHEAD = 8  # files whose bytes are in memory at once


@dataclass
class Entry:
    """One file to read, or to list as skipped."""

    source: str | IO[bytes]
    name: str
    folder: str | None = None  # the named folder in which the file was found
    skipped: Skipped | None = None
    is_named: bool = False  # whether the user named this very file
    by_agent: bool = False  # An agent that names a key file is not the user who may send it.
    warnings: list[str] = field(default_factory=list)
    skipped_parts: list[Skipped] = field(default_factory=list)  # Each name is what follows the file's own.
    original: Original | None = None

    @property
    def path(self) -> str:
        return self.source if isinstance(self.source, str) and self.source != "-" else ""

    @cached_property
    def identity(self) -> object:
        """What two entries share if they are the same file under different names."""
        with suppress(OSError):
            if self.path and (status := Path(self.path).stat()).st_ino:
                return status.st_dev, status.st_ino
        return os.path.realpath(self.path) if self.path else self.source


def read_in_parallel(entries: list[Entry], job: ReadContext) -> Iterator[tuple[Entry, _Reading]]:
    """Yield each entry once it is read, in order. The callbacks are called in the caller's thread."""
    progress: SimpleQueue[ReadProgress | None] = SimpleQueue()
    cancelled = threading.Event()
    job_in_threads = replace(job, on_progress=progress.put, cancelled=cancelled)
    threads = ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS))
    cache = ReadingCache()
    started = ((entry, _start(entry, job_in_threads, cache, threads)) for entry in entries)
    pending: deque[tuple[Entry, _Reading]] = deque()
    try:
        for done in range(len(entries)):
            pending += islice(started, _READ_AHEAD - len(pending))
            entry, future = pending.popleft()
            future.add_done_callback(lambda _: progress.put(None))
            job.on_progress(ReadProgress(entry.name, done, len(entries), "files"))
            for step in iter(progress.get, None):
                job.on_progress(step)
            for warning in dict.fromkeys(entry.warnings):
                job.warn(warning)
            yield entry, future
    finally:
        cancelled.set()
        threads.shutdown(cancel_futures=True)
        cache.trim()


def _start(entry: Entry, job: ReadContext, cache: ReadingCache, threads: ThreadPoolExecutor) -> _Reading:
    """Load a file's bytes here, where Ctrl-C can end a wait on a pipe, and parse them in a thread."""
    name = entry.path or entry.name
    context = replace(job, name=name, suffixes=suffixes_of(name))
    try:
        if not entry.is_named:  # A folder may hold gigabytes of video, so the first bytes are tried first.
            with explained(name), Path(name).open("rb") as file:
                if not may_hold_text(file.read(HEAD_BYTES), context):
                    raise Binary(name)
        return threads.submit(_parse, entry, read_bytes(entry.source, name, job.warn), context, cache)
    except Unreadable as error:
        failed: _Reading = Future()
        failed.set_exception(error)
        return failed


def _parse(entry: Entry, data: bytes, context: ReadContext, cache: ReadingCache) -> DocumentBuilder:
    """Parse under a placeholder for the name, so that what is cached also suits a copy of the file."""

    def named(text: str) -> str:
        return text.replace(_NAME, context.name)

    unnamed = replace(
        context,
        name=_NAME,
        warn=lambda text: entry.warnings.append(named(text)),
        on_progress=lambda step: context.on_progress(replace(step, name=named(step.name))),
        used={},
        skipped=[],
    )
    try:
        content = cache.extract(data, unnamed)
        if entry.by_agent and has_secret_name(entry.name):
            raise Secret(context.name)
        if entry.by_agent or not entry.is_named:
            refuse_secrets(content.text, context.name, context.suffix)
    except Unreadable as error:
        error.args = (named(str(error)),)
        raise
    entry.skipped_parts = [
        Skipped(part.name.removeprefix(_NAME), part.reason, named(part.error)) for part in unnamed.skipped
    ]
    if content.sections[0].page and (kind := format_of(data, context)) in (PDF, IMAGE):
        source = os.path.realpath(entry.path) if entry.path and Path(entry.path).is_file() else data
        entry.original = Original(kind is PDF, hashlib.sha256(data).hexdigest(), source)
    return content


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
