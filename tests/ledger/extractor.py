"""A script for the provider that reads `a <- 5;`, `a <- b;`, `a += 2;` and `a <- (a + 7) mod 9;`."""

import json
import re
from bisect import bisect_right
from collections import Counter

from tests.provider import Turn

STATEMENT = re.compile(
    r"(?P<key>\w+)\s(?:\+=\s(?P<add>-?[\d.]*\d)"
    r"|<-\s(?:\(\w+ \+ (?P<wrap>\d+)\) mod (?P<modulus>\d+)|(?P<set>\d+)|(?P<copy>\w+)))"
)


def section(request, tag):
    return request.messages[-1]["content"].partition(f"<{tag}>\n")[2].partition(f"\n</{tag}>")[0]


def is_reread(request):
    return bool(section(request, "found"))


def statements(request):
    """The updates that begin in the passage, outside comments."""
    before, after = section(request, "before"), section(request, "after")
    text, starts = before, []
    for part in re.split(r"\[#\d+\] ", section(request, "passage"))[1:]:
        starts.append(len(text))
        text += part
    shown = re.sub(r"//.*", lambda comment: " " * len(comment[0]), text + after)
    for match in STATEMENT.finditer(shown):
        if len(before) <= match.start() < len(text):
            yield {"at": bisect_right(starts, match.start()), "quote": match[0], **_update(match)}


def _update(match):
    if match["copy"]:
        return {"op": "copy", "key": match["key"], "from_key": match["copy"]}
    if match["set"]:
        return {"op": "set", "key": match["key"], "value": int(match["set"])}
    wrap = {"modulus": int(match["modulus"])} if match["wrap"] else {}
    return {"op": "add", "key": match["key"], "value": json.loads(match["add"] or match["wrap"]), **wrap}


def reply(updates, **rest):
    return Turn(json.dumps({"updates": list(updates), **rest}), piece=1 << 20)


def extractor(miss_every=None, repairs=True):
    """Misses every nth update on a first read. A reread lists again only the parts that lack some."""

    def script(request, sample):
        if state := section(request, "state"):
            place = re.findall(r"^\[.*?\]", section(request, "events"), re.MULTILINE)[-1]
            return Turn(f"See {place}.\nANSWER: " + "; ".join(state.splitlines()))
        listed = list(statements(request))
        if not is_reread(request):
            return reply(item for n, item in enumerate(listed, 1) if not miss_every or n % miss_every)
        lacking = Counter(item["at"] for item in listed if repairs)
        lacking -= Counter(map(int, re.findall(r'"at": (\d+)', section(request, "found"))))
        return reply(item for item in listed if item["at"] in lacking)

    return script


def diary_reader(request, sample):
    """Finds the brass key's last move in the example diary, for the manual's examples."""
    quote = "The joiner left the brass key with the painter"
    update = {"quote": quote, "op": "set", "key": "brass key", "value": "painter"}
    passage = section(request, "passage")
    return reply([update] if quote in passage else []) if passage else "The painter."
