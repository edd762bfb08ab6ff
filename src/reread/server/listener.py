"""Run a server on a port until it is told to stop."""

import asyncio
import ctypes
import gc
import logging
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

import uvicorn
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from reread.errors import InputError
from reread.server.access import Access

# This exceeds a load balancer's 60 s, so that the balancer never reuses a connection just as it closes.
_IDLE_SECONDS = 75
TRIM_SECONDS = 3.0
_LEAST_WORK = 0.05  # CPU seconds since the last trim


def serve(
    app: ASGIApp,
    lifetime: AbstractAsyncContextManager[object],
    access: Access,
    host: str,
    port: int,
    announce: Callable[[str], None],
) -> None:
    """Serve `app` inside `lifetime`, and announce its URL once it accepts connections.

    SIGTERM and Ctrl-C stop new connections and let open requests end. A second Ctrl-C does not wait.
    """
    access.check_binding(host)

    async def refusing_when_stopped(scope: Scope, receive: Receive, send: Send) -> None:
        # uvicorn misses a connection that opens just as it stops, and its client could keep it from ending.
        refusal = Response(status_code=503, headers={"connection": "close"}) if server.should_exit else None
        await (refusal or app)(scope, receive, send)

    config = uvicorn.Config(
        refusing_when_stopped,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,  # a client may put a key in the query
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_IDLE_SECONDS,
    )

    server, signals = uvicorn.Server(config), set[int]()

    def stop(number: int, frame: object) -> None:
        signals.add(number)
        server.should_exit = True

    async def run(listener: socket.socket) -> None:
        async with lifetime:
            # Once it has drained, uvicorn raises each signal again, which by default would kill us.
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, stop)
            listener.listen(config.backlog)
            announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
            trimming = asyncio.create_task(_trim_memory())
            await server.serve([listener])
            trimming.cancel()
            # It would print a traceback for each request that a second Ctrl-C left open.
            logging.getLogger("uvicorn.error").disabled = True

    # The port is taken first, since opening a model may mean a long download.
    with _bound(host, port) as listener:
        asyncio.run(run(listener))
    if signal.SIGINT in signals:
        raise KeyboardInterrupt


def _bound(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise InputError(f"The port must be from 0 to 65535, not {port}.")
    try:
        found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        family, *_, address = min(found, key=lambda each: each[0])  # IPv4 where it has both
        # This leaves SO_REUSEADDR off on Windows, where it would let a second server take the port.
        bound = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {error}. Choose another `host` or port."
        ) from error
    # asyncio turns off Nagle's algorithm only if a socket names its protocol. Left on, it adds 40 ms a reply.
    return socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP, bound.detach())


async def _trim_memory() -> None:
    """Return memory to the system after a burst. This affects the whole process, so a mounted app skips it.

    A failed call's traceback holds its prompt in a cycle, and Python collects by count and not by size.
    glibc then keeps the freed memory until it is told to release it.
    """
    gc.freeze()  # objects from start-up are never freed, so the collector need not scan them
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
    trimmed = time.process_time()
    while True:
        await asyncio.sleep(TRIM_SECONDS)
        if time.process_time() - trimmed > _LEAST_WORK:
            gc.collect()
            if trim:
                trim(0)
            trimmed = time.process_time()
