"""Give a whole answer its sources and its checks, sentence by sentence or field by field."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from reread.citations.attribution import Match, Sources, denies
from reread.citations.checks import Check, Checker, Status
from reread.citations.markers import parse_ranges, without_references
from reread.citations.renumbering import Renumberer, Sentence, split_sentences
from reread.citations.sources import Citation
from reread.citations.terms import key_terms

_JSON_TOKEN = re.compile(r'(?P<string>"(?:[^"\\]|\\.)*+")(?P<key>\s*:)?|(?P<depth>[\[\]{}])|[\w.+-]+')
_WORST_FIRST: tuple[Status, ...] = ("wrong", "unsupported", "computed", "found")
_MOST_NAMED, _NAMED_CHARS = 10, 120
_MOST_LISTED = 100
_VERDICTS = {"wrong": "is wrong", "unsupported": "was not found in the sources"}


@dataclass(frozen=True)
class FieldCheck:
    """The sources of one field of a typed answer. The status is None if there are no words to look for."""

    status: Status | None
    sources: tuple[int, ...]  # the numbers of citations


@dataclass(frozen=True)
class CheckedAnswer:
    text: str = ""
    citations: Sequence[Citation] = ()
    checks: Sequence[Check] = ()
    fields: Mapping[str, FieldCheck] = field(default_factory=dict)
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Typed:
    """Where an answer's JSON is, and what is known of it."""

    start: int
    end: int
    schema: str = ""  # as JSON text
    listed: str = ""  # the passages that the model gave for the whole object, such as `[3, 12]`


@dataclass(frozen=True)
class _Claim:
    """A sentence, without its markers."""

    words: str
    match: Match
    cited: Sequence[int]  # its passages
    start: int  # where it is in the answer, or where the JSON value that holds it is
    end: int
    field: str | None = None


def check_answer(
    answer: str,
    question: str,
    sources: Sources,
    typed: Typed | None = None,
    *,
    has_markers: bool = False,
    given: str = "",
    source_text: str = "",
) -> CheckedAnswer:
    """Find the sources and make the checks. The text changes only in its markers, if it `has_markers`."""
    renumberer = Renumberer(sources, question)
    rewrite = renumberer.rewrite if has_markers else lambda sentence: Sentence(sentence, sentence)
    if typed:
        text, claims = _typed_claims(answer, question, sources, typed, rewrite)
    else:
        text, claims, sentences = "", [], [*map(rewrite, split_sentences(answer))]
        # "Yes" is matched by its question, but beside a fuller sentence it says as little as a blank line.
        has_terms = [bool(key_terms(without_references(each.words))) for each in sentences]
        is_bare = not any(has_terms) and not denies(answer)
        for sentence, is_full in zip(sentences, has_terms, strict=True):
            match = Match(sources, sentence.words, question if is_full or is_bare else "", sentence.cited)
            cited = [*dict.fromkeys([*sentence.cited, *match.sources])]
            claims.append(_Claim(sentence.words, match, cited, len(text), len(text := text + sentence.text)))

    checker = Checker(sources, " ".join(claim.words for claim in claims), question, given, source_text)
    found = [checker.check(claim.words, claim.match, claim.cited) for claim in claims]
    if any(check.failed for own in found for check in own):  # The working may come after the result.
        found = [checker.check(claim.words, claim.match, claim.cited) for claim in claims]

    checks, fields = list[Check](), dict[str, FieldCheck]()
    for claim, own in zip(claims, found, strict=True):
        numbers = {number: renumberer.cite([number]) for number in _passages(claim, own, sources)}
        checks += (_placed(check, claim, text, numbers) for check in own)
        if claim.field is not None:
            earlier = fields.get(claim.field, FieldCheck(None, ()))
            status = worst(
                [earlier.status, worst([check.status for check in own]) or _status(claim, sources)]
            )
            fields[claim.field] = FieldCheck(status, (*dict.fromkeys([*earlier.sources, *numbers.values()]),))
    warnings = [*_marker_warnings(renumberer.removed), *_check_warnings(checks)]
    if has_markers and not (renumberer.citations or source_text):
        warnings.append("The answer cites no source, so nothing in it has been traced to the documents.")
    return CheckedAnswer(text, renumberer.citations, checks, fields, warnings)


def worst(statuses: Sequence[Status | None]) -> Status | None:
    return next((status for status in _WORST_FIRST if status in statuses), None)


