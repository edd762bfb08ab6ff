"""Hold 200 streams open at once on the proxy's three APIs, with upstream resets and clients that leave.

Run as `python -m perf.proxy_load`. Everything stays on loopback, in front of the scripted provider. It exits
with status 1 if a reply is lost, mixed or wrongly finished, a call outlives its client, or memory creeps.
"""

import asyncio
import json
import re
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress

from perf.processes import REREAD, free_port, resident_mb, running
from perf.proxy import text
from reread.server.listener import TRIM_SECONDS
from tests.provider import Gate, Provider, Turn

STREAMS, WAVES, WORDS = 200, 8, 40
MOST_GROWTH = 1.10  # from the second wave's end to the last's; the first fills the allocator's pools
KINDS = ("whole",) * 5 + ("reread", "reset early", "reset late", "leaves", "leaves a reread")
APIS = ("chat/completions", "messages", "responses")


def answer(name):
    return "".join(f"{name}.{number} " for number in range(WORDS))


class Script:
    """Holds each stream at a gate until all are open. Those that are to be left wait at a shut one."""

    def __init__(self):
        self.gate, self.shut = Gate(), Gate()

    def __call__(self, request, sample):
        name, kind = re.search(r"Say (\S+) as (.*)\?", request.text).groups()
        if "reread" in kind and "first_run_reasoning_traces" not in request.text:
            return Turn("draft", f"trace of {name}", gate=self.shut if "leaves" in kind else None, gate_at=99)
        if kind == "reset early" and not sample:
            return Turn(fault="drop")
        fault = {"fault": "reset", "fault_at": 150} if kind == "reset late" else {}
        gate = self.shut if kind == "leaves" else self.gate
        return Turn(answer(name), "Hm.", piece=8, pace=0.005, gate=gate, gate_at=80, **fault)


async def client(port, api, name, kind, all_open):
    """What was wrong with one stream, if anything. HTTP/1.0 spares this script the chunked framing."""
    content = f"{text(50_000)}\n\nSay {name} as {kind}?"
    messages = {"input" if api == "responses" else "messages": [{"role": "user", "content": content}]}
    body = {**messages, "stream": True, "reread": "reread" in kind}
    data = json.dumps(body).encode()
    head = f"POST /v1/{api} HTTP/1.0\r\nhost: localhost\r\ncontent-type: application/json\r\n"
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(f"{head}content-length: {len(data)}\r\n\r\n".encode() + data)
    try:
        await all_open.wait()
        return None if "leaves" in kind else fault_in(await reader.read(), api, name, kind)
    finally:
        writer.close()


def text_and_ending(reply, api):
    """The text that a stream gave, whether it says that it finished, and whether it ends in an error."""
    events = [json.loads(line) for line in re.findall(rb"^data: (\{.*)$", reply, re.MULTILINE)]
    types = [event.get("type") for event in events]
    if api == "messages":
        said = (event["delta"].get("text", "") for event in events if event["type"] == "content_block_delta")
        return "".join(said), "message_stop" in types, types[-1] == "error"
    if api == "responses":
        said = (event["delta"] for event in events if event["type"] == "response.output_text.delta")
        return "".join(said), "response.completed" in types, types[-1] == "response.failed"
    choices = [choice for event in events for choice in event.get("choices", ())]
    finished = any(choice.get("finish_reason") for choice in choices) or b"[DONE]" in reply
    return (
        "".join(choice["delta"].get("content") or "" for choice in choices),
        finished,
        "error" in events[-1],
    )


def fault_in(reply, api, name, kind):
    said, finished, failed = text_and_ending(reply, api)
    if not answer(name).startswith(said):
        return "mixed or repeated"
    if kind == "reset late":
        return None if failed and not finished else "a broken reply passed as finished"
    return None if finished and said == answer(name) else "lost"


async def wave(number, port, provider):
    provider.script, all_open = Script(), asyncio.Event()
    kinds = [KINDS[index % len(KINDS)] for index in range(STREAMS)]
    clients = asyncio.gather(
        *(client(port, APIS[i % len(APIS)], f"w{number}s{i}", kind, all_open) for i, kind in enumerate(kinds))
    )
    await provider.script.gate.reached(sum("leaves" not in kind for kind in kinds))
    await provider.script.shut.reached(kinds.count("leaves") + 2 * kinds.count("leaves a reread"))
    all_open.set()
    provider.script.gate.open()
    faults = Counter(filter(None, await clients))
    with suppress(AssertionError):
        await provider.until()
    return faults + Counter({"calls that outlived their client": provider.active})


def main():
    port, sizes, faults = free_port(), [], Counter()
    with tempfile.TemporaryDirectory() as home, Provider(family="zai", record=False, cache="off") as provider:
        flags = [*provider.flags(), "--port", port, "--traces", 2, "--min-tokens", 0]
        command = [*REREAD, "serve", *flags]
        with running(command, port, "/health", {"REREAD_HOME": home}) as (process, _):
            print(f"idle: {resident_mb(process):.0f} MB")
            for number in range(1, WAVES + 1):
                began = time.perf_counter()
                faults += asyncio.run(wave(number, port, provider))
                seconds, busy = time.perf_counter() - began, resident_mb(process)
                time.sleep(TRIM_SECONDS + 0.5)
                sizes.append(resident_mb(process))
                print(f"wave {number}: {seconds:.1f} s, {busy:.0f} MB at its end, {sizes[-1]:.0f} MB at rest")
        print(f"{provider.count:,} upstream calls, {provider.peak} at once, {provider.hangups} hung up on")
    growth = sizes[-1] / sizes[1]
    print(
        f"faults: {dict(faults) or 'none'}; memory after the last wave is {growth:.2f}x that after the second"
    )
    return 1 if faults or growth > MOST_GROWTH else 0


if __name__ == "__main__":
    sys.exit(main())
