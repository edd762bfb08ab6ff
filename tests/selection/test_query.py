"""The strategy `query` on every surface, the choice that leads to it, and the engine's limits."""

import json
from pathlib import Path

import pytest

import reread
from reread.selection.query import engine
from tests.helpers import run_cli
from tests.provider import Turn
from tests.selection.querying import database, places
from tests.server.mcp.clients import in_process, text_of
from tests.server.serving import listening

pytestmark = pytest.mark.usefixtures("profiles")

QUESTION = "What is the total amount in the north?"
SQL = "SELECT sum(amount) FROM sales WHERE region = 'north'"
NAMES = '{"1: x": "path", "2": "user", "3": "status"}'


def sales(rows=12):
    return "id,region,amount\n" + "".join(
        f'{n},{["north", "south"][n % 2]},"$1,000.25"\n' for n in range(rows)
    )


def block(sql):
    return f"Here it is.\n```sql\n{sql};\n```"


def table_in(request):
    return request.text.partition("CREATE TABLE ")[2].split()[0]


@pytest.fixture
def ask(provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sales.csv").write_text(sales())
    provider.script = block(SQL)

    def ask(question=QUESTION, call=reread.ask, **settings):
        return call(question, **{"files": "sales.csv", "strategy": "query", **provider.settings()} | settings)

    return ask


def test_one_call_gives_the_result_the_query_and_the_rows_behind_it(ask, provider):
    result = ask()
    assert result.answer.startswith(
        f"6001.50\n\nComputed by this query from 6 rows, such as [1][2][3][4][5]:\n```sql\n{SQL}\n```"
    )
    assert result.to_json()["query"] == {
        "sql": SQL,
        "columns": ["sum(amount)"],
        "rows": [[6001.5]],
        "unparsed": 0,
    }
    assert [each.line for each in result.citations] == [2, 4, 6, 8, 10]
    assert (result.citations[0].quote, result.citations[0].header) == (
        '0,north,"$1,000.25"',
        "id,region,amount",
    )
    assert (provider.count, result.warnings, result.message["content"]) == (1, [], result.answer)
    assert (
        "CREATE TABLE sales" in provider.requests[0].text and "'north', 'south'" in provider.requests[0].text
    )


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (block("SELECT sum(price) FROM sales"), "price"),
        (block("SELECT sum(region) FROM sales"), "sum(VARCHAR)"),
        (block("SELECT sum(TRY_CAST(region AS INT)) FROM sales"), "TRY_CAST"),
        (block(SQL.replace("north", "Nrth")), "region 'north'"),
        (block(SQL.replace("= 'north'", "NOT IN ('suoth')")), "region 'south'"),
        (block("SELECT count(*) FROM sales WHERE amount > 5000"), "No row"),
        (block(f"{SQL}; {SQL}"), "one SELECT"),
        (block("SELECT 6001.5"), "must read"),
        ("It is about six thousand.", "no query"),
    ],
)
def test_a_fault_goes_back_to_the_model(ask, provider, reply, told):
    provider.queue(reply)
    assert ask().query.rows == [[6001.5]]
    assert provider.count == 2 and told in provider.requests[1].messages[-1]["content"]


def test_a_model_that_keeps_a_misspelt_filter_fails_and_is_asked_afresh(ask, provider):
    provider.queue(*[block(SQL.replace("north", "Nrth"))] * 3)
    with pytest.raises(reread.ModelError, match="no usable query in 3 tries"):
        ask()
    assert (ask().query.rows, provider.count) == ([[6001.5]], 4)


def test_none_is_an_answer_once_the_model_has_seen_the_values(ask, provider):
    provider.script = block("SELECT count(*) FROM sales WHERE region = 'moon'")
    result = ask("How many sales were made on the moon?")
    assert (result.query.rows, provider.count) == ([[0]], 2) and "No region matches 'moon'" in result.answer
    with pytest.raises(reread.ModelError, match="no usable query"):
        ask("How many sales were made?")


