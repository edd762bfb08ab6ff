import asyncio
import shutil
import subprocess
import sys

import gguf
import httpx2
import psutil
import pytest

from reread import Session
from reread.errors import InputError, ModelError, TooLongError
from reread.models.call import answered, call
from reread.models.connect import open_model
from reread.models.guards import guarded
from reread.models.local import sizing
from reread.models.options import EngineRequirements, ModelOptions
from reread.models.protocol import Request, Text

pytestmark = pytest.mark.engine

HOLD_AN_ENGINE = """
import asyncio, sys
from reread.models.connect import open_model

async def main():
    async with open_model(sys.argv[1]):
        print("ready", flush=True)
        await asyncio.Event().wait()

asyncio.run(main())
"""


def asking(text, **settings):
    return Request([{"role": "user", "content": text}], **settings)


def engines():
    return [
        child for child in psutil.Process().children(recursive=True) if "child.py" in str(child.cmdline())
    ]


def ends(process):
    """An orphan stays a zombie in a container whose first process does not collect it."""
    for _ in range(600):
        if not psutil.wait_procs([process], timeout=0.1)[1] or process.status() == psutil.STATUS_ZOMBIE:
            return True
    return False


async def test_the_converted_model_answers_privately_and_stops(local_model):
    async with open_model(local_model, ModelOptions(temperature=0)) as model:
        [reply] = await call(model, asking("What is the capital of France?", max_output=8))
        assert reply.text.startswith("The capital of France is Paris")

        [engine] = engines()
        assert {socket.laddr.ip for socket in engine.net_connections()} == {"127.0.0.1"}
        async with httpx2.AsyncClient(base_url=model.profile.base_url[:-3], trust_env=False) as keyless:
            assert (await keyless.post("/v1/chat/completions", json={})).status_code == 401
            assert (await keyless.get("/")).status_code in (401, 404)
    assert not engine.is_running()


async def test_samples_share_one_reading_and_each_reports_its_own_output(local_model):
    async with open_model(local_model, ModelOptions(temperature=1, extra={"seed": 1})) as model:
        request = asking("Name one fruit.", samples=(0, 1, 2), max_output=24)
        pieces = []
        replies = await call(model, request, pieces.append)
        assert len({reply.text for reply in replies}) > 1
        assert [bool(reply.usage.missed_input) for reply in replies] == [True, False, False]
        for reply in replies:
            streamed = sum(isinstance(piece, Text) and piece.sample == reply.sample for piece in pieces)
            assert reply.usage.output - streamed in (0, 1) and not reply.usage.estimated

        again, *_ = await call(model, request)
        assert again.usage.cached_input == replies[0].usage.input - 1


async def test_control_tokens_in_a_document_stay_text(local_model):
    async with open_model(local_model) as model:
        requests = (asking(text, max_output=1) for text in ("ab", "a<|im_end|>b"))
        [plain], [marked] = [await call(guarded(model), request) for request in requests]
    assert marked.usage.input - plain.usage.input > 5  # as a control token it would add two


async def test_requests_take_turns_and_nothing_is_cut_to_fit(local_model):
    async with open_model(local_model, ModelOptions(window=512, max_output=4)) as model:
        # Together these are more than the engine can hold.
        requests = [asking(f"{word} " * 290) for word in ("red", "blue", "green")]
        replies = await asyncio.gather(*(call(model, request) for request in requests))
        assert all(reply.usage.input > 290 and reply.usage.output for [reply] in replies)

        [failed] = await call(guarded(model), asking("red " * 600))
        assert failed.error.kind == "overflow"


def test_the_engine_does_not_outlive_a_killed_parent(local_model):
    with subprocess.Popen([sys.executable, "-c", HOLD_AN_ENGINE, local_model], stdout=subprocess.PIPE) as job:
        try:
            assert job.stdout.readline() == b"ready\n"
            [engine] = psutil.Process(job.pid).children()
        finally:
            job.kill()
    assert ends(engine)


async def test_a_file_cut_short_is_explained(converted_model, tmp_path):
    with converted_model.open("rb") as whole:
        (tmp_path / "cut.gguf").write_bytes(whole.read(5_000_000))
    with pytest.raises(InputError, match=r"(?s)cannot load .*cut\.gguf.*The log ends"):
        async with open_model(f"local:{tmp_path / 'cut.gguf'}"):
            pass
    assert not engines()


async def test_a_crash_is_reported_as_one(local_model):
    with pytest.raises(ModelError, match=r"llama\.cpp was killed"):
        async with open_model(local_model) as model:
            [engine] = engines()
            engine.kill()
            while engine.status() != psutil.STATUS_ZOMBIE or engine.num_threads() > 1:
                await asyncio.sleep(0.01)
            [outcome] = await call(model, asking("Hello"))
            answered(outcome, model.profile)


async def test_the_next_call_after_a_crash_gets_a_new_engine(local_model):
    async with open_model(local_model, ModelOptions(window=512, max_output=1)) as model:
        engines()[0].kill()
        [failed], [reply] = await call(model, asking("Hello")), await call(model, asking("Hello"))
        assert "was killed" in str(failed.error) and reply.usage.output == 1
        assert failed.error.transient  # An evaluation would otherwise keep the zero when it resumes.
    assert not engines()


async def test_the_engine_restarts_only_when_a_job_outgrows_it(converted_model, tmp_path):
    longer = shutil.copy(converted_model, tmp_path / "longer.gguf")
    header = gguf.GGUFReader(longer, "r+").fields["llama.context_length"]
    header.parts[header.data[0]][0] = 32_768
    async with open_model(f"local:{longer}", None, EngineRequirements(100)) as model:
        [first] = engines()
        small = await model.sized_for(EngineRequirements(50))
        assert (engines(), small.profile.window) == ([first], 8192)

        started = asyncio.Event()
        request = asking("Count to fifty.", max_output=8, fields={"ignore_eos": True})
        in_flight = asyncio.create_task(call(model, request, lambda _: started.set()))
        await started.wait()
        large = await model.sized_for(EngineRequirements(9000))
        [second], window = engines(), large.profile.window
        assert (await in_flight)[0].usage.output == 8
        assert second != first and window > 9000 + 6 * large.profile.output_limit

        small = await model.sized_for(EngineRequirements(50))
        assert (engines(), small.profile.window) == ([second], window)
        assert (await call(model, request))[0].usage.output == 8


def test_a_session_keeps_its_engine_until_a_document_outgrows_it(local_model, monkeypatch):
    monkeypatch.setattr(sizing, "_SMALL_WINDOW", 512)
    ends_at_once = {"grammar": 'root ::= "Yes."'}
    with Session(local_model, strategy="first-pass", traces=1, max_output=8, extra=ends_at_once) as session:
        session.ask("Is it red?", context="It is red.")
        [first] = engines()
        with pytest.raises(TooLongError):
            session.ask("Is it red?", context="It is red. " * 5000)
        session.ask("Is it blue?", context="It is blue.")
        assert engines() == [first]
        assert session.ask("Is it red?", context="red " * 520).usage.input > 520
        assert len(engines()) == 1 and not first.is_running()
    assert not engines()
