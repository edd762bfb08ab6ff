"""A client's request in any API: the model that it names, its options and its conversation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from starlette.datastructures import Headers

from reread.errors import InputError
from reread.models.protocol import Message
from reread.server.apis.base import InboundApi, Json, Parsed, Shapes, check_shapes
from reread.server.client_options import ClientOptions, client_options
from reread.server.served import ServedModel, find_model

# These buy a gateway's other models, and samples that are billed but not returned.
_UNPRICED = {"models", "best_of"}
_COMMON_SHAPES: Shapes = {
    "model": (str, "text"),
    "stream": (bool, "true or false"),
    "tools": (list, "a list"),
    "temperature": (int | float, "a number"),
    "top_p": (int | float, "a number"),
    "top_logprobs": (int, "a whole number"),
}


@dataclass(frozen=True)
class ClientRequest:
    api: InboundApi
    served: ServedModel
    options: ClientOptions
    parsed: Parsed
    stream: bool
    headers: Mapping[str, str]  # for the provider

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
    def same_wire(self) -> bool:
        """Whether the client and the provider speak the same API, so that nothing need be translated."""
        return self.api.wire == self.served.profile.wire


def client_request(
    api: InboundApi, body: Json, headers: Headers, models: Mapping[str, ServedModel]
) -> ClientRequest:
    check_shapes(body, _COMMON_SHAPES)
    served, suffix = find_model(models, body.get("model") or "")
    parsed = api.parse(body, served.profile, served.name)
    if served.capped and (unpriced := _UNPRICED & parsed.fields.keys()):
        raise InputError(f"This proxy has a spending cap, which `{min(unpriced)}` would get past. Drop it.")
    names = api.forwarded_headers if api.wire == served.profile.wire else ()
    forwarded = {
        name: ",".join(headers.getlist(name)) for name in names if name in headers and headers[name].isascii()
    }
    # The provider needs its profile's beta features as well as the client's.
    for name in forwarded.keys() & served.profile.headers.keys() & {"anthropic-beta"}:
        features = f"{forwarded[name]},{served.profile.headers[name]}".split(",")
        forwarded[name] = ",".join(dict.fromkeys(map(str.strip, features)))
    options = client_options(served, suffix, body.get("reread"))
    return ClientRequest(api, served, options, parsed, bool(body.get("stream")), forwarded)
