"""Keep a run's folder to one process at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reread.errors import InputError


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
