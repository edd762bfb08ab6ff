import json

import pytest

from reread.documents.questions import read_question_rows, read_questions
from reread.errors import InputError

ASKED = ["Who, then, left?", "When?"]


@pytest.fixture
def file(tmp_path):
    def write(text, name="q.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.txt", "Who, then, left?\n\nWhen?\n"),
        ("q.csv", "Who, then, left?\nWhen?\n"),
        ("q.txt", "Questions:\nWho, then, left?\nWhen?"),
        ("q.csv", 'Questions\n\nQuestion\n"Who, then, left?"\nWhen?'),
        ("q.csv", "Question;;\nWho, then, left?;;\nWhen?;;"),
        ("q.csv", 'question,answer,document\n"Who, then, left?",Kim,a.txt\nWhen?,May,a.txt'),
        ("q.csv", "Questions\nQuestion #;Question;Answer;Right answer\n1;Who, then, left?;a;b\n2;When?;c;d"),
        ("q.txt", "Prompt\tGround truth\nWho, then, left?\tKim\nWhen?\tMay"),
        ("q.txt", "Question: Who, then, left?\nAnswer: Kim\n\nQuestion: When?\nAnswer: May"),
        ("q.md", "Q1: Who, then, left?\nA1: Kim\nQ2: When?\nA2: May"),
        ("q.json", json.dumps(ASKED)),
        ("q.csv", "```csv\nquestion;answer\nWho, then, left?;Kim\nWhen?;May\n```\n"),
        ("q.json", json.dumps({"questions": [{"question": q, "answer": "Kim"} for q in ASKED]})),
        ("q.txt", "\n".join(json.dumps({"question": q, "answer": "Kim"}) for q in ASKED)),
    ],
)
def test_only_the_questions_are_asked(file, name, text):
    assert read_questions(file(text, name), print) == ASKED


def test_a_plain_list_is_not_mistaken_for_another_layout(file):
    lines = ["[1] Who?", "Question, if any, the motive.", "Question: who paid?", '"Kim" is who?', "Q"]
    assert read_questions(file("\n".join(lines), "q.txt"), print) == lines


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.csv", "Who?,Kim\nWhen?,May"),
        ("q.csv", "Frage;Antwort\nWer?;Kim"),
        ("q.csv", "Questions\nFrage;Antwort\nWer?;Kim"),
        ("q.txt", "Who?\tKim\nWhen?\tMay"),
    ],
)
def test_columns_without_known_names_are_not_asked_whole(file, name, text):
    with pytest.raises(InputError, match=r"no header row.*first row is: (Who\?, Kim|Frage, Antwort)"):
        read_questions(file(text, name), print)


@pytest.mark.parametrize(
    "header",
    [
        "Question,Expected answer,Source file,page",
        "question,correct answer,document,reference",
        "Question Text,Ground Truth,File Name,Notes",
        "userQuestion,goldAnswer,filePath,id",
        "Question (English),Answer (short),Source,Answer type",
        "input,expected_output,doc,target",
    ],
)
def test_columns_are_found_under_the_names_that_people_type(file, header):
    [row] = read_question_rows(file(f"{header}\nWho?,Kim,a.txt,p. 12"), print)
    assert (row.text, row.answers, row.documents) == ("Who?", ["Kim"], ["a.txt"])


@pytest.mark.parametrize("pair", ["answer,ground truth", "Expected answer,Correct answer", "reference,gold"])
def test_two_columns_that_could_be_the_answer_are_named(file, pair):
    with pytest.raises(InputError, match="'{}' and '{}'".format(*pair.split(","))):
        list(read_question_rows(file(f"question,{pair}\nWho?,Kim,Lee"), print))


def test_a_source_beside_a_context_is_not_a_document(file):
    [row] = read_question_rows(file("question,answer,context,source file\nWho?,Kim,Kim did.,a.pdf"), print)
    assert (row.context, row.documents) == ("Kim did.", ())


@pytest.mark.parametrize("third", ['"When?,May', 'When was "it?,May', 'When?,"May'])
def test_two_quotes_that_never_close_are_refused_with_the_line(file, third):
    with pytest.raises(InputError, match="line 2: a cell opens a quote"):
        read_questions(file(f'question,answer\n"Who?,Kim\nWhy?,Money\n{third}\n'), print)


def test_a_quoted_cell_may_span_lines(file):
    text = 'question,answer\n"Read ""this"".\nWho?" ,a 5" nail\nWhen?,May'
    assert read_questions(file(text), print) == ['Read "this".\nWho?', "When?"]
