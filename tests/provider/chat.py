"""The Chat Completions wire format, in each family's shape."""

import orjson

from tests.provider import chat_rules
from tests.provider.dialect import Dialect, data, sign
from tests.provider.record import text_of


class Chat(Dialect):
    path = "/chat/completions"

    def __init__(self, family, request):
        super().__init__(family, request)
        self.field = family.reasoning
        self.tags = {
            "inline": family.tags,
            "preopened": ("", family.tags[1]),
            "thought": ("<thought>", "</thought>"),
        }
        if family.split_by and not self.body.get(family.split_by):
            self.field = "inline"
        if self.field == "thought" and b'"include_thoughts":true' not in orjson.dumps(
            self.body.get("extra_body")
        ):
            self.field = "hidden"
        self.envelope = {
            "id": f"chatcmpl-{request.number}",
            "object": "chat.completion.chunk",
            "created": 1_790_000_000,
            "model": self.body.get("model"),
        }

    def check(self):
        self.refuse_fields()
        chat_rules.check(self.family, self.body)

    def stops(self):
        stop = self.body.get("stop") or []
        return [stop] if isinstance(stop, str) else stop

    def prompt(self):
        blocks = [{"text": orjson.dumps(self.body["tools"]).decode()}] if self.body.get("tools") else []
        for message in self.body["messages"]:
            content = message.get("content")
            blocks += [{"text": message.get("reasoning_content") or message.get("reasoning")}]
            blocks += content if isinstance(content, list) else [{"text": content}]
            blocks += [{"text": call["function"]["arguments"]} for call in message.get("tool_calls") or []]
        if self.body["model"].startswith(self.family.marked_models):
            return self.join(blocks, lambda block: text_of([block]), "cache_control", also_end=False)
        return text_of(blocks)

    def begin(self, bill):
        return []

    def open(self, sample, part):
        first = [] if sample.sent["output"] else [self._chunk(sample, {"role": "assistant", "content": ""})]
        if part == "reasoning" and self.field in self.tags:
            return [*first, self._chunk(sample, {"content": self.tags[self.field][0]})]
        if isinstance(part, int):
            call = self._call(sample, part)
            call["function"]["arguments"] = ""
            return [*first, self._chunk(sample, {"tool_calls": [{"index": part, **call}]})]
        return first

    def piece(self, sample, part, text):
        if isinstance(part, int):
            blank = {"id": "", "type": "function"} if self.family.blank_fragment_ids else {}
            delta = {"tool_calls": [{"index": part, **blank, "function": {"arguments": text}}]}
        elif part == "text" or self.field in self.tags:
            delta = {"content": text}
            if self.family.unused and self.field.startswith("reasoning"):
                delta[self.field] = None
        elif self.field == "parts":
            delta = {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]}
        elif self.field == "hidden" or self._encrypts(sample):
            return []
        else:
            delta = {self.field: text}
            if self.family.unused:
                delta["content"] = self.family.unused[0]
            if self.family.details:
                delta["reasoning_details"] = [_detail(text=text)]
        return [self._chunk(sample, delta)]

    def close(self, sample, part):
        if part == "reasoning" and self.field in self.tags:
            return [self._chunk(sample, {"content": self.tags[self.field][1]})] if _closed(sample) else []
        if part == "reasoning" and self.family.signs == "details":
            detail = self._details(sample)[0]
            return [
                self._chunk(
                    sample, {"reasoning_details": [detail | ({"text": ""} if "text" in detail else {})]}
                )
            ]
        return []

    def finish(self, sample, bill):
        usage = {"usage": self._usage(bill)} if bill and self.family.usage_on_finish else {}
        return [
            self._chunk(sample, {"content": "", **self._signature(sample)}, self._reason(sample), **usage)
        ]

    def end(self, bill):
        asked = (self.body.get("stream_options") or {}).get("include_usage")
        if bill and asked and not self.family.usage_on_finish:
            return [data({**self.envelope, "choices": [], "usage": self._usage(bill)}), b"data: [DONE]\n\n"]
        return [b"data: [DONE]\n\n"]

    def error(self, body):
        return [data(body[0] if isinstance(body, list) else body)]

    def whole(self, samples, bill):
        choices = [
            {"index": sample.index, "message": self._message(sample), "finish_reason": self._reason(sample)}
            for sample in samples
        ]
        usage = {"usage": self._usage(bill)} if bill else {}
        return {**self.envelope, "object": "chat.completion", "choices": choices, **usage}

    def _message(self, sample):
        message = {"role": "assistant", "content": sample.text, **self._signature(sample)}
        if sample.reasoning and self.field in self.tags:
            opening, closing = self.tags[self.field]
            message["content"] = opening + sample.reasoning + closing * _closed(sample) + sample.text
        elif sample.reasoning and self.field != "hidden":
            if not self._encrypts(sample):
                message[self.field] = sample.reasoning
            if self.family.details:
                message["reasoning_details"] = self._details(sample)
        elif self.family.needs_reasoning:
            message[self.field] = ""
        if sample.calls:
            message["tool_calls"] = [self._call(sample, number) for number in range(len(sample.calls))]
        return message

    def _encrypts(self, sample):
        return sample.turn.redacted and self.family.signs == "details"

    def _details(self, sample):
        if self._encrypts(sample):
            return [_detail(type="reasoning.encrypted", data=sign(sample.reasoning))]
        signature = {"signature": sign(sample.reasoning)} if self.family.signs else {}
        return [_detail(text=sample.reasoning, **signature)]

    def _call(self, sample, number):
        call = sample.calls[number]
        signature = _thought_signature(call.id) if self.family.signs == "calls" and number == 0 else {}
        function = {"name": call.name, "arguments": call.json}
        return {"id": call.id, "type": "function", "function": function, **signature}

    def _signature(self, sample):
        return _thought_signature(sample.text) if self.family.signs == "calls" and not sample.calls else {}

    def _reason(self, sample):
        return self.family.filter_finish if sample.finish == "filter" else sample.finish

    def _chunk(self, sample, delta, finish=None, **more):
        choice = {"index": sample.index, "delta": delta, "finish_reason": finish}
        return data({**self.envelope, "choices": [choice], **more})

    def _usage(self, bill):
        cached = {"prompt_tokens_details": {"cached_tokens": bill.cached}}
        standard = {**cached, "completion_tokens_details": {"reasoning_tokens": bill.reasoning}}
        return {
            "prompt_tokens": bill.input,
            "completion_tokens": bill.output,
            "total_tokens": bill.input + bill.output,
        } | {
            "openai": standard,
            "deepseek": {
                **standard,
                "prompt_cache_hit_tokens": bill.cached,
                "prompt_cache_miss_tokens": bill.missed,
            },
            "gemini": {**cached, "completion_tokens": bill.output - bill.reasoning},
            "sglang": {**cached, "reasoning_tokens": bill.reasoning},
            "bare": {},
        }[self.family.usage_style]


def _closed(sample):
    return sample.reasoning == sample.turn.reasoning


def _detail(**fields):
    return {"type": "reasoning.text", "format": "unknown", "index": 0, **fields}


def _thought_signature(value):
    return {"extra_content": {"google": {"thought_signature": chat_rules.seal(value)}}}
