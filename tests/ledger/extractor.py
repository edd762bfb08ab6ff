"""A script for the provider that reads `a <- 5;`, `a <- b;`, `a += 2;` and `a <- (a + 7) mod 9;`."""

import json
import re
from bisect import bisect_right

from tests.provider import Turn

STATEMENT = re.compile(
    r"(?P<key>\w+)\s(?:\+=\s(?P<add>-?[\d.]*\d)"
    r"|<-\s(?:\(\w+ \+ (?P<wrap>\d+)\) mod (?P<modulus>\d+)|(?P<set>\d+)|(?P<copy>\w+)))"
)
VERBS = {"set": "is now", "add": "gains", "subtract": "loses", "copy": "copies"}


def section(request, tag):
    return request.messages[-1]["content"].partition(f"<{tag}>\n")[2].partition(f"\n</{tag}>")[0]


def is_reread(request):
    return "An earlier reply" in request.messages[-1]["content"]


def parts(request):
    return re.split(r"\[#\d+\] ", section(request, "passage"))[1:]


def statements(request):
    """The updates that begin in the passage, outside comments."""
    before, after = section(request, "before"), section(request, "after")
    text, starts = before, []
    for part in parts(request):
        starts.append(len(text))
        text += part
    shown = re.sub(r"//.*", lambda comment: " " * len(comment[0]), text + after)
    for match in STATEMENT.finditer(shown):
        if len(before) <= match.start() < len(text):
            yield {"at": bisect_right(starts, match.start()), **_update(match)}


def _update(match):
    if match["copy"]:
        return {"op": "copy", "key": match["key"], "from_key": match["copy"]}
    if match["set"]:
        return {"op": "set", "key": match["key"], "value": int(match["set"])}
    wrap = {"modulus": int(match["modulus"])} if match["wrap"] else {}
    return {"op": "add", "key": match["key"], "value": json.loads(match["add"] or match["wrap"]), **wrap}


def reply(updates, **rest):
    return Turn(json.dumps({"updates": list(updates), **rest}), piece=1 << 20)


def fact(updates):
    """A reply in the short form that a slow model is asked for."""
    fields = ("key", "op", "value", "from_key", "modulus")
    listed = [[VERBS[u[name]] if name == "op" else u[name] for name in fields if name in u] for u in updates]
    return Turn(json.dumps(["fact", listed] if listed else ["remark"]))


def whole(request, updates):
    """A reply that accounts for every part."""
    changed = {item["at"] for item in updates}
    return reply(updates, unchanged=[at for at in range(1, len(parts(request)) + 1) if at not in changed])


def extractor(miss_every=None):
    """Leaves out every nth part on a first read."""

    def script(request, sample):
        if state := section(request, "state"):
            place = re.findall(r"^\[.*?\]", section(request, "events"), re.MULTILINE)[-1]
            return Turn(f"See {place}.\nANSWER: " + "; ".join(state.splitlines()))
        if not parts(request):  # A slow model is given one statement a turn.
            found = STATEMENT.finditer(request.messages[-1]["content"].partition("//")[0])
            return fact(map(_update, found))
        if miss_every and not is_reread(request):
            return reply(item for item in statements(request) if item["at"] % miss_every)
        return whole(request, [*statements(request)])

    return script


def diary_reader(request, sample):
    """Finds the brass key's last move in the example diary, for the manual's examples."""
    moves = [at for at, part in enumerate(parts(request), 1) if "key with the painter" in part]
    updates = [{"at": at, "op": "set", "key": "brass key", "value": "painter"} for at in moves]
    return whole(request, updates) if parts(request) else "The painter."
