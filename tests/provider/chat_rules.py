"""What Chat Completions providers refuse."""

from tests.provider.dialect import require, sign

GEMINI_FILLER = "skip_thought_signature_validator"


def check(family, body):
    messages = body.get("messages")
    require(body.get("model"), "you must provide a model parameter")
    require(isinstance(messages, list) and messages, "'messages' must be a list of at least one message")
    _check_fields(family, body)
    for index, message in enumerate(messages):
        _check_message(family, index, message)
    _check_results(messages)
    last_user = max((i for i, message in enumerate(messages) if message["role"] == "user"), default=-1)
    for index, message in enumerate(messages):
        if message["role"] == "assistant":
            _check_reasoning(family, body, index, message, index > last_user)
            _check_signatures(family, index, message, index > last_user)


def _check_fields(family, body):
    require(not family.n_error or (body.get("n") or 1) == 1, family.n_error)
    forced = body.get("tool_choice") not in (None, "auto", "none")
    require(not (forced and family.forced_tool_error and _thinks(body)), family.forced_tool_error)
    require(body.get("stream") or not body.get("stream_options"), "stream_options requires stream = true")
    temperature = body.get("temperature") or 0
    require(
        0 <= temperature <= family.max_temperature, f"temperature must be in [0, {family.max_temperature}]"
    )
    effort = body.get("reasoning_effort")
    require(
        not (effort and family.efforts) or effort in family.efforts, f"invalid reasoning_effort: {effort}"
    )
    require(not (effort and body.get("thinking_budget")), "reasoning_effort and thinking_budget conflict")
    reasoning = body.get("reasoning") if family.name == "openrouter" else None
    require(
        not {"effort", "max_tokens"} <= set(reasoning or ()), "Only one of effort and max_tokens may be set"
    )
    if family.name == "gemini" and "gemini-2.5" in body["model"]:
        require("thinking_level" not in str(body.get("extra_body")), "Thinking level is not supported.")
    for name in ("max_tokens", "max_completion_tokens"):
        limit = body.get(name)
        require(limit is None or (isinstance(limit, int) and limit > 0), f"{name} must be at least 1")
    for tool in body.get("tools") or []:
        require(tool.get("type") != "function" or tool.get("function", {}).get("name"), "a tool needs a name")


def _thinks(body):
    return (body.get("thinking") or {}).get("type") != "disabled" and body.get("enable_thinking") is not False


def _check_message(family, index, message):
    require(isinstance(message, dict), f"messages[{index}] must be an object")
    role = message.get("role")
    require(role in family.roles, f"messages[{index}].role: unknown variant `{role}`")
    for key in message if family.message_keys else ():
        require(key in family.message_keys, f"'messages.{index}' : property '{key}' is unsupported")
    require("is_error" not in message, f"'messages.{index}' : property 'is_error' is unsupported")
    content = message.get("content")
    require(
        isinstance(content, str | list) or (content is None and message.get("tool_calls")),
        f"messages[{index}]: content or tool_calls must be set",
    )
    require(message.get("tool_calls") != [], f"Invalid 'messages[{index}].tool_calls': empty array.")
    for call in message.get("tool_calls") or []:
        arguments = call.get("function", {}).get("arguments")
        require(isinstance(arguments, str), f"messages[{index}].tool_calls: arguments must be a string")


def _check_results(messages):
    waiting = []
    for message in [*messages, {"role": "user"}]:
        if message["role"] == "tool":
            require(
                message.get("tool_call_id") in waiting,
                "Messages with role 'tool' must be a response to a preceding message with 'tool_calls'",
            )
            waiting.remove(message.get("tool_call_id"))
            continue
        require(
            not waiting,
            "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
            f"'tool_call_id'. The following tool_call_ids did not have response messages: {waiting}",
        )
        waiting = [call.get("id") for call in message.get("tool_calls") or []]


def _check_reasoning(family, body, index, message, current):
    needed = {
        "": False,
        "episode": body.get("tools") and current,
        "with_tools": body.get("tools"),
        "calls": message.get("tool_calls"),
    }[family.needs_reasoning]
    if needed and _thinks(body):
        present = isinstance(message.get("reasoning_content"), str)
        require(present, family.missing_reasoning_error.format(index=index))


def _check_signatures(family, index, message, current):
    if family.signs == "details":
        for detail in message.get("reasoning_details") or []:
            if detail.get("type") == "reasoning.text":
                intact = detail.get("signature") == sign(detail.get("text"))
                require(intact, f"messages.{index}.content.0: Invalid `signature` in `thinking` block")
    if family.signs == "calls" and current and message.get("tool_calls"):
        call = message["tool_calls"][0]
        signature = (call.get("extra_content") or {}).get("google", {}).get("thought_signature")
        require(signature, "Function call is missing a thought_signature in functionCall parts.")
        require(signature == GEMINI_FILLER or is_sealed(signature), "Corrupted thought signature.")


def seal(*values):
    """An opaque token that differs with `values`, and shows any change to itself."""
    return sign(*values) + sign(sign(*values))


def is_sealed(token):
    return token[24:] == sign(token[:24])
