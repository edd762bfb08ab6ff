"""How much labelled evidence the guided search reads, against one search for the question.

Give a file of questions for `reread eval qa`. Only the first passes are paid for, and no answer is asked for,
so this suits rows whose answers no metric can score. `--replies` keeps the searches that the model wrote, so
that a change to the later ranking can be tried on them for nothing.
"""

import asyncio
from pathlib import Path

from perf.evidence import evidence_read, labelled, parser_of, searching, with_settings
from reread.benchmarks.base import Selection
from reread.evaluation.report.formatting import with_interval
from reread.evaluation.statistics import mean_score
from reread.support.concurrency import few_at_a_time
from reread.support.rows import write_rows

MEASURES = ("read", "all_read", "any_read")


async def measure(given):
    """Return each row's evidence, by the search that found it."""
    async with searching(given) as options:
        chosen = Selection(given.data, subsets=tuple(given.subsets), limit=given.limit, in_order=True)
        searches = {"one search": with_settings(options, searches=1), "guided": options}

        async def row(pair):
            scores = {"id": pair[0].id}
            for name, each in searches.items():
                found = await evidence_read(*pair, each)
                scores[name] = {key: found[key] for key in MEASURES}
            return scores

        return await few_at_a_time(row, [*labelled(chosen, options.settings.prompts)], 16)


def main():
    parser = parser_of("guided_search", __doc__)
    parser.add_argument("--subsets", nargs="+", default=())
    parser.add_argument("--limit", type=int, help="Take only the first rows.")
    parser.add_argument("--scores", type=Path, metavar="FILE", help="Write each row's scores there.")
    given = parser.parse_args()
    rows = asyncio.run(measure(given))
    if given.scores:
        write_rows(given.scores, rows)
    print(f"| {len(rows)} rows | Share read | All read | Any read |\n" + "|---" * 4 + "|")
    for name in ("one search", "guided"):
        means = (mean_score([(row["id"], 100 * row[name][key]) for row in rows]) for key in MEASURES)
        print(f"| {name} | {' | '.join(with_interval(each.mean, each.ci) for each in means)} |")


if __name__ == "__main__":
    main()
