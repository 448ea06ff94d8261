"""What a reader takes from a chart, by its ticks, is the figure that was drawn."""

import math
import re
from xml.etree import ElementTree

import pytest

from codemode_harness.log.storage import read_run
from codemode_harness.report.charts import canvas
from codemode_harness.report.charts.canvas import Plot
from codemode_harness.report.charts.run import run_charts
from codemode_harness.report.content import Report
from codemode_harness.report.palette import arm_colour
from codemode_harness.results.analysis import summarize
from harness.logs import STUDY

RED = "#ff0000"


def reader(chart, first, second, along="x", log=False):
    """The value at a position, from two ticks, each given as its label and its value."""
    places = {text.text: float(text.get(along)) - 4 * (along == "y") for text in chart.iter("text")}
    (a, low), (b, high) = ((places[name], math.log(at) if log else at) for name, at in (first, second))
    return lambda place: (math.exp if log else float)(low + (place - a) / (b - a) * (high - low))


def dots(chart, ink, along="x"):
    marks = (one for one in chart.find("g").iter("rect") if one.get("style") == f"fill: {ink}")
    return [float(one.get(along)) + float(one.get("width")) / 2 for one in marks if one.get("opacity") == "1"]


def lines(chart, ink):
    paths = (one.get("d") for one in chart.iter("path") if f"stroke: {ink}" in one.get("style"))
    return [[float(x) for x in re.findall(r"[ML](\S+) ", path)] for path in paths]


@pytest.fixture(scope="module")
def study():
    run = read_run(STUDY.parent)
    report = Report(run, summarize(run))
    return report.summary, {name: ElementTree.fromstring(svg) for name, svg in run_charts(report).items()}


def test_the_difference_and_its_interval_stand_at_their_values(study):
    summary, charts = study
    chart, first = charts["differences"], summary.comparisons[0]
    value = reader(chart, ("-100", -1), ("+100", 1))
    assert [*map(value, dots(chart, arm_colour(1)))] == pytest.approx([first.difference], abs=0.005)
    assert [*map(value, lines(chart, arm_colour(1))[0])] == pytest.approx(first.difference_ci, abs=0.005)


def test_each_kind_s_accuracy_stands_at_its_value(study):
    summary, charts = study
    value = reader(charts["kinds"], ("0%", 0), ("100%", 1))
    for place, arm in enumerate(summary.modes.values()):
        drawn = [*map(value, dots(charts["kinds"], arm_colour(place)))]
        assert drawn == pytest.approx([one.accuracy for one in arm.by_kind.values()], abs=0.005)


def test_the_ratios_stand_at_their_values_on_a_log_axis(study):
    summary, charts = study
    first, value = summary.comparisons[0], reader(charts["ratios"], ("-70%", 0.3), ("0%", 1), log=True)
    ratios = [first.tokens.of_totals, first.round_trips.of_totals]
    assert [*map(value, dots(charts["ratios"], arm_colour(1)))] == pytest.approx(ratios, rel=0.01)


def test_a_larger_value_is_higher_and_an_unknown_one_leaves_a_gap():
    plot = Plot(canvas.linear(0, 5), canvas.linear(0, 4000), 200)
    points = [(1, 500), (2, 3500), (3, math.nan), (4, 1000), (5, 2000)]
    plot.line(points, RED)
    for point in points:
        plot.mark(point, RED)
    svg = canvas.draw("A curve", [plot])
    chart = ElementTree.fromstring(svg)
    value, heights = reader(chart, ("1k", 1000), ("4k", 4000), "y"), dots(chart, RED, "y")
    assert [*map(value, heights)] == pytest.approx([500, 3500, 1000, 2000], abs=5) and heights[1] < heights[0]
    (curve,) = (one.get("d") for one in chart.iter("path") if RED in one.get("style"))
    assert curve.count("M") == 2 and "nan" not in svg


@pytest.mark.parametrize("end", [1, 1.02, 7, 61, 999, 12_345, 10**9])
def test_an_axis_has_a_few_ticks_within_its_ends(end):
    for axis in (canvas.linear(0, end), canvas.logarithmic(0.4, end * 2, canvas.amount)):
        assert 2 <= len(axis.ticks) <= 7 and all(0 <= axis.share(tick) <= 1 for tick in axis.ticks)


def test_a_name_stays_text_and_a_long_one_leaves_room_for_the_marks():
    name = "</svg><script>" + "x" * 80
    plot = Plot.of_rows([name], canvas.shares(), 30)
    plot.keys[name] = (RED, "dot")
    plot.interval(0, 0.5, (0, 1), RED)
    chart = ElementTree.fromstring(canvas.draw(name, [plot]))
    ((start, end),) = lines(chart, RED)
    assert "".join(chart.itertext()).count(name) == 2 and chart.find(".//script") is None
    assert end - start > 120 and max(map(len, chart.itertext())) < 50


def test_a_band_lies_under_the_lines():
    plot = Plot(canvas.linear(0, 5), canvas.linear(0, 5), 200)
    plot.line([(1, 2), (4, 2)], RED)
    plot.band([(1, 1, 3), (4, 1, 3)], RED, 0.1)
    svg = canvas.draw("A band", [plot])
    assert svg.index(f"fill: {RED}") < svg.index(f"stroke: {RED}")
