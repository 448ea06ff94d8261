"""A plot with two axes, drawn as SVG in the one look that all charts have. Sizes are in pixels."""

import math
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Literal, NamedTuple, TypeVar
from xml.etree.ElementTree import Element, SubElement, tostring

from rich.cells import cell_len

from codemode_harness.report.charts import labels
from codemode_harness.report.palette import chart_css, colour
from codemode_harness.words import printable

Point = tuple[float, float]
Shape = Literal["dot", "ring", "cross", "tick", "square"]
Item = TypeVar("Item", bound=tuple[float, ...])

WIDTH = 350
"""A phone's width, so that no screen has to shrink a chart's text."""
INK, SOFT, PAPER = colour("ink"), colour("soft"), colour("paper")
_LONGEST_LABEL = 20
_LETTER = 6.8
"""A letter's width, on the generous side, since the reader's browser picks the font."""
_LINE = 14
_HALO = f"stroke: {PAPER}; stroke-width: 4; stroke-linejoin: round; paint-order: stroke"
_STROKES = {"cross": "m-4 -4l8 8m0 -8l-8 8", "tick": "m0 -4v8"}


@dataclass(frozen=True)
class Axis:
    """The values at an axis' start and end, and its ticks with their labels."""

    start: float
    end: float
    ticks: Mapping[float, str]
    title: str = ""
    is_log: bool = False

    def share(self, value: float) -> float:
        """How far along the axis a value lies: 0 at its start, and 1 at its end."""
        start, end, at = (
            (math.log(max(one, 1e-300)) if self.is_log else one) for one in (self.start, self.end, value)
        )
        return (at - start) / (end - start)

    def at(self, share: float) -> float:
        """The value that lies so far along the axis."""
        if self.is_log:
            return self.start * math.pow(self.end / self.start, share)
        return self.start + share * (self.end - self.start)


def linear(
    start: float, end: float, title: str = "", most: int = 6, fractions: Callable[[float], str] | None = None
) -> Axis:
    """An axis with at most `most` ticks, at a round step. That is whole, unless `fractions` names ticks."""
    steps = (step * 10**power for power in range(-12 if fractions else 0, 20) for step in (1, 2, 5))
    step = next(step for step in steps if (end - start) / step < most)
    values = (step * n for n in range(math.ceil(start / step), math.floor(end / step) + 1))
    return Axis(start, end, {value: (fractions or amount)(value) for value in values}, title)


def logarithmic(
    start: float, end: float, name: Callable[[float], str], title: str = "", most: int = 7
) -> Axis:
    """A log axis with at most `most` ticks, at round values."""
    powers = range(math.floor(math.log10(start)), math.ceil(math.log10(end)) + 1)
    for steps in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        values = [
            value for power in powers for step in steps if start <= (value := step * 10.0**power) <= end
        ]
        if len(values) <= most:
            break
    kept = values[:: math.ceil(len(values) / most) or 1]
    return Axis(start, end, {value: name(value) for value in kept}, title, is_log=True)


class Named(NamedTuple):
    """A point that is labelled where it stands."""

    point: Point
    name: str
    ink: str
    has_dot: bool = True


