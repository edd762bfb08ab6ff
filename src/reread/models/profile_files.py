"""Read the providers' tables from the built-in `profiles.toml` and from the user's."""

import os
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

from reread.errors import InputError
from reread.models.fields import merged
from reread.models.profile import Profile, ReasoningReplay, ThinkingControls
from reread.models.usage import Price
from reread.support.files import home, read_toml
from reread.support.options import check_amount

Table = dict[str, Any]


def user_profiles_path() -> Path:
    return Path(os.environ.get("REREAD_PROFILES") or home() / "profiles.toml")


@cache
def built_in_tables() -> dict[str, Table]:
    return tomllib.loads((Path(__file__).parent / "profiles.toml").read_text("utf-8"))


def provider_tables() -> dict[str, Table]:
    """Return each provider's table, with the user's changes laid over the built-in one."""
    path, built_in = user_profiles_path(), built_in_tables()
    if not os.environ.get("REREAD_PROFILES") and not path.is_file():
        return built_in
    tables = read_toml(path, "profiles file")
    for name, table in tables.items():
        _check_table(table, f"[{name}] in {path}")
        _check_provider_name(name, table, path)
    everywhere = tables.pop("all", {})
    return {
        name: stacked(built_in.get(name, {}), everywhere, tables.get(name, {})) for name in built_in | tables
    }


def stacked(*tables: Mapping[str, Any]) -> Table:
    """Merge tables. The fields of `thinking.minimal` work only together, so they are replaced whole."""
    result = merged(*tables)
    for table in tables:
        if "minimal" in table.get("thinking", {}):
            result["thinking"] = {**result["thinking"], "minimal": table["thinking"]["minimal"]}
    return result


def profile_from(table: Mapping[str, Any]) -> Profile:
    replay = dict(table.get("replay", {}))
    if "fields" in replay:
        replay["fields"] = tuple(replay["fields"])
    parts: Table = {
        "replay": ReasoningReplay(**replay),
        "thinking": ThinkingControls(**table.get("thinking", {})),
        "price": _price_from(table["price"]) if "price" in table else None,
    }
    return Profile(**{**table, **parts})


def _price_from(table: Mapping[str, Any]) -> Price:
    for name, rate in table.items():
        if isinstance(rate, int | float):
            check_amount(f"price.{name}", rate)
    tiers = tuple((start, _price_from(rates)) for start, rates in table.get("tiers", ()))
    return Price(**{**table, "tiers": tiers})


def _check_provider_name(name: str, table: Table, path: Path) -> None:
    """Refuse a misspelling of a built-in name, whose table would go unused."""
    known = [*built_in_tables(), "all"]
    plain = re.sub(r"[\W_]", "", name).lower()
    meant = [plain] if plain in known else get_close_matches(plain, known, n=1, cutoff=0.85)
    # A similar name may be a provider of its own, such as `vllm2`, or one with its own address.
    is_own = plain not in known and ("base_url" in table or plain.startswith(tuple(meant)))
    if name not in known and meant and not is_own:
        raise InputError(f"[{name}] in {path} is not a provider's name. Did you mean [{meant[0]}]?")


@cache
def _profile_validator() -> Callable[[Table], Profile]:
    """Building this takes far longer than using it, and every table of every call needs it."""
    from pydantic import TypeAdapter

    return TypeAdapter(Profile).validate_python


def _check_table(table: Any, where: str) -> None:
    from pydantic import ValidationError

    if not isinstance(table, dict) or not isinstance(table.get("models", {}), dict):
        raise InputError(f"{where} must be a table, with its models in tables under it.")
    own = {name: value for name, value in table.items() if name != "models"}
    if unknown := sorted(set(own) - {field.name for field in fields(Profile) if field.name != "speed"}):
        raise InputError(
            f"{where} has the unknown key {unknown[0]!r}. reread/models/profile.py lists the keys."
        )
    try:
        checked = _profile_validator()(own)
        for pattern in (checked.model_pattern, *map("|".join, checked.errors.values())):
            re.compile(pattern)
        # pydantic converts "5" to 5, but the value is used as it was written.
        is_as_written = profile_from(own) == replace(checked, errors=own.get("errors", {}))
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{where}: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from error
    except (TypeError, re.error, InputError) as error:
        raise InputError(f"{where}: {str(error).rstrip('.')}.") from error
    if not is_as_written:
        raise InputError(f"{where} has a number or a Boolean in quotes.")
    for name, value in own.items():
        if type(value) in (int, float):
            check_amount(f"{where}: {name}", value)
            if not value and name not in ("backoff", "cache_delay", "cache_leaders"):
                raise InputError(f"{where}: {name} must be above zero.")
    if "" in (*checked.think_tags, *checked.think_tags.values()):
        raise InputError(f"{where}: think_tags holds an empty tag.")
    for name, entry in table.get("models", {}).items():
        _check_table(entry, f"the model {name!r} of {where}")
