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
from reread.selection.index import index_of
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
_MOST_OUTPUT, _SHORT_OUTPUT = 4096, 30  # The first leaves room for thinking that cannot be turned off.
_BEST_SECTIONS = 2


async def restated(runner: PassRunner) -> Problem:
    """Ask the model to restate a follow-up, and return the problem with that beside the user's own words."""
    problem, prompts, model = runner.problem, runner.settings.prompts, runner.options.answerer
    request = _request(problem, model.profile, prompts)
    request = replace(request, samples=(runner.sample,), reserved_usd=runner.limits.reserved_usd)
    (outcome,) = await runner.send(Stage(STAGE), model, request)
    if isinstance(outcome, Failed) and (outcome.error.fatal or outcome.error.transient):
        raise outcome.error  # The guards have retried it, and the next call would most likely fail too.
    words = text_of({"content": problem.question})
    if meaning := "" if isinstance(outcome, Failed) else _parse(outcome.text):
        question, query = fill(prompts["chat_restated"], question=words, meaning=meaning), meaning
    else:
        runner.warn("The model did not restate the follow-up, so it is read with the question before it.")
        before = problem.earlier[-1].meaning or problem.earlier[-1].question
        question, query = fill(prompts["chat_unrestated"], question=words, meaning=before), before
    if _plain(query) == _plain(words):
        return problem
    return replace(
        problem, question=question, own_words=words, meaning=meaning, queries=(f"{words} {query}",)
    )


def restating_pass(problem: Problem, profile: Profile, prompts: Prompts, *, full: bool) -> PlannedPass:
    planned = PlannedPass(STAGE, profile, 1, 1, prompt_tokens(_request(problem, profile, prompts), profile))
    return planned.with_output(_MOST_OUTPUT if full else _SHORT_OUTPUT)


async def sections_to_keep(runner: PassRunner, passages: Passages) -> list[range]:
    """Return the last turn's sections if a slow model has just read the best ones for this follow-up.

    The prompt then opens as the last one did, so the model reads only the new words.
    """
    problem, warnings = runner.problem, list[str]()
    if not (runner.options.answerer.profile.slow and problem.earlier and problem.earlier[-1].shown):
        return []
    query, *_ = problem.queries or [text_of({"content": problem.question})]
    was_shown = problem.earlier[-1].shown.issuperset

    def find() -> list[range]:
        best = index_of(passages, warnings.append).search(query, _BEST_SECTIONS)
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
    text = fill(prompts["chat_restate"], turns=turns, question=text_of({"content": problem.question}))
    return Request(
        [{"role": "user", "content": text}],
        max_output=min(_MOST_OUTPUT, output_ceiling(profile)),
        fields=schema_fields(profile, _SCHEMA, "question") | ({"temperature": 0} if profile.slow else {}),
        purpose="trace",
        max_thinking=0,
    )


def _parse(reply: str) -> str:
    """Return the question in the reply's JSON, which prose or a code fence may surround."""
    with suppress(IndexError, ValueError):
        text = " ".join(whole_characters(loads(_RESTATED.findall(reply)[-1])).split())
        return text if _plain(text) else ""
    return ""


def _plain(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
