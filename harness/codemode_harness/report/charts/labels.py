"""Finds room for the labels of a chart's points. Sizes are in pixels, and y grows downward."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len

Point = tuple[float, float]
Segment = tuple[Point, Point]

FONT = 11
LINE = 13
_WIDTHS = (190, 125, 80)
"""A label may be wrapped to any of these."""
_CLEARANCE = 8
"""The room that a point keeps around itself."""
_BESIDE = 12
"""A label that is further than this from its point is joined to it by a leader."""
_DISTANCES = (_CLEARANCE + 1, *range(18, 60, 8), *range(62, 300, 16))
_DIRECTIONS = [(math.cos(n * math.pi / 8), math.sin(n * math.pi / 8)) for n in range(16)]
# What each blemish costs, as the pixels of distance that are worth going to avoid it.
_EXTRA_LINE = 5
_LEADER_CROSSES = 15
_NEAR_ANOTHER_POINT = 30
_LEADER_ALONG_A_LINE = 40
_OVER_A_LINE = 120
_LEADER_PASSES_A_POINT = 60
_LEADER_THROUGH_A_LABEL = 200


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, point: Point, reach: float) -> "Box":
        return cls(*point, *point).grown(reach)

    def grown(self, by: float) -> "Box":
        return Box(self.left - by, self.top - by, self.right + by, self.bottom + by)

    def overlaps(self, other: "Box") -> bool:
        is_level = self.top < other.bottom and other.top < self.bottom
        return is_level and self.left < other.right and other.left < self.right

    def nearest(self, point: Point) -> Point:
        return min(max(point[0], self.left), self.right), min(max(point[1], self.top), self.bottom)

    def is_crossed_by(self, segment: Segment) -> bool:
        (x, y), (to_x, to_y) = segment
        if not self.overlaps(Box(min(x, to_x), min(y, to_y), max(x, to_x), max(y, to_y))):
            return False
        corners = ((across, down) for across in (self.left, self.right) for down in (self.top, self.bottom))
        return len({_is_left_of(segment, corner) for corner in corners}) == 2


class Label(NamedTuple):
    lines: Sequence[str]
    box: Box
    leader: Segment | None
    """From its point to its box, if a reader could otherwise take it for another point's."""


def place(named: Sequence[tuple[Point, str]], frame: Box, lines: Sequence[Segment]) -> list[Label] | None:
    """A label for each point, within the frame and clear of every point and other label. None without room.

    Each stands as near its point as it can, and off the `lines` if that doesn't take it far.
    """
    points = [point for point, _ in named]
    placed: dict[int, Label] = {}
    # The second round lets the first labels give way to what came after them.
    for index, (point, text) in [*enumerate(named)] * 2:
        others = [label for other, label in placed.items() if other != index]
        best = _best(point, text, _Surroundings(frame, points[:index] + points[index + 1 :], others, lines))
        if best is None:
            return None
        placed[index] = best
    return list(placed.values())


def width(line: str) -> float:
    """A line's width in the widest of the common fonts, since the reader's browser picks the font."""
    return FONT * sum(map(_ems, line))


class _Surroundings(NamedTuple):
    """What one label has to keep clear of."""

    frame: Box
    points: Sequence[Point]
    labels: Sequence[Label]
    lines: Sequence[Segment]

    def blemishes(self, label: Label) -> float:
        cost = _OVER_A_LINE * sum(map(label.box.grown(2.5).is_crossed_by, self.lines))
        leaders = [other.leader for other in self.labels if other.leader]
        cost += _LEADER_THROUGH_A_LABEL * sum(map(label.box.is_crossed_by, leaders))
        if own := label.leader:
            apart = [point for point in self.points if math.dist(point, own[0]) > _CLEARANCE]
            cost += _NEAR_ANOTHER_POINT * any(math.dist(one, label.box.nearest(one)) < 20 for one in apart)
            # A level or upright leader would lie on its point's own interval.
            cost += _LEADER_ALONG_A_LINE * (min(abs(a - b) for a, b in zip(*own, strict=True)) < 4)
            cost += _LEADER_PASSES_A_POINT * sum(Box.around(one, 6).is_crossed_by(own) for one in apart)
            cost += _LEADER_THROUGH_A_LABEL * sum(other.box.is_crossed_by(own) for other in self.labels)
            # Its own point's lines meet it there, and cross nothing.
            foreign = (one for one in (*leaders, *self.lines) if not Box.around(own[0], 1).is_crossed_by(one))
            cost += _LEADER_CROSSES * sum(_cross(own, other) for other in foreign)
        return cost


def _best(point: Point, text: str, around: _Surroundings) -> Label | None:
    taken = [Box.around(one, _CLEARANCE * 0.7) for one in (point, *around.points)]
    taken += [label.box.grown(3) for label in around.labels]
    shapes = {lines: max(map(width, lines)) for lines in (_wrapped(text, most) for most in _WIDTHS)}
    best, least = None, math.inf
    for distance in _DISTANCES:
        if distance > least:
            break
        for lines, across in shapes.items():
            for box in _boxes(point, distance, across, LINE * len(lines), around.frame):
                edge = box.nearest(point)
                gap = math.dist(point, edge)
                cost = gap + _EXTRA_LINE * len(lines)
                if cost >= least or any(map(box.overlaps, taken)):
                    continue
                is_plain = gap <= _BESIDE and all(
                    math.dist(other, box.nearest(other)) > gap + _BESIDE for other in around.points
                )
                label = Label(lines, box, None if is_plain else (point, edge))
                if (cost := cost + around.blemishes(label)) < least:
                    best, least = label, cost
    return best


def _boxes(point: Point, distance: float, across: float, down: float, frame: Box) -> Iterator[Box]:
    """Boxes of one size on every side of a point, each pushed back into the frame."""
    if across > frame.right - frame.left or down > frame.bottom - frame.top:
        return
    for x, y in _DIRECTIONS:
        left = point[0] + x * distance - across * (0.5 if abs(x) < 0.1 else x < 0)
        top = point[1] + y * distance - down * (0.5 if abs(y) < 0.1 else y < 0)
        left = min(max(left, frame.left), frame.right - across)
        top = min(max(top, frame.top), frame.bottom - down)
        yield Box(left, top, left + across, top + down)


def _wrapped(text: str, most: float) -> tuple[str, ...]:
    """The text in lines of at most this width. Only a word that fits no label is broken."""
    for letters in range(int(most / FONT / 0.5), 0, -1):
        lines = textwrap.wrap(text, letters, break_long_words=most == _WIDTHS[0], break_on_hyphens=False)
        if all(width(line) <= most for line in lines):
            return tuple(lines) or ("",)
    return _wrapped(text, _WIDTHS[0])


def _ems(letter: str) -> float:
    if letter in " ijlftr.,:;'()-/":
        return 0.42
    if letter in "mwMW@%" or not letter.isascii():
        return 1.3 if cell_len(letter) > 1 else 1.02
    return 0.65 if letter.islower() or letter.isdigit() else 0.85


def _is_left_of(segment: Segment, point: Point) -> bool:
    (x, y), (to_x, to_y) = segment
    return (to_x - x) * (point[1] - y) < (to_y - y) * (point[0] - x)


def _cross(a: Segment, b: Segment) -> bool:
    return all(_is_left_of(one, other[0]) != _is_left_of(one, other[1]) for one, other in ((a, b), (b, a)))
