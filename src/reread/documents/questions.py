"""Read a file of questions. `reread ask --questions` and `reread eval qa` both use this reader."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from reread.documents.inputs import read_text
from reread.documents.read_context import Warn
from reread.errors import InputError
from reread.support.json_text import loads
from reread.support.rows import ROW_SUFFIXES, Row, json_rows, read_rows

# Each field's column names, as patterns from the clearest to the vaguest. The clearest match wins.
_COLUMNS = {
    "question": (
        "question|问题",
        "questions|(user|test|the|my|your) question|question text",
        "(user )?quer(y|ies)",
        "q",
        "prompt|input",
    ),
    "answer": (
        "((reference|expected|correct|right|true|gold|golden|ideal|ground truth) )?answers?"
        "|ground ?truths?|(expected|correct) (output|response|result)|(标准|参考|正确)?答案",
        "reference|expected|gold|ideal|target|solution|.* answers?|answer (text|key)",
        "a",
    ),
    "document": (
        "document|文档",
        "documents|document path|doc",
        "files?|filename",
        "path",
        "((source|input) )?(file|document|doc)s?( (name|path))?|filepath|文件名?",
        "sources?|pdf",
    ),
    "context": ("context", "text", "passage", "(document|source) text|contexts"),
    "id": ("id",),
    "subset": ("subset",),
    "evidence": ("evidence",),
    "evidence_pages": ("evidence pages?",),
    "history": ("history",),
}
_CITATION_RANK = 4  # Beside a context, a column such as "Source file" only says where that text came from.
_BLOCK_LABELS = (("question|问题", "answer|答案"), ("q", "a"))
_NUB_NOVEL = "novel.txt"  # NUB-1M keeps this file beside its Question: and Answer: blocks.
_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"
_HEADER_WITHIN = 50  # A title or notes may take this many lines above the header.


@dataclass(frozen=True)
class Question:
    text: str
    where: str  # such as "mine.csv, line 3"
    columns: Sequence[str]  # the file's own column names, for error messages
    answers: Sequence[str] = ()  # any one of them is right
    documents: Sequence[str] = ()
    context: str = ""
    id: str = ""
    subset: str = ""
    evidence: Sequence[str] = ()  # the quotations that the answer rests on
    evidence_pages: Sequence[int] = ()  # from 1
    history: Sequence[tuple[str, str]] = ()  # the questions and answers before a follow-up question


def read_questions(path: str | Path, warn: Warn) -> list[str]:
    """The questions alone. Headers, reference answers and all other columns are left out."""
    return [question.text for question in read_question_rows(Path(path), warn, ["question"])]


def read_question_rows(path: Path, warn: Warn, fields: Collection[str] = _COLUMNS) -> Iterator[Question]:
    """Read a table, JSON, JSON Lines, Parquet, Question: and Answer: blocks, or one question a line."""
    for row in _rows(path, warn):
        names = list(row.values)
        columns = _match_columns(names, fields, path)
        # A file may use these names for notes of its own, so a value of another shape is no error.
        quotes, pages, turns = (
            _items(row.values.get(columns.pop(field, "")))
            for field in ("evidence", "evidence_pages", "history")
        )
        cells = {field: _texts(row, name) for field, name in columns.items()}
        if len(cells.get("question", ())) != 1:
            raise row.error(f"there must be one question. The columns are: {', '.join(names)}.")
        yield Question(
            cells["question"][0],
            row.where,
            names,
            answers=cells.get("answer", ()),
            documents=cells.get("document", ()),
            context="\n\n".join(cells.get("context", ())),
            id=" ".join(cells.get("id", ())),
            subset=" ".join(cells.get("subset", ())),
            evidence=[quote for quote in quotes if isinstance(quote, str) and quote.strip()],
            evidence_pages=[int(page) for page in re.findall(r"(\d{1,6})(?:\.0)?", str(pages))],
            history=_exchanges(turns),
        )


def _exchanges(turns: Sequence[Any]) -> list[tuple[str, str]]:
    """Pair each of the user's turns with the replies to it. Turns that name no speaker alternate."""
    pairs: list[tuple[str, str]] = []
    for number, turn in enumerate(turns):
        said = (
            {str(key).lower(): each for key, each in turn.items()} if isinstance(turn, dict) else {"": turn}
        )
        role = next((said.pop(key) for key in ("role", "speaker", "from") if key in said), None)
        texts = [said[key] for key in ("text", "content") if key in said] or said.values()
        if not (words := [each.strip() for each in texts if isinstance(each, str) and each.strip()]):
            continue
        if str(role).lower() in ("user", "human") or (role is None and (words[1:] or number % 2 == 0)):
            pairs.append((words[0], " ".join(words[1:])))
        elif pairs:
            pairs[-1] = pairs[-1][0], " ".join([pairs[-1][1], *words]).strip()
    return pairs


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _texts(row: Row, column: str) -> list[str]:
    """The cell's value, or each item of its list, as text. Blanks are left out, but the number 0 is kept."""
    items = _items(row.values[column])
    if any(isinstance(item, dict | list) for item in items):
        raise row.error(f"the {column} must be text, a number, or a list of those.")
    return [text for item in items if item is not None and (text := str(item).strip())]