class Plot:
    """Marks on two axes, with a legend above them. Each mark is placed by the axes' own values."""

    def __init__(
        self,
        x: Axis,
        y: Axis,
        height: float,
        title: str = "",
        width: float = WIDTH,
        under: "Plot | None" = None,
        hint: str = "",
    ) -> None:
        """Lay out the axes around an area of this `height`. The grid follows `x` if `y` is a list of rows.

        A plot that is `under` another lines up with it, and has a quieter title. A `hint` stands in place
        of a title.
        """
        self.x, self.y, self.width = x, y, width
        self.keys: dict[str, tuple[str, Shape]] = {}
        """The legend's entries, each with its colour and shape."""
        margin = 12 + max([34, *map(_text_width, y.ticks.values())]) + 18 * bool(y.title)
        self._left: float = under._left if under else margin
        self._top = 26 if title or hint else 10
        self._across, self._down = width - self._left - 20, height
        self.height = self._top + height + 26 + _LINE * len(x.title.splitlines())
        self._frame, self._fills, self._lines, self._marks = (Element("g") for _ in range(4))
        self._segments: list[labels.Segment] = []
        self._draw_frame(title or hint, is_quiet=under is not None or not title)

    @classmethod
    def of_rows(cls, names: Sequence[str], x: Axis, each: float) -> "Plot":
        """A plot with a row for each name, from the top, at y = 0, 1, 2 and so on."""
        lines = [[part for line in one.splitlines() for part in textwrap.wrap(line, 26)] for one in names]
        rows = Axis(len(names) - 0.5, -0.5, dict(enumerate(map("\n".join, lines))))
        return cls(x, rows, max(each, _LINE * max(map(len, lines)) + 4) * len(names) + 8)

    def line(self, points: Sequence[Point], ink: str, width: float = 2, *, dashed: bool = False) -> None:
        """Join the points. One whose y is NaN leaves a gap."""
        path = "".join(self._path(run) for run in _runs(points))
        style = f"fill: none; stroke: {ink}; stroke-width: {width}; stroke-linecap: round"
        SubElement(self._lines, "path", d=path, style=style + "; stroke-dasharray: 4 3" * dashed)
        self._segments += (pair for run in _runs(points) for pair in pairwise(map(self._place, run)))

    def whisker(self, ends: Sequence[Point], ink: str) -> None:
        """Draw a level or upright interval, with a cap at each end."""
        self.line(ends, ink, 1.3)
        cap = "m-3 0h6" if ends[0][0] == ends[1][0] else "m0 -3v6"
        caps = "".join(self._path([end]) + cap for end in ends)
        SubElement(self._lines, "path", d=caps, style=f"stroke: {ink}; stroke-width: 1.3")

    def band(self, edges: Sequence[tuple[float, float, float]], ink: str, opacity: float = 1) -> None:
        """Fill between a low and a high y at each x. A low of NaN leaves a gap."""
        for run in _runs(edges):
            outline = [*((x, low) for x, low, _ in run), *((x, high) for x, _, high in reversed(run))]
            SubElement(self._fills, "path", d=self._path(outline), style=f"fill: {ink}; opacity: {opacity}")

    def mark(self, point: Point, ink: str, shape: Shape = "dot", size: float = 8, opacity: float = 1) -> None:
        if not math.isnan(point[1]):
            _mark(self._marks, *self._place(point), ink, shape, size).set("opacity", f"{opacity:g}")

    def interval(self, y: float, value: float, ends: Point | None, ink: str, shape: Shape = "dot") -> None:
        """Mark a value in a row, on a line between its interval's ends."""
        if ends:
            self.line([(end, y) for end in ends], ink)
        self.mark((value, y), ink, shape)

    def rule(self, x: float, ink: str = SOFT, *, dashed: bool = False) -> None:
        """Draw an upright line over the whole height."""
        self.line([(x, self.y.start), (x, self.y.end)], ink, 1, dashed=dashed)

    def shade(self, start: float, end: float) -> None:
        """Shade the whole height between two values of x."""
        self.band([(x, self.y.start, self.y.end) for x in (start, end)], SOFT, 0.13)

    def note(self, line: int, words: str, ink: str) -> None:
        """Write a line in the top right corner, with a halo that keeps it clear of the marks."""
        at = (self._left + self._across - 2, self._top + 9 + 15 * line)
        _text(self._marks, *at, words, ink, "end", _HALO)

    def name_points(self, points: Sequence[Named]) -> bool:
        """Mark and label the points, once all lines are drawn. False if the labels have no room."""
        places = [self._place(one.point) for one in points]
        frame = labels.Box(self._left + 2, self._top, self.width - 2, self._top + self._down - 2)
        named = [(place, one.name) for place, one in zip(places, points, strict=True)]
        if (placed := labels.place(named, frame, self._segments)) is None:
            return False
        for one, place, (lines, box, leader) in zip(points, places, placed, strict=True):
            if leader:
                path = "M{:.1f} {:.1f}L{:.1f} {:.1f}".format(*leader[0], *leader[1])
                style = f"stroke: {INK}; stroke-width: .9; stroke-dasharray: 1 2"
                SubElement(self._fills, "path", d=path, style=style)
            # The box is generous, so the text keeps to the side that faces its point.
            x = box.nearest(place)[0]
            anchor = {box.left: "start", box.right: "end"}.get(x, "middle")
            x = (box.left + box.right) / 2 if anchor == "middle" else x
            for number, line in enumerate(lines):
                _text(self._marks, x, box.top + labels.LINE * (number + 0.5), line, one.ink, anchor, _HALO)
        for number, (one, place) in enumerate(zip(points, places, strict=True)):
            # A dot that later ones would hide is larger, so that it shows around them.
            above = sum(math.dist(place, later) < 3 for later in places[number + 1 :])
            if one.has_dot:
                dot = _mark(self._marks, *place, one.ink, "dot", 9 + 4 * min(above, 2))
                dot.set("style", f"fill: {one.ink}; stroke: {PAPER}")
        return True

    def element(self, clip_id: str) -> Element:
        group = Element("g")
        area = _numbers(x=self._left - 1, y=self._top - 1, width=self._across + 2, height=self._down + 2)
        SubElement(SubElement(group, "clipPath", id=clip_id), "rect", area)
        for clipped in (self._fills, self._lines):
            clipped.set("clip-path", f"url(#{clip_id})")
        group.extend((self._frame, self._fills, self._lines, self._marks))
        return group

    def _place(self, point: Point) -> Point:
        x, y = point
        return self._left + self._across * self.x.share(x), self._top + self._down * (1 - self.y.share(y))

    def _path(self, points: Sequence[Point]) -> str:
        return "M" + "L".join("{:.1f} {:.1f}".format(*self._place(point)) for point in points)

    def _draw_frame(self, title: str, *, is_quiet: bool) -> None:
        x, y, bottom = self.x, self.y, self._top + self._down
        grid = [[(x.start, y.start), (x.end, y.start)]]
        for value, name in x.ticks.items():
            grid += [[(value, y.start), (value, y.end)]] * (y.start > y.end)
            _text(self._frame, self._place((value, y.start))[0], bottom + 12, name, SOFT)
        for value, name in y.ticks.items():
            grid += [[(x.start, value), (x.end, value)]] * (y.start < y.end)
            _text(self._frame, self._left - 7, self._place((x.start, value))[1], name, INK, "end")
        SubElement(self._frame, "path", d="".join(map(self._path, grid)), style=f"stroke: {colour('line')}")
        middle = min(self._left + self._across / 2, self.width - _text_width(x.title) / 2)
        _text(self._frame, middle, (bottom + 20 + self.height) / 2, x.title, SOFT)
        ink, style = (SOFT, "") if is_quiet else (INK, "font-size: 12px; font-weight: bold")
        _text(self._frame, self._left, 11, title, ink, "start", style)
        upright = SubElement(self._frame, "g", transform="rotate(-90)")
        _text(upright, -self._top - self._down / 2, 9, y.title, SOFT)


