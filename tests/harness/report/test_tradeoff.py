"""The first screen's picture: what a reader takes from it is what the table says."""

import random
import re
from functools import cache
from itertools import combinations
from xml.etree import ElementTree

import pytest

from codemode_harness.models.prices import Price
from codemode_harness.report.charts import labels
from codemode_harness.report.charts.labels import Box
from codemode_harness.report.charts.tradeoff import accuracy_against_bill
from codemode_harness.report.palette import arm_colour
from codemode_harness.results.summary import Amount
from harness import logs, unkeyed
from harness.report.test_charts import reader

NAMES = (
    "the tool list",
    "code in our sandbox",
    "Cloudflare's code mode",
    "code with search, on the rows toolset, with qwen3.5:9b",
    "WWWWMMMM" * 12,
    "工具列表と検索を使うコード",
    "x",
)


@cache
def _plain():
    return logs.report({"tools": "1100", "code": "1110"}).summary


def summary_of(*arms):
    """Each arm is an accuracy with its interval, a bill with its own, and any other fields."""
    modes = {}
    for place, (accuracy, ends, bill, ci, *more) in enumerate(arms):
        fields = {"name": f"arm {place}", "accuracy": accuracy, "accuracy_ci": ends} | dict(*more)
        is_at_least = fields.pop("is_at_least", False)
        amount = None if bill is None else Amount(value=bill, ci=ci, is_at_least=is_at_least)
        modes[f"a{place}"] = _plain().modes["tools"].model_copy(update=fields | {"bill_per_thousand": amount})
    return _plain().model_copy(update={"modes": modes, "comparisons": ()})


def drawn(summary):
    figure = accuracy_against_bill(summary)
    return ElementTree.fromstring(figure.charts[0]), figure.note


def inked(chart, tag, place):
    return [one for one in chart.iter(tag) if arm_colour(place) in one.get("style", "")]


def dot(chart, place):
    (mark,) = inked(chart, "rect", place)
    return [float(mark.get(along)) + float(mark.get("width")) / 2 for along in "xy"]


def whiskers(chart, place):
    """The ends of an arm's straight lines, the upright one first."""
    found = (re.fullmatch(r"M(\S+) (\S+)L(\S+) (\S+)", one.get("d")) for one in inked(chart, "path", place))
    return [[*map(float, one.groups())] for one in found if one]


def name(chart, place):
    return " ".join(one.text for one in inked(chart, "text", place))


def test_each_arm_stands_at_its_figures_with_both_intervals_and_its_name():
    summary = logs.report({"tools": "110" * 10, "code": "11110" * 6}, {"tools": (9000, 30_000)}).summary
    chart, note = drawn(summary)
    x, y = reader(chart, ("0", 0), ("10", 10)), reader(chart, ("60%", 0.6), ("80%", 0.8), "y")
    for place, arm in enumerate(summary.modes.values()):
        bill, (across, down), (upright, level) = (
            arm.bill_per_thousand,
            dot(chart, place),
            whiskers(chart, place),
        )
        assert [*map(x, [across, *level[::2]])] == pytest.approx([bill.value, *bill.ci], abs=0.1)
        assert [*map(y, [down, *upright[1::2]])] == pytest.approx([arm.accuracy, *arm.accuracy_ci], abs=0.002)
        assert name(chart, place).lower() == arm.name
    words = " ".join(chart.itertext())
    assert "bill for 1,000 tasks, in US$" in words and "↖ better" in words and "95% intervals" in note


@pytest.mark.parametrize(("tokens", "is_said"), [((4500, 45_000), True), ((9000, 90_000), False)])
def test_it_explains_intervals_that_overlap_beside_a_saving_that_is_shown(tokens, is_said):
    marks, price = "1110" * 10, Price(input=3, output=15, cached=3)
    arms = [logs.arm(label, price=price) for label in ("tools", "code")]
    run = logs.report({"tools": marks, "code": marks}, {"tools": (9000, 90_000), "code": tokens}, arms)
    assert ("overlap" in drawn(run.summary)[1]) == is_said


def test_bills_a_hundredfold_apart_get_a_log_axis_unless_one_is_zero():
    arms = [(0.8, (0.7, 0.9), bill, (bill * 0.8, bill * 1.2)) for bill in (300, 3, 6)]
    chart, _ = drawn(summary_of(*arms))
    x = reader(chart, ("10", 10), ("100", 100), log=True)
    assert [x(dot(chart, place)[0]) for place in range(3)] == pytest.approx([300, 3, 6], rel=0.01)
    assert "(log scale)" in "".join(chart.itertext())
    chart, _ = drawn(summary_of(*arms, (0.5, (0.4, 0.6), 0, (0, 0))))
    x = reader(chart, ("0", 0), ("100", 100))
    assert [x(dot(chart, place)[0]) for place in range(4)] == pytest.approx([300, 3, 6, 0], abs=0.5)


