"""The flags that several commands share."""

import functools
import inspect
import json
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from reread.errors import InputError
from reread.models.options import ModelOptions
from reread.settings import Settings
from reread.support.options import options_of

Flags = dict[str, Any]
"""Each flag's name in Python, and its annotation. A flag that was not given is left out of the settings."""

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the calls, tokens and price; send nothing.")]
Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="The encoding of text that is not UTF-8, such as cp1252.")
]

# The headings of a long help page, each with its flags. The flags that are not listed come under the last.
_HELP_GROUPS = {
    "Everyday": "files question cite each model strategy dry_run max_cost as_json as_csv save resume help",
    "Questions and input": "question_file questions exclude encoding system schema columns fresh",
    "Search and sweep": "read_tokens searches sweeps segment_tokens",
    "The model": " ".join(options_of(ModelOptions)),
    "Trace as State, and the paper's controls": "",
}


class GroupedHelp(TyperCommand):
    """A command whose help lists its flags under headings, the everyday ones first."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        records = {p.name: record for p in self.get_params(ctx) if (record := p.get_help_record(ctx))}
        for heading, names in _HELP_GROUPS.items():
            with formatter.section(heading):
                formatter.write_dl(
                    [records.pop(name) for name in names.split() or [*records] if name in records]
                )


def flag(kind: Any, metavar: str, help: str) -> Any:
    return Annotated[kind | None, typer.Option(metavar=metavar, help=help, show_default=False)]


def flags_of(settings_class: type, group: str | None = None) -> Flags:
    """Return the flags for a class's options, or for one group of them."""
    flags: Flags = {}
    for keyword, (_, option) in options_of(settings_class).items():
        if group not in (None, option.group) or option.flag_type is None:
            continue
        if option.flag_type is bool:  # naming a switch keeps Typer from adding a --no- form
            switch = typer.Option(f"--{keyword.replace('_', '-')}", help=option.help, show_default=False)
            flags[keyword] = Annotated[bool | None, switch]
        else:
            flags[keyword] = flag(option.flag_type, option.metavar, option.help)
    return dict(sorted(flags.items(), key=lambda item: item[0] != "model"))


MODEL, STRATEGY, METHOD, PROMPTS, COST = (
    flags_of(Settings, group) for group in ("model", "strategy", "method", "prompts", "cost")
)


def with_flags(*groups: Flags) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add flags to a command, which gets those that were given as its `settings` argument.

    The settings are in the form that the library's keyword arguments take.
    """
    flags = {name: annotation for group in groups for name, annotation in group.items()}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            given = {name: value for name in flags if (value := arguments.pop(name)) not in (None, [])}
            command(settings={name: _parsed(name, value) for name, value in given.items()}, **arguments)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
        keyword = inspect.Parameter.KEYWORD_ONLY
        added = [inspect.Parameter(name, keyword, default=None, annotation=a) for name, a in flags.items()]
        run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
        return run

    return decorate


def _parsed(name: str, value: Any) -> Any:
    try:
        if name == "extra":
            return json.loads(value)
        return [float(rate) for rate in value.split(",")] if name.endswith("price") else value
    except ValueError as error:
        example = """'{"seed": 1}'""" if name == "extra" else "1.32,3.96,0.044"
        raise InputError(
            f"--{name.replace('_', '-')} cannot be read ({error}). It looks like {example}."
        ) from None
