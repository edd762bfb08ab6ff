"""A client's request in any API: the model that it names, its options and its conversation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from starlette.datastructures import Headers

from reread.errors import InputError
from reread.models.protocol import Message
from reread.selection.search import SEARCHES
from reread.server.apis.base import InboundApi, Json, Parsed, Shapes, check_shapes
from reread.server.backend import ServedModel, find_model
from reread.settings import Settings
from reread.strategies import strategy_named
from reread.support.options import check_amount, check_count

When = Literal["default", "never", "if_long", "always"]

# A client must never be able to name an address, a key, a file or another model.
_KEYS = ("strategy", "traces", "question", "max_cost")
_WORDS: dict[str, When] = {"off": "never", "auto": "if_long"}
# These buy a gateway's other models, samples that are billed but not returned, and searches.
_UNPRICED = {"models", "best_of", "web_search_options", "plugins", "enable_search", "mcp_servers"}
_SURCHARGED = {"service_tier": "priority", "speed": "fast"}
# The provider runs these tools itself, and bills their fees and results beyond the request's own size.
_HOSTED_TOOLS = ("web_", "code_", "file_search", "image_generation", "mcp")
_COMMON_SHAPES: Shapes = {
    "model": (str, "text"),
    "stream": (bool, "true or false"),
    "tools": (list, "a list"),
    "temperature": (int | float, "a number"),
    "top_p": (int | float, "a number"),
    "top_logprobs": (int, "a whole number"),
}


@dataclass(frozen=True)
class ClientOptions:
    """What a client chose with a model suffix or the `reread` field, within the operator's limits."""

    when: When  # when to reread
    settings: Settings
    question: str | None
    max_cost: float | None


@dataclass(frozen=True)
class ClientRequest:
    api: InboundApi
    served: ServedModel
    options: ClientOptions
    parsed: Parsed
    stream: bool
    headers: Mapping[str, str]  # those that the provider gets

    @property
    def messages(self) -> list[Message]:
        return self.parsed.messages

    @property
    def fields(self) -> dict[str, Any]:
        return self.parsed.fields

    @property
    def n(self) -> int:
        return self.parsed.n

    @property
    def has_tools(self) -> bool:
        return bool(self.fields.get("tools") or self.fields.get("functions"))

    @property
    def capped(self) -> bool:
        return self.served.capped or self.options.max_cost is not None

    @property
    def same_wire(self) -> bool:
        """If the client and the provider speak the same API, nothing is translated."""
        return self.api.wire == self.served.profile.wire


def client_request(
    api: InboundApi, body: Json, headers: Headers, models: Mapping[str, ServedModel]
) -> ClientRequest:
    check_shapes(body, _COMMON_SHAPES)
    served, suffix = find_model(models, body.get("model") or "")
    parsed = api.parse(body, served.profile, served.name)
    names = api.forwarded_headers if api.wire == served.profile.wire else ()
    forwarded = {
        name: ",".join(headers.getlist(name)) for name in names if name in headers and headers[name].isascii()
    }
    # The provider needs its profile's beta features as well as the client's.
    for name in forwarded.keys() & served.profile.headers.keys() & {"anthropic-beta"}:
        features = f"{forwarded[name]},{served.profile.headers[name]}".split(",")
        forwarded[name] = ",".join(dict.fromkeys(map(str.strip, features)))
    options = _client_options(served, suffix, body.get("reread"))
    client = ClientRequest(api, served, options, parsed, bool(body.get("stream")), forwarded)
    return replace(client, parsed=_priced_only(parsed)) if client.capped else client


