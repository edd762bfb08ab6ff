"""`reread generate`: write fresh, seeded benchmark problems to a file."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from reread.benchmarks.lengths import K, parse_numbers, parse_tokens
from reread.benchmarks.state_traces import Shape
from reread.cli.terminal import say, warn
from reread.errors import InputError
from reread.prompts import load_prompts
from reread.support.amounts import counted
from reread.support.rows import write_rows

command = typer.Typer(no_args_is_help=True, help="Make fresh, seeded benchmark problems.")

Output = Annotated[Path, typer.Option("--output", "-o", help="The .jsonl or .parquet file to write.")]
Tokens = Annotated[str, typer.Option(metavar="N", help="About how long each problem is, from 1K to 1M.")]
Problems = Annotated[int, typer.Option(min=1, help="How many problems to write.")]
Seed = Annotated[int, typer.Option(help="The same seed and settings give the same problems.")]
Wording = Annotated[Path | None, typer.Option("--prompts", help="A TOML file that replaces the wording.")]


@command.command()
def graphwalks(
    output: Output,
    tokens: Tokens = "8K",
    problems: Problems = 20,
    seed: Seed = 0,
    names: Annotated[str, typer.Option(help="hex, as published, or words, which take fewer tokens.")] = "hex",
    prompts: Wording = None,
) -> None:
    """Searches of an edge list: BFS and Parents in turn."""
    from reread.benchmarks.graphwalks import generate_graphwalks

    _write(output, generate_graphwalks(_tokens(tokens), problems, seed, load_prompts(prompts), names))


@command.command()
def mrcr(
    output: Output,
    tokens: Tokens = "8K",
    problems: Problems = 20,
    seed: Seed = 0,
    needles: Annotated[str, typer.Option(metavar="N,N", help="Needle counts, which take turns.")] = "2,4,8",
    prompts: Wording = None,
) -> None:
    """Conversations with look-alike replies, one of which must be repeated."""
    from reread.benchmarks.mrcr import generate_mrcr

    counts = parse_numbers(needles, "--needles")
    _write(output, generate_mrcr(_tokens(tokens), problems, seed, load_prompts(prompts), counts))


@command.command()
def statebench(
    output: Output,
    tokens: Annotated[
        str | None, typer.Option(metavar="N", help="Fit the length to about this many tokens, from 1K to 1M.")
    ] = None,
    lengths: Annotated[
        str | None, typer.Option(metavar="N,N", help="Assignments, each 3 to 64000.  [default: 8,32,128,512]")
    ] = None,
    problems: Annotated[
        int, typer.Option(min=1, help="Source traces of each length. Each gives four rows.")
    ] = 5,
    seed: Seed = 0,
    registers: Annotated[int, typer.Option(help="Registers besides the scratch one, 2 to 26.")] = 4,
    values: Annotated[int, typer.Option(help="How many values a register can hold.")] = 100,
    constants: Annotated[
        int | None, typer.Option(help="Constant writes among the copies.  [default: log-uniform, 1 to 64]")
    ] = None,
    filler: Annotated[float, typer.Option(help="The share of lines that change nothing, 0 to 0.95.")] = 0.0,
    filler_kind: Annotated[
        str, typer.Option(help="easy (dots), medium (remarks) or hard (stale writes).")
    ] = "hard",
    format: Annotated[str, typer.Option(help="code, spreadsheet or holders (who holds what).")] = "code",
    prompts: Wording = None,
) -> None:
    """Chains of updates, each as four twins: r-trivial, aperiodic, solvable and periodic."""
    from reread.benchmarks.statebench import Style, generate_statebench, shape_for_tokens

    if tokens is not None and lengths is not None:
        raise InputError("--tokens and --lengths both set the length. Give one of them.")
    style, wording = Style(format, filler, filler_kind), load_prompts(prompts)
    sizes = parse_numbers("8,32,128,512" if lengths is None else lengths, "--lengths")
    shapes = [Shape(size, registers, values, constants) for size in sizes]
    if tokens is not None:
        shapes = [shape_for_tokens(_tokens(tokens), shapes[0], style, wording, warn)]
    _write(output, generate_statebench(shapes, style, problems, seed, wording))


@command.command()
def links(
    output: Output,
    tokens: Annotated[
        str, typer.Option(metavar="N", help="About how long each problem is, from 200 to 1M.")
    ] = "8K",
    problems: Problems = 20,
    seed: Seed = 0,
    prompts: Wording = None,
) -> None:
    """Two or three facts that lie far apart among similar ones, and must be joined and cited."""
    from reread.benchmarks.links import generate_links

    _write(output, generate_links(_tokens(tokens, least="200"), problems, seed, load_prompts(prompts)))


def _tokens(text: str, least: str = "1K") -> int:
    if not min(1000, parse_tokens(least)) <= (tokens := parse_tokens(text)) <= K * K:
        raise InputError(f"--tokens must be from {least} to 1M, not {text}.")
    return tokens


def _write(output: Path, rows: Iterable[dict[str, Any]]) -> None:
    count = write_rows(output, rows)
    say(f"Wrote {counted(count, 'problem')} to {output}.")
