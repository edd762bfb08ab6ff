"""Print tokens and prices."""

import math
from typing import TYPE_CHECKING, Any

from reread.cli.terminal import say, show, show_json, show_table, with_flag_names
from reread.support.amounts import counted, dollars

if TYPE_CHECKING:
    from reread.asking.planning.estimate import Estimate
    from reread.models.guards.budget import Budget
    from reread.models.usage import Usage

RESUMES = "Finished calls are stored: the same command pays only for the rest."


def spending_line(usage: "Usage", cost: float | None) -> str:
    hits = f" ({usage.cached_input / usage.input:.0%} cache hits)" if usage.input else ""
    line = f"{usage.input:,} input tokens{hits}, {usage.output:,} output, cost {dollars(cost)}"
    return line + (" (partly estimated)" if usage.estimated else "")


def say_spent(budget: "Budget") -> None:
    """Say what a command has paid for, however it ended."""
    if budget.usage.input:
        say(f"This command used {spending_line(budget.usage, budget.cost_usd)}.")


def show_estimate(estimate: "Estimate", as_json: bool) -> None:
    """Print a dry run's documents, calls, tokens and price range."""

    if as_json:
        show_json(_estimate_json(estimate))
        return
    if estimate.documents:
        show_table(("read", "tokens"), ((each.name, f"{each.tokens:,}") for each in estimate.documents))
        show("")
    if estimate.skipped:
        show_table(("skipped", "why"), ((each.name, each.error or each.reason) for each in estimate.skipped))
        show("")
    show_table(
        ("pass", "model", "calls", "input tokens a call", "output tokens a call"),
        (
            (p.stage, p.profile.name, p.calls, f"up to {p.prompt:,}", f"up to {p.output:,}")
            for p in estimate.passes
        ),
    )
    low, high, price = estimate.low, estimate.high, "unknown (give it with --price)"
    if high.cost_usd is not None:
        price = f"{dollars(low.cost_usd)} to {dollars(high.cost_usd)}"
    fewest = "" if low.calls == high.calls else f"{low.calls:,} to "
    show(f"\n{fewest}{counted(high.calls, 'call')}. Estimated cost: {price}. Nothing was sent.")
    if estimate.seconds:
        speed = estimate.passes[-1].profile.speed
        basis = "the speed last seen on this machine" if speed and speed.measured else "the model's size"
        show(f"Estimated time: {counted(math.ceil(estimate.seconds / 60), 'minute')}, from {basis}.")
    show("Low: short replies and cache hits. High: every reply at its limit, and no hits.")


def _estimate_json(estimate: "Estimate") -> dict[str, Any]:
    passes = [
        {"stage": p.stage, "model": p.profile.name, "calls": p.calls, "input": p.prompt, "output": p.output}
        for p in estimate.passes
    ]
    found: dict[str, Any] = {"dry_run": True, "calls": estimate.calls, "passes": passes}
    found["seconds"] = round(estimate.seconds) if estimate.seconds else None
    for name, totals in (("low", estimate.low), ("high", estimate.high)):
        found[name] = {"calls": totals.calls, "usage": totals.usage.to_dict(), "cost_usd": totals.cost_usd}
    if estimate.documents:  # An evaluation has problems instead.
        found["strategy"] = estimate.strategy or None
        found["documents"] = [{"file": each.name, "tokens": each.tokens} for each in estimate.documents]
        found["skipped"] = [{"file": s.name, "reason": s.error or s.reason} for s in estimate.skipped]
    return found | {"warnings": [*map(with_flag_names, estimate.warnings)]}