def test_a_bill_that_is_a_lower_bound_trails_off_to_the_right():
    chart, note = drawn(summary_of((0.8, None, 50, None), (0.7, None, 10, None, {"is_at_least": True})))
    ((start, _, end, _),) = whiskers(chart, 1)
    assert start == pytest.approx(dot(chart, 1)[0], abs=0.1) and end > dot(chart, 0)[0]
    assert not whiskers(chart, 0) and "may be higher" in note


def test_equal_points_both_show():
    chart, _ = drawn(summary_of(*[(1, (0.9, 1), 5, (4, 6))] * 2))
    under, over = (float(inked(chart, "rect", place)[0].get("width")) for place in (0, 1))
    assert under > over + 3 and [name(chart, place) for place in (0, 1)] == ["Arm 0", "Arm 1"]


@pytest.mark.parametrize(("answers", "has_dot"), [("7" * 20, True), ("7" * 17 + "888", False)])
def test_a_run_with_no_key_draws_the_gap_and_says_so(answers, has_dot):
    summary = logs.Report.of(unkeyed.run({"tools": "7" * 20, "code": answers}, {"code": 500})).summary
    chart, note = drawn(summary)
    y = (
        reader(chart, ("0", 0), ("+20", 0.2), "y")
        if not has_dot
        else reader(chart, ("0", 0), ("+10", 0.1), "y")
    )
    ends = summary.comparisons[0].deciding.accuracy
    assert [*map(y, whiskers(chart, 1)[0][1::2])] == pytest.approx(ends, abs=0.003)
    assert y(dot(chart, 0)[1]) == pytest.approx(0, abs=0.003) and bool(inked(chart, "rect", 1)) == has_dot
    assert "Accuracy itself is unknown, so this shows the gap to the tool list." in note
    assert "%" not in "".join(chart.itertext()) and ("unjudged" in note) != has_dot


@pytest.mark.parametrize(
    ("arms", "title", "said"),
    [
        ([(0.8, (0.7, 0.9), None, None)] * 2, "Accuracy", "only accuracy is drawn"),
        ([(None, None, 5, (4, 6))] * 2, "The bill", "only the bill is drawn"),
        (
            [(0.8, None, 5, None)] * 2 + [(0.8, None, None, None)],
            "Accuracy against the bill",
            "figure: arm 2.",
        ),
        ([(1, None, 5, None, {"scripted": True})] * 2, "Accuracy against the bill", "no model's"),
    ],
)
def test_it_draws_what_is_known_and_says_what_is_not(arms, title, said):
    chart, note = drawn(summary_of(*arms))
    assert chart.get("aria-label") == title and said in note and dot(chart, 0) and dot(chart, 1)


def test_a_script_s_accuracy_has_no_interval():
    chart, _ = drawn(summary_of((0.8, (0.7, 0.9), 5, None), (1, (0.5, 1), 5, None, {"scripted": True})))
    assert whiskers(chart, 0) and not whiskers(chart, 1)


def test_there_is_no_picture_of_nothing():
    assert accuracy_against_bill(summary_of(*[(None, None, None, None)] * 2)) is None


def test_a_name_stays_text():
    hostile = {"name": "<b>&\x1b\u202e"}
    chart, _ = drawn(summary_of((0.5, None, 5, None), (1, None, 9, None, hostile)))
    assert name(chart, 1) == r"<b>&\x1b\u202e" and chart.find(".//b") is None


def crowded(seed):
    """Two to nine arms with awkward names, which are often equal, near, at an edge or far apart."""
    draw, arms = random.Random(seed), []
    for _ in range(draw.choice([2, 3, 6, 6, 9])):
        accuracy = draw.choice([0, 1, 0.85, 0.85, 0.86, draw.random()])
        bill = draw.choice([40, 40, 41, 0, 10 ** draw.uniform(-4, 6)][: 3 + seed % 3])
        ends = max(0, accuracy - 0.15), min(1, accuracy + 0.1)
        more = {"name": draw.choice(NAMES), "is_at_least": draw.random() < 0.1}
        arms.append((accuracy, ends, bill, (bill * 0.7, bill * 1.4), more))
    return summary_of(*arms)


def box_of(text):
    x, y, wide = float(text.get("x")), float(text.get("y")), labels.width(text.text)
    left = x - wide * {"start": 0, "middle": 0.5, "end": 1}[re.search(r"anchor: (\w+)", text.get("style"))[1]]
    return Box(left, y - 9, left + wide, y + 3)


@pytest.mark.parametrize("seed", range(12))
def test_no_label_leaves_the_frame_or_covers_another_or_a_point(seed):
    summary = crowded(seed)
    chart, _ = drawn(summary)
    _, _, width, height = map(float, chart.get("viewBox").split())
    places = range(len(summary.modes))
    assert all(inked(chart, "text", place) for place in places)
    boxes = [box_of(text) for text in chart.iter("text") if text.text != "accuracy"]
    assert all(0 <= box.left < box.right <= width and 0 <= box.top < box.bottom <= height for box in boxes)
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert not any(box.overlaps(Box.around(dot(chart, place), 4.5)) for box in boxes for place in places)
