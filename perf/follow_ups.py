"""How much labelled evidence a follow-up's first search reads, against a search for its bare words.

Give a file of questions for `reread eval qa` whose rows have `history` and `evidence`. The only model call is
the one that restates each follow-up. `--replies` keeps those, so that another run pays for none.
"""

import argparse
import asyncio
from dataclasses import replace
from pathlib import Path

from reread.benchmarks.base import Selection
from reread.benchmarks.evidence import measure_evidence
from reread.benchmarks.qa import Qa
from reread.citations.sources import with_passages
from reread.evaluation.statistics import bootstrap, mean_score
from reread.method.passes import PassRunner, SolveOptions
from reread.models.guards.budget import Budget
from reread.models.guards.journal import decode_reply, encode_reply
from reread.models.options import EngineRequirements
from reread.models.protocol import Reply
from reread.selection.follow_up import restated
from reread.selection.search import Search
from reread.session import Session
from reread.support.concurrency import few_at_a_time
from reread.support.files import replacing


class Replies:
    """A journal with a file for each reply."""

    def __init__(self, folder):
        self.path = lambda key: folder / key.replace(":", "-")

    def get(self, key):
        return decode_reply(self.path(key).read_bytes()) if self.path(key).exists() else None

    def put(self, key, outcome, request):
        if isinstance(outcome, Reply):
            with replacing(self.path(key)) as partial:
                partial.write_bytes(encode_reply(outcome))


async def evidence_read(example, problem, options):
    profile = options.answerer.profile
    selection = await Search(problem, options.settings, profile, profile).select(PassRunner(problem, options))
    return measure_evidence(example.evidence, problem.passages, selection.problem.shown, [])


async def measure(arguments):
    async with Session(
        arguments.model, base_url=arguments.base_url, strategy="search", searches=1
    ) as session:
        settings, prompts = session.settings, session.settings.prompts
        opened = await session.lend(EngineRequirements(), print)
        model = opened.guarded(Budget(), arguments.replies and Replies(arguments.replies))
        examples = [e for e in Qa().load(Selection(arguments.data), prompts, print) if e.evidence]
        bare, split = [], {}
        for example in examples:
            cited = with_passages(example.problem, prompts, example.documents)
            bare.append(replace(cited, passages=split.setdefault(cited.context, cited.passages)))
        runners = [PassRunner(each, SolveOptions(model, settings)) for each in bare]
        follow_ups = await few_at_a_time(restated, runners, 16)
        print("| Tokens read | Measure | Rows | Bare words | Follow-up | Difference |\n" + "|---" * 6 + "|")
        for tokens in arguments.read_tokens:
            options, found = SolveOptions(model, replace(settings, read_tokens=tokens)), []
            for example, *problems in zip(examples, bare, follow_ups, strict=True):
                found.append([await evidence_read(example, each, options) for each in problems])
            for name in ("read", "any_read"):
                scores = [
                    (e.id, 100 * a[name], 100 * b[name]) for e, (a, b) in zip(examples, found, strict=True)
                ]
                means = [mean_score([(row[0], row[at]) for row in scores]) for at in (1, 2)]
                gain = bootstrap([(id, after - before) for id, before, after in scores])
                cells = " | ".join(
                    f"{each.mean:.1f} [{each.ci[0]:.1f}, {each.ci[1]:.1f}]" for each in (*means, gain)
                )
                print(f"| {tokens:,} | {name} | {len(scores)} | {cells} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--base-url")
    parser.add_argument("--replies", type=Path)
    parser.add_argument("--read-tokens", type=int, nargs="+", default=[2400])
    asyncio.run(measure(parser.parse_args()))


if __name__ == "__main__":
    main()
