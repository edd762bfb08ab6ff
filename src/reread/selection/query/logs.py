"""Read a log as rows: each entry's time, its usual fields, and the values in its message."""

import re
from collections.abc import Collection, Hashable, Iterator, Sequence
from functools import cached_property
from itertools import count, islice
from statistics import median

from reread.selection.line_shapes import Shape, Shapes
from reread.selection.query.parts import LINE, Part, Row, sql_name, sql_names

NO_YEAR = 2000  # It is a leap year, so every day exists.
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_CLOCK = r"\d\d?:\d\d:\d\d(?:[.,]\d+)?(?: [AP]M)?(?:Z| UTC| ?[+-]\d\d:?\d\d)?"
_STAMP = re.compile(
    rf"\[?(?:(?P<numeric>\d{{1,4}}[-/.]\d\d?[-/.]\d{{2,4}}[T ,]+{_CLOCK})"
    rf"|(?P<named>\d\d?[-/ ]{_MONTH}[-/ ]\d{{4}}[: ]{_CLOCK}|(?:\w{{3}} )?{_MONTH} +\d\d? {_CLOCK} \d{{4}}\b)"
    rf"|(?P<yearless>{_MONTH} +\d\d? {_CLOCK})|(?P<clock>{_CLOCK}))\]?"
)
_ACCESS = re.compile(
    r'(?:\S+:\d+ )?(?P<ip>\S+) \S+ (?P<user>\S+) \[(?P<timestamp>[^]]+)\] "(?:(?P<method>[A-Z]+) '
    r'(?P<path>[^\s?]+)(?:\?(?P<parameters>\S*))? \S+|.*?)" (?P<status>\d{3}) (?P<bytes>\S+)'
    r'(?: "(?P<referrer>[^"]*)" "(?P<user_agent>[^"]*)")? ?(?P<message>.*)'
)
_SYSLOG = re.compile(r"(?P<host>[a-z][\w.-]*) (?P<program>[\w./-]+)(?:\[(?P<pid>\d+)\])?: ")
_LEVELS = "TRACE|DEBUG|INFO|NOTICE|WARN(?:ING)?|ERROR|SEVERE|CRIT(?:ICAL)?|FATAL"
_LEVEL = re.compile(rf"\[(?i:({_LEVELS})) *\]|(?<![=\w])({_LEVELS})\b:?")
_PAIR = re.compile(r"""(?<![^\s,;(\[])([A-Za-z_][\w.-]*)=("[^"]*"|'[^']*'|[^\s;)\]]*[^\s,;)\]]|),?""")
_EXCEPTION = re.compile(r"^(?:Caused by: )?([\w.$]*(?:Error|Exception))\b", re.M)
_CONTINUATION = re.compile(rf"\s|Traceback|{_EXCEPTION.pattern}")
_SAMPLE_LINES, _PREFIX_CHARS, _LEVEL_CHARS = 200, 120, 50


class LogPart(Part):
    decimal_mark = "."

    @cached_property
    def _sample(self) -> list[re.Match[str] | None]:
        """The timestamp of each of the first lines that is not indented."""
        lines = islice(LINE.finditer(self.document.text, self.start, self.end), _SAMPLE_LINES)
        return [_STAMP.search(line[0], 0, _PREFIX_CHARS) for line in lines if not line[0][0].isspace()]

    @property
    def stamped_share(self) -> float:
        return sum(map(bool, self._sample)) / max(len(self._sample), 3)

    @cached_property
    def columns(self) -> Collection[str]:
        entries = (cells for _, _, cells in islice(self.rows(), _SAMPLE_LINES) if cells)
        return {name for cells in entries for name in (*cells, *_pairs(cells.get("message", ""))[0])}

    @property
    def kind(self) -> Hashable:
        """The form of the timestamps, and whether this is a web server's log."""
        first = next(filter(None, self._sample), None)
        return first and first.lastgroup, "referrer" in self.columns

    def rows(self) -> Iterator[Row]:
        """Yield each entry. It starts at a line with a timestamp, and has any traceback that follows."""
        text, share = self.document.text, self.stamped_share
        # A time that stands much further along its line than most do is part of a message.
        reach = 3 * median([stamp.start() for stamp in self._sample if stamp] or [0]) + 8
        start = first_end = end = self.start
        cells: dict[str, str] | None = None
        for line in LINE.finditer(text, self.start, self.end):
            fields = _fields(line[0], reach)
            opens = fields and ("timestamp" in fields or share < 0.3)
            goes_on = end > first_end or share < 0.8 or _CONTINUATION.match(line[0])
            if cells and not opens and goes_on:
                end = line.end()
            elif line[0].strip():
                if end > start:
                    yield start, end, _with_rest(cells, text[first_end:end])
                (start, end), first_end, cells = line.span(), line.end(), fields if opens else None
        yield start, end, _with_rest(cells, text[first_end:end])


