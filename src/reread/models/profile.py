"""What reread knows about one model. Provider quirks are these fields, never branches in code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from reread.errors import FailureKind
from reread.models.usage import Price, Usage

ReasoningVisibility = Literal["raw", "summary", "none", "unknown"]
JsonMode = Literal["schema", "object", "none", "unknown"]
# `over_rate_limit` is one request with more tokens than the account may send in a minute.
ErrorCause = Literal[FailureKind, "spending_limit", "over_rate_limit"]


@dataclass(frozen=True)
class ReasoningReplay:
    """How earlier reasoning goes back to the provider."""

    # The message keys under which reasoning text is sent.
    fields: tuple[str, ...] = ("reasoning_content",)
    # The provider rejects an assistant message without the key, so dropping blanks it.
    required: bool = False
    # When the provider's docs require the reasoning of earlier episodes.
    keep_earlier: Literal["never", "with_tools", "always"] = "never"
    # Request fields that tell the provider to keep, or to drop, the reasoning of earlier episodes.
    when_kept: Mapping[str, Any] = field(default_factory=dict)
    when_dropped: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ThinkingControls:
    """How a request limits the model's thinking."""

    # The dotted paths of the request fields that take a budget in tokens. Empty if there is no budget.
    budget_fields: Sequence[str] = ()
    min_budget: int = 1
    # Other request fields that are sent with a budget.
    with_budget: Mapping[str, Any] = field(default_factory=dict)
    budget_replaces_effort: bool = False  # the provider refuses a request that has both
    # The request fields that turn thinking off, or as low as the provider allows.
    minimal: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Speed:
    """The tokens a second at which a local model reads a prompt, and writes one reply."""

    prompt: float
    output: float
    measured: bool  # both were seen on this machine, and are not estimates from the model's size


@dataclass(frozen=True)
class Profile:
    """A provider's entry in `profiles.toml`, with its model's entry and the user's settings laid over it."""

    provider: str = "custom"
    model: str = ""
    checked: str = ""  # the date on which the entry was compared with `docs`
    docs: str = ""
    # A regular expression that finds the model's id inside a cloud's or a deployment's name for it.
    model_pattern: str = ""

    wire: Literal["chat", "anthropic", "responses"] = "chat"
    server: Literal["", "llamacpp", "ollama"] = ""  # a server whose own API is used too
    base_url: str = ""
    key_env: str = ""
    key_required: bool = False
    headers: Mapping[str, str] = field(default_factory=dict)

    # Sent with every request: the thinking switch, sampling, the user's extra fields.
    fields: Mapping[str, Any] = field(default_factory=dict)
    effort: str = ""
    effort_field: str = "reasoning_effort"  # a dotted path; empty where the API has no such field
    effort_prompt: bool = False  # the effort is asked for in the prompt instead
    max_thinking: int | None = None  # the thinking budget in tokens, unless a request has its own
    thinking: ThinkingControls = field(default_factory=ThinkingControls)
    fixed_sampling: bool = False  # temperature, top_p and top_k are refused
    max_temperature: float | None = None
    # Whether `tool_choice` may force a call. With `without_thinking`, such a request has its thinking off.
    forced_tool: Literal["allowed", "without_thinking", "refused"] = "allowed"
    output_field: str = "max_tokens"
    output_limit: int | None = None  # sent with every request
    max_output: int | None = None  # the most that the model can write in one reply
    default_output: int | None = None  # the provider's limit when none is sent, if that is lower
    window: int | None = None
    lists_window: bool = False  # the server's list of models gives the window
    digits_per_token: int = 3
    # How far `response_format` can constrain a reply: to a JSON schema, to any JSON object, or not at all.
    # With `unknown`, reread's own calls do without it, and the proxy passes on a client's.
    json_mode: JsonMode = "unknown"
    strict_schemas: bool = False  # only a subset of JSON Schema is accepted
    # Text that the server would obey as a chat-format token, even inside a document.
    control_tokens: Sequence[str] = field(default=(), repr=False)

    reasoning: ReasoningVisibility = "unknown"
    # The chat template may open the think tag itself, so that only the closing tag arrives.
    may_preopen_think: bool = False
    think_tags: Mapping[str, str] = field(default_factory=dict)  # more opening tags, with their closing tags
    finish_reasons: Sequence[str] = ()  # more finish reasons that mean a finished reply
    replay: ReasoningReplay = field(default_factory=ReasoningReplay)

    # `leader` sends one sample and the rest once its cache is readable; `n` asks for all in one request.
    fan_out: Literal["leader", "n"] = "leader"
    usage_counts_one_sample: bool = False  # with `n`, the reported output is not the sum
    trace_stop: str = ""  # a first pass whose answer is not needed stops at this text
    one_at_a_time: bool = False  # the server has memory for one request's prompt only
    cache_ready: Literal["first_token", "end"] = "first_token"
    cache_delay: float = 0.0  # seconds after the first token, or the call's end if that is sooner
    cache_leaders: int = 1  # different prompts that must pass before their shared prefix hits
    min_cached_tokens: int = 1024  # a shorter prompt may not be cached
    cache_marks: bool = False  # a Chat Completions provider that caches only up to a `cache_control` mark
    bills_disconnect: bool = False
    cuts_silently: str = ""  # how to raise the window, on a server that truncates prompts without an error

    price: Price | None = None
    peak_days: Sequence[int] = tuple(range(7))  # the days with peak hours, in UTC, from 0 for Monday
    price_source: str = ""  # the provider's id in genai-prices, asked when `price` is missing
    errors: Mapping[ErrorCause, tuple[str, ...]] = field(default_factory=dict)  # regular expressions

    # Limits of a small engine. They lower the method's defaults, never a value that the user set.
    slots: int | None = None
    traces: int | None = None
    trace_chars: int | None = None
    rereads: bool = True  # if not, an input that fits is read once, with the question before it too
    slow: bool = False  # thinking takes minutes, so a search's passes and a first query do without it
    speed: Speed | None = None  # reread sets this for its own engine, and a profiles file cannot

    idle_timeout: float = 660.0  # seconds without a byte; DeepSeek may queue a call for 600
    deadline: float = 7200.0  # seconds for a whole call
    attempts: int = 5
    backoff: float = 0.5  # seconds before the first retry; it doubles each time

    @property
    def name(self) -> str:
        return f"{self.provider}:{self.model}"

    def cost(self, usage: Usage) -> float | None:
        """Return the cost in US dollars, or None if the price is unknown."""
        return self.price.cost(usage) if self.price else None
