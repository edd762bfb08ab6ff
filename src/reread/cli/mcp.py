"""`reread mcp`"""

from typing import Annotated, Any

import typer

from reread.cli.options import METHOD, MODEL, PROMPTS, STRATEGY, Flags, flag, with_flags
from reread.cli.serve import ACCESS, SERVER_CAPS, log_to_stderr
from reread.cli.terminal import say, with_flag_names
from reread.errors import InputError
from reread.support.extras import require_extra

_HTTP: Flags = {
    "host": flag(
        str, "ADDRESS", "Where --http listens. Default: 127.0.0.1. Any but loopback needs --api-key."
    ),
    **ACCESS,
}


@with_flags(_HTTP, MODEL, STRATEGY, METHOD, PROMPTS, SERVER_CAPS)
def command(
    settings: dict[str, Any],
    root: Annotated[
        list[str], typer.Option(metavar="DIR", help="A folder that agents may ask about. Repeat it.")
    ],
    http: Annotated[
        int | None, typer.Option(metavar="PORT", help="Serve HTTP instead of stdio. 0 takes a free port.")
    ] = None,
) -> None:
    """Give agents tools to ask about long files, over the Model Context Protocol."""
    listening = {name: settings.pop(name) for name in _HTTP if name in settings}
    if listening and http is None:
        raise InputError(f"`{next(iter(listening))}` has no use without `http`.")
    require_extra("mcp", "The MCP server")
    from reread.server.access import Access
    from reread.server.mcp.roots import Roots
    from reread.server.mcp.session import ToolSession

    session = ToolSession(Roots(root), settings)
    # The SDK takes a second to import, so bad flags are refused before it.
    from reread.server.mcp.tools import build_server
    from reread.server.mcp.transports import serve_http, serve_stdio

    log_to_stderr()
    server = build_server(session, with_flag_names)
    if http is None:
        say(f"Serving {session.roots} to an MCP client on standard input and output.")
        serve_stdio(server)
    else:
        access = Access(listening.get("api_key"), listening.get("allow_host", ()))
        serve_http(
            server, access, listening.get("host", "127.0.0.1"), http, lambda url: say(f"Serving at {url}")
        )
