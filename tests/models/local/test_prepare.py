import asyncio
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import gguf
import pytest

from reread.errors import InputError
from reread.models.catalog import resolve_profile
from reread.models.connect import open_model
from reread.models.local import convert, sources
from reread.models.local.defaults import DEFAULT, DEFAULT_BUILD, DEFAULT_FILE, TINY
from reread.models.local.prepare import prepare, preview_local
from reread.models.local.sources import converted_path, locate
from reread.models.options import EngineRequirements, ModelOptions
from tests.models.local.toys import gguf_bytes, llama_repository


def prepared(name="", options=None, **needs):
    requirements = EngineRequirements(**needs)
    model = prepare(resolve_profile(f"local:{name}", options), requirements)
    return model.sized_for(requirements)


def test_a_model_is_sized_by_its_own_header(hub, tmp_path):
    hub.repos["a/Qwen3"] = {"Qwen3-1.7B-Q8_0.gguf": gguf_bytes(tmp_path, 32_768, "<think>")}
    profile, launch = prepared("a/Qwen3", ModelOptions(temperature=1))
    assert (profile.model, profile.window, profile.reasoning) == ("a/Qwen3", 32_768, "raw")
    assert profile.fields["temperature"] == 1
    assert profile.control_tokens == ("<|im_end|>",)
    assert launch.path.endswith("Qwen3-1.7B-Q8_0.gguf")
    assert (launch.template, profile.max_thinking) == ("", None)


def test_the_default_is_the_published_file_with_our_template(hub, tmp_path):
    hub.repos[DEFAULT_BUILD] = {DEFAULT_FILE: gguf_bytes(tmp_path, 65_536, "<think>", "smollm3")}
    for name in ("", DEFAULT, DEFAULT_BUILD, str(tmp_path / "toy.gguf")):
        profile, launch = prepared(name)
        assert (profile.model, profile.reasoning) == (name or DEFAULT, "raw")
        assert (profile.fields["temperature"], Path(launch.template).name) == (0.6, "smollm3.jinja")
    assert not [request for request in hub.requests if DEFAULT in request]


def test_the_default_is_converted_if_the_published_file_is_refused(hub):
    hub.repos[DEFAULT] = llama_repository(model_type="smollm3")
    profile, launch = prepared()
    assert (profile.reasoning, launch.path) == ("raw", str(converted_path(DEFAULT)))
    converted = gguf.GGUFReader(launch.path)
    assert converted.fields["tokenizer.chat_template"].contents() == Path(launch.template).read_text()
    assert converted.tensors[0].tensor_type.name == "Q4_0"

    hub.requests.clear()
    assert (prepared()[1], hub.requests) == (launch, [])


@pytest.mark.parametrize("name", ["a/published", "a/converted"])
def test_a_full_disk_is_found_before_the_download(hub, tmp_path, monkeypatch, name):
    hub.repos = {"a/published": {"m.gguf": gguf_bytes(tmp_path)}, "a/converted": llama_repository()}
    source = locate(name)
    # The safetensors alone would fit, but not together with the file that is made from them.
    free = len(llama_repository()["model.safetensors"]) + 1 if name == "a/converted" else 10
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    hub.requests.clear()
    with pytest.raises(InputError, match=r"needs .* on the disk .* set (HF|REREAD)_HOME"):
        source.fetch()
    assert not [request for request in hub.requests if request.startswith("GET")]


def test_a_download_says_its_size_only_the_first_time(hub, tmp_path, capsys):
    hub.repos["a/b"] = {"m.gguf": gguf_bytes(tmp_path) + bytes(21_000_000)}
    locate("a/b").fetch()
    locate("a/b").fetch()
    assert capsys.readouterr().err.count("Downloading a/b (21 MB)") == 1


def test_the_default_of_several_chat_templates_is_converted(hub):
    templates = [{"name": "tool_use", "template": "{{ tools }}"}, {"name": "default", "template": "{{ m }}"}]
    settings = json.dumps({"chat_template": templates}).encode()
    hub.repos["a/b"] = llama_repository() | {"tokenizer_config.json": settings}
    assert gguf.GGUFReader(locate("a/b").fetch()).fields["tokenizer.chat_template"].contents() == "{{ m }}"


def test_a_killed_conversion_is_not_taken_for_a_model(hub):
    hub.repos["a/b"] = llama_repository()
    partial = converted_path("a/b").with_suffix(".partial")
    partial.parent.mkdir(parents=True)
    partial.write_bytes(b"GGUF")
    assert len(gguf.GGUFReader(locate("a/b").fetch()).tensors) == 1
    assert not partial.exists()


@pytest.mark.parametrize("name", ["", DEFAULT, "some/model"])
def test_no_model_stands_in_for_one_that_cannot_be_downloaded(hub, name):
    hub.repos[TINY] = llama_repository()
    with pytest.raises(InputError, match=f"Cannot download {name or DEFAULT}.*403"):
        prepared(name)
    assert not [request for request in hub.requests if TINY in request]


def test_cached_models_work_with_no_network(hub, tmp_path):
    hub.repos = {TINY: llama_repository(), "a/b": {"sub/m-Q8_0.gguf": gguf_bytes(tmp_path)}}
    names = [TINY, "a/b", "a/b:q8_0", "a/b/sub/m-Q8_0.gguf"]
    online = [prepared(name)[1] for name in names]
    hub.shutdown()
    hub.server_close()
    assert [prepared(name)[1] for name in names] == online
    with pytest.raises(InputError, match="could not be reached"):
        prepared("a/other")