def _priced_only(parsed: Parsed) -> Parsed:
    """Refuse the fields whose cost a cap cannot bound. Leave out hosted tools, which agents always offer."""
    fields, tools = parsed.fields, parsed.fields.get("tools") or []
    unpriced = [
        name
        for name, value in fields.items()
        if value and (name in _UNPRICED or _SURCHARGED.get(name) == value)
    ]
    hosted = [
        tool for tool in tools if isinstance(tool, dict) and str(tool.get("type")).startswith(_HOSTED_TOOLS)
    ]
    if hosted and len(hosted) == len(tools):  # The request depends on that tool.
        unpriced.append(hosted[0]["type"])
    if unpriced:
        raise InputError(f"This request has a spending cap, which `{unpriced[0]}` would get past. Drop it.")
    if not hosted:
        return parsed
    warnings = [
        f"The tool {tool['type']!r} was left out, since a spending cap cannot bound its cost."
        for tool in hosted
    ]
    rest = [tool for tool in tools if tool not in hosted]
    return replace(parsed, fields={**fields, "tools": rest}, warnings=[*parsed.warnings, *warnings])


def _client_options(served: ServedModel, suffix: str | None, field: Any) -> ClientOptions:
    """The field wins over the suffix."""
    if isinstance(field, bool):
        field = {"strategy": "auto" if field else "off"}
    if not isinstance(field, dict | None):
        raise InputError('`reread` must be true, false or an object such as {"strategy": "re2"}.')
    if unknown := [key for key in field or () if key not in _KEYS]:
        raise InputError(f"`reread` has no key {unknown[0][:40]!r}. It takes {', '.join(_KEYS)}.")
    asked = _from_suffix(suffix) | {key: value for key, value in (field or {}).items() if value is not None}
    strategy, traces, question, cap = map(asked.get, _KEYS)
    if not isinstance(strategy, str | None) or len(strategy or "") > 40:
        raise InputError("reread.strategy must be a strategy's name, `auto` or `off`.")
    if question is not None and not (isinstance(question, str) and question.strip()):
        raise InputError("reread.question must be the question's text.")
    check_count("reread.traces", traces)
    check_amount("reread.max_cost", cap)
    when = _WORDS.get(strategy or "") or ("default" if strategy is None and not traces else "always")
    settings = _chosen_settings(served, None if strategy in _WORDS else strategy, traces)
    caps = [limit for limit in (cap, served.config.settings.max_cost) if limit is not None]
    return ClientOptions(when, settings, question, min(caps, default=None))


def _from_suffix(suffix: str | None) -> dict[str, Any]:
    """A suffix is `STRATEGY`, `STRATEGY:TRACES` or `TRACES`."""
    if suffix is None:
        return {}
    strategy, _, count = suffix.partition(":")
    if strategy.isdecimal() and not count:
        return {"traces": int(strategy[:9])}
    return {"strategy": strategy, "traces": int(count[:9]) if count.isdecimal() else count or None}


def _chosen_settings(served: ServedModel, strategy: str | None, count: int | None) -> Settings:
    """`count` is the number of traces or of sweeps or searches. `max_traces` bounds them all."""
    settings, allowed, most = served.config.settings, served.config.strategies, served.max_traces
    default = settings.suited_to(served.profile)
    if count is None and strategy in (None, default.strategy.name):
        settings = default
    if strategy is not None and strategy != settings.strategy.name:
        chosen = strategy_named(strategy)
        if allowed is not None and strategy not in allowed:
            names = ", ".join(dict.fromkeys([settings.strategy.name, *allowed]))
            raise InputError(f"This proxy does not allow the strategy {strategy}. It allows {names}.")
        settings = settings.with_strategy(chosen)
    unit = {"sweep": "sweeps", "search": "searches"}.get(settings.strategy.selector, "traces")
    most = most if unit == "traces" else max(most, getattr(settings, unit) or SEARCHES)
    if count is not None and count > most:
        raise InputError(f"This proxy allows at most {most} {unit}, not {count}. Ask for fewer.")
    if unit != "traces":
        return settings.changed({unit: count})
    if count is None and settings.trace_count(served.tracing_profile) <= most:
        return settings
    traces = count or most
    return replace(settings, traces=traces, agree=settings.agree if (settings.agree or 0) <= traces else None)