def draw(name: str, *rows: Sequence[Plot], source: str | None = None) -> str:
    """Rows of plots as one `svg` element, under the first plot's legend.

    With a `source` for its last line, it stands alone as a file, with its own dark colours.
    """
    width = sum(plot.width for plot in rows[0])
    root = Element("svg", {"role": "img", "aria-label": name, "font-size": "11"})
    paper = SubElement(root, "rect", style=f"fill: {PAPER}")
    y = _legend(root, rows[0][0].keys, width)
    for row in rows:
        for place, plot in enumerate(row):
            # Ids are shared by all the charts of a page.
            group = plot.element(re.sub(r"\W+", "-", f"{name} {len(root)}"))
            group.set("transform", f"translate({place * plot.width:g} {y:g})")
            root.append(group)
        y += max(plot.height for plot in row)
    if source is not None:
        _text(root, 12, y + 8, printable(source), SOFT, "start")
        y += 22
        root.set("xmlns", "http://www.w3.org/2000/svg")
        SubElement(root, "style").text = chart_css()
    paper.attrib |= _numbers(width=width, height=y)
    root.attrib |= {"viewBox": f"0 0 {width:g} {y:g}", "width": f"{width:g}pt", "height": f"{y:g}pt"}
    return tostring(root, encoding="unicode")


