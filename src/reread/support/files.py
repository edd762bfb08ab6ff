"""Find reread's own folder, read settings files, and write files safely."""

import json
import os
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs

from reread.errors import InputError


def home() -> Path:
    """Return `REREAD_HOME`, or else the platform's data directory. It may not exist yet."""
    if chosen := os.environ.get("REREAD_HOME"):
        return Path(chosen).expanduser()
    return platformdirs.user_data_path("reread", appauthor=False)


def read_toml(path: Path, what: str) -> dict[str, Any]:
    try:
        data = path.read_bytes()
        # Windows editors save UTF-16, or UTF-8 with a byte order mark.
        return tomllib.loads(data.decode(json.detect_encoding(data)))
    except OSError as error:
        raise InputError(f"Cannot read the {what} {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"The {what} {path} is not valid UTF-8 TOML: {error}.") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write, which takes the place of `path` if the block ends without an error.

    A new file is readable only by its owner, since it may hold a user's text. An existing one keeps its mode.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.unlink(missing_ok=True)
        partial.touch(0o600)
        yield partial
        with suppress(FileNotFoundError):
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Make a run's folder, and keep other processes out. The system frees the lock if its owner dies."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / ".lock", timeout=0, thread_local=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another process is running in {folder}. Wait for it to end, or choose another `run`."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot use {folder} as a run folder: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()
