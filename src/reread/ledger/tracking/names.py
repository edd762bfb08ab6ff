"""Keep names consistent across chunks: show the model those in use, and merge different spellings."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from unicodedata import normalize

from reread.documents.quotes import as_seen
from reread.ledger import values
from reread.ledger.tracking.chunk_result import ChunkResult, Found
from reread.ledger.updates import Update

_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")
_ARTICLES = frozenset({"the", "a", "an"})
_MAX_NAME_CHARS = 40


def words(text: str) -> frozenset[str]:
    found = frozenset(_WORD.findall(text.casefold()))
    return found - _ARTICLES or found


def closeness(text: frozenset[str], name: frozenset[str]) -> float:
    """Return the share of a name's words that a text has."""
    return len(name & text) / len(name) if name else 0


def _keys_of(update: Update) -> tuple[str, ...]:
    return (update.from_key, update.key) if update.from_key else (update.key,)


class Names:
    """The keys and the short text values met so far, the earliest first."""

    def __init__(self, keys: Iterable[str]) -> None:
        self.keys = {key: words(key) for key in keys}
        self.texts: dict[str, frozenset[str]] = {}

    def learn(self, chunks: Iterable[ChunkResult]) -> None:
        for update in dict.fromkeys(found.update for chunk in chunks for found in chunk.found):
            self.keys.update((key, words(key)) for key in _keys_of(update) if key not in self.keys)
            text = update.fields().get("value")
            if isinstance(text, str) and len(text) <= _MAX_NAME_CHARS and text not in self.texts:
                self.texts[text] = words(text)

    def for_prompt(self, passage: str, tokens: int) -> str:
        """List the names that fit. Those that the passage seems to mention go first, then the latest."""
        chosen = {"keys": _pick(self.keys, passage, tokens * 3 // 4)}
        chosen["values"] = _pick(self.texts, passage, tokens // 4)
        shown = {kind: names for kind, names in chosen.items() if names}
        return values.to_json(shown, ascii_only=False) if shown else ""


def _pick(names: dict[str, frozenset[str]], passage: str, tokens: int) -> list[str]:
    present, kept = words(passage), set()
    least_first = sorted(names, key=lambda name: closeness(present, names[name]))
    for name in reversed(least_first):
        if (tokens := tokens - 2 - len(name.encode()) // 3) < 0:
            break
        kept.add(name)
    return [name for name in names if name in kept]


def merged_spellings(user_keys: Iterable[str], chunks: Sequence[ChunkResult]) -> dict[str, str]:
    """Map each later spelling of a key to the first, such as `The Brass_Key` to `brass key`.

    In a program `n` and `N` differ, so names of one or two letters are left alone, and so are single
    words that one chunk spells in two ways. The user's own keys are never renamed.
    """
    own = dict.fromkeys(user_keys)
    used = [dict.fromkeys(key for found in chunk.found for key in _keys_of(found.update)) for chunk in chunks]
    distinct: set[str] = set()
    for keys in used:
        counts = Counter(_plain(key) for key in set(map(_look, keys)) if " " not in key)
        distinct.update(plain for plain, count in counts.items() if count > 1)
    first: dict[str, str] = {}
    spellings = {}
    for key in chain(own, *used):
        plain = _plain(key)
        name = plain if len(plain) > 2 and plain not in distinct else _look(key)
        if first.setdefault(name, key) != key and key not in own:
            spellings[key] = first[name]
    return spellings


def respell(found: Found, spellings: dict[str, str]) -> Found:
    key, from_key = found.update.key, found.update.from_key
    if key not in spellings and from_key not in spellings:
        return found
    from_key = from_key and spellings.get(from_key, from_key)
    return found._replace(update=found.update._replace(key=spellings.get(key, key), from_key=from_key))


def _look(name: str) -> str:
    return normalize("NFC", as_seen(name))


def _plain(name: str) -> str:
    return " ".join(re.sub(r"(?<=\w)_(?=\w)", " ", _look(name)).casefold().split()).removeprefix("the ")
