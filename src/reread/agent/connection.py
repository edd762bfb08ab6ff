"""Open an agent's model for one run, keeping a local engine and its cache alive between runs."""

import asyncio
import threading
import weakref
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import aclosing, asynccontextmanager

from reread.errors import ModelError
from reread.models.catalog import LOCAL, default_model, resolve_profile
from reread.models.connect import ModelChoice, open_model, preview_model
from reread.models.http import HttpModel
from reread.models.local import run_local
from reread.models.options import EngineRequirements, ModelOptions, Notify
from reread.models.profile import Profile
from reread.models.protocol import Model


class Connection:
    def __init__(self, choice: ModelChoice, options: ModelOptions) -> None:
        self._choice = default_model() if choice is None else choice
        self._options = options
        self._engine: _Engine | None = None
        named = isinstance(self._choice, str)
        self.profile = (
            resolve_profile(str(self._choice), options) if named else preview_model(choice, options)
        )
        self._is_local = named and self.profile.provider == LOCAL and not self.profile.base_url

    @asynccontextmanager
    async def open(self, notify: Notify) -> AsyncIterator[Model]:
        if not self._is_local:
            async with open_model(self._choice, self._options, notify=notify) as model:
                yield model
            return
        # Only an engine that started, and did not die during the run, is kept.
        engine, self._engine = self._engine or _Engine(self.profile), None
        address = await asyncio.wrap_future(engine.address)
        self._engine = engine
        while engine.warnings:
            notify(engine.warnings.pop(0))
        try:
            async with aclosing(HttpModel(*address)) as model:
                yield model
        except ModelError as error:
            if error.kind == "connection":
                self._engine = None
            raise


class _Engine:
    """Runs until this object is collected. Each blocking run has a new event loop, so it needs its own."""

    def __init__(self, profile: Profile) -> None:
        self.warnings: list[str] = []
        self.address: Future[tuple[Profile, str]] = Future()
        self.address.set_running_or_notify_cancel()
        released = threading.Event()
        weakref.finalize(self, released.set)
        job = _hold(profile, self.address, self.warnings.append, released)
        threading.Thread(target=asyncio.run, args=(job,), name="reread-engine", daemon=True).start()


async def _hold(
    profile: Profile, address: Future[tuple[Profile, str]], notify: Notify, released: threading.Event
) -> None:
    try:
        async with run_local(profile, EngineRequirements(traces=1), notify) as started:
            address.set_result(started)
            released.wait()  # nothing else runs on this loop
    except Exception as error:
        address.set_exception(error)
