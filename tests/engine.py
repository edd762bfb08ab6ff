"""Fixtures for tests on real llama.cpp. Mark such a test `engine`, and ask for `local_model`:

    @pytest.mark.engine
    def test_answers(local_model):
        run_cli("ask", "notes.txt", "-q", "Who?", "--model", local_model)

The model is downloaded once a machine, and converted again only when the converter changes.

Tests marked `real_model` run on the default model, SmolLM3-3B, and only under `make test-model`.
"""

import hashlib
import os
import shutil
from importlib.metadata import version
from pathlib import Path

import pytest

_CHOSEN_SERVER = os.environ.get("REREAD_LLAMA_SERVER", "")  # Each test's environment is cleared of it.


def pytest_addoption(parser):
    parser.addoption("--real-model", action="store_true", help="Also run the tests that need SmolLM3-3B.")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if not config.getoption("--real-model"):
        items[:] = [item for item in items if not item.get_closest_marker("real_model")]
    # One worker runs all of these, so that engines do not compete for the cores.
    for item in items:
        if item.get_closest_marker("engine") or "converted_model" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.engine)
            item.add_marker(pytest.mark.xdist_group("engine"))


@pytest.fixture(scope="session")
def converted_model(pytestconfig):
    """The path of the small model's GGUF file, which pytest's cache keeps between runs."""
    from reread.models.local.defaults import TINY
    from reread.models.local.hub import Unavailable
    from reread.models.local.sources import locate

    kept = pytestconfig.cache.mkdir("converted-models") / _converter_key()
    for stale in set(kept.parent.iterdir()) - {kept}:
        shutil.rmtree(stale, ignore_errors=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REREAD_HOME", str(kept))
        try:
            return locate(TINY).fetch()
        except Unavailable as error:
            if os.environ.get("CI"):
                raise
            pytest.skip(str(error))


def _converter_key():
    """A hash of all the code that shapes a converted file, so that no test runs on an older one."""
    from reread.models import local

    folder = Path(local.__file__).parent
    code = [(folder / name).read_bytes() for name in ("convert.py", "sources.py", "defaults.py")]
    return hashlib.sha256(repr([code, version("gguf"), version("numpy")]).encode()).hexdigest()[:16]


@pytest.fixture
def local_model(converted_model, isolated_environment, monkeypatch):
    """The `local:` name of the small model, already converted in this test's REREAD_HOME."""
    from reread.models.local.defaults import TINY

    monkeypatch.setenv("REREAD_LLAMA_SERVER", "bundled")
    return _linked(TINY, converted_model)


@pytest.fixture(scope="session")
def real_model_file():
    """The default model's file. It is kept where `make demo` keeps it, so that it is fetched only once."""
    from reread.models.local.defaults import DEFAULT
    from reread.models.local.sources import locate

    return locate(DEFAULT).fetch()


@pytest.fixture
def real_model(real_model_file, isolated_environment, monkeypatch):
    """The `local:` name of the default model, already fetched in this test's REREAD_HOME."""
    from reread.models.local.defaults import DEFAULT

    monkeypatch.setenv("REREAD_LLAMA_SERVER", _CHOSEN_SERVER)
    return _linked(DEFAULT, real_model_file)


def _linked(repo, path):
    from reread.models.local.sources import converted_path

    converted_path(repo).parent.mkdir(parents=True, exist_ok=True)
    converted_path(repo).symlink_to(path)
    return f"local:{repo}"
