from reread.prompts import fill


def test_only_known_names_are_filled_and_only_once():
    assert fill('{a} {"json": {b}} {other} {', a="{b}", b=2) == '{b} {"json": 2} {other} {'
