"""Store a trace block when it is first used, and an answer when it is whole.

Replaying the journal's calls would not be enough. A first pass that failed would be tried again, the block
would change, and every later call would be paid for twice. Changing what is stored here needs a new format
version for journals.
"""

import hashlib
from dataclasses import dataclass
from typing import Any

from reread.method.trace_block import Origin, TraceBlock
from reread.models.guards.journal import decode_reply, encode_reply
from reread.models.protocol import Reply
from reread.models.run import Call, RunJournal
from reread.models.usage import Usage
from reread.support.json_text import dumps, loads


@dataclass(frozen=True)
class Checkpoint:
    block: TraceBlock | None
    calls: tuple[Call, ...]  # all of the question's calls up to this point
    reply: Reply | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Checkpoints:
    """One question's checkpoints."""

    journal: RunJournal
    question: str  # a hash of the question and of whatever else shapes its answer

    def save(self, step: str, checkpoint: Checkpoint, *, provisional: bool) -> None:
        record = {
            "block": checkpoint.block and self._save_block(checkpoint.block),
            "calls": [
                [
                    call.stage,
                    call.model,
                    call.usage.to_dict(),
                    call.cost_usd,
                ]
                for call in checkpoint.calls
            ],
            "reply": checkpoint.reply and encode_reply(checkpoint.reply).decode(),
            "warnings": checkpoint.warnings,
        }
        self.journal.put_record(f"{self.question}:{step}", dumps(record), provisional=provisional)

    def load(self, step: str) -> Checkpoint | None:
        if not (data := self.journal.get_record(f"{self.question}:{step}")):
            return None
        record = loads(data)
        block = record["block"] and self._load_block(record["block"])
        if record["block"] and not block:  # another job's rows pushed the texts out of the journal
            return None
        calls = [
            Call(stage, model, Usage(**usage), cost, True) for stage, model, usage, cost in record["calls"]
        ]
        reply = record["reply"] and decode_reply(record["reply"].encode())
        return Checkpoint(block, tuple(calls), reply, tuple(record["warnings"]))

    def _save_block(self, block: TraceBlock) -> dict[str, Any]:
        # The texts are stored apart, because a shared reread gives every question the same ones.
        texts = dumps({"texts": block.texts, "labels": block.labels})
        name = hashlib.sha256(texts).hexdigest()
        if not self.journal.get_record(name):
            self.journal.put_record(name, texts)
        return {
            "texts": name,
            "preamble": block.preamble,
            "cap": block.cap,
            "keep": block.keep,
            "tag": block.tag,
            "source": block.origin.source,
            "prompt_tokens": block.origin.prompt_tokens,
            "token_scale": block.origin.token_scale,
        }

    def _load_block(self, record: dict[str, Any]) -> TraceBlock | None:
        if not (data := self.journal.get_record(record["texts"])):
            return None
        stored = loads(data)
        return TraceBlock(
            record["preamble"],
            tuple(stored["texts"]),
            record["cap"],
            record["keep"],
            record["tag"],
            stored["labels"] and tuple(stored["labels"]),
            Origin(record["source"], record["prompt_tokens"], record["token_scale"]),
            stored=True,
        )
