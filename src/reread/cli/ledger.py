"""`reread ledger`: read, write and correct an event log."""

from collections.abc import Sequence
from dataclasses import asdict
from json import JSONDecodeError
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import reread
from reread.cli.options import Json
from reread.cli.terminal import say, show, show_table, warn
from reread.errors import InputError
from reread.ledger.records import Event
from reread.ledger.updates import normal_op, parse_update
from reread.ledger.values import display, from_json, from_text, to_json
from reread.support.amounts import counted

command = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Keep exact state in an append-only event log."
)

LedgerPath = Annotated[Path, Argument(metavar="DB", help="The ledger's file.")]
At = Annotated[int | None, Option(metavar="ID", help="As of this event.")]
Last = Annotated[int | None, Option(metavar="N", help="Only the last N events.")]
Source = Annotated[str | None, Option(help="Where the fact came from.")]
RetryKey = Annotated[str | None, Option("--idempotency-key", help="A retry under the same key counts once.")]
Modulus = Annotated[str | None, Option(metavar="M", help="For add: wrap round at M.")]
AsText = Annotated[bool, Option("--text", help="Keep the value as text, even if it spells a number.")]


@command.command()
def state(db: LedgerPath, at: At = None, json: Json = False) -> None:
    """Print the values."""
    with _open(db) as ledger:
        found = ledger.state(at)
    if json:
        show_exact(found)
    else:
        show_state(found)


@command.command()
def why(db: LedgerPath, key: str, at: At = None, last: Last = None, json: Json = False) -> None:
    """Print the chain of events behind a value, through copies."""
    with _open(db) as ledger:
        _show_events(ledger.why(key, at, last=last), json)


@command.command()
def log(
    db: LedgerPath,
    key: Annotated[str | None, Option(help="Only the events that write this key.")] = None,
    last: Last = None,
    json: Json = False,
) -> None:
    """Print the events as they were appended, corrections included."""
    with _open(db) as ledger:
        _show_events(ledger.log(key, last=last), json)


# Without this setting a negative amount would be taken for an option.
@command.command(context_settings={"ignore_unknown_options": True})
def add(
    db: LedgerPath,
    op: Annotated[str, Argument(help="set, add, copy or delete.")],
    key: str,
    value: Annotated[
        str | None, Argument(help="The value to set, the amount to add, or the key to copy from.")
    ] = None,
    modulus: Modulus = None,
    text: AsText = False,
    source: Source = None,
    before: Annotated[int | None, Option(metavar="ID", help="Insert a missed event before this one.")] = None,
    retry_key: RetryKey = None,
    json: Json = False,
) -> None:
    """Append an event: set KEY VALUE, add KEY AMOUNT, copy KEY FROM_KEY or delete KEY."""
    if stray := [word for word in (op, key, None if text else value) if word and word.startswith("--")]:
        raise InputError(f"There is no option {stray[0]}. See reread ledger add --help.")
    op = normal_op(op)
    operand = _given(from_key=value) if op == "copy" else _value(value, text)
    event = _given(op=op, key=key, modulus=modulus, source=source, before=before, idempotency_key=retry_key)
    parse_update(event | operand)
    with _open(db, create=op == "set" and before is None) as ledger:
        _record(ledger, event | operand, json)


@command.command()
def correct(
    db: LedgerPath,
    id: Annotated[int, Argument(help="The event to correct.")],
    value: Annotated[str | None, Option(help="The right value or amount.")] = None,
    key: Annotated[str | None, Option(help="The right key.")] = None,
    from_key: Annotated[str | None, Option(help="The right key to copy from.")] = None,
    op: Annotated[str | None, Option(help="The right operation.")] = None,
    modulus: Modulus = None,
    retract: Annotated[bool, Option("--retract", help="Withdraw the event, or undo a correction.")] = False,
    text: AsText = False,
    source: Source = None,
    retry_key: RetryKey = None,
    json: Json = False,
) -> None:
    """Amend or retract an event, and print what that changed. To insert one, use add --before."""
    changes = _given(key=key, from_key=from_key, op=op, modulus=modulus) | _value(value, text)
    if retract and changes:
        raise InputError("Either amend the event or --retract it, not both.")
    event = {"retract" if retract else "amend": id} | _given(source=source, idempotency_key=retry_key)
    with _open(db) as ledger:
        _record(ledger, event | changes, json)


