"""A search that the first pass steers, at a cost that does not grow with the input.

1. Code searches for the question, and the model makes a first pass over the best sections.
2. That pass says what is still to find. Code searches for it, and keeps the earlier sections.
3. When nothing is missing, or the rounds are used up, the model reads all the sections with its traces first.
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, zip_longest

from reread.citations.sources import with_passages
from reread.documents.passages import Passages
from reread.errors import InputError
from reread.method.passes import PassRunner
from reread.method.problem import Problem
from reread.method.solve import Prepared
from reread.method.trace_block import Origin, TraceBlock
from reread.method.window import BLOCK_TOKENS
from reread.models.guards.budget import output_ceiling
from reread.models.messages import text_of
from reread.models.options import EngineRequirements, Notify
from reread.models.planned import PlannedPass
from reread.models.profile import Profile
from reread.models.protocol import Reply
from reread.models.run import Event
from reread.models.tokens import MARGIN, estimate_text
from reread.prompts import fill
from reread.selection.caveats import sample_caveat, unread_caveat
from reread.selection.follow_up import ranked, sections_to_keep
from reread.selection.index import index_of
from reread.selection.search_pass import STAGE, SearchPass, make_pass, pass_output, traces_of
from reread.selection.segments import UNKNOWN_WINDOW, prompt_room
from reread.selection.selector import Coverage, SectionPlace, Selection, Selector
from reread.selection.wide_tables import narrowed
from reread.settings import LEAST_READ_TOKENS, Settings
from reread.support.concurrency import in_thread

# A CPU reads some tens of tokens a second, so a local answer takes minutes.
READ_TOKENS, LOCAL_READ_TOKENS = 16_000, 2400
SEARCHES, SLOW_SEARCHES = 3, 2
_FIRST_SHARE = 0.4  # of the reading, for the question's own search
# A shorter section takes this much of the reading, since each further subject distracts a model.
_SECTION_TOKENS, _LEAST_SECTIONS = 240, 10
_SHORT_PASS_TOKENS, _PASS_WORDING_TOKENS = 60, 200
_SHOWN_QUERY_CHARS = 200
_NOT_FOUND = "Not found in what was read."


class Search(Selector):
    @staticmethod
    def requirements(problem: Problem, settings: Settings) -> EngineRequirements:
        """Return room for the sections that are read, whatever the input's length."""
        rest = replace(problem, context="", history=()).local_tokens()
        return EngineRequirements(
            math.ceil(((settings.read_tokens or LOCAL_READ_TOKENS) * 4 / 3 + rest) * MARGIN), 1
        )

    def passes(self, *, full: bool) -> list[PlannedPass]:
        count, prompt = self._rounds - 1, self._wording_tokens + _PASS_WORDING_TOKENS
        if not count:
            return []
        if full:
            return [
                PlannedPass(STAGE, self.tracer, count, count, prompt + self._room, pass_output(self.tracer))
            ]
        prompt += int(self._room * _FIRST_SHARE)
        return [PlannedPass(STAGE, self.tracer, 1, 1, prompt).with_output(_SHORT_PASS_TOKENS)]

    def prompt_tokens(self, layout: str, profile: Profile, *, full: bool) -> int:
        block = sum(each.calls * each.output + BLOCK_TOKENS for each in self.passes(full=full)) * (
            "T" in layout
        )
        sections = min(self._room, math.ceil(self.total_tokens() * MARGIN))
        # Only a known window makes the traces shrink.
        most = self._most_tokens if profile.window else sections + block
        return self._wording_tokens + min(sections + block, most)

    async def select(self, runner: PassRunner) -> Selection:
        question = text_of({"content": self.problem.question}).strip()
        searched, queries, warnings = list[str](), [question], list[str]()
        if kept := await sections_to_keep(runner, self._passages):
            return self._selection(runner, question, queries, [kept], [])
        batches, passes = list[list[range]](), list[SearchPass]()
        for rounds_left in reversed(range(self._rounds)):
            new = [each for each in queries if _plain(each) not in map(_plain, searched)]
            for query in new:
                line = f"searching for: {' '.join(query[:_SHOWN_QUERY_CHARS].split())}"
                runner.options.run.emit(Event("progress", line, "search", runner.index))
            searched += new
            # A search that is repeated is the last, so it takes all the room that is left.
            rounds_left *= bool(new)
            # A note finds the next fact where the model's own search misses it, even if it is a guess.
            queries = [*dict.fromkeys([*new, *(each.known for each in passes[-1:] if each.known), question])]
            # Indexing a large input on the event loop would stall a server's other requests.
            batches.append(
                await in_thread(partial(self._best, queries, batches, rounds_left, warnings.append))
            )
            for text in warnings:
                runner.warn(text)
            if not rounds_left:
                break
            # Each round's sections follow the last one's, so that the passes share a cached prefix.
            problem = self._showing(*([*chain(*batch)] for batch in batches))
            passes.append(await make_pass(runner, problem, searched, len(passes) + 1))
            if not (queries := [*passes[-1].searches]):
                break
        return self._selection(runner, question, searched, batches, passes)

    def _best(
        self, queries: Sequence[str], earlier: Sequence[Sequence[range]], rounds_left: int, warn: Notify
    ) -> list[range]:
        """Return the best new sections that fit this round's share of the reading, in document order."""
        if self._fits_whole:
            return [self._passages.numbers]
        taken, chosen = set(chain(*earlier)), list[range]()
        left = most = self._room - sum(map(self._share, taken))
        if rounds_left:
            left = left // (rounds_left + 1) if earlier else int(left * _FIRST_SHARE)
        index, limit = index_of(self._passages, warn), 3 * max(self._room // _SECTION_TOKENS, _LEAST_SECTIONS)
        search = partial(ranked, index, self.problem, limit=limit)
        ranks = ([each for each in search(query) if each not in taken] for query in queries)
        # Each query asks for another fact, so every one's best section comes before any one's second best.
        for section in dict.fromkeys(filter(None, chain(*zip_longest(*ranks)))):
            while not (taken or chosen) and len(section) > 1 and self._tokens(section) > most:
                section = section[:-1]
            # A round's best section may take more than the round's share.
            if (tokens := self._share(section)) <= (left if chosen else most):
                chosen.append(section)
                left -= tokens
        return sorted(chosen, key=lambda section: section.start)

    def _selection(
        self,
        runner: PassRunner,
        question: str,
        searched: list[str],
        batches: list[list[range]],
        passes: list[SearchPass],
    ) -> Selection:
        sections = sorted(chain(*batches), key=lambda section: section.start)
        shown, total, skipped = sorted({*chain(*sections)}), self.total_tokens(), [*self.problem.skipped]
        read = total if len(shown) == len(self._passages) else min(total - 1, self._tokens(shown))
        places = (self._passages[section[0]].place for section in sections)
        coverage = Coverage(
            read,
            total,
            searched,
            [SectionPlace(p.file, p.page, p.line, str(p)) for p in places],
            skipped=skipped,
        )

        def caveat(answer: str, is_cited: bool) -> str:
            return " ".join(
                filter(None, [sample_caveat(question, answer, is_cited, coverage), unread_caveat(skipped)])
            )

        traces, prepared = traces_of(passes), Prepared()
        if not (shown or runner.options.expects_structure):  # An answer could only be invented.
            prepared = Prepared(outcome=Reply(_NOT_FOUND))
        # If the first search settled it, the answer can go on from the cached read of those sections.
        elif traces and any(batches[1:]) and "T" in self.settings.strategy.layout:
            origin = Origin("reasoning" if all(each.reasoning for each in passes) else "notes")
            preamble = self.settings.prompts["search_preamble"]
            prepared = Prepared(
                block=TraceBlock(preamble, tuple(traces), runner.options.trace_cap, origin=origin)
            )
        return Selection(self._showing(shown), coverage, traces, prepared, caveat)

    def _showing(self, *batches: Sequence[int]) -> Problem:
        evidence = "\n".join(self._render(numbers).rstrip() for numbers in batches if numbers)
        context = fill(self.settings.prompts["search_context"], evidence=evidence)
        cite = self._cited.cite and f"{self._cited.cite} {self.settings.prompts['search_units']}"
        return replace(self._cited, cite=cite, context=context, history=(), shown=frozenset(chain(*batches)))

    def _share(self, section: range) -> int:
        return max(self._tokens(section), min(_SECTION_TOKENS, self._room // _LEAST_SECTIONS))

    def _tokens(self, numbers: Iterable[int]) -> int:
        return estimate_text(self._render(numbers), self.answerer.digits_per_token)

    def _render(self, numbers: Iterable[int]) -> str:
        text = self._passages.render(numbers)
        return narrowed(f"{text}\n").removesuffix("\n") if self.answerer.slow else text

    @property
    def _rounds(self) -> int:
        usual = SLOW_SEARCHES if self.tracer.slow else SEARCHES
        return 1 if self._fits_whole else self.settings.searches or usual

    @cached_property
    def _fits_whole(self) -> bool:
        return self.total_tokens() <= self._room and self._tokens(self._passages.numbers) <= self._room

    @cached_property
    def _room(self) -> int:
        """The most tokens of sections that are shown. A quarter of the prompt is kept for the traces."""
        profile, asked, most = self.answerer, self.settings.read_tokens, self._most_tokens * 3 // 4
        if most < (asked or LEAST_READ_TOKENS):
            remedy = "Lower `read_tokens`" if most >= LEAST_READ_TOKENS else "Shorten the question"
            raise InputError(
                f"Beside the question and the reply, the window of {profile.name} has room to read "
                f"{max(most, 0):,} tokens. {remedy}, or choose a `model` with a larger window."
            )
        return asked or min(most, LOCAL_READ_TOKENS if profile.server or profile.slow else READ_TOKENS)

    @cached_property
    def _most_tokens(self) -> int:
        """The room for the sections and the traces together."""
        # A user who sets the size knows that an unknown window has room for it.
        window = self.answerer.window or UNKNOWN_WINDOW + 3 * (self.settings.read_tokens or 0)
        return prompt_room(window, min(output_ceiling(self.answerer), window // 3), self._wording_tokens)

    @cached_property
    def _wording_tokens(self) -> int:
        problem = self._showing()
        return (self.form.asking(problem, self.settings.prompts) if self.form else problem).local_tokens()

    @cached_property
    def _cited(self) -> Problem:
        return with_passages(self.problem, self.settings.prompts)

    @property
    def _passages(self) -> Passages:
        assert self._cited.passages is not None
        return self._cited.passages


def _plain(query: str) -> list[str]:
    return re.findall(r"\w+", query.casefold())
