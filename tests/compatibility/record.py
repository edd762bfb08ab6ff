"""Record the pins from the version of reread that this Python has installed.

    python -m tests.compatibility.record ask proxy    # the requests of those surfaces

Do this only for a change that is meant, and review the diff. `surface` adds what is new, which then
becomes a promise. `samples` were recorded from commit ae5759a: record them only with that commit installed.
"""

import sys

from tests.compatibility.old_data import write_samples
from tests.compatibility.sent_requests import USES, pin_file, sent
from tests.compatibility.surface import record_surface


def record_requests(surface):
    sections = [f"## {name}\n{sent(use)}" for name, use in USES[surface].items()]
    heading = f"Recorded by `python -m tests.compatibility.record {surface}`. «» marks shortened text.\n"
    pin_file(surface).write_text("\n".join([heading, *sections]), "utf-8")


if __name__ == "__main__":
    others = {"samples": write_samples, "surface": record_surface}
    if not sys.argv[1:] or set(sys.argv[1:]) - {*USES, *others}:
        sys.exit(f"Name what to record: {', '.join([*USES, *others])}.")
    for name in sys.argv[1:]:
        others[name]() if name in others else record_requests(name)
