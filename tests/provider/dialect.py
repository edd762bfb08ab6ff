"""What the wire formats have in common."""

import hashlib
from dataclasses import dataclass, field
from itertools import accumulate

import orjson

from tests.provider.errors import Rejected
from tests.provider.script import Call, Turn


@dataclass
class Sample:
    """A turn after the request's limits have been applied to it."""

    index: int
    turn: Turn
    reasoning: str
    text: str
    calls: list[Call]  # each with its id, and its arguments as text
    finish: str  # stop, tool_calls, length or filter; or the turn's own word
    sent: dict = field(default_factory=lambda: {"reasoning": 0, "output": 0})  # characters so far


class Dialect:
    """Speaks one wire format for one request. The stream methods return lists of events, as bytes.

    A part of a sample is "reasoning", "text", or the number of a tool call. Subclasses give `check()`,
    `prompt()`, `begin(bill)`, `open(sample, part)`, `piece(sample, part, text)`, `close(sample, part)`,
    `finish(sample, bill)`, `end(bill)`, `error(body)` and, when not streaming, `whole(samples, bill)`.
    """

    call_prefix = "call_"

    def __init__(self, family, request):
        self.family = family
        self.request = request
        self.body = request.body
        self.marks = None  # where the prompt may be cached, if the format makes the client say so

    def window(self, trained):
        return trained

    def truncates(self):
        return self.family.truncates

    def stops(self):
        return []

    def join(self, blocks, text, marker, also_end):
        """The prompt as text, noting in `marks` the end of each block that has the key `marker`."""
        texts = [text(block) for block in blocks]
        ends = list(accumulate(map(len, texts)))
        self.marks = [end for block, end in zip(blocks, ends, strict=True) if marker in block]
        self.marks += ends[-1:] if also_end else []
        return "".join(texts)

    def refuse_fields(self):
        for name, message in self.family.refused_fields.items():
            require(self.body.get(name) is None, message)


def require(condition, message):
    if not condition:
        raise Rejected(message)


def only_keys(value, allowed, path, message):
    for key in value:
        require(key in allowed.split(), message.format(path=path + key))


def parts_of(sample):
    """The text of each part that the sample has, in order."""
    written = {part: text for part, text in (("reasoning", sample.reasoning), ("text", sample.text)) if text}
    return written | {number: call.json for number, call in enumerate(sample.calls)}


def sign(*values):
    """Signatures need no memory: the provider checks one by making it again."""
    return hashlib.sha256(orjson.dumps(values, option=orjson.OPT_SORT_KEYS)).hexdigest()[:24]


def data(value):
    return b"data: %b\n\n" % orjson.dumps(value)


def event(kind, **fields):
    return b"event: %b\n%b" % (kind.encode(), data({"type": kind, **fields}))
