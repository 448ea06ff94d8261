"""What a change would do to the bill that the traces show."""

import importlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from codemode_harness.log.format import RequestRecord, SequentialDesign
from codemode_harness.models.prices import Price
from codemode_harness.records import Usage
from codemode_harness.results import billing
from codemode_harness.results.analysis import summarize
from codemode_harness.results.traffic.bill import in_short
from harness import logs
from harness.results import drawn

OPEN = {"outcome": "unjudged"}
CACHING = {"tools": {"cached": 900}, "code": {"tokens": 2000, "cached": 100}}


def billed(count=12, **keywords):
    """The first rival's change, and all that the report says of the bill."""
    bill = summarize(drawn.run(count, **keywords)).bill
    return bill.changes[0], " ".join([*(one.finding for one in bill.changes), *bill.notes])


def test_every_form_gives_the_change_in_money_with_the_runs_own_interval(harness, tmp_path):
    run = logs.save(drawn.run(60), tmp_path / "r")
    summary = json.loads(harness("report", run, "--format=json")[1])
    [change], ratio = summary["bill"]["changes"], summary["comparisons"][0]["cost"]
    assert change["cost"] == pytest.approx(4)
    assert change["cost_ci"] == pytest.approx([8 * end for end in ratio["of_totals_ci"]])
    said = (
        "by about 50%, from US$8.00 to US$4.00. The range, which holds at least 9 times in 10, is US$3.81 to"
    )
    assert said in change["finding"] and said in harness("report", run, "--full")[1]
    assert said in harness("report", run, "--format=md")[1].replace("\\", "").partition("## Costs")[2]
    assert said in harness("report", run, "--format=html")[1].partition('id="costs"')[2]


def test_the_short_line_has_the_sums_and_says_where_they_part_from_the_table():
    assert in_short(summarize(drawn.run(12))) == (
        "The 1,000 recorded conversations cost US$8.00. With code in our sandbox, the best guess is US$4.00."
    )
    cached = summarize(drawn.run(12, **CACHING))
    assert cached.comparisons[0].deciding.bill_ratio > 1 > cached.bill.changes[0].ratio
    assert in_short(cached).endswith("Unlike the table, that is without caching.")
    assert in_short(summarize(drawn.run(12, traffic={"cost": None}))) == ""


def test_a_cut_is_not_promised_beside_a_deciding_range_that_allows_for_none():
    summary = summarize(drawn.run(12, code={"tokens": 2900}))
    [change] = summary.bill.changes
    assert change.ratio_ci[1] < 1 < summary.comparisons[0].deciding.ratio_ci[1]
    assert change.finding.startswith("Code in our sandbox may cut the bill")


def test_a_dear_conversation_weighs_by_its_cost():
    tasks = [drawn.task(0, 40, 20, 40_000), *map(drawn.task, range(1, 11))]
    heavy = {"tokens": 40_000, "requests": 40, "calls": 20}
    change, said = billed(
        tasks=tasks,
        tools=lambda at: {} if at else heavy,
        code=lambda at: {"tokens": 2000} if at else heavy | {"tokens": 76_000},
    )
    assert change.cost == pytest.approx(8 * 96 / 80) and "isn't shown to change the bill" in said


def test_each_rival_has_its_own_change_and_a_control_or_a_script_none():
    arms = [logs.arm(label, price=drawn.PRICE) for label in ("tools", "code", "search", "tools#2")]
    arms.append(logs.arm("hybrid", "reference", scripted=True))
    bill = summarize(drawn.run(12, arms=arms, search={"tokens": 8000}, hybrid={}, **{"tools#2": {}})).bill
    assert {one.arm: one.cost and round(one.cost) for one in bill.changes} == {
        "code": 4,
        "search": 16,
        "hybrid": None,
    }
    assert "would raise the bill of the 1,000 recorded conversations by about 100%" in bill.changes[1].finding


@pytest.mark.parametrize(
    ("keywords", "measure", "says"),
    [
        ({"traffic": {"cost": None}}, "cost", "the traces lack their usage or a price"),
        ({"arms": [logs.arm("tools"), logs.arm("code")]}, "tokens", "The recorded bill is US$8.00. The"),
    ],
)
def test_a_share_is_not_put_in_money_on_an_assumption(keywords, measure, says):
    change, said = billed(**keywords)
    assert (change.ratio, change.measure, change.cost) == (pytest.approx(0.5), measure, None)
    assert says in said and "$4" not in said


