"""Spell a document's words and a query's words alike, and choose the terms to look up."""

import re
import unicodedata
from itertools import pairwise

_PHRASE_WEIGHT = 0.5
_MOST_WORDS = 200
_STOP_WORDS = frozenset(
    """a about an and any are as at be been but by can could did do does for from had has have he her his how
    i if in into is it its many me much my of on or our please s she should so tell than that the their them
    then there these they this those to was we were what when where which who whom whose why will with would
    you your""".split()  # noqa: SIM905
)
_PLAIN_LETTERS = dict(zip("øłđıßæœØŁĐÆŒ", "o l d i ss ae oe O L D AE OE".split(), strict=True))  # noqa: SIM905
# Accents, Hebrew and Arabic vowel marks, invisible characters, and letters that Unicode does not decompose.
_MARKS = re.compile(
    f"[\u0300-\u036f\u0591-\u05bd\u064b-\u065f\xad\ufe00-\ufe0f\ud800-\udfff{''.join(_PLAIN_LETTERS)}]"
)
# Thai, Lao, Burmese, Khmer, Japanese, Chinese and Korean. Each character is a word, so pairs find the rest.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff]+"
)
# The character after the joint in poolTimeout, HTTPServer, FY2018 or 2023Q2. It comes first, for speed.
_JOINT = re.compile(
    r"[A-Z0-9](?:(?<=[a-z][A-Z])|(?<=[A-Za-z]{2}[0-9])|(?<=[A-Z]{3})(?=[a-z]{2})|(?<=[0-9]{2}[A-Z]))"
)
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")


def indexed_text(text: str) -> str:
    """Return a text's words with joined ones split. Those follow whole too, so `youtube` finds YouTube."""
    text = _unaccented(text)
    split, count = _JOINT.subn(_spaced, text)
    return " ".join([split, *sorted({*text.split()} - {*split.split()})]) if count else text


def query_terms(query: str) -> dict[str, float]:
    """Return the words and phrases to look up, with their weights. They hold no punctuation."""
    query = _unaccented(_THOUSANDS.sub("", query))
    words = _words(_JOINT.sub(_spaced, query))
    telling = [at for at, word in enumerate(words) if word not in _STOP_WORDS] or range(len(words))
    # A phrase has two or three telling words, and the stop words between them.
    terms = {
        " ".join(words[first : last + 1]): _PHRASE_WEIGHT
        for further in (1, 2)
        for first, last in zip(telling, telling[further:], strict=False)
    }
    joined = (first + second for first, second in pairwise(words) if second.isalpha() and len(second) > 1)
    whole = (word for word in _words(query) if word not in _STOP_WORDS)
    for word in (*(words[at] for at in telling), *whole, *joined):
        terms[word] = 1
        if re.fullmatch("[1-9][0-9]{3,14}", word):  # The index reads 1,577 and 1.577 as two words.
            terms[f"{int(word):,}".replace(",", " ")] = 1
    return terms


def _words(text: str) -> list[str]:
    kept = (each if unicodedata.category(each)[0] in "LNM" else " " for each in text.lower())
    return "".join(kept).split()[:_MOST_WORDS]


def _spaced(joint: re.Match[str]) -> str:
    return " " + joint[0]


def _unaccented(text: str) -> str:
    if text.isascii():
        return text
    text = _MARKS.sub(lambda mark: _PLAIN_LETTERS.get(mark[0], ""), unicodedata.normalize("NFKD", text))
    return _UNSPACED.sub(lambda run: f" {' '.join(run[0])} ", unicodedata.normalize("NFC", text))
