"""One look for all charts, and their way into a page or a file."""

import io
import math
import warnings
from collections.abc import Callable, Sequence
from xml.etree import ElementTree

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from codemode_harness.report.palette import chart_css, colour
from codemode_harness.words import printable

_WIDTH = 350
"""A chart's width in points. It is a phone's in pixels, so that no screen has to shrink a chart's text."""

_SVG = "http://www.w3.org/2000/svg"
_LONGEST_LABEL = 20
_LETTER = 6.6
_LEGEND_MARK = 31
_LEGEND_LINE = 17
_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 11,
    "text.color": colour("ink"),
    "figure.facecolor": colour("paper"),
    "axes.facecolor": "none",
    "axes.edgecolor": colour("line"),
    "axes.labelcolor": colour("soft"),
    "axes.titlesize": 12,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.axisbelow": True,
    **{f"axes.spines.{side}": False for side in ("top", "right", "left")},
    "grid.color": colour("line"),
    "xtick.color": colour("soft"),
    "ytick.color": colour("ink"),
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.major.pad": 6,
    "ytick.major.pad": 6,
    "lines.linewidth": 2,
    "lines.markersize": 7,
    "legend.frameon": False,
    "legend.handlelength": 1.1,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.2,
}


def draw(title: str, paint: Callable[[Figure], None], *, alone: bool = False) -> str:
    """The chart as an `svg` element. One that stands `alone` carries its own background and dark colours."""
    drawn = io.BytesIO()
    # "default" sets a user's own matplotlibrc aside, and the salt keeps two charts' ids apart.
    with matplotlib.style.context(["default", _STYLE | {"svg.hashsalt": title}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser draws the text, in its own fonts.
        figure = Figure(layout="constrained")
        paint(figure)
        figure.savefig(drawn, format="svg")
    root = ElementTree.fromstring(drawn.getvalue())
    for parent in list(root.iter()):
        parent.tag = parent.tag.removeprefix(f"{{{_SVG}}}")
        if parent.tag == "g":
            parent.attrib.pop("id", None)
        if link := parent.attrib.pop("{http://www.w3.org/1999/xlink}href", None):
            parent.set("href", link)
        parent[:] = [child for child in parent if not child.tag.endswith(("}metadata", "}style"))]
    root.attrib |= {"role": "img", "aria-label": title, "stroke-linejoin": "round"}
    if alone:
        root.set("xmlns", _SVG)
        ElementTree.SubElement(root, "style").text = chart_css()
    return ElementTree.tostring(root, encoding="unicode")


def size(figure: Figure, height: float, width: float = _WIDTH) -> None:
    figure.set_size_inches(width / 72, height / 72)


def label(text: str) -> str:
    plain = " ".join(printable(text).split())
    return plain if len(plain) <= _LONGEST_LABEL else f"{plain[: _LONGEST_LABEL - 1]}…"


def rows(figure: Figure, labels: Sequence[str], *, each: float = 30, extra: float = 54) -> Axes:
    """Axes with a row for each label, from the top, at y = 0, 1, 2..."""
    size(figure, extra + each * len(labels))
    axes = figure.add_subplot()
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.grid(axis="x")
    return axes


def offset(place: int, count: int) -> float:
    """Where one of several marks sits within its row."""
    return (place - (count - 1) / 2) * 0.72 / count


def legend(figure: Figure, axes: Axes) -> None:
    """Add a legend, in as few lines as the figure's width allows. The figure grows by their height."""
    handles, labels = axes.get_legend_handles_labels()
    if not (named := dict(zip(labels, handles, strict=True))):
        return
    width, height = figure.get_size_inches() * 72
    widths = [_LETTER * len(name) + _LEGEND_MARK for name in named]
    for lines in range(1, len(named) + 1):
        columns = math.ceil(len(named) / lines)
        if sum(max(widths[column::columns]) for column in range(columns)) <= width:
            break
    size(figure, height + _LEGEND_LINE * lines, width)
    # Matplotlib fills a legend by column, and people read it by line.
    order = [name for column in range(columns) for name in list(named)[column::columns]]
    figure.legend([named[name] for name in order], order, loc="outside upper right", ncols=columns)


def ticks(axis: Axis, name: Callable[[float], str]) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: name(value)))
    axis.set_minor_locator(NullLocator())


def log_ticks(axis: Axis, name: Callable[[float], str], most: int = 7) -> None:
    """Put ticks at round values within the axis' limits, which must be set already."""
    low, high = axis.get_view_interval()
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for steps in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        values = [value for power in powers for step in steps if low <= (value := step * 10.0**power) <= high]
        if len(values) <= most:
            break
    axis.set_ticks(values[:: math.ceil(len(values) / most) or 1])
    ticks(axis, name)


def amount(value: float) -> str:
    return f"{value / 1e6:g}M" if value >= 1e6 else f"{value / 1e3:g}k" if value >= 1e3 else f"{value:g}"


def share(value: float) -> str:
    return f"{value:.0%}"


def times(value: float) -> str:
    return f"{value:g}x"
