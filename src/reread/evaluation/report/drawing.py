"""Draw one small chart as SVG to go inside a page. Text stays text, for the browser's own fonts."""

import io
import math
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK, MUTED, RULE = "#1c2330", "#5b6575", "#e3e6ec"
WIDTH = 4.6  # inches: text is still readable when a phone shrinks this to its width

_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # dollar signs are not mathematics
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
# Mean, low, high. A series has None where it has no value.
Point = tuple[float, float, float]


@dataclass(frozen=True)
class Chart:
    """The page sets the title and the legend, so that they wrap."""

    title: str
    svg: str
    legend: Sequence[tuple[str, str]] = ()  # name, colour
    numbered: bool = False  # the marks carry the numbers of the legend's entries


@dataclass(frozen=True)
class Series:
    name: str
    colour: str
    points: Sequence[Point | None]


def render(name: str, draw: Callable[[Axes], None], *, height: float = 2.8, left: float = 0.62) -> str:
    """Sizes are in inches. Margins are fixed, since an automatic layout draws everything twice."""
    # The salt keeps ids apart between the charts of a page, and the same from one report to the next.
    with (
        matplotlib.style.context(["default", {**_STYLE, "svg.hashsalt": ascii(name)}]),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", message="Glyph .* missing")  # only measured here, never drawn
        figure = Figure(figsize=(WIDTH, height))
        bottom, top, right = 0.62, 0.1, 0.2
        draw(
            figure.add_axes(
                (left / WIDTH, bottom / height, 1 - (left + right) / WIDTH, 1 - (bottom + top) / height)
            )
        )
        out = io.StringIO()
        figure.savefig(out, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    svg = out.getvalue()
    svg = re.sub(r'<g id="\w+_\d+"', "<g", svg[svg.index("<svg") :])
    return re.sub(r' xmlns(:\w+)?="[^"]*"', "", svg, count=2)  # a page needs none, and they look like links


def percent_axis(axes: Axes, label: str) -> None:
    axes.set(ylim=(-4, 104), yticks=range(0, 101, 25), ylabel=f"{label}, %")
    axes.grid(axis="y")


def line_chart(
    title: str, series: Sequence[Series], ticks: Sequence[str], axis: str, scale: Callable[[Axes], None]
) -> Chart:
    """Lines with interval bars. They are set a little apart, so that equal values all show."""

    def draw(axes: Axes) -> None:
        for number, line in enumerate(series):
            shift = (number - (len(series) - 1) / 2) * min(0.1, 0.4 / len(series))
            if shown := [(place + shift, *point) for place, point in enumerate(line.points) if point]:
                places, means, lows, highs = zip(*shown, strict=True)
                axes.vlines(places, lows, highs, color=line.colour, alpha=0.45, linewidth=1.6)
                axes.plot(places, means, color=line.colour, marker="osD^vP"[number % 6], ms=4.5, lw=1.6)
        every = math.ceil(len(ticks) / 7)
        axes.set_xticks(range(0, len(ticks), every), ticks[::every])
        axes.set(xlim=(-0.5, len(ticks) - 0.5), xlabel=axis)
        scale(axes)

    return Chart(title, render(title, draw), [(line.name, line.colour) for line in series])
