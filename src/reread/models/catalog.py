"""Find a model's profile: ours, then the user's file, then the user's settings."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from reread.errors import InputError
from reread.models.fields import merged
from reread.models.options import ModelOptions
from reread.models.prices import listed_price
from reread.models.profile import Profile, ReasoningReplay, ThinkingControls
from reread.models.usage import Price
from reread.support.checks import check_count
from reread.support.home import home
from reread.support.settings_file import read_toml

LOCAL = "local"


def default_model() -> str:
    """A key in the environment never by itself sends a document anywhere."""
    return os.environ.get("REREAD_MODEL") or f"{LOCAL}:"


def resolve_profile(spec: str | None, options: ModelOptions | None = None, *, priced: bool = True) -> Profile:
    """The profile of `provider:name`. It needs no key and no network; `priced=False` is quicker."""
    spec = spec or default_model()
    provider, _, name = spec.strip().partition(":")
    providers = _providers()
    if provider not in providers:
        near = [known for known in listed_models() if known.endswith(f":{spec}")]
        near = near or get_close_matches(spec, list(listed_models()), n=1)
        hint = f"Did you mean {near[0]}?" if near else f"The providers are {', '.join(providers)}."
        raise InputError(f"{spec!r} is not a model: write provider:name. {hint}")
    if not name and provider != LOCAL:
        raise InputError(f"{spec!r} lacks the model's name: write {provider}:NAME. See `reread models`.")
    table = dict(providers[provider])
    models = table.pop("models", {})
    layers = [
        entry
        for pattern, entry in models.items()
        if pattern != name and any(fnmatchcase(name, p) for p in pattern.split("|"))
    ]
    profile = _profile(_stacked(table, *layers, models.get(name, {}), {"provider": provider, "model": name}))
    options = options or ModelOptions()
    if priced and profile.price_source and not (profile.price or options.price):
        price, window = listed_price(profile.price_source, name)
        profile = replace(profile, price=price, window=profile.window or window)
    return with_options(profile, options)


def listed_models() -> Iterator[str]:
    """Every model that a profile names, and `provider:NAME` for a provider that names none."""
    for provider, table in _providers().items():
        names = [name for name in table.get("models", {}) if "*" not in name]
        yield from (f"{provider}:{name}" for name in names or ["NAME"])


def with_options(profile: Profile, options: ModelOptions) -> Profile:
    sampling = {"temperature": options.temperature, "top_p": options.top_p}
    sampling = {name: value for name, value in sampling.items() if value is not None}
    if sampling and profile.fixed_sampling:
        raise InputError(f"{profile.name} has fixed sampling and rejects {' and '.join(sampling)}. Drop it.")
    max_thinking = options.max_thinking or profile.max_thinking
    if max_thinking and not profile.thinking.budget_fields:
        raise InputError(
            f"{profile.name} has no thinking budget, so max_thinking cannot be kept. "
            "Drop it, or limit the reply with effort or max_output."
        )
    if max_thinking and max_thinking < profile.thinking.min_budget:
        raise InputError(f"max_thinking must be at least {profile.thinking.min_budget:,} on {profile.name}.")
    for url in options.base_urls:
        check_url(url)
    extra = dict(options.extra)
    # An output limit must be known to the window and the spending cap, however it was given.
    limit = extra.pop(profile.output_field, None)
    check_count(profile.output_field, limit)
    return replace(
        profile,
        base_url=options.base_urls[0] if options.base_urls else profile.base_url,
        key_required=profile.key_required and not options.base_urls,
        fields=merged(profile.fields, sampling, extra),
        effort=options.effort or profile.effort,
        output_limit=options.max_output or limit or profile.output_limit,
        max_thinking=max_thinking,
        window=options.window or profile.window,
        price=options.price or profile.price,
        reasoning=options.reasoning or profile.reasoning,
    )


def check_url(url: str) -> None:
    try:
        address = urlsplit(url)
        valid = address.scheme in ("http", "https") and address.hostname and address.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"[\s\x00-\x1f]", url):
        raise InputError("The base URL is not valid. It looks like http://localhost:8000/v1.")


@cache
def _built_in() -> dict[str, Any]:
    return tomllib.loads((Path(__file__).parent / "profiles.toml").read_text("utf-8"))


def _providers() -> dict[str, Any]:
    chosen = os.environ.get("REREAD_PROFILES")
    path = Path(chosen) if chosen else home() / "profiles.toml"
    if not chosen and not path.is_file():
        return _built_in()
    tables = read_toml(path, "profiles file")
    for name, table in tables.items():
        _check_table(table, f"[{name}] in {path}")
    everywhere = tables.pop("all", {})
    return {
        name: _stacked(_built_in().get(name, {}), everywhere, tables.get(name, {}))
        for name in {**_built_in(), **tables}
    }


def _stacked(*tables: Mapping[str, Any]) -> dict[str, Any]:
    """Merge tables. The fields of `thinking.minimal` work only together, so they are replaced whole."""
    result = merged(*tables)
    for table in tables:
        if "minimal" in table.get("thinking", {}):
            result["thinking"] = {**result["thinking"], "minimal": table["thinking"]["minimal"]}
    return result


def _profile(table: Mapping[str, Any]) -> Profile:
    replay = dict(table.get("replay", {}))
    if "fields" in replay:
        replay["fields"] = tuple(replay["fields"])
    price = Price(**table["price"]) if "price" in table else None
    thinking = ThinkingControls(**table.get("thinking", {}))
    return Profile(**{**table, "replay": ReasoningReplay(**replay), "price": price, "thinking": thinking})


def _check_table(table: Any, where: str) -> None:
    from pydantic import TypeAdapter, ValidationError

    if not isinstance(table, dict) or not isinstance(table.get("models", {}), dict):
        raise InputError(f"{where} must be a table, with its models in tables under it.")
    own = {name: value for name, value in table.items() if name != "models"}
    if unknown := sorted(set(own) - {field.name for field in fields(Profile)}):
        raise InputError(f"{where} has the unknown key {unknown[0]!r}. docs/models.md lists the keys.")
    try:
        checked = TypeAdapter(Profile).validate_python(own)
        for patterns in checked.errors.values():
            re.compile("|".join(patterns))
        if checked.attempts < 1 or min(checked.idle_timeout, checked.deadline, checked.window or 1) <= 0:
            raise InputError(f"{where}: attempts, window and the time limits must be above zero.")
        # pydantic converts "5" to 5, but the value is used as written.
        if _profile(own) != replace(checked, errors=own.get("errors", {})):
            raise InputError(f"{where} has a number or a Boolean in quotes.")
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{where}: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from error
    except (TypeError, re.error) as error:
        raise InputError(f"{where}: {error}.") from error
    for name, entry in table.get("models", {}).items():
        _check_table(entry, f"the model {name!r} of {where}")
