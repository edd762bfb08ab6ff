import pytest

from reread.documents.quotes import find_quote


@pytest.mark.parametrize("mark", "\xad\u200b\u200c\u200d\u200e\u2060\ufeff")
def test_invisible_characters_do_not_stop_a_match(mark):
    statement = f"Ann trans{mark}fers{mark} 5 {mark}coins"
    text = f"{mark}Then{mark} {mark}{statement}{mark}."
    for quote in ("Ann transfers 5 coins", statement, f"A{mark}nn transfers 5 coins"):
        [(start, end)] = find_quote(quote, text, 1, len(text))
        assert text[start:end] == statement


def test_an_invisible_character_does_not_end_a_number():
    assert find_quote("gains 5", "gains 5\u200b0", 0, 9) == []
