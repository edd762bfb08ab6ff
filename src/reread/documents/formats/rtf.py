"""Read an RTF document as it would print with all tracked changes accepted.

striprtf decodes the text, but knows no formatting, and drops notes and text boxes. So those are first
written into the RTF as marks, which pass through it as text.
"""

import re
from bisect import bisect_right
from dataclasses import dataclass, replace
from itertools import chain, groupby, repeat

from striprtf.striprtf import font_table_group, remove_pict_groups, rtf_to_text

from reread.documents.document import DocumentBuilder
from reread.documents.formats.notation import BLACK, WHITE, blends_in, joined_runs, styled
from reread.documents.formats.tables import MAX_SPAN, MERGED_WITH_ABOVE, MERGED_WITH_LEFT, table_text
from reread.documents.read_context import Damaged, ReadContext

_RUN, _CELL, _END, _ROW = "\x01", "\x02", "\x03", "\x04"
_TOKEN = re.compile(r"(?:\\\*)?\\([a-zA-Z]+)(-?\d{1,9})? ?|\\.|[{}]", re.S)
_STRUCTURE = re.compile(f"([\n\r{_CELL}]|{_ROW}[^{_ROW}]*{_ROW})")
_FONT = re.compile(r"\\f(\d+)(?:\\\w+ ?|\{[^{}]*\}|\s)*+([^;{}\\]+)")
_COLOUR = re.compile(r"\\red(\d+)\s*\\green(\d+)\s*\\blue(\d+)")
_TEXT_OF = {"cell": _CELL, "nestcell": " ", "nestrow": "\\line "}
_TEXT_OF |= {"fldinst": "\\*\\fldinst "}  # The space stops striprtf from moving a link's target far away.
_TEXT_OF |= dict.fromkeys(("shp", "shpgrp", "shpinst", "pntext"), "")
_ASIDES = {"footnote": "Note", "annotation": "Comment", "shptxt": "Text box"}
_ASIDES |= {kind + pages: f"Page {kind}" for kind in ("header", "footer") for pages in ("", "l", "r", "f")}
_CHARACTER_WORDS = {"v": "hidden", "deleted": "deleted", "strike": "struck", "striked": "struck", "f": "font"}
_CHARACTER_WORDS |= {"cf": "colour", "highlight": "highlight", "cb": "shading", "chcbpat": "shading"}
_MERGES = {"clvmrg": "^", "clmrg": "<"}
_MAX_SCRIPT_CHARS = 20  # A longer run is raised or lowered only for looks.
_EDGE_SLACK = 60  # in twentieths of a point
_SHIFTS = {"super": 1, "sub": -1, "nosupersub": 0}


@dataclass(frozen=True)
class _Format:
    """The formatting in force. Fonts and colours are numbers in the document's tables."""

    hidden: int = 0
    deleted: int = 0
    struck: int = 0
    shift: int = 0
    font: int = -1
    colour: int = 0
    highlight: int = 0
    shading: int = 0
    paragraph_shading: int = 0
    in_table: bool = False
    aside: bool = False  # in a note, a comment, a text box, a header or a footer

    def after(self, word: str, number: int) -> "_Format":
        """The formatting after a control word."""
        if word in _CHARACTER_WORDS:
            return replace(self, **{_CHARACTER_WORDS[word]: number})  # type: ignore[arg-type]
        if word in _SHIFTS:
            return replace(self, shift=_SHIFTS[word])
        if word in ("up", "dn"):
            return replace(self, shift=(number > 1) * (1 if word == "up" else -1))
        if word == "plain":
            return _Format(paragraph_shading=self.paragraph_shading, in_table=self.in_table, aside=self.aside)
        if word in ("pard", "intbl"):
            return replace(self, in_table=word == "intbl", paragraph_shading=0)
        return replace(self, paragraph_shading=number) if word == "cbpat" else self


def read_rtf(data: bytes, context: ReadContext) -> DocumentBuilder:
    source = data.decode("latin-1")
    context.warn_of_pictures(source.count("{\\pict") - source.count("\\nonshppict"))
    source = re.sub("[\x80-\xff]", lambda byte: f"\\'{ord(byte[0]):x}", remove_pict_groups(source))
    marked, formats = _with_marks(re.sub(f"[{_RUN}-{_ROW}]|\\\\'0[1-4]", "", source), context)
    # A character outside the basic plane is stored as two halves.
    text = rtf_to_text(marked, errors="replace").encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    pieces = f"0{_RUN}{text}".split(_RUN)
    runs = [(run, formats[int(key)]) for key, run in zip(pieces[::2], pieces[1::2], strict=True)]
    lines = _visible_text(runs, source, context).split("\n")
    blocks = [
        _table(list(group)) if is_table else "\n\n".join(map(str.rstrip, group))
        for is_table, group in groupby(lines, lambda line: _ROW in line)
    ]
    text = re.sub(f"[\r{_CELL}{_ROW}]", " ", "\n\n".join(blocks))
    text = re.sub(rf" *{_END} *(?=(\w?))", lambda end: "] " if end[1] else "]", text)
    return DocumentBuilder(re.sub(r"\n{3,}", "\n\n", text).strip() + "\n")


