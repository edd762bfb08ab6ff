"""The rules of a style sheet that change what text means, such as a class that strikes it out."""

import re
from collections.abc import Callable, Mapping

_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->", re.S)
_SELECTOR = re.compile(r"([a-z][a-z0-9]*)?\.([\w-]+)", re.I)
_MEANINGFUL = re.compile(
    r"line-through|vertical-align\s*:\s*su|list-style|font-family\s*:\W*(symbol|w\w+ings)", re.I
)


class StyleSheet:
    """Only selectors such as `.old` and `span.old` are followed, which is how editors export their styles."""

    def __init__(self, read_linked: Callable[[str], str] = lambda _: "") -> None:
        self._read_linked = read_linked
        self._rules: dict[str, str] = {}

    def add_linked(self, link: str) -> None:
        self.add(self._read_linked(link))

    def add(self, css: str) -> None:
        for rule in _COMMENT.sub("", css).split("}"):
            selectors, _, declarations = rule.rpartition("{")
            if _MEANINGFUL.search(declarations):
                for selector in selectors.rpartition(";")[2].split(","):
                    if match := _SELECTOR.fullmatch(selector.strip()):
                        self._rules[f"{(match[1] or '').lower()}.{match[2]}"] = declarations[:1000]

    def style(self, tag: str, attributes: Mapping[str, str]) -> str:
        """An element's own declarations, and then those of its classes."""
        css = attributes.get("style", "")
        for name in attributes.get("class", "").split() if self._rules else ():
            css += f";{self._rules.get(f'{tag}.{name}', '')};{self._rules.get(f'.{name}', '')}"
        return css
