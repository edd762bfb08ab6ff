"""Reach the Hugging Face hub and its cache. A refusal or a network failure raises `Unavailable`."""

import contextlib
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import errors
from huggingface_hub.utils import build_hf_headers, tqdm  # type: ignore[attr-defined]

from reread.errors import InputError
from reread.models.local.shape import read_metadata

_TIMEOUT_SECONDS = 20
_ANNOUNCED_BYTES = 20_000_000  # Smaller files are fetched without a message.


class Unavailable(InputError):
    """The hub refused, or could not be reached."""

    def __init__(self, repo: str, reason: str) -> None:
        super().__init__(
            f"Cannot download {repo}: {reason}. Check the name and the network, set HF_TOKEN if the "
            f"repository is private or gated, or give the path of a GGUF file."
        )
        self.reason = reason


def cached(repo: str, filename: str) -> Path | None:
    with _hub_errors(repo):
        path = hub.try_to_load_from_cache(repo, filename)
    return Path(path) if isinstance(path, str) else None


def download(repo: str, filenames: Sequence[str], output: tuple[Path, int] | None = None) -> list[Path]:
    """Download the files that are not cached, after checking that the disk can hold them.

    `output` is the path and size of a file that will be made from them, which must fit as well.
    """
    cache = Path(hub.constants.HF_HUB_CACHE)
    needed = sum(size(repo, name) for name in filenames if not cached(repo, name))
    _check_disk(repo, [(cache, needed, "HF_HOME"), *([(*output, "REREAD_HOME")] if output else [])])
    if needed >= _ANNOUNCED_BYTES:  # The hub's progress bar shows only in a terminal.
        print(f"Downloading {repo} ({_size_text(needed)}) to {cache}, once.", file=sys.stderr)
    with _hub_errors(repo):
        return [cached(repo, name) or Path(hub.hf_hub_download(repo, name)) for name in filenames]


@contextlib.contextmanager
def conversion_progress(repo: str, total: int) -> Iterator[Callable[[float], None]]:
    """Show a conversion as the hub shows a download. The callback takes the share that is done."""
    announced = total >= _ANNOUNCED_BYTES
    if announced:
        print(f"Converting {repo} for llama.cpp ({_size_text(total)}), once.", file=sys.stderr)
    hidden = None if announced else True  # None shows the bar only in a terminal.
    with tqdm(total=total, unit="B", unit_scale=True, disable=hidden) as bar:  # type: ignore[no-untyped-call]
        yield lambda share: bar.update(int(share * total) - bar.n)


def _check_disk(repo: str, writes: Sequence[tuple[Path, int, str]]) -> None:
    """Each write has a path, a size, and the variable that moves it. Writes to one disk add up."""
    planned: dict[int, int] = {}
    for path, count, variable in writes:
        with contextlib.suppress(OSError):  # The write itself reports a folder that cannot be used.
            folder = next(each for each in (path.absolute(), *path.absolute().parents) if each.exists())
            disk, free = folder.stat().st_dev, shutil.disk_usage(folder).free
            planned[disk] = planned.get(disk, 0) + count
            if planned[disk] > free:
                raise InputError(
                    f"{repo} needs {_size_text(planned[disk])} on the disk that holds {folder}, which has "
                    f"{_size_text(free)} free. Make room, or set {variable} to a folder on another disk."
                )


def _size_text(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def size(repo: str, filename: str) -> int:
    """This request is not retried, so it also shows quickly that a download would fail."""
    if path := cached(repo, filename):
        return path.stat().st_size
    with _hub_errors(repo):
        return hub.get_hf_file_metadata(hub.hf_hub_url(repo, filename), timeout=_TIMEOUT_SECONDS).size or 0


def files(repo: str) -> list[str]:
    """List the repository's files. If the hub is unavailable, list those that are cached."""
    try:
        with _hub_errors(repo):
            listed = hub.HfApi().model_info(repo, timeout=_TIMEOUT_SECONDS).siblings
        return [file.rfilename for file in listed or ()]
    except Unavailable:
        snapshots = Path(hub.constants.HF_HUB_CACHE, f"models--{repo.replace('/', '--')}", "snapshots")
        names = {"/".join(path.relative_to(snapshots).parts[1:]) for path in snapshots.glob("*/**/*.*")}
        if found := sorted(name for name in names if cached(repo, name)):
            return found
        raise


def gguf_metadata(repo: str, filename: str) -> dict[str, Any]:
    """If the file is not cached, download only its header, which is the first few megabytes."""
    if path := cached(repo, filename):
        with path.open("rb") as file:
            return read_metadata(file.read, str(path))
    url, headers = hub.hf_hub_url(repo, filename), build_hf_headers()
    with (
        _hub_errors(repo),
        hub.get_session().stream("GET", url, headers=headers, timeout=_TIMEOUT_SECONDS) as response,
    ):
        response.raise_for_status()
        body = chain.from_iterable(response.iter_bytes())
        return read_metadata(lambda count: bytes(islice(body, count)), f"{repo}/{filename}")


@contextlib.contextmanager
def _hub_errors(repo: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except errors.HFValidationError:
        raise InputError(f"{repo} is neither a file nor the name of a hub repository (owner/name).") from None
    except errors.OfflineModeIsEnabled as error:
        raise Unavailable(repo, "HF_HUB_OFFLINE is set") from error
    except Exception as error:  # The classes depend on the hub client's version and its transport.
        if status := getattr(getattr(error, "response", None), "status_code", None):
            raise Unavailable(repo, f"the hub answered with status {status}") from error
        if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
            raise InputError(f"Cannot store {repo}: {error}. Make room, or set HF_HOME.") from error
        raise Unavailable(repo, f"the hub could not be reached ({type(error).__name__})") from error
