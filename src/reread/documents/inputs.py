"""Read the files, folders and streams that a user names."""

import io
import os
import stat
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from reread.documents.document import STDIN, Document
from reread.documents.folders import describe_skipped, walk_folder
from reread.documents.formats import extract, may_hold_text
from reread.documents.gitignore import exclusion_rules, is_ignored
from reread.documents.read_context import (
    MAX_BYTES,
    Binary,
    ReadContext,
    ReadProgress,
    SizeLimit,
    Skipped,
    Unreadable,
    Warn,
)
from reread.documents.text import HEAD_BYTES, decode_text
from reread.errors import InputError

PathLike = str | os.PathLike[str]
Source = PathLike | IO[bytes]


@dataclass(frozen=True)
class Inputs:
    """The documents of one job, and what was left out of it."""

    documents: list[Document]
    skipped: list[Skipped]


def read_inputs(
    sources: Source | Sequence[Source],
    *,
    exclude: str | Sequence[str] = (),
    roots: Sequence[PathLike] | None = None,
    skip_unreadable: bool = False,
    warn: Warn = warnings.warn,
    on_progress: Callable[[ReadProgress], None] = lambda _: None,
) -> Inputs:
    """Read files, folders, open binary files, and standard input for "-". This call blocks.

    A file that cannot be read is skipped with a warning if it was found in a folder. If it was named,
    it raises InputError, unless `skip_unreadable` is set. With `roots`, only regular files and folders
    inside those folders may be named. Both callbacks are called in the caller's thread.
    """
    given = _distinct(sources)
    excluded = exclusion_rules([exclude] if isinstance(exclude, str) else exclude)
    # Every name is checked before any slow file is read.
    folders = {source for source in given if isinstance(source, str) and _is_folder(source, roots)}
    entries: list[_Entry] = []
    for source in given:
        if not isinstance(source, str):
            name = getattr(source, "name", None)
            entries.append(_Entry(source, name if isinstance(name, str) else "file"))
        elif source in folders:
            prefix = Path(source if len(given) > 1 else "")
            for found in walk_folder(Path(source), excluded):
                skipped, relative = (found, found.name) if isinstance(found, Skipped) else (None, found)
                path = str(Path(source, relative))
                name = (prefix / relative).as_posix() + "/" * relative.endswith("/")
                # A file called "-" must not be taken for standard input.
                entries.append(_Entry("./-" if path == "-" else path, name, source, skipped))
        else:
            skipped = Skipped(source, "excluded") if is_ignored(Path(source), False, excluded) else None
            entries.append(_Entry(source, STDIN if source == "-" else source, skipped=skipped))
    documents = _read_entries(entries, skip_unreadable, warn, on_progress)
    for folder in (source for source in given if isinstance(source, str) and source in folders):
        _report_folder(folder, [entry for entry in entries if entry.folder == folder], skip_unreadable, warn)
    left_out = [replace(entry.skipped, name=entry.name) for entry in entries if entry.skipped]
    if given and not documents and not skip_unreadable:
        raise InputError(f"There is no file to read: skipped {describe_skipped(left_out)}.")
    return Inputs(documents, left_out)


def read_documents(paths: Sequence[Source], warn: Warn) -> list[Document]:
    """The documents that `read_inputs` gives with its defaults."""
    return read_inputs(paths, warn=warn).documents


def read_text(path: PathLike, warn: Warn = warnings.warn) -> str:
    """Read a plain text file in any common encoding, or standard input for "-". It may be empty."""
    path = os.fspath(path)
    return decode_text(_read_bytes(path, warn), STDIN if path == "-" else path, warn)


@dataclass
class _Entry:
    source: str | IO[bytes]
    name: str
    folder: str | None = None  # the named folder in which the file was found
    skipped: Skipped | None = None


def _distinct(sources: Source | Sequence[Source]) -> list[str | IO[bytes]]:
    given: list[str | IO[bytes]] = []
    for source in [sources] if isinstance(sources, str | bytes | os.PathLike | io.IOBase) else sources:
        if isinstance(source, str | os.PathLike):
            given.append(os.fspath(source))
        elif hasattr(source, "read") and not isinstance(source, io.TextIOBase):
            given.append(source)  # type: ignore[arg-type]
        else:
            raise InputError(
                f"`files` takes paths and files opened in binary mode, not {type(source).__name__}. "
                "Give a path, open(path, 'rb') or io.BytesIO(data)."
            )
    return list(dict.fromkeys(given))


