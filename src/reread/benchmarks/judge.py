"""Ask a model whether an answer matches its reference. The judge is not told who gave the answer."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace

from reread.benchmarks.loading import Example
from reread.benchmarks.qa import final_answer
from reread.errors import ModelError
from reread.models.call import call, why_no_answer
from reread.models.protocol import Failed, Model, Request
from reread.prompts import Prompts

ATTEMPTS = 3


@dataclass(frozen=True)
class Judgement:
    correct: bool | None  # None is a judge failure, and `reason` then says what went wrong
    reason: str
    error: ModelError | None = None  # set when the call itself failed; a transient one is worth a retry


def judge_request(example: Example, answer: str, prompts: Prompts) -> Request:
    """The case is sent as JSON, so that an answer cannot pass for the reference or for an instruction."""
    case = {"question": example.problem.question, "reference": example.gold, "answer": final_answer(answer)}
    return Request(
        [
            {"role": "system", "content": prompts["judge_system"]},
            {"role": "user", "content": json.dumps(case, ensure_ascii=False, indent=1)},
        ]
    )


async def judge(model: Model, example: Example, answer: str, prompts: Prompts) -> Judgement:
    """The caller decides whether the error of a failed call stops the run."""
    request, trouble = judge_request(example, answer, prompts), ""
    for sample in range(ATTEMPTS):
        # Each attempt has its own sample number, or the journal would replay the unreadable reply.
        [outcome] = await call(model, replace(request, samples=(sample,)))
        if isinstance(outcome, Failed):
            return Judgement(None, f"The judge's call failed: {outcome.error}", outcome.error)
        if outcome.answer and (verdict := _read_verdict(outcome.answer)):
            return verdict
        trouble = str(why_no_answer(outcome, model.profile) or f"It said: {outcome.text.strip()[:200]}")
    return Judgement(None, f"The judge gave no readable verdict in {ATTEMPTS} attempts. {trouble}")


def _read_verdict(reply: str) -> Judgement | None:
    """The JSON object with a Boolean `correct`, amid any prose. Objects that disagree are no verdict."""
    verdicts, decoder = [], json.JSONDecoder(strict=False)
    for opening in re.finditer(r'\{\s*"', reply):
        with suppress(ValueError, RecursionError):
            found = decoder.raw_decode(reply, opening.start())[0]
            if isinstance(found.get("correct"), bool):
                verdicts.append(Judgement(found["correct"], str(found.get("reason") or "")))
    return verdicts[-1] if len({verdict.correct for verdict in verdicts}) == 1 else None
