"""The report's charts. Each is one small SVG, whose text the browser sets in its own fonts."""

import io
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle, product
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from rich.cells import cell_len, set_cell_size

from reread.evaluation.report.build import Report
from reread.evaluation.report.formatting import metric_name
from reread.evaluation.report.scoreboard import FIRST_PASS, TRACE_APPEND, TRACE_AS_STATE
from reread.evaluation.report.scores import TierPoint

MOST_SUBSETS = 8  # Only this many subsets get charts. The tables hold them all.

_MAIN_COLOURS = {TRACE_AS_STATE: "#1f66c1", TRACE_APPEND: "#d9730d", FIRST_PASS: "#6b7686"}
_OTHER_COLOURS = ("#0f8a6a", "#8e4fc4", "#c43d6b", "#8a6d1a", "#1595b5", "#5a5fd0", "#6f8f1e", "#a5482f")
_OUTCOMES = {"right": "#0f8a6a", "wrong": "#c9ced7", "truncated": "#e59b12", "failed": "#8c2f5b"}
_FACET_NAMES = {"depth": "BFS depth", "parents": "number of parents"}
_NUMBER_STYLE: dict[str, Any] = {"ha": "center", "va": "center_baseline", "color": "white", "size": 8}
_LABEL_WIDTH = 20  # characters
INK, MUTED, RULE = "#1c2330", "#5b6575", "#e3e6ec"
WIDTH = 4.6  # At this many inches, text is still readable on a phone.

_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # A dollar sign must not start a formula.
    "font.size": 10,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": RULE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": RULE,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
}
Point = tuple[float, float, float]  # a mean and its interval
Line = tuple[str, str, Sequence[Point | None]]  # a name, a colour, and a point or a gap at each tick


