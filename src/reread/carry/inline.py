"""Reasoning that sits in a finished message's text, between think tags.

It reads a text as `ThinkSplitter` reads a stream, but fast enough for thousands of messages. `preopened`
says that the chat template may have opened the tag, so that only its end is in the text.
"""

import re

from reread.models.think_tags import CLOSE, TAGS, lone_closing_tag

_OPENING = re.compile(rf"\s*({'|'.join(TAGS)})")
_TAG = re.compile("|".join([*TAGS, *TAGS.values()]))


def inline_reasoning(text: str, preopened: bool) -> str:
    pieces = _TAG.split(text[: len(text) - len(visible_text(text, preopened))])
    return "\n".join(filter(None, map(str.strip, pieces)))


def plainly_visible(text: str, preopened: bool) -> str | None:
    """`visible_text` found quickly, where the only "<" in the text are one think block's tags. Else None."""
    end = text.find("<", 1)
    if text[end : end + 8] != CLOSE:
        return None
    opened = text[:7] == "<think>"
    if not opened and not (preopened and text[end - 1] == "\n" and text[0] != "<" and "`" not in text):
        return None
    return None if "<" in (rest := text[end + 8 :]) else rest.lstrip()


def visible_text(text: str, preopened: bool) -> str:
    opening = _OPENING.match(text)
    position = 0
    if not opening and preopened and (at := lone_closing_tag(text)) >= 0:
        position = at + len(CLOSE)
        opening = _OPENING.match(text, position)
    while opening:
        closing = TAGS[opening[1]]
        end = text.find(closing, position)
        if end < 0:
            if text.startswith(" ", opening.end()):  # "<think> is a tag that..."
                break
            return ""  # cut off while thinking
        position = end + len(closing)
        opening = _OPENING.match(text, position)
    return text[position:].lstrip() if position else text
