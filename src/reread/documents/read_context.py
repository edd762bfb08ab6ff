"""What every reader shares: its limits, its callbacks, and the errors that refuse a file."""

import copyreg
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path, PurePath
from typing import Any, Literal

from reread.errors import InputError
from reread.support.amounts import counted
from reread.support.extras import missing_extra
from reread.support.files import home

Warn = Callable[[str], None]

# Each limit applies to one input file, together with everything inside it.
LIMITS = {
    "bytes": 200_000_000,  # unpacked
    "tags": 5_000_000,  # in one HTML page or XML part, since a tree takes many times its size in memory
    "members": 50_000,
    "levels of nesting": 10,
    "pages": 20_000,
    "cells": 10_000_000,
}


# What is skipped for one of these reasons was left out on purpose, or holds no text.
_BY_RULE = {"excluded", "hidden", "ignored by .gitignore", "secret", "linked", "special"}
_WITHOUT_TEXT = {"binary", "empty", "without text"}
_TEXT_SUFFIXES = (".txt", ".md", ".csv", ".tsv", ".log")


@dataclass(frozen=True)
class Skipped:
    """A file, a folder or a part of a file that was not read."""

    name: str  # such as "old/", "lease.doc" or "mail.zip, member lease.doc"
    reason: str  # a word or two, such as "hidden", "excluded" or "unreadable"
    error: str = ""  # the whole message, if reading was tried and failed
    part_of: str = ""  # the name of the document, if the rest of it was read

    @property
    def is_gap(self) -> bool:
        """Whether it may hold text that the user meant to have read."""
        if self.reason == "binary" and self.name.lower().endswith(_TEXT_SUFFIXES):
            return True
        return self.reason not in _BY_RULE | _WITHOUT_TEXT

    def __str__(self) -> str:
        return f"{self.name} ({self.reason})"


@dataclass(frozen=True)
class ReadProgress:
    """How far reading has come, in the job's files or in the scanned pages of the file `name`."""

    name: str
    done: int
    total: int
    unit: Literal["files", "pages"]

    def __str__(self) -> str:
        action = "Reading" if self.unit == "files" else "Running OCR on"
        return f"{action} {self.name} ({self.done:,} of {self.total:,} {self.unit} done)"


class Unreadable(InputError):
    """One file gives no text. It stops the job if the user named it, and is skipped in a folder."""

    reason = "unreadable"
    # Folders hold many binary and empty files, so those get one summary and no warning each.
    is_routine = False

    def __reduce__(self) -> tuple[Any, ...]:
        """Let a worker process send the error, although subclasses build the message in `__init__`."""
        return copyreg.__newobj__, (type(self), *self.args)  # type: ignore[attr-defined]


class Binary(Unreadable):
    reason = "binary"
    is_routine = True

    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} is a binary file in no format that reread reads. If it is text, name its `encoding`."
        )


class Empty(Unreadable):
    reason = "empty"
    is_routine = True

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is empty: it holds no text. Check that it is the input you meant.")


class NeedsOcr(Unreadable):
    reason = "needing OCR"
    is_routine = True


class ParserFailed(Unreadable):
    reason = "not parsed"

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"{name} could not be read: its parser {cause}. Save it again, or split it.")


class Damaged(Unreadable):
    def __init__(self, name: str, cause: object) -> None:
        super().__init__(f"{name} is damaged ({cause}). Save or download it again.")


class Encrypted(Unreadable):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is encrypted with a password. Save a copy without one.")


class Unsupported(Unreadable):
    reason = "unsupported"

    def __init__(self, name: str, what: str, remedy: str) -> None:
        super().__init__(f"{name} is {what}, which reread does not read. {remedy}.")


class TooLarge(Unreadable):
    reason = "too large"

    def __init__(self, name: str, what: str, limit: int) -> None:
        amount = f"{limit // 1_000_000} MB, unpacked" if what == "bytes" else f"{limit:,} {what}"
        super().__init__(
            f"{name} takes the input past the limit of {amount}. Split it, or give a part of it."
        )


@dataclass(frozen=True)
class ReadContext:
    """What a reader needs besides the bytes of its file."""

    name: str
    warn: Warn
    on_progress: Callable[[ReadProgress], None] = lambda _: None
    exclude: Sequence[str] = ()
    encoding: str | None = None  # of text files, if the user named it
    ocr_cache: Path = field(default_factory=lambda: home() / "ocr-2")
    ocr_missing: str = field(default_factory=lambda: missing_extra("ocr", "OCR"))  # how to install it
    limits: dict[str, int] = field(default_factory=LIMITS.copy)
    used: dict[str, int] = field(default_factory=dict)  # shared with the files inside this one
    skipped: list[Skipped] = field(default_factory=list)  # the parts that were not read; shared likewise
    depth: int = 0
    suffixes: str = ""  # of the file's own name, such as ".log.2.gz"
    cancelled: threading.Event | None = None  # None inside a worker process

    @property
    def suffix(self) -> str:
        return PurePath(f"file{self.suffixes}").suffix

    def left(self, what: str) -> int:
        return self.limits[what] - self.used.get(what, 0)

    def check(self, amount: int, what: str = "bytes") -> None:
        if amount > self.left(what):
            raise TooLarge(self.name, what, self.limits[what])

    def spend(self, amount: int, what: str = "bytes") -> None:
        self.check(amount, what)
        self.used[what] = self.used.get(what, 0) + amount

    def inside(self, label: str, file_name: str) -> "ReadContext":
        """The context for a member or an attachment of this file."""
        self.check(self.depth + 1, "levels of nesting")
        name = f"{self.name}, {label}" if label else self.name
        return replace(self, name=name, suffixes=suffixes_of(file_name), depth=self.depth + 1)

    def skip(self, part: str, warning: str, reason: str = "unreadable") -> None:
        """Record that a part of this file, such as "slide 3", was not read, and warn of it."""
        self.skipped.append(Skipped(f"{self.name}, {part}", reason, warning))
        self.warn(warning)

    def skip_missing(self, part: str) -> None:
        self.skip(part, f"In {self.name}, {part} is missing from the file.", "missing")

    def warn_of_hidden_text(self) -> None:
        self.warn(f"{self.name} has text that a reader cannot see, which was left out.")

    def warn_of_pictures(self, count: int) -> None:
        if count > 0:
            self.warn(f"{self.name} has {counted(count, 'picture')}, which the model will not see.")

    def warn_about(
        self, noun: str, numbers: Sequence[int], one: str, several: str, rest: str, skipped_as: str = ""
    ) -> None:
        """Warn of some pages or slides, as in `In a.pdf, pages 2, 5-9 are images`.

        `skipped_as` is the reason, if they were not read.
        """
        if not numbers:
            return
        by_run = groupby(enumerate(numbers), lambda item: item[1] - item[0])
        runs = [[number for _, number in run] for _, run in by_run]
        listed = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
        part, verb = (f"{noun} {listed}", one) if len(numbers) == 1 else (f"{noun}s {listed}", several)
        warning = f"In {self.name}, {part} {verb}{rest}"
        if skipped_as:
            self.skip(part, warning, skipped_as)
        else:
            self.warn(warning)


def suffixes_of(file_name: str) -> str:
    return "".join(PurePath(file_name).suffixes).lower()
