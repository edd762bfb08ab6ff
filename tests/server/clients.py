"""The official clients of the three APIs, each behind the same few methods."""

import json
from dataclasses import dataclass, field

import anthropic

from tests.server.serving import TOOLS, stripped

SCHEMA = TOOLS[0]["function"]["parameters"]
FINISHES = {"end_turn": "stop", "tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}
FINISHES |= {"max_output_tokens": "length", "content_filter": "content_filter"}


@dataclass
class Said:
    """What a client made of a reply."""

    text: str
    reasoning: str
    calls: list
    finish: str
    tokens: tuple
    kept: list = field(repr=False)  # the next messages, as a careful client sends them
    bare: list = field(repr=False)  # and as one that drops the reasoning does


class Chat:
    path = "/v1/chat/completions"

    def __init__(self, proxy):
        self.sdk = proxy.sdk()

    def say(self, messages, *, stream, tools=False, model="any", **fields):
        fields = {"model": model, "messages": messages, "reasoning_effort": "high", **fields}
        fields["extra_body"] = {"tools": TOOLS} if tools else {}
        if stream:
            with self.sdk.chat.completions.stream(stream_options={"include_usage": True}, **fields) as events:
                reply = events.get_final_completion()
        else:
            reply = self.sdk.chat.completions.create(**fields)
        message = reply.choices[0].message.to_dict()
        calls = [
            (c["function"]["name"], json.loads(c["function"]["arguments"]))
            for c in message.get("tool_calls") or ()
        ]
        bare = stripped(message)
        signed = {
            key: message[key]
            for key in ("reasoning_content", "thinking_blocks", "reasoning_items")
            if key in message
        }
        tokens = (reply.usage.prompt_tokens, reply.usage.completion_tokens)
        finish, kept = reply.choices[0].finish_reason, [bare[0] | signed, *bare[1:]]
        return Said(
            message["content"] or "", message.get("reasoning_content", ""), calls, finish, tokens, kept, bare
        )


class Messages:
    path = "/v1/messages"

    def __init__(self, proxy, key="any"):
        self.sdk = anthropic.Anthropic(
            base_url=proxy.root, api_key=key, max_retries=0, http_client=proxy.http
        )

    def say(self, messages, *, stream, tools=False, model="any", **fields):
        thinking = {"type": "adaptive", "display": "summarized"}
        fields = {"model": model, "messages": messages, "max_tokens": 2000, "thinking": thinking, **fields}
        if tools:
            fields["tools"] = [{"name": "look", "input_schema": SCHEMA}]
        if stream:
            with self.sdk.messages.stream(**fields) as events:
                reply = events.get_final_message()
        else:
            reply = self.sdk.messages.create(**fields)
        blocks = [block.model_dump(exclude_none=True) for block in reply.content]
        calls = [block for block in blocks if block["type"] == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": call["id"], "content": "seen"} for call in calls]
        after = [{"role": "user", "content": results}] if calls else []
        usage = reply.usage
        prompt = usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens
        return Said(
            "".join(block.get("text", "") for block in blocks),
            "".join(block.get("thinking", "") for block in blocks),
            [(call["name"], call["input"]) for call in calls],
            FINISHES[reply.stop_reason],
            (prompt, usage.output_tokens),
            [{"role": "assistant", "content": blocks}, *after],
            [{"role": "assistant", "content": [b for b in blocks if b["type"] != "thinking"]}, *after],
        )


class Responses:
    path = "/v1/responses"

    def __init__(self, proxy):
        self.sdk = proxy.sdk()

    def say(self, messages, *, stream, tools=False, model="any", **fields):
        fields = {
            "model": model,
            "input": messages,
            "reasoning": {"effort": "high", "summary": "auto"},
            **fields,
        }
        if tools:
            fields["tools"] = [{"type": "function", "name": "look", "parameters": SCHEMA, "strict": False}]
        if stream:
            with self.sdk.responses.stream(**fields) as events:
                last = list(events)[-1]
                reply = last.response if last.type == "response.incomplete" else events.get_final_response()
        else:
            reply = self.sdk.responses.create(**fields)
        ours = {"parsed_arguments": True, "content": {"__all__": {"parsed"}}}  # the stream helper adds these
        items = [item.model_dump(exclude_none=True, exclude=ours, warnings=False) for item in reply.output]
        calls = [item for item in items if item["type"] == "function_call"]
        after = [{"type": "function_call_output", "call_id": c["call_id"], "output": "seen"} for c in calls]
        finish = "tool_calls" if calls else "stop"
        return Said(
            reply.output_text,
            "".join(part["text"] for item in items for part in item.get("summary", ())),
            [(call["name"], json.loads(call["arguments"])) for call in calls],
            FINISHES[reply.incomplete_details.reason] if reply.status == "incomplete" else finish,
            (reply.usage.input_tokens, reply.usage.output_tokens),
            [*items, *after],
            [*(item for item in items if item["type"] != "reasoning"), *after],
        )


CLIENTS = [Chat, Messages, Responses]
WIRES = ["deepseek", "anthropic", "openai"]  # a family of the scripted provider for each upstream wire


def post(proxy, client, messages, headers=None, **fields):
    """A request without the SDK, to see the raw response."""
    return proxy.http.post(client.path, json=body_for(client, messages, **fields), headers=headers)


def body_for(client, messages, **fields):
    return {"model": "any", "input" if client is Responses else "messages": messages, **fields}


def events_in(lines):
    """The events of a stream, each of which must be named by an `event:` line."""
    for line in lines:
        if line.startswith("event: "):
            event = json.loads(next(lines).removeprefix("data: "))
            assert event["type"] == line.removeprefix("event: ")
            yield event
        else:
            assert not line