def test_a_document_too_long_is_refused_before_any_download(hub, tmp_path):
    with pytest.raises(InputError, match=r'about 70,000 tokens.*65,536.*`model="deepseek:'):
        prepared(prompt_tokens=70_000)
    assert hub.requests == []

    hub.repos = {TINY: llama_repository(), "a/b": {"m.gguf": gguf_bytes(tmp_path)}}
    for name in (TINY, "a/b"):
        with pytest.raises(InputError, match="`model="):
            prepared(name, prompt_tokens=5000)
    assert not [path for path in tmp_path.glob("hub-cache/**/*") if path.suffix in (".gguf", ".safetensors")]


def test_the_preview_of_the_default_needs_no_network(hub):
    profile = preview_local(resolve_profile("local:"), EngineRequirements(1000))
    assert (profile.name, profile.traces, hub.requests) == (f"local:{DEFAULT}", 2, [])


@pytest.mark.parametrize(
    ("name", "chosen"),
    [("a/b", "m-Q8_0.gguf"), ("a/b:F16", "m-F16-00001-of-00002.gguf"), ("a/b/m-BF16.gguf", "m-BF16.gguf")],
)
def test_choosing_a_file(hub, tmp_path, name, chosen):
    files = ["m-BF16", "m-F16-00001-of-00002", "m-F16-00002-of-00002", "m-Q8_0", "a-mmproj-Q8_0"]
    hub.repos["a/b"] = dict.fromkeys((f"{file}.gguf" for file in files), gguf_bytes(tmp_path))
    path = locate(name).fetch()
    assert path.name == chosen
    assert len(list(path.parent.iterdir())) == (2 if "of" in chosen else 1)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a/b:Q2_K", "Choose a file.*m-Q8_0.gguf"),
        ("a/b/absent.gguf", "status 404"),
        ("a/empty", "has no GGUF file"),
        ("a/gpt", "architecture is gpt2"),
        ("a/scaled", "rotary"),
        ("a/bare", "incomplete"),
        ("a/b--c", "neither a file nor"),
        ("models/absent.gguf", "no model file named"),
        ("qwen", "no model file named"),
        ("x" * 5000, "no model file named"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_names(hub, tmp_path, name, message):
    hub.repos = {
        "a/b": {"m-Q8_0.gguf": gguf_bytes(tmp_path)},
        "a/empty": {"README.md": b"Hello"},
        "a/gpt": llama_repository(model_type="gpt2"),
        "a/scaled": llama_repository(rope_scaling={"factor": 8}),
        "a/bare": {"config.json": b'{"model_type": "llama"}'},
    }
    with pytest.raises(InputError, match=message):
        locate(name)


def test_bad_files(tmp_path):
    whole, path = gguf_bytes(tmp_path), tmp_path / "bad.gguf"
    for content, message in [
        (b"", "not a GGUF file"),
        (b"<html>", "not a GGUF file"),
        (whole[:100], "damaged"),
        (whole[:24] + b"\xff" * 99, "damaged"),
        (gguf_bytes(tmp_path, template=""), "not a chat model"),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            locate(str(path))


def test_conversion_happens_once_and_pairs_the_rotary_rows(hub, monkeypatch):
    hub.repos["a/b"] = llama_repository()
    written, write = [], convert.write_gguf
    monkeypatch.setattr(convert, "write_gguf", lambda *given: written.append(write(*given)))
    fetch = locate("a/b").fetch
    with ThreadPoolExecutor() as pool:
        [path] = set(pool.map(lambda _: fetch(), range(4)))
    [tensor] = gguf.GGUFReader(path).tensors
    assert gguf.dequantize(tensor.data, tensor.tensor_type)[:, 0].round().tolist() == [0, 2, 1, 3, 4, 6, 5, 7]
    assert len(written) == 1

    hub.requests.clear()
    assert (locate("a/b").fetch(), hub.requests) == (path, [])


def test_damaged_weights_leave_no_model(hub):
    files = hub.repos["a/b"] = llama_repository()
    files["model.safetensors"] = files["model.safetensors"][:-10]
    with pytest.raises(InputError, match="damaged"):
        locate("a/b").fetch()
    assert {path.suffix for path in converted_path("a/b").parent.iterdir()} <= {".lock"}


def test_an_unwritable_home_is_explained(hub, tmp_path, monkeypatch):
    hub.repos["a/b"] = llama_repository()
    (tmp_path / "file").touch()
    monkeypatch.setenv("REREAD_HOME", str(tmp_path / "file"))
    with pytest.raises(InputError, match="set REREAD_HOME"):
        locate("a/b").fetch()


def test_an_interrupt_does_not_wait_for_the_download(hub, monkeypatch):
    started, release = threading.Event(), threading.Event()

    def download(*_):
        started.set()
        release.wait()
        return [Path("absent.gguf")]

    async def interrupt():
        task = asyncio.create_task(open_model("local:").__aenter__())
        await asyncio.to_thread(started.wait)
        task.cancel()
        await task

    monkeypatch.setattr(sources.hub, "download", download)
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(interrupt())
    release.set()
