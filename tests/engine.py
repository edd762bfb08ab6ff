"""Fixtures for tests on real llama.cpp. Mark such a test `engine`, and ask for `local_model`:

    @pytest.mark.engine
    def test_answers(local_model):
        run_cli("ask", "notes.txt", "-q", "Who?", "--model", local_model)

The model is downloaded to the hub's cache once a machine, and converted once a session.
"""

import os
from pathlib import Path

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker runs all of these, so that the model is converted once and engines do not compete."""
    for item in items:
        if item.get_closest_marker("engine"):
            item.add_marker(pytest.mark.xdist_group("engine"))


@pytest.fixture(scope="session")
def converted_model(tmp_path_factory):
    """The path of the small model's GGUF file."""
    from reread.models.local.hub import Unavailable
    from reread.models.local.sources import FALLBACK, locate

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REREAD_HOME", str(tmp_path_factory.mktemp("engine")))
        try:
            return locate(FALLBACK).fetch()
        except Unavailable as error:
            if os.environ.get("CI"):
                raise
            pytest.skip(str(error))


@pytest.fixture
def local_model(converted_model, isolated_environment):
    """The `local:` name of the small model, already converted in this test's REREAD_HOME."""
    from reread.models.local.sources import FALLBACK

    link = Path(os.environ["REREAD_HOME"], "models", converted_model.name)
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(converted_model)
    return f"local:{FALLBACK}"
