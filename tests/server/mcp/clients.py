"""Three ways to reach `reread mcp` with the official client."""

import os
import subprocess
from contextlib import asynccontextmanager, contextmanager

from mcp import Client, StdioServerParameters

from reread.server.mcp.roots import Roots
from reread.server.mcp.session import ToolSession
from reread.server.mcp.tools import build_server
from tests.helpers import REREAD
from tests.provider import Turn
from tests.sweeping import numbers_of

RENT = "2026-03-01 INFO the rent is 950 pounds"
LEASE = f"2026-02-01 INFO the lease begins\n{RENT}\n2026-04-01 INFO the keys are returned\n"
ASKED = {"paths": ["lease.txt"], "question": "What is the rent?"}


def citing(request, sample):
    return Turn(f"950 pounds [#{numbers_of('the rent is', request.text)[0]}].", reasoning=f"Trace {sample}.")


def text_of(reply):
    (content,) = reply.content
    return content.text


def in_process(provider, *roots, **settings):
    """This saves the seconds that a new process takes to import the SDK."""
    session = ToolSession(Roots([*map(str, roots)]), {"traces": 2, **provider.settings(), **settings})
    return Client(build_server(session, reword=str))


def over_stdio(*flags, **options):
    command, *words = [*REREAD, "mcp", *map(str, flags)]
    return Client(StdioServerParameters(command=command, args=words, env=dict(os.environ)), **options)


@contextmanager
def listening(*flags):
    """Yields the URL and the process."""
    words = [*REREAD, "mcp", "--http", "0", *map(str, flags)]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = next(line for line in process.stderr if line.startswith(("Serving at", "error")))
            assert line.startswith("Serving at http://127.0.0.1:"), line
            yield line.split()[-1], process
        finally:
            process.kill()


@asynccontextmanager
async def over_http(*flags, **options):
    with listening(*flags) as (url, _):
        async with Client(url, **options) as client:
            yield client
