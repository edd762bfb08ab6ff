"""The lines of a check's report, and those that need no call: the window and the price."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from reread.models.catalog import model_table
from reread.models.options import ModelOptions
from reread.models.profile import Profile
from reread.models.profile_files import built_in_tables, provider_tables, user_profiles_path

# `warn` means that reread works with a limit, and `skip` that an earlier line kept this one from running.
Status = Literal["ok", "warn", "fail", "skip"]


@dataclass(frozen=True)
class Finding:
    name: str
    status: Status
    detail: str
    remedy: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)  # the profile keys that would mend it

    def profile_lines(self, profile: Profile) -> str:
        """Return `settings` as the model's table in `profiles.toml`."""
        lines = [f"{key} = {_toml(value)}" for key, value in self.settings.items()]
        provider = profile.provider if profile.provider.isidentifier() else _toml(profile.provider)
        return "\n".join([f"[{provider}.models.{_toml(profile.model)}]", *lines]) if lines else ""


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def window_finding(profile: Profile, planned: Profile, options: ModelOptions, listed: int | None) -> Finding:
    """`planned` is the profile before the server was asked, and `listed` is the window in its model list."""
    if profile.window is None:
        detail = "The window is unknown, so reread cannot size a sweep or refuse a long input in advance."
        if listed:
            return Finding("window", "warn", f"{detail} The server lists {listed:,}.", "", {"window": listed})
        return Finding("window", "warn", detail, f"Give it with `window`. {profile.cuts_silently}".strip())
    source = "the server" if profile.window != planned.window else _source(planned, "window", options.window)
    detail = f"{profile.window:,} tokens, from {source}."
    if listed and listed < profile.window:
        remedy = "Lower `window`." if options.window else ""
        return Finding("window", "fail", f"{detail} The server lists {listed:,}.", remedy, {"window": listed})
    return Finding("window", "ok", detail)


def price_finding(profile: Profile, options: ModelOptions) -> Finding:
    if (price := profile.price) is None:
        detail = "The price is unknown, so costs are not shown and a spending cap cannot be kept."
        return Finding("price", "warn", detail, "Give it with `price`. On your own server it may be 0,0.")
    rates = {"input": price.input, "cached": price.cached, "cache write": price.write, "output": price.output}
    shown = ", ".join(f"${rate:g} {name}" for name, rate in rates.items() if rate is not None)
    detail = f"{shown} a million tokens, from {_source(profile, 'price', options.price)}."
    if price.tiers:
        detail += f" It rises above {price.tiers[0][0]:,} input tokens."
    if price.peak_hours:
        detail += f" Off-peak calls cost {price.off_peak_factor:.0%} of that."
    return Finding("price", "ok", detail)


def _source(profile: Profile, key: str, given: object) -> str:
    if given:
        return f"`{key}`"
    used, built_in = (
        model_table(tables.get(profile.provider, {}), profile.model).get(key)
        for tables in (provider_tables(), built_in_tables())
    )
    if used is None:
        return "the local engine" if profile.one_at_a_time else "the genai-prices catalogue"
    return f"the built-in profile of {profile.checked}" if used == built_in else str(user_profiles_path())
