"""Read a reply from OpenAI's Responses API."""

from collections.abc import Iterator
from typing import Any

from reread.errors import ModelError
from reread.models.failures import provider_error, read_finish
from reread.models.profile import Profile
from reread.models.protocol import Event, Finish, HiddenOutput, Request
from reread.models.usage import Usage
from reread.models.wires.block_reply import BlockReply
from reread.models.wires.blocks import Block

_GAP = "\n\n"  # between the texts of two message items


class ResponsesDecoder(BlockReply):
    def __init__(self, profile: Profile, request: Request) -> None:
        super().__init__(profile, request)
        self._thought: tuple[Any, ...] = ()  # the part that the last reasoning came from
        self._streamed: set[int] = set()  # the items whose text came as deltas
        self._texts: list[int] = []
        self._done: set[int] = set()
        self._call_items: dict[int, Block] = {}
        self._refusal = ""

    def feed(self, chunk: dict[str, Any]) -> Iterator[Event]:
        index = chunk.get("output_index", len(self._done))  # some gateways leave it out
        match kind := chunk.get("type", "").removeprefix("response."):
            case "output_text.delta":
                yield from self._write(index, chunk["delta"])
            case "reasoning_summary_text.delta":
                yield from self._think(chunk["delta"], index, "summary", chunk.get("summary_index"))
            case "reasoning_text.delta":
                yield from self._think(chunk["delta"], index, "content", chunk.get("content_index"))
            case "output_item.added" if chunk["item"]["type"] == "function_call":
                self._call_items[index] = chunk["item"]
                yield self._arguments(index, "")
            case "function_call_arguments.delta" if index in self._call_items:
                self._streamed.add(index)
                yield self._arguments(index, chunk["delta"])
            case "output_item.added" | "function_call_arguments.delta" | "refusal.delta":
                yield HiddenOutput(len(chunk.get("delta", "")), self.sample)
            case "output_item.done":
                yield from self._end_item(index, chunk["item"])
            case "completed" | "incomplete" | "failed":
                yield from self._end({"status": kind, **chunk["response"]})
            case _ if chunk.get("object") == "response":  # from a gateway that does not stream
                yield from self._end(chunk)
            case _ if kind == "error" or chunk.get("error"):
                raise provider_error(self.profile, chunk)

    def reasoning_fields(self, entries: list[Block]) -> dict[str, Any]:
        if any(entry["type"] == "reasoning" for entry in entries):
            return {"reasoning_items": entries}
        if not any("phase" in entry for entry in entries):
            return {}
        # A message's phase must go back with it. An item with an id would need its reasoning too.
        placeholders = [entry for entry in entries if "span" in entry or "tool_call" in entry]
        return {"reasoning_items": [{k: v for k, v in entry.items() if k != "id"} for entry in placeholders]}

    def _write(self, index: int, piece: str) -> Iterator[Event]:
        self._streamed.add(index)
        if piece and index not in self._texts:
            piece = _GAP + piece if self._texts else piece
            self._texts.append(index)
        return self.text(piece)

    def _arguments(self, index: int, piece: str) -> Event:
        item = self._call_items[index]
        return self.call_delta(list(self._call_items).index(index), item["call_id"], item["name"], piece)

    def _think(self, piece: str, index: int, kind: str, part: int | None) -> Iterator[Event]:
        self._streamed.add(index)
        if piece:
            opens, self._thought = self._thought != (index, kind, part), (index, kind, part)
            self.summarised = kind == "summary"
            yield from self.reasoning(piece, opens)

    def _end_item(self, index: int, item: Block) -> Iterator[Event]:
        if index in self._done:
            return
        self._done.add(index)
        unseen = index not in self._streamed
        placeholder = {key: item[key] for key in ("type", "id", "phase") if item.get(key)}
        if item["type"] == "function_call":
            self._call_items[index] = item
            if unseen:
                yield self._arguments(index, item.get("arguments") or "")
            self.add_call(item["call_id"], item["name"], item.get("arguments") or "", placeholder)
        elif item["type"] == "message":
            self._refusal += "".join(part.get("refusal") or "" for part in item["content"])
            if text := "".join(part.get("text") or "" for part in item["content"]):
                yield from self._write(index, text) if unseen else ()
                self.add_text(text, placeholder, gap=0 if self._texts[:1] == [index] else len(_GAP))
        else:
            self.add_opaque(item)
            kind = "content" if item.get("content") else "summary"
            if unseen and item["type"] == "reasoning":
                for number, part in enumerate(item.get(kind) or ()):
                    yield from self._think(part["text"], index, kind, number)

    def _end(self, response: dict[str, Any]) -> Iterator[Event]:
        self.model = response.get("model") or ""
        if usage := response.get("usage"):
            self.usage = _usage(usage)
        if response.get("error") or response.get("status") in ("failed", "cancelled"):
            raise provider_error(self.profile, response.get("error") or {"message": response["status"]})
        for index, item in enumerate(response.get("output") or ()):
            yield from self._end_item(index, item)
        self.ending = self._ending(response)

    def _ending(self, response: dict[str, Any]) -> Finish | ModelError:
        if self._refusal:
            return ModelError(f"{self.profile.name} refused: {self._refusal[:300]}", "filtered")
        details = response.get("incomplete_details") or {}
        return read_finish(self.profile, details.get("reason") or response.get("status"))


def _usage(usage: dict[str, Any]) -> Usage:
    details = usage.get("input_tokens_details") or {}
    cached = details.get("cached_tokens") or 0
    return Usage(
        cached_input=cached,
        missed_input=(usage.get("input_tokens") or 0) - cached,
        output=usage.get("output_tokens") or 0,
        cache_write=details.get("cache_write_tokens") or 0,
        reasoning=(usage.get("output_tokens_details") or {}).get("reasoning_tokens") or 0,
    )
