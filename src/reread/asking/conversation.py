"""Find the context and the question in a conversation."""

import re
from collections.abc import Sequence

from reread.carry import episode_start
from reread.errors import InputError
from reread.method.layout import GAP
from reread.method.problem import MessageContent, Problem
from reread.models.protocol import SYSTEM_ROLES, Message
from reread.models.tokens import estimate_messages
from reread.strategies import Strategy

_LONGEST_QUESTION = 4000
_DOCUMENT_TOKENS = 1000
_LABEL = re.compile(
    r"^[#* \t]*(?:(?:my |the )?question|query|task|operation|q|问题|質問)\**[ \t]*[:：]", re.I | re.M
)
_BREAKS = (re.compile(r"\n[ \t\r]*\n\s*"), re.compile(r"\n\s*"), re.compile(r"(?<=[.!?])\s+|(?<=[。！？])"))


def problem_in(messages: Sequence[Message], question: str | None = None) -> Problem:
    """Return the problem that the current episode's user message poses. `question` marks its question."""
    if not messages or messages[-1].get("role") == "assistant":
        raise InputError("The conversation must end with a user message or a tool result.")
    turn = episode_start(messages)
    if not 0 <= turn < len(messages) or messages[turn].get("role") != "user":
        raise InputError("The conversation has no user message to answer.")
    first = next(i for i, message in enumerate(messages) if message.get("role") not in SYSTEM_ROLES)
    content = messages[turn].get("content")
    if not isinstance(content, str | list) or not content or (isinstance(content, str) and content.isspace()):
        raise InputError("The last user message is empty. Put the question in it.")
    # If the document may lie in an earlier message, a short last message is all question.
    has_earlier_text = turn > first or any(
        len(str(message.get("content"))) > len(content) for message in messages[:first]
    )
    context, asked = _split(content, question, has_earlier_text)
    return Problem(
        context=context,
        question=asked,
        system=tuple(messages[:first]),
        history=tuple(messages[first:turn]),
        fields={key: value for key, value in messages[turn].items() if key not in ("role", "content")},
        episode=tuple(messages[turn + 1 :]),
        effort_in="system",
    )


def system_document_warning(problem: Problem, strategy: Strategy) -> str | None:
    """System messages stay first and come once, so a strategy cannot reorder a document inside one."""
    if strategy.layout in ("", "xq", "xTq") or (size := estimate_messages(problem.system)) < _DOCUMENT_TOKENS:
        return None
    if size <= estimate_messages([*problem.history, {"content": problem.context}]):
        return None
    return (
        f"Most of the prompt is in the system message, which stays first, so {strategy.name} could not act "
        "on that part. Put the document in a user message."
    )


def _split(
    content: MessageContent, marked: str | None, has_earlier_text: bool
) -> tuple[MessageContent, MessageContent]:
    if isinstance(content, str):
        return _split_text(content, marked, has_earlier_text)
    texts = [
        i for i, part in enumerate(content) if isinstance(part, dict) and isinstance(part.get("text"), str)
    ]
    if not texts:
        return ([], content) if marked is None else (content, marked)
    if (
        has_earlier_text
        and marked is None
        and sum(len(content[i]["text"]) for i in texts) <= _LONGEST_QUESTION
    ):
        return [], content
    before, part, after = content[: texts[-1]], content[texts[-1]], content[texts[-1] + 1 :]
    context, question = _split_text(part["text"], marked, has_earlier_text or len(texts) > 1)
    if not context:
        return before, [part, *after]
    return [*before, {**part, "text": context}], [{"type": "text", "text": question}, *after]


def _split_text(text: str, marked: str | None, has_earlier_text: bool) -> tuple[str, str]:
    """Split the text into halves that join to it. Only a marked question is ever repeated at the end."""
    # A document may have question tags of its own, so they mark the question only if there is one pair.
    if marked is None and text.count("<question>") == 1 == text.count("</question>"):
        start, end = text.index("<question>"), text.index("</question>")
        marked = text[start : end + len("</question>")] if 0 <= end - start <= _LONGEST_QUESTION else None
    if marked:
        start = text.rfind(marked)
        is_last = start >= 0 and len(text) - start - len(marked) <= min(start, _LONGEST_QUESTION // 4)
        return (text[:start], text[start:]) if is_last or marked == text.strip() else (text + GAP, marked)
    if has_earlier_text and len(text) <= _LONGEST_QUESTION:
        return "", text
    start = _question_start(text)
    return text[:start], text[start:]


def _question_start(text: str) -> int:
    """The last label such as `Question:`, else the last paragraph, line or sentence that is short enough."""
    start, end = max(0, len(text) - _LONGEST_QUESTION), len(text.rstrip())
    if labels := [match.start() for match in _LABEL.finditer(text, start)]:
        return labels[-1]
    for pattern in _BREAKS:
        if cuts := [match.end() for match in pattern.finditer(text, start, end) if match.end() < end]:
            # "Who has it?" may be followed by "Answer in one word."
            if len(cuts) > 1 and not _asks(text[cuts[-1] :]) and _asks(text[cuts[-2] : cuts[-1]]):
                return cuts[-2]
            return cuts[-1]
    return start


def _asks(text: str) -> bool:
    return "?" in text or "？" in text or bool(_LABEL.match(text))
