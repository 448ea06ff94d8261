import csv
import json
from dataclasses import replace

import pytest

from codemode_harness.features.sweep.summary import find_break_even
from codemode_harness.log.format import RequestRecord
from codemode_harness.records import Usage
from codemode_harness.results.summary import Ratio
from fakes import call, say
from harness import logs


@pytest.fixture
def sweep(harness):
    def sweep(vary, *flags):
        status, out, errors = harness(
            "sweep", "--vary", vary, "-m", "reference", "--tasks", "3", "--json", *flags
        )
        assert status == 0, errors
        return json.loads(out)

    return sweep


def column(summary, arm, key):
    return [point["modes"][arm][key] for point in summary["points"]]


def ratios(**by_value):
    return {
        int(name[1:]): Ratio(ratio=centre, ci=(centre / spread, centre * spread), of_totals=centre, pairs=9)
        for name, (centre, spread) in by_value.items()
    }


def test_the_break_even_and_its_interval_are_interpolated_on_log_axes():
    found = find_break_even("a", "b", ratios(_10=(4, 2), _1000=(0.25, 2)))
    assert (found.value, found.cheaper_above) == (pytest.approx(100), "b")
    assert found.between == (10, 1000)
    assert found.ci == pytest.approx((10**1.5, 10**2.5))


def test_an_interval_that_leaves_the_range_is_open_and_no_crossing_is_none():
    assert find_break_even("a", "b", ratios(_10=(0.9, 2), _100=(8, 2))).ci[0] is None
    assert find_break_even("a", "b", ratios(_10=(0.9, 2), _100=(0.5, 2))) is None


@pytest.mark.slow
def test_rows_cost_a_tool_list_until_it_stops_fitting(sweep):
    summary = sweep("rows=2000,10,100", "--toolset", "endpoints", "--tasks", "8", "--context-window", "30000")
    assert [point["value"] for point in summary["points"]] == [10, 100, 2000]
    assert len({point["templates"] for point in summary["points"]}) == 1
    assert column(summary, "code", "accuracy") == [1, 1, 1]
    assert summary["stops_fitting"] == {"tools": 2000, "code": None}
    small, larger, overflowing = (one["ratio"] for one in summary["curves"][0]["tokens"])
    assert larger < small and overflowing is None


def saved_sweep(folder, *points):
    values = [10 * 10**place for place in range(len(points))]
    for value, made in zip(values, points, strict=True):
        logs.save(made, folder / f"rows-{value}")
    (folder / "sweep.json").write_text(json.dumps({"format": 1, "vary": "rows", "values": values}))
    return folder


@pytest.mark.parametrize("outcome", ["step_limit", "no_answer", "wrong_answer"])
@pytest.mark.parametrize("failed", [12, 5, 2])
def test_failing_early_makes_no_break_even(harness, tmp_path, outcome, failed):
    small = logs.run({"tools": "1" * 12, "code": "1" * 12}, {"tools": 1000, "code": 2000})
    large = logs.run({"tools": "1" * 12, "code": "1" * 12}, {"tools": 4000, "code": 4400})
    early = [logs.episode("code", f"t{n}", tokens=200, outcome=outcome) for n in range(failed)]
    large = replace(large, episodes=(*large.episodes[:12], *early, *large.episodes[12 + failed :]))
    folder = saved_sweep(tmp_path / "sweep", small, large)
    summary = json.loads(harness("report", folder, "--format", "json")[1])
    assert summary["break_even"] is None and summary["break_even_in_money"] is None
    assert summary["curves"][0]["tokens"][1]["ratio"] == (None if failed == 12 else pytest.approx(1.1))
    said = f"since code in our sandbox failed {failed} of 12: failing early is no saving."
    assert said in harness("report", folder)[1]


def spending(tools, code):
    """Twelve tasks of one request each, whose input, cached and output tokens are given."""
    episodes = [
        logs.episode(label, f"t{number}", requests=(RequestRecord(usage=usage, characters={"question": 1}),))
        for label, (sent, cached, written) in {"tools": tools, "code": code}.items()
        for usage in [Usage(input_tokens=sent, cached_tokens=cached, output_tokens=written)]
        for number in range(12)
    ]
    return logs.log(episodes, map(logs.task, range(12)), map(logs.arm, ("tools", "code")))


@pytest.fixture
def cached_list(tmp_path):
    """At the middle size the tool list takes twice the tokens of code, and caching makes it the cheaper."""
    points = (spending((sent, sent - 100, 10), (2000, 0, 10)) for sent in (1000, 4000, 100_000))
    return saved_sweep(tmp_path / "sweep", *points)


@pytest.mark.parametrize("form", ["table", "md", pytest.param("html", marks=pytest.mark.slow)])
def test_the_break_even_in_money_comes_first_and_agrees_with_each_points_bill(harness, cached_list, form):
    out = " ".join(harness("report", cached_list, "--format", form)[1].split())
    assert "cached, so it can cost more than a long one" in out
    said = [
        "Code in our sandbox costs less than the tool list above about 290 rows "
        "(somewhere between 100 and 1,000).",
        "code in our sandbox takes fewer tokens than the tool list above about 32 rows "
        "(somewhere between 10 and 100).",
        "The tool list does better in money than in tokens, mainly because caching",
    ]
    assert sorted(said, key=out.index) == said
    # (100 * 3 + 3,900 * 0.3 + 10 * 15) / 1,000, against (2,000 * 3 + 10 * 15) / 1,000.
    own = harness("report", cached_list / "rows-100", "--format", form)[1]
    assert all(figure in text for figure in ("1.62", "6.15", "+280%") for text in (out, own))
    assert "in US$ at common prices" in out.replace("\\$", "$")


