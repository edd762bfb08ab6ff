"""Send one call ahead, and those that share its prefix once the provider's cache can serve them."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace

from reread.errors import ModelError
from reread.models.guards.retries import LONGEST_RETRY_AFTER
from reread.models.protocol import Event, Failed, Model, Notice, Reply, Request, Wrapper

_CACHE_SECONDS = 240.0  # providers keep a prefix for five minutes or more
_REMEMBERED = 2048


class _Gate:
    """Lets callers through one at a time until `leaders` of them have warmed the cache, then all."""

    def __init__(self, leaders: int) -> None:
        self.used = time.monotonic()
        self.users = 0
        self.error: ModelError | None = None  # an error that every caller would get
        self.not_before = 0.0  # the next leader obeys the last one's Retry-After
        self._cold = leaders
        self._turn = asyncio.Lock()

    async def enter(self) -> bool:
        """Wait for a turn. Return True if the caller goes first, and so must call `leave`."""
        await self._turn.acquire()
        if self._cold and not self.error:
            return True
        self._turn.release()
        return False

    def leave(self, warmed: bool) -> None:
        self._cold -= warmed
        self._turn.release()


WarmPrefixes = OrderedDict[str, _Gate]
"""The prefixes that were sent to one model lately. Calls that share this also share the provider's cache."""


class CacheWarmup(Wrapper):
    """Without this guard, five simultaneous copies of a prompt would be five cache misses."""

    def __init__(self, inner: Model, prefixes: WarmPrefixes) -> None:
        super().__init__(inner)
        self._gates = prefixes

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        gates, led = self._gates_for(request), list[_Gate]()
        timer: asyncio.TimerHandle | None = None
        warms_early, delay = self.profile.cache_ready == "first_token", self.profile.cache_delay

        def open_gates(warmed: bool) -> None:
            while led:
                led.pop().leave(warmed)

        try:
            for gate in gates:
                if await gate.enter():
                    led.append(gate)
                elif gate.error:
                    for sample in request.samples:
                        yield Failed(gate.error, sample=sample)
                    return
                else:
                    request = replace(request, expects_cache_hit=True)
                    break
            if led and (pause := gates[-1].not_before - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            async with aclosing(self.inner.stream(request)) as events:
                async for event in events:
                    if isinstance(event, Failed):
                        _share_error(event.error, gates, led)
                    elif isinstance(event, Reply):
                        open_gates(True)
                    elif led and not timer and warms_early and not isinstance(event, Notice):
                        timer = asyncio.get_running_loop().call_later(delay, open_gates, True)
                    yield event
        finally:
            if timer:
                timer.cancel()
            open_gates(False)
            for gate in gates:
                gate.users -= 1
                gate.used = time.monotonic()

    def _gates_for(self, request: Request) -> list[_Gate]:
        """Return a gate for copies of this prompt, and one for other prompts with its prefix."""
        if request.prefix is None:
            return []
        return [
            self._gate(request.digest, 1),
            self._gate(f"{request.prefix.key}+", self.profile.cache_leaders),
        ]

    def _gate(self, key: str, leaders: int) -> _Gate:
        gate = self._gates.pop(key, None)
        if gate is None or (not gate.users and (gate.error or time.monotonic() - gate.used > _CACHE_SECONDS)):
            gate = _Gate(leaders)
        gate.users += 1
        self._gates[key] = gate
        if len(self._gates) > _REMEMBERED:
            self._gates.popitem(last=False)
        return gate


def _share_error(error: ModelError, gates: Sequence[_Gate], led: Sequence[_Gate]) -> None:
    """Pass the first call's error or Retry-After to the waiting calls, so that they do not repeat it."""
    for gate in led:
        # Other prompts with this prefix may still fit, so an overflow stops only copies.
        if error.fatal or error.status == 404 or (error.kind == "overflow" and gate is gates[0]):
            gate.error = error
        if error.transient and error.retry_after and error.retry_after <= LONGEST_RETRY_AFTER:
            gate.not_before = time.monotonic() + error.retry_after
