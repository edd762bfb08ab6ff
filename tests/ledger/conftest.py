from dataclasses import replace

import pytest

from reread import Ledger
from reread.documents import read_documents
from reread.ledger.tracking.job import track
from reread.ledger.tracking.plan import TrackOptions
from reread.models.connect import open_model
from reread.models.guards import guarded
from reread.models.options import ModelOptions
from reread.models.protocol import WithProfile
from reread.models.run import Run
from tests.ledger.extractor import extractor, section


@pytest.fixture
def ledger(tmp_path):
    with Ledger(tmp_path / "track.db") as opened:
        yield opened


@pytest.fixture
def run(provider, ledger, tmp_path, monkeypatch):
    """Writes the files given, and tracks them. `run.requests` and `run.warnings` are that run's own."""
    monkeypatch.chdir(tmp_path)
    provider.script = extractor()

    async def run(files, family="compatible", budget=None, options=None, slow=False, **tracking):
        files = {"a.txt": files} if isinstance(files, str) else files
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        settings, first = provider.settings(family), provider.count
        async with open_model(settings.pop("model"), ModelOptions.of(settings | (options or {}))) as bare:
            model, documents = guarded(bare, budget=budget), read_documents([*files], print)
            model = WithProfile(model, replace(model.profile, slow=slow))
            result = await track(model, documents, ledger, TrackOptions(**tracking), Run())
        run.warnings = result.warnings
        run.requests = provider.requests[first:]
        run.read = "".join(section(request, "passage") for request in run.requests)
        assert ledger.verify() == []
        return result

    return run
