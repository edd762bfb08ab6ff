"""How every reader writes what plain text has no characters for: powers, symbol fonts and comments."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby

# These mean the same whether or not they are raised: ordinal endings, signs, and bracketed references.
_SAME_WHEN_RAISED = re.compile(r"st|nd|rd|th|TM|SM|[^\w+−-]*|\[.*", re.S)
_ONE_TERM = re.compile(r"[-−+]?\d+([.,–-] ?\d+)*[^\w(+−-]?|[-−+]?[^\W\d]?|\(.*\)", re.S)

SHIFTS = {"superscript": 1, "subscript": -1}
TICKED, UNTICKED = "☒", "☐"

Colour = tuple[int, ...]  # red, green and blue, each up to 255
BLACK, WHITE = (0, 0, 0), (255, 255, 255)


def _codes(*runs: tuple[int, str]) -> dict[int, str]:
    return {first + index: character for first, run in runs for index, character in enumerate(run)}


_SYMBOL_FONTS = {
    "symbol": _codes(
        (
            0x20,
            " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼",
        ),
        (0xA0, "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑⎛⎜⎝⎡⎢⎣⎧⎨⎩⎪"),
        (0xF1, "⟩∫⌠⎮⌡⎞⎟⎠⎤⎥⎦⎫⎬⎭"),
    ),
    "wingdings": _codes(
        (0x28, "☎✆✉✉"),
        (0x43, "👍👎☜☞☝☟✋☺😐☹"),
        (0x6C, "●❍■☐☐☐☐⬧⧫◆❖⬥☒"),
        (0x80, "⓪①②③④⑤⑥⑦⑧⑨⑩⓿❶❷❸❹❺❻❼❽❾❿"),
        (0x9E, "·•▪○○○◉◎○▪☐"),
        (0xAB, "★"),
        (0xD7, "⮘➢⮙⮛"),
        (0xDF, "←→↑↓↖↗↙↘←→↑↓↖↗↙↘⇦⇨⇧⇩⬄⇳"),
        (0xFB, "✗✓☒☑"),
    ),
    "wingdings2": _codes(
        (0x2A, "☐"),
        (0x30, "☐"),
        (0x35, "☐"),
        (0x3C, "👍👎"),
        (0x4F, "✗✓☒☑☒☒⊗⊗"),
        (0x69, "⓪①②③④⑤⑥⑦⑧⑨⑩⓿❶❷❸❹❺❻❼❽❾❿"),
        (0x95, "·••●○○○○⊙◉▪▪▪■☐☐☐☐▣▣▣"),
        (0xCD, "✕✕✕✕✕✕✕"),
        (0xEA, "★"),
    ),
    "wingdings3": _codes((0x21, "←→↑↓↖↗↙↘"), (0x70, "▲▼△▽◀▶◁▷"), (0x7C, "◂▸▴▾"), (0x81, "▲▼◀▶")),
    "webdings": _codes((0x33, "◀▶▲▼"), (0x61, "✓"), (0x63, "☐"), (0x67, "■"), (0x6E, "●"), (0x72, "✗")),
    "marlett": _codes((0x61, "✓✓"), (0x72, "✗")),
    "zapfdingbats": {code: chr(0x2700 + code - 0x20) for code in range(0x21, 0x7F)}
    | _codes((0x48, "★"), (0x6C, "●❍■❏❐❑❒▲▼◆")),
}
_SYMBOL_FONTS |= {"symbolmt": _SYMBOL_FONTS["symbol"], "monotypesorts": _SYMBOL_FONTS["zapfdingbats"]}


def is_symbol_font(font: str) -> bool:
    return _font_key(font) in _SYMBOL_FONTS


def from_symbol_font(text: str, font: str) -> str:
    """The characters that `text` shows when it is set in `font`. Most fonts change nothing.

    A symbol with no known equivalent keeps its code, so that two different symbols never read the same.
    """
    if (table := _SYMBOL_FONTS.get(_font_key(font))) is None:
        return text

    def shown(character: str) -> str:
        code = ord(character)
        if character.isspace() or not (code < 0x100 or 0xF020 <= code <= 0xF0FF):
            return character
        return " " if code == 0xF020 else table.get(code & 0xFF, f"[symbol {code & 0xFF:02X}]")

    return "".join(map(shown, text))


def hex_colour(code: str) -> Colour | None:
    return tuple(bytes.fromhex(code)) if re.fullmatch("[0-9A-Fa-f]{6}", code) else None


def blends_in(text: Colour | None, background: Colour | None) -> bool:
    """Whether text cannot be seen against its background. None is a colour that is not known."""
    return bool(text and background and all(abs(a - b) <= 12 for a, b in zip(text, background, strict=True)))


def raised(text: str) -> str:
    """Mark a superscript, so that 10² does not read as 102."""
    return text if _SAME_WHEN_RAISED.fullmatch(text.strip()) else _script("^", text)


def lowered(text: str) -> str:
    return _script("_", text) if re.search(r"\w", text) else text


def styled(text: str, font: str = "", struck: bool = False, shift: int = 0) -> str:
    """Write a run of text with what its style adds. `shift` is above 0 if it is raised, below if lowered."""
    text = from_symbol_font(text, font) if font else text
    if struck and text.strip():
        return f"~~{text}~~"
    return raised(text) if shift > 0 else lowered(text) if shift < 0 else text


def joined_runs(runs: Iterable[tuple[str, int]]) -> str:
    """Join runs of text and their shifts. Office splits text at will, so one power may be several runs."""
    by_shift = groupby((run for run in runs if run[0]), lambda run: run[1])
    return "".join(styled("".join(text for text, _ in run), shift=shift) for shift, run in by_shift)


def list_bullet(character: str, font: str) -> str:
    """A bullet is written as a hyphen, unless it is a tick, a cross or a tick box."""
    shown = from_symbol_font(character, font)
    return f"{shown} " if len(shown) == 1 and shown in "✓✔✗✘☐☑☒" else "- "


def comment(text: str, author: str = "", about: str = "") -> str:
    """Such as `[Comment by Ada on "the rent": Too high.]`."""
    about = " ".join(about.split())
    about = f"{about[:60]} ... {about[-40:]}" if len(about) > 120 else about
    source = (f" by {author.strip()}" if author.strip() else "") + (f' on "{about}"' if about else "")
    return f"[Comment{source}: {' '.join(text.split())}]"


def _script(sign: str, text: str) -> str:
    term = text.strip()
    return text.replace(term, sign + (term if _ONE_TERM.fullmatch(term) else f"({term})"), 1)


@lru_cache(maxsize=256)
def _font_key(font: str) -> str:
    """Reduce a name such as `ABCDEF+Wingdings-Regular` or `Wingdings 2` to its key in the table."""
    return font.rpartition("+")[2].partition(",")[0].lower().replace(" ", "").removesuffix("-regular")
