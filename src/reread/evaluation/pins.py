"""What may not change within a run folder, so that results made in different ways never mix."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from reread.errors import InputError
from reread.evaluation.cast import ANSWERER, JUDGE, Role
from reread.prompts import Prompts
from reread.support.json_text import digest

Pins = dict[str, dict[str, Any]]
"""Settings by their owner. An owner that only one of two commands has is no difference."""


def pins_of(benchmark: str, roles: Mapping[str, Role], prompts: Prompts, trace_chars: int | None) -> Pins:
    """Addresses, keys, prices, the spending cap and concurrency are left out: they change no answer."""
    pins: Pins = {"": {"the benchmark": benchmark, "the model": roles[ANSWERER].profile.name}}
    if trace_chars:
        pins["cap"] = {"--trace-chars": trace_chars}
    for name, text in prompts.items():
        pins[f"prompt {name}"] = {f"the prompt {name}": _fingerprint(text)}
    for name, role in roles.items():
        profile = role.profile
        owner = f"the judge {profile.name}'s " if name == JUDGE else f"{name}'s " if name else ""
        # Other request fields may be secret, so only numbers are kept as they are.
        fields = {
            key: v if isinstance(v, int | float) else _fingerprint(v) for key, v in profile.fields.items()
        }
        own = {"effort": profile.effort or None, "window": role.options.window, **fields}
        own["output limit"] = role.options.max_output if role.is_local else profile.output_limit
        own["reasoning"] = role.options.reasoning
        pins[f"model {owner}"] = {owner + key: value for key, value in own.items()}
    return pins


def differences(old: Pins, new: Pins) -> Iterator[str]:
    for owner in (owner for owner in new if owner in old):
        for name in {**old[owner], **new[owner]}:
            was, now = (pins[owner].get(name) for pins in (old, new))
            if was == now:
                continue
            if _is_fingerprint(was) or _is_fingerprint(now):
                yield f"{name} has changed"
            else:
                yield f"{name} was {_shown(was)} and is now {_shown(now)}"
            if not owner:
                return  # another model's defaults differ too, which would only be noise


def data_differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    """Problems may be added, or chosen differently, but not edited or removed."""
    golds = old["golds"]
    if edited := [name for name, gold in new["golds"].items() if golds.get(name, gold) != gold]:
        yield f"the data has changed the reference answer of {_some(edited)}"
    is_narrower = new["limit"] is not None and new["limit"] < len(old["chosen"])
    is_revised = new["revision"] != old["revision"]
    lost = [name for name in old["chosen"] if name not in new["golds"]]
    # A narrower choice loses problems too, so with one only a changed file counts.
    if lost and (is_revised or (new["choice"] == old["choice"] and not is_narrower)):
        what = (
            f"was {old['revision']} and is now {new['revision']}" if is_revised else "has a changed document"
        )
        yield f"the data {what}, which edits or removes {_some(lost)}"


def refuse(folder: Path, found: list[str]) -> NoReturn:
    raise InputError(
        f"{folder} holds a run with other settings: {'; '.join(found)}. Nothing was changed. "
        "Go back to those settings, or give this run a new folder with --run."
    )


def _some(problems: Sequence[str]) -> str:
    return problems[0] + (f" and {len(problems) - 1:,} more" if len(problems) > 1 else "")


def _shown(value: Any) -> Any:
    return "unset" if value is None else value


def _fingerprint(value: Any) -> list[str]:
    return [digest(value)[:16]]


def _is_fingerprint(value: Any) -> bool:
    return isinstance(value, list)