def _fields(line: str, reach: float) -> dict[str, str] | None:
    """Return what the common layouts give of a line, or None if it continues another."""
    if "\x1b" in line:
        line = re.sub(r"\x1b\[[\d;]*m", "", line)
    if '] "' in line and (request := _ACCESS.match(line)):
        return request.groupdict("")
    if _CONTINUATION.match(line):
        return None
    fields = {}
    if (stamp := _STAMP.search(line, 0, _PREFIX_CHARS)) and stamp.start() <= reach:
        fields["timestamp"] = f"{NO_YEAR} " * bool(stamp["yearless"]) + stamp[0].strip("[]")
        before = line[: stamp.start()]
        line = (before and re.sub(r'\w+="?$', "", before)) + line[stamp.end() :].lstrip('" ')
        if ("T" in stamp[0] or stamp["yearless"]) and (origin := _SYSLOG.match(line)):
            fields, line = fields | origin.groupdict(""), line[origin.end() :]
    if level := _LEVEL.search(line, 0, _LEVEL_CHARS):
        fields["level"], line = level[1] or level[2], line[: level.start()] + line[level.end() :].lstrip()
    return fields | {"message": line.strip(" :|-")}


def _with_rest(cells: dict[str, str] | None, rest: str) -> dict[str, str] | None:
    if not (cells and rest):
        return cells
    named = {"exception": found[-1]} if (found := _EXCEPTION.findall(rest)) else {}
    return cells | named | {"message": cells["message"] + rest.replace("\r", "\n").replace("\n\n", "\n")}


def _pairs(message: str) -> tuple[dict[str, str], str]:
    """Return the `key=value` pairs in a message's first line, and the rest of that line."""
    if "=" not in (line := message.partition("\n")[0]):
        return {}, line
    pieces = _PAIR.split(line)
    pairs = {key: value.strip("\"'") for key, value in zip(pieces[1::3], pieces[2::3], strict=True)}
    return pairs, " ".join("".join(pieces[::3]).split())


class Messages:
    """The shapes of a log's messages. Once a shape's values have names, they are columns."""

    def __init__(self, parts: Sequence[Part]) -> None:
        entries = (cells for part in parts for _, _, cells in part.rows() if cells)
        self.shapes = Shapes((_pairs(cells["message"])[1] for cells in entries), least_words=2)
        self.with_values = [shape for shape in self.shapes.commonest if None in shape.words]
        self.names: dict[Shape, list[str]] = {}
        self._keys: dict[str, str] = {}

    @property
    def unnamed(self) -> list[Shape]:
        """The shapes whose values are in no column, the commonest first."""
        return [shape for shape in self.with_values if shape not in self.names]

    @staticmethod
    def numbered(shapes: Sequence[Shape]) -> tuple[str, list[str]]:
        """Write each shape with a number and two samples for each value. Also return a key for each value."""
        lines, keys = [], list[str]()
        for shape in shapes:
            shown = []
            for samples in zip(*map(shape.values, shape.examples), strict=True):
                first, *others = dict.fromkeys(value[:40] for value in samples)
                keys.append(f"{len(keys) + 1}: " + re.sub(r"[^\w./:@-]", " ", first[:20]))
                shown.append(f"<{len(keys)}: {' | '.join([first, *others[:1]])}>")
            lines.append(shape.written(shown))
        return "\n".join(lines), keys

    def take_names(self, shapes: Sequence[Shape], reply: str) -> None:
        """Keep the names that a reply gives to those keys. A shape that lacks one stays unnamed."""
        given, numbers = dict(re.findall(r'"(\d+)\b[^"]*"\s*:\s*"([^"]*)"', reply)), count(1)
        for shape in shapes:
            if all(names := [given.get(str(next(numbers)), "") for word in shape.words if word is None]):
                self.names[shape] = sql_names(names, ["timestamp", "message"])

    def add_values(self, cells: dict[str, str]) -> dict[str, str]:
        """Add the values in an entry's message to its cells."""
        pairs, rest = _pairs(cells["message"])
        if names := self.names.get(shape := self.shapes.of(rest)):
            pairs = dict(zip(names, shape.values(rest), strict=True)) | pairs
        for key, value in pairs.items():
            name = self._keys.get(key) or self._keys.setdefault(key, sql_name(key))
            cells[sql_name(name, cells) if name in cells else name] = value
        return cells