def test_a_query_that_is_cut_short_is_not_run(ask, provider):
    provider.queue(Turn("```sql\nSELECT sum(amount) FROM sales", finish="length"))
    with pytest.raises(reread.ModelError, match="output limit"):
        ask()


def test_a_ranking_cites_the_winner_s_rows_and_says_if_it_is_tied(tmp_path):
    db = database(tmp_path, {"t.csv": "who,n\nAda,1\nBo,5\nAda,2\nCy,5\n"})
    most = db.run("SELECT who, count(*) AS rows FROM t GROUP BY who ORDER BY rows DESC LIMIT 1")
    assert (places(most), most.notes) == (["t.csv, line 2", "t.csv, line 4"], [])
    assert "tie" in db.run("WITH u AS (FROM t) SELECT who FROM u ORDER BY n DESC LIMIT 1").notes[0]


def test_the_name_that_was_asked_for_comes_before_its_figure(ask, provider):
    provider.script = block(
        "SELECT region, count(*) AS n FROM sales WHERE id < 3 GROUP BY 1 ORDER BY n DESC LIMIT 1"
    )
    assert ask("Which region sold most?").answer.startswith("north\n\n| region | n |")
    assert ask("Which region sold most, and how often?").answer.startswith("| region | n |")


def test_the_model_is_told_of_words_that_several_values_share(ask, provider):
    Path("sales.csv").write_text(sales() + "12,north (coast),1\n")
    ask()
    assert "several match ILIKE '%north%'" in provider.requests[0].text


def test_the_engine_runs_one_select_on_its_own_tables_and_nothing_else(tmp_path):
    db, other, copy = (
        database(tmp_path, {"sales.csv": sales()}),
        tmp_path / "other.csv",
        tmp_path / "copy.csv",
    )
    other.write_text("a\n1\n")
    refused = [
        'DELETE FROM "sales rows"',
        f"COPY sales TO '{copy}'",
        "LOAD json",
        "SET threads = 2",
        f"{SQL}; {SQL}",
    ]
    switches = (
        "enable_external_access",
        "autoload_known_extensions",
        "autoinstall_known_extensions",
        "lock_configuration",
    )
    settings = f"SELECT {', '.join(f'current_setting({name!r})' for name in switches)}"
    *errors, file, state, total = engine.run_selects(
        db.path, [*refused, f"FROM read_csv('{other}')", settings, SQL]
    )
    assert errors == [{"error": "Only one SELECT statement may run."}] * len(refused) and not copy.exists()
    assert "Permission" in file["error"]
    assert (state["rows"], total["rows"]) == ([["false", "false", "false", "true"]], [["6001.50"]])


@pytest.mark.parametrize(
    ("limit", "value", "sql", "told"),
    [
        (
            "SECONDS",
            0.5,
            "SELECT sum(hash(a.range + b.range)) FROM range(1000000) a, range(1000000) b",
            "time",
        ),
        ("MEMORY_BYTES", 150_000_000, "SELECT md5(repeat(region, 30000000)) FROM sales LIMIT 2", "memory"),
    ],
)
def test_a_query_ends_at_the_limits(tmp_path, monkeypatch, limit, value, sql, told):
    db = database(tmp_path, {"sales.csv": sales()})
    monkeypatch.setattr(engine, limit, value)
    assert told in engine.run_selects(db.path, [sql])[0]["error"].lower()


def test_the_temporary_tables_are_removed(tmp_path):
    folder = Path(database(tmp_path, {"sales.csv": sales()}).path).parent
    assert not folder.exists()


def test_a_long_result_is_cut_in_the_text_and_whole_in_the_rows(ask, provider):
    Path("sales.csv").write_text(sales(900))
    provider.script = block("FROM sales")
    result = ask()
    assert len(result.query.rows) == 900 and "more rows" in result.answer
    assert result.answer.startswith("| id | region | amount |\n| --- | --- | --- |\n| 0 | north | 1000.25 |")


