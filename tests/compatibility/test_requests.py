from difflib import unified_diff

import pytest

from tests.compatibility.sent_requests import USES, pinned, sent


@pytest.mark.parametrize(("surface", "name"), [(surface, name) for surface in USES for name in USES[surface]])
def test_a_surface_sends_the_pinned_requests(surface, name):
    old, new = pinned(surface)[name].splitlines(True), sent(USES[surface][name]).splitlines(True)
    if diff := "".join(unified_diff(old, new, "pinned", "sent", n=1)):
        advice = f"If this change is meant, run: python -m tests.compatibility.record {surface}"
        pytest.fail(f"{diff}\n{advice}", pytrace=False)
