"""Cut passages into segments, and make a sweep's prompts so that each one fits its model's window."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from reread.citations.markers import parse_ranges
from reread.citations.sources import with_passages
from reread.documents.passages import Passages
from reread.errors import InputError
from reread.method.layout import GAP
from reread.method.passes import AnswerForm
from reread.method.problem import Problem
from reread.models.guards.budget import output_ceiling
from reread.models.messages import text_of
from reread.models.planned import PlannedPass
from reread.models.profile import Profile
from reread.models.protocol import Message, Request
from reread.models.schemas import schema_fields
from reread.models.tokens import estimate_messages, estimate_text
from reread.prompts import fill
from reread.selection.links import linked_passages
from reread.selection.segments import UNKNOWN_WINDOW, prompt_room
from reread.settings import Settings

# A model overlooks more as a segment grows, but every segment repeats the question and the state.
SEGMENT_TOKENS, LOCAL_SEGMENT_TOKENS = 8000, 1000
_SHORT_LIST_TOKENS, _LITTLE_EVIDENCE_TOKENS = 50, 250  # at the low end of an estimate
_MAX_REPLY_TOKENS = 8192  # This leaves room for a model whose thinking cannot be turned off.
_MIN_ROOM = 400
_MIN_STATE_TOKENS = 1000
_NUMBER_CHARS = 8
_ANSWER_PROMPTS = ("sweep_answer", "sweep_note", "sweep_linked", "sweep_incomplete")
_REPLY_SCHEMA = {
    "type": "object",
    "properties": {
        # Without this limit, a small model spends most of a sweep's time on its notes.
        "note": {"type": "string", "maxLength": 120},
        "passages": {"type": "array", "items": {"type": "integer"}},
    },
    "required": ["note", "passages"],
    "additionalProperties": False,
}
_LISTED = re.compile(r"""passages["'*]*\s*[:=]\s*(?:\[((?:[^\[\]]|\[[^\[\]]*\])*)\]|null|"?none)""", re.I)
_NOTHING = re.compile(r"(?:-1|\W|none|null|n/a|0)*+", re.I)


@dataclass(frozen=True)
class SweepPrompts:
    """The prompts for one question. `reader` reads the segments, and `answerer` reasons and answers."""

    problem: Problem
    settings: Settings
    answerer: Profile
    reader: Profile
    form: AnswerForm | None = None

    @cached_property
    def passages(self) -> Passages:
        assert self._cited.passages is not None
        return self._cited.passages

    @cached_property
    def segments(self) -> list[Sequence[int]]:
        """The passages of each segment. Every sweep reads the same ones."""
        return list(self.cut(self.passages.numbers))

    @cached_property
    def linked(self) -> list[int]:
        return linked_passages(self.passages, self._question)

    def cut(self, numbers: Sequence[int]) -> Iterator[Sequence[int]]:
        """Cut between passages, into segments that are as long as they may be."""
        start, chars_per_token, room = 0, 4.0, self._segment_room
        while start < len(numbers):
            # The density of the last segment gives a guess at the end, which a count then corrects.
            end, chars = start + 1, self.passages.chars(numbers[start]) + _NUMBER_CHARS
            while end < len(numbers) and chars < room * chars_per_token * 1.1:
                end, chars = end + 1, chars + self.passages.chars(numbers[end]) + _NUMBER_CHARS
            tokens = self.tokens(numbers[start:end])
            chars_per_token = chars / tokens
            while tokens > room and end - start > 1:
                end = start + max(1, (end - start) * room // tokens)
                tokens = self.tokens(numbers[start:end])
            yield numbers[start:end]
            start = end

    def segment_request(self, segment: Iterable[int], state: str = "", *, narrow: bool = False) -> Request:
        """Build the request `[question, state, segment, question]`, with thinking off."""
        task = self._fill("sweep_narrow" if narrow else "sweep_again" if state else "sweep_first")
        text = self._fill("sweep_segment", state=state, segment=self._render(segment), task=task)
        fields = schema_fields(self.reader, _REPLY_SCHEMA, "passages")
        return Request([_user(text)], max_output=_reply_tokens(self.reader), fields=fields, max_thinking=0)

    def reasoning_request(self, evidence: Sequence[int]) -> Request:
        """Ask what is known and what is still to find. The visible reply is the reasoning."""
        text = self._fill("sweep_reasoning", evidence=self._render(evidence))
        return Request(
            [_user(text)], max_output=_reply_tokens(self.answerer), max_thinking=0, purpose="trace"
        )

    def state(self, evidence: Sequence[int], reasoning: str) -> str:
        """Return what goes before each segment. Evidence that does not fit here still reaches the answer."""
        whole = self._fill("sweep_state", evidence=self._render(evidence), reasoning=reasoning)
        if evidence and _tokens(whole, self.reader) <= self.state_room:
            return whole
        return reasoning and self._fill("sweep_note", reasoning=reasoning)

    def shortened(self, reasoning: str) -> str:
        """Return the reasoning, without its middle if it is too long. Its end says what is still to find."""
        room = self._reasoning_room
        while (tokens := max(_tokens(reasoning, self.reader), _tokens(reasoning, self.answerer))) > room:
            keep = len(reasoning) * room // tokens * 2 // 5
            reasoning = f"{reasoning[:keep]} … {reasoning[len(reasoning) - keep :]}"
        return reasoning

    def answer_problem(self, evidence: Sequence[int], reasoning: str, *, complete: bool) -> Problem:
        """Return `[state, evidence, question]`. Each passage comes with its neighbours, if they fit."""
        passages = self.passages
        wider = {
            near
            for number in evidence
            for near in (number - 1, number, number + 1)
            if near in passages.numbers and passages[near].document is passages[number].document
        }
        linked = sorted({*self.linked} & {*evidence}) if evidence else []  # Planning needs no scan.
        shown = sorted(wider) if self.fits(sorted(wider), linked) else evidence
        context = self._fill("sweep_answer", state=self.state((), reasoning), evidence=self._render(shown))
        # The linked passages come again at the end, apart from their look-alikes.
        if linked and self.fits(shown, linked):
            context += self._fill("sweep_linked", evidence=self._render(linked))
        context += "" if complete else self._fill("sweep_incomplete") + GAP
        return replace(self._cited, context=context, history=(), shown=frozenset(shown))

    def passes(self, *, full: bool) -> list[PlannedPass]:
        """List the calls before the answer, without retries and narrowing, which only replies can show."""
        count, reply = len(self.segments), _reply_tokens(self.reader)
        reply = reply if full else min(reply, _SHORT_LIST_TOKENS)
        wording = estimate_messages(self.segment_request(()).messages, self.reader.digits_per_token)
        prompt = wording + math.ceil(self._text_tokens / count)
        planned = [PlannedPass("sweep 1", self.reader, count, count, prompt)]
        for number in range(2, self.settings.sweeps + 1):
            state = self._found_tokens(self.state_room, full=full)
            planned.append(PlannedPass("reasoning", self.answerer, 1, 1, self.answer_tokens(full=full)))
            planned.append(PlannedPass(f"sweep {number}", self.reader, count, count, prompt + state))
        return [each.with_output(reply) for each in planned]

    def answer_tokens(self, *, full: bool) -> int:
        """Estimate the answer's prompt, with as much evidence as fits if `full`, and else with little."""
        wording = self.answer_problem((), "", complete=False).local_tokens()
        return wording + self._found_tokens(self._answer_room, copies=2, full=full)  # Linked ones come twice.

    def _found_tokens(self, room: int, *, copies: int = 1, full: bool) -> int:
        most = copies * self._text_tokens + self._reasoning_room
        return min(room, most, room if full else _LITTLE_EVIDENCE_TOKENS)

    @cached_property
    def _text_tokens(self) -> int:
        return sum(map(self.tokens, self.segments))

    def tokens(self, numbers: Iterable[int]) -> int:
        return _tokens(self._render(numbers), self.reader)

    def fits(self, *lists: Sequence[int]) -> bool:
        return sum(_tokens(self._render(each), self.answerer) for each in lists) <= self.evidence_room

    @property
    def evidence_room(self) -> int:
        return self._answer_room - self._reasoning_room

    @property
    def state_room(self) -> int:
        return min(self._reader_room - self._segment_room, max(_MIN_STATE_TOKENS, self._segment_room // 2))

    @property
    def _reasoning_room(self) -> int:
        return min(self.state_room // 2, self._answer_room // 4)

    @cached_property
    def _segment_room(self) -> int:
        asked, most = self.settings.segment_tokens, self._reader_room * 3 // 4
        if asked and asked > most:
            raise InputError(
                f"`segment_tokens={asked}` leaves no room for the question, the state and the reply in the "
                f"window of {self.reader.name}. The most that fits is {most}."
            )
        return asked or min(LOCAL_SEGMENT_TOKENS if self.reader.one_at_a_time else SEGMENT_TOKENS, most)

    @cached_property
    def _reader_room(self) -> int:
        fixed = [*self.segment_request(()).messages, _user(self._fill("sweep_again"))]
        return self._room(self.reader, fixed, _reply_tokens(self.reader))

    @cached_property
    def _answer_room(self) -> int:
        problem, profile = self._cited, self.answerer
        texts = [self._fill(name) for name in _ANSWER_PROMPTS]
        texts += [self._question, problem.ending, *(each.question + each.answer for each in problem.earlier)]
        texts += [self.form.instruction(self.settings.prompts)] if self.form else []
        share = (profile.window or UNKNOWN_WINDOW) // (2 if profile.output_limit else 3)
        fixed = [*problem.system, *map(_user, texts), *problem.episode]
        return self._room(profile, fixed, min(output_ceiling(profile), share))

    def _room(self, profile: Profile, fixed: Sequence[Message], reply_tokens: int) -> int:
        """Return the estimated tokens that a prompt may hold besides `fixed`."""
        # A user who sets the size of a segment knows that an unknown window has room for it.
        window = profile.window or UNKNOWN_WINDOW + 2 * (self.settings.segment_tokens or 0)
        taken = estimate_messages(fixed, profile.digits_per_token)
        if (room := prompt_room(window, reply_tokens, taken)) < _MIN_ROOM:
            raise InputError(
                f"The {window:,}-token window of {profile.name} is too small for a sweep: the question and "
                f"the instructions take {taken:,} tokens, and the reply {reply_tokens:,}. Shorten them, "
                "lower `max_output`, or choose a `model` with a larger window."
            )
        return room

    @cached_property
    def _cited(self) -> Problem:
        return with_passages(self.problem, self.settings.prompts)

    @cached_property
    def _question(self) -> str:
        return text_of({"content": self.problem.question}).strip()

    def _fill(self, prompt: str, **values: str) -> str:
        return fill(self.settings.prompts[prompt], question=self._question, **values)

    def _render(self, numbers: Iterable[int]) -> str:
        return self.passages.render(numbers).rstrip()


def chosen_passages(reply: str, segment: Sequence[int], state: str) -> list[int] | None:
    """Return the segment's passages that a reply lists, in its order, or None if it holds no such list.

    A model with no schema writes code fences, `"#12"` and ranges, so this does not insist on valid JSON.
    """
    if not (lists := _LISTED.findall(reply)):
        return None
    # The note comes first, and may quote a list from the document.
    given, known = lists[-1], set(segment)
    listed = (
        number
        for numbers in parse_ranges(given)
        for number in range(max(numbers.start, segment[0]), min(numbers.stop, segment[-1] + 1))
    )
    chosen = list(dict.fromkeys(number for number in listed if number in known))
    # A list of quotations or of unknown numbers must not be taken to mean that nothing is there.
    may_repeat_state = state and any(parse_ranges(given))
    return chosen if chosen or may_repeat_state or _NOTHING.fullmatch(given) else None


def _reply_tokens(profile: Profile) -> int:
    return min(_MAX_REPLY_TOKENS, output_ceiling(profile), (profile.window or UNKNOWN_WINDOW) // 4)


def _tokens(text: str, profile: Profile) -> int:
    return estimate_text(text, profile.digits_per_token)


def _user(text: str) -> Message:
    return {"role": "user", "content": text}
