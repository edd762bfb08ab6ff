"""What Word, Excel and PowerPoint files share: linked XML parts, and the drawings inside them."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from reread.documents.document import DocumentBuilder
from reread.documents.formats.embedded import Embedded
from reread.documents.formats.formulas import OFFICE_MATH, office_math_text
from reread.documents.formats.list_numbers import format_number
from reread.documents.formats.notation import from_symbol_font, joined_runs, list_bullet, styled
from reread.documents.formats.package import Element, Package
from reread.documents.formats.sheets.numbers import number_format
from reread.documents.formats.tables import MERGED_WITH_ABOVE, MERGED_WITH_LEFT, table_text, whole_number
from reread.documents.read_context import ReadContext

RELATIONSHIP = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"
# This element holds the same content once for each generation of Office, the newest first.
ALTERNATIVES = "{http://schemas.openxmlformats.org/markup-compatibility/2006}AlternateContent"

# The "Strict" formats differ in their namespaces, and in nothing else that is read here.
_STRICT = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+ml|officeDocument)/")
_NUMBER_FORMATS = {
    "romanLc": "lowerRoman",
    "romanUc": "upperRoman",
    "alphaLc": "lowerLetter",
    "alphaUc": "upperLetter",
}


class Part:
    """One XML member of the package. The part named "" is the package itself."""

    def __init__(self, package: Package, name: str) -> None:
        self.package = package
        self.name = name

    @cached_property
    def root(self) -> Element:
        return self.package.parse(self.read(), self.name)

    def read(self) -> bytes:
        return _STRICT.sub(rb"http://schemas.openxmlformats.org/\1/2006/", self.package.read(self.name))

    def load(self, _: ReadContext) -> bytes:
        """The bytes of a part that is a file of its own, such as an embedded workbook."""
        return self.package.read(self.name)

    def links(self, kind: str) -> dict[str, str]:
        """The targets of this part's relationships of one kind, by id."""
        links = self._relationships.items()
        return {
            key: link.get("Target", "") for key, link in links if link.get("Type", "").endswith("/" + kind)
        }

    def related(self, kind: str, default: str = "") -> list["Part"]:
        names = [self.package.resolve(self.name, target) for target in self.links(kind).values()] or [default]
        return [Part(self.package, name) for name in dict.fromkeys(names) if name in self.package]

    def target(self, element: Element, attribute: str = "id") -> str:
        """Where an element's relationship leads, as written. It is never fetched."""
        link = self._relationships.get(element.get(RELATIONSHIP + attribute, ""))
        return "" if link is None else link.get("Target", "")

    def follow(self, element: Element, attribute: str = "id") -> "Part | None":
        """The part that an element refers to, if the package holds it."""
        name = self.package.resolve(self.name, self.target(element, attribute))
        return Part(self.package, name) if name in self.package else None

    @cached_property
    def _relationships(self) -> dict[str, Element]:
        folder, file = posixpath.split(self.name)
        name = posixpath.join(folder, "_rels", f"{file}.rels")
        return {link.get("Id", ""): link for link in self.package.xml(name)} if name in self.package else {}


def main_part(data: bytes, context: ReadContext, usual_name: str) -> Part:
    """Open an Office file, and find the part that holds its document, workbook or presentation."""
    package = Package(data, context)
    return next(iter(Part(package, "").related("officeDocument")), Part(package, usual_name))


def local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def add_embedded_files(part: Part, content: DocumentBuilder, context: ReadContext, within: str = "") -> None:
    """Add the documents that were inserted into a part as objects, such as a workbook in a report."""
    embedded = Embedded(content, context)
    for file in (*part.related("package"), *part.related("oleObject")):
        embedded.add("embedded file", posixpath.basename(file.name), file.load, within)
    embedded.report()


def shape_text(body: Element, part: Part) -> str:
    """The paragraphs of a shape or a table cell, with their bullets and numbers."""
    lines = []
    counts: dict[int, int] = {}
    for paragraph in body.iterchildren("{*}p"):
        if not (text := joined_runs(_runs(paragraph, part)).strip()):
            continue
        properties = paragraph.find("{*}pPr")
        level = 0 if properties is None else min(whole_number(properties.get("lvl"), 0), 8)
        counts = {depth: count for depth, count in counts.items() if depth <= level}
        lines.append("  " * level + _bullet(properties, level, counts) + text)
    return "\n".join(lines)


