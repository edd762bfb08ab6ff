"""Read the text that a browser would show, keeping headings, lists, tables and preformatted text."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from html import escape

from lxml import etree

from reread.documents.formats.tables import MAX_SPAN, MERGED_WITH_ABOVE, roman, table_text, whole_number
from reread.documents.read_context import ReadContext, Unreadable
from reread.documents.text import HEAD_BYTES, decode_text

_CHARSET = re.compile(rb"""<(?:meta\s[^<>]*?charset|\?xml\s[^<>]*?encoding)\s*=\s*["']?([\w-]+)""", re.I)
# Pages that declare the former are in practice written in its superset, and browsers read them so.
_SUPERSETS = {"ascii": "cp1252", "iso8859-1": "cp1252", "iso8859-9": "cp1254", "gb2312": "gb18030"}
_SUPERSETS |= {"gbk": "gb18030", "shift_jis": "cp932", "euc_kr": "cp949", "big5": "cp950"}
_CDATA = re.compile(r"<!\[CDATA\[((?:(?!<!\[CDATA\[).)*?)\]\]>", re.S)
_SPACES = re.compile(r"[ \t\n\r\f]+")
_NOT_DISPLAYED = re.compile(r"display\s*:\s*none", re.I)

_UNSEEN = {"script", "style", "template", "noscript", "iframe", "rp", "rt", "annotation", "annotation-xml"}
_HEADINGS = {f"h{level}": "#" * level + " " for level in range(1, 7)}
_PARAGRAPHS = {"p", "title", "blockquote", "pre", "table", "dl", "figure", "hr", *_HEADINGS}
_LINES = {"div", "li", "dt", "dd", "tr", "td", "th", "caption", "figcaption", "section", "article", "aside"}
_LINES |= {"header", "footer", "nav", "main", "address", "details", "summary", "form", "fieldset", "legend"}
_LINES |= {"center", "option", "textarea", "text", "ul", "ol", "menu"}
_LISTS = {"ul", "ol", "menu"}
_STRUCK = {"del", "s", "strike"}
_MAX_NESTING = 16


def read_html(data: bytes, context: ReadContext, *, chapter: bool = False) -> str:
    """A `chapter` of a book may be only a picture, and its title only repeats the book's."""
    context.check_tags(data)
    markup = decode_text(data, context.name, context.warn, declared=_declared_encoding(data))
    if not markup.strip():
        return ""
    if chapter:
        markup = _CDATA.sub(lambda match: escape(match[1]), markup)
    # Events rather than a tree: libxml2 silently drops what is nested too deeply for its trees.
    page = _Page(_UNSEEN | {"title"} if chapter else _UNSEEN)
    parser = etree.HTMLParser(target=page, encoding="utf-8", huge_tree=True)  # type: ignore[arg-type]
    etree.fromstring(markup.encode(), parser)
    if page.has_text:
        return page.flow.text() + "\n"
    if chapter:
        return ""
    raise Unreadable(
        f"{context.name} shows no text: it is empty, or only images or scripts. "
        "Save the page from a browser, or rename it to .txt to ask about its source."
    )


def _declared_encoding(data: bytes) -> str | None:
    if not (match := _CHARSET.search(data, 0, HEAD_BYTES)):
        return None
    try:
        encoding = codecs.lookup(
            match[1].decode().lower().removeprefix("x-").replace("windows-31j", "cp932")
        ).name
        # A declaration that we could read as ASCII cannot be true of UTF-16, nor of a codec such as hex.
        return _SUPERSETS.get(encoding, encoding) if b"<a>.".decode(encoding) == "<a>." else None
    except (LookupError, ValueError):
        return None


@dataclass
class _Flow:
    """Running text, in which spaces and line ends are owed until more text comes."""

    parts: list[str] = field(default_factory=list)
    owed_lines: int = 0
    owed_space: bool = False
    prefix: str = ""

    def end_line(self, count: int = 1) -> None:
        self.owed_lines = max(self.owed_lines, count)

    def write(self, text: str) -> None:
        if self.parts and (self.owed_lines or self.owed_space):
            self.parts.append("\n" * self.owed_lines or " ")
        self.parts.append(self.prefix + text)
        self.owed_lines, self.owed_space, self.prefix = 0, False, ""

    def write_words(self, text: str) -> None:
        text = _SPACES.sub(" ", text.replace("\xa0", " "))
        self.owed_space |= text.startswith(" ")
        if words := text.strip(" "):
            self.write(words)
            self.owed_space = text.endswith(" ")

    def text(self) -> str:
        return "".join(self.parts).strip("\n")


@dataclass
class _List:
    style: str  # the `type` of an ordered list, or "" for bullets
    number: int
    step: int

    def next_marker(self, value: str | None) -> str:
        number = whole_number(value, self.number)
        self.number = number + self.step
        label = str(number)
        if self.style in ("i", "I"):
            label = roman(number)
        elif self.style in ("a", "A") and 0 < number <= 702:
            first, last = divmod(number - 1, 26)
            label = (chr(96 + first) if first else "") + chr(97 + last)
        return f"{label.upper() if self.style.isupper() else label}. " if self.style else "- "


