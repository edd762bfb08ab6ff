"""Simulated cost of a follow-up on an input that is read whole. Run as `python -m perf.chat_cost`.

The first question gets the default method, and the figures are the mean of the two follow-ups after it.
Replies have the lengths of the paper's novel task. The cache's rule and the prices are DeepSeek's.
"""

from dataclasses import replace

import reread
from perf.simulated import NOVEL, billed_dollars, simulated

PROFILES = [replace(NOVEL, context=20_000), NOVEL]
FOLLOW_UPS = ["And in chapter 2?", "And in chapter 3?"]
WAYS = {
    "one pass (default)": None,
    "traces after the input": "trace-append",
    "a fresh reread": "trace-as-state",
}


def measure(profile, strategy):
    """Return a follow-up's missed tokens, share of cache hits, and dollars."""
    with simulated(profile, cache="stored") as provider, reread.Session(**provider.settings()) as session:
        chat = session.chat(context=profile.document())
        chat.ask("What happens in chapter 1?")
        before = billed_dollars(provider)
        usage = sum((chat.ask(each, strategy=strategy).usage for each in FOLLOW_UPS), reread.Usage())
        dollars, count = billed_dollars(provider) - before, len(FOLLOW_UPS)
    return usage.missed_input // count, usage.cached_input / usage.input, dollars / count


def main():
    print("| SIMULATED, input tokens | Follow-up | Missed tokens | Cache hits | Cost |\n" + "|---" * 5 + "|")
    for profile in PROFILES:
        for name, strategy in WAYS.items():
            missed, hits, dollars = measure(profile, strategy)
            print(f"| {profile.context:,} | {name} | {missed:,} | {hits:.1%} | ${dollars:.3f} |", flush=True)


if __name__ == "__main__":
    main()
