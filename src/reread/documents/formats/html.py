"""Read the text that a browser would show, keeping headings, lists, tables and preformatted text."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from html import escape
from itertools import accumulate
from typing import Literal

from lxml import etree

from reread.documents.document import DocumentBuilder
from reread.documents.formats.css import Cascade, suits_screen
from reread.documents.formats.formulas import mathml_text
from reread.documents.formats.list_numbers import format_number
from reread.documents.formats.notation import TICKED, UNTICKED, from_symbol_font, is_symbol_font, styled
from reread.documents.formats.tables import (
    MAX_SPAN,
    MERGED_WITH_ABOVE,
    MERGED_WITH_LEFT,
    table_text,
    whole_number,
)
from reread.documents.read_context import ReadContext, Unreadable
from reread.documents.text import decode_text

_CDATA = re.compile(r"<!\[CDATA\[((?:(?!<!\[CDATA\[).)*?)\]\]>", re.S)
_SPACES = re.compile(r"[ \t\n\r\f]+")
_HAS_SHEET = re.compile("<(style|link)", re.I)
_LIST_STYLE = re.compile(r"(lower|upper)-(alpha|latin|roman)")

Role = Literal["page", "chapter", "mail"]

_UNSEEN = {"script", "style", "template", "noscript", "iframe", "rp", "rt", "annotation", "annotation-xml"}
_HEADINGS = {f"h{level}": "#" * level + " " for level in range(1, 7)}
_PARAGRAPHS = {"p", "title", "blockquote", "pre", "table", "dl", "figure", "hr", *_HEADINGS}
_LINES = {"div", "li", "dt", "dd", "tr", "td", "th", "caption", "figcaption", "section", "article", "aside"}
_LINES |= {"header", "footer", "nav", "main", "address", "details", "summary", "form", "fieldset", "legend"}
_LINES |= {"button", "center", "option", "textarea", "text", "ul", "ol", "menu"}
_LISTS = {"ul", "ol", "menu"}
_FRAMES = {"iframe", "frame", "object", "embed"}
_STRUCK = {"del", "s", "strike"}
_STYLED = {"sup", "sub", *_STRUCK}
_MAX_NESTING = 16


def read_html(data: bytes, context: ReadContext) -> DocumentBuilder:
    page = parse_html(data, context, "page")
    if not page.has_text:
        raise Unreadable(
            f"{context.name} shows no text: it is empty, or only images or scripts. "
            "Save the page from a browser, or rename it to .txt to ask about its source."
        )
    context.warn_of_pictures(page.undescribed_images)
    if page.has_frames:
        context.warn(f"{context.name} shows other pages or files in frames, which were not read.")
    return page.content()


def read_mail_body(data: bytes, context: ReadContext) -> DocumentBuilder:
    page = parse_html(data, context, "mail")
    # Nearly every message has a logo, so pictures matter only if they are all there is.
    if not page.has_text:
        context.warn_of_pictures(page.undescribed_images)
    return page.content()


def parse_html(
    data: bytes, context: ReadContext, role: Role, read_linked: Callable[[str], str | None] = lambda _: None
) -> "Page":
    context.check(data.count(b"<"), "tags")
    markup = decode_text(data, context.name, context.warn, context.encoding if role == "page" else None)
    if role == "chapter":
        markup = _CDATA.sub(lambda match: escape(match[1]), markup)
    # The page takes events and builds no tree, since libxml2 drops what is nested too deeply for its trees.
    page = Page(role, Cascade(_style_sheets(markup, read_linked)))
    if markup.strip():
        parser = etree.HTMLParser(target=page, encoding="utf-8", huge_tree=True)  # type: ignore[arg-type]
        etree.fromstring(markup.encode(), parser)
    if page.has_hidden_text:
        context.warn_of_hidden_text()
    return page


def _style_sheets(markup: str, read_linked: Callable[[str], str | None]) -> Iterator[str | None]:
    """The sheets for a screen. They are gathered first, because a late one styles earlier text too."""
    if _HAS_SHEET.search(markup):
        parser = etree.HTMLParser(encoding="utf-8", huge_tree=True)
        root = etree.fromstring(markup.encode(), parser)
        for element in () if root is None else root.iter("style", "link"):
            is_dormant = next(element.iterancestors("noscript", "template"), None) is not None
            if is_dormant or not suits_screen(element.get("media", "")):
                continue
            if element.tag == "style":
                yield element.text or ""
            elif element.get("rel", "").lower() == "stylesheet":
                yield read_linked(element.get("href", ""))


@dataclass
class _Flow:
    """Running text. Spaces and line ends are held back until more text follows them."""

    parts: list[str] = field(default_factory=list)
    pending_lines: int = 0
    pending_space: bool = False
    prefix: str = ""
    headings: list[int] = field(default_factory=list)  # indices into `parts`

    def end_line(self, count: int = 1) -> None:
        self.pending_lines = max(self.pending_lines, count)

    def write(self, text: str) -> None:
        if self.parts and (self.pending_lines or self.pending_space):
            self.parts.append("\n" * self.pending_lines or " ")
        if self.prefix.startswith("#"):
            self.headings.append(len(self.parts))
        self.parts.append(self.prefix + text)
        self.pending_lines, self.pending_space, self.prefix = 0, False, ""

    def write_words(self, text: str) -> None:
        text = _SPACES.sub(" ", text.replace("\xa0", " "))
        self.pending_space |= text.startswith(" ")
        if words := text.strip(" "):
            self.write(words)
            self.pending_space = text.endswith(" ")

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
        label = format_number(number, {"i": "lowerRoman", "a": "alphabetic"}.get(self.style.lower(), ""))
        return f"{label.upper() if self.style.isupper() else label}. " if self.style else "- "


@dataclass
class _Table:
    rows: list[list[str]] = field(default_factory=lambda: [[]])
    merged: dict[int, tuple[int, str]] = field(default_factory=dict)  # by column: its last row and filler

    def add_cell(self, text: str, attributes: Mapping[str, str]) -> None:
        self._fill_merged()
        row = self.rows[-1]
        last_row = len(self.rows) + whole_number(attributes.get("rowspan"), 1) - 1
        span = min(whole_number(attributes.get("colspan"), 1), MAX_SPAN)
        for cell in [text] + [MERGED_WITH_LEFT] * (span - 1):
            if last_row > len(self.rows) and len(row) < MAX_SPAN:
                self.merged[len(row)] = (last_row, cell if cell == MERGED_WITH_LEFT else MERGED_WITH_ABOVE)
            row.append(cell)

    def end_row(self) -> None:
        self._fill_merged()
        self.rows.append([])

    def _fill_merged(self) -> None:
        row = self.rows[-1]
        while (above := self.merged.get(len(row))) and above[0] >= len(self.rows):
            row.append(above[1])


class Page:
    """Receives the parser's events. Every element that starts also ends."""

    def __init__(self, role: Role, cascade: Cascade) -> None:
        self.flow = _Flow()
        self.has_text = False
        self.undescribed_images = 0
        self.has_frames = False
        self.has_hidden_text = False
        self._role, self._cascade = role, cascade
        # The title of a chapter or a message only repeats that of the book, or the subject.
        self._unseen = _UNSEEN if role == "page" else _UNSEEN | {"title"}
        self._open: list[str] = []
        self._hidden_depth = 0
        self._hides_words = False  # whether what is being skipped is text, and not a script or the like
        self._pre_depth = 0
        self._styles: list[tuple[int, str, _Flow, int]] = []  # depth, style, and where its text starts
        self._math: list[tuple[str, Mapping[str, str], list[str]]] = []  # open elements, with their children
        self._lists: list[_List] = []
        self._tables: list[_Table] = []
        self._cells: list[tuple[_Flow, Mapping[str, str]]] = []  # with the flow that each interrupted

    def content(self, untitled: str = "") -> DocumentBuilder:
        whole = "".join(self.flow.parts)
        text = whole.strip("\n") + "\n"
        offsets = list(accumulate(map(len, self.flow.parts), initial=len(whole.lstrip("\n")) - len(whole)))
        content = DocumentBuilder()
        content.add_prose(text, (offsets[index] for index in self.flow.headings), untitled)
        return content

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if self._hidden_depth:
            self._hidden_depth += 1
            return
        shown = self._cascade.open(tag, attributes)
        self.has_frames |= tag in _FRAMES and not shown.is_removed
        # KaTeX draws each formula twice, and the MathML is read.
        is_unseen = tag in self._unseen or attributes.get("class") == "katex-html"
        if is_unseen or shown.is_removed:
            self._hidden_depth, self._hides_words = 1, not is_unseen
            return
        if self._math or tag in ("math", "m:math", "mml:math"):
            self._start_math(tag.rpartition(":")[2], attributes)
            return
        if tag in ("table", "tr", "td", "th") and not self._start_table_part(tag, attributes):
            tag = "div"
        self._open.append(tag)
        self._break_line(tag)
        css = shown.own
        if tag in _LISTS:
            style = attributes.get("type", "1") if tag == "ol" else ""
            if match := _LIST_STYLE.search(css.get("list-style", "")):
                style = "i" if match[2] == "roman" else "a"
                style = style.upper() if match[1] == "upper" else style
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
            self.flow.pending_lines += self._pre_depth > 0 or self.flow.pending_lines < 2
        elif tag == "img":
            # An empty description marks a decoration, but in a table's cell the picture may be the value.
            if description := attributes.get("alt", "").strip():
                self.flow.write_words(f" [Image: {description}] ")
            elif self._cells or "alt" not in attributes:
                self.undescribed_images += 1
        elif tag == "input":
            self.flow.write_words(_input_text(attributes))
        elif (state := attributes.get("aria-checked")) in ("true", "false"):
            self.flow.write_words(f" {TICKED if state == 'true' else UNTICKED} ")
        elif tag == "q":
            self.flow.write_words("“")
        elif tag == "option" and "selected" in attributes:
            self.flow.prefix = "[Selected] "
        elif tag == "blockquote" and self._role == "mail":
            self._write_line("[Quoted]")
        if attributes or css or tag in _STYLED:
            for style in _styles(tag, attributes, css):
                if style == "struck":
                    self.flow.write("~~")
                self._styles.append((len(self._open), style, self.flow, len(self.flow.parts)))
        self._pre_depth += tag == "pre"

    def end(self, _: str) -> None:
        if self._hidden_depth <= 1:
            self._cascade.close()
        if self._hidden_depth:
            self._hidden_depth -= 1
            return
        if self._math:
            self._end_math()
            return
        while self._styles and self._styles[-1][0] == len(self._open):
            _apply_style(*self._styles.pop()[1:])
        tag = self._open.pop()
        if tag in ("table", "tr", "td", "th"):
            self._end_table_part(tag)
        elif tag in _LISTS:
            self._lists.pop()
        elif tag == "q":
            self.flow.write_words("”")
        elif tag in ("li", "option") or tag in _HEADINGS:
            self.flow.prefix = ""
        elif tag == "blockquote" and self._role == "mail":
            self._write_line("[End of quote]")
        self._pre_depth -= tag == "pre"
        self._break_line(tag)

    def data(self, text: str) -> None:
        if self._hidden_depth:
            self.has_hidden_text |= self._hides_words and bool(text.strip())
            return
        if self._cascade.styles[-1].hides_text and text.strip() and "title" not in self._open[-1:]:
            self.has_hidden_text = True
            return
        self.has_text |= bool(text.strip()) and "title" not in self._open[-1:]
        if self._math:
            self._math[-1][2].extend([" ".join(text.split())] if text.strip() else [])
            return
        if self._styles:
            fonts = (style for _, style, _, _ in reversed(self._styles[-8:]) if style.startswith("font "))
            text = from_symbol_font(text, next(fonts, "").removeprefix("font "))
        if not self._pre_depth:
            self.flow.write_words(text)
        elif text := text.removeprefix("\n") if self.flow.pending_lines == 2 else text:
            self.flow.write(text.replace("\r\n", "\n"))

    def close(self) -> None:
        while self._open or self._math:
            self.end("")

    def _write_line(self, text: str) -> None:
        self.flow.end_line()
        self.flow.write(text)
        self.flow.end_line()

    def _start_math(self, tag: str, attributes: Mapping[str, str]) -> None:
        if not self._math and (formula := attributes.get("alttext")):
            self.data(formula)
            self._hidden_depth, self._hides_words = 1, False
        else:
            self._math.append((tag, dict(attributes), []))

    def _end_math(self) -> None:
        text = mathml_text(*self._math.pop())
        if self._math:
            self._math[-1][2].append(text)
            return
        follows_digit = self.flow.parts and self.flow.parts[-1][-1:].isdigit()  # as in 3 1/2
        self.data(" " * bool(follows_digit) + text.replace("\0", ""))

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