@lru_cache(maxsize=1024)
def _rank(name: str, field: str) -> int | None:
    """How clearly a column's name means the field, from 0. Case, punctuation and remarks are ignored."""
    spaced = re.sub(r"\(.*\)|(?<=[a-z])(?=[A-Z][a-z])", " ", name[:200])
    words = " ".join(re.findall(r"[^\W_]+|#", spaced.casefold()))
    return next((rank for rank, pattern in enumerate(_COLUMNS[field]) if re.fullmatch(pattern, words)), None)


def _match_columns(names: Sequence[str], fields: Collection[str], path: Path) -> dict[str, str]:
    """The file's column for each of the fields that it has."""
    found = {}
    has_context = any(_rank(name, "context") is not None for name in names)
    for field in fields:
        ranked = [(rank, name) for name in names if (rank := _rank(name, field)) is not None]
        if not ranked or (field == "document" and has_context and min(ranked)[0] >= _CITATION_RANK):
            continue
        found[field], *rivals = [name for rank, name in ranked if rank == min(ranked)[0]]
        if rivals:
            raise InputError(
                f"{path} has two columns named {found[field]!r} and {rivals[0]!r}, and either could be "
                f"the {field}. Rename or remove the one that is not."
            )
    return found


def _rows(path: Path, warn: Warn) -> Iterator[Row]:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is a workbook. Save its sheet as CSV, and give that file.")
    if suffix in ROW_SUFFIXES:
        return read_rows([path])
    text = read_text(path, warn).replace("\r\n", "\n").replace("\r", "\n")
    if fenced := re.fullmatch(r"\s*```\w*\n(.*\n)```\s*", text, re.DOTALL):  # as copied from a chat
        text = "\n" + fenced[1]
    if suffix == ".json" or re.match(r'\s*(\[\s*)?\{\s*"', text):
        return _json_items(path, text)
    lines, is_table = io.StringIO(text).readlines(), suffix in (".csv", ".tsv")
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # A cell may hold a whole document.
    for labels in () if is_table else _BLOCK_LABELS:
        opening, answer = (re.compile(rf"(?im)^[ \t]*(?:{label})[ \t]*\d*[ \t]*[:：]") for label in labels)
        if opening.search(text) and answer.search(text):
            return _blocks(path, [answer.split(block) for block in opening.split(text)[1:]])
    if header := _find_header(lines, is_table):
        return _table(path, lines, *header)
    _refuse_unnamed_columns(path, lines, _DELIMITERS if is_table else "\t")
    numbered = enumerate(text.splitlines(), 1)
    return (Row({"question": line}, f"{path}, line {number}") for number, line in numbered if line.strip())


def _json_items(path: Path, text: str) -> Iterator[Row]:
    try:
        items: Any = loads(text)
    except ValueError as error:
        if re.match(r"\s*\{.*\}\s*\n\s*\{", text):
            yield from json_rows(io.StringIO(text), path)
            return
        raise InputError(f"{path} is not valid JSON: {error}.") from error
    if isinstance(items, dict) and not any(_rank(name, "question") == 0 for name in items):
        lists = [value for value in items.values() if isinstance(value, list)]
        items = lists[0] if len(lists) == 1 else items  # as in {"questions": [...]}
    for number, item in enumerate(items if isinstance(items, list) else [items], 1):
        yield Row(item if isinstance(item, dict) else {"question": item}, f"{path}, item {number}")


