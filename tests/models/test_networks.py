"""Proxies and private certificate authorities. Every server here is the test's own, on loopback."""

import asyncio
import os
import ssl
from contextlib import asynccontextmanager, suppress

import pytest
import trustme

from reread.errors import InputError
from reread.models import http
from reread.support.loopback import is_loopback
from tests.models.test_guards import once

pytestmark = pytest.mark.usefixtures("profiles")


@pytest.fixture(autouse=True)
def loopback_counts_as_remote(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT"):
            monkeypatch.delenv(name)
    monkeypatch.setattr(http, "is_loopback", lambda host: False)


async def socks_handshake(reader, writer):
    await reader.read(64)
    writer.write(b"\x05\x00")
    await reader.read(300)
    writer.write(b"\x05\x00\x00\x01" + bytes(6))


@asynccontextmanager
async def relay(provider, handshake=None, tls=None):
    """Passes every connection on to the provider. Yields its port, and a list that counts the connections."""
    connections = []

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)
        writer.close()

    async def serve(reader, writer):
        connections.append(asyncio.current_task())
        if handshake:
            await handshake(reader, writer)
        from_provider, to_provider = await asyncio.open_connection("127.0.0.1", provider.port)
        await asyncio.gather(copy(reader, to_provider), copy(from_provider, writer))

    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls) as server:
        yield server.sockets[0].getsockname()[1], connections
        await asyncio.gather(*connections)


@pytest.mark.parametrize("excluded", [False, True])
@pytest.mark.parametrize(
    ("variable", "scheme"),
    [("ALL_PROXY", "socks5://"), ("all_proxy", "socks5h://"), ("HTTP_PROXY", "http://"), ("http_proxy", "")],
)
async def test_a_proxy_is_used_unless_the_host_is_excluded(provider, monkeypatch, variable, scheme, excluded):
    async with relay(provider, socks_handshake if "socks" in scheme else None) as (port, connections):
        monkeypatch.setenv(variable, f"{scheme}127.0.0.1:{port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1" if excluded else "")
        assert (await once(provider, family="compatible"))[0].answer
    assert len(connections) == (0 if excluded else 1)


async def test_a_proxy_of_an_unknown_kind_is_refused_without_its_password(provider, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks4://me:hunter2@127.0.0.1:{provider.port}")
    with pytest.raises(InputError, match="socks5://") as refusal:
        await once(provider)
    assert "hunter2" not in str(refusal.value)


async def test_a_private_certificate_authority_is_trusted_once_it_is_named(provider, monkeypatch, tmp_path):
    monkeypatch.setattr(http, "is_loopback", is_loopback)
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    async with relay(provider, tls=tls) as (port, _):
        settings = {"base_url": f"https://127.0.0.1:{port}/zai/v1"}
        (refused,) = await once(provider, settings=settings)
        assert "SSL_CERT_FILE" in str(refused.error) and not refused.error.transient
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert (await once(provider, settings=settings))[0].answer