def test_a_schema_gets_the_result_in_a_second_call(ask, provider):
    provider.queue(block(SQL), '{"total": 6001.5}')
    result = ask(schema={"type": "object", "properties": {"total": {"type": "number"}}})
    assert (result.output, result.query.sql, len(result.citations)) == ({"total": 6001.5}, SQL, 5)
    assert "6001.50" in provider.requests[1].text and "cited_passages" not in provider.requests[1].text


def test_the_checks_compare_a_worded_answer_with_the_result(ask, provider):
    provider.queue(block(SQL), "It is $6,001.50, up from $4,872.")
    result = ask(system="Answer in a sentence.")
    assert [(each.status, each.sources) for each in result.checks] == [
        ("found", (1, 2, 3, 4, 5)),
        ("unsupported", ()),
    ]
    assert [each.status for each in ask().checks] == ["found"]
    assert sales()[result.citations[1].start : result.citations[1].end] == result.citations[1].quote


def test_a_resume_pays_only_for_the_rest(ask, provider):
    provider.queue(block(SQL), Turn(error="balance"), "Six mille.")
    with pytest.raises(reread.ModelError):
        ask(system="Answer in French.")
    assert ask(system="Answer in French.").answer.startswith("Six mille.\n\nComputed") and provider.count == 3


def test_the_dry_run_the_cap_and_an_input_with_no_table_make_no_call(ask, provider):
    estimate = ask(call=reread.estimate, price=(1000, 1000))
    assert (estimate.strategy, estimate.low.calls, estimate.high.calls) == ("query", 1, 4)
    with pytest.raises(reread.CostCapError):
        ask(price=(1000, 1000), max_cost=0.01)
    with pytest.raises(reread.InputError, match="needs a table or a log"):
        ask(files=(), context="It rained all day.")
    assert provider.count == 0
    assert ask(price=(1, 1), max_cost=0.01).query.rows == [[6001.5]]


def log(entries):
    return "".join(
        f"2031-03-14 {10 + n % 8}:00:00 INFO GET /a/{n} by u{n % 7} returned {500 if n % 4 == 0 else 200}\n"
        for n in range(entries)
    )


@pytest.mark.parametrize("entries", [40, 4000])
def test_a_log_s_values_are_named_once_whatever_its_length(ask, provider, entries):
    Path("app.log").write_text(log(entries))
    sql = "SELECT count(DISTINCT user) FROM app WHERE status = 500 AND time_of_day >= '14:00'"
    provider.queue(NAMES, block(sql), block(sql))
    results = ask(["How many users hit a 500 after 14:00?", "And how many?"], files="app.log")
    assert [each.query.rows for each in results] == [[[len({n % 7 for n in range(4, entries, 8)})]]] * 2
    assert provider.count == 3


@pytest.mark.parametrize(
    ("slip", "told"),
    [
        ("SELECT count(*) FROM app WHERE timestamp >= '2023-03-14 14:00'", "Nothing is from 2023"),
        ("SELECT count(*) FROM app WHERE message LIKE '%500%'", "Compare a column: status"),
        ("SELECT user FROM app", "without counting"),
    ],
)
def test_a_query_that_runs_and_cannot_be_right_goes_back(ask, provider, slip, told):
    Path("app.log").write_text(log(40))
    provider.queue(
        NAMES, block(slip), block("SELECT count(*) FROM app WHERE timestamp >= '2031-03-14 14:00'")
    )
    assert ask("How many came after 14:00?", files="app.log").query.rows == [[20]]
    assert told in provider.requests[-1].text


def test_the_answer_names_a_value_of_the_question_that_was_not_found(ask, provider):
    provider.queue(block(SQL.replace("north", "Zealand")), block("SELECT sum(amount) FROM sales"))
    assert "No region matches 'Zealand', so this" in ask("What is the total amount in Zealand?").answer


def test_max_output_raises_the_limit_of_a_query(ask, provider):
    ask(max_output=20_000)
    assert provider.requests[0].body["max_tokens"] == 20_000


def test_lines_whose_values_got_no_names_are_counted(ask, provider):
    Path("app.log").write_text(log(40) + "2031-03-14 18:00:00 INFO u9 gave up\n")
    provider.queue(NAMES, block("SELECT count(DISTINCT user) FROM app"))
    result = ask(files="app.log")
    assert (result.query.rows, result.query.unparsed) == ([[7]], 1) and "u9 gave up" in result.answer


