import json
import shlex
import subprocess

import pytest
from pydantic import BaseModel, ConfigDict

import reread
from reread.strategies import STRATEGIES
from tests.documents.samples import pdf, pdf_text
from tests.helpers import REREAD, run_cli
from tests.provider import Gate, Turn
from tests.sweeping import EARLY, LATE, QUESTION, log, reader

pytestmark = pytest.mark.usefixtures("profiles")
RENT = "The rent is $1,200.50 a month."


@pytest.fixture
def lease(tmp_path):
    (tmp_path / "lease.pdf").write_bytes(pdf(pdf_text("Ann lets the flat to Bo."), pdf_text(RENT)))
    return tmp_path / "lease.pdf"


def test_the_answer_is_followed_by_each_place_and_its_words(provider, lease):
    provider.script = "It is $1,200.50 [#2], says Bo [#9]."
    command = ["ask", "lease.pdf", "-q", "Rent?", "--cite", *provider.flags()]
    done = run_cli(*command, cwd=lease.parent)
    assert done.stdout == f"It is $1,200.50 [1], says Bo.\n\n[1] lease.pdf, page 2\n    > {RENT}\n"
    assert "#9 was removed" in done.stderr
    (citation,) = json.loads(run_cli(*command, "--json", cwd=lease.parent).stdout)["citations"]
    place = {"file": "lease.pdf", "page": 2, "line": None, "place": "lease.pdf, page 2"}
    assert citation == {"number": 1, **place, "quote": RENT, "start": 44, "end": 44 + len(RENT)}


@pytest.mark.parametrize(
    "strategy",
    [
        name
        for name, each in STRATEGIES.items()
        if each.sees_context and not (each.eval_only or each.computes)
    ],
)
def test_every_strategy_that_sees_the_text_cites_it_for_each_question(provider, lease, strategy):
    def script(request, sample):
        if '"passages": [numbers]' in request.text:
            return '{"passages": [1, 2]}'
        return "Bo [#1]" if "Tenant?" in request.text else "Much [#2]"

    provider.script = script
    results = reread.ask(
        ["Tenant?", "Rent?"], files=lease, cite=True, strategy=strategy, **provider.settings()
    )
    assert [(each.answer, each.citations[0].page) for each in results] == [("Bo [1]", 1), ("Much [1]", 2)]


def test_a_strategy_that_does_not_see_the_text_cannot_cite_it(provider, lease):
    with pytest.raises(reread.InputError, match="does not see the text"):
        reread.ask("Rent?", files=lease, cite=True, strategy="trace-only", **provider.settings())


def test_a_streamed_answer_has_the_final_numbers(provider, lease):
    provider.script, events = Turn("Much [#2], for Bo [#1].", reasoning="Hm.", piece=2), []
    result = reread.ask("Rent?", files=lease, cite=True, on_event=events.append, **provider.settings())
    streamed = "".join(event.text for event in events if event.kind == "answer")
    assert streamed == result.answer == "Much [1], for Bo [2]."


class Terms(BaseModel):
    model_config = ConfigDict(extra="forbid")
    tenant: str
    rent: float


@pytest.mark.parametrize(
    "reply",
    [
        '{"tenant": "Bo", "rent": 1200.5, "cited_passages": [1, 2]}',
        '```json\n{"cited_passages": ["[#1]", "#2"],\n"tenant": "Bo", "rent": 1200.5}\n```',
    ],
)
def test_typed_output_has_sources_and_its_values_hold_no_markers(provider, lease, reply):
    provider.script = reply
    result = reread.ask("Terms?", files=lease, cite=True, output_type=Terms, **provider.settings())
    assert result.output == Terms(tenant="Bo", rent=1200.5) and "cited_passages" not in result.answer
    assert [each.page for each in result.citations] == [1, 2]
    assert "According to" not in provider.requests[-1].text


def test_typed_output_that_is_no_object_is_cited_in_its_strings(provider, lease):
    provider.script = '["Much [#2]"]'
    result = reread.ask("Terms?", files=lease, cite=True, output_type=list[str], **provider.settings())
    assert (result.output, result.citations[0].quote) == (["Much [1]"], RENT)


@pytest.fixture
def long_log(provider, tmp_path):
    (tmp_path / "run.log").write_text(log(1000))
    provider.script, limits = reader, ["--window", "8000", "--max-output", "500"]
    return ["ask", str(tmp_path / "run.log"), "-q", QUESTION, *limits, *provider.flags("zai")]


def test_a_long_input_is_refused_with_a_sweep_command_that_works(provider, long_log):
    refused = run_cli(*long_log, "--traces", "3", "--dedupe", "--strategy=trace-append")
    assert (refused.returncode, provider.count) == (2, 0)
    done = run_cli(*shlex.split(refused.stderr.splitlines()[-1])[1:])
    assert done.stdout.startswith("Mirela [1][2].") and EARLY in done.stdout and LATE in done.stdout


@pytest.mark.parametrize("stage", ["sweep 1", "reasoning", "sweep 2", "answer"])
def test_a_killed_sweep_resumes_with_no_finished_call_repeated(provider, long_log, stage):
    command = [*long_log, "--strategy", "sweep", "--json"]
    dry_run = json.loads(run_cli(*command, "--dry-run").stdout)
    segments = (dry_run["low"]["calls"] - 2) // 2
    held = {"sweep 1": 1, "reasoning": segments, "sweep 2": segments + 2, "answer": 2 * segments + 1}[stage]
    finished = {"sweep 1": segments - 1, "sweep 2": 2 * segments}.get(stage, held)
    provider.queue(*[reader] * held, Turn("lost", gate=(gate := Gate())))
    # The listener hears of a call's end only after the journal has it.
    script = (
        "import os, reread.cli.progress as p, reread.cli.main as m\n"
        "p.ProgressDisplay.__call__ = lambda _, event: event.kind == 'ended' and os.write(1, b'.')\n"
        "m.main()"
    )
    with subprocess.Popen([REREAD[0], "-c", script, *command], stdout=subprocess.PIPE) as process:
        gate.wait()
        process.stdout.read(finished)
        process.kill()
    resumed = json.loads(run_cli(*command).stdout)
    assert resumed["answer"] == "Mirela [1][2]." and provider.count == dry_run["low"]["calls"] + 1
    assert {"sweeps": 2, "segments": segments, "failed": []}.items() <= resumed["coverage"].items()