def _is_folder(path: str, roots: Sequence[PathLike] | None) -> bool:
    if roots is not None:
        # This comes before any other test, so that the error does not tell what exists outside.
        with _explained(path):
            real = Path(os.path.realpath(path))
        if path == "-" or not any(real.is_relative_to(os.path.realpath(root)) for root in roots):
            raise InputError(f"{path} is outside the folders that may be read: {', '.join(map(str, roots))}.")
    if path == "-":
        return False
    mode = _status(path).st_mode
    if roots is not None and not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
        raise InputError(f"{path} is a pipe or a device. Give a file or a folder.")
    return stat.S_ISDIR(mode)


def _read_entries(
    entries: list[_Entry], skip_unreadable: bool, warn: Warn, on_progress: Callable[[ReadProgress], None]
) -> list[Document]:
    """Read each file once, under a name of its own, and mark the entries that fail as skipped."""
    documents: dict[str, Document] = {}
    size_limit, seen = SizeLimit(MAX_BYTES), set()
    wanted = [entry for entry in entries if not entry.skipped]
    for done, entry in enumerate(wanted):
        on_progress(ReadProgress(entry.name, done, len(wanted), "files"))
        source, name = entry.source, entry.name
        path = source if isinstance(source, str) and source != "-" else ""
        try:
            if (identity := _identity(path) if path else source) in seen:
                continue
            if entry.folder:
                _refuse_binary(Path(path))
            data = _read_bytes(source, warn) if isinstance(source, str) else source.read(MAX_BYTES + 1)
            content = extract(data, ReadContext(path or name, warn, size_limit))
        except Unreadable as error:
            if not (entry.folder or skip_unreadable):
                raise
            entry.skipped = Skipped(name, error.reason, str(error))
            if error.reason == "unreadable" or not entry.folder:
                warn(f"Skipped: {error}")
            continue
        seen.add(identity)
        while name in documents:
            name += " (another)"
        documents[name] = Document(name, content.text, path, content.sections)
    return list(documents.values())


def _report_folder(folder: str, entries: list[_Entry], may_be_empty: bool, warn: Warn) -> None:
    skipped = [entry.skipped for entry in entries if entry.skipped]
    if len(skipped) == len(entries) and not (may_be_empty and entries):
        reason = f"skipped {describe_skipped(skipped)}" if skipped else "it is empty"
        raise InputError(f"The folder {folder} has no file to read: {reason}. Name the files that you want.")
    if unexpected := [entry for entry in skipped if entry.reason != "excluded"]:
        warn(f"In {folder}, skipped {describe_skipped(unexpected)}.")


def _refuse_binary(path: Path) -> None:
    """Look at the first bytes only: a folder may hold gigabytes of video or weights."""
    with _explained(str(path)), path.open("rb") as file:
        if not may_hold_text(file.read(HEAD_BYTES), path.name):
            raise Binary(str(path))


def _read_bytes(path: str, warn: Warn) -> bytes:
    name, limit = STDIN if path == "-" else path, SizeLimit(MAX_BYTES)
    with _explained(name):
        if path == "-":
            data = _read_stdin(warn)
        else:
            with Path(path).open("rb") as file:
                size = os.fstat(file.fileno()).st_size
                limit.check(size, name)
                # Pipes and devices have no size, and may have no end.
                data = file.read() if size and file.seekable() else file.read(MAX_BYTES + 1)
    limit.check(len(data), name)
    return data


def _read_stdin(warn: Warn) -> bytes:
    if sys.stdin is None or sys.stdin.closed:
        return b""
    if sys.stdin.isatty():
        warn("Reading from the terminal. End the text with Ctrl-D (Ctrl-Z and Enter on Windows).")
    if not hasattr(sys.stdin, "buffer"):  # a notebook's stand-in
        return sys.stdin.read(MAX_BYTES + 1).encode(errors="replace")
    return sys.stdin.buffer.read(MAX_BYTES + 1)


def _identity(path: str) -> object:
    status = _status(path)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def _status(path: str) -> os.stat_result:
    if not path:
        raise InputError("A file name is empty. Give a file, a folder, or - for standard input.")
    with _explained(path):
        return Path(path).stat()


@contextmanager
def _explained(name: str) -> Iterator[None]:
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
