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


def text_of(update: Update) -> str | None:
    """Return the value that an update sets, if it is text."""
    value = values.load(update.value) if isinstance(update.value, str) else None
    return value if isinstance(value, str) else None


class Names:
    """The keys and the short text values met so far, the earliest first."""

    def __init__(self, keys: Iterable[str], are_chosen: bool = False) -> None:
        self.are_chosen = are_chosen  # by a focus, so that only the model may add a key
        self.keys = {key: words(key) for key in keys}
        self.texts: dict[str, frozenset[str]] = {}
        self._folded = {key.casefold() for key in self.keys}

    def __contains__(self, name: str) -> bool:
        return name in self.keys or name in self.texts

    def learn(self, updates: Iterable[Update]) -> None:
        for update in updates:
            text = text_of(update)
            short = [text] if text and len(text) <= _MAX_NAME_CHARS else []
            for known, names in (self.keys, _keys_of(update)), (self.texts, short):
                for name in names:
                    if name not in known:
                        known[name] = words(name)
                        self._folded.add(name.casefold())

    def is_plain(self, update: Update) -> bool:
        """Whether code may make this update, or its names need the model's judgement."""
        if (update.from_key and update.from_key not in self.keys) or (
            self.are_chosen and update.key not in self.keys
        ):
            return False
        return not any(name and self._is_variant(name) for name in (update.key, text_of(update)))

    def _is_variant(self, name: str) -> bool:
        """Whether a new name is a known one but for its case, a plural or a word, as `bolts void` is."""
        if name in self:
            return False
        name = name.casefold()
        near = {name, f"{name}s", name.removesuffix("s"), name.partition(" ")[2], name.rpartition(" ")[0]}
        return not near.isdisjoint(self._folded)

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
