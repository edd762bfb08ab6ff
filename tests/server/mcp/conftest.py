import pytest

from tests.server.mcp.clients import LEASE, citing


@pytest.fixture
def root(tmp_path, provider, profiles):
    """A folder with one lease in it. The provider cites the lease's second line."""
    provider.script = citing
    (folder := tmp_path.resolve() / "root").mkdir()
    (folder / "lease.txt").write_text(LEASE)
    return folder