@dataclass
class _Table:
    rows: list[list[str]] = field(default_factory=lambda: [[]])
    merged: dict[int, tuple[int, str]] = field(default_factory=dict)  # by column: its last row and filler

    def add_cell(self, text: str, attributes: Mapping[str, str]) -> None:
        self._fill_merged()
        row = self.rows[-1]
        last_row = len(self.rows) + whole_number(attributes.get("rowspan"), 1) - 1
        for cell in [text] + [""] * (min(whole_number(attributes.get("colspan"), 1), MAX_SPAN) - 1):
            if last_row > len(self.rows) and len(row) < MAX_SPAN:
                self.merged[len(row)] = (last_row, MERGED_WITH_ABOVE if cell else "")
            row.append(cell)

    def end_row(self) -> None:
        self._fill_merged()
        self.rows.append([])

    def _fill_merged(self) -> None:
        row = self.rows[-1]
        while (above := self.merged.get(len(row))) and above[0] >= len(self.rows):
            row.append(above[1])


class _Page:
    """Receives the parser's events. Every element that starts also ends."""

    def __init__(self, unseen: set[str]) -> None:
        self.flow = _Flow()
        self.has_text = False
        self._unseen = unseen
        self._open: list[str] = []
        self._hidden_depth = 0
        self._pre_depth = 0
        self._raised = False
        self._lists: list[_List] = []
        self._tables: list[_Table] = []
        self._cells: list[tuple[_Flow, Mapping[str, str]]] = []  # with the flow that each interrupted

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if self._hidden_depth or tag in self._unseen or _is_hidden(tag, attributes):
            self._hidden_depth += 1
            return
        if tag in ("table", "tr", "td", "th") and not self._start_table_part(tag, attributes):
            tag = "div"
        self._open.append(tag)
        self._break_line(tag)
        if tag in _LISTS:
            style = attributes.get("type", "1") if tag == "ol" else ""
            counts_down = "reversed" in attributes and "start" in attributes
            self._lists.append(
                _List(style, whole_number(attributes.get("start"), 1), -1 if counts_down else 1)
            )
        elif tag == "li":
            marker = self._lists[-1].next_marker(attributes.get("value")) if self._lists else "- "
            self.flow.prefix = "  " * min(len(self._lists) - 1, _MAX_NESTING) + marker
        elif tag in _HEADINGS:
            self.flow.prefix += _HEADINGS[tag]
        elif tag == "br":
            self.flow.owed_lines += self._pre_depth > 0 or self.flow.owed_lines < 2
        elif tag == "img" and (description := attributes.get("alt", "").strip()):
            self.flow.write_words(f" [Image: {description}] ")
        elif tag == "math" and (formula := attributes.get("alttext")):
            self.data(formula)
            self._open.pop()
            self._hidden_depth = 1
        elif tag in _STRUCK:
            self.flow.write("~~")
        self._raised |= tag == "sup" or (tag == "a" and _is_note_link(attributes))
        self._pre_depth += tag == "pre"

    def end(self, _: str) -> None:
        if self._hidden_depth:
            self._hidden_depth -= 1
            return
        tag = self._open.pop()
        if tag in ("table", "tr", "td", "th"):
            self._end_table_part(tag)
        elif tag in _LISTS:
            self._lists.pop()
        elif tag == "li" or tag in _HEADINGS:
            self.flow.prefix = ""
        elif tag in _STRUCK:
            self.flow.parts.append("~~")
        self._raised &= tag not in ("sup", "a")
        self._pre_depth -= tag == "pre"
        self._break_line(tag)

    def data(self, text: str) -> None:
        if self._hidden_depth:
            return
        self.has_text |= bool(text.strip()) and "title" not in self._open[-1:]
        if self._raised and text.lstrip("-−")[:1].isdigit():  # 10² must not read as 102
            text = "^" + text
        self._raised = False
        if not self._pre_depth:
            self.flow.write_words(text)
        elif text := text.removeprefix("\n") if self.flow.owed_lines == 2 else text:
            self.flow.write(text.replace("\r\n", "\n"))

    def close(self) -> None:
        while self._open:
            self.end("")

    def _break_line(self, tag: str) -> None:
        if tag in _PARAGRAPHS:
            self.flow.end_line(1 if self._lists else 2)
        elif tag in _LINES:
            self.flow.end_line()

    def _start_table_part(self, tag: str, attributes: Mapping[str, str]) -> bool:
        """False for a stray row or cell, and for a table nested too deeply to be one."""
        between_cells = len(self._tables) > len(self._cells)
        if tag == "table":
            if between_cells or len(self._tables) >= _MAX_NESTING:
                return False
            self._tables.append(_Table())
            return True
        if between_cells and tag != "tr":
            self._cells.append((self.flow, dict(attributes)))
            self.flow = _Flow()
        return between_cells

    def _end_table_part(self, tag: str) -> None:
        if tag == "tr":
            self._tables[-1].end_row()
        elif tag != "table":
            text = self.flow.text()
            self.flow, attributes = self._cells.pop()
            self._tables[-1].add_cell(text, attributes)
        elif text := table_text(self._tables.pop().rows):
            self.flow.end_line()
            self.flow.write(text)


def _is_hidden(tag: str, attributes: Mapping[str, str]) -> bool:
    if not attributes or tag in ("html", "body"):  # a page hidden whole is shown once its script has run
        return False
    hidden = attributes.get("hidden", "until-found") != "until-found"
    return hidden or _NOT_DISPLAYED.search(attributes.get("style", "")) is not None


def _is_note_link(attributes: Mapping[str, str]) -> bool:
    """Books raise a footnote's number with a style sheet rather than with `sup`."""
    return any("noteref" in attributes.get(name, "") for name in ("epub:type", "role"))
