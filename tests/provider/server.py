"""The provider that tests hold: its settings, its records and its thread."""

import asyncio
import socket
import threading
from collections import Counter, defaultdict, deque
from dataclasses import asdict, replace

import orjson

from tests.provider.anthropic import Messages
from tests.provider.cache import PrefixCache
from tests.provider.chat import Chat
from tests.provider.exchange import Exchange
from tests.provider.families import FAMILIES
from tests.provider.http import Connection
from tests.provider.ollama import Ollama, shown
from tests.provider.record import Bill, Received
from tests.provider.responses import Responses
from tests.provider.script import DEFAULT, PATIENCE, Turn

DIALECTS = {"chat": Chat, "anthropic": Messages, "responses": Responses}


class Provider:
    """A context manager. The settings are attributes too, and may be changed between requests."""

    def __init__(
        self,
        script=None,
        *,
        family="compatible",
        window=None,
        key=None,
        cache=None,
        chars_per_token=4,
        record=True,
        instant=False,
        port=0,
    ):
        self.script = script
        self.family = family
        self.window = window
        self.key = key
        self.cache = cache or ("off" if instant else "shared")
        self.chars_per_token = chars_per_token
        self.record = record
        self.instant = instant
        self.port = port

        self.requests = []
        self.count = self.active = self.peak = self.hangups = 0
        self.billed = Bill()

        self._families = dict(FAMILIES)
        self._queue = deque()
        self._samples = Counter()
        self._caches = defaultdict(PrefixCache)
        self._changed = threading.Condition()
        self._connections = set()
        self._faults = []

    def url(self, family=None):
        """The base URL at which this server acts as `family`."""
        return f"http://127.0.0.1:{self.port}/{self._families[family or self.family].name}/v1"

    def model(self, family=None):
        """A model of that family, as `--model` takes it."""
        chosen = self._families[family or self.family]
        return f"{chosen.name}:{chosen.model}"

    def settings(self, family=None):
        """Keyword arguments for any of reread's entry points."""
        return {"model": self.model(family), "base_url": self.url(family), "api_key": self.key or "test-key"}

    def flags(self, family=None):
        return ["--model", self.model(family), "--base-url", self.url(family)]

    def adjust(self, family=None, **changes):
        """Change fields of a `Family` on this server alone."""
        name = family or self.family
        self._families[name] = replace(self._families[name], **changes)

    def queue(self, *turns):
        """These turns answer the next samples, in order, ahead of the script."""
        self._queue.extend(turns)

    def wait(self, condition=None):
        """Block until `condition()` holds, by default until no request is in flight."""
        with self._changed:
            met = self._changed.wait_for(condition or (lambda: not self.active), PATIENCE)
        assert met, f"the provider waited in vain: {self.stats()}"

    async def until(self, condition=None):
        await asyncio.to_thread(self.wait, condition)

    def stats(self):
        counts = {name: getattr(self, name) for name in ("count", "active", "peak", "hangups")}
        return {**counts, "billed": asdict(self.billed)}

    def __enter__(self):
        listener = socket.create_server(("127.0.0.1", self.port), backlog=1024)
        self.port = listener.getsockname()[1]
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(
            target=self._loop.run_until_complete, args=[self._serve(listener)], daemon=True
        )
        self._thread.start()
        return self

    def __exit__(self, *_):
        """Stop, and raise the first exception that a script raised. Safe to repeat."""
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._stopping.set)
            self._thread.join(PATIENCE)
            self._loop.close()
        if self._faults:
            raise self._faults.pop(0)

    stop = __exit__

    def turns(self, request, prompt, count):
        key = hash((request.body.get("model"), prompt)) if callable(self.script) else None
        first = self._samples[key]
        self._samples[key] += count
        return [self._turn(request, first + index) for index in range(count)]

    def cache_of(self, request):
        return self._caches[request.family, request.body.get("model")]

    def _turn(self, request, sample):
        turn = self._queue.popleft() if self._queue else self.script
        if callable(turn):
            turn = turn(request, sample)
        return Turn(turn, DEFAULT.reasoning) if isinstance(turn, str) else turn or DEFAULT

    async def _serve(self, listener):
        server = await self._loop.create_server(
            lambda: Connection(self._handle, self._connections), sock=listener, backlog=1024
        )
        await self._stopping.wait()
        server.close()
        while self._connections or len(asyncio.all_tasks()) > 1:
            for connection in list(self._connections):
                connection.reset()
            await asyncio.sleep(0)

    async def _handle(self, connection, path, headers, raw):
        path = path.partition("?")[0]
        family = self._families.get(path.split("/")[1]) or self._families[self.family]
        dialect = DIALECTS[family.wire]
        if family.native and path.endswith("/api/show"):
            return connection.respond(200, shown(self.window))
        if family.native and path.endswith(Ollama.path):
            dialect = Ollama
        if path.endswith("/stats"):
            return connection.respond(200, self.stats())
        if path.endswith("/models"):
            window = {"max_model_len": self.window} if self.window else {}
            return connection.respond(
                200, {"object": "list", "data": [{"id": family.model, "object": "model", **window}]}
            )
        if not path.endswith(dialect.path):
            return connection.respond(404, {"error": {"message": f"Invalid URL ({path})"}})
        try:
            body = orjson.loads(raw)
        except orjson.JSONDecodeError as error:
            return connection.respond(
                400, {"error": {"message": f"Failed to parse the request body: {error}"}}
            )
        request = Received(self.count, family.name, path, headers, body)
        return await self._answer(connection, dialect(family, request))

    async def _answer(self, connection, dialect):
        request = dialect.request
        with self._changed:
            self.requests += [request] if self.record else []
            self.count += 1
            self.active += 1
            self.peak = max(self.peak, self.active)
            self._changed.notify_all()
        conclude = connection.reset
        try:
            conclude = await Exchange(self, dialect, connection).run()
        except asyncio.CancelledError:
            request.hung_up = True
        except BaseException as fault:  # pytest's own outcomes are not Exceptions
            self._faults.append(fault)
        with self._changed:
            self.active -= 1
            self.hangups += request.hung_up
            self.billed += request.bill
            self._changed.notify_all()
        conclude()
