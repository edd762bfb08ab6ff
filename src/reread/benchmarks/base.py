"""What every benchmark provides: its data files, its examples, a scorer and a vote."""

import hashlib
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from reread.benchmarks.loading import Example, Selection, select
from reread.documents.read_context import Warn
from reread.errors import InputError
from reread.method.voting import majority
from reread.prompts import Prompts
from reread.support.extras import require_extra
from reread.support.rows import ROW_SUFFIXES, Row, read_rows

# Each name is a module of this package that defines `BENCHMARK`.
BENCHMARKS = ("graphwalks", "mrcr", "statebench", "links", "qa")
# Generated rows have this as `date_added`, so that a seed always gives the same bytes.
GENERATED = "generated"
WORDS: dict[str, list[str]] = {
    name: text.split()
    for name, text in tomllib.loads(Path(__file__).with_name("words.toml").read_text("utf-8")).items()
}


@dataclass(frozen=True)
class Score:
    """A value from 0 to 1 for each metric. `lenient` forgives the format, and is never below `values`."""

    values: Mapping[str, float]
    lenient: Mapping[str, float]
    malformed: bool = False  # The reply was not in the format asked for, so `values` are all 0.


class Benchmark(ABC):
    name: str
    metrics: tuple[str, ...]  # The first says whether an answer is right. Others may give partial credit.
    main_metric: str  # The verdict uses this one, unless the user chooses another.
    filters: tuple[str, ...] = ("bins",)  # the optional fields of `Selection` that apply
    published: tuple[str, str] | None = None  # a repository on the Hugging Face hub, and its pinned commit

    def load(self, selection: Selection, prompts: Prompts, warn: Warn) -> Iterator[Example]:
        """Check every row, and then stream the chosen examples. Raises `InputError` if there are none."""
        selection = self.checked(selection)
        files = self.files(selection)
        return select(lambda: read_rows(files), lambda row: self.example(row, prompts), selection, warn)

    def checked(self, selection: Selection) -> Selection:
        """Refuse a filter that does not apply. A subclass adds the defaults of its published data."""
        if selection.needles and "needles" not in self.filters:
            raise InputError(f"Only mrcr has needles. Leave them out for {self.name}.")
        if selection.bins and "bins" not in self.filters:
            raise InputError(f"{self.name} has no length bins. Leave them out.")
        if selection.document and "document" not in self.filters:
            raise InputError(f"Only qa takes a document. Leave it out for {self.name}.")
        return selection

    def files(self, selection: Selection) -> list[Path]:
        if selection.data:
            return data_files(selection.data)
        if self.published:
            return download(*self.published, self.published_files(selection))
        raise InputError(f"{self.name} needs `data`, such as a file from `reread generate {self.name}`.")

    def published_files(self, selection: Selection) -> list[str]:
        raise NotImplementedError

    def revision(self, selection: Selection) -> str:
        """Identify the data for a report, by its hub revision or by the file's name and hash."""
        if self.published and not selection.data:
            return "@".join(self.published)
        files = self.files(selection)
        return describe_files(selection.data or files[0], files)

    def example(self, row: Row, prompts: Prompts) -> Example:
        """Check and convert one row. A subclass defines either this or `load`."""
        raise NotImplementedError

    @abstractmethod
    def score(self, answer: str | None, gold: Any) -> Score:
        """Score a visible reply. A call that gave no answer is `None`, which scores 0."""

    @abstractmethod
    def answer_key(self, answer: str | None) -> Hashable | None:
        """A value that is equal for replies that give the same answer, or `None` if there is no answer."""

    def vote(self, answers: Sequence[str | None]) -> str | None:
        """Majority@k, as a reply that `score` can read. `answers` holds `None` for each failed call."""
        return majority(answers, self.answer_key)

    def make_score(
        self, answer: str | None, strict: Sequence[float] | None, lenient: Sequence[float] | None
    ) -> Score:
        """Combine the strict and the lenient reading of a reply. A reading that found no answer is `None`."""
        zeros = [0.0] * len(self.metrics)
        values = dict(zip(self.metrics, map(float, strict or zeros), strict=True))
        pairs = zip(self.metrics, lenient or zeros, strict=True)
        forgiving = {name: max(values[name], float(value)) for name, value in pairs}
        return Score(values, forgiving, malformed=strict is None and bool(answer and answer.strip()))


def find_benchmark(name: str) -> Benchmark:
    if name not in BENCHMARKS:
        raise InputError(f"There is no benchmark named {name!r}. Choose one of: {', '.join(BENCHMARKS)}.")
    benchmark: Benchmark = import_module(f"reread.benchmarks.{name}").BENCHMARK
    return benchmark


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
