"""The slips that code corrects in a model's query, and the queries that it must leave alone."""

import pytest

from tests.selection.querying import database

GAMES = """team,place,score,day,signed,share
Köln (1),1st,2–0,September 20,2010-03-01,65%
Köln (2),2nd,2–0,October 4,2011-03-01,40%
Papua New Guinea,10th,1–1,November 1,2012-03-01,0.7%
Bonn,Ret,0–3,July 7,2009-03-01,61%
"""
COUNT = "SELECT count(*) FROM games WHERE "


@pytest.fixture(scope="module")
def games(tmp_path_factory):
    return database(tmp_path_factory.mktemp("games"), {"games.csv": GAMES})


@pytest.mark.parametrize(
    ("sql", "question", "expected", "shown"),
    [
        (COUNT + "team = 'koln'", "", 2, "IN ('Köln (1)', 'Köln (2)')"),
        (COUNT + "score != '2-0'", "", 2, "IN ('2–0')"),
        (COUNT + "team NOT LIKE '%bonn%'", "", 3, "ILIKE"),
        (COUNT + "place <= 3", "", 2, "TRY_CAST"),
        (COUNT + "place BETWEEN '2nd' AND '10th'", "", 2, "2 AND 10"),
        (COUNT + "day > 'October 1'", "", 2, "STRPTIME"),
        (COUNT + "signed LIKE '2010%'", "", 1, "AS TEXT"),
        (COUNT + "signed >= '2010-01-01'", "How many came after 2010?", 2, "2011-01-01"),
        (COUNT + "share >= 0.6", "How many had 60% or more?", 2, ">= 60"),
        ("SELECT count(DISTINCT score) FROM games WHERE score = '2–0'", "", 2, "COUNT(score)"),
        ("SELECT count(DISTINCT CASE WHEN share > 1 THEN 1 END) FROM games", "", 3, "COUNT(CASE"),
        ("SELECT DISTINCT score FROM games", "How many different scores?", 3, "COUNT(*)"),
    ],
)
def test_a_slip_is_corrected_in_the_query_that_is_shown(games, sql, question, expected, shown):
    finding = games.run(sql, question)
    assert (finding.result.rows, finding.misses) == ([[expected]], {}) and shown in finding.result.sql
    assert any("no plain number" in note for note in finding.notes) == ("place" in sql)


@pytest.mark.parametrize(
    ("sql", "question", "expected"),
    [
        (COUNT + "team = 'Guinea'", "", 0),
        (COUNT + "team = 'Köln (1)'", "", 1),
        (COUNT + "team NOT IN ('Lisbon')", "", 4),
        (COUNT + "signed >= '2010-01-01'", "How many came in or after 2010?", 3),
        (COUNT + "share >= 0.6", "How many had 0.6% or more?", 4),
        ("SELECT count(DISTINCT score) FROM games WHERE score = '2–0'", "How many scores are 2–0?", 1),
        ("SELECT DISTINCT share FROM games WHERE team = 'Bonn'", "How many points had Bonn?", 61),
    ],
)
def test_a_query_that_may_be_right_runs_as_written(games, sql, question, expected):
    finding = games.run(sql, question)
    assert (finding.result.sql, finding.result.rows) == (sql, [[expected]])
    assert bool(finding.misses) == (not expected)