@pytest.mark.parametrize(
    ("keywords", "says"),
    [
        ({"count": 5}, "takes 6 recorded conversations at a known cost, and the run has 5"),
        ({"code": {"tokens": 0}}, "and the run has 0"),
        ({"tools": {"tokens": 1000}}, "the tool list is too far from production"),
        ({"tools": {"tokens": 1000, "requests": 1}}, "the round-trips of the tool list are too far"),
        ({"arms": [logs.arm("code"), logs.arm("tools")], "code": {}}, "put `tools` first"),
        ({"arms": [logs.arm("tools"), logs.arm("code", "made-up/other")]}, "without --price"),
        ({"arms": [logs.arm(one, scripted=True) for one in ("tools", "code")]}, "a script's costs"),
        (
            {"code": {"tokens": 400, "calls": 0, **OPEN}},
            "the 12 conversations in which code in our sandbox failed or did less",
        ),
        ({"code": {"tokens": 400, "decision": "invalid_arguments", **OPEN}}, "sandbox failed or did less"),
        ({"code": {"tokens": 2000, "decision": "dry_run"}}, "the harness stepped in (pass --writes allow)"),
        (
            {
                "count": 30,
                "code": lambda at: {"tokens": 400, "right": False} if at < 20 else {"tokens": 3900},
            },
            "most of the gap in cost comes from the 20 conversations in which code in our sandbox failed",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_no_figure_is_given_that_the_run_cannot_support(keywords, says):
    change, said = billed(**keywords)
    assert (change.ratio, change.cost) == (None, None) and says in said


def test_a_saving_that_is_partly_from_giving_up_is_given_both_ways():
    _, said = billed(20, code=lambda at: {"tokens": 400, "right": False} if at < 5 else {"tokens": 2000})
    assert (
        "by about 60%" in said and "in which code in our sandbox failed or did less, it is 50% less" in said
    )
    assert "this run doesn't choose it" in said


OFFERS = {"given": "It is shipped.\nWould you like me to track it?", "user_usage": (), **OPEN}


@pytest.mark.parametrize("turns", [drawn.TURNS, ()], ids=["word for word", "one turn"])
def test_an_offer_that_production_left_unanswered_too_is_no_intervention(harness, tmp_path, turns):
    tasks = [drawn.task(number, turns=turns) for number in range(12)]
    run = drawn.run(tasks=tasks, header={"user": None}, tools=OFFERS, code=OFFERS | {"tokens": 2000})
    assert all(one.interventions for one in run.episodes)
    assert summarize(run).bill.changes[0].cost == pytest.approx(4)
    folder = logs.save(run, tmp_path / "r")
    for form in (["report", folder], ["report", folder, "--format=html"], ["show", folder, tasks[0].id]):
        code, said, *_ = harness(*form)
        assert code == 0 and "no user was there" not in said


@pytest.mark.parametrize(
    "fields", [{"calls": 1}, {"decision": "invalid_arguments"}, {"outcome": "wrong_answer"}]
)
def test_a_question_in_place_of_productions_work_is_still_one(fields):
    summary = summarize(drawn.run(12, header={"user": None}, code=OFFERS | {"tokens": 2000} | fields))
    [change], [note] = summary.bill.changes, [one for one in summary.warnings if "no user was there" in one]
    assert change.ratio is None
    assert all(
        "pass --user-model MODEL" in said and "need turns" not in said for said in (change.finding, note)
    )


def test_a_right_answer_with_no_call_is_a_real_saving():
    assert billed(code={"tokens": 400, "calls": 0})[0].ratio == pytest.approx(0.1)


def test_the_caching_is_productions():
    uncached, said = billed(**CACHING)
    assert (uncached.measure, uncached.ratio) == ("cost_without_caching", pytest.approx(0.5))
    assert uncached.ratio_ci[1] > 1 and "$2.00 in production and 0.380 here" in said
    cached, said = billed(**CACHING, traffic={"cost": 1.52})
    assert (cached.measure, cached.cost) == ("cost", pytest.approx(3.28)) and "caching" not in said


def test_another_name_for_the_model_makes_the_money_conditional_and_claims_no_coverage():
    change, said = billed(60, traffic={"model": "gpt-4o"})
    assert (change.ratio, change.cost) == (pytest.approx(0.5), None) and "9 times in 10" not in said
    assert "If made-up/m is production's model, that is from US$8.00 to US$4.00." in said
    assert "Production ran on gpt-4o and this run on made-up/m" in said


@pytest.mark.parametrize("cost", [1.52 * 150, 1.52 / 150, None], ids=["yen", "a dear currency", "no cost"])
def test_a_bill_that_says_nothing_of_caching_keeps_the_runs_and_allows_for_none(cost):
    change, said = billed(**CACHING, traffic={"cost": cost, "own_rates": True})
    assert (change.measure, change.ratio) == ("cost", pytest.approx(3.28 / 1.52))
    assert change.ratio_ci[0] < 0.5 and "with this run's caching" in said


def test_productions_cache_is_assumed_where_the_run_had_none():
    # A warm cache holds the first request's instructions, and then the whole of each request before.
    tasks = [drawn.task(number, tokens=40_000) for number in range(12)]
    change, said = billed(
        tasks=tasks,
        traffic={"tokens": 40_000_000, "cost": 12.5},
        tools={"tokens": 40_000},
        code={"tokens": 20_000, "requests": 1},
    )
    warm = (14_992 * 0.2 + 5_008 * 2) / ((7_492 + 3 * 9_990) * 0.2 + 2_538 * 2)
    assert (change.measure, change.ratio) == ("cost_with_assumed_caching", pytest.approx(warm))
    assert warm > 1 and "isn't shown to change" in said and "with a warm cache assumed" in said


def test_a_warm_cache_is_not_charged_what_the_run_wrote_or_was_billed():
    usage = Usage(input_tokens=2000, output_tokens=0, cached_tokens=0, cache_write_tokens=2000, billed=1)
    episode = drawn.episode("tools", "t").model_copy(
        update={"requests": (RequestRecord(usage=usage, characters={"instructions": 1}),)}
    )
    warm = billing.cached(Price(input=2, output=2, cached=0.2, cache_write=2.5), is_counted=False)
    assert warm(episode) == pytest.approx(2000 * 0.2 / 1e6)


def test_uncounted_caching_is_allowed_for():
    arms = [logs.arm(label, price=Price(input=2, output=2)) for label in ("tools", "code")]
    change, said = billed(arms=arms, tools={"cached": 900}, code={"tokens": 2000})
    assert change.measure == "cost_without_caching" and change.ratio_ci[1] > 2
    assert "its range allows for a warm cache or none" in said


def test_what_the_bill_leaves_out_is_named():
    tasks = [*map(drawn.task, range(12)), drawn.task(12, recorded=None)]
    odd = {0: {"outcome": "outage", "detail": "503"}, 12: {"tokens": 900_000}}
    traffic = {"share_of_tokens": 0.62, "own_rates": True}
    change, said = billed(tasks=tasks, traffic=traffic, code=lambda at: odd.get(at, {"tokens": 2000}))
    assert (change.tasks, change.cost) == (11, pytest.approx(4)) and "$" not in said
    assert "1 task with nothing `recorded` and 1 conversation with no result" in said
    assert "62% of the traces' tokens" in said
    assert "takes 60 conversations, and this one rests on 11" in said and "9 times in 10" not in said


def test_a_sample_without_the_dear_conversations_shows_no_saving():
    assert summarize(drawn.run(60)).recommendation.choice == "code"
    summary = summarize(drawn.run(60, traffic={"tokens": 12_000_000, "cost": 24}))
    [change] = summary.bill.changes
    assert change.ratio_ci[1] >= 1 and "9 times in 10" not in change.finding
    assert "33% of the size of the traffic's" in summary.bill.notes[0]
    assert summary.recommendation.choice is None


def test_a_sequential_runs_range_allows_for_its_looks():
    fixed, looked = billed()[0], billed(header={"stakes": SequentialDesign(most_tasks=1)})[0]
    assert looked.ratio_ci[0] < fixed.ratio_ci[0] and fixed.ratio_ci[1] < looked.ratio_ci[1]


def test_repeats_are_no_more_evidence():
    assert billed(header={"repeats": 3})[0].ratio_ci == pytest.approx(billed()[0].ratio_ci)


def test_a_suite_with_no_traffic_has_no_bill():
    run = drawn.run(6, traffic=None)
    assert summarize(run).bill is None and summarize(replace(drawn.run(6), episodes=())).bill is None


def test_thinking_is_not_counted_as_replayed_after_a_user_turn():
    first = RequestRecord(
        usage=Usage(input_tokens=100, output_tokens=50, reasoning_tokens=40), characters={"question": 400}
    )
    second = RequestRecord(usage=Usage(input_tokens=170), characters={"question": 640, "replayed": 60})
    *_, last = billing.input_by_cause([first, second], 0)
    assert last == {"question": 160, "replayed": 10, "definitions": 0}


@pytest.mark.slow
def test_the_range_holds_on_heavy_traffic_where_the_runs_own_interval_falls_short(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    bench, rng = importlib.import_module("traffic"), np.random.default_rng(0)
    for world in ("both, heavy save", "both, light save"):
        runs = list(bench.runs_of(bench.WORLDS[world], 60, 600, rng))
        held = np.mean([run.holds(run.interval()) for run in runs])
        assert np.mean([run.holds(bench.stats.ratio_of_totals(run.totals)[1]) for run in runs]) < 0.9 <= held
        assert np.mean([run.with_equal_bills().shows_a_saving() for run in runs]) <= 0.05
