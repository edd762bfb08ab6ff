"""What `ask` and `complete` return."""

from dataclasses import dataclass, field
from typing import Any

from reread.method.citations import Citation
from reread.method.sweep import Coverage
from reread.method.trace_block import TraceSource
from reread.models.protocol import Message
from reread.models.usage import Usage
from reread.run import Call


@dataclass(frozen=True)
class Result:
    """A whole answer. A failure never becomes a result: it raises."""

    answer: str
    traces: list[str] = field(repr=False)  # the traces as they were placed
    trace_source: TraceSource | None
    usage: Usage  # the sum over all passes
    cost_usd: float | None  # None means that the price is unknown
    warnings: list[str]
    message: Message = field(repr=False)  # the assistant message, to append to a conversation
    calls: tuple[Call, ...] = field(repr=False)
    output: Any = None  # the validated value, with `output_type` or `schema`
    citations: list[Citation] = field(default_factory=list)  # in the order of their markers
    coverage: Coverage | None = None  # how much of the input a sweep read
