"""`reread serve` and its configuration file."""

import signal
import subprocess
from contextlib import contextmanager

import httpx2
import pytest

import reread
from tests.helpers import REREAD, run_cli
from tests.provider import Gate, Turn
from tests.server.serving import LONG, SHORT, TOOLS, Client, eventually, message_of


@contextmanager
def command(*flags):
    with subprocess.Popen(
        [*REREAD, "serve", "--port", "0", *flags], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            line = next(line for line in process.stderr if line.startswith(("Serving at", "error")))
            assert line.startswith("Serving at http://127.0.0.1:"), line
            client = Client(line.split()[-1].removesuffix("/v1"))
            with client.http:
                yield client, process
        finally:
            process.kill()


def test_sigterm_drains(provider, monkeypatch):
    monkeypatch.setenv("REREAD_CLIENT_KEYS", "one, two")
    gate = Gate()
    provider.queue(Turn("abc", piece=1, gate=gate, gate_at=1))
    with command(*provider.flags()) as (client, process):
        assert client.post().status_code == 401
        client.http.headers["authorization"] = "Bearer two"

        def refuses():
            try:
                client.http.get("/health")
            except httpx2.TransportError:
                return True

        with client.stream() as response:
            process.terminate()
            eventually(refuses)
            gate.open()
            assert response.read().endswith(b"data: [DONE]\n\n")
        assert process.wait(60) == 0
        assert "200 compatible:scripted pass-through" in process.stderr.read()


def test_a_second_ctrl_c_does_not_wait(provider):
    provider.queue(Turn("abc", piece=1, gate=Gate(), gate_at=1))
    with command(*provider.flags()) as (client, process), client.stream():
        process.send_signal(signal.SIGINT)
        assert any("CTRL+C to force" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130 and "Traceback" not in process.stderr.read()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--host", "0.0.0.0"], "--api-key"),
        (["--api-key", ""], "not empty"),
        (["--keep-alive", "0"], "--keep-alive must be above zero"),
        (["--traces", "3", "--max-traces", "2"], "--traces (3) cannot exceed --max-traces"),
        (["--port", "PROVIDER"], "Choose another --host or port"),
        (["--port", "0", "--max-cost", "1"], "--price"),
        (["--port", "0", "--store", "postgres://x"], "The store must be"),
    ],
)
def test_bad_flags_are_refused_at_the_start(provider, flags, words):
    result = run_cli(
        "serve", *provider.flags(), *(provider.port if f == "PROVIDER" else f for f in flags), timeout=60
    )
    assert result.returncode == 2 and words in result.stderr and "Traceback" not in result.stderr


def test_a_file_names_several_models(serve, provider, tmp_path, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", "other-key")
    (tmp_path / "wording.toml").write_text('trace_preamble = "My own preamble."')
    (tmp_path / "models.toml").write_text(f"""
        [models.careful]
        model = "{provider.model("zai")}"
        base_url = "{provider.url("zai")}"
        api_key_env = "OTHER_KEY"
        prompts = "wording.toml"
        [models.'odd"name@1']
        model = "{provider.model()}"
        base_url = ["{provider.url()}"]
        strategy = "re2"
    """)
    proxy = serve(config=tmp_path / "models.toml", traces=2)
    assert [model.id for model in proxy.sdk().models.list()] == ["careful", 'odd"name@1']
    assert proxy.sdk().models.retrieve("careful").max_model_len == 1_048_576
    assert proxy.ask(LONG, model="careful")["reread"]["traces"] == 2
    assert provider.requests[-1].text.startswith("My own preamble.")
    assert provider.requests[-1].headers["authorization"] == "Bearer other-key"
    assert proxy.ask(LONG, model='odd"name@1')["reread"]["strategy"] == "re2"
    assert proxy.ask(LONG, model='odd"name@1@off')["reread"]["route"] == "pass-through"
    assert proxy.post(model="other").json()["error"]["code"] == "model_not_found"
    assert proxy.metric("reread_requests_total", model='odd"name@1') == 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "must hold only"),
        ("port = 1\n[models.a]\nmodel = 'zai:x'", "must hold only"),
        ("[models.glm-5.2]\nmodel = 'zai:x'", "in quotes"),
        ("[models.a]\nmodel = 5", "text in quotes"),
        ("[models.a]\nmodel = 'zai:x'\ntrace = 5", r"models\.a.*no setting named 'trace'"),
        ("[models.a]\nmodel = 'zai:x'\ncarry = 'all'", "auto, episode"),
        ("[models.a]\nmodel = 'zai:x'\napi_key_env = 'UNSET_KEY'", "is not set"),
        ("[models.a]\nmodel = 'zai:x'\ntraces = 5\nmax_traces = 2", "cannot exceed"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, words):
    (tmp_path / "models.toml").write_text(text)
    with pytest.raises(reread.InputError, match=words):
        reread.Proxy(config=tmp_path / "models.toml")


def test_one_models_key_cannot_be_a_default_for_several(tmp_path):
    with pytest.raises(reread.InputError, match="`api_key` belongs"):
        reread.Proxy(config=tmp_path / "models.toml", api_key="k")


@pytest.mark.engine
def test_the_sdk_works_against_real_llama_cpp(local_model):
    flags = ["--model", local_model, "--window", "2048", "--max-output", "24", "--traces", "2"]
    with command(*flags, "--min-tokens", "150") as (client, _):
        completions, asked = client.sdk().chat.completions, {"model": "any", "temperature": 0}
        plain = completions.create(messages=SHORT, logprobs=True, max_completion_tokens=8, **asked)
        assert 0 < len(plain.choices[0].logprobs.content) <= plain.usage.completion_tokens <= 8
        chunks = completions.create(messages=SHORT, stream=True, max_tokens=8, **asked)
        pieces = [chunk.choices[0].delta.content or "" for chunk in chunks]
        assert len(pieces) > 2 and "".join(pieces) == plain.choices[0].message.content

        call = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
        result = {"role": "tool", "tool_call_id": "c1", "content": "A lighthouse."}
        history = [*SHORT, {"role": "assistant", "content": None, "tool_calls": [call]}, result]
        assert completions.create(messages=history, tools=TOOLS, **asked).usage.completion_tokens

        story = "Mara keeps the light. " + "A ship passed in the night. " * 25 + "\n\nWho keeps the light?"
        reply = client.ask([{"role": "user", "content": story}])
        assert reply["reread"]["traces"] == 2 and message_of(reply)["content"]
