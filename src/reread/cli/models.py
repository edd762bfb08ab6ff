"""`reread models`"""

import os
from typing import Any

from reread.cli.options import Json
from reread.cli.terminal import show, show_json, show_table


def command(as_json: Json = False) -> None:
    """List the known models, with window, price and whether a key is set."""
    from reread.models.catalog import listed_models

    models = [_describe(name) for name in listed_models()]
    if as_json:
        show_json(models)
        return
    show_table(("model", "window", "$/M input, cached, output", "key"), map(_row, models))
    show(
        "\nAny other name that a provider serves works too.\n"
        "The default is REREAD_MODEL, else local:HuggingFaceTB/SmolLM3-3B."
    )


def _describe(name: str) -> dict[str, Any]:
    from reread.models.catalog import resolve_profile

    profile = resolve_profile(name)
    price = profile.price
    return {
        "model": name,
        "window": profile.window,
        "price": price and {"input": price.input, "cached": price.cached, "output": price.output},
        "price_rises_above": price.tiers[0][0] if price and price.tiers else None,
        "key_env": profile.key_env or None,
        "key_required": profile.key_required,
        "key_set": bool(os.environ.get(profile.key_env, "").strip()),
    }


def _row(model: dict[str, Any]) -> tuple[str, ...]:
    price = "unknown"
    if model["price"]:
        price = ", ".join("-" if rate is None else f"{rate:g}" for rate in model["price"].values())
    if model["price_rises_above"]:
        price += f" (more above {model['price_rises_above'] // 1000}K)"
    state = "set" if model["key_set"] else "not set" if model["key_required"] else "optional"
    key = f"{model['key_env']} {state}" if model["key_env"] else "none needed"
    return model["model"], f"{model['window']:,}" if model["window"] else "varies", price, key
