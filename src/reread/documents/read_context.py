"""What every reader shares: the size limit, and the ways in which an input is refused."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from reread.errors import InputError

Warn = Callable[[str], None]

MAX_BYTES = 200_000_000
# Markup takes many times its size in memory, so a file of nothing but tags needs a limit of its own.
MAX_TAGS = 5_000_000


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
    """This one input gives no text. Named by the user it stops the job; in a folder it is skipped."""

    reason = "unreadable"


class Binary(Unreadable):
    """Neither text nor any kind of document."""

    reason = "binary"

    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} is a binary file: it holds NULs or other bytes that text does not. "
            "Give text, PDF, DOCX, EPUB or HTML."
        )


class Empty(Unreadable):
    """Nothing in it but whitespace."""

    reason = "empty"

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is empty: it holds no text. Check that it is the input you meant.")


class Damaged(Unreadable):
    """The format is known, but the file breaks it."""

    def __init__(self, name: str, reason: object) -> None:
        super().__init__(f"{name} is damaged ({reason}). Save or download it again.")


@dataclass
class SizeLimit:
    """The bytes of text and unpacked markup that one job may still take in."""

    left: int

    def check(self, size: int, name: str) -> None:
        if size > self.left:
            raise InputError(
                f"{name} takes the input past the limit of {MAX_BYTES // 1_000_000} MB, "
                "which counts all files together, unpacked. Give fewer or smaller files."
            )

    def spend(self, size: int, name: str) -> None:
        self.check(size, name)
        self.left -= size


@dataclass(frozen=True)
class ReadContext:
    """One input being read."""

    name: str
    warn: Warn
    size_limit: SizeLimit

    def spend(self, size: int) -> None:
        self.size_limit.spend(size, self.name)

    def check_tags(self, markup: bytes) -> None:
        if markup.count(b"<") > MAX_TAGS:
            raise InputError(
                f"{self.name} is past the limit of {MAX_TAGS:,} tags. Split it, or save it as text."
            )
