"""Read and write a data set's rows one at a time, as JSON Lines or Parquet."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from reread.errors import InputError
from reread.support.extras import require_extra
from reread.support.files import replacing
from reread.support.json_text import dumps, loads

T = TypeVar("T")
ROW_SUFFIXES = (".jsonl", ".ndjson", ".parquet")
_ROW_GROUP_CHARS = 8_000_000  # This bounds a Parquet page, which a reader must hold whole.
_KINDS = {str: "text", int: "a whole number", list: "a list"}


@dataclass(frozen=True)
class Row:
    values: Mapping[str, Any]
    where: str  # such as "graphs.jsonl, line 3"

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.where}: {problem}")

    def need(self, column: str, kind: type[T]) -> T:
        if column not in self.values:
            found = ", ".join(list(self.values)[:20]) or "none"
            raise self.error(f"the column {column!r} is missing (found: {found}). Is it another benchmark's?")
        if not isinstance(value := self.values[column], kind):
            raise self.error(f"{column!r} must be {_KINDS[kind]}, not {value!r:.60}.")
        return value


def read_rows(files: Iterable[Path]) -> Iterator[Row]:
    for path in files:
        try:
            with path.open("rb") as stream:
                magic = stream.read(4)
            if magic == b"PAR1" or path.suffix.lower() == ".parquet":
                yield from _parquet_rows(path)
            else:
                with path.open(encoding=json.detect_encoding(magic)) as lines:
                    yield from json_rows(lines, path)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
        except UnicodeError as error:
            raise InputError(f"{path} is neither Parquet nor JSON Lines in UTF-8. Save it as one.") from error


def json_rows(lines: Iterable[str], path: Path) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if line.isspace():
            continue
        where = f"{path}, line {number}"
        try:
            values = loads(line)
        except ValueError as error:
            reason = getattr(error, "msg", error)
            raise InputError(f"{where} is not JSON ({reason}). Put one whole object on each line.") from error
        if not isinstance(values, dict):
            raise InputError(f"{where} is not a JSON object. Put one object on each line.")
        yield Row(values, where)


def _parquet_rows(path: Path) -> Iterator[Row]:
    require_extra("eval", "Reading Parquet")
    import pyarrow
    import pyarrow.parquet

    try:
        # With a buffer, pyarrow reads page by page and not a whole column of a row group.
        with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            for number, batch in enumerate(file.iter_batches(batch_size=1, use_threads=False), 1):
                yield Row(batch.to_pylist()[0], f"{path}, row {number}")
    except pyarrow.ArrowException as error:
        raise InputError(f"{path} is not a whole Parquet file ({error}). Fetch or write it again.") from error


def write_rows(path: Path, rows: Iterable[dict[str, Any]]) -> int:
    """Write the rows in the format of the extension, and count them. The file is whole or untouched."""
    suffix = path.suffix.lower()
    if suffix not in ROW_SUFFIXES or path.is_dir():
        raise InputError(f"Cannot write {path}. Name a file that ends in .jsonl or .parquet.")
    try:
        with replacing(path) as partial:
            count = (_write_parquet if suffix == ".parquet" else _write_json_lines)(partial, iter(rows))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    return count


def _write_json_lines(path: Path, rows: Iterator[dict[str, Any]]) -> int:
    with path.open("wb") as file:
        return sum(bool(file.write(dumps(row) + b"\n")) for row in rows)


def _write_parquet(path: Path, rows: Iterator[dict[str, Any]]) -> int:
    require_extra("eval", "Writing Parquet")
    import pyarrow
    import pyarrow.parquet

    first = next(rows)
    # Every list holds strings, but pyarrow cannot infer that from an empty one.
    sample = {name: [""] if isinstance(value, list) else value for name, value in first.items()}
    schema = pyarrow.Table.from_pylist([sample]).schema
    count = 0
    with pyarrow.parquet.ParquetWriter(path, schema, compression="zstd") as writer:
        for group in _row_groups(chain([first], rows)):
            writer.write_table(pyarrow.Table.from_pylist(group, schema))
            count += len(group)
    return count


def _row_groups(rows: Iterable[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    group, chars = [], 0
    for row in rows:
        group.append(row)
        chars += sum(len(value) for value in row.values() if isinstance(value, str))
        if chars >= _ROW_GROUP_CHARS:
            yield group
            group, chars = [], 0
    if group:
        yield group