def _blocks(path: Path, blocks: Sequence[Sequence[str]]) -> Iterator[Row]:
    novel = {"document": _NUB_NOVEL} if path.with_name(_NUB_NOVEL).is_file() else {}
    for number, (question, *answers) in enumerate(blocks, 1):
        row = Row({"question": question, "answer": "".join(answers), **novel}, f"{path}, question {number}")
        if len(answers) > 1:
            raise row.error("there are two Answer: lines. Start each question with Question: on a new line.")
        yield row


def _split(line: str, delimiter: str) -> list[str]:
    """The line's cells, without the blank ones at its end."""
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def _find_header(lines: Sequence[str], is_table: bool) -> tuple[int, str] | None:
    """The index and the delimiter of the line that names the most fields, a question among them."""
    best, found = (0, 0, False), None
    for index, line in enumerate(lines[:_HEADER_WITHIN]):
        for delimiter in [mark for mark in _DELIMITERS if mark in line] or [_NO_DELIMITER]:
            names = _split(line, delimiter)
            fields = {field for field in _COLUMNS for name in names if _rank(name, field) is not None}
            # In a plain list, a question may itself start with "Question,".
            is_clear = is_table or len(fields) > 1 or (len(names) == 1 and not "".join(lines[:index]).strip())
            merit = (len(fields), len(names), any(_rank(name, "question") == 0 for name in names))
            if "question" in fields and is_clear and merit > best:
                best, found = merit, (index, delimiter)
        if best[0] > 1:
            break
    below = lines[found[0] + 1 :] if found and best[1] == 1 else []
    if _delimiter_of(below, ",;\t" if is_table else "\t"):
        return None  # That line is the title of a table whose columns have no known names.
    return found


def _delimiter_of(lines: Sequence[str], delimiters: str) -> str:
    """The delimiter that splits most lines into columns. A line that ends in "?" counts as one question."""
    filled = [line for line in lines if line.strip()][:_HEADER_WITHIN]
    for delimiter in delimiters:
        split = [
            line for line in filled if len(_split(line, delimiter)) > 1 and line.strip()[-1] not in "?？"
        ]
        if 2 * len(split) > len(filled):
            return delimiter
    return ""


def _refuse_unnamed_columns(path: Path, lines: Sequence[str], delimiters: str) -> None:
    """If such lines were asked whole, their reference answers would be sent with the questions."""
    if delimiter := _delimiter_of(lines, delimiters):
        first = next(cells for line in lines if len(cells := _split(line, delimiter)) > 1)
        raise InputError(
            f"{path} has columns, but no header row that names a question column. Its first row is: "
            f"{', '.join(cell.strip()[:40] for cell in first)}. Add a header such as "
            "question,answer,document, or save one question a line in a .txt file."
        )


def _table(path: Path, lines: Sequence[str], start: int, delimiter: str) -> Iterator[Row]:
    header = _split(lines[start], delimiter)
    # A row keeps only one of two columns with the same name, so that clash must be caught here.
    counts = Counter(name.casefold() for name in header)
    _match_columns([name for name in header if counts[name.casefold()] > 1], _COLUMNS, path)
    reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
    first = start + 1
    for cells in reader:
        row = Row(dict(zip(header, cells + [""] * len(header), strict=False)), f"{path}, line {first + 1}")
        source, first = lines[first : start + 1 + reader.line_num], start + 1 + reader.line_num
        if len(source) > 1 and not _quotes_close("".join(source), delimiter):
            raise row.error('a cell opens a quote (") and swallows the lines after it. Close the quote.')
        if any(cell.strip() for cell in cells[len(header) :]):
            raise row.error(
                f"there are more cells than columns. Put quotes around a cell that holds {delimiter!r}."
            )
        if any(cell.strip() for cell in cells) and cells[: len(header)] != header:
            yield row


def _quotes_close(record: str, delimiter: str) -> bool:
    """Whether each quoted cell ends at its closing quote, which a later row's opening quote does not."""
    separator = re.escape(delimiter)
    cell = rf'(?: *"(?:[^"]++|"")*+" *|(?! *")[^{separator}\n]*+)'
    return bool(re.fullmatch(rf"{cell}(?:{separator}{cell})*+\n?", record))
