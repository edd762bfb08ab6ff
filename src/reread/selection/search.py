"""Show the model only the sections that best match the question, at a cost that the input cannot raise."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain

from reread.citations.sources import with_passages
from reread.documents.passages import Passages
from reread.errors import InputError
from reread.method.passes import PassRunner
from reread.method.problem import Problem
from reread.method.solve import Prepared
from reread.models.guards.budget import output_ceiling
from reread.models.messages import text_of
from reread.models.options import EngineRequirements
from reread.models.profile import Profile
from reread.models.protocol import Reply
from reread.models.run import Event
from reread.models.tokens import MARGIN, estimate_text
from reread.prompts import fill
from reread.selection.index import index_of
from reread.selection.segments import UNKNOWN_WINDOW, prompt_room
from reread.selection.selector import Coverage, SectionPlace, Selection, Selector, unread_caveat
from reread.settings import Settings
from reread.support.concurrency import in_thread

# A CPU reads some tens of tokens a second, so a local answer takes minutes.
READ_TOKENS, LOCAL_READ_TOKENS = 16_000, 2000
_LEAST_READ_TOKENS = 200
_SHORT_SECTION_TOKENS = 40
_NOT_FOUND = "Not found in what was read."
_COUNTS = re.compile(
    r"\b(?:how (?:many|often)|count|number of|total|sum of|average|list|enumerate|all|every|each|most|least"
    r"|combien|wie viele|cu[aá]nt[oa]s|quant[oaie]s?)\b"
    r"|多少|几|幾|所有|列出|いくつ|何[件回人個]|すべて|全て|몇|모든",
    re.IGNORECASE,
)
_DENIES = re.compile(
    r"\b(?:no|not|none|never|nothing|nowhere|neither|cannot|absent|unknown|lacks?)\b|n['’]t\b", re.I
)


class Search(Selector):
    @staticmethod
    def requirements(problem: Problem, settings: Settings) -> EngineRequirements:
        """Return room for the sections that are read, whatever the input's length."""
        rest = replace(problem, context="", history=()).local_tokens()
        return EngineRequirements(math.ceil(((settings.read_tokens or LOCAL_READ_TOKENS) + rest) * MARGIN), 1)

    def prompt_tokens(self, layout: str, profile: Profile, *, full: bool) -> int:
        return self._wording_tokens + min(self._room, math.ceil(self.total_tokens() * MARGIN))

    async def select(self, runner: PassRunner) -> Selection:
        question = text_of({"content": self.problem.question}).strip()
        runner.options.run.emit(Event("progress", f"searching for: {question}", "search", runner.index))
        # Indexing a large input on the event loop would stall a server's other requests.
        sections = await in_thread(lambda: self._best_sections(question))
        shown, total, skipped = [*chain(*sections)], self.total_tokens(), [*self.problem.skipped]
        read = total if len(shown) == len(self._passages) else min(total - 1, self._tokens(shown))
        places = (self._passages[section[0]].place for section in sections)
        coverage = Coverage(
            read,
            total,
            [question],
            [SectionPlace(p.file, p.page, p.line, str(p)) for p in places],
            skipped=skipped,
        )

        def caveat(answer: str, is_cited: bool) -> str:
            return " ".join(
                filter(None, [_sample_caveat(question, answer, is_cited, coverage), unread_caveat(skipped)])
            )

        # With nothing to read, an answer could only be invented.
        settled = None if shown or runner.options.expects_structure else Prepared(outcome=Reply(_NOT_FOUND))
        return Selection(self._showing(shown), coverage, prepared=settled, caveat=caveat)

    def _best_sections(self, question: str) -> list[range]:
        """Return the best sections that fit, in document order. An input that fits is shown whole."""
        passages, left, chosen = self._passages, self._room, list[range]()
        if self.total_tokens() <= left and self._tokens(passages.numbers) <= left:
            return [passages.numbers]
        for section in index_of(passages).search(question, limit=left // _SHORT_SECTION_TOKENS):
            while not chosen and len(section) > 1 and self._tokens(section) > left:
                section = section[:-1]
            if (tokens := self._tokens(section)) <= left:
                chosen.append(section)
                left -= tokens
        return sorted(chosen, key=lambda section: section.start)

    def _showing(self, numbers: Sequence[int]) -> Problem:
        context = fill(
            self.settings.prompts["search_answer"], evidence=self._passages.render(numbers).rstrip()
        )
        return replace(self._cited, context=context, history=(), shown=frozenset(numbers))

    def _tokens(self, numbers: Iterable[int]) -> int:
        return estimate_text(self._passages.render(numbers), self.answerer.digits_per_token)

    @cached_property
    def _room(self) -> int:
        """The most tokens of sections that the model is shown."""
        profile, asked = self.answerer, self.settings.read_tokens
        # A user who sets the size knows that an unknown window has room for it.
        window = profile.window or UNKNOWN_WINDOW + 2 * (asked or 0)
        most = prompt_room(window, min(output_ceiling(profile), window // 3), self._wording_tokens)
        if most < (asked or _LEAST_READ_TOKENS):
            raise InputError(
                f"Beside the question and the reply, the {window:,}-token window of {profile.name} has room "
                f"to read {max(most, 0):,} tokens. Lower `read_tokens`, or choose a larger `model`."
            )
        return asked or min(most, LOCAL_READ_TOKENS if profile.server or profile.speed else READ_TOKENS)

    @cached_property
    def _wording_tokens(self) -> int:
        problem = self._showing(())
        return (self.form.asking(problem, self.settings.prompts) if self.form else problem).local_tokens()

    @cached_property
    def _cited(self) -> Problem:
        return with_passages(self.problem, self.settings.prompts)

    @property
    def _passages(self) -> Passages:
        assert self._cited.passages is not None
        return self._cited.passages


def _sample_caveat(question: str, answer: str, is_cited: bool, coverage: Coverage) -> str:
    """Say that only part was read, if the answer could pass for a full count or for proof of absence."""
    if coverage.read_tokens == coverage.total_tokens:
        return ""
    if _COUNTS.search(question):
        doubt = "a count, a total or a list may be incomplete unless a source states it"
    elif not is_cited or _DENIES.search(answer):
        doubt = "what was not found there may be elsewhere in the input"
    else:
        return ""
    return (
        f"The search read only {coverage.read_tokens:,} of {coverage.total_tokens:,} tokens, so {doubt}. "
        "To read everything, ask again with --strategy sweep."
    )
