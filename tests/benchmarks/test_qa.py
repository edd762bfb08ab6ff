import json
import shutil

import pytest

from reread.benchmarks import qa
from reread.benchmarks.qa import BENCHMARK
from reread.errors import InputError
from tests.benchmarks.loading import load, write_jsonl
from tests.helpers import ROOT

QUESTION = 'Who, in the café, said "no"?'
CELL = '"Who, in the café, said ""no""?"'


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "set" / "docs").mkdir(parents=True)
    (tmp_path / "set" / "docs" / "a.txt").write_text("Zoë said no.", encoding="utf-8")
    return tmp_path / "set"


def test_the_example_file_is_answered_by_its_document():
    examples = load("qa", ROOT / "examples" / "questions.csv")
    assert len(examples) == 4 and all(example.gold in example.problem.context for example in examples)


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("q.csv", f"question,answer,document\r\n{CELL},Zoë,docs/a.txt\r\n", "utf-8-sig"),
        ("q.csv", f"sep=;\r\nQuestion;Answer;File;;\r\n{CELL};Zoë;docs\\a.txt;;\r\n;;;;\r\n", "cp1252"),
        (
            "q.txt",
            f"My questions\t\n\n Document \tQUESTION\tExpected_Answer\n./docs/a.txt\t{CELL}\tZoë",
            "utf-16",
        ),
        ("q.csv", f",question,notes,answer,document\r0, {CELL}, , Zoë, docs/a.txt\r", "utf-8"),
        ("q.jsonl", json.dumps({"question": QUESTION, "answer": "Zoë", "document": "docs/a.txt"}), "utf-8"),
        (
            "q.json",
            json.dumps([{"query": QUESTION, "answers": ["Zoë"], "files": ["docs"]}], indent=2),
            "utf-8",
        ),
    ],
)
def test_every_layout_gives_the_same_example(folder, name, text, encoding):
    (folder / name).write_bytes(text.encode(encoding))
    [example] = load("qa", folder / name)
    assert (example.problem.question, example.gold, example.subset) == (QUESTION, "Zoë", "all")
    assert example.problem.context == '<document name="docs/a.txt">\nZoë said no.\n</document>\n\n'


def test_a_cell_may_hold_a_whole_document(folder):
    text = "line\n" * 50_000 + "end"
    (folder / "q.csv").write_text(f'id,subset,question,answer,context\nq7,counts,How many?,0,"{text}"\n')
    [example] = load("qa", folder / "q.csv")
    assert (example.problem.context, example.gold, example.subset) == (text + "\n\n", "0", "counts")
    assert example.id.startswith("q7-")


def test_one_document_serves_all_the_rows(folder):
    (folder / "q.csv").write_text("Question,Answer,Source\nWho?,Zoë,p. 12\nWhat?,no,", encoding="utf-8")
    examples = load("qa", folder / "q.csv", document=folder / "docs" / "a.txt", warnings=(warned := []))
    assert [e.problem.context for e in examples] == [
        '<document name="a.txt">\nZoë said no.\n</document>\n\n'
    ] * 2
    assert warned == ["`document` replaces the documents and contexts that the rows have."]


def test_a_missing_column_is_explained_by_those_found(folder):
    (folder / "q.csv").write_text("Question,Answer,Chapter\nWho?,Kim,3")
    with pytest.raises(InputError, match=r"columns are: Question, Answer, Chapter\. Give `document`"):
        load("qa", folder / "q.csv")


def test_nub_layout_in_chinese(tmp_path):
    (tmp_path / "novel.txt").write_text("钥匙在小林手里。", encoding="utf-8")
    blocks = "Question: 谁拿着钥匙？\n请说明。\nAnswer: 小林\n\nQuestion：几把？\nAnswer：一把\n"
    (tmp_path / "probs.txt").write_text(blocks, encoding="utf-8")
    examples = load("qa", tmp_path)
    assert [(e.problem.question, e.gold) for e in examples] == [
        ("谁拿着钥匙？\n请说明。", "小林"),
        ("几把？", "一把"),
    ]
    assert "钥匙在小林手里。" in examples[0].problem.context
    (tmp_path / "probs.txt").write_text(
        f"Question: 何时？\nAnswer: \n\n{blocks}\nQuestion: 何地？\n", encoding="utf-8"
    )
    with pytest.raises(InputError, match=r"(?s)blank reference.*question 1: 何时？\n.*question 4: 何地？$"):
        load("qa", tmp_path / "probs.txt", limit=1)


