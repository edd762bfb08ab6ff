"""A log as a table, and the shapes of lines."""

import pytest

import reread
from reread.selection.line_shapes import Shapes
from tests.selection.querying import database, places


def shapes_of(lines, least_words=3):
    return {each.written("*" * 9): each.count for each in Shapes(lines, least_words).commonest}


def test_numbers_paths_quotations_and_varied_words_are_values():
    lines = [
        f'sent "{name} x" to {name} at /srv/{name} in {n}ms' for n, name in enumerate(["ada", "bo", "cy"])
    ]
    shapes = Shapes(lines, 3)
    assert shapes_of(lines) == {"sent * to * at * in *": 3}
    assert shapes.of(lines[1]).values(lines[1]) == ["bo x", "bo", "/srv/bo", "1ms"]


def test_a_negation_or_one_of_few_verbs_makes_another_shape():
    lines = [f"the order {n} was {how} paid" for n, how in enumerate(["fully", "partly", "never", "not"])]
    assert {"the order * was never paid", "the order * was not paid"} < {*shapes_of(lines)}
    assert len(shapes_of(["order 1 was placed", "order 2 was cancelled", "order 3 was placed"])) == 2


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            '10.0.0.1 - ada [14/Mar/2031:14:05:00 +0100] "GET /a?b=1 HTTP/1.1" 500 12 "-" "curl/8 (x)"',
            {
                "ip": "10.0.0.1",
                "user": "ada",
                "path": "/a",
                "status": 500,
                "bytes": 12,
                "user_agent": "curl/8 (x)",
            },
        ),
        (
            "Mar 14 14:05:00 web1 sshd[31]: done",
            {"host": "web1", "program": "sshd", "pid": 31, "message": "done"},
        ),
        ("2031-03-14T14:05:00.000+01:00 web1 cron: done", {"program": "cron", "date": "2031-03-14"}),
        ("2031-03-14 14:05:00,000 - app - ERROR - done", {"level": "ERROR"}),
        ("[Fri Mar 14 14:05:00 2031] [error] done", {"level": "error", "date": "2031-03-14"}),
        ("\x1b[32m2031/03/14 14:05:00\x1b[0m done", {"message": "done"}),
        (
            'time="2031-03-14T14:05:00Z" level=warn msg="it broke" took=1.250',
            {"level": "warn", "msg": "it broke", "took": 1.25},
        ),
        ('{"time": "2031-03-14T14:05:00Z", "http": {"status": 500}}', {"http_status": 500}),
    ],
)
def test_the_common_layouts_need_no_model(tmp_path, line, expected):
    result = database(tmp_path, {"a.log": f"{line}\n" * 3}).run("FROM a").result
    row = dict(zip(result.columns, result.rows[0], strict=True))
    assert (len(result.rows), result.unparsed, row["time_of_day"]) == (3, 0, "14:05:00")
    assert {name: row.get(name) for name in expected} == expected


def test_a_traceback_belongs_to_its_entry_and_a_torn_line_is_counted(tmp_path):
    fine = "2031-03-14 09:00:00 INFO fine\n" * 30
    trace = (
        '2031-03-14 09:00:01 ERROR failed\nTraceback (most recent call last):\n  File "a.py"\nKeyError: k\n\n'
        "During handling, another occurred:\n\nValueError: bad time 2031-01-01 10:00:00"
    )
    db = database(tmp_path, {"a.txt": f"{fine}{trace}\n{fine}:00 IN\n{fine}"})
    finding = db.run("SELECT (SELECT count(*) FROM a), exception FROM a WHERE message ILIKE '%KeyError%'")
    assert (finding.result.rows, finding.result.unparsed) == ([[91, "ValueError"]], 1)
    assert (places(finding)[0], finding.citations[0].quote) == ("a.txt, line 31", trace)
    assert "line 69" in finding.notes[0]


def test_rotated_logs_are_one_table_and_a_missing_year_is_said(tmp_path):
    db = database(tmp_path, dict.fromkeys(("sys.log", "sys.log.1"), "Feb 29 10:00:00 h p: up\n" * 3))
    finding = db.run("SELECT count(*), max(date) FROM sys")
    assert finding.result.rows == [[6, "2000-02-29"]] and "gives none" in finding.notes[0]


EVENTS = "".join(
    f"2031-03-14 {hour}:00:00 {level} {message}\n"
    for hour in (10, 18)
    for level, message in [("INFO", "Connection closed by 10.0.0.1"), ("ERROR", "Sync failed on 3 files")]
)


@pytest.mark.parametrize(
    ("question", "where", "doubt"),
    [
        ("How many errors came after 17:00?", "time_of_day > '17:00'", "level = 'ERROR'"),
        ("How many connections were closed?", "true", "message LIKE 'Connection closed%'"),
        ("How many errors came after 17:00?", "time_of_day > '17:00' AND level = 'ERROR'", None),
        ("How many connections were closed?", "message LIKE 'Connection closed%'", None),
        ("How many entries came after 17:00?", "time_of_day > '17:00'", None),
    ],
)
def test_a_kind_of_event_that_the_question_names_and_the_query_omits_is_put_in_doubt(
    tmp_path, question, where, doubt
):
    finding = database(tmp_path, {"a.log": EVENTS}).run(f"SELECT count(*) FROM a WHERE {where}", question)
    assert finding.doubts == ([f"The query also takes rows that do not have {doubt}."] if doubt else [])


@pytest.mark.parametrize(
    ("replies", "answer"),
    [(["true", "level = 'ERROR'"], "2"), (["true", "true"], "4"), (["true", "no such", "no such"], "4")],
)
def test_a_doubt_is_put_once_and_never_fails_the_question(tmp_path, provider, replies, answer):
    (log := tmp_path / "a.log").write_text(EVENTS)
    queries = (f"```sql\nSELECT count(*) FROM a WHERE {where}\n```" for where in replies)
    provider.script = lambda request, sample: next(queries) if "CREATE TABLE" in request.text else "{}"
    result = reread.ask("How many errors came?", files=log, strategy="query", **provider.settings())
    assert (result.answer[0], "also takes rows" in result.answer) == (answer, answer == "4")


def test_a_level_is_named_by_a_longer_word(tmp_path):
    db = database(tmp_path, {"a.log": EVENTS.replace("ERROR", "WARN")})
    finding = db.run("SELECT count(*) FROM a WHERE time_of_day > '17:00'", "How many warnings after 17:00?")
    assert finding.doubts == ["The query also takes rows that do not have level = 'WARN'."]
