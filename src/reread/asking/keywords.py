"""The types of the library's keyword arguments, for editors and type checkers."""

import os
from collections.abc import Mapping, Sequence
from typing import IO, Any, Literal, TypedDict

from reread.asking.output_format import SchemaSource
from reread.models.profile import ReasoningVisibility
from reread.models.protocol import Model
from reread.models.run import Listener
from reread.prompts import PromptSource

File = str | os.PathLike[str] | IO[bytes]
Questions = list[str] | tuple[str, ...]


class AskKeywords(TypedDict, total=False):
    """The fields of `AskArguments`, and then every setting. None leaves a setting at its default."""

    files: File | Sequence[File] | None
    context: str | None
    exclude: str | Sequence[str]
    encoding: str | None
    system: str | None
    output_type: Any
    schema: SchemaSource | None
    cite: bool
    share_reread: bool
    fresh: bool
    on_event: Listener | None

    model: str | Model | None
    base_url: str | Sequence[str] | None
    api_key: str | None
    effort: str | None
    temperature: float | None
    top_p: float | None
    max_output: int | None
    max_thinking: int | None
    window: int | None
    extra: Mapping[str, Any] | None
    price: Sequence[float] | None
    reasoning: ReasoningVisibility | None
    strategy: str | None
    traces: int | None
    trace_chars: int | None
    trace_keep: Literal["head", "tail", "ends"] | None
    dedupe: bool | None
    distil: bool | None
    rounds: int | None
    agree: int | None
    read_tokens: int | None
    searches: int | None
    sweeps: int | None
    segment_tokens: int | None
    trace_model: str | Model | None
    trace_base_url: str | Sequence[str] | None
    trace_api_key: str | None
    trace_effort: str | None
    trace_window: int | None
    trace_price: Sequence[float] | None
    prompts: PromptSource
    max_cost: float | None