def test_each_document_is_read_once_and_shared(folder, monkeypatch):
    reads, real = [], qa.read_documents
    monkeypatch.setattr(qa, "read_documents", lambda paths, warn: reads.append(paths) or real(paths, warn))
    for number in range(12):
        (folder / f"{number}.txt").write_text(f"Text {number}.")
    rows = [{"question": f"Q{n}?", "answer": n, "document": f"{n // 2 % 12}.txt"} for n in range(48)]
    examples = load("qa", write_jsonl(folder / "q.jsonl", rows))
    assert len(reads) == 12
    assert examples[0].problem.context is examples[1].problem.context
    assert all(f"Text {n // 2 % 12}." in example.problem.context for n, example in enumerate(examples))


def test_an_id_follows_the_text_and_not_the_folder(folder, tmp_path):
    write_jsonl(
        folder / "q.jsonl", [{"id": 1, "question": "Who?", "answer": "Zoë", "document": "docs/a.txt"}]
    )
    moved = shutil.copytree(folder, tmp_path / "moved")
    assert load("qa", moved / "q.jsonl") == load("qa", folder / "q.jsonl")
    (moved / "docs" / "a.txt").write_text("Kim said no.")
    assert load("qa", moved / "q.jsonl")[0].id != load("qa", folder / "q.jsonl")[0].id


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("Why?,,docs/a.txt,", r"(?s)blank reference.*line 3: Why\?"),
        (",Zoë,docs/a.txt,", "line 3: there must be one question"),
        ("Why?,Zoë,docs/b.txt,", r"line 3: .*b\.txt does not exist"),
        ("Why?,Zoë,,", "line 3: there is no text"),
        ("Why?,Zoë,docs/a.txt,Some text", "line 3: there is both"),
        ("Why, then?,Zoë,,Some text", "line 3: there are more cells than columns"),
        ('Why?,Zoë,,"Some text\nWhen?,Now,,More text', "line 3: a cell opens a quote"),
    ],
)
def test_a_bad_row_is_named_even_past_the_limit(folder, rest, message):
    (folder / "q.csv").write_text(
        f"question,answer,document,context\nWho?,Zoë,docs/a.txt,\n{rest}\n", "utf-8"
    )
    with pytest.raises(InputError, match=message):
        load("qa", folder / "q.csv", limit=1)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("q.csv", "Who?,Zoë,docs/a.txt", "no header row"),
        ("q.csv", "question,answer,Answer,document", "two columns named"),
        ("q.xlsx", "PK", "Save its sheet as CSV"),
        ("q.txt", "Question: Who?\nAnswer: Zoë", "beside it as novel.txt"),
    ],
)
def test_a_bad_file_is_explained(folder, name, text, message):
    (folder / name).write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        load("qa", folder / name)


@pytest.mark.parametrize(
    ("reply", "gold", "contains", "em"),
    [
        ("clara  FINCH.", "Clara Finch", 1, 1),
        ("Edwin left.\n**Final Answer:** The keeper", "keeper", 1, 1),
        ("It is Clara Finch's job.", "Clara Finch", 1, 0),
        ("Kim", ["Clara", "Kim"], 1, 1),
        ("Annabel", "Ann", 0, 0),
        *(
            (wrong, "3", 0, 0)
            for wrong in ("13", "30", "3.5", "0.3", ".3", "-3", "3,000", "A3", "共13人", "3:15")
        ),
        *((right, "3", 1, 0) for right in ("There are 3.", "共３人", "pages 2-3", "1, 2, 3")),
        ("1,250.00", "1250", 1, 1),
        ("6001.50", "6001.5", 1, 1),
        ("6001.05", "6001.5", 0, 0),
        ("150", "15", 0, 0),
        ("答案：小林。", "小林", 1, 1),
        ("钥匙在小林手里", "小林", 1, 0),
        ("是张三一个人", "张三", 1, 0),
        ("十三个", "三个", 0, 0),
        ("三十", "三", 0, 0),
        ("气温是-3度", "3", 0, 0),
        ("气温是-3度", "-3", 1, 0),
        ("A", "A", 1, 1),
        ("B", "A", 0, 0),
        ("C", "C++", 0, 0),
        ("?", "✅", 0, 0),
        ("का", "की", 0, 0),
        ("Zoe\u0308", "Zoë", 1, 1),
        (None, "x", 0, 0),
    ],
)
def test_scores(reply, gold, contains, em):
    assert BENCHMARK.score(reply, gold).values == {"contains": contains, "em": em}


