"""Ollama's own API, which `provider.adjust("ollama", native=True)` serves beside Chat Completions."""

import orjson

from tests.provider.dialect import Dialect, require

DEFAULT_CONTEXT = 4096


def shown(window):
    info = {"general.architecture": "qwen3", "qwen3.context_length": window or 262_144}
    return {"details": {"family": "qwen3"}, "model_info": info, "capabilities": ["completion", "tools"]}


class Ollama(Dialect):
    path = "/api/chat"

    def window(self, trained):
        return min(self.body.get("options", {}).get("num_ctx", DEFAULT_CONTEXT), trained or 262_144)

    def truncates(self):
        return self.body.get("truncate") is not False

    def check(self):
        for message in self.body["messages"]:
            require(isinstance(message["content"], str), "cannot unmarshal content of type string")
            for call in message.get("tool_calls", ()):
                require(isinstance(call["function"]["arguments"], dict), "cannot unmarshal arguments")

    def prompt(self):
        return "".join(message.get("thinking", "") + message["content"] for message in self.body["messages"])

    def begin(self, bill):
        return []

    def open(self, sample, part):
        return []

    def piece(self, sample, part, text):
        if isinstance(part, int):
            return []
        return [self._line({"thinking" if part == "reasoning" else "content": text})]

    def close(self, sample, part):
        if not isinstance(part, int):
            return []
        call = sample.calls[part]
        function = {"index": part, "name": call.name, "arguments": orjson.loads(call.json)}
        return [self._line({"tool_calls": [{"id": call.id, "function": function}]})]

    def finish(self, sample, bill):
        reason = "stop" if sample.finish == "tool_calls" else sample.finish
        counts = {"prompt_eval_count": bill.input, "eval_count": bill.output} if bill else {}
        return [self._line({}, done=True, done_reason=reason, **counts)]

    def end(self, bill):
        return []

    def error(self, body):
        return [orjson.dumps({"error": body["error"]["message"]}) + b"\n"]

    def _line(self, message, done=False, **more):
        message = {"role": "assistant", "content": "", **message}
        return orjson.dumps({"model": self.body["model"], "message": message, "done": done, **more}) + b"\n"
