"""Find what has changed since a folder's first command, so that results made in different ways never mix."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from reread.benchmarks.base import BENCHMARKS, Selection
from reread.evaluation.conditions import LEDGER, Condition
from reread.evaluation.models import ANSWERER, JUDGE, ChosenModel
from reread.evaluation.run_store import Json
from reread.evaluation.workload import Entry
from reread.settings import Settings
from reread.support.json_text import digest

# A run that never sends the prompts with one of these prefixes stays valid if a new version rewords them.
_OPTIONAL_PROMPTS = {
    *("tool", "episode", "output", "study", "check", "mcp", "judge", "track", "sweep", "search", "cite"),
    *("query", "chat"),
    *BENCHMARKS,
}
_TRACE_CAP = "--trace-chars"  # Existing runs hold the cap under this name.


def locked_settings(
    benchmark: str, models: Mapping[str, ChosenModel], settings: Settings, conditions: Sequence[Condition]
) -> Json:
    """Return groups of settings. Addresses, keys, prices and concurrency change no answer, so may change."""
    answerer = models[ANSWERER]
    groups: Json = {"": {"the benchmark": benchmark, "the model": answerer.profile.name}}
    # A local engine's default cap is left out, because `ChosenModel.with_limits` keeps it.
    has_cap = settings.trace_chars or not answerer.is_local
    if has_cap and any(each.strategy.places_block for each in conditions):
        groups["cap"] = {_TRACE_CAP: settings.trace_cap(answerer.profile)}
    used = {
        benchmark,
        *models,
        *("track" if each.name == LEDGER else each.strategy.selector for each in conditions),
    }
    used |= {"cite"} if used & {"sweep", "search", "links"} else set()
    used |= {"chat"} if benchmark == "qa" and used & {"sweep", "search", "query"} else set()
    for name, text in settings.prompts.items():
        if name.partition("_")[0] not in _OPTIONAL_PROMPTS - used:
            groups[f"prompt {name}"] = {f"the prompt {name}": _fingerprint(text)}
    for role, model in models.items():
        profile = model.profile
        owner = f"the judge {profile.name}'s " if role == JUDGE else f"{role}'s " if role else ""
        # Request fields may be secret, so only numbers are stored as they are.
        fields = {k: v if isinstance(v, int | float) else _fingerprint(v) for k, v in profile.fields.items()}
        own: Json = {"effort": profile.effort or None, "window": model.options.window, **fields}
        own["output limit"] = model.options.max_output if model.is_local else profile.output_limit
        own |= {"reasoning": model.options.reasoning, "thinking budget": model.options.max_thinking}
        groups[f"model {owner}"] = {owner + name: value for name, value in own.items()}
    return groups


def setting_changes(old: Json, new: Json) -> Iterator[str]:
    """Compare only the groups that are present in both commands."""
    for group in (group for group in new if group in old):
        for name in old[group] | new[group]:
            was, now = ("unset" if (value := each[group].get(name)) is None else value for each in (old, new))
            if was == now:
                continue
            name = name.replace(_TRACE_CAP, "`trace_chars`")
            is_hashed = isinstance(was, list) or isinstance(now, list)
            yield f"{name} has changed" if is_hashed else f"{name} was {was} and is now {now}"
            if not group:
                return  # Another model's defaults differ too, and listing them would only be noise.


def locked_data(selection: Selection, revision: str, entries: Sequence[Entry]) -> Json:
    golds = {entry.id: entry.gold for entry in entries}
    filters = [sorted(map(str, each)) for each in (selection.bins, selection.subsets, selection.needles)]
    filters += [["in order"]] * selection.in_order
    return {
        "revision": revision,
        "choice": filters,
        "limit": selection.limit,
        "chosen": [*golds],
        "golds": golds,
    }


def data_changes(old: Json, new: Json) -> Iterator[str]:
    """Problems may be added, or chosen differently, but not edited or removed."""
    if edited := [name for name, gold in new["golds"].items() if old["golds"].get(name, gold) != gold]:
        yield f"the data has changed the reference answer of {_some(edited)}"
    lost = [name for name in old["chosen"] if name not in new["golds"]]
    is_narrower = new["limit"] is not None and new["limit"] < len(old["chosen"])
    if lost and (was := old["revision"]) != (now := new["revision"]):
        yield f"the data was {was} and is now {now}, which edits or removes {_some(lost)}"
    elif lost and new["choice"] == old["choice"] and not is_narrower:
        yield f"the data has a changed document, which edits or removes {_some(lost)}"


def _some(problems: Sequence[str]) -> str:
    return problems[0] + (f" and {len(problems) - 1:,} more" if len(problems) > 1 else "")


def _fingerprint(value: Any) -> list[str]:
    """The list marks the value as a hash."""
    return [digest(value)[:16]]