@command.command("import")
def import_file(
    db: LedgerPath,
    file: Annotated[Path, Argument(help="JSON Lines or a JSON array of events; - reads standard input.")],
    retry_key: RetryKey = None,
    json: Json = False,
) -> None:
    """Append all of a file's events, or none."""
    from reread.documents import read_text
    from reread.ledger.commit import import_events

    text = read_text(file, warn)
    with _open(db, create=True) as ledger:
        done = import_events(ledger.database, text, str(file), retry_key)
    imported = len(done.ids) - done.repeated
    changes = [change.to_dict() for change in done.changes]
    repeated = f"; {done.repeated:,} were already there" if done.repeated else ""
    lines = [f"Imported {counted(imported, 'event')}{repeated}.", *done.changes]
    _show(json, {"imported": imported, "repeated": done.repeated, "changes": changes}, lines)


@command.command()
def checkpoint(db: LedgerPath, json: Json = False) -> None:
    """Record the current values, and where each came from."""
    with _open(db) as ledger:
        taken = ledger.checkpoint()
    values = counted(len(taken.values), "value")
    _show(json, asdict(taken), [f"Checkpoint {taken.id}: {values}, up to event {taken.last_event or 0}."])


@command.command()
def check(
    db: LedgerPath,
    file: Annotated[Path, Argument(help="A JSON object of fresh values; - reads standard input.")],
    complete: Annotated[bool, Option("--complete", help="Keys that the file lacks differ too.")] = False,
    json: Json = False,
) -> None:
    """Compare the state with a fresh read. Exits with 1 if they differ."""
    from reread.documents import read_text

    with _open(db) as ledger:
        try:
            fresh = from_json(read_text(file, warn))
        except JSONDecodeError as error:
            raise InputError(f"{file} is not valid JSON ({error}).") from None
        differences = ledger.check(fresh, complete=complete)
    report = {"ok": not differences, "differences": [difference.to_dict() for difference in differences]}
    _show(json, report, differences or ["The ledger agrees with the fresh read."])
    raise typer.Exit(1 if differences else 0)


@command.command()
def verify(db: LedgerPath, json: Json = False) -> None:
    """Replay the log against the checkpoints and the state. Exits with 1 on a fault."""
    with _open(db) as ledger:
        faults = ledger.verify()
    report = {"ok": not faults, "faults": faults}
    _show(json, report, faults or ["The log, the checkpoints and the state agree."])
    raise typer.Exit(1 if faults else 0)


def show_state(found: dict[str, Any]) -> None:
    if found:
        show_table(("key", "value"), ((key, display(value)) for key, value in found.items()))
    else:
        say("The ledger holds no values.")


def _open(db: Path, *, create: bool = False) -> "reread.Ledger":
    if not create and not db.is_file():
        raise InputError(f"There is no ledger at {db}. Check the path, or start one with `add DB set`.")
    return reread.Ledger(db)


def _given(**fields: Any) -> dict[str, Any]:
    return {name: item for name, item in fields.items() if item is not None}


def _value(typed: str | None, as_text: bool) -> dict[str, Any]:
    return {} if typed is None else {"value": typed if as_text else from_text(typed)}


def _record(ledger: "reread.Ledger", entry: dict[str, Any], json: bool) -> None:
    from reread.ledger.commit import commit_one

    event = commit_one(ledger.database, entry)
    changes = [change.to_dict() for change in event.changes]
    lines: list[object] = [f"Event {event.id}: {event}"]
    if event.target:
        lines += event.changes or ["No current value changed."]
    if event.invalidated:
        lines.append(f"Checkpoints invalidated: {', '.join(map(str, event.invalidated))}")
    _show(json, event.to_dict() | {"changes": changes, "invalidated": event.invalidated}, lines)


def _show_events(events: Sequence[Event], json: bool) -> None:
    if json:
        show_exact([event.to_dict() for event in events])
        return
    rows = ((e.id, f"{e.time:%Y-%m-%d %H:%M:%S}", e, e.corrected_by or "", e.source) for e in events)
    show_table(("id", "time (UTC)", "event", "corrected by", "source"), rows)


def _show(json: bool, value: Any, lines: Sequence[object]) -> None:
    """Print the value as JSON, or else the lines."""
    show(to_json(value) if json else "\n".join(map(str, lines)))


def show_exact(value: Any) -> None:
    show(to_json(value))