@pytest.mark.parametrize(
    ("text", "question", "settings", "expected"),
    [
        (sales(9000), QUESTION, {"window": 8000}, "query"),
        (log(9000), "Which user came most?", {"window": 8000}, "query"),
        (log(9000), "Why did the server stop?", {"window": 8000}, "search"),
        (sales(9000), QUESTION, {"window": 8000, "searches": 2}, "search"),
        ("It rained all day.\n\n" * 9000 + sales(), QUESTION, {"window": 8000}, "search"),
        (sales(300), QUESTION, {}, "trace-as-state"),
        (sales(300), "Is this tidy?", {}, "trace-as-state"),
        (sales(12), QUESTION, {}, "trace-as-state"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_the_choice_of_strategy(provider, text, question, settings, expected):
    assert reread.estimate(question, context=text, **provider.settings(), **settings).strategy == expected


def test_a_table_that_the_model_wrote_is_not_data(ask, provider):
    provider.script = lambda request, sample: block(SQL.replace("sales", table_in(request)))
    turns = [("user", sales()), ("assistant", sales(2)), ("user", QUESTION)]
    messages = [{"role": role, "content": content} for role, content in turns]
    assert reread.complete(messages, strategy="query", **provider.settings()).query.rows == [[6001.5]]


async def test_the_command_each_and_mcp(ask, provider, tmp_path):
    flags = ["-q", QUESTION, "--strategy", "query", *provider.flags()]
    done = run_cli("ask", "sales.csv", *flags)
    assert (
        done.returncode == 0
        and done.stdout.startswith("6001.50\n")
        and "[1] sales.csv, line 2" in done.stdout
    )
    Path("notes.txt").write_text("It rained all day.")
    table, prose = json.loads(run_cli("ask", "sales.csv", "notes.txt", "--each", "--json", *flags).stdout)[
        "results"
    ]
    assert table["query"]["rows"] == [[6001.5]] and "needs a table" in prose["error"]
    assert run_cli("ask", "sales.csv", "notes.txt", "--each", "--dry-run", *flags).returncode == 0
    async with in_process(provider, tmp_path, strategy="query") as client:
        reply = await client.call_tool("ask", {"paths": ["sales.csv"], "question": QUESTION})
    assert reply.structured_content["query"]["rows"] == [[6001.5]] and SQL in text_of(reply)


def test_an_evaluation_blames_an_unusable_query_on_the_model_and_not_the_provider(ask, provider):
    provider.script = "It is about six thousand."
    Path("qa.jsonl").write_text(json.dumps({"question": QUESTION, "answer": "1", "document": "sales.csv"}))
    settings = {"strategies": "query", "repeats": 1, **provider.settings()}
    with pytest.warns(UserWarning, match="no usable query"):
        report = reread.evaluate("qa", data="qa.jsonl", run="run", **settings)
    assert report.progress.failure_kinds == {"malformed": 1}


def test_the_proxy_and_the_evaluation(ask, provider):
    provider.script = lambda request, sample: block(SQL.replace("sales", table_in(request)))
    with listening(reread.Proxy(**provider.settings())) as proxy:
        reply = proxy.ask([{"role": "user", "content": f"{sales()}\n{QUESTION}"}], model="any@query")
    content = reply["choices"][0]["message"]["content"]
    assert content.startswith("6001.50\n") and '> 0,north,"$1,000.25"' in content
    assert reply["reread"]["query"]["rows"] == [[6001.5]]

    Path("qa.jsonl").write_text(
        json.dumps({"question": QUESTION, "answer": "6001.50", "document": "sales.csv"})
    )
    reread.evaluate("qa", data="qa.jsonl", run="run", strategies="query", repeats=1, **provider.settings())
    assert provider.count == 2
    assert '"scores":{"contains":1.0,"em":1.0}' in Path("run/scores.jsonl").read_text()
