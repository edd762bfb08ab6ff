"""Plays the script's turns for one request, and bills what was generated."""

import asyncio
import math
from dataclasses import replace
from itertools import zip_longest

from tests.provider.dialect import Sample, parts_of
from tests.provider.errors import Rejected, real_error
from tests.provider.record import Bill


class _Faulted(Exception):
    """A scripted fault ended the reply."""


class Exchange:
    def __init__(self, provider, dialect, connection):
        self.provider = provider
        self.dialect = dialect
        self.connection = connection
        self.family = dialect.family
        self.request = dialect.request
        self.body = dialect.body
        self.streams = self.family.streams and bool(self.body.get("stream"))
        self.limit = next((self.body[name] for name in self.family.output_fields if self.body.get(name)), 0)
        self.window = dialect.window(provider.window)
        self.prompt = ""
        self.input = Bill()
        self.samples = []
        self.pending = []
        self.readable = False

    async def run(self):
        """Returns what sends the last bytes, so that the record is complete before the client can read it."""
        if refusal := self._refusal():
            self.request.rejection = str(refusal[1])
            return self._respond(*refusal)
        count = (self.body.get("n") or 1) if self.family.many else 1
        turns = self.provider.turns(self.request, self.prompt, count)
        if failing := next((turn for turn in turns if turn.error or turn.fault == "drop"), None):
            return await self._fail(failing)
        self.request.status = 200
        if turns[0].raw is not None:
            return await self._replay(turns[0])
        self._read_cache()
        self.samples = [self._sample(index, turn) for index, turn in enumerate(turns)]
        try:
            return await self._generate()
        except _Faulted as fault:
            return self._fault(fault.args[0])
        except asyncio.CancelledError:
            for sample in self.samples if self.family.bills_disconnect else ():
                sample.sent = {
                    "reasoning": len(sample.reasoning),
                    "output": sum(map(len, parts_of(sample).values())),
                }
            raise
        finally:
            self.request.bill = self._bill(self.samples)

    def _refusal(self):
        headers, key, window = self.request.headers, self.provider.key, self.window
        given = headers.get("x-api-key") if self.family.wire == "anthropic" else headers.get("authorization")
        if key and given != (key if self.family.wire == "anthropic" else f"Bearer {key}"):
            return self._error("key")
        try:
            self.dialect.check()
        except Rejected as rejected:
            return self._error("invalid", rejected.message)
        self.prompt = self.dialect.prompt()
        if window and self._tokens(len(self.prompt)) + self.limit * self.family.window_counts_output > window:
            if not self.dialect.truncates():
                return self._error("overflow")
            self.prompt = self.prompt[-self._chars(window // 2) :]
        return None

    def _error(self, kind, message=""):
        prompt = self._tokens(len(self.prompt))
        window = self.window or max(prompt - 1, 1)
        return real_error(
            self.family.name, kind, message=message, window=window, prompt=prompt, output=self.limit
        )

    def _respond(self, status, body, headers=None):
        self.request.status = status
        return lambda: self.connection.respond(status, body, headers)

    async def _fail(self, turn):
        await asyncio.sleep(turn.delay)
        if turn.gate:
            await turn.gate.hold()
        if not turn.error:
            return self.connection.close
        error = turn.error
        if isinstance(error, int):
            error = error, {"error": {"message": f"Scripted status {error}", "type": "error"}}
        headers = {} if turn.retry_after is None else {"retry-after": turn.retry_after}
        return self._respond(*(self._error(error) if isinstance(error, str) else error), headers)

    async def _replay(self, turn):
        self.connection.begin("text/event-stream" if self.streams else "application/json")
        for start in range(0, len(turn.raw), turn.split):
            self.connection.send([turn.raw[start : start + turn.split]])
            await self._pause(turn.pace)
        return self.connection.reset if turn.fault == "reset" else self.connection.end

    def _read_cache(self):
        cache, marks, mode = self.provider.cache_of(self.request), self.dialect.marks, self.provider.cache
        hit = 0
        if mode != "off" and marks != []:
            hit = (
                cache.shared(self.prompt) if mode == "shared" and marks is None else cache.stored(self.prompt)
            )
        total, cached = self._tokens(len(self.prompt)), self._tokens(hit)
        written = max(self._tokens(max(marks)) - cached, 0) if marks else 0
        self.input = Bill(cached=cached, missed=total - cached, written=written)

    def _sample(self, index, turn):
        limits = [self.limit] if self.limit else []
        if self.window:
            limits.append(self.window - self.input.input)
        room = self._chars(min(limits, default=10**12))
        wanted = turn.text
        for stop in self.dialect.stops():
            wanted = wanted.partition(stop)[0]
        reasoning = turn.reasoning[:room]
        room = min(
            room - len(reasoning), self._chars(self.body.get(self.family.answer_limit_field) or 10**12)
        )
        text, calls = wanted[:room], []
        room -= len(wanted)
        for number, call in enumerate(turn.calls):
            name = f"{self.dialect.call_prefix}{self.request.number}_{index}_{number}"
            if room > 0:
                calls.append(
                    replace(call, arguments=call.json[:room], id=name if call.id is None else call.id)
                )
            room -= len(call.json)
        finish = turn.finish or ("tool_calls" if calls else "stop")
        return Sample(
            index,
            turn,
            reasoning,
            text,
            calls,
            finish if room >= 0 and reasoning == turn.reasoning else "length",
        )

    async def _generate(self):
        if self.streams:
            self.connection.begin()
        first = self.samples[0].turn
        for _ in range(first.comments):
            self.pending.append(self.family.keep_alive)
            await self._pause(first.pace)
        self.pending += self.dialect.begin(self._bill(self.samples))
        if delay := max(sample.turn.delay for sample in self.samples):
            await self._pause(delay)
        pace = max(sample.turn.pace for sample in self.samples)
        for gates in zip_longest(*map(self._steps, self.samples)):
            for gate in filter(None, gates):
                self._flush()
                await gate.hold()
            if pace or not self.provider.instant:
                await self._pause(pace)
        if not self.streams:
            return self._respond(200, self.dialect.whole(self.samples, self._reported()))
        self.pending += self.dialect.end(self._reported())
        return self._end

    def _steps(self, sample):
        """Queues the sample's events, yielding after each piece: None, or a gate to wait at."""
        turn, sent, gate = sample.turn, sample.sent, sample.turn.gate
        for part, text in parts_of(sample).items():
            at = 0
            while at < len(text):
                if gate and sent["output"] >= turn.gate_at:
                    yield gate
                    gate = None
                if turn.fault and sent["output"] >= turn.fault_at:
                    raise _Faulted(turn.fault)
                size = turn.piece
                if gate:
                    size = min(size, turn.gate_at - sent["output"])
                if turn.fault:
                    size = min(size, turn.fault_at - sent["output"])
                if not at:
                    self._store()
                    self.pending += self.dialect.open(sample, part)
                piece = text[at : at + size]
                self.pending += self.dialect.piece(sample, part, piece)
                at += len(piece)
                sent["output"] += len(piece)
                sent["reasoning"] += len(piece) * (part == "reasoning")
                yield None
            if text:
                self.pending += self.dialect.close(sample, part)
            else:
                self.pending += self.dialect.open(sample, part) + self.dialect.close(sample, part)
        if gate:
            yield gate
        if turn.fault:
            raise _Faulted(turn.fault)
        self.pending += self.dialect.finish(sample, self._reported())

    def _store(self):
        if not self.readable and self.provider.cache != "off":
            self.provider.cache_of(self.request).add(self.prompt, self.dialect.marks)
        self.readable = True

    def _fault(self, fault):
        if fault == "reset" or (fault == "eof" and not self.streams):
            self._flush()
            return self.connection.reset
        if not self.streams:
            return self._respond(*self._error(fault))
        if fault != "eof":
            self.pending += self.dialect.error(self._error(fault)[1])
        return self._end

    def _end(self):
        self._flush()
        self.connection.end()

    def _flush(self):
        if self.streams:
            self.connection.send(self.pending)
        self.pending.clear()

    async def _pause(self, seconds):
        self._flush()
        await (asyncio.sleep(seconds) if seconds else self.connection.drain())

    def _reported(self):
        if self.samples[0].turn.usage is False:
            return None
        return self._bill(self.samples[-1:] if self.family.usage_counts_one_sample else self.samples)

    def _bill(self, samples):
        bill, given = self.input, samples[0].turn.usage or {}
        if "input" in given or "cached" in given:
            total = given.get("input", bill.input)
            cached = given.get("cached", min(bill.cached, total))
            bill = Bill(cached=cached, missed=total - cached)
        for sample in samples:
            counts = {kind: self._tokens(chars) for kind, chars in sample.sent.items()} | (
                sample.turn.usage or {}
            )
            bill += Bill(output=counts["output"], reasoning=min(counts["reasoning"], counts["output"]))
        return bill

    def _tokens(self, chars):
        return math.ceil(chars / self.provider.chars_per_token)

    def _chars(self, tokens):
        return int(tokens * self.provider.chars_per_token)