def _styles(tag: str, attributes: Mapping[str, str], css: Mapping[str, str]) -> list[str]:
    """The styles of an element that change what its text means."""
    styles = ["struck"] if tag in _STRUCK or "line-through" in css.get("text-decoration", "") else []
    tag = {"super": "sup", "sub": "sub"}.get(css.get("vertical-align", ""), tag)
    # Books raise a footnote's number with a style sheet rather than with `sup`.
    if tag == "a" and any("noteref" in attributes.get(name, "") for name in ("epub:type", "role")):
        tag = "sup"
    if tag in ("sup", "sub"):
        styles.append(tag)
    font = css.get("font-family", "").partition(",")[0].strip("\"' ")
    return [*styles, f"font {font}"] if is_symbol_font(font) else styles


def _apply_style(style: str, flow: _Flow, start: int) -> None:
    """Mark the text that an element has written, from `flow.parts[start]` on."""
    if style == "struck":
        flow.parts.append("~~")
    elif style in ("sup", "sub") and len(flow.parts) - start <= _MAX_NESTING:
        text = "".join(flow.parts[start:])
        if text and "\n" not in text.strip() and not text.lstrip().startswith(("^", "#", "- ")):
            marked = styled(text, shift=1 if style == "sup" else -1)
            flow.parts[start:] = [""] * (len(flow.parts) - start - 1) + [marked]


def _input_text(attributes: Mapping[str, str]) -> str:
    kind = attributes.get("type", "text").lower()
    if kind in ("checkbox", "radio"):
        return f" {TICKED if 'checked' in attributes else UNTICKED} "
    is_shown = kind not in ("hidden", "password", "submit", "button", "reset", "image", "file")
    return f" {attributes['value']} " if is_shown and attributes.get("value") else ""
