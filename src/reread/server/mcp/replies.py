"""What the tools return: text, and the same as structured content, small enough for an agent's context."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Literal

from mcp.types import CallToolResult, TextContent
from pydantic import BaseModel

from reread.asking.planning.estimate import Estimate
from reread.asking.result import Result
from reread.citations.checks import Check
from reread.citations.sources import Citation, format_sources
from reread.selection.selector import Coverage, QueryResult
from reread.support.amounts import counted, dollars
from reread.support.files import home, replacing
from reread.support.json_text import digest, dumps, whole_characters

_ANSWER_CHARS = 6000
_CITATIONS = _CHECKS = 30
_QUOTES_CHARS = 4000  # for all quotations together
_LISTED = 10  # the most warnings, files or unread places
_LINE_CHARS = 400
_ERROR_CHARS = 2000
_READINGS = {"sweep": "read in segments", "search": "searched", "query": "queried"}


class Answer(BaseModel):
    id: str  # A follow-up gives this as `follows`.
    answer: str
    citations: list[Citation]
    checks: list[Check]  # the failed ones first
    strategy: str
    complete: bool  # false if a file, a page or a segment could not be read
    coverage: Coverage | None
    query: QueryResult | None
    warnings: list[str]
    cost_usd: float | None


class JobStatus(BaseModel):
    """The keys of an `Answer` join these once the status is `done`."""

    model_config = {"extra": "allow"}

    id: str
    status: Literal["running", "done", "cancelled"]
    progress: str = ""


class FileSize(BaseModel):
    file: str
    tokens: int


class Price(BaseModel):
    """The cost lies between `low_usd` and `high_usd`. `left_usd` is what the server may still spend."""

    files: int
    tokens: int
    documents: list[FileSize]
    strategy: str
    sweep: bool
    calls: int
    low_usd: float | None
    high_usd: float | None
    left_usd: float | None
    warnings: list[str]


def answer_reply(result: Result, answer_id: str, *, is_job: bool) -> CallToolResult:
    shown = result.citations[:_CITATIONS]
    citations = [_shortened(each, _QUOTES_CHARS // len(shown)) for each in shown]
    text = _cut(result.answer.strip(), _ANSWER_CHARS)
    coverage, warnings = result.coverage, _few(result.warnings)
    checks = sorted(result.checks, key=lambda check: not check.failed)[:_CHECKS]
    is_cut = len(shown) < len(result.citations) or len(checks) < len(result.checks)
    query = result.query and _shortened_query(result.query)
    if is_cut or query != result.query or len(result.answer.strip()) > _ANSWER_CHARS:
        warnings.append(f"The answer or its list of sources was too long, and is cut here. {_saved(result)}")
    answer = Answer(
        id=answer_id,
        answer=text,
        citations=citations,
        checks=[_shortened_check(each, result.answer) for each in checks],
        strategy=result.strategy,
        complete=result.complete,
        coverage=coverage and _shortened_coverage(coverage),
        query=query,
        warnings=warnings,
        cost_usd=result.cost_usd,
    )
    sources = f"Sources, in the documents' own words:\n{format_sources(citations)}" if citations else ""
    content = JobStatus(status="done", **dict(answer)) if is_job else answer
    follow_up = f"To ask a follow-up, set `follows` to {answer_id}."
    return _reply(content, text, sources, follow_up, *_labelled(warnings))


def running_reply(job_id: str, progress: str) -> CallToolResult:
    status = JobStatus(id=job_id, status="running", progress=_cut(progress, _LINE_CHARS))
    return _reply(status, f"Job {job_id} is running ({status.progress}). Call `result` with this id.")


def cancelled_reply(job_id: str) -> CallToolResult:
    text = f"Job {job_id} was cancelled, and has no answer. Asking the same again resumes it."
    return _reply(JobStatus(id=job_id, status="cancelled"), text)


def price_reply(estimate: Estimate, left_usd: float | None, warnings: Sequence[str]) -> CallToolResult:
    sizes = estimate.documents
    price = Price(
        files=len(sizes),
        tokens=sum(each.tokens for each in sizes),
        documents=[
            FileSize(file=_cut(each.name, _LINE_CHARS), tokens=each.tokens) for each in sizes[:_LISTED]
        ],
        strategy=estimate.strategy,
        sweep=estimate.strategy == "sweep",
        calls=estimate.calls,
        low_usd=estimate.low.cost_usd,
        high_usd=estimate.high.cost_usd,
        left_usd=left_usd,
        warnings=_few(warnings),
    )
    cost = "unknown" if price.high_usd is None else f"{dollars(price.low_usd)} to {dollars(price.high_usd)}"
    summary = (
        f"{counted(price.files, 'file')}, about {price.tokens:,} tokens, "
        f"{_READINGS.get(price.strategy, 'read whole')} in up to {counted(price.calls, 'call')}. "
        f"Estimated cost: {cost}. Nothing was sent."
    )
    if left_usd is not None:
        summary += f" This server may spend {dollars(left_usd)} more."
    largest = "\n".join(
        ["Largest files:", *(f"{each.file}: {each.tokens:,} tokens" for each in price.documents)]
    )
    return _reply(price, summary, largest if price.files > 1 else "", *_labelled(price.warnings))


def error_reply(message: str) -> CallToolResult:
    return CallToolResult(content=[TextContent(text=_cut(message, _ERROR_CHARS))], is_error=True)


def _reply(content: BaseModel, *paragraphs: str) -> CallToolResult:
    text = TextContent(text="\n\n".join(filter(None, paragraphs)))
    return CallToolResult(content=[text], structured_content=content.model_dump(mode="json"))


def _shortened(citation: Citation, chars: int) -> Citation:
    return replace(
        citation,
        file=_cut(citation.file, _LINE_CHARS),
        place=_cut(citation.place, _LINE_CHARS),
        quote=_cut(citation.quote, chars),
        header=_cut(citation.header, min(chars, _LINE_CHARS)),
    )


def _shortened_check(check: Check, answer: str) -> Check:
    stripped = len(answer) - len(answer.lstrip())
    text, detail = _cut(check.text, _LINE_CHARS // 2), _cut(check.detail, _LINE_CHARS // 2)
    return replace(check, text=text, detail=detail, start=check.start - stripped, end=check.end - stripped)


def _shortened_coverage(coverage: Coverage) -> Coverage:
    read = [
        replace(each, file=_cut(each.file, _LINE_CHARS), place=_cut(each.place, _LINE_CHARS))
        for each in coverage.read[:_LISTED]
    ]
    searches, failed, skipped = map(_few, (coverage.searches, coverage.failed, coverage.skipped))
    return replace(coverage, read=read, searches=searches, failed=failed, skipped=skipped)


def _shortened_query(query: QueryResult) -> QueryResult:
    sizes = accumulate(len(dumps(row)) for row in query.rows)
    return replace(query, rows=query.rows[: sum(size <= _QUOTES_CHARS for size in sizes)])


def _saved(result: Result) -> str:
    """Keep the whole of a paid answer, and say where. It quotes the files, so its folder is private."""
    whole = {key: result.to_json()[key] for key in ("answer", "citations", "checks", "query")}
    path = home() / "answers" / f"{digest(whole)[:16]}.json"
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path) as partial:
            partial.write_bytes(dumps(whole))
    except OSError as error:
        return f"The whole could not be saved in {path.parent}: {error.strerror}."
    return f"The whole is in {path}."


def _labelled(warnings: Sequence[str]) -> list[str]:
    return [f"Warning: {each}" for each in warnings]


def _few(lines: Sequence[str]) -> list[str]:
    more = [f"There are {len(lines) - _LISTED:,} more."] if len(lines) > _LISTED else []
    return [*(_cut(line, _LINE_CHARS) for line in lines[:_LISTED]), *more]


def _cut(text: str, chars: int) -> str:
    """A file name that is not UTF-8 holds lone surrogates, which the protocol's JSON cannot carry."""
    return whole_characters(text if len(text) <= chars else f"{text[:chars]} […]")
