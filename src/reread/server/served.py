"""A model that is open and being served, and how a client's model name selects one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from reread.models.pool import OpenModel
from reread.models.profile import Profile
from reread.models.tokens import long_prompt
from reread.server.config import ModelConfig
from reread.server.errors import HttpError
from reread.server.retry_journal import UnusedPasses

# Providers' own names contain an @ too: claude-sonnet-4@20250514, text-bison@002, @cf/meta/llama-3.
_PART_OF_NAME = re.compile(r"0\d+|\d{4}[\d-]*|latest|default|.*/.*")


@dataclass(frozen=True)
class ServedModel:
    """The models have no guards yet, since each request has a budget of its own."""

    config: ModelConfig
    answerer: OpenModel
    tracer: OpenModel | None
    capped: bool  # the operator has set a spending cap
    unused_passes: UnusedPasses = field(default_factory=UnusedPasses)

    @property
    def profile(self) -> Profile:
        return self.answerer.profile

    @property
    def name(self) -> str:
        return self.config.name or self.profile.name

    @property
    def min_tokens(self) -> int:
        return long_prompt(self.profile) if self.config.min_tokens is None else self.config.min_tokens

    @property
    def max_traces(self) -> int:
        return self.config.max_traces or self.config.settings.trace_count(self.tracing_profile)

    @property
    def tracing_profile(self) -> Profile:
        return (self.tracer or self.answerer).profile

    def listing(self) -> dict[str, Any]:
        """The model's entry in /v1/models, with the keys that OpenAI's and Anthropic's clients each need."""
        anthropic = {"type": "model", "display_name": self.name, "created_at": "1970-01-01T00:00:00Z"}
        window = {"max_model_len": self.profile.window} if self.profile.window else {}
        return {"id": self.name, "object": "model", "created": 0, "owned_by": "reread", **anthropic, **window}


def find_model(models: Mapping[str, ServedModel], asked: str) -> tuple[ServedModel, str | None]:
    """The model that a client names, and the suffix after its `@`.

    A model given by flags answers to any name, so that a client need change nothing but its URL.
    """
    first = next(iter(models.values()))
    answers_any = first.config.name is None
    name, marked, suffix = asked.rpartition("@")
    is_whole_name = asked in models or (answers_any and asked == first.profile.model)
    if is_whole_name or not marked or _PART_OF_NAME.fullmatch(suffix):
        name, marked = asked, ""
    if not answers_any and name not in models:
        message = f"There is no model named {asked[:100]!r}. This proxy serves {', '.join(models)}."
        raise HttpError(404, "model_not_found", message)
    return models.get(name, first), suffix if marked else None
