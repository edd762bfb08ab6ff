"""Time `carry_forward` on long histories. Run as `python -m perf.carry_forward`.

It exits with status 1 if 10,000 messages take 20 ms or more, or if time grows faster than length.
"""

import copy
import sys
import time
from functools import partial
from itertools import pairwise
from statistics import median

from reread import carry_forward

LIMIT_MS = 20
MOST_GROWTH = 2  # in time a message, over a hundredfold length
ROUNDS, MESSAGES = 9, 100_000
TRACE = "Let me check the stock level first. " * 30
RESULT = "7 in stock. " * 50


def chat_step(text, ids, **fields):
    function = {"name": "lookup", "arguments": "{}"}
    calls = [{"id": id_, "type": "function", "function": function} for id_ in ids]
    said = {"role": "assistant", "content": text, **fields, **({"tool_calls": calls} if calls else {})}
    return [said, *({"role": "tool", "tool_call_id": id_, "content": RESULT} for id_ in ids)]


def field_step(text, ids):
    return chat_step(text, ids, reasoning_content=TRACE)


def inline_step(text, ids):
    return chat_step(f"<think>{TRACE}</think>{text}", ids)


def preopened_step(text, ids):
    return chat_step(f"{TRACE}\n</think>\n\n{text}", ids)


def anthropic_step(text, ids):
    blocks = [{"type": "tool_use", "id": id_, "name": "lookup", "input": {}} for id_ in ids]
    thinking = {"type": "thinking", "thinking": TRACE, "signature": "c2ln"}
    said = {"role": "assistant", "content": [thinking, *(blocks or [{"type": "text", "text": text}])]}
    results = [{"type": "tool_result", "tool_use_id": id_, "content": RESULT} for id_ in ids]
    return [said, {"role": "user", "content": results}] if ids else [said]


def responses_step(text, ids):
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": TRACE}
    calls = [{"type": "function_call", "id": "fc_1", "call_id": id_, "name": "lookup"} for id_ in ids]
    results = [{"type": "function_call_output", "call_id": id_, "output": RESULT} for id_ in ids]
    return [thought, *(calls or [{"role": "assistant", "content": text}]), *results]


def episodes(step, width=1):
    """Each is a question, two tool steps of `width` calls and an answer. In all, `MESSAGES` messages."""
    made, size = [], 0
    while size < MESSAGES:
        made.append([{"role": "user", "content": "How many are left?"}])
        for number in range(2):
            made[-1] += step("", [f"call_{size}_{number}_{call}" for call in range(width)])
        made[-1] += step("Seven.", [])
        size += len(made[-1])
    del made[0][-2:]  # a long conversation has usually been interrupted somewhere
    return made


def histories(made, count):
    """The episodes, as `count` histories of equal length."""
    ends = [len(made) * number // count for number in range(count + 1)]
    return [[message for episode in made[start:end] for message in episode] for start, end in pairwise(ends)]


def cpu_ms(job, inputs):
    start = time.process_time()
    results = [job(each) for each in inputs]
    del results
    return (time.process_time() - start) * 1000


def measure(carry, made):
    """The best times for 10,000 messages, carried and deep-copied, and the growth.

    A shared machine's speed changes from second to second. So the short runs are spread over all the
    rounds, and growth is the median of ratios that were each taken within one round.
    """
    short, (long,) = histories(made, 100), histories(made, 1)
    usual = [long[:10_000]]
    carrying, copying, growth = [], [], []
    for _ in range(ROUNDS):
        carrying += [cpu_ms(carry, usual) for _ in range(5)]
        copying.append(cpu_ms(copy.deepcopy, usual))
        growth.append(cpu_ms(carry, [long]) / cpu_ms(carry, short))
    return min(carrying), min(copying), median(growth)


def main():
    for_deepseek = partial(carry_forward, policy="episode", model="deepseek:deepseek-v4-pro")
    cases = {
        "reasoning fields": (field_step, 1, carry_forward),
        "parallel calls": (field_step, 3, carry_forward),
        "for DeepSeek": (field_step, 1, for_deepseek),
        "inline think tags": (inline_step, 1, carry_forward),
        "closing tags only": (preopened_step, 1, carry_forward),
        "Anthropic blocks": (anthropic_step, 1, carry_forward),
        "Responses items": (responses_step, 1, carry_forward),
    }
    print("Growth is the time for one history of 100,000 messages over that for the same messages as 100")
    print("histories of 1,000, so that both read as much memory. Linear is 1.")
    print(f"{'':18}{'CPU ms for 10,000':>18}{'of deepcopy':>13}{'growth':>8}")
    passed = True
    for name, (step, width, carry) in cases.items():
        ms, copying, growth = measure(carry, episodes(step, width))
        print(f"{name:18}{ms:18.1f}{ms / copying:12.2f}x{growth:7.2f}x")
        passed &= ms < LIMIT_MS and growth < MOST_GROWTH
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
