"""The checks as the library, the command, MCP and the proxy give them."""

import csv
import io
import json
import sys

import pytest

import reread
from reread.cli.answers import show_text
from tests.helpers import run_cli
from tests.server.mcp.clients import in_process
from tests.server.serving import listening

pytestmark = pytest.mark.usefixtures("profiles")
LEASE = "The flat is let to Ann.\n\nThe rent is $1,200 a month.\n"
SLIP = "The rent is $1,200 a month, so 12 × $1,200 = $14,000."
CHAT = [{"role": "user", "content": f"{LEASE}\nWhat is the rent?"}]


@pytest.fixture
def lease(tmp_path):
    (tmp_path / "lease.txt").write_text(LEASE)
    return tmp_path / "lease.txt"


def test_without_cite_the_answer_is_checked_and_printed_as_it_is(provider, lease):
    provider.script = SLIP
    command = ["ask", lease, "-q", "Rent?", "--traces", "1", *provider.flags()]
    done = run_cli(*command)
    assert (done.returncode, done.stdout) == (0, f"{SLIP}\n")
    assert "warning: “$14,000” is wrong: the calculation gives 14,400." in done.stderr
    assert not any("[#" in request.text for request in provider.requests)
    shown = json.loads(run_cli(*command, "--json").stdout)
    assert [LEASE[each["start"] : each["end"]] for each in shown["citations"]] == [
        "The rent is $1,200 a month."
    ]
    assert [(each["text"], each["status"], each["sources"]) for each in shown["checks"]] == [
        ("$1,200", "found", [1]),
        ("$1,200", "found", [1]),
        ("$14,000", "wrong", [1]),
    ]


@pytest.mark.parametrize("streamed", [False, True])
def test_a_terminal_gets_the_failed_checks_highlighted(provider, capsys, monkeypatch, streamed):
    provider.script = SLIP
    result = reread.ask("Rent?", context=LEASE, **provider.settings())
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.delenv("NO_COLOR", raising=False)
    show_text([reread.Row(None, "Rent?", result)], listed=False, streamed=streamed)
    assert SLIP.replace("$14,000", "\x1b[1;4;31m$14,000\x1b[0m") in capsys.readouterr().out


@pytest.mark.parametrize("strategy", ["first-pass", "sweep"])
def test_the_models_own_earlier_turn_is_never_a_source(provider, strategy):
    provider.script = lambda request, sample: (
        '{"passages": [1, 2]}' if '"passages": [' in request.text else "The rent is $950 a month [#2]."
    )
    messages = [
        {"role": "user", "content": "The flat is let to Ann."},
        {"role": "assistant", "content": "The rent is $950 a month."},
        {"role": "user", "content": "What is the rent?"},
    ]
    result = reread.complete(messages, strategy=strategy, **provider.settings())
    assert not result.citations and [each.status for each in result.checks] == ["unsupported"]


def test_a_conversation_with_nothing_to_compare_with_raises_no_alarm(provider):
    provider.script = "It is 384,400 km away."
    result = reread.complete([{"role": "user", "content": "How far is the moon?"}], **provider.settings())
    assert (result.checks, result.warnings) == ([], [])


@pytest.mark.parametrize(
    "reply",
    [
        '```bash\nls [#1]\n```\n```json\n{"rent": 1200}\n```',
        '```shell-session\n$ ls\n```\n{"rent": 1200}',
        '```json\n{"example": true}\n```\nSo:\n```\n{"rent": 1200}\n```',
    ],
)
def test_json_is_read_beside_an_unrelated_fence(provider, reply):
    provider.script, schema = reply, {"type": "object", "required": ["rent"]}
    result = reread.ask("Rent?", context=LEASE, schema=schema, strategy="first-pass", **provider.settings())
    assert (result.output, result.fields["rent"].status, provider.count) == ({"rent": 1200}, "found", 1)


def table(done):
    return list(csv.DictReader(io.StringIO(done.stdout.removeprefix("\ufeff"))))


def test_each_field_has_its_status_and_sources_in_the_csv(provider, lease):
    fields = {"tenant": {"type": "string"}, "rent": {"type": "number"}}
    (schema := lease.with_name("s.json")).write_text(json.dumps({"type": "object", "properties": fields}))
    provider.script = '{"tenant": "Ann", "rent": 1300, "cited_passages": [1, 2]}'
    (row,) = table(
        run_cli("ask", lease, "--each", "-q", "Terms?", "--schema", schema, "--csv", *provider.flags())
    )
    assert (row["tenant.status"], row["tenant.sources"]) == ("found", "[1] line 1: The flat is let to Ann.")
    assert row["rent.status"] == "unsupported"


def test_several_questions_can_be_columns(provider, lease):
    lease.with_name("shop.txt").write_text("The shop is let to Bo.\n\nThe rent is $900 a month.\n")
    provider.script = lambda request, sample: "$1,200 [#2]" if "Rent?" in request.text else "Someone [#1]"
    files = [lease, lease.with_name("shop.txt")]
    flat, shop = table(
        run_cli("ask", *files, "--each", "--columns", "--csv", "-q", "Who?", "-q", "Rent?", *provider.flags())
    )
    assert list(flat)[:6] == ["file", "Who?", "Who?.sources", "Rent?", "Rent?.status", "Rent?.sources"]
    assert (flat["Rent?"], flat["Rent?.status"], shop["Rent?.status"]) == (
        "$1,200 [1]",
        "found",
        "unsupported",
    )
    assert run_cli("ask", lease, "--columns", "-q", "Who?", *provider.flags()).returncode == 2


async def test_mcp_returns_the_checks(provider, lease):
    provider.script = SLIP
    async with in_process(provider, lease.parent) as client:
        reply = await client.call_tool("ask", {"paths": [str(lease)], "question": "Rent?"})
    assert [each["status"] for each in reply.structured_content["checks"]] == ["wrong", "found", "found"]
    assert "14,400" in reply.content[0].text


def test_the_proxy_gives_the_checks_in_its_own_field_and_leaves_the_reply_alone(provider):
    provider.script = SLIP
    with listening(reread.Proxy(**provider.settings())) as proxy:
        reread_reply, passed = proxy.ask(CHAT, model="any@trace-as-state"), proxy.ask(CHAT)
    assert reread_reply["choices"][0]["message"]["content"] == SLIP
    assert reread_reply["reread"]["checks"][-1]["status"] == "wrong" and reread_reply["reread"]["citations"]
    assert passed["reread"]["route"] == "pass-through" and "checks" not in passed["reread"]