def _typed_claims(
    answer: str, question: str, sources: Sources, typed: Typed, rewrite: Callable[[str], Sentence]
) -> tuple[str, list[_Claim]]:
    """Return the answer with its strings' markers rewritten, and a claim for each sentence of a value."""
    listed = [number for each in parse_ranges(typed.listed) for number in each[:_MOST_LISTED]]
    listed = [number for number in listed if number in sources.finder.texts]
    text, end, claims = "", 0, []
    values = [*_json_values(answer, typed)]
    is_alone = len({name for _, name, _ in values}) == 1
    for token, name, key in values:
        text, end, written = text + answer[end : token.start()], token.end(), token[0]
        value = json.loads(written) if token["string"] else written
        sentences = [*map(rewrite, split_sentences(value))]
        if (new := "".join(sentence.text for sentence in sentences)) != value:
            written = json.dumps(new, ensure_ascii=False)
        # No source need have the words of a value that the schema offers, so its question finds it.
        is_boolean = written in ("true", "false")
        is_label = is_boolean or written == "null" or bool(token["string"] and written in typed.schema)
        subject = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", f"{name or ''} {key}")
        is_by_name = is_boolean and any(map(sources.finder.holders, key_terms(subject)))
        subject += "" if is_by_name else f" {question}"
        for sentence in filter(lambda each: each.text.strip(), sentences):
            words = "" if is_label else sentence.words
            said = sentence.words if denies(sentence.words) else words
            match = Match(sources, said, subject, [*sentence.cited, *listed], links=False)
            allowed = [number for number in listed if match.allows([number])]
            related = [*filter(match.shares_words, allowed)]
            # One list covers every field, so a field takes only the passages that bear on it.
            if is_label:
                near = [number for number in allowed if not match.is_far_off(number)]
                cited = (related if is_by_name else []) or near or match.sources
            else:
                cited = [*sentence.cited, *match.sources] or related or (allowed if is_alone else [])
            start = len(text)
            claims.append(_Claim(words, match, [*dict.fromkeys(cited)], start, start + len(written), name))
        text += written
    return text + answer[end:], claims


def _json_values(answer: str, typed: Typed) -> Iterator[tuple[re.Match[str], str | None, str]]:
    """Yield each string, number and constant, with its top-level field and the nearest key."""
    depth, name, key = 0, None, ""
    for token in _JSON_TOKEN.finditer(answer, typed.start, typed.end):
        if token["depth"]:
            depth += 1 if token[0] in "[{" else -1
        elif token["key"]:
            key = json.loads(token["string"])
            name = key if depth == 1 else name
        else:
            yield token, name, key


def _passages(claim: _Claim, checks: Sequence[Check], sources: Sources) -> list[int]:
    """Return a claim's sources. Beside a table's row, one that only words found must share a name with it."""
    holders = [number for check in checks for number in check.sources]
    if not any(map(sources.passages.header, holders)):
        return [*claim.cited, *holders]
    names = {name for number in holders for name in sources.names(number)}
    return [*holders, *(n for n in claim.cited if n not in claim.match.sources or names & sources.names(n))]


def _status(claim: _Claim, sources: Sources) -> Status | None:
    """Return the status of a value that has no figure or quotation."""
    if denies(claim.words) or not (terms := key_terms(claim.words)):
        return None
    if all(sources.finder.holders(term).intersection(claim.cited) for term in terms):
        return "found"
    return None if claim.match.sources else "unsupported"


def _placed(check: Check, claim: _Claim, answer: str, numbers: Mapping[int, int]) -> Check:
    """Return the check with its place in the whole answer, and with citations for its passages."""
    start, end = claim.start + check.start, claim.start + check.end
    if len(claim.words) != claim.end - claim.start:  # JSON quotes the sentence, and may escape parts of it.
        at = answer.find(check.text, start, claim.end)
        start, end = (at, at + len(check.text)) if at >= 0 else (claim.start, claim.end)
    sources = tuple(dict.fromkeys(numbers[number] for number in check.sources))
    return replace(check, text=answer[start:end], sources=sources, start=start, end=end, field=claim.field)


def _marker_warnings(removed: Mapping[str, str]) -> Iterator[str]:
    for reason in dict.fromkeys(removed.values()):
        names = [name for name in removed if removed[name] == reason]
        yield f"The answer cited {reason}, so {', '.join(names[:_MOST_NAMED])} was removed."


def _check_warnings(checks: Sequence[Check]) -> Iterator[str]:
    noted: dict[str, Check] = {}
    has_result = any(check.status == "computed" for check in checks)  # Its operands then need no unit.
    for check in sorted(checks, key=lambda check: _WORST_FIRST.index(check.status)):
        if check.failed or (check.detail and not (has_result and check.status == "found")):
            noted.setdefault(check.text if check.failed else check.detail, check)
    for check in [*noted.values()][:_MOST_NAMED]:
        verdict = _VERDICTS.get(check.status, "has no unit")
        text = check.text[:_NAMED_CHARS] + "…" * (len(check.text) > _NAMED_CHARS)
        yield f"“{text}” {verdict}{': ' * bool(check.detail)}{check.detail}."
    if len(noted) > _MOST_NAMED:
        yield f"{len(noted) - _MOST_NAMED:,} more figures or quotations need a look. They are in `checks`."
