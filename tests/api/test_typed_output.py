"""`output_type` and `schema`."""

import json

import pydantic
import pytest

import reread
from tests.helpers import run_cli
from tests.provider import Turn

SCHEMA = {"type": "object", "properties": {"names": {"type": "array"}}, "required": ["names"]}
VALID = '{"names": ["Ann"]}'


class Parties(pydantic.BaseModel):
    names: list[str]


def ask(provider, family="vllm", **arguments):
    return reread.ask("Who?", context="the lease", traces=1, **provider.settings(family), **arguments)


def test_only_the_last_pass_is_constrained(provider):
    provider.queue("prose", VALID)
    assert ask(provider, output_type=Parties).output == Parties(names=["Ann"])
    first, last = provider.requests
    assert "response_format" not in first.body and "JSON" not in first.text
    assert last.body["response_format"]["json_schema"]["schema"]["required"] == ["names"]
    assert '"names"' in last.text.partition("Who?")[2]


def test_a_provider_without_schemas_is_asked_in_the_prompt(provider):
    provider.queue("prose", f"Here it is:\n```json\n{VALID}\n```")
    assert ask(provider, "compatible", schema=SCHEMA).output == {"names": ["Ann"]}
    assert provider.count == 2 and "response_format" not in provider.requests[-1].body


@pytest.mark.parametrize("invalid", ['{"name": "Ann"}', "Ann", '{"names": NaN}'])
@pytest.mark.parametrize("arguments", [{"output_type": Parties}, {"schema": SCHEMA}])
def test_an_invalid_value_gets_one_repair_without_the_document(provider, invalid, arguments):
    provider.queue("prose", invalid, VALID)
    result = ask(provider, **arguments)
    assert result.answer == VALID and [call.stage for call in result.calls][-1] == "repair"
    assert invalid in provider.requests[-1].text and "the lease" not in provider.requests[-1].text


def test_a_failed_repair_keeps_the_text_and_a_second_try_rereads(provider):
    provider.queue("prose", "Ann and Bo", "still prose", VALID)
    with pytest.raises(reread.ModelError, match="Ann and Bo") as raised:
        ask(provider, output_type=Parties)
    assert (raised.value.kind, raised.value.text, provider.count) == ("invalid_output", "Ann and Bo", 3)
    assert ask(provider, output_type=Parties).output.names == ["Ann"] and provider.count == 4


def test_votes_and_conversations_are_typed_too(provider):
    provider.script = Turn(VALID)
    assert ask(provider, strategy="majority", output_type=Parties).output.names == ["Ann"]
    messages = [{"role": "user", "content": "Who?"}]
    assert reread.complete(messages, schema=SCHEMA, **provider.settings()).output == {"names": ["Ann"]}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"schema": {"type": "strin"}}, "not a valid JSON Schema"),
        ({"schema": {"$ref": "other.json"}}, "other.json"),
        ({"schema": "nowhere.json"}, "nowhere.json"),
        ({"output_type": SCHEMA}, "as `schema`"),
        ({"output_type": type("Opaque", (), {})}, "pydantic model"),
        ({"output_type": Parties, "schema": SCHEMA}, "not both"),
    ],
)
def test_a_bad_schema_is_refused_before_any_call(provider, arguments, cause):
    with pytest.raises(reread.InputError, match=cause):
        ask(provider, **arguments)
    assert provider.count == 0


def test_the_command_takes_a_schema_file(provider, tmp_path):
    (tmp_path / "s.json").write_text(json.dumps(SCHEMA), encoding="utf-16")
    provider.script = Turn(VALID, reasoning="r")
    done = run_cli(
        "ask", "-q", "Who?", "--schema", tmp_path / "s.json", "--json", *provider.flags(), stdin="x"
    )
    assert json.loads(done.stdout)["output"] == {"names": ["Ann"]}
