"""Send the answering pass to the client as it arrives, and stop the retries that the client would notice."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from reread.errors import ModelError
from reread.models.protocol import Event, Failed, Model, Reply, Request, Restart, Wrapper
from reread.server.client_request import ClientRequest
from reread.server.response_writer import ResponseWriter

# A client has its own retries, so it is told about a long wait instead of being kept waiting.
_RETRIES = 2
_LONGEST_WAIT = 5.0


class StreamToClient(Wrapper):
    """`retry_fully` allows every retry, which suits a pass whose first passes have been paid for."""

    def __init__(
        self, inner: Model, client: ClientRequest, writer: ResponseWriter, *, retry_fully: bool
    ) -> None:
        super().__init__(inner)
        self._client = client
        self._renderer = client.parsed.renderer
        self._writer = writer
        self._retry_fully = retry_fully

    def stream(self, request: Request) -> AsyncGenerator[Event, None]:
        client, is_shown = self._client, request.relay
        if client.headers or (is_shown and not client.same_wire):
            request = replace(request, headers=client.headers, relay=is_shown and client.same_wire)
        return self._shown(request) if is_shown else self.inner.stream(request)

    async def _shown(self, request: Request) -> AsyncGenerator[Event, None]:
        unended, restarts = list(request.samples), 0
        async with aclosing(self.inner.stream(request)) as events:
            async for event in events:
                if isinstance(event, Restart):
                    restarts += event.sample == request.samples[0]
                    if error := self._instead_of(event, restarts, len(unended) < len(request.samples)):
                        yield Failed(error, event.usage, event.sample)
                        for sample in unended:
                            if sample != event.sample:
                                yield Failed(error, sample=sample)
                        return
                if isinstance(event, Reply | Failed):
                    unended.remove(event.sample)
                elif data := self._renderer.show(event):
                    await self._writer.write(data)
                yield event

    def _instead_of(self, restart: Restart, restarts: int, some_ended: bool) -> ModelError | None:
        """Return the error to end with, or None if the retry may go ahead."""
        error = restart.error or ModelError(restart.reason, "connection")
        if not self._retry_fully and (restarts > _RETRIES or (error.retry_after or 0) > _LONGEST_WAIT):
            return error
        # The choices of one relayed request share its chunks, so they start over together or not at all.
        if some_ended and self._client.same_wire:
            return error
        return None if self._renderer.start_over() else error
