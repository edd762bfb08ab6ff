"""Work out what a follow-up means, so that a selector does not look for its bare words."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from reread.documents.passages import Passages
from reread.method.passes import PassRunner
from reread.method.problem import Problem, Turn
from reread.models.guards.budget import output_ceiling
from reread.models.messages import text_of
from reread.models.planned import PlannedPass
from reread.models.profile import Profile
from reread.models.protocol import Failed, Request
from reread.models.run import Stage
from reread.models.schemas import schema_fields
from reread.models.tokens import prompt_tokens
from reread.prompts import Prompts, fill
from reread.selection.index import Index, fuse, index_of
from reread.selection.sections import sections_of
from reread.support.concurrency import in_thread
from reread.support.json_text import loads, whole_characters

STAGE = "follow-up"
_RESTATED = re.compile(r'"question"\s*:\s*("(?:[^"\\]|\\.)*")')
_SCHEMA = {
    "type": "object",
    "properties": {"question": {"type": "string", "maxLength": 300}},
    "required": ["question"],
    "additionalProperties": False,
}
# The turns that are shown, and the characters kept of each text. A CPU reads tens of tokens a second.
_TURNS, _SLOW_TURNS = 8, 3
_CHARS, _SLOW_CHARS = 2000, 200
_MOST_OUTPUT = 4096  # This leaves room for a model whose thinking cannot be turned off.
_SLOW_OUTPUT, _SHORT_OUTPUT = 120, 30
_ANSWER_CHARS, _BEST_SECTIONS = 200, 2


async def restated(runner: PassRunner) -> Problem:
    """Ask the model to restate a follow-up, and return the problem with that beside the user's own words."""
    problem, prompts, model = runner.problem, runner.settings.prompts, runner.options.answerer
    request = _request(problem, model.profile, prompts)
    request = replace(request, samples=(runner.sample,), reserved_usd=runner.limits.reserved_usd)
    (outcome,) = await runner.send(Stage(STAGE), model, request)
    if isinstance(outcome, Failed) and (outcome.error.fatal or outcome.error.transient):
        raise outcome.error  # The guards have retried it, and the next call would most likely fail too.
    words, last = _text(problem), problem.earlier[-1]
    if not (meaning := "" if isinstance(outcome, Failed) else _parse(outcome.text)):
        runner.warn("The model did not restate the follow-up, so it is read with the question before it.")
        question = fill(prompts["chat_unrestated"], question=words, before=last.meaning or last.question)
    elif _plain(meaning) == _plain(words):
        question = words
    else:
        question = fill(prompts["chat_restated"], question=words, meaning=meaning)
    return replace(problem, question=question, own_words=words, meaning=meaning)


def ranked(index: Index, problem: Problem, query: str, limit: int) -> list[range]:
    """Return the best sections for a query. If it is a follow-up's question, several searches are fused.

    A small model often leaves the subject out of its restatement, so the last question and the last answer
    each lend their words to one search. The best section for the user's own words is always near the top.
    """
    if not problem.own_words or query != _text(problem):
        return index.search(query, limit)
    words, last, meant = problem.own_words, problem.earlier[-1], index.search(_meant(problem), limit)
    own, *in_context = (
        index.search(f"{words} {more}", limit, rerank=False)
        for more in ("", last.meaning or last.question, f"{problem.meaning} {last.answer[:_ANSWER_CHARS]}")
    )
    return [*dict.fromkeys([*meant[:1], *own[:1], *fuse([meant, *in_context])])][:limit]


def restating_pass(problem: Problem, profile: Profile, prompts: Prompts, *, full: bool) -> PlannedPass:
    request = _request(problem, profile, prompts)
    planned = PlannedPass(STAGE, profile, 1, 1, prompt_tokens(request, profile))
    return planned.with_output(request.max_output if full and request.max_output else _SHORT_OUTPUT)


async def sections_to_keep(runner: PassRunner, passages: Passages) -> list[range]:
    """Return the last turn's sections if a slow model has just read the best ones for this follow-up.

    The prompt then opens as the last one did, so the model reads only the new words.
    """
    problem, warnings = runner.problem, list[str]()
    if not (runner.options.answerer.profile.slow and problem.earlier and problem.earlier[-1].shown):
        return []
    was_shown = problem.earlier[-1].shown.issuperset

    def find() -> list[range]:
        best = index_of(passages, warnings.append).search(_meant(problem), _BEST_SECTIONS)
        return [*filter(was_shown, sections_of(passages))] if best and all(map(was_shown, best)) else []

    sections = await in_thread(find)
    for text in warnings:
        runner.warn(text)
    return sections


def earlier_queries(problem: Problem, prompts: Prompts) -> str:
    """Return the latest turns for a query's prompt. The model is shown its query in place of the result."""
    turns = [replace(each, answer=each.sql or each.answer) for each in problem.earlier[-_SLOW_TURNS:]]
    return fill(prompts["chat_earlier"], turns=transcript(turns, prompts, _CHARS)) * bool(turns)


def transcript(turns: Sequence[Turn], prompts: Prompts, chars: int | None = None) -> str:
    """Write turns as text. A restated question stands for its own words, since it needs no earlier turn."""
    pairs = (((each.meaning or each.question)[:chars], each.answer[:chars]) for each in turns)
    return "\n".join(fill(prompts["chat_turn"], question=asked, answer=said) for asked, said in pairs)


def _request(problem: Problem, profile: Profile, prompts: Prompts) -> Request:
    count, chars = (_SLOW_TURNS, _SLOW_CHARS) if profile.slow else (_TURNS, _CHARS)
    turns = transcript(problem.earlier[-count:], prompts, chars)
    text = fill(prompts["chat_restate"], turns=turns, question=_text(problem))
    return Request(
        [{"role": "user", "content": text}],
        max_output=min(_SLOW_OUTPUT if profile.slow else _MOST_OUTPUT, output_ceiling(profile)),
        fields=schema_fields(profile, _SCHEMA, "question") | ({"temperature": 0} if profile.slow else {}),
        purpose="trace",
        max_thinking=0,
    )


def _text(problem: Problem) -> str:
    return text_of({"content": problem.question}).strip()


def _meant(problem: Problem) -> str:
    last = problem.earlier[-1]
    return f"{problem.own_words} {problem.meaning or last.meaning or last.question}"


def _parse(reply: str) -> str:
    """Return the question in the reply's JSON, which prose or a code fence may surround."""
    with suppress(IndexError, ValueError):
        text = " ".join(whole_characters(loads(_RESTATED.findall(reply)[-1])).split())
        return text if _plain(text) else ""
    return ""


def _plain(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