def label(text: str, most: int = _LONGEST_LABEL) -> str:
    """A user's name for something, on one line and short enough for an axis.

    A long one loses its middle, since names that begin alike differ at the end.
    """
    plain = " ".join(printable(text).split())
    return plain if len(plain) <= most else f"{plain[: most // 2]}…{plain[1 - most // 2 :]}"


def offset(place: int, count: int) -> float:
    """Where one of several marks sits within its row."""
    return (place - (count - 1) / 2) * 0.72 / count


def amount(value: float) -> str:
    return f"{value / 1e6:g}M" if value >= 1e6 else f"{value / 1e3:g}k" if value >= 1e3 else decimal(value)


def decimal(value: float) -> str:
    """A round value, with no exponent and no trailing zero."""
    return f"{value:,.12f}".rstrip("0").rstrip(".")


def shares(title: str = "", margin: float = 0.02) -> Axis:
    """An axis from 0 to 100%."""
    return Axis(-margin, 1 + margin, {n / 4: f"{n / 4:.0%}" for n in range(5)}, title)


def _legend(root: Element, keys: Mapping[str, tuple[str, Shape]], width: float) -> float:
    """Draw the keys in as many lines as they need, and return the height of those."""
    x, y = width, 0
    for name, (ink, shape) in keys.items():
        for number, line in enumerate(textwrap.wrap(printable(name), int((width - 22) / _LETTER))):
            if number or x + _text_width(name) + 16 > width:
                x, y = 6, y + 17
            if not number:
                _mark(root, x + 5, y - 8, ink, shape, 8)
            _text(root, x + 15, y - 8, line, INK, "start")
            x += _text_width(line) + 26
    return y


def _mark(parent: Element, x: float, y: float, ink: str, shape: Shape, size: float) -> Element:
    if shape in _STROKES:
        stroke = f"stroke: {ink}; stroke-width: {2.6 if shape == 'cross' else 2}"
        return SubElement(parent, "path", d=f"M{x:.1f} {y:.1f}{_STROKES[shape]}", style=stroke)
    box = _numbers(
        x=x - size / 2, y=y - size / 2, width=size, height=size, rx=0 if shape == "square" else size
    )
    style = f"fill: {PAPER}; stroke: {ink}; stroke-width: 1.6" if shape == "ring" else f"fill: {ink}"
    return SubElement(parent, "rect", box, style=style)


def _text(
    parent: Element, x: float, y: float, words: str, ink: str, anchor: str = "middle", style: str = ""
) -> None:
    """Write lines of text, whose middle is at `y`."""
    lines = words.splitlines()
    for number, line in enumerate(lines):
        at = _numbers(x=x, y=y + 4 + _LINE * (number - (len(lines) - 1) / 2))
        SubElement(parent, "text", at, style=f"fill: {ink}; text-anchor: {anchor}; {style}").text = line


def _text_width(words: str) -> float:
    return _LETTER * max(map(cell_len, words.splitlines()), default=0)


def _numbers(**values: float) -> dict[str, str]:
    return {name: f"{value:.1f}" for name, value in values.items()}


def _runs(items: Sequence[Item]) -> list[list[Item]]:
    """The stretches of items between those whose y is NaN."""
    return [list(run) for is_gap, run in groupby(items, lambda item: math.isnan(item[1])) if not is_gap]
