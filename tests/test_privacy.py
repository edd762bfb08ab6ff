"""A document goes only to the address that the user named, and files that hold its text are private."""

import os
import socket
import stat

import pytest

import reread
from reread.errors import InputError
from reread.server.listener import _bound
from reread.settings import Settings
from reread.support.files import home
from tests.helpers import ROOT
from tests.provider import Provider

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs file modes")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def gateway(provider, profiles):
    """The settings for a gateway. The provider's own address is `provider`, which must get nothing."""
    profiles(f'[lab]\nbase_url = "{provider.url()}"')
    with Provider(key="gateway-key") as server:
        yield {"model": "lab:big", "base_url": server.url(), "api_key": "gateway-key", "traces": 1}
        assert {request.body["model"] for request in server.requests} == {"big", "small"}
    assert provider.count == 0


def test_a_trace_model_of_the_same_provider_uses_the_same_address(gateway):
    assert reread.ask("Who?", context="Ann.", trace_model="lab:small", **gateway).answer


def test_so_does_the_trace_model_of_one_condition(gateway, tmp_path):
    data, strategies = ROOT / "examples/questions.csv", ["trace-as-state:trace-model=lab:small"]
    reread.evaluate(
        "qa", data=data, limit=1, repeats=1, strategies=strategies, run=tmp_path / "run", **gateway
    )


@pytest.mark.parametrize(
    "tracer", [{"trace_model": "zai:glm-5.2"}, {"trace_model": "vllm:b", "trace_base_url": "http://b.test"}]
)
def test_a_key_does_not_follow_to_another_provider_or_address(tracer):
    options = Settings.of(
        {"model": "vllm:a", "base_url": "http://a.test", "api_key": "k", **tracer}
    ).trace_options
    assert options.api_key is None and "http://a.test" not in options.base_urls


@posix_only
def test_new_files_are_private_and_old_ones_keep_their_mode(provider, tmp_path):
    folder, settings = tmp_path / "made", provider.settings()

    def write_all():
        data = ROOT / "examples/questions.csv"
        reread.evaluate("qa", data=data, limit=1, repeats=1, traces=1, run=folder, **settings)
        reread.ask("Who?", context="Ann.", **settings)
        reread.Agent(**settings).save(folder / "history.json")
        with reread.Ledger(folder / "ledger.db") as ledger:
            ledger.set("rent", 5)
            assert {mode(path) for path in folder.glob("ledger.db*")} == {mode(folder / "ledger.db")}
        return [path for path in (*folder.iterdir(), home() / "journal.db") if path.stat().st_size]

    before = os.umask(0o022)
    try:
        files = write_all()
        assert {"run.db", "report.html", "scores.jsonl"} <= {path.name for path in files}
        assert {mode(path) for path in files} == {0o600}
        for path in files:
            path.chmod(0o640)
        assert {mode(path) for path in write_all()} == {0o640}
    finally:
        os.umask(before)


def test_the_lock_of_a_job_that_was_killed_as_it_started_is_cleared(provider):
    home().mkdir(exist_ok=True)
    (home() / f"journal-{'a' * 32}.lock").touch()
    reread.ask("Who?", context="Ann.", **provider.settings())
    assert not list(home().glob("*.lock"))


def test_a_second_server_cannot_take_the_port_while_the_first_opens_its_model():
    with _bound("127.0.0.1", 0) as first:
        assert os.name == "posix" or not first.getsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR)
        with pytest.raises(InputError, match="Cannot listen"):
            _bound("127.0.0.1", first.getsockname()[1])
