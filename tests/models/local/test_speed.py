from dataclasses import replace

import pytest

from reread.models.call import call
from reread.models.connect import open_model, preview_model
from reread.models.local import machine
from reread.models.local.defaults import DEFAULT, DEFAULT_SHAPE
from reread.models.local.speed import SpeedRecord
from reread.models.profile import Speed
from reread.models.protocol import Request
from reread.support.files import home

TIMINGS = {
    "cache_n": 20,
    "prompt_n": 900,
    "prompt_per_second": 31.0,
    "predicted_n": 50,
    "predicted_per_second": 9.0,
}


@pytest.fixture
def record(hub, monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 2)
    return SpeedRecord(DEFAULT, DEFAULT_SHAPE)


def test_a_preview_has_an_estimate_and_then_the_speed_last_seen(record, hub):
    assert preview_model("local:").speed == Speed(18, 7, measured=False)
    record.save(TIMINGS | {"prompt_per_second": 5.0}, samples=1)
    record.save(TIMINGS, samples=1)
    assert preview_model("local:").speed == Speed(31, 9, measured=True)
    assert preview_model("deepseek:deepseek-v4-pro").speed is None
    assert not hub.requests


def test_the_estimate_follows_the_size_and_the_cores(record, monkeypatch):
    record.save(TIMINGS, samples=1)
    heavy = replace(DEFAULT_SHAPE, weight_bytes=2 * DEFAULT_SHAPE.weight_bytes)
    assert SpeedRecord("a/b", heavy).speed() == Speed(9, 3.5, measured=False)
    monkeypatch.setattr(machine, "cores", lambda: 8)
    assert SpeedRecord(DEFAULT, DEFAULT_SHAPE).speed() == Speed(72, 14, measured=False)


@pytest.mark.parametrize(
    ("changes", "samples", "expected"),
    [
        ({"prompt_n": 30}, 1, (18, 9)),
        ({"cache_n": 5000}, 1, (18, 9)),
        ({"prompt_per_second": None}, 1, (18, 9)),
        ({"predicted_n": 2}, 1, (31, 7)),
        ({}, 3, (31, 7)),
    ],
)
def test_tiny_cached_or_shared_work_is_not_a_measure(record, changes, samples, expected):
    record.save(TIMINGS | changes, samples)
    assert record.speed() == Speed(*expected, measured=False)


@pytest.mark.parametrize("damage", [b"", b"\xff{", b"[1]", b"7", b'{"prompt": 0, "output": "fast"}'])
def test_a_damaged_file_is_replaced(record, damage):
    record.save(TIMINGS, samples=1)
    next(home().rglob("*.speed")).write_bytes(damage)
    assert record.speed() == Speed(18, 7, measured=False)
    record.save(TIMINGS, samples=1)
    assert record.speed().measured


@pytest.mark.engine
async def test_a_real_call_gives_the_next_preview_its_speed(local_model):
    estimate = preview_model(local_model).speed
    async with open_model(local_model) as model:
        messages = [{"role": "user", "content": "Go on: " + "one two three four " * 50}]
        await call(model, Request(messages, max_output=12, fields={"ignore_eos": True}))
    seen = preview_model(local_model).speed
    assert seen.measured and not estimate.measured
    assert seen.prompt != estimate.prompt and seen.output != estimate.output


@pytest.mark.parametrize(("model", "rereads"), [("local:", False), ("deepseek:deepseek-v4-pro", True)])
def test_the_default_local_model_reads_once(hub, model, rereads):
    assert preview_model(model).rereads is rereads
