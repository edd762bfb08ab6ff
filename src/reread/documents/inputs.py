"""Read the files, folders and streams that a user names."""

import io
import os
import stat
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from reread.documents.credentials import Secret
from reread.documents.document import STDIN, Document
from reread.documents.folders import describe_skipped, report_skipped, walk_folder
from reread.documents.gitignore import Rules, exclusion_rules, is_excluded
from reread.documents.loading import Entry, explained, read_bytes, read_in_parallel
from reread.documents.read_context import LIMITS, Binary, ReadContext, ReadProgress, Skipped, Unreadable, Warn
from reread.documents.text import check_encoding, decode_text
from reread.errors import InputError

PathLike = str | os.PathLike[str]
Source = PathLike | IO[bytes]


@dataclass(frozen=True)
class Inputs:
    """The documents of one job, and what was left out of it."""

    documents: list[Document]
    skipped: list[Skipped]  # whole files and folders
    warnings: dict[str, list[str]] = field(default_factory=dict)  # from reading each document, by its name
    skipped_parts: list[Skipped] = field(default_factory=list)  # members, attachments and pages

    @property
    def gaps(self) -> list[Skipped]:
        """The files and parts that were not read, and may hold text that the user meant to have read."""
        return [each for each in (*self.skipped, *self.skipped_parts) if each.is_gap]


def read_inputs(
    sources: Source | Sequence[Source],
    *,
    exclude: str | Sequence[str] = (),
    encoding: str | None = None,
    roots: Sequence[PathLike] | None = None,
    skip_unreadable: bool = False,
    warn: Warn = warnings.warn,
    on_progress: Callable[[ReadProgress], None] = lambda _: None,
) -> Inputs:
    """Read files, folders, open binary files, and standard input for "-". This call blocks.

    A file that cannot be read is skipped with a warning if it was found in a folder. If it was named,
    it raises InputError, unless `skip_unreadable` is set. With `roots`, only regular files and folders
    inside those folders may be named, and no secret. `encoding` is that of text files, in place of a guess.
    Both callbacks are called in the caller's thread.
    """
    check_encoding(encoding)
    given = _as_list(sources)
    globs = [exclude] if isinstance(exclude, str) else list(exclude)
    # Every name is checked before any slow file is read.
    folders = [source for source in given if isinstance(source, str) and _is_folder(source, roots)]
    entries = list(_list_entries(given, folders, exclusion_rules(globs)))
    for entry in entries:
        entry.by_agent = roots is not None
    job = ReadContext("", warn, on_progress, globs, encoding)
    inputs = _read_entries(entries, skip_unreadable, job)
    for folder in folders:
        _report_folder(folder, [entry for entry in entries if entry.folder == folder], skip_unreadable, job)
    if given and not inputs.documents and not skip_unreadable:
        raise InputError(f"There is no file to read: skipped {describe_skipped(inputs.skipped)}.")
    return inputs


def read_documents(paths: Sequence[Source], warn: Warn) -> list[Document]:
    """The documents that `read_inputs` gives with its defaults."""
    return read_inputs(paths, warn=warn).documents


def read_text(path: PathLike, warn: Warn = warnings.warn) -> str:
    """Read a plain text file in any common encoding, or standard input for "-". It may be empty."""
    path = os.fspath(path)
    name = STDIN if path == "-" else path
    if (data := read_bytes(path, name, warn)).startswith(b"%PDF-"):
        raise InputError(f"{name} is a PDF. Give a plain text file here.")
    return decode_text(data, name, warn)


def _as_list(sources: Source | Sequence[Source]) -> list[str | IO[bytes]]:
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
        with explained(path):
            real = Path(os.path.realpath(path))
        if path == "-" or not any(real.is_relative_to(os.path.realpath(root)) for root in roots):
            raise InputError(f"{path} is outside the folders that may be read: {', '.join(map(str, roots))}.")
    if path == "-":
        return False
    if not path:
        raise InputError("A file name is empty. Give a file, a folder, or - for standard input.")
    with explained(path):
        mode = Path(path).stat().st_mode
    if roots is not None and not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
        raise InputError(f"{path} is a pipe or a device. Give a file or a folder.")
    return stat.S_ISDIR(mode)


def _list_entries(given: list[str | IO[bytes]], folders: list[str], excluded: Rules) -> Iterator[Entry]:
    """Yield an entry for each source, or for each file in it if it is a folder."""
    for source in given:
        if not isinstance(source, str):
            yield Entry(source, name if isinstance(name := getattr(source, "name", None), str) else "file")
        elif source in folders:
            for relative, skipped in walk_folder(Path(source), excluded):
                path = str(Path(source, relative))
                name = Path(path if len(given) > 1 else relative).as_posix() + "/" * relative.endswith("/")
                # A file called "-" must not be taken for standard input.
                yield Entry("./-" if path == "-" else path, name, source, skipped)
        else:
            skipped = Skipped(source, "excluded") if is_excluded(Path(source), excluded) else None
            yield Entry(source, STDIN if source == "-" else source, skipped=skipped)


def _distinct(entries: list[Entry]) -> list[Entry]:
    """The entries to read, one for each file. A folder's rules do not apply to a file that is also named."""
    named = {entry.identity for entry in entries if not (entry.folder or entry.skipped)}
    distinct: dict[object, Entry] = {}
    for entry in entries:
        entry.is_named = entry.identity in named
        if not entry.skipped:
            distinct.setdefault(entry.identity, entry)
        elif entry.is_named:
            entry.skipped = None
    return list(distinct.values())


def _read_entries(entries: list[Entry], skip_unreadable: bool, job: ReadContext) -> Inputs:
    """Read each file under a name of its own. Mark the entries that fail as skipped."""
    inputs, size = Inputs([], []), 0
    for entry, reading in read_in_parallel(_distinct(entries), job):
        name = entry.name
        try:
            content = reading.result()
        except Unreadable as error:
            if entry.is_named and not skip_unreadable:
                raise
            # A program, a video or a key in a folder is no document, so it has not failed.
            is_no_document = error.reason in (Binary.reason, Secret.reason) and not entry.is_named
            entry.skipped = Skipped(name, error.reason, "" if is_no_document else str(error))
            if entry.is_named or not error.is_routine:
                job.warn(f"Skipped: {error}")
            continue
        if (size := size + content.size) > LIMITS["bytes"]:
            raise InputError(
                f"{name} takes the input past the limit of {LIMITS['bytes'] // 1_000_000} MB of text, "
                "which counts all files together. Give fewer files, or exclude some."
            )
        while name in inputs.warnings:
            name += " (another)"
        inputs.documents.append(
            Document(name, content.text, entry.path, content.sections, original=entry.original)
        )
        inputs.warnings[name] = entry.warnings
        inputs.skipped_parts.extend(
            replace(part, name=name + part.name, part_of=name) for part in entry.skipped_parts
        )
    inputs.skipped.extend(replace(entry.skipped, name=entry.name) for entry in entries if entry.skipped)
    return inputs


def _report_folder(folder: str, entries: list[Entry], may_be_empty: bool, job: ReadContext) -> None:
    skipped = [entry.skipped for entry in entries if entry.skipped]
    if len(skipped) == len(entries) and not (may_be_empty and entries):
        reason = f"skipped {describe_skipped(skipped)}" if skipped else "it is empty"
        raise InputError(f"The folder {folder} has no file to read: {reason}. Name the files that you want.")
    report_skipped(folder, skipped, job)
