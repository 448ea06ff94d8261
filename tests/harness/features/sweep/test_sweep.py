import json
from dataclasses import replace

import pytest

from codemode_harness.features.sweep.summary import find_break_even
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
    assert summary["break_even"] is None
    assert summary["curves"][0]["tokens"][1]["ratio"] == (None if failed == 12 else pytest.approx(1.1))
    assert ("since code failed 12 of 12" in harness("report", folder)[1]) == (failed == 12)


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
    assert "search uses fewer tokens than tools above about" in harness("report", "here")[1]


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
