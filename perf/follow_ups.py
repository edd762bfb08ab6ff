"""How much labelled evidence a follow-up's first search reads, against a search for its bare words.

Give a file of questions for `reread eval qa` whose rows have `history` and `evidence`. The only model call is
the one that restates each follow-up. `--replies` keeps those, so that another run pays for none.
"""

import asyncio

from perf.evidence import evidence_read, labelled, parser_of, searching, with_settings
from reread.benchmarks.base import Selection
from reread.evaluation.statistics import bootstrap, mean_score
from reread.method.passes import PassRunner
from reread.selection.follow_up import restated
from reread.support.concurrency import few_at_a_time


async def measure(arguments):
    async with searching(arguments) as opened:
        examples, bare = zip(*labelled(Selection(arguments.data), opened.settings.prompts), strict=True)
        follow_ups = await few_at_a_time(restated, [PassRunner(each, opened) for each in bare], 16)
        print("| Tokens read | Measure | Rows | Bare words | Follow-up | Difference |\n" + "|---" * 6 + "|")
        for tokens in arguments.read_tokens:
            options, found = with_settings(opened, searches=1, read_tokens=tokens), []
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
    parser = parser_of("follow_ups", __doc__)
    parser.add_argument("--read-tokens", type=int, nargs="+", default=[2400])
    asyncio.run(measure(parser.parse_args()))


if __name__ == "__main__":
    main()
