"""Find a model's profile. The user's file overrides the built-in one, and the settings override both."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from reread.errors import InputError
from reread.models.fields import merged
from reread.models.options import ModelOptions
from reread.models.prices import listed_price
from reread.models.profile import Profile
from reread.models.profile_files import Table, profile_from, provider_tables, stacked
from reread.models.usage import Price
from reread.support.options import check_count

LOCAL = "local"


def default_model() -> str:
    """Return the default model. It ignores keys, so that a key alone never sends a document anywhere."""
    return os.environ.get("REREAD_MODEL") or f"{LOCAL}:"


def resolve_profile(spec: str | None, options: ModelOptions | None = None, *, priced: bool = True) -> Profile:
    """Return the profile of `provider:name`, with no key or network. `priced=False` skips the catalogue."""
    spec = spec or default_model()
    provider, _, name = spec.strip().partition(":")
    providers = provider_tables()
    if provider not in providers:
        near = [known for known in listed_models() if known.endswith(f":{spec}")]
        near = near or get_close_matches(spec, list(listed_models()), n=1)
        hint = f"Did you mean {near[0]}?" if near else f"The providers are {', '.join(providers)}."
        raise InputError(f"{spec!r} is not a model: write provider:name. {hint}")
    if not name and provider != LOCAL:
        raise InputError(f"{spec!r} lacks the model's name: write {provider}:NAME. See `reread models`.")
    profile = profile_from({**model_table(providers[provider], name), "provider": provider, "model": name})
    options = options or ModelOptions()
    if priced and profile.price_source and not (profile.window and (profile.price or options.price)):
        price, window = _listed(profile)
        profile = replace(profile, price=profile.price or price, window=profile.window or window)
    return with_options(profile, options)


def model_table(provider: Table, name: str) -> Table:
    """Lay the tables whose patterns match a model over its provider's. An exact name comes last."""
    table = dict(provider)
    names = {name.lower(), _model_id(table.get("model_pattern", ""), name).lower()}
    matches = [
        (key.lower() in names, entry)
        for key, entry in table.pop("models", {}).items()
        if any(known == p or fnmatchcase(known, p) for p in key.lower().split("|") for known in names)
    ]
    return stacked(table, *(entry for _, entry in sorted(matches, key=lambda match: match[0])))


def _model_id(pattern: str, name: str) -> str:
    found = re.search(pattern, name, re.IGNORECASE)
    return found[0] if found and found[0] else name


def _listed(profile: Profile) -> tuple[Price | None, int | None]:
    model_id = _model_id(profile.model_pattern, profile.model)
    price, window = listed_price(profile.price_source, model_id)
    if model_id != profile.model:  # Bedrock has prices of its own, which vary by region.
        price = listed_price("aws", profile.model)[0] or price
    return price, window


def listed_models() -> Iterator[str]:
    """Yield every model that a profile names, and `provider:NAME` for a provider that names none."""
    for provider, table in provider_tables().items():
        names = [name for name in table.get("models", {}) if "*" not in name]
        yield from (f"{provider}:{name}" for name in names or ["NAME"])


def with_options(profile: Profile, options: ModelOptions) -> Profile:
    sampling = {"temperature": options.temperature, "top_p": options.top_p}
    sampling = {name: value for name, value in sampling.items() if value is not None}
    if sampling and profile.fixed_sampling:
        raise InputError(f"{profile.name} has fixed sampling. Drop `{'` and `'.join(sampling)}`.")
    if options.effort and not (profile.effort_field or profile.effort_prompt):
        raise InputError(f"{profile.name} has no effort levels. Drop `effort`.")
    max_thinking = options.max_thinking or profile.max_thinking
    if max_thinking and not profile.thinking.budget_fields:
        raise InputError(
            f"{profile.name} has no thinking budget, so `max_thinking` cannot be kept. "
            "Drop it, or the preset that sets it. `effort` and `max_output` can also limit a reply."
        )
    if max_thinking and max_thinking < profile.thinking.min_budget:
        raise InputError(
            f"`max_thinking` must be at least {profile.thinking.min_budget:,} on {profile.name}."
        )
    for url in options.base_urls:
        check_url(url)
    extra = dict(options.extra)
    # An output limit must be known to the window and the spending cap, however it was given.
    limit = extra.pop(profile.output_field, None)
    check_count(profile.output_field, limit)
    price = options.price or profile.price
    if price and options.base_urls:  # A gateway may not pass on the provider's off-peak discount.
        price = replace(price, peak_hours=(), off_peak_factor=1.0)
    return replace(
        profile,
        base_url=options.base_urls[0] if options.base_urls else profile.base_url,
        key_required=profile.key_required and not options.base_urls,
        fields=merged(profile.fields, sampling, extra),
        effort=options.effort or profile.effort,
        output_limit=options.max_output or limit or profile.output_limit,
        max_thinking=max_thinking,
        window=options.window or profile.window,
        price=price,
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
