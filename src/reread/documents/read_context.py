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


@dataclass(frozen=True)
class Skipped:
    """A file or folder that was not read."""

    name: str
    reason: str  # a word or two, such as "hidden", "excluded" or "unreadable"
    error: str = ""  # the whole message, if reading was tried and failed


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
            f"{name} is a binary file in no format that reread reads. If it is text, save it as UTF-8."
        )


class Empty(Unreadable):
    reason = "empty"
    is_routine = True

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is empty: it holds no text. Check that it is the input you meant.")


class NeedsOcr(Unreadable):
    reason = "needing OCR"
    is_routine = True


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
    ocr_cache: Path = field(default_factory=lambda: home() / "ocr-1")
    ocr_missing: str = field(default_factory=lambda: missing_extra("ocr", "OCR"))  # how to install it
    limits: dict[str, int] = field(default_factory=LIMITS.copy)
    used: dict[str, int] = field(default_factory=dict)  # shared with the files inside this one
    depth: int = 0
    inner_name: str = ""  # the file's own name, if it is inside another file
    cancelled: threading.Event | None = None  # None inside a worker process

    @property
    def suffix(self) -> str:
        return PurePath(self.inner_name or self.name).suffix.lower()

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
        return replace(self, name=name, inner_name=file_name or "unnamed", depth=self.depth + 1)

    def warn_of_pictures(self, count: int) -> None:
        if count:
            self.warn(f"{self.name} has {counted(count, 'picture')}, which the model will not see.")

    def warn_about(self, noun: str, numbers: Sequence[int], one: str, several: str, rest: str) -> None:
        """Warn of some pages or slides, as in `In a.pdf, pages 2, 5-9 are images`."""
        if not numbers:
            return
        by_run = groupby(enumerate(numbers), lambda item: item[1] - item[0])
        runs = [[number for _, number in run] for _, run in by_run]
        listed = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
        subject = f"{noun} {listed} {one}" if len(numbers) == 1 else f"{noun}s {listed} {several}"
        self.warn(f"In {self.name}, {subject}{rest}")