def _with_marks(source: str, context: ReadContext) -> tuple[str, list[_Format]]:
    """Write the number of the new formatting wherever it changes, and put brackets around notes."""
    groups, numbers = [_Format()], {_Format(): 0}
    edges = [""]  # the right edge of each cell of the current row, after a sign if the cell is merged
    asides: set[int] = set()  # the depths of those that are open

    def rewrite(token: re.Match[str]) -> str:
        text, word, before = token[0], token[1], groups[-1]
        if text == "{":
            groups.append(before)
        elif text == "}" and len(groups) > 1:
            text = _END + "}" if len(groups) in asides else "}"
            asides.discard(len(groups))
            groups.pop()
        elif word in _ASIDES:
            text, groups[-1] = f" [{_ASIDES[word]}: ", _Format(aside=True)
            asides.add(len(groups))
        elif word == "row":
            text = f"{_ROW}{','.join(edges[:-1])}{_ROW}"
        elif word == "trowd":
            edges[:] = [""]
        elif word in _MERGES:
            edges[-1] += _MERGES[word]
        elif word == "cellx":
            edges[-1:] = edges[-1] + (token[2] or "0"), ""
        elif word:
            text, groups[-1] = _TEXT_OF.get(word, text), before.after(word, int(token[2] or 1))
        if groups[-1] == before:
            return text
        mark = f"{_RUN}{numbers.setdefault(groups[-1], len(numbers))}{_RUN}"
        return mark + text if word in _ASIDES else text + mark

    marked = _TOKEN.sub(rewrite, source)
    if len(groups) > 1:
        raise Damaged(context.name, "it is cut short")
    return marked, list(numbers)


def _visible_text(runs: list[tuple[str, _Format]], source: str, context: ReadContext) -> str:
    fonts = {int(number): name.strip() for number, name in _FONT.findall(font_table_group(source))}
    entries = map(_COLOUR.search, source.partition("\\colortbl")[2].partition("}")[0].split(";"))
    colours = {index: tuple(map(int, entry.groups())) for index, entry in enumerate(entries) if entry}
    shown = []
    for text, style in runs:
        page = None if style.in_table or style.aside else WHITE  # A cell or a box may have its own colour.
        behind = colours.get(style.highlight or style.shading or style.paragraph_shading or -1, page)
        ink = colours.get(style.colour, BLACK if style.highlight else None)
        is_unseen = style.hidden or blends_in(ink, behind)
        if is_unseen and re.search(r"\w", text):
            context.warn_of_hidden_text()
        text = text.replace("\n", " " if style.aside else "\r" if style.in_table else "\n")
        for index, piece in enumerate(_STRUCTURE.split(text)):
            if index % 2:
                shown.append((piece[:-1] + "\n" if piece[0] == _ROW else piece, 0))
            elif not (is_unseen or style.deleted):
                shift = style.shift * (len(piece) <= _MAX_SCRIPT_CHARS)
                shown.append((styled(piece, fonts.get(style.font, ""), bool(style.struck)), shift))
    return joined_runs(shown)


def _table(lines: list[str]) -> str:
    """Write a table's rows. RTF gives a cell's right edge, from which follow the columns that it spans."""
    rows = []
    for line in lines:
        text, _, layout = line.partition(_ROW)
        rows.append((text.split(_CELL)[:-1], re.findall(r"(\^?)(<?)\^?(-?\d+)", layout)))
    grid = [int(edge) for *_, edge in max((edges for _, edges in rows), key=len)][:MAX_SPAN]
    table: list[list[str]] = []
    for cells, edges in rows:
        table.append(row := [])
        for cell, (above, left, edge) in zip(cells, chain(edges, repeat(("", "", "0"))), strict=False):
            row.append(cell.strip() or (MERGED_WITH_LEFT if left else MERGED_WITH_ABOVE if above else ""))
            if len(edges) < len(grid):
                row += [MERGED_WITH_LEFT] * (bisect_right(grid, int(edge) + _EDGE_SLACK) - len(row))
    return table_text(table)
