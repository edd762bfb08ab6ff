"""Simulated cache misses of twenty questions on one long document. Run as `python -m perf.many_questions`.

The document has 420,000 tokens, and a first pass writes 4,000. Under DeepSeek's rule, a hit needs a whole
earlier prompt, or a prefix that two earlier prompts shared. The prefixes that DeepSeek also stores at fixed
intervals are left out, so that rule's figures are the worst case.

It exits with status 1 if, where any shared prefix hits, either shared pass misses more than 1.1 reads.
"""

import sys
import time
from dataclasses import replace

import reread
from perf.simulated import NOVEL, billed_dollars, simulated

QUESTIONS = [f"What happens in chapter {number}?" for number in range(1, 21)]
MOST_READS = 1.1
# With the paper's 8,170 tokens, a hundred traces would not fit the window beside the document.
PROFILE = replace(NOVEL, first_output=4_000)


def document_reads(requests, document):
    """Missed tokens inside the document, with the traces and the question counted apart."""
    missed = 0.0
    for request in requests:
        end = (request.text.index(document[:200]) + len(document)) / PROFILE.chars_per_token
        missed += min(PROFILE.context, max(0.0, end - request.bill.cached))
    return missed / PROFILE.context


def measure(cache, questions, **settings):
    document = PROFILE.document()
    with simulated(PROFILE, cache=cache, tokens_a_second=4000) as provider:
        start = time.perf_counter()
        reread.ask(questions, context=document, **provider.settings(), **settings)
        seconds, dollars = time.perf_counter() - start, billed_dollars(provider)
        passes = [
            [r for r in provider.requests if ("[Trace 1]" in r.text) == second] for second in (False, True)
        ]
        return *(document_reads(requests, document) for requests in passes), dollars, seconds


def main():
    *_, plain_dollars, plain_seconds = measure("shared", QUESTIONS[:1], strategy="first-pass")
    print("SIMULATED: reads of the document that missed the cache; cost and time in plain calls")
    print(f"{'cache':<20}{'second read':<14}{'first passes':>13}{'rereads':>9}{'cost':>8}{'time':>8}")
    met = True
    for cache, name in (("shared", "any shared prefix"), ("stored", "DeepSeek's rule")):
        for share in (False, True):
            first, second, dollars, seconds = measure(cache, QUESTIONS, share_reread=share)
            print(
                f"{name:<20}{'shared' if share else 'one each':<14}{first:13.2f}{second:9.2f}"
                f"{dollars / plain_dollars:8.1f}{seconds / plain_seconds:8.1f}",
                flush=True,
            )
            met &= cache != "shared" or max(first, second if share else 0) <= MOST_READS
    return met


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
