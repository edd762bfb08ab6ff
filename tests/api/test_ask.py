import cProfile
import pstats
import subprocess
import sys
import tracemalloc

import pytest

import reread
from reread.asking.arguments import AskArguments
from reread.asking.keywords import AskKeywords
from reread.settings import Settings
from reread.support.options import options_of


async def test_it_can_be_awaited_and_also_blocks_inside_a_running_loop(provider):
    awaited = await reread.ask_async("Who?", context="text", **provider.settings())
    assert (
        reread.ask("Who?", context="text", **provider.settings()).answer
        == awaited.answer
        == "The answer is 42."
    )
    assert awaited.cost_usd is None and awaited.usage.output > 0


def test_users_can_bring_their_own_model():
    class Echo:
        async def stream(self, request):
            yield reread.Reasoning("thinking")
            yield reread.Reply(request.messages[-1]["content"][-4:], reasoning="thinking")

    result = reread.ask("Who?", context="text", model=Echo(), traces=3)
    assert (result.answer, result.traces) == ("Who?", ["thinking"] * 3) and result.usage.estimated


def test_an_open_binary_file_is_read_and_anything_else_is_refused(provider, tmp_path):
    (path := tmp_path / "note.txt").write_text("Zoë holds the key.", "utf-8")
    with path.open("rb") as file:
        reread.ask("Who?", files=[file], strategy="first-pass", **provider.settings())
    assert "Zoë holds the key." in provider.requests[0].text
    with pytest.raises(reread.InputError, match="files"):
        reread.ask("Who?", files=[3.5], **provider.settings())


async def test_more_questions_add_linear_work_and_no_copy_of_the_document():
    class Instant:
        async def stream(self, request):
            yield reread.Reply("Ann", reasoning="thinking")

    async def calls_and_peak(count):
        """Both are counts, so a busy machine does not change them."""
        questions = [f"Is it {number}?" for number in range(count)]
        tracemalloc.start()
        try:
            with cProfile.Profile() as profile:
                await reread.ask_async(questions, context=document, model=Instant(), traces=1)
            return pstats.Stats(profile).total_calls, tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    document = "The ship sailed at dawn. " * 2000
    await calls_and_peak(1)  # This pays for the imports.
    (few_calls, few_peak), (many_calls, many_peak) = await calls_and_peak(35), await calls_and_peak(70)
    assert many_calls < 2.1 * few_calls
    assert many_peak - few_peak < 10 * len(document)


def test_a_context_of_several_megabytes_arrives_whole(provider):
    context = "".join(f"{number} naïve\n" for number in range(400_000))
    reread.ask("Who?", context=context, strategy="first-pass", **provider.settings())
    assert provider.requests[0].text == f"{context}\n\nWho?"


def test_special_token_text_is_sent_whole(provider):
    reread.ask("Who?", context="Rows end with <|endoftext|> here. \ud800", **provider.settings())
    assert "Rows end with <|endoftext|> here." in provider.requests[-1].text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"question": " "}, "question is empty"),
        ({"context": " "}, "nothing to read"),
        ({"context": b"text"}, "must be text"),
        ({"files": "nowhere.txt"}, "nowhere.txt"),
        ({"traces": 0}, "traces"),
        ({"trace": 3}, "no setting named 'trace'"),
        ({"strategy": "trace-as-stat"}, "Did you mean trace-as-state"),
        ({"strategy": "oracle"}, "reread eval"),
        ({"strategy": "re2", "rounds": 2}, "no use for `rounds`"),
        ({"agree": 6}, "cannot exceed"),
        ({"max_cost": float("nan")}, "max_cost"),
        ({"prompts": {"trace_preambel": "x"}}, "trace_preamble"),
        ({"model": "glm-5.2"}, "Did you mean zai:glm-5.2"),
        ({"model": "zai:glm-5.2", "base_url": None, "api_key": None}, "ZAI_API_KEY"),
        ({"model": "moonshot:kimi-k3", "temperature": 0.3}, "temperature"),
        ({"base_url": "localhost:8000"}, "base URL"),
        ({"api_key": "a\nb"}, "no key has"),
        ({"trace_base_url": "http://localhost"}, "needs a trace model"),
    ],
)
def test_bad_input_is_refused_before_any_call(provider, arguments, cause):
    with pytest.raises(reread.InputError, match=cause):
        reread.ask(**{"question": "Who?", "context": "text", **provider.settings(), **arguments})
    assert provider.count == 0


@pytest.mark.parametrize("statement", ["import reread", "import reread.cli.main as m; m.build_app()"])
def test_starting_up_loads_nothing_heavy(statement):
    code = f"{statement}; import sys; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"httpx2", "pydantic", "numpy", "starlette", "asyncio", "rich", "sqlite3"} & set(loaded)


def test_the_list_of_commands_imports_none_of_them():
    code = "import sys, reread.cli.main as m; m.build_app(names_only=True); print(*sys.modules)"
    assert "reread.cli.ask" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_every_public_name_loads():
    assert all(getattr(reread, name) for name in reread.__all__)


@pytest.mark.parametrize("name", ["cite", "fresh", "share_reread", "dedupe", "distil"])
@pytest.mark.parametrize("value", ["no", 0])
def test_a_switch_takes_only_true_or_false(provider, name, value):
    with pytest.raises(reread.InputError, match=f"`{name}` must be true or false"):
        reread.ask("Who?", context="Ann.", **{name: value}, **provider.settings())


def test_the_typed_keywords_are_the_ones_that_ask_takes():
    assert {*AskKeywords.__annotations__} == {*AskArguments.__annotations__, *options_of(Settings)}
