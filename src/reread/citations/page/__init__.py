"""Show answers beside their sources, in one HTML file that needs no network."""

import base64
import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

from jinja2.filters import do_truncate
from markupsafe import Markup
from pydantic_core import to_jsonable_python

from reread.citations.page.answer_text import answer_html
from reread.citations.page.excerpts import Excerpt, excerpt_of, with_images
from reread.citations.page.paths import ShortPaths
from reread.citations.sources import Citation
from reread.documents import Document
from reread.support.json_text import whole_characters
from reread.support.pages import page_environment


@dataclass(frozen=True)
class Entry:
    """One question of a page, with its answer or its error."""

    question: str
    result: Mapping[str, Any] | None  # as `Result.to_json` gives it
    documents: Sequence[Document] = ()
    file: str | None = None  # if each document was asked apart
    error: str = ""
    has_markers: bool = True  # Otherwise a `[1]` in the answer is its own words.
    is_restored: bool = False  # The documents were read after the answer was given.


@dataclass(frozen=True)
class _View:
    id: str
    entry: Entry
    sources: list[Excerpt]
    fields: dict[str, str]  # the text of each field of a typed answer


def render_page(entries: Sequence[Entry]) -> str:
    views = [_view(f"q{number}", entry) for number, entry in enumerate(entries, 1)]
    documents = [document for entry in entries for document in entry.documents]
    paths, environment = (
        ShortPaths(_paths(entries), {each.path for each in documents}),
        page_environment(__package__),
    )
    environment.finalize = lambda value: paths.in_text(value) if type(value) is str else value
    environment.filters |= {"brief": paths.in_message, "base64": _base64}
    environment.filters["words"] = lambda text, most: do_truncate(
        environment, paths.in_text(text.strip()), most
    )
    environment.globals["answer_html"] = partial(answer_html, paths=paths)
    style, script = (environment.get_template(name).render() for name in ("page.css", "page.js"))
    page = environment.get_template("page.html").render(
        images=with_images([source for view in views for source in view.sources]),
        views=views,
        columns=_columns(views),
        rows=[_cells(row) for _, row in groupby(views, lambda view: view.entry.file)],
        files=[*dict.fromkeys(each.name for each in documents)],
        style=Markup(style),
        script=Markup(script),
        hashes=[_base64(hashlib.sha256(each.encode()).digest()) for each in (style, script)],
    )
    return whole_characters(page)


def _view(id: str, entry: Entry) -> _View:
    result, documents = entry.result or {}, {each.name: each for each in entry.documents}
    citations = (Citation(**each) for each in result.get("citations", ()))
    sources = [excerpt_of(each, documents.get(each.file), entry.is_restored) for each in citations]
    output = to_jsonable_python(result.get("output"), serialize_unknown=True)
    fields = {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in (output.items() if isinstance(output, dict) else ())
    }
    return _View(id, entry, sources, fields)


def _columns(views: Sequence[_View]) -> dict[str, list[str]]:
    """Return the questions of a table, each with the fields of its typed answers."""
    columns: dict[str, list[str]] = {}
    for view in views:
        if view.entry.file:
            question = view.entry.question.strip()
            columns[question] = [*dict.fromkeys([*columns.get(question, ()), *view.fields])]
    return columns


def _cells(row: Iterable[_View]) -> list[_View]:
    """A question that is listed twice has one column."""
    return [*{view.entry.question.strip(): view for view in row}.values()]


def _paths(entries: Sequence[Entry]) -> set[str]:
    """Return the name of every file that the entries may mention."""
    paths = set()
    for entry in entries:
        result = entry.result or {}
        coverage = result.get("coverage") or {}
        paths |= {entry.file or "", *(each.name for each in entry.documents)}
        paths |= {each["file"] for each in (*result.get("citations", ()), *coverage.get("read", ()))}
        paths |= {each.partition(", member ")[0] for each in coverage.get("skipped", ())}
    return paths - {""}


def _base64(data: bytes) -> Markup:
    return Markup(base64.b64encode(data).decode())
