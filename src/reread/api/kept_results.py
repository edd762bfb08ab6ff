"""Journal the answered questions of a job that has others still to answer.

Replaying their calls is not enough. A first pass that failed would be tried again, the trace block would
change, and a finished reread would be paid for twice.
"""

from dataclasses import asdict

from reread.api.result import Result
from reread.method.passes import Call
from reread.models.usage import Usage
from reread.storage.journal import JobJournal
from reread.support.json_text import digest, dumps, loads


def keep_result(journal: JobJournal, name: str, result: Result) -> None:
    """Changing what is stored needs a new format version for journals."""
    traces = digest(result.traces)  # stored apart, since a shared reread gives every question the same
    journal.put_note(traces, dumps(result.traces))
    journal.put_note(name, dumps({**asdict(result), "traces": traces}))


def kept_result(journal: JobJournal, name: str) -> Result | None:
    if not (data := journal.get_note(name)):
        return None
    stored = loads(data)
    if not (traces := journal.get_note(stored["traces"])):
        return None
    calls = tuple(
        Call(**{**call, "usage": Usage(**call["usage"]), "replayed": True}) for call in stored["calls"]
    )
    return Result(**{**stored, "traces": loads(traces), "usage": Usage(**stored["usage"]), "calls": calls})
