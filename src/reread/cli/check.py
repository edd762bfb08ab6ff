"""`reread check`"""

from pathlib import Path
from tempfile import TemporaryFile
from textwrap import indent
from typing import Annotated, Any

import typer

from reread.cli.costs import say_spent
from reread.cli.options import MODEL, DryRun, Json, flag, with_flags
from reread.cli.terminal import say, show, show_json, with_flag_names
from reread.errors import explained_os_errors
from reread.settings import Settings
from reread.support.amounts import dollars

_MARGIN = " " * 17


@with_flags(MODEL, {"max_cost": flag(float, "USD", "A spending cap. Default: a few cents.")})
def command(
    settings: dict[str, Any],
    record: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save the exchanges there, with keys removed.")
    ] = None,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Test whether reread works on a model's service, with a few tiny calls."""
    from reread.check.model_check import Check
    from reread.support.concurrency import run_blocking

    check = Check(Settings.of(settings))
    plan = check.plan()
    if dry_run:
        if as_json:
            show_json({"dry_run": True, **plan})
        else:
            show(f"{_plan_line(plan)} Nothing was sent.")
        return
    if record:
        with explained_os_errors(f"The recording cannot be saved in {record}"):
            record.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=record).close()
    say(_plan_line(plan))
    try:
        run_blocking(check.run(lambda text: say(with_flag_names(text))))
        report = check.report()
        for line in report["checks"]:
            line |= {key: with_flag_names(line[key]) for key in ("detail", "remedy")}
        if as_json:
            show_json(report)
        else:
            _show_report(report)
    finally:
        say_spent(check.budget)
        if record and check.started:
            say(f"The exchanges are in {check.save(record, settings)}, with keys removed.")
    if check.stopped:
        raise check.stopped
    raise typer.Exit(0 if report["ok"] else 1)


def _plan_line(plan: dict[str, Any]) -> str:
    most = plan["max_cost_usd"]
    return (
        f"The check of {plan['model']} takes about {plan['calls']} calls and {plan['input_tokens']:,} input "
        f"tokens, with up to {plan['max_output']:,} output tokens a call. "
    ) + ("The price is unknown." if most is None else f"It costs at most {dollars(most)}.")


def _show_report(report: dict[str, Any]) -> None:
    from reread.models.profile_files import user_profiles_path

    for line in report["checks"]:
        show(f"{line['status']:<4}  {line['name']:<9}  {line['detail']}")
        if line["remedy"]:
            show(_MARGIN + line["remedy"])
        if line["profile"]:
            show(indent(line["profile"], _MARGIN + "  "))
    if any(line["profile"] for line in report["checks"]):
        show(f"\nPaste the profile lines into {user_profiles_path()}, under one heading for the model.")
    if failed := [line["name"] for line in report["checks"] if line["status"] == "fail"]:
        show(f"\n{report['model']} failed these checks: {', '.join(failed)}.")
    elif report["ok"]:
        show(f"\nreread works on {report['model']}.")
