"""Compare a reply with what the model was shown, whichever way that was selected."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from reread.asking.output_format import OutputFormat
from reread.citations.answer import CheckedAnswer, Typed, check_answer
from reread.citations.attribution import Sources
from reread.citations.sources import Citation, as_document
from reread.documents import Document
from reread.documents.passages import Passages
from reread.errors import InputError
from reread.method.passes import PassRunner
from reread.method.problem import Problem
from reread.models.messages import text_of
from reread.selection.selector import Selection
from reread.support.json_text import is_json


def question_of(problem: Problem) -> str:
    """Return the user's words. A restatement may hold an earlier answer's figures, which are no source."""
    return problem.own_words or text_of({"content": problem.question})


def documents_of(runner: PassRunner) -> Sequence[Document]:
    """Return what an answer's citations point into."""
    if passages := runner.problem.passages:
        return passages.documents
    # A conversation may hold only a question, or an image from which the figures come.
    with suppress(InputError):
        return runner.options.documents or [as_document(runner.problem)]
    return ()


def checked_reply(runner: PassRunner, selection: Selection, reply: str) -> CheckedAnswer:
    """Return the reply with its sources and checks. This may take a while, so call it in a thread."""
    problem, form = runner.problem, runner.options.form
    typed = None  # JSON is read value by value, so that its own brackets never meet the marker reader.
    if isinstance(form, OutputFormat):
        reply, listed = form.split_sources(reply)
        typed = Typed(*form.json_span(reply), json.dumps(form.schema, ensure_ascii=False), listed)
    elif "response_format" in runner.options.fields and is_json(reply):
        typed = Typed(0, len(reply))
    if not (sources := _sources(runner, selection, reply)):
        return CheckedAnswer(reply)
    told = (text_of(each) for each in (*problem.system, *problem.episode) if each.get("role") != "assistant")
    given = "\n".join([*told, *(turn.question for turn in problem.earlier)])
    check = partial(check_answer, given=given, source_text=selection.source_text)
    checked = check(reply, question_of(problem), sources, typed, has_markers=problem.cite is not None)
    if isinstance(form, OutputFormat) and form.errors_in(checked.text):  # New numbers may break a pattern.
        return check(reply, question_of(problem), sources, typed)
    return _citing(checked, selection.citations) if selection.source_text else checked


def _citing(checked: CheckedAnswer, rows: Sequence[Citation]) -> CheckedAnswer:
    """Give what was found in a query's result the rows behind that result as its sources."""
    numbers = tuple(each.number for each in rows)
    checks = [replace(each, sources=() if each.failed else numbers) for each in checked.checks]
    fields = {name: replace(each, sources=numbers) for name, each in checked.fields.items()}
    return replace(checked, citations=rows, checks=checks, fields=fields)


def _sources(runner: PassRunner, selection: Selection, reply: str) -> Sources | None:
    problem = runner.problem
    if selection.source_text:
        return Sources(Passages([Document("query", selection.source_text)]))
    if problem.passages is not None:
        return Sources(problem.passages, problem.shown)
    documents = documents_of(runner)
    return Sources.near(documents, reply, question_of(problem)) if documents else None
