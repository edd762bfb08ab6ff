"""Read a Jupyter notebook's cells and their text output."""

import json
import re
from typing import Any

from reread.documents.document import DocumentBuilder, Kind, Section
from reread.documents.formats import HTML
from reread.documents.read_context import ReadContext, Unreadable, Unsupported
from reread.documents.text import decode_text

_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_INLINE_DATA = re.compile(r"(data:[\w/+.-]+;base64,)[A-Za-z0-9+/=]{40,}")
_DRAWN = re.compile("^image/|/pdf|plotly|vega")
_IMAGE = "[An image, which was not read]"


def read_notebook(data: bytes, context: ReadContext) -> DocumentBuilder:
    notebook = json.loads(decode_text(data, context.name, context.warn))
    if "cells" not in notebook:
        raise Unsupported(context.name, "a notebook older than format 4", "Save it again from Jupyter")
    content, pictured = DocumentBuilder(), []
    for number, cell in enumerate(notebook["cells"], 1):
        label, cell_type = f"cell {number}", cell.get("cell_type", "code")
        kind: Kind = "prose" if cell_type == "markdown" else "lines"
        source = _text(cell.get("source", ""))
        outputs = [text for output in cell.get("outputs", []) if (text := _output(output, context))]
        if source:
            content.add_marker(f"[Cell {number}, {cell_type}]", label=label)
            content.add(source + "\n", Section(kind=kind, label=label, unit="line"))
        if outputs:
            content.add_marker(f"[Output of cell {number}]", label=f"{label}, output")
            content.add("\n".join(outputs) + "\n", Section(kind="lines", label=f"{label}, output"))
        if _IMAGE in outputs or cell.get("attachments") or ";base64," in source:
            pictured.append(number)
    context.warn_about("cell", pictured, "has", "have", " images, which the model will not see.")
    return content


def _output(output: dict[str, Any], context: ReadContext) -> str:
    """The text of one output. A rich output holds the same value in several forms, and one is taken."""
    if output.get("output_type") == "error":
        return _text("\n".join(output.get("traceback") or [f"{output.get('ename')}: {output.get('evalue')}"]))
    forms = output.get("data") or {"text/plain": output.get("text", "")}
    plain = _text(forms.get("text/markdown") or forms.get("text/plain", ""))
    if any(map(_DRAWN.search, forms)):
        return _IMAGE
    if plain and not re.fullmatch(r"<[\w.]+ (object|at)\b[^>]*>", plain):
        return plain
    if "text/html" in forms:
        try:
            return HTML.read(_text(forms["text/html"]).encode("utf-8-sig"), context).text.rstrip()
        except Unreadable:
            return _IMAGE  # A script draws it.
    if "application/json" in forms:
        return _text(json.dumps(forms["application/json"], ensure_ascii=False))
    return _text(forms.get("text/latex", "")) or plain


def _text(source: str | list[str]) -> str:
    text = _INLINE_DATA.sub(r"\1...", _COLOURS.sub("", "".join(source)))
    return text.encode(errors="replace").decode().rstrip()  # JSON can hold lone surrogates.
