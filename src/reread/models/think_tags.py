"""Separate reasoning that arrives inside the content, between think tags, from the answer."""

import re
from collections.abc import Mapping
from typing import Literal

# The opening and closing tags that are read for every model. A profile's `think_tags` adds to them.
TAGS = {
    **{f"<{name}>": f"</{name}>" for name in ("think", "thought", "thinking", "mm:think", "seed:think")},
    "<ernie:think>": "</ernie:think>",
    "<|START_THINKING|>": "<|END_THINKING|>",
}
# Carry-forward does not look for these, so a reply's message holds their reasoning in a field.
OTHER_TAGS = {
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<longcat_think>": "</longcat_think>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|end|><|start|>assistant<|channel|>final<|message|>",
}
CLOSE = TAGS["<think>"]
# The tags that a chat template may open itself, such as `<think>` and `<mm:think>`.
_TEMPLATE_TAG = re.compile(r"<(/?)(?:\w{1,8}:)?think>")
_LONGEST_TEMPLATE_TAG = 17
_QUOTED = re.compile(r"""(?:^|[\s(])["']\Z|[(“‘「]\Z""")
_MID_SENTENCE = re.compile(r"[^\s.!?。][ \t]\Z")


def lone_closing_tag(text: str) -> re.Match[str] | None:
    """Find the tag that ends reasoning which the chat template opened."""
    at = text.find("<")  # One character is found much faster than a pattern.
    while at >= 0:
        if tag := _TEMPLATE_TAG.match(text, at):
            if not tag[1]:  # An opening tag comes first, so the text only mentions the pair.
                return None
            if not _is_mention(text, at, tag.end()):
                return tag
        at = text.find("<", at + 1)
    return None


def _is_mention(text: str, start: int, end: int) -> bool:
    """Say whether the tag is in code, quoted or spaced like a word, and so is part of the answer."""
    if "`" in text:
        in_fence = (text.startswith("```") + text.count("\n```", 0, start)) % 2
        line = text[text.rfind("\n", 0, start) + 1 : start]
        if in_fence or line.replace("```", "").count("`") % 2:
            return True
    if not start or text[start - 1] == "\n":
        return False
    before = text[max(start - 2, 0) : start]
    return bool(_QUOTED.search(before) or (_MID_SENTENCE.search(before) and not text.startswith("\n", end)))


class ThinkSplitter:
    """Splits streamed content into reasoning and answer, with the same result however it is chunked.

    Only tags that open the content count, each up to its first closing tag, so an answer may mention
    either. With `preopened`, the template may have opened the tag itself. Content with no opening
    tag is then held back until a closing tag or the end of the reply shows what it was.
    """

    def __init__(self, preopened: bool = False, tags: Mapping[str, str] = OTHER_TAGS) -> None:
        self.preopened = preopened
        self.found = False
        self.closing_tag = CLOSE
        self._tags = {**TAGS, **tags}
        self._state: Literal["start", "unsure", "thinking", "answer"] = "start"
        self._held = ""
        self._unsure: list[str] = []
        self._recent = ""

    def feed(self, piece: str) -> tuple[str, str]:
        """Return the reasoning and the answer text that this piece releases."""
        if self._state == "answer":
            return "", piece
        if self._state == "unsure":
            return self._wait(piece)
        text, self._held = self._held + piece, ""
        if self._state == "start":
            return self._start(text)
        before, tag, after = text.partition(self.closing_tag)
        if tag:
            return self._end(before, after)
        first = self.closing_tag[0]
        start = text.find(first, -len(self.closing_tag))
        while start >= 0 and not self.closing_tag.startswith(text[start:]):
            start = text.find(first, start + 1)
        if start >= 0:
            text, self._held = text[:start], text[start:]
        return text, ""

    def close(self) -> tuple[str, str]:
        """Return whatever is still held back."""
        rest = "".join(self._unsure) + self._held
        self._unsure, self._held = [], ""
        if self._state == "unsure" and (tag := lone_closing_tag(rest)):
            return self._end(rest[: tag.start()], "")
        return (rest, "") if self._state == "thinking" else ("", rest)

    def _start(self, text: str) -> tuple[str, str]:
        opening = text.lstrip()
        text = opening if self.found else text
        for tag, closing_tag in self._tags.items():
            if opening.startswith(tag):
                self._state, self.closing_tag, self.found = "thinking", closing_tag, True
                return self.feed(opening[len(tag) :])
        if any(tag.startswith(opening) for tag in self._tags):
            self._held = text
            return "", ""
        self._state = "unsure" if self.preopened and not self.found else "answer"
        return self.feed(text)

    def _wait(self, piece: str) -> tuple[str, str]:
        self._unsure.append(piece)
        self._recent = self._recent[-_LONGEST_TEMPLATE_TAG:] + piece
        if "think>" in self._recent and (tag := lone_closing_tag(text := "".join(self._unsure))):
            return self._end(text[: tag.start()], text[tag.end() :])
        return "", ""

    def _end(self, reasoning: str, after: str) -> tuple[str, str]:
        self._state, self._unsure, self.found = "start", [], True
        more, answer = self.feed(after)
        return reasoning + more, answer
