"""Decide who may call: anyone with a key or, if there are no keys, any program on this machine."""

import hashlib
import os
from collections.abc import Sequence
from urllib.parse import urlsplit

from starlette.requests import Request

from reread.errors import InputError
from reread.server.errors import HttpError
from reread.support.loopback import is_loopback

KEYS_VARIABLE = "REREAD_CLIENT_KEYS"


class Access:
    def __init__(self, keys: str | Sequence[str] | None, hosts: str | Sequence[str] = ()) -> None:
        if keys is None:
            keys = [key.strip() for key in os.environ.get(KEYS_VARIABLE, "").split(",") if key.strip()]
        keys = [keys] if isinstance(keys, str) else keys
        for key in keys:
            if not (isinstance(key, str) and key and key.isascii() and key.isprintable() and " " not in key):
                raise InputError("A key for clients must be printable ASCII, not empty and without spaces.")
        # Hashes are compared, so that the time of a comparison reveals nothing about a key.
        self._keys = frozenset(map(_hashed, keys))
        self._hosts = frozenset(host.lower() for host in ([hosts] if isinstance(hosts, str) else hosts))

    def check_binding(self, host: str) -> None:
        if not (self._keys or is_loopback(host)):
            raise InputError(
                f"On {host or 'that address'}, others could spend your provider's key. Give a key for "
                f"clients with `client_keys` or {KEYS_VARIABLE}, or keep the default `host`."
            )

    def caller(self, request: Request) -> str:
        """Check the caller, and return its key's hash. Even an unchecked key tells callers apart."""
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        keys = (token.strip() if scheme.lower() == "bearer" else "", request.headers.get("x-api-key", ""))
        if not self._keys:
            self._check_local(request)
            return _hashed(keys[0] or keys[1])
        for caller in map(_hashed, keys):
            if caller in self._keys:
                return caller
        message = "The API key is missing or wrong. Send this server's as a Bearer token or `x-api-key`."
        raise HttpError(401, "invalid_api_key", message, {"www-authenticate": "Bearer"})

    def _check_local(self, request: Request) -> None:
        """A web page can reach loopback, under its own name too if it controls that name's DNS."""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            name = ""
        if not (is_loopback(name) or name in self._hosts):
            raise _forbidden("answers only to localhost and to the names given with `allow_host`")
        if origin is not None and origin.partition("://")[2] != host:
            raise _forbidden("refuses requests from web pages")
        # A mounted proxy does not choose the address that it listens on.
        if request.client and not self._hosts and not is_loopback(request.client.host):
            raise _forbidden("answers only programs on its own machine")


def _forbidden(rule: str) -> HttpError:
    return HttpError(403, "forbidden", f"This server has no API key, so it {rule}.")


def _hashed(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
