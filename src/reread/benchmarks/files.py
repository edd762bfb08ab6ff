"""Find a benchmark's data files, on disk or on the Hugging Face hub."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from reread.errors import InputError
from reread.support.extras import require_extra
from reread.support.rows import ROW_SUFFIXES


def data_files(path: Path) -> list[Path]:
    """The file itself, or a folder's JSON Lines and Parquet files."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        # A pipe is refused too, because the data is read twice.
        raise InputError(f"There is no file or folder {path}. Check `data`.")
    files = sorted(file for file in path.rglob("*") if file.suffix.lower() in ROW_SUFFIXES)
    if not files:
        raise InputError(f"The folder {path} holds no .jsonl or .parquet file. Check `data`.")
    return files


def describe_files(path: Path, files: Sequence[Path]) -> str:
    """Identify the data that a run used by its name and hash."""
    digest = hashlib.sha256()
    try:
        for file in files:
            with file.open("rb") as stream:
                hashlib.file_digest(stream, lambda: digest)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error
    return f"{path.resolve().name} (SHA-256 {digest.hexdigest()[:12]})"


def download(repository: str, commit: str, names: Iterable[str]) -> list[Path]:
    """Fetch a data set's files from the Hugging Face hub, or from its cache."""
    require_extra("eval", f"Loading {repository}")
    from huggingface_hub import hf_hub_download

    try:
        return [Path(hf_hub_download(repository, n, repo_type="dataset", revision=commit)) for n in names]
    except Exception as error:  # The hub's errors and those of its HTTP client share no base class.
        raise InputError(
            f"Cannot download {repository} from the Hugging Face hub ({type(error).__name__}). "
            "Check the connection, or give `data` a copy or a file from `reread generate`."
        ) from error
