"""Put a problem's parts in a strategy's order, as the messages of a request."""

import hashlib
from collections.abc import Sequence

from reread.method.problem import MessageContent, Problem
from reread.models.profile import Profile
from reread.models.protocol import Message, Prefix, Request
from reread.prompts import Prompts, fill
from reread.support.json_text import dumps

GAP = "\n\n"


def arrange(problem: Problem, layout: str, block: str, profile: Profile, prompts: Prompts) -> Request:
    """Build the request for `layout`, with `block` wherever it has a letter other than x or q.

    Every part but the last brings its own trailing gap, so two layouts of the same parts differ in
    order alone. Whatever precedes a conversation opens its first user message. A follow-up's earlier
    turns come just after the context, so that each turn's prompt opens with the last one's.
    """
    messages = list(problem.system)
    pending: list[MessageContent] = []
    if profile.effort_prompt and (effort := fill(prompts["effort_instruction"], effort=profile.effort)):
        if problem.effort_in == "user":
            pending.append(effort + GAP)
        elif messages:
            messages[0] = _opened(messages[0], [effort + GAP])
        else:
            messages.append({"role": "system", "content": effort})
    shared = None  # how many of the pending pieces other questions and layouts would share
    for position, part in enumerate(layout, 1):
        if part == "x":
            for message in problem.history:
                opens = pending and message.get("role") == "user"
                messages.append(_opened(message, pending) if opens else message)
                pending, shared = ([], None) if opens else (pending, shared)
            pending.append(problem.context)
            shared = shared or len(pending)
        elif part == "q":
            pending += [problem.question, GAP if position < len(layout) else ""]
        elif block:
            pending.append(block + GAP)
    if problem.ending:
        pending.append(GAP + problem.ending)
    key = _prefix_key([*(message.get("content") for message in messages), *pending[:shared]])
    tail = sum(len(piece) for piece in pending[shared or len(pending) :] if isinstance(piece, str))
    if turns := _earlier_messages(problem):
        messages += [_opened(turns[0], pending[: shared or 0]), *turns[1:]]
        pending, tail = pending[shared:], tail + sum(len(each["content"]) for each in turns) * bool(shared)
    messages.append({"role": "user", **problem.fields, "content": _joined(pending)})
    plain = isinstance(messages[-1]["content"], str) and not problem.episode
    return Request([*messages, *problem.episode], prefix=Prefix(key, tail if plain else 0))


def _earlier_messages(problem: Problem) -> list[Message]:
    # Some providers reuse only a whole earlier prompt, so a whole read's questions keep their instruction.
    cite = GAP + problem.cite if problem.cite and problem.shown is None else ""
    return [
        {"role": role, "content": text}
        for turn in problem.earlier
        for role, text in (("user", turn.question + cite), ("assistant", turn.answer))
    ]


def _opened(message: Message, pieces: Sequence[MessageContent]) -> Message:
    return {**message, "content": _joined([*pieces, message.get("content") or ""])}


def _joined(pieces: Sequence[MessageContent]) -> MessageContent:
    texts = [piece for piece in pieces if isinstance(piece, str)]
    if len(texts) == len(pieces):
        return "".join(texts)
    # MessageContent parts are apart already, and providers reject a part that is blank.
    kept = (piece for piece in pieces if not isinstance(piece, str) or piece.strip())
    return [part for piece in kept for part in ([_text(piece)] if isinstance(piece, str) else piece)]


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


def _prefix_key(contents: Sequence[object]) -> str:
    """Hash a sample of the text. A collision only makes a call wait for the wrong cache warm-up."""
    hashed = hashlib.sha256()
    for content in contents:
        sample = (len(content), content[:: len(content) // 4096 + 1]) if isinstance(content, str) else content
        hashed.update(dumps(sample))
    return hashed.hexdigest()
