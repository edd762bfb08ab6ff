"""`reread serve`"""

import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from reread.cli.options import METHOD, MODEL, PROMPTS, STRATEGY, Flags, flag, with_flags
from reread.cli.terminal import say

SERVER_CAPS: Flags = {
    "max_cost": flag(float, "USD", "A spending cap for each request."),
    "max_total_cost": flag(float, "USD", "A spending cap for all requests together, until a restart."),
}
ACCESS: Flags = {
    "api_key": flag(list[str], "KEY", "A key that clients must send. Repeat it, or set REREAD_CLIENT_KEYS."),
    "allow_host": flag(list[str], "NAME", "A name, besides localhost, that a keyless server answers to."),
}
_PROXY: Flags = {
    "config": flag(Path, "FILE", "A TOML file of named models, for which the other flags are defaults."),
    "min_tokens": flag(
        int, "N", "Reread requests of this size or more. Default: 32000, or a quarter of a smaller window."
    ),
    "carry": flag(str, "POLICY", "Which reasoning goes back: auto (default), episode, keep or drop."),
    **SERVER_CAPS,
    "max_traces": flag(int, "N", "The most traces that a client may ask for. Default: --traces."),
    "allow_strategy": flag(list[str], "NAME", "A strategy that clients may choose. Repeat it. Default: all."),
    **ACCESS,
    "store": flag(str, "URL", "Reasoning memory: a SQLite file or redis://HOST. Default: in REREAD_HOME."),
    "store_days": flag(float, "DAYS", "How long reasoning is remembered. Default: 7."),
    "store_mb": flag(int, "MB", "The most that is remembered. Default: 1024."),
    "max_requests": flag(int, "N", "Requests at once; more get a 429. Default: 256."),
    "keep_alive": flag(float, "SECONDS", "The longest silence in a response. Default: 15."),
}


@with_flags(MODEL, STRATEGY, _PROXY, METHOD, PROMPTS)
def command(
    settings: dict[str, Any],
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but loopback needs --api-key.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", help="0 takes a free one.")] = 8787,
) -> None:
    """Serve a proxy for the OpenAI and Anthropic APIs that rereads long requests."""
    from reread.server.app import Proxy
    from reread.server.listener import serve

    log_to_stderr()
    settings["client_keys"] = settings.pop("api_key", None)
    proxy = Proxy(**settings)
    serve(proxy, proxy, proxy.access, host, port, lambda url: say(f"Serving at {url}/v1"))


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    for name in ("reread", "uvicorn"):
        logging.getLogger(name).addHandler(handler)
        logging.getLogger(name).setLevel(logging.INFO)