@dataclass
class Chart:
    """The page sets the title and the legend, so that they wrap."""

    title: str
    legend: Sequence[tuple[str, str]] = ()  # name, colour
    numbered: bool = False  # The marks carry the numbers of the legend's entries.
    svg: str = ""

    @contextmanager
    def drawing(self, height: float = 2.8, left: float = 0.62) -> Iterator[Axes]:
        """Yield the axes, and then set `svg`. Margins are in inches: an automatic layout draws twice."""
        # The salt keeps ids apart between the charts of a page, and the same from one report to the next.
        style = {**_STYLE, "svg.hashsalt": ascii(self.title)}
        with matplotlib.style.context(["default", style]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="Glyph .* missing")  # The browser draws the text.
            figure, out = Figure(figsize=(WIDTH, height)), io.StringIO()
            bottom, top, right = 0.62, 0.1, 0.2
            box = (left / WIDTH, bottom / height, 1 - (left + right) / WIDTH, 1 - (bottom + top) / height)
            yield figure.add_axes(box)
            figure.savefig(out, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
        svg = out.getvalue()
        svg = re.sub(r'<g id="\w+_\d+"', "<g", svg[svg.index("<svg") :])
        self.svg = re.sub(r' xmlns(:\w+)?="[^"]*"', "", svg, count=2)  # A page needs no namespaces.


def _percent_axis(axes: Axes, label: str) -> None:
    axes.set(ylim=(-4, 104), yticks=range(0, 101, 25), ylabel=f"{label}, %")
    axes.grid(axis="y")


def _gain_axis(axes: Axes) -> None:
    axes.axhline(0, color=MUTED, linewidth=0.9, zorder=1)
    low, high = axes.get_ylim()
    axes.set(ylim=(min(low, -5), max(high, 10)), ylabel="points over the first pass")
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.grid(axis="y")


def _line_chart(title: str, lines: Sequence[Line], ticks: list[str], axis: str, metric: str = "") -> Chart:
    """Draw a metric's scores, or else gains. Lines are set a little apart, so that equal values all show."""
    chart = Chart(title, [(name, colour) for name, colour, _ in lines])
    with chart.drawing() as axes:
        for number, (_, colour, points) in enumerate(lines):
            shift = (number - (len(lines) - 1) / 2) * min(0.1, 0.4 / len(lines))
            if shown := [(place + shift, *point) for place, point in enumerate(points) if point]:
                places, means, lows, highs = zip(*shown, strict=True)
                axes.vlines(places, lows, highs, color=colour, alpha=0.45, linewidth=1.6)
                axes.plot(places, means, color=colour, marker="osD^vP"[number % 6], ms=4.5, lw=1.6)
        every = math.ceil(len(ticks) / 7)
        axes.set_xticks(range(0, len(ticks), every), ticks[::every])
        axes.set(xlim=(-0.5, len(ticks) - 0.5), xlabel=axis)
        _percent_axis(axes, metric_name(metric)) if metric else _gain_axis(axes)
    return chart


def score_charts(report: Report) -> Iterator[Chart]:
    published = {(c.subset, c.strategy, c.metric): c.mean for c in report.paper.cells} if report.paper else {}
    colours = _condition_colours(report)
    for subset, metric in _panels(report):
        cells = [c for c in report.cells if (c.subset, c.metric) == (subset, metric) and not c.tool_assisted]
        if not cells:
            continue
        marks = [published.get((subset, cell.strategy, metric)) for cell in cells]
        labels = [_tick_label(cell.strategy) for cell in cells]
        chart = Chart(f"{subset}: {metric_name(metric)}" + (" (◇ the paper's figure)" if any(marks) else ""))
        row = 0.38 if any("\n" in label for label in labels) else 0.28
        widest = max(cell_len(line) for label in labels for line in label.split("\n"))
        with chart.drawing(height=0.85 + row * len(cells), left=0.2 + 0.08 * widest) as axes:
            rows, shades = range(len(cells)), [colours[cell.strategy] for cell in cells]
            lows, highs = zip(*(cell.ci for cell in cells), strict=True)
            axes.hlines(rows, lows, highs, colors=shades, alpha=0.35, linewidth=7)
            axes.scatter([cell.mean for cell in cells], rows, c=shades, s=42, zorder=3)
            diamonds = [math.nan if mark is None else mark for mark in marks]
            axes.plot(diamonds, rows, "D", markerfacecolor="none", color=INK, markersize=6, zorder=4)
            axes.set_yticks(rows, labels, color=INK)
            axes.set(xlim=(-3, 103), xticks=range(0, 101, 25), xlabel="%, with 95% interval")
            axes.set_ylim(len(cells) - 0.4, -0.6)
            axes.grid(axis="x")
        yield chart


def cost_charts(report: Report) -> Iterator[Chart]:
    """Marks are numbered, since the names of settings are too long to sit beside them."""
    choice, colours = report.choice, _condition_colours(report)
    assisted = {condition.label for condition in report.conditions if condition.tool_assisted}
    options = sorted((each for each in choice.options if each.strategy not in assisted), key=choice.price)
    if len(options) < 2:
        return
    legend = [(choice.label(option), colours[option.strategy]) for option in options]
    chart = Chart("Accuracy against cost", legend, numbered=True)
    with chart.drawing(height=3.6) as axes:
        for number, option in enumerate(options, 1):
            place, colour = (choice.price(option), option.mean), colours[option.strategy]
            axes.plot([place[0]] * 2, option.ci, color=colour, alpha=0.45, linewidth=1.6)
            layer = 3 + (len(options) if option.strategy == choice.strategy else number)
            if option.strategy == choice.strategy:
                axes.plot(*place, "o", markersize=19, color=INK, markerfacecolor="none", clip_on=False)
            axes.plot(*place, "o", markersize=13, color=colour, mec="white", zorder=layer, clip_on=False)
            axes.text(*place, str(number), zorder=layer, **_NUMBER_STYLE)
        _percent_axis(axes, metric_name(report.metric))
        low, high = min(option.ci[0] for option in options), max(option.ci[1] for option in options)
        axes.set_ylim(max(-4, low - 10), min(104, high + 10))  # This spreads the marks.
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axes.set_xlim(0, 1.08 * max(map(choice.price, options)) or 1)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(
            lambda x, _: f"${x:.8f}".rstrip("0").rstrip(".") if choice.priced else _short(x)
        )
        _name_hidden_marks(axes, [(choice.price(option), option.mean) for option in options])
        axes.set_xlabel(f"{'cost' if choice.priced else 'tokens'} of one answer, from a cold cache")
    yield chart


def _name_hidden_marks(axes: Axes, places: Sequence[tuple[float, float]]) -> None:
    """Where marks cover each other, their numbers are written beside them."""
    spots = axes.transData.transform(places) * 72 / axes.figure.dpi
    piles: dict[int, list[int]] = {}
    for index, spot in enumerate(spots):
        bottom = next((first for first in piles if math.dist(spot, spots[first]) < 9), index)
        piles.setdefault(bottom, []).append(index)
    for pile in (pile for pile in piles.values() if len(pile) > 1):
        top = max((places[index] for index in pile), key=lambda place: place[1])
        numbers = ", ".join(str(index + 1) for index in pile)
        axes.annotate(numbers, top, (-10, 3), textcoords="offset points", ha="right", size=8, color=MUTED)


def curve_charts(report: Report) -> Iterator[Chart]:
    cells = {(cell.subset, cell.strategy, cell.metric): (cell.mean, *cell.ci) for cell in report.cells}
    seen = [count for curve in report.curves for count in curve.labels]
    counts = range(min(seen, default=0), max(seen, default=0) + 1)
    colours = _colours(curve.name for curve in report.curves)
    for subset, metric in _panels(report) if report.curves else ():
        lines = [
            (c.name, colours[c.name], [cells.get((subset, c.labels.get(n, ""), metric)) for n in counts])
            for c in report.curves
        ]
        title = f"{subset}: {metric_name(metric)} by traces"
        axis = "traces" + (" (0 is the first pass)" if 0 in counts else "")
        yield _line_chart(title, lines, list(map(str, counts)), axis, metric)


def difficulty_charts(report: Report) -> Iterator[Chart]:
    colours = _condition_colours(report)
    facets = dict.fromkeys(point.facet for point in report.profiles if point.gain_ci)
    for facet, metric in product(facets, report.ordered_metrics()):
        points = [p for p in report.profiles if (p.facet, p.metric) == (facet, metric)]
        gains = {(p.strategy, p.bin): (p.gain or 0.0, *p.gain_ci) for p in points if p.gain_ci}
        sizes = {p.bin: max(q.problems for q in points if q.bin == p.bin) for p in points}
        labels = dict.fromkeys(label for label, _ in gains)
        lines = [(label, colours[label], [gains.get((label, name)) for name in sizes]) for label in labels]
        ticks, axis = [f"{name}\nn={size}" for name, size in sizes.items()], _FACET_NAMES[facet]
        yield _line_chart(f"Gain in {metric_name(metric)}, by {axis}", lines, ticks, axis)


def tier_charts(report: Report, tool_assisted: bool = False) -> Iterator[Chart]:
    """For each strategy: accuracy by length with a line for each tier, and what became of its answers."""
    tiers = list(dict.fromkeys(point.tier for point in report.tiers))[:MOST_SUBSETS]
    lengths = sorted({point.length for point in report.tiers})
    colours, metric, ticks = _colours(tiers), report.metric, [f"{length:,}" for length in lengths]
    points = [p for p in report.tiers if (p.metric, p.tool_assisted) == (metric, tool_assisted)]
    legend = [("other failure" if name == "failed" else name, colour) for name, colour in _OUTCOMES.items()]
    for label in dict.fromkeys(point.strategy for point in points if point.tier in tiers):
        own = {(p.tier, p.length): p for p in points if p.strategy == label and p.tier in tiers}
        means: dict[tuple[str, int], Point] = {key: (point.mean, *point.ci) for key, point in own.items()}
        lines = [(tier, colours[tier], [means.get((tier, n)) for n in lengths]) for tier in tiers]
        yield _line_chart(f"{label}: accuracy by tier and length", lines, ticks, "assignments", metric)
        with (chart := Chart(f"{label}: wrong or truncated?", legend)).drawing() as axes:
            _draw_outcomes(axes, own, tiers, lengths)
        yield chart


def _draw_outcomes(
    axes: Axes, points: dict[tuple[str, int], TierPoint], tiers: Sequence[str], lengths: Sequence[int]
) -> None:
    """A block for each tier, holding a stacked bar for each length."""
    stride = len(lengths) + max(1, len(lengths) // 5)
    places = [tiers.index(tier) * stride + lengths.index(length) for tier, length in points]
    counts = np.array([[getattr(point, outcome) for point in points.values()] for outcome in _OUTCOMES])
    shares = 100 * counts / counts.sum(axis=0)
    for colour, share, top in zip(_OUTCOMES.values(), shares, shares.cumsum(axis=0), strict=True):
        # One collection of thick lines draws far quicker than a patch for each bar.
        axes.vlines(places, top - share, top, color=colour, linewidth=min(30, 230 / (stride * len(tiers))))
    _percent_axis(axes, "answers")
    middles = [number * stride + (len(lengths) - 1) / 2 for number in range(len(tiers))]
    axes.set_xticks(middles, [_tick_label(tier, 48 // len(tiers)) for tier in tiers])
    span = f"{lengths[0]:,}" + (f" to {lengths[-1]:,}" if len(lengths) > 1 else "")
    last = (len(tiers) - 1) * stride + len(lengths)
    axes.set(xlim=(-1, last), xlabel=f"a bar for each length: {span} assignments")


def _panels(report: Report) -> list[tuple[str, str]]:
    subsets = list(dict.fromkeys(cell.subset for cell in report.cells))[:MOST_SUBSETS]
    return [(subset, metric) for subset in subsets for metric in report.ordered_metrics()]


def _colours(names: Iterable[str]) -> dict[str, str]:
    spare = cycle(_OTHER_COLOURS)
    return {name: _MAIN_COLOURS.get(name) or next(spare) for name in dict.fromkeys(names)}


def _condition_colours(report: Report) -> dict[str, str]:
    by_strategy = _colours(condition.strategy for condition in report.conditions)
    return {condition.label: by_strategy[condition.strategy] for condition in report.conditions}


def _tick_label(label: str, width: int = _LABEL_WIDTH) -> str:
    """A strategy above its settings, each cut to fit."""
    lines = "".join(filter(str.isprintable, label)).split(":", 1)
    return "\n".join(x if cell_len(x) <= width else set_cell_size(x, width - 1) + "…" for x in lines)


def _short(number: float) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "K")):
        if number >= size:
            return f"{number / size:.3g}{suffix}"
    return f"{number:g}"