def test_only_the_lenient_score_looks_before_the_final_answer():
    score = BENCHMARK.score("Clara came later.\nFinal Answer: Edwin", "Clara")
    assert (score.values["contains"], score.lenient["contains"]) == (0, 1)


def test_the_vote_compares_final_answers():
    replies = ["Final Answer: Edwin", None, "So.\nFinal Answer: Clara.", None, "clara"]
    assert BENCHMARK.vote(replies) == replies[2]


@pytest.mark.parametrize(
    ("reply", "reference", "right"),
    [
        *((each, "$8.70", 1) for each in ("$8.7 billion", "8.738", "$8,738 million", "US$8.7bn", "8.7B USD")),
        *(
            (each, "$1577.00", 1)
            for each in ("$1,577 million", "$1.58B", "(1,577)", "$1,577,000,000", "1592")
        ),
        *(
            (each, "$1577.00", 0)
            for each in ("1594", "$1.577", "-1577", "€1577", "1577%", "12 or 1577", "none")
        ),
        ("Final Answer: 3M's FY2018 10-K has $1,577 million.\n\nSee page 60.", "$1577.00", 1),
        ("Final Answer: On December 31, 2018 it was 8.7", "$8.70", 1),
        ("It was 11,100 and 11,900. So the average is 11,500.", "11,100", 0),
        ("Final Answer: (4.3 - 19.6) / 19.6 = −78.1%", "-78.06", 1),
        *((f"Final Answer: $1,200 / $700 {sign} 1.71.", "1.71", 1) for sign in ("≈", "≅", r"\approx")),
        ("Final Answer: 1,200 / 700 ≈ 1.71", "1200", 0),
        ("Final Answer: 1.71 (≈ 2)", "1.71", 1),
        ("Final Answer: ($9.0 million - $3.9 million) / $3 million ≈ 1.7", "1.7", 1),
        ("Final Answer: **$1,577 million** ≈ $1.6 billion", "1577", 1),
        ("Final Answer: **1,577** ≈ 1,600", "1577", 1),
        ("Final Answer: 2.5, against ≈1.71 in 2021", "1.71", 0),
        ("Final Answer: -$48,207 million", "-48207", 1),
        *((each, "30.8%", 1) for each in ("31 percent", "0.308", "30.8")),
        ("5%", "$5", 0),
        ("$5 million", "$5 billion", 0),
        ("3000", "3", 0),
        ("2019", "2018", 0),
        ("In 2018.", "2018", 1),
        ("1.5x", "1.5", 1),
        ("0.0", "0", 1),
        ("It was Apollo 13.", "Apollo 13", 1),
        ("Gemini 13", "Apollo 13", 0),
    ],
)
def test_a_figure_may_be_off_by_one_percent_and_in_another_scale(reply, reference, right):
    assert qa.number_score(reply, [reference]) == right


def test_evidence_is_kept_only_if_the_document_has_it(folder):
    row = {"answer": "Zoë", "document": "docs/a.txt"}
    labels = [["Zoë,\nsaid"], "Zoë said no.", ["Zoë", "Kim"], [{"text": "Zoë"}], []]
    rows = [{"question": f"Q{n}?", "evidence": each, **row} for n, each in enumerate(labels)]
    examples = load("qa", write_jsonl(folder / "q.jsonl", rows), warnings=(warned := []))
    assert [len(example.evidence) for example in examples] == [1, 1, 0, 0, 0]
    assert len(warned) == 1 and "1 row, first at line 3" in warned[0]


def test_a_follow_up_is_asked_with_its_conversation(folder):
    row = {"question": "Why?", "answer": "Zoë", "context": "Text."}
    rows = [row, row | {"history": [{"speaker": "user", "text": "Who?"}]}]
    plain, follow_up = load("qa", write_jsonl(folder / "q.jsonl", rows))
    assert plain.problem.question == "Why?" and not follow_up.id.startswith(plain.id)
    assert follow_up.problem.question == "Why?" and follow_up.problem.earlier[0].question == "Who?"