def graphic_text(graphic: Element, part: Part) -> str:
    """The text of a `graphicData` element that holds a table, a chart or a SmartArt diagram."""
    for element in graphic:
        name = local_name(element)
        if name == "tbl":
            rows = element.iterchildren("{*}tr")
            return table_text([[_cell(cell, part) for cell in row.iterchildren("{*}tc")] for row in rows])
        if name == "chart" and (chart := part.follow(element)):
            return _chart_text(chart)
        if name == "relIds" and (diagram := part.follow(element, "dm")):
            texts = (shape_text(body, diagram) for body in diagram.root.iterfind(".//{*}pt/{*}t"))
            return "\n".join(["[Diagram]", *filter(None, texts)])
    return ""


def _runs(parent: Element, part: Part) -> Iterator[tuple[str, int]]:
    for element in parent:
        name = local_name(element)
        if element.tag.startswith(OFFICE_MATH):
            yield office_math_text(element, lambda _: ""), 0
        elif name in ("r", "fld"):
            yield _run(element, part)
        elif name == "br":
            yield "\n", 0
        elif name != "Fallback":
            yield from _runs(element, part)


def _run(run: Element, part: Part) -> tuple[str, int]:
    """A run's text, and how far it is raised or lowered."""
    text, properties = run.findtext("{*}t") or "", run.find("{*}rPr")
    if properties is None or not text.strip():
        return text, 0
    for setting in properties:
        name, font = local_name(setting), setting.get("typeface", "")
        if name == "latin":
            text = from_symbol_font(text, font)
        elif name == "sym":  # This font applies only to private-use characters.
            text = "".join(
                from_symbol_font(letter, font) if letter >= "\uf000" else letter for letter in text
            )
        elif name == "hlinkClick" and ":" in (url := part.target(setting)) and url.rstrip("/") not in text:
            part.package.context.spend(len(url))
            text = f"{text} ({url})"
    shift = whole_number(properties.get("baseline", "").rstrip("%"), 0)
    return styled(text, struck=properties.get("strike", "noStrike") != "noStrike"), shift


def _bullet(properties: Element | None, level: int, counts: dict[int, int]) -> str:
    if properties is None or (numbering := properties.find("{*}buAutoNum")) is None:
        counts.pop(level, None)
        if properties is None or (bullet := properties.find("{*}buChar")) is None:
            return ""
        font = properties.find("{*}buFont")
        return list_bullet(bullet.get("char", ""), "" if font is None else font.get("typeface", ""))
    number = counts[level] = counts.get(level, whole_number(numbering.get("startAt"), 1) - 1) + 1
    scheme = numbering.get("type", "")
    label = format_number(number, _NUMBER_FORMATS.get(scheme[:7], "decimal"))
    return f"({label}) " if "ParenBoth" in scheme else f"{label}) " if "ParenR" in scheme else f"{label}. "


def _cell(cell: Element, part: Part) -> str:
    if cell.get("hMerge") in ("1", "true"):
        return MERGED_WITH_LEFT
    if cell.get("vMerge") in ("1", "true"):
        return MERGED_WITH_ABOVE
    return "\n".join(shape_text(body, part) for body in cell.iterchildren("{*}txBody"))


def _chart_text(chart: Part) -> str:
    """A chart's titles, and the values that it shows as a table with one column for each series."""
    titles = [shape_text(title, chart) for title in chart.root.iterfind(".//{*}title/{*}tx/{*}rich")]
    blocks = [f"[Chart: {'; '.join(titles)}]" if titles else "[Chart]"]
    tables: dict[tuple[tuple[int, str], ...], list[tuple[str, dict[int, str]]]] = {}
    for series in chart.root.iter("{*}ser"):
        categories = _points(series, "cat") or _points(series, "xVal")
        column = (series.findtext("{*}tx//{*}v") or "", _points(series, "val") or _points(series, "yVal"))
        tables.setdefault(tuple(categories.items()), []).append(column)
    if not tables:
        context = chart.package.context
        context.skip("a chart", f"{context.name} has a chart whose values could not be read.")
    for labels, columns in tables.items():
        names = dict(labels)
        indices = sorted({index for _, values in columns for index in values})
        chart.package.context.spend(len(indices) * len(columns), "cells")
        rows = [
            [names.get(at, str(at + 1)), *(values.get(at, "") for _, values in columns)] for at in indices
        ]
        blocks.append(table_text([["", *(name for name, _ in columns)], *rows]))
    return "\n".join(filter(None, blocks))


def _points(series: Element, axis: str) -> dict[int, str]:
    code = series.findtext(f"{{*}}{axis}//{{*}}formatCode")
    points: dict[int, str] = {}
    for point in series.iterfind(f"{{*}}{axis}//{{*}}pt"):
        text, index = point.findtext("{*}v") or "", whole_number(point.get("idx"), 0)
        with suppress(ValueError):
            text = number_format(code)(float(text)) if code else text
        points[index] = f"{text} {points[index]}" if index in points else text  # Categories may have levels.
    return points
