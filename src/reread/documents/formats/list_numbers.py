"""Write the number of a list's item. The formats have Word's names, and an unknown one gives digits."""

_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}
_SMALL = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_WORDS = ["", *f"{_SMALL} sixteen seventeen eighteen nineteen".split()]
_TENS = ["", "", "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_ORDINAL_ENDINGS = {"one": "first", "two": "second", "three": "third", "five": "fifth", "eight": "eighth"}
_ORDINAL_ENDINGS |= {"nine": "ninth", "twelve": "twelfth", "y": "ieth", "": "th"}
_SEQUENCES = {
    "decimalEnclosedCircle": "①②③④⑤⑥⑦⑧⑨⑩⑪⑫⑬⑭⑮⑯⑰⑱⑲⑳",
    "ideographTraditional": "甲乙丙丁戊己庚辛壬癸",
    "russianLower": "абвгдежзиклмнопрстуфхцчшщыэюя",
}
_COUNTING = {"chineseCounting", "chineseCountingThousand", "japaneseCounting", "taiwaneseCountingThousand"}


def format_number(number: int, name: str) -> str:
    match name:
        case "none" | "bullet":
            return ""
        case "decimalZero":
            return f"{number:02}"
        case "lowerRoman" if 0 < number < 4000:
            return _roman(number)
        case "upperRoman" | "upperLetter":
            return format_number(number, name.replace("upper", "lower")).upper()
        case "lowerLetter" if 0 < number <= 780:
            rounds, letter = divmod(number - 1, 26)
            return chr(ord("a") + letter) * (rounds + 1)  # after z come aa, bb, cc
        case "alphabetic" if number > 0:  # In HTML, after z come aa, ab, ac.
            first, last = divmod(number - 1, 26)
            return (format_number(first, name) if first else "") + chr(ord("a") + last)
        case "ordinal":
            ending = {1: "st", 2: "nd", 3: "rd"}.get(0 if number % 100 in (11, 12, 13) else number % 10, "th")
            return f"{number}{ending}"
        case "cardinalText" if 0 < number < 100:
            return _in_words(number).capitalize()
        case "ordinalText" if 0 < number < 100:
            words = _in_words(number)
            ending = next(ending for ending in _ORDINAL_ENDINGS if words.endswith(ending))
            return (words.removesuffix(ending) + _ORDINAL_ENDINGS[ending]).capitalize()
    if name in _COUNTING and 0 < number < 100:
        tens, ones = divmod(number, 10)
        digits = ["", *"一二三四五六七八九"]
        return (digits[tens] if tens > 1 else "") + ("十" if tens else "") + digits[ones]
    sequence = _SEQUENCES.get(name, "")
    return sequence[number - 1] if 0 < number <= len(sequence) else str(number)


def _roman(number: int) -> str:
    numeral = ""
    for letters, value in _ROMAN.items():
        count, number = divmod(number, value)
        numeral += letters * count
    return numeral


def _in_words(number: int) -> str:
    return _WORDS[number] if number < 20 else f"{_TENS[number // 10]}-{_WORDS[number % 10]}".rstrip("-")
