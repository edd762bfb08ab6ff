import os
import signal

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.profiles", "tests.engine", "tests.provider.fixture"]

settings.register_profile(
    "seeded", derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Without cached bytecode, every process that a test starts would compile reread again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# A background job ignores SIGINT, and the commands that tests interrupt must not inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch):
    """No test sees the developer's keys, settings or stored state."""
    for name in list(os.environ):
        if name.startswith("REREAD_") or name.endswith("_API_KEY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("REREAD_HOME", str(tmp_path / "reread-home"))
    monkeypatch.setenv("REREAD_RERANKER", "none")  # It would be downloaded.
