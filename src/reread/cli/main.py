"""The `reread` command: gather the subcommands, and turn errors into messages and exit statuses."""

import os
import sys
from collections.abc import Iterator
from importlib import import_module
from typing import Annotated, Any

import typer

import reread
from reread.cli.terminal import KNOWN_FLAGS, say, with_flag_names
from reread.errors import RereadError

# Each is a module with `command`: a function, or a `typer.Typer` of subcommands. It may have `HELP` too.
# The summaries stand here so that `reread --help` need not import the modules.
COMMANDS = {
    "ask": "Ask a question of long documents.",
    "chat": "Ask one question after another, with follow-ups.",
    "text": "Print what is read from files, with its places.",
    "models": "List the known models, with their windows and prices.",
    "check": "Test whether reread works on a model's service.",
    "eval": "Measure whether rereading helps a model.",
    "report": "Report on an evaluation run.",
    "generate": "Make fresh, seeded benchmark problems.",
    "serve": "Serve a proxy that rereads long requests.",
    "mcp": "Give agents MCP tools to ask about long files.",
    "ledger": "Keep exact state in an append-only event log.",
    "track": "Follow every change in documents of any length.",
    "study": "Run an experiment on state, memory or carry-forward.",
}


def build_app(names_only: bool = False) -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
    )
    app.callback()(_options)
    for name, summary in COMMANDS.items():
        module = None if names_only else import_module(f"reread.cli.{name}")
        command = module.command if module else lambda: None
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, short_help=summary)
        else:
            app.command(name, short_help=summary, cls=getattr(module, "HELP", None))(command)
    return app


def _flags_in(command: Any) -> Iterator[str]:
    for parameter in command.params:
        yield from parameter.opts
    for subcommand in getattr(command, "commands", {}).values():
        yield from _flags_in(subcommand)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"reread {reread.__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
    debug: Annotated[bool, typer.Option("--debug", help="Show tracebacks. Works in any position.")] = False,
) -> None:
    """Make reasoning models accurate on long inputs."""


def main() -> None:
    arguments = [argument for argument in sys.argv[1:] if argument != "--debug"]
    debug = len(arguments) < len(sys.argv) - 1
    for stream in (sys.stdout, sys.stderr):
        # A paid answer must not be lost to a terminal that cannot encode it.
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        command = typer.main.get_command(build_app(names_only=COMMANDS.keys().isdisjoint(arguments)))
        KNOWN_FLAGS.update(_flags_in(command))
        command(arguments, prog_name="reread")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except Exception as error:
        if debug:
            raise
        if isinstance(error, RereadError):
            say(with_flag_names("\n".join([f"error: {error}", *getattr(error, "__notes__", [])])))
            sys.exit(error.exit_status)
        say(f"error: unexpected {type(error).__name__}: {error}. Run again with --debug for the traceback.")
        sys.exit(1)
