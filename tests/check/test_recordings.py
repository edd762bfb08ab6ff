"""Replay what `reread check --record` saved. To test a user's recording, copy it into `recordings/`."""

import json
import threading
from collections import defaultdict, deque
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from reread.check.model_check import RECORDING_FORMAT, RECORDING_VERSION, Check
from reread.models import catalog
from reread.settings import Settings
from tests.check.test_check import sound
from tests.helpers import run_cli
from tests.provider import STANDARD_KEYS

RECORDINGS = sorted((Path(__file__).parent / "recordings").glob("*.json"))


@contextmanager
def replaying(exchanges):
    """Serve each route's recorded responses in their order, and give the server's address."""
    responses = defaultdict(deque)
    for exchange in exchanges:
        responses[exchange["path"]].append(exchange)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            exchange = responses[self.path].popleft()
            self.send_response_only(exchange["status"])
            self.send_header("content-type", exchange["response_headers"].get("content-type", ""))
            self.end_headers()
            self.wfile.write(exchange["response"].encode())

        do_POST = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


async def assert_replays(path, monkeypatch):
    recording = json.loads(path.read_text())
    assert (recording["format"], recording["version"]) == (RECORDING_FORMAT, RECORDING_VERSION)
    recorded = recording["report"]
    table = recording["profile"] | {"backoff": 0.001, "cache_delay": 0.0}
    monkeypatch.setattr(catalog, "provider_tables", lambda: {recorded["model"].partition(":")[0]: table})
    with replaying(recording["exchanges"]) as address:
        place = {"model": recorded["model"], "base_url": address + recording["base_path"]}
        check = Check(Settings.of(recording["settings"] | place))
        await check.run(lambda text: None)

    def findings(report):
        return report["usage"], [(line["name"], line["status"], line["profile"]) for line in report["checks"]]

    assert findings(check.report()) == findings(recorded)


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
async def test_a_real_servers_recording_gives_its_report_again(path, monkeypatch):
    await assert_replays(path, monkeypatch)


@pytest.mark.parametrize("family", ["compatible", "anthropic", "openai"])
async def test_a_new_recording_gives_its_report_again(provider, tmp_path, monkeypatch, family):
    provider.script = sound
    provider.adjust(message_keys=STANDARD_KEYS)
    done = run_cli("check", *provider.flags(family), "--record", tmp_path)
    assert done.returncode == (family == "compatible"), done.stderr
    await assert_replays(tmp_path / "check.json", monkeypatch)