def test_a_price_moves_the_break_even_in_money_alone(harness, cached_list):
    common, no_discount = (
        json.loads(harness("report", cached_list, "--format", "json", *flags)[1])
        for flags in ([], ["--price", "2,2,2"])
    )
    assert common["break_even"] == no_discount["break_even"]
    assert common["break_even_in_money"]["between"] == [100, 1000]
    assert no_discount["break_even_in_money"]["value"] == pytest.approx(common["break_even"]["value"])
    out = harness("report", cached_list, "--price", "2,2,2")[1]
    assert "in your currency" in out and "better in money" not in out
    rows = csv.DictReader(
        harness("report", cached_list, "--price", "2,2,2", "--format", "csv")[1].splitlines()
    )
    bills = {row["value"]: row["bill_per_thousand"] for row in rows if row["arm"] == "tools"}
    assert bills == {"10": "2.02", "100": "8.02", "1000": "200.02"}


def test_dear_output_is_named_where_it_parts_the_break_evens(harness, tmp_path):
    points = (spending((sent, 0, 10), (1000, 0, 1000)) for sent in (1000, 4000))
    out = harness("report", saved_sweep(tmp_path / "sweep", *points))[1]
    assert "The tool list costs less than code in our sandbox at every size from 10 to 100 rows" in out
    assert "mainly because output costs more than input" in out


def test_bills_that_cross_twice_are_told_size_by_size(harness, tmp_path):
    points = (spending((4000, cached, 10), (2000, 0, 10)) for cached in (0, 3900, 0))
    out = harness("report", saved_sweep(tmp_path / "sweep", *points))[1]
    assert "costs less than the tool list at 10 and 1,000 rows but not at 100" in out


def test_a_count_that_every_point_has_is_not_given_as_the_sweeps(harness, tmp_path):
    point = logs.run({"tools": "111", "code": "111"}, {"tools": 1000, "code": 2000})
    point = replace(point, header=point.header.model_copy(update={"warnings": ("2 calls failed.", "Slow.")}))
    printed = " ".join(harness("report", saved_sweep(tmp_path / "sweep", point, point))[1].split())
    assert "Note At each point: 2 calls failed." in printed and "Note Slow." in printed


def test_a_control_is_not_the_sweeps_break_even(harness, tmp_path):
    results = {"tools": "111111", "none": "000000", "code": "111111"}
    points = [logs.run(results, {"tools": tokens, "code": 2000, "none": 100}) for tokens in (1000, 4000)]
    found = json.loads(harness("report", saved_sweep(tmp_path / "sweep", *points), "--format", "json")[1])
    assert found["break_even"]["cheaper_above"] == "code"


@pytest.mark.slow
def test_search_wins_once_the_list_is_long(sweep, harness):
    summary = sweep("tools=2,500", "--modes", "tools,search", "-o", "here")
    assert [len(point["security"]["allowed"]) for point in summary["points"]] == [2, 500]
    assert column(summary, "tools", "accuracy") == column(summary, "search", "accuracy") == [1, 1]
    assert 2 < summary["break_even"]["value"] < 500 and summary["break_even"]["cheaper_above"] == "search"
    assert "tool search takes fewer tokens than the tool list above about" in harness("report", "here")[1]


@pytest.mark.slow
@pytest.mark.parametrize(("toolset", "calls"), [("handles", 2), ("endpoints", 1), ("task-shaped", 1)])
@pytest.mark.parametrize("vary", ["depth", "fanout"])
def test_depth_costs_round_trips_and_fanout_does_not(sweep, vary, toolset, calls):
    summary = sweep(f"{vary}=1,8", "--toolset", toolset, "--modes", "tools,code,interpreter", "--tasks", "6")
    assert {arm["accuracy"] for point in summary["points"] for arm in point["modes"].values()} == {1}
    assert column(summary, "tools", "round_trips") == [
        6 * (calls + 1),
        6 * (calls * (8 if vary == "depth" else 1) + 1),
    ]
    assert column(summary, "code", "round_trips") == [12, 12]


def test_a_users_suite_is_padded_and_a_padding_tool_holds_no_data(harness, suite, fake):
    opened = fake([call("count_rows_archived", table="orders"), say("20")])
    flags = ["--vary", "tools=2,30", "--allow", "count_rows,sum_column", "--modes", "tools", "--json"]
    summary = json.loads(harness("sweep", suite(), *flags)[1])
    assert column(summary, "tools", "calls") == [{"unknown_tool": 1}, {"tool_error": 1}]
    assert len(opened) == 1


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--vary", "row=10"], "Did you mean 'rows'"),
        (["--vary", "rows=1,000"], "from 10 to 100000"),
        (["--vary", "rows=10", "--vary", "tools=9"], "one thing"),
        (["refunds", "--vary", "rows=10"], "runs on `shop`"),
    ],
)
def test_a_bad_sweep_exits_2(harness, flags, cause):
    status, _, errors = harness("sweep", *flags)
    assert status == 2 and cause in errors


def test_a_sweep_holds_conversations_at_every_point(harness, suite, fake):
    fake([say("Which?"), say("ANSWER: 20"), say("Bye.")])
    path = suite(tasks=[{"turns": ["Hi.", "What is the total?", "Thanks."], "answer": 20}])
    status, out, errors = harness(
        "sweep", path, "--vary", "tools=8,9", "-m", "ollama/x", "--modes", "tools", "--json"
    )
    assert status == 0, errors
    assert column(json.loads(out), "tools", "correct") == [1, 1]