@pytest.mark.parametrize(
    "history",
    [
        [
            {"role": "system", "content": "Be brief."},
            {"role": "User", "content": "Who?"},
            {"role": "bot", "content": "Zoë"},
        ],
        [{"text": "Who?", "speaker": "user", "time": "10:00"}, {"text": "Zoë", "speaker": "agent"}],
        [{"question": "Who?", "answer": "Zoë"}],
        ["Who?", "Zoë"],
    ],
)
def test_a_history_may_be_written_in_several_ways(folder, history):
    row = {"question": "Why?", "answer": "Zoë", "context": "Text.", "history": history}
    (example,) = load("qa", write_jsonl(folder / "q.jsonl", [row]))
    assert [(turn.question, turn.answer) for turn in example.problem.earlier] == [("Who?", "Zoë")]


@pytest.mark.parametrize(("in_order", "questions"), [(False, ["0", "3"]), (True, ["0", "1"])])
def test_a_limit_may_take_the_first_rows(folder, in_order, questions):
    rows = [{"question": n, "answer": "x", "context": "x", "subset": n // 3} for n in range(6)]
    examples = load("qa", write_jsonl(folder / "q.jsonl", rows), limit=2, in_order=in_order)
    assert [example.problem.question for example in examples] == questions


@pytest.mark.parametrize(
    ("answer", "reference", "right"),
    [
        ("5%", "$5", False),
        ("$5", "5%", False),
        ("5 percent", "$5", False),
        ("€5", "$5", False),
        ("5 €", "USD 5", False),
        ("-$5", "$5", False),
        ("5%", "5", True),
        ("5", "$5", True),
        ("5 per cent", "5%", True),
        ("5.00 dollars", "$5", True),
        ("$1,577 million", "1577 million", True),
        ("2018 $5", "2018 $5.0", True),
    ],
)
def test_a_unit_may_be_left_out_but_not_changed(answer, reference, right):
    score = BENCHMARK.score(answer, reference)
    assert {*score.values.values(), *score.lenient.values()} == {float(right)}


def test_the_documents_of_a_subset_that_is_left_out_are_not_read(folder):
    (path := folder / "q.csv").write_text(
        "question,answer,document,subset\nWho?,Zoë,docs/a.txt,near\nWhen?,May,docs/absent.txt,far\n", "utf-8"
    )
    assert [example.gold for example in load("qa", path, subsets=("near",))] == ["Zoë"]
    with pytest.raises(InputError, match=r"absent\.txt"):
        load("qa", path, subsets=("far",))


@pytest.mark.parametrize(
    ("question", "references", "answer", "right"),
    [
        ("Who does she play in Moon Rising?", ["Luna", "Moon"], "She is not in *Moon Rising*.", 0),
        ("Who does she play in Moon Rising?", ["Luna", "Moon"], "She plays Luna in Moon Rising.", 1),
        ("Who does she play in Moon Rising?", ["Luna", "Moon"], "In Moon Rising she is Moon.", 1),
        ("Who does she play in Moon?", ["Luna", "Moon"], "She does not play in Moon.", 0),
        ("三十人中有几人迟到？", ["三"], "三十人中有三人", 1),
        ("Is the USA or Chad larger?", ["United States", "USA"], "The USA is larger.", 1),
        ("Is the January or the March invoice larger?", ["March", "Mar"], "The March invoice.", 1),
        ("Was it Tom or Bob who signed?", ["Robert Lee", "Bob"], "It was Bob who signed.", 1),
        ("Was Paris or Rome founded first?", ["Rome"], "Rome founded first.", 1),
    ],
)
def test_an_alias_that_is_only_repeated_from_the_question_does_not_score(
    tmp_path, question, references, answer, right
):
    row = {"question": question, "answer": references, "context": "A text."}
    (tmp_path / "q.jsonl").write_text(json.dumps(row), "utf-8")
    [example] = load("qa", tmp_path / "q.jsonl")
    assert BENCHMARK.score_example(answer, example).values["contains"] == right
