"""Stop a whole run at the first fault that every later call would meet too."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from reread.errors import ModelError
from reread.models.protocol import Event, Failed, Model, Request, Wrapper


def stops_run(error: ModelError) -> bool:
    """Whether the fault is in the key, the account, the address or the model's name, and not in a prompt."""
    return error.fatal or error.status in (404, 405)


class StopSignal:
    """Holds the first error that stops the run. After it, nothing is sent to any model or scored."""

    error: ModelError | None = None

    def watch(self, error: ModelError) -> None:
        if stops_run(error):
            self.error = self.error or error

    def raise_if_set(self) -> None:
        if self.error:
            raise self.error


class Stoppable(Wrapper):
    def __init__(self, inner: Model, stop: StopSignal) -> None:
        super().__init__(inner)
        self._stop = stop

    async def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        self._stop.raise_if_set()
        try:
            async with aclosing(self.inner.stream(request)) as events:
                async for event in events:
                    if isinstance(event, Failed):
                        self._stop.watch(event.error)
                    yield event
        except ModelError as error:
            self._stop.watch(error)
            raise
