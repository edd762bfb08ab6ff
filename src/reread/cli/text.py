"""`reread text`"""

import io
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from reread.cli.options import Encoding, Json
from reread.cli.terminal import show, show_json, warn, with_flag_names

if TYPE_CHECKING:
    from reread.documents import Document, Inputs


def command(
    files: Annotated[list[str], Argument(metavar="FILE...", help="Files or folders; - reads stdin.")],
    exclude: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Leave out the files that match. May be repeated.")
    ] = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Print the text that a model would get from files, with its places. No model is called."""
    from reread.documents import read_inputs

    warnings = []

    def note(text: str) -> None:
        warnings.append(with_flag_names(text))
        warn(text)

    inputs = read_inputs(files, exclude=exclude or (), encoding=encoding, warn=note)
    if as_json:
        show_json(_as_json(inputs) | {"warnings": warnings})
        return
    for index, document in enumerate(inputs.documents):
        show("\n" * bool(index) + "\n".join(_lines(document)).rstrip("\n"))


def _lines(document: "Document") -> Iterator[str]:
    """Yield the text's lines, with a heading at each new place. Lines and rows get their file's numbers."""
    heading = ""
    for section, end in document.section_ends():
        place = str(replace(document.place(section.start), line=None, row=None))
        if heading != (heading := place):
            yield "==> {} <==".format(place.replace("\n", "\\n"))
        lines = io.StringIO(document.text[section.start : end], newline=None)
        for number, line in enumerate(lines, section.first):
            # An empty line after a section's own lines only sets it off from the next.
            is_numbered = section.unit and line != "\n"
            yield (f"{number}: " if is_numbered else "") + line.removesuffix("\n")


def _as_json(inputs: "Inputs") -> dict[str, Any]:
    skipped = [
        {"file": each.name, "reason": each.error or each.reason, "gap": each.is_gap}
        for each in (*inputs.skipped, *inputs.skipped_parts)
    ]
    documents = [
        {"file": document.name, "text": document.text, "passages": list(_passages(document))}
        for document in inputs.documents
    ]
    return {"documents": documents, "skipped": skipped}


def _passages(document: "Document") -> Iterator[dict[str, Any]]:
    from reread.documents.passages import Passages

    for passage in Passages([document]):
        place = passage.place
        where = {"file": place.file, "page": place.page, "line": place.line, "place": str(place)}
        yield where | {"start": passage.start, "end": passage.end, "text": passage.quote}
