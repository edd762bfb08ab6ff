"""Serve the tools over standard input and output, or over HTTP under the proxy's rules of access."""

import asyncio
import signal
from collections.abc import Callable

from mcp.server.mcpserver import MCPServer
from mcp.server.transport_security import TransportSecuritySettings
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from reread.server.access import Access
from reread.server.errors import HttpError
from reread.server.listener import serve

_PATH = "/mcp"


def serve_stdio(server: MCPServer[None]) -> None:
    """Run until the client closes standard input."""
    # Python would wait for the thread that reads standard input, and the journal needs no clean exit.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    asyncio.run(server.run_stdio_async())


def serve_http(
    server: MCPServer[None], access: Access, host: str, port: int, announce: Callable[[str], None]
) -> None:
    # `access` checks hosts and origins. The SDK's own check knows nothing of keys or --allow-host.
    unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    app = server.streamable_http_app(streamable_http_path=_PATH, transport_security=unchecked)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            access.caller(Request(scope))
        except HttpError as error:
            body = {"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": str(error)}}
            await JSONResponse(body, error.status, error.headers)(scope, receive, send)
        else:
            await app(scope, receive, send)

    serve(guarded, server.session_manager.run(), access, host, port, lambda url: announce(url + _PATH))
