"""Turn an answer's Markdown into HTML, with its markers and its checked figures as links to the sources."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from markdown_it import MarkdownIt
from markupsafe import Markup, escape

from reread.citations.markers import find_markers
from reread.citations.page.paths import ShortPaths

# Raw HTML, links and images stay text, so a model can add no element but those of prose and tables.
_MARKDOWN = MarkdownIt("zero", {"breaks": True}).enable(
    ["backticks", "blockquote", "emphasis", "escape", "fence", "heading", "hr", "list", "newline", "table"]
)
_MARKDOWN.add_render_rule("fence", lambda _, tokens, at, *__: f"<pre>{escape(tokens[at].content)}</pre>")
# A product's asterisk is no emphasis. The other two characters enclose the number of a finished piece.
_LITERAL = re.compile(r"(?<=[\w)])\*(?=[\w(])|(?<=\d)\*\*(?=\d)|[\ue000\ue001]")
_PIECE = re.compile("\ue000(\\d+)\ue001")


def answer_html(
    result: Mapping[str, Any],
    check_link: Callable[[Mapping[str, Any]], Markup],
    marker_link: Callable[[int], Markup] | None,
    paths: ShortPaths,
) -> Markup:
    """Return the answer as HTML. The two functions draw a check and a marker."""
    answer: str = result["answer"]

    def spans() -> Iterator[tuple[int, int, str]]:
        for path in paths.full_path.finditer(answer):
            yield *path.span(), escape(paths.in_text(path[0]))
        numbers = {str(each["number"]) for each in result["citations"]}
        for marker in find_markers(answer):
            if marker_link and marker.label in numbers:
                yield marker.start, marker.end, marker_link(int(marker.label))
        for check in result["checks"]:
            yield check["start"], check["end"], check_link(check)
        for literal in _LITERAL.finditer(answer):
            yield *literal.span(), literal[0]

    text, pieces, done = "", list[str](), 0
    for start, end, html in sorted(spans(), key=lambda span: (span[0], -span[1])):
        if start >= done:
            text, done = f"{text}{answer[done:start]}\ue000{len(pieces)}\ue001", end
            pieces.append(html)
    text += answer[done:]
    html = _MARKDOWN.render(text) if result["output"] is None else f"<pre>{escape(text)}</pre>"
    html = html.replace(' style="text-align:', ' class="')  # The page's policy allows no style attribute.
    return Markup(_PIECE.sub(lambda match: pieces[int(match[1])], html))
