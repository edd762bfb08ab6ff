"""The flags that several commands share."""

import functools
import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from reread.errors import InputError

Flags = dict[str, Any]
"""Each flag's name in Python, and its annotation. A flag that was not given is left out of the settings."""

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the calls, tokens and price; send nothing.")]


def flag(kind: Any, metavar: str, help: str) -> Any:
    return Annotated[kind | None, typer.Option(metavar=metavar, help=help, show_default=False)]


def _switch(name: str, help: str) -> Any:
    return Annotated[bool | None, typer.Option(name, help=help, show_default=False)]


MODEL: Flags = {
    "model": flag(str, "PROVIDER:NAME", "See `reread models`. Default: REREAD_MODEL, then a local model."),
    "base_url": flag(list[str], "URL", "The model's address. Repeat it for replicas."),
    "effort": flag(str, "LEVEL", "Reasoning effort, in the provider's words. Default: the profile's."),
    "temperature": flag(float, "X", "Sampling temperature."),
    "top_p": flag(float, "X", "Nucleus sampling."),
    "max_output": flag(int, "TOKENS", "Output limit of each call, reasoning included."),
    "window": flag(int, "TOKENS", "The model's context window."),
    "extra": flag(str, "JSON", "More request fields, as one JSON object."),
    "price": flag(str, "IN,OUT[,CACHED]", "US dollars a million tokens. A fourth rate prices cache writes."),
    "reasoning": flag(str, "KIND", "What the model shows of its reasoning: raw, summary or none."),
}
METHOD: Flags = {
    "traces": flag(int, "N", "First passes. Default: 5."),
    "trace_chars": flag(int, "N", "Characters kept of each trace. Default: 50000."),
    "trace_keep": flag(str, "PART", "Which part of a long trace is kept: head (default), tail or ends."),
    "dedupe": _switch("--dedupe", "Drop duplicate and looping traces."),
    "distil": _switch("--distil", "Condense the traces into one short note."),
    "rounds": flag(int, "R", "Rereads at most, each opened by the last one's traces. Default: 1."),
    "agree": flag(int, "K", "Skip the reread if the first K passes give the same answer."),
    "trace_model": flag(str, "PROVIDER:NAME", "Another model to write the traces. It gets the document too."),
    "trace_base_url": flag(list[str], "URL", "The trace model's address."),
    "trace_effort": flag(str, "LEVEL", "The trace model's reasoning effort."),
    "trace_window": flag(int, "TOKENS", "The trace model's window."),
    "trace_price": flag(str, "IN,OUT[,CACHED]", "The trace model's price."),
}
STRATEGY: Flags = {
    "strategy": flag(
        str,
        "NAME",
        "trace-as-state (default), trace-append, first-pass, question-first, re2, answer-feedback, "
        "trace-only or majority.",
    )
}
PROMPTS: Flags = {"prompts": flag(Path, "FILE", "A TOML file that replaces prompts by name.")}
EVAL: Flags = {
    "data": flag(Path, "FILE", "The problems. Default: the published set, from the hub."),
    "document": flag(Path, "PATH", "For qa: the one file or folder that all the questions are about."),
    "strategies": flag(
        str,
        "A,B",
        "What to compare, each with any settings of its own, as in trace-as-state:traces=3:distil. "
        "Default: first-pass,trace-append,trace-as-state.",
    ),
    "metric": flag(str, "NAME", "The metric for the verdict, such as em or f1. Default: the benchmark's."),
    "preset": flag(str, "NAME", "The paper's table2, table3 or figure2."),
    "repeats": flag(int, "N", "Answers to each problem by each strategy. Default: 5."),
    "limit": flag(int, "N", "Problems in all, spread over the subsets."),
    "bins": flag(str, "A,B", "Only these lengths, such as 256K."),
    "subsets": flag(str, "A,B", "Only these subsets, such as bfs."),
    "needles": flag(str, "N,N", "Only these needle counts, for mrcr."),
    "concurrency": flag(int, "N", "Calls at once to each model, at most. Default: 32."),
    "judge": flag(str, "PROVIDER:NAME", "A model to compare qa's answers with their references."),
    "judge_base_url": flag(list[str], "URL", "The judge's address."),
    "judge_price": flag(str, "IN,OUT[,CACHED]", "The judge's price."),
}
COST: Flags = {"max_cost": flag(float, "USD", "A spending cap that calls in flight cannot overshoot.")}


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
