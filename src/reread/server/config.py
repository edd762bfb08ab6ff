"""The operator's configuration: the models to serve, the limits on clients, and the store."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reread.carry import Policy, check_policy
from reread.errors import InputError
from reread.settings import Settings
from reread.storage.reasoning import Bounds, SqliteStore, Store
from reread.strategies import strategy_named
from reread.support.extras import require_extra
from reread.support.files import home, read_toml
from reread.support.options import check_count

# Each of these describes one model, so it cannot be a default for several.
_OF_ONE_MODEL = ("model", "base_url", "api_key", "trace_base_url", "trace_api_key")


@dataclass(frozen=True)
class ModelConfig:
    """The operator's settings for one served model."""

    name: str | None  # None takes the model's own
    settings: Settings
    min_tokens: int | None
    carry: Policy
    max_traces: int | None  # None is the operator's own count
    strategies: tuple[str, ...] | None  # those that a client may choose; None is all

    @classmethod
    def of(cls, name: str | None, settings: Mapping[str, Any]) -> "ModelConfig":
        rest = dict(settings)
        least = rest.pop("min_tokens", None)
        carry: Policy = rest.pop("carry", None) or "auto"
        most, allowed = rest.pop("max_traces", None), rest.pop("allow_strategy", None)
        check_count("min_tokens", least, least=0)
        check_count("max_traces", most)
        check_policy(carry)
        if allowed is not None:
            names = allowed if isinstance(allowed, list | tuple) else [allowed]
            allowed = tuple(strategy_named(each).name for each in names)
        chosen = Settings.of(rest)
        if most and (chosen.traces or 0) > most:
            raise InputError(f"`traces` ({chosen.traces}) cannot exceed `max_traces` ({most}).")
        return cls(name, chosen, least, carry, most, allowed)


def model_configs(config: str | Path | None, settings: Mapping[str, Any]) -> list[ModelConfig]:
    """Return the one model of `settings`, or those of a TOML file with `settings` as their defaults."""
    if config is None:
        return [ModelConfig.of(None, settings)]
    if given := [name for name in _OF_ONE_MODEL if settings.get(name)]:
        raise InputError(
            f"With a configuration file, `{given[0]}` belongs in each model's table. Move it there."
        )
    path = Path(config)
    tables = read_toml(path, "configuration file")
    models = tables.pop("models", None)
    if tables or not models or not isinstance(models, dict):
        raise InputError(f'{path} must hold only tables such as [models.NAME], each with model = "...".')
    found = []
    for name, table in models.items():
        try:
            found.append(ModelConfig.of(name, {**settings, **_model_settings(table, path.parent)}))
        except InputError as error:
            raise InputError(f"[models.{name}] in {path}: {error}") from error
    return found


def _model_settings(table: Any, folder: Path) -> dict[str, Any]:
    if not isinstance(table, dict) or not table.get("model"):
        raise InputError('It needs model = "provider:name". Put a NAME that has a dot in quotes.')
    for name, value in table.items():
        is_text = name.endswith(("model", "effort", "_key", "_env", "_url", "prompts"))
        values = value if name.endswith("_url") and isinstance(value, list) else [value]
        if is_text and not all(isinstance(each, str) for each in values):
            raise InputError(f"{name} must be text in quotes.")
    settings = dict(table)
    for name in ("api_key", "trace_api_key"):
        if variable := settings.pop(f"{name}_env", None):
            if not os.environ.get(variable):
                raise InputError(f"The environment variable that {name}_env names is not set. Set it.")
            settings[name] = os.environ[variable]
    if "prompts" in settings:
        settings["prompts"] = folder / settings["prompts"]
    return settings


def open_store(address: str | Path | None, bounds: Bounds) -> Store:
    """`address` is a Redis URL, or a SQLite file as a path or a `sqlite:///` URL."""
    scheme, is_url, rest = str(address or home() / "reasoning.db").partition("://")
    if not is_url:
        return SqliteStore(Path(scheme).expanduser(), bounds)
    if scheme == "sqlite" and rest.startswith("/") and rest.strip("/"):
        return SqliteStore(Path(rest[1:]), bounds)
    if scheme not in ("redis", "rediss", "unix"):
        raise InputError("The store must be a file's path, sqlite:///PATH or redis://HOST:6379/0.")
    require_extra("redis", "A Redis store")
    from reread.storage.reasoning_redis import RedisStore

    return RedisStore(str(address), bounds)
