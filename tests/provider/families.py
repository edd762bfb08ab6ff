"""How the real services differ, as data."""

from dataclasses import dataclass, field

STANDARD_KEYS = ("role", "content", "name", "tool_calls", "tool_call_id", "refusal")


@dataclass(frozen=True)
class Family:
    name: str
    model: str  # a model of this family, for tests that need a name
    wire: str = "chat"

    # The stream
    streams: bool = True  # False answers in one piece, whatever the request asks
    # Where reasoning arrives: a delta key, "inline" (between `tags`), "preopened" (closing tag only),
    # "parts" (content is a list of parts, as on Mistral) or "hidden".
    reasoning: str = "reasoning_content"
    tags: tuple = ("<think>", "</think>")
    unused: tuple = ()  # (value,) to send the unused one of content and reasoning as that value
    details: bool = False  # reasoning is repeated in `reasoning_details`
    split_by: str = ""  # the request field without which reasoning is inline
    signs: str = ""  # "details" or "calls": where a signature is sent, and checked when it comes back
    usage_on_finish: bool = False  # else in a later chunk with no choices, and only if asked for
    usage_style: str = "openai"
    blank_fragment_ids: bool = False
    keep_alive: bytes = b": keep-alive\n\n"
    filter_finish: str = "content_filter"

    # Sampling and billing
    many: bool = False  # honours `n`
    usage_counts_one_sample: bool = False
    output_fields: tuple = ("max_completion_tokens", "max_tokens")
    answer_limit_field: str = ""  # caps the visible answer only
    window_counts_output: bool = False
    native: bool = False  # also serves Ollama's own API
    truncates: bool = False  # cuts a long prompt without an error
    bills_disconnect: bool = False
    marked_models: tuple = ()  # models with these prefixes are cached only up to a `cache_control` mark

    # Rejections: each string is the real message, and an empty one accepts
    n_error: str = ""
    forced_tool_error: str = ""
    refused_fields: dict = field(default_factory=dict)  # field: message
    efforts: tuple = ()
    max_temperature: float = 2
    message_keys: tuple = ()  # if given, any other key of a message is refused
    roles: tuple = ("system", "developer", "user", "assistant", "tool")
    missing_reasoning_error: str = ""
    # Which assistant messages need the reasoning key: "episode" (after the last user message, in a request
    # with tools), "with_tools" (all, as DeepSeek's docs have it) or "calls" (all that call a tool).
    needs_reasoning: str = ""


_NO_DEVELOPER = ("system", "user", "assistant", "tool")

FAMILIES = {
    family.name: family
    for family in [
        Family(
            "deepseek",
            "deepseek-v4-pro",
            unused=(None,),
            usage_on_finish=True,
            usage_style="deepseek",
            output_fields=("max_tokens",),
            window_counts_output=True,
            n_error="Invalid n value (currently only n = 1 is supported)",
            forced_tool_error="Thinking mode does not support this tool_choice",
            roles=_NO_DEVELOPER,
            needs_reasoning="with_tools",
            missing_reasoning_error="The `reasoning_content` in the thinking mode must be passed back "
            "to the API.",
        ),
        Family(
            "zai",
            "glm-5.2",
            usage_on_finish=True,
            filter_finish="sensitive",
            output_fields=("max_tokens",),
            forced_tool_error="Invalid API parameter: tool_choice only supports auto",
            max_temperature=1,
            roles=_NO_DEVELOPER,
        ),
        Family(
            "qwen",
            "qwen3.7-max",
            unused=(None,),
            blank_fragment_ids=True,
            output_fields=("max_completion_tokens",),
            answer_limit_field="max_tokens",
            n_error="The n parameter must be 1 when enable_thinking is true",
            forced_tool_error="The tool_choice parameter does not support being set to required or object "
            "in thinking mode",
            roles=_NO_DEVELOPER,
        ),
        Family(
            "moonshot",
            "kimi-k3",
            bills_disconnect=True,
            n_error="invalid n: only 1 is allowed for this model",
            refused_fields={
                "temperature": "invalid temperature: only 1 is allowed for this model",
                "top_p": "invalid top_p: only 0.95 is allowed for this model",
                "presence_penalty": "invalid presence_penalty: only 0 is allowed for this model",
                "frequency_penalty": "invalid frequency_penalty: only 0 is allowed for this model",
            },
            efforts=("low", "high", "max"),
            roles=_NO_DEVELOPER,
            needs_reasoning="calls",
            missing_reasoning_error="thinking is enabled but reasoning_content is missing in assistant "
            "tool call message at index {index}",
        ),
        Family("minimax", "MiniMax-M3", details=True, split_by="reasoning_split", roles=_NO_DEVELOPER),
        Family(
            "openrouter",
            "deepseek/deepseek-v4-pro",
            reasoning="reasoning",
            unused=("",),
            details=True,
            signs="details",
            marked_models=("anthropic/", "qwen/"),
            keep_alive=b": OPENROUTER PROCESSING\n\n",
            window_counts_output=True,
        ),
        Family(
            "gemini",
            "gemini-3.8-flash",
            reasoning="thought",  # hidden, unless the request includes thoughts
            signs="calls",
            usage_style="gemini",
            filter_finish="content_filter: PROHIBITED_CONTENT",
            refused_fields={
                name: f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.'
                for name in ("thinking", "enable_thinking", "reasoning", "chat_template_kwargs", "reread")
            },
        ),
        Family("vllm", "Qwen/Qwen3-32B", reasoning="reasoning", many=True, window_counts_output=True),
        Family("sglang", "Qwen/Qwen3-32B", unused=(None,), usage_style="sglang", many=True),
        Family("llamacpp", "qwen3", many=True, usage_counts_one_sample=True, keep_alive=b":\n\n"),
        Family(
            "ollama",
            "qwen3",
            reasoning="reasoning",
            unused=("",),
            usage_style="bare",
            output_fields=("max_tokens",),
            truncates=True,
        ),
        Family("compatible", "scripted", many=True),
        Family(
            "anthropic",
            "claude-opus-5-5",
            wire="anthropic",
            keep_alive=b'event: ping\ndata: {"type": "ping"}\n\n',
            forced_tool_error='tool_choice: type "tool" and "any" are not supported for this model.',
            output_fields=("max_tokens",),
            refused_fields={
                name: f"`{name}` is deprecated for this model." for name in ("temperature", "top_p", "top_k")
            },
        ),
        Family(
            "openai",
            "gpt-6.2-sol",
            wire="responses",
            output_fields=("max_output_tokens",),
            refused_fields={
                name: f"Unsupported parameter: '{name}' is not supported with this model."
                for name in ("temperature", "top_p")
            },
        ),
    ]
}
