"""One first pass of a search: the model reads the sections found so far, and says what is still to find."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from reread.citations.terms import folded, terms_of
from reread.errors import CostCapError
from reread.method.layout import GAP, arrange
from reread.method.passes import PassRunner
from reread.method.problem import Problem
from reread.models.guards.budget import output_ceiling
from reread.models.messages import text_of
from reread.models.profile import Profile
from reread.models.protocol import Failed
from reread.models.run import Stage
from reread.models.schemas import schema_fields
from reread.prompts import fill
from reread.support.json_text import whole_characters

STAGE = "search pass"
_MOST_OUTPUT = 8192
_MOST_SEARCHES, _SEARCH_CHARS = 3, 200
_NAME_OR_FIGURE = re.compile(r"(?<=\s)[A-Z]\w{2,}|(?P<figure>\b(?!(?:1\d|20)\d\d\b)\d[\d,.]*\d)")
_SCHEMA = {
    "type": "object",
    "properties": {
        # Without these limits, a small model copies whole passages.
        "known": {"type": "string", "maxLength": 250},
        "searches": {
            "type": "array",
            "items": {"type": "string", "maxLength": 120},
            "maxItems": _MOST_SEARCHES,
        },
    },
    "required": ["known", "searches"],
    "additionalProperties": False,
}


@dataclass(frozen=True)
class SearchPass:
    searches: Sequence[str]  # empty if nothing is missing
    reasoning: str = ""
    known: str = ""  # what the model noted from the sections
    note: str = ""  # what of its reply is placed before the last read


def traces_of(passes: Sequence[SearchPass]) -> list[str]:
    """Return each pass's reasoning, and the latest note, which has seen the most."""
    note = next((each.note for each in reversed(passes) if each.note), "")
    texts = [each.reasoning for each in passes if each.reasoning]
    return [*texts[:-1], "\n".join([*texts[-1:], note]).strip()] if texts or note else []


def pass_output(profile: Profile) -> int:
    return min(_MOST_OUTPUT, output_ceiling(profile))


async def make_pass(runner: PassRunner, problem: Problem, searched: Sequence[str], round: int) -> SearchPass:
    """Ask what is still to find. A reply that cannot be used falls back to the first search, the question."""
    model, prompts = runner.options.tracer, runner.settings.prompts
    done = fill(prompts["search_done"], searches="; ".join(searched[1:])) if searched[1:] else ""
    problem = replace(
        problem, cite=None, episode=(), closing=GAP.join(filter(None, [done, prompts["search_pass"]]))
    )
    request = replace(
        arrange(problem, "xq", "", model.profile, prompts),
        samples=(runner.sample,),
        purpose="trace",
        fields=schema_fields(model.profile, _SCHEMA, "searches"),
        max_output=pass_output(model.profile),
        # On a CPU, thinking takes as long as the reading. Turning it off would change the cached prefix.
        max_thinking=1 if model.profile.slow and not runner.settings.max_thinking else None,
        reserved_usd=runner.limits.reserved_usd + runner.limits.spare_usd * (round > 1),
    )
    try:
        (outcome,) = await runner.send(Stage(STAGE, round), model, request)
    except CostCapError:
        if runner.options.raise_recoverable or round == 1:
            raise
        runner.warn(f"`{runner.options.run.budget.name}` left no room for another round of searching.")
        return SearchPass(())
    if isinstance(outcome, Failed):  # The guards have retried it, and the answer would most likely fail too.
        raise outcome.error
    reasoning = outcome.reasoning.strip() if request.max_thinking is None else ""
    if (reply := _parse(outcome.text)) is None:
        runner.warn(
            "A first pass did not list its searches, so the question was searched for in their place."
        )
        return SearchPass(searched[:1], reasoning)
    known, searches = reply
    if _settles(known, problem):
        searches = []
    elif model.profile.slow and not searches and _has_new_name(known, problem):
        # A small model often stops at the first link of a chain, or guesses the second.
        searches = [known]
    wanted = (fill(prompts["search_wanted"], search=each) for each in searches if each != known)
    note = "\n".join([*([] if _may_be_guess(known, problem) else [known]), *wanted]).strip()
    return SearchPass(searches, reasoning, known, note)


def _settles(known: str, problem: Problem) -> bool:
    """Whether a note gives a figure from the sections for the very thing that was asked.

    A small model then still lists the question in other words, which would double the reading.
    """
    question = problem.meaning or text_of({"content": problem.question})
    asked, shown = {*terms_of(question)}, text_of({"content": problem.context})
    figures = {match["figure"] for match in _NAME_OR_FIGURE.finditer(known) if match["figure"]}
    new = [each for each in figures if each not in question]
    return bool(new) and asked <= {*terms_of(known)} and all(each in shown for each in new)


def _has_new_name(known: str, problem: Problem) -> bool:
    """Whether a note has a name that the question lacks, and no figure that would be the answer."""
    question = folded(text_of({"content": problem.question}))
    new = [match for match in _NAME_OR_FIGURE.finditer(known) if folded(match[0]) not in question]
    return bool(new) and not any(match["figure"] for match in new)


def _may_be_guess(known: str, problem: Problem) -> bool:
    """Whether a note has a name that the model was not shown, or a figure that it may have misread.

    A small model repeats its note in the last read, even where the sections then show that it is wrong.
    """
    question = folded(text_of({"content": problem.question}))
    shown = folded(text_of({"content": problem.context}))
    return any(
        folded(match[0]) not in question and (match["figure"] or folded(match[0]) not in shown)
        for match in _NAME_OR_FIGURE.finditer(known)
    )


def _parse(text: str) -> tuple[str, list[str]] | None:
    """Return `known` and `searches` from the last JSON object that has them. Prose may surround it."""
    for brace in reversed([*re.finditer(r'\{\s*"', text)]):
        with suppress(ValueError, RecursionError):
            value = json.JSONDecoder(strict=False).raw_decode(text, brace.start())[0]
            searches = value.get("searches") or []
            if "searches" in value and isinstance(searches, list | str):
                listed = [searches] if isinstance(searches, str) else searches
                queries = (" ".join(_text(each).split())[:_SEARCH_CHARS] for each in listed)
                return _text(value.get("known")), [*dict.fromkeys(filter(None, queries))][:_MOST_SEARCHES]
    return None


def _text(value: object) -> str:
    """JSON can spell half of a character, which a provider would refuse in the next prompt."""
    return whole_characters(str(value or "")).strip()
