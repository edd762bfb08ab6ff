"""Short ways to write a history."""


def user(content="q"):
    return {"role": "user", "content": content}


def call(id, **extra):
    return {"id": id, "type": "function", "function": {"name": "lookup", "arguments": "{}"}, **extra}


def assistant(reasoning=None, *ids, content="", **extra):
    message = {"role": "assistant", "content": content, **extra}
    if reasoning is not None:
        message["reasoning_content"] = reasoning
    if ids:
        message["tool_calls"] = [call(id) for id in ids]
    return message


def result(id, content="7"):
    return {"role": "tool", "tool_call_id": id, "content": content}


def traces(messages, key="reasoning_content"):
    return [message.get(key) for message in messages if message.get("role") == "assistant"]
