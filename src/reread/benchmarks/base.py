"""What every benchmark provides: its data files, the examples that the user selected, a scorer and a vote."""

import hashlib
import tomllib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from reread.benchmarks.lengths import parse_bin
from reread.documents import Document
from reread.documents.read_context import Warn
from reread.errors import InputError, explained_os_errors
from reread.method.problem import Problem
from reread.method.voting import majority
from reread.prompts import Prompts
from reread.support.extras import require_extra
from reread.support.rows import ROW_SUFFIXES, Row, read_rows

T = TypeVar("T")
Metric = Callable[[str, Sequence[str]], float]  # It takes an answer and its references.
# Each name is a module of this package that defines `BENCHMARK`.
BENCHMARKS = ("graphwalks", "mrcr", "statebench", "links", "qa")
# Generated rows have this as `date_added`, so that a seed always gives the same bytes.
GENERATED = "generated"
WORDS: dict[str, list[str]] = {
    name: text.split()
    for name, text in tomllib.loads(Path(__file__).with_name("words.toml").read_text("utf-8")).items()
}


@dataclass(frozen=True)
class Example:
    """One problem with its reference answer. `gold` and `facets` are JSON values.

    The id hashes the context and the question, so it survives a new row, a corrected answer or new
    prompts. Facets are properties that the report groups by, such as `bin`, `depth` or `length`.
    """

    id: str
    subset: str
    problem: Problem
    gold: Any
    facets: Mapping[str, Any] = field(default_factory=dict)
    documents: Sequence[Document] = ()  # those that the context joins, with their pages and sections
    evidence: Sequence[str | int] = ()  # the quotations, or else the pages, that the answer rests on


@dataclass(frozen=True)
class Selection:
    """Which examples to load. An empty filter takes all of a file, or the paper's choice from the hub."""

    data: Path | None = None
    bins: tuple[str, ...] = ()  # lengths in tokens, such as `256K`
    subsets: tuple[str, ...] = ()
    needles: tuple[int, ...] = ()
    limit: int | None = None  # It is spread evenly over the subsets, and a higher limit only adds examples.
    document: Path | None = None  # the one document that all of qa's questions are about
    in_order: bool = False  # The limit takes the first rows instead.
    ignores_history: bool = False  # A follow-up question is asked without the turns before it.


class _Match(NamedTuple):
    position: int
    id: str
    subset: str
    size: Hashable


def example_id(label: str, *texts: str) -> str:
    digest = hashlib.sha256()
    for text in texts:
        digest.update(b"%d:" % len(text))
        digest.update(text.encode(errors="surrogatepass"))
    return f"{label}-{digest.hexdigest()[:12]}"


def select(
    read: Callable[[], Iterable[T]], build: Callable[[T], Example], selection: Selection, warn: Warn
) -> Iterator[Example]:
    """Read the rows once to check and choose them, and again to yield them, so that few are in memory."""
    if selection.limit is not None and selection.limit < 1:
        raise InputError(f"`limit` must be at least 1, not {selection.limit}.")
    matches = _find_matches(map(build, read()), selection, warn)
    if not selection.in_order:  # A limit then takes evenly from the subsets, and from the lengths in each.
        matches = interleave(interleave(matches, lambda m: (m.subset, m.size)), lambda m: m.subset)
    chosen = {match.position: match.id for match in matches[: selection.limit]}
    for position, row in enumerate(read()):
        if position in chosen:
            example, expected = build(row), chosen.pop(position)
            if not expected.startswith(example.id):
                break
            own_id = row.values.get("id") if isinstance(row, Row) else None
            facets = example.facets if own_id is None else {**example.facets, "id": str(own_id)}
            yield replace(example, id=expected, facets=facets)
            if not chosen:
                return
    raise InputError(f"{selection.data} changed while it was being read. Run the command again.")


def _find_matches(examples: Iterable[Example], selection: Selection, warn: Warn) -> list[_Match]:
    found = []
    copies: Counter[str] = Counter()
    bins = [parse_bin(name) for name in selection.bins]
    asked: dict[str, Sequence[Hashable]] = {
        "bin": bins,
        "needles": selection.needles,
        "subset": selection.subsets,
    }
    present: dict[str, dict[Hashable, None]] = {name: {} for name in asked}
    for position, example in enumerate(examples):
        traits = {**example.facets, "subset": example.subset}
        for name, values in present.items():
            values[traits.get(name)] = None
        if all(traits.get(name) in wanted for name, wanted in asked.items() if wanted):
            copies[example.id] += 1
            unique = example.id if copies[example.id] == 1 else f"{example.id}-{copies[example.id]}"
            found.append(_Match(position, unique, example.subset, traits.get("length", traits.get("bin"))))
    source = selection.data or "The published set"
    if not present["subset"]:
        raise InputError(f"{source} holds no problems.")
    for name, wanted in asked.items():
        if missing := [value for value in wanted if value not in present[name]]:
            lacks, has = (", ".join(map(str, values)) for values in (missing, present[name]))
            raise InputError(f"{source} has no problem with {name} {lacks}. It has: {has}.")
    if not found:
        raise InputError(f"{source} has no problem that meets all the choices together. Choose more widely.")
    if repeated := len(found) - len(copies):
        warn(f"{source}: {repeated} of {len(found)} problems repeat an earlier one. Each is run and counted.")
    return found


def interleave(items: Iterable[T], group: Callable[[T], Hashable]) -> list[T]:
    """Order the items so that the first of every group comes before the second of any."""
    taken: Counter[Hashable] = Counter()

    def turn(item: T) -> int:
        taken[group(item)] += 1
        return taken[group(item)]

    return sorted(items, key=turn)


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
    extra_metrics: Mapping[str, Metric] = {}  # These score a whole reply, and only if the user names them.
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
        digest, files = hashlib.sha256(), self.files(selection)
        for file in files:
            with explained_os_errors(f"Cannot read {file}"), file.open("rb") as stream:
                hashlib.file_digest(stream, lambda: digest)
        return f"{(selection.data or files[0]).resolve().name} (SHA-256 {digest.hexdigest()[:12]})"

    def example(self, row: Row, prompts: Prompts) -> Example:
        """Check and convert one row. A subclass defines either this or `load`."""
        raise NotImplementedError

    @abstractmethod
    def score(self, answer: str | None, gold: Any) -> Score:
        """Score a visible reply. A call that gave no answer is `None`, which scores 0."""

    def score_example(self, answer: str, example: Example) -> Score:
        return self.score(answer, example.gold)

    @abstractmethod
    def answer_key(self, answer: str | None) -> Hashable | None:
        """A value that is equal for replies that give the same answer, or `None` if there is no answer."""

    def answer_in(self, reply: str) -> str:
        """Return the part of a reply that a user's metric is given."""
        return reply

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
