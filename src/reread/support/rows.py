"""Read and write rows: a data set's as JSON Lines or Parquet, and a result's as CSV."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from reread.errors import InputError, explained_os_errors
from reread.support.extras import require_extra
from reread.support.files import replacing
from reread.support.json_text import dumps, loads

T = TypeVar("T")
ROW_SUFFIXES = (".jsonl", ".ndjson", ".parquet")
_ROW_GROUP_CHARS = 8_000_000  # This bounds a Parquet page, which a reader must hold whole.
_KINDS = {str: "text", int: "a whole number", list: "a list"}
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\ufeff]*[=+\-@＝＋－＠]")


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
    with explained_os_errors(f"Cannot write {path}"), replacing(path) as partial:
        if suffix == ".parquet":
            return _write_parquet(partial, iter(rows))
        with partial.open("wb") as file:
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


def csv_text(rows: Iterable[Iterable[Any]]) -> str:
    """Write CSV that a spreadsheet opens correctly, with no formula in any cell. None is an empty cell."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_text, row) for row in rows)
    sheet = text.getvalue()
    # Excel needs the mark to read UTF-8. Other readers mishandle it, so plain ASCII has none.
    return sheet if sheet.isascii() else "\ufeff" + sheet


def _as_text(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula. Negative numbers stay numbers."""
    return "'" + value if isinstance(value, str) and _FORMULA.match(value) else value
