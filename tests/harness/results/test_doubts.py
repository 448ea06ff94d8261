"""A recommendation isn't made if the run's own caveats could reverse it."""

import json
import re
from dataclasses import replace
from html import unescape

import pytest

from codemode_harness.log.format import RequestRecord
from codemode_harness.log.interventions import with_interventions
from codemode_harness.models.prices import Price
from codemode_harness.records import Usage
from codemode_harness.results.analysis import summarize
from codemode_harness.runtime.gate.limits import EpisodeLimits
from harness import logs

CHEAP_CODE = {"tools": 8000, "code": 4000}


def tied(count, *more, margin=0.1):
    return logs.run(dict.fromkeys(("tools", "code", *more), "1" * count), CHEAP_CODE, margin=margin)


def changed(run, label, numbers, **fields):
    """Give these fields to the arm's episodes of these tasks."""
    keys = {(label, f"t{number}") for number in numbers}
    episodes = (
        with_interventions(one.model_copy(update=fields), sandbox=None, window=None)
        if (one.arm, one.task) in keys
        else one
        for one in run.episodes
    )
    return replace(run, episodes=tuple(episodes))


def advice(run):
    return summarize(run).recommendation


def grounds(found):
    return " ".join(found.reasons)


def test_pairs_that_one_arm_lost_count_against_it_and_it_is_named():
    summary = summarize(changed(tied(100), "code", range(40), outcome="outage"))
    found, (one,) = summary.recommendation, summary.comparisons
    assert found.choice is None and "the 40 pairs that code lost to outages" in grounds(found)
    assert one.no_worse == ("tools",) and one.worst_loss > 0.4


def test_pairs_that_the_rival_lost_count_as_its_wins():
    run = logs.run({"tools": "0" * 10 + "1" * 30, "code": "1" * 30 + "0" * 10})
    summary = summarize(changed(run, "tools", range(30, 40), outcome="outage"))
    assert (summary.comparisons[0].verdict, summary.recommendation.choice) == ("code", None)
    assert "the 10 pairs that tools lost" in grounds(summary.recommendation)


def test_a_choice_that_holds_against_its_lost_pairs_is_made_and_says_so():
    found = advice(changed(tied(100), "code", range(2), outcome="outage"))
    assert found.choice == "code" and "holds with the 2 pairs that code lost" in found.reasons[-1]


def test_an_outage_in_both_arms_counts_against_neither():
    run = changed(tied(100), "code", range(40), outcome="outage")
    assert advice(changed(run, "tools", range(40), outcome="outage")).choice == "code"


@pytest.mark.slow
@pytest.mark.parametrize(("finished", "choice"), [(60, None), (99, "code")])
def test_an_unfinished_run_chooses_only_what_the_rest_could_not_undo(finished, choice):
    run = tied(100)
    found = advice(replace(run, episodes=tuple(e for e in run.episodes if int(e.task[1:]) < finished)))
    assert found.choice == choice and "didn't finish" in grounds(found)


def spending(tools, code, price=None, margin=0.1):
    """Each is a list of an episode's requests: their input, cached and output tokens."""
    run = tied(60, margin=margin)
    for label, counts in (("tools", tools), ("code", code)):
        requests = tuple(
            RequestRecord(
                usage=Usage(input_tokens=sent, cached_tokens=cached, output_tokens=written),
                characters={"definitions": 19, "question": 1},
            )
            for sent, cached, written in counts
        )
        run = changed(run, label, range(60), requests=requests)
    arms = tuple(arm.model_copy(update={"price": price}) for arm in run.header.arms)
    return replace(run, header=run.header.model_copy(update={"arms": arms}))


@pytest.mark.slow
@pytest.mark.parametrize("margin", [0.1, None])
@pytest.mark.parametrize(
    ("tools", "code", "price"),
    [
        ([(6000, 5700, 100)], [(3000, 2700, 300)], None),
        ([(6000, None, 100)], [(3000, None, 300)], None),
        ([(6000, 5700, 100)], [(3000, None, 100)], None),
        ([(6000, 0, 100)], [(3000, 0, 900)], None),
        ([(6000, 5700, 100)], [(3000, 2700, 300)], Price(input=3, output=15)),
        ([(6000, None, 100)], [(3000, None, 300)], Price(input=3, output=15, cached=0.3)),
    ],
    ids=["cached", "not counted", "one arm cached", "long output", "no cached price", "priced, not counted"],
)
def test_no_cost_decides_that_caching_or_the_price_of_output_could_reverse(tools, code, price, margin):
    found = advice(spending(tools, code, price, margin))
    assert found.choice is None and "would cut the bill" not in found.outlook
    assert "caching" in found.reasons[1] and "could reverse" in found.reasons[1]


def test_with_a_price_and_a_count_the_real_bill_decides():
    found = advice(spending([(6000, 5700, 100)], [(3000, 2700, 300)], Price(input=3, output=15, cached=0.3)))
    assert found.choice == "tools" and "would raise the bill" in found.outlook
    assert "without it code would be the cheaper" in found.reasons[1]


def test_a_saving_that_holds_at_any_price_decides_and_is_called_fewer_tokens():
    found = advice(spending([(6000, 5700, 200)], [(3000, 2700, 100)]))
    assert found.choice == "code" and "50% fewer tokens, and cost 43% less at common" in found.outlook


@pytest.mark.slow
@pytest.mark.parametrize("margin", [0.1, None])
def test_a_phrasing_that_alone_shows_too_little_is_no_veto(margin):
    results = {"tools": f"{'0' * 5}{'1' * 55}/{'1' * 55}{'0' * 5}", "code": f"{'1' * 60}/{'1' * 60}"}
    summary = summarize(logs.run(results, CHEAP_CODE, margin=margin))
    one = summary.comparisons[0]
    assert (one.verdict, one.survives_phrasings, summary.recommendation.choice) == ("code", False, "code")
    assert not any("worded" in warning for warning in summary.warnings)


@pytest.mark.slow
@pytest.mark.parametrize(("lost", "choice"), [(4, "code"), (14, None)])
def test_a_phrasing_vetoes_a_cheaper_arm_only_by_a_loss_beyond_the_margin(lost, choice):
    results = {
        "tools": f"{'0' * lost}{'1' * (100 - lost)}/{'1' * 100}",
        "code": f"{'1' * 100}/{'0' * lost}{'1' * (100 - lost)}",
    }
    assert advice(logs.run(results, CHEAP_CODE, margin=0.1)).choice == choice


@pytest.mark.slow
@pytest.mark.parametrize(
    "labels",
    [
        ("tools", "code", "none"),
        ("none", "tools", "code"),
        ("tools", "tools#2", "code"),
        ("tools", "code", "code#2", "none"),
    ],
    ids=",".join,
)
@pytest.mark.parametrize(
    ("tools", "margin"), [("1" * 40, 0.1), ("0" * 6 + "1" * 34, None)], ids=["on cost", "on accuracy"]
)
def test_a_control_changes_no_decision(labels, tools, margin):
    marks = {"tools": tools, "code": "1" * 40, "none": "1" * 38 + "00"}
    alone = summarize(logs.run({"tools": tools, "code": marks["code"]}, CHEAP_CODE, margin=margin))
    summary = summarize(
        logs.run({one: marks[one.split("#")[0]] for one in labels}, CHEAP_CODE, margin=margin)
    )
    assert alone.recommendation.choice == "code" and summary.recommendation == alone.recommendation
    assert alone.comparisons[0] in summary.comparisons


def test_pairs_that_only_a_control_lost_change_no_decision():
    found = advice(changed(tied(40, "none"), "none", range(20), outcome="outage"))
    assert found.headline == advice(tied(40)).headline and "20 pairs that only another" in found.reasons[-1]


@pytest.mark.slow
def test_the_study_gets_no_choice_at_any_margin_since_both_arms_mostly_fail(harness):
    found = json.loads(harness("report", logs.STUDY, "--margin", "10", "--format", "json")[1])[
        "recommendation"
    ]
    assert found["choice"] is None and "both got under half right (14% and 18%)" in found["reasons"][2]


@pytest.mark.parametrize(("right", "choice"), [(19, None), (20, "code")])
def test_even_a_clear_winner_needs_half_right(right, choice):
    assert advice(logs.run({"tools": "0" * 40, "code": ("1" * right).ljust(40, "0")})).choice == choice


CUT_OFF = (RequestRecord(usage=Usage(input_tokens=9, output_tokens=9), truncated=True),)


@pytest.mark.parametrize(
    ("ending", "flag"),
    [
        ({"outcome": "step_limit"}, "--max-steps"),
        ({"outcome": "timeout"}, "--timeout"),
        ({"outcome": "no_answer", "requests": CUT_OFF}, "--max-output-tokens"),
        ({"calls": (logs.gate_call("over_budget"),)}, "--max-calls"),
        ({"outcome": "step_limit", "reason": "stalled"}, "--max-stalls"),
        ({"outcome": "context_overflow"}, None),
    ],
)
def test_a_limit_that_stopped_one_arm_withdraws_a_choice_that_it_could_reverse(ending, flag):
    found = advice(changed(logs.run({"tools": "0" * 40, "code": "1110" * 10}), "tools", range(40), **ending))
    assert found.choice == (None if flag else "code")
    assert not flag or (f"raise {flag}" in found.how and "in tools 40 " in grounds(found))


def test_a_lead_is_withdrawn_if_a_limit_could_have_made_it_a_tie():
    run = changed(logs.run({"tools": "0" * 40, "code": "1" * 40}), "tools", range(40), outcome="step_limit")
    assert advice(run).choice is None


def test_no_worse_must_hold_with_the_rival_right_even_where_both_met_the_limit():
    run = logs.run(dict.fromkeys(("tools", "code"), "0" * 10 + "1" * 90), CHEAP_CODE, margin=0.1)
    assert advice(run).choice == "code"
    for label in ("tools", "code"):
        run = changed(run, label, range(10), outcome="step_limit")
    summary = summarize(run)
    assert summary.recommendation.choice is None and summary.comparisons[0].no_worse == ()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("label", "decision", "choice"),
    [
        ("tools", "timeout", None),
        ("code", "timeout", "code"),
        ("code", "dry_run", None),
        ("tools", "dry_run", None),
    ],
)
def test_a_saving_is_doubted_only_where_an_intervention_could_have_helped_it(label, decision, choice):
    assert advice(changed(tied(60), label, range(60), calls=(logs.gate_call(decision),))).choice == choice


@pytest.mark.parametrize(("touched", "choice"), [(range(30), None), (range(30, 40), "code")])
def test_a_saving_must_hold_without_the_pairs_that_were_touched(touched, choice):
    dear = (RequestRecord(usage=Usage(input_tokens=90_000, output_tokens=900)),)
    run = changed(
        logs.run(dict.fromkeys(("tools", "code"), "1" * 60), margin=0.1), "tools", range(30), requests=dear
    )
    assert advice(changed(run, "tools", touched, calls=(logs.gate_call("timeout"),))).choice == choice


def test_a_trade_and_a_choice_among_many_say_under_which_limit_they_hold():
    def headline(*labels, margin):
        run = logs.run(
            dict.fromkeys(labels, "1" * 60),
            {"tools": 8000},
            margin=margin,
            settings={"call_timeout": 5.0},
            limits=EpisodeLimits(call_seconds=5),
        )
        return advice(changed(run, "tools", range(60), calls=(logs.gate_call("timeout"),))).headline

    assert headline("tools", "code", margin=None).startswith("Under your limit of 5 s a call, keep")
    assert headline("tools", "code", "search", margin=0.2).startswith(
        "Under your limit of 5 s a call, switch to"
    )


def test_an_episode_that_overflowed_stays_on_the_bill():
    spent = (RequestRecord(usage=Usage(input_tokens=30_000, output_tokens=0)), RequestRecord())
    run = changed(tied(10), "code", [0], outcome="context_overflow", requests=spent)
    tools, code = (9 * CHEAP_CODE[label] for label in ("tools", "code"))
    assert summarize(run).comparisons[0].tokens.of_totals == (code + 30_000) / (tools + CHEAP_CODE["tools"])


@pytest.mark.parametrize(
    ("price", "dearer", "headline", "outlook"),
    [
        (
            Price(input=1, output=1, cached=1),
            "tools",
            "for 60% off the bill",
            "would cut the bill by about 60%",
        ),
        (None, "tools", "risk 7 points of", "used 60% fewer tokens, and cost 60% less at common prices."),
        (None, "code", "would gain at most 7 points", "used 150% more tokens"),
    ],
)
def test_with_no_margin_and_no_winner_the_trade_is_stated(price, dearer, headline, outlook):
    spent = {"tools": [(400, 0, 40)], "code": [(400, 0, 40)]} | {dearer: [(1000, 0, 100)]}
    found = advice(spending(**spent, price=price, margin=None))
    assert found.choice is None and found.headline.startswith("Keep ") and "switch" not in found.headline
    assert headline in found.headline and outlook in found.outlook and "--margin" in found.how


@pytest.mark.slow
@pytest.mark.parametrize("others", [(), ("none",), ("search",)])
def test_the_loss_in_a_trade_is_the_least_margin_that_would_choose(others):
    marks = {"tools": "1" * 57 + "000", "code": "00" + "1" * 58} | dict.fromkeys(others, "1" * 57 + "000")

    def summary(margin):
        return summarize(logs.run(marks, CHEAP_CODE | {"search": CHEAP_CODE["tools"]}, margin=margin))

    points = int(re.search(r"would risk (\d+) points", summary(None).recommendation.headline)[1])
    assert points - 1 < 100 * summary(None).comparisons[0].worst_loss <= points
    assert [summary(margin / 100).recommendation.choice for margin in (points - 1, points)] == [None, "code"]


@pytest.mark.slow
@pytest.mark.parametrize("form", ["table", "md", "html"])
@pytest.mark.parametrize("run", [tied(40), tied(40, "search", "none", margin=None)], ids=["switch", "trade"])
def test_every_form_gives_the_summarys_advice(harness, tmp_path, run, form):
    folder = logs.save(run, tmp_path / "run")
    found = json.loads(harness("report", folder, "--format", "json")[1])["recommendation"]
    shown = unescape(harness("report", folder, "--format", form, "--full")[1]).replace("\\", "")
    shown = " ".join(shown.split())
    assert found["reasons"] and all(line in shown for line in (found["headline"], *found["reasons"]))


@pytest.mark.parametrize(("cheaper", "choice"), [(64, "code"), (56, None)])
def test_a_saving_decides_only_at_99_percent(cheaper, choice):
    tasks = [logs.task(number) for number in range(80)]
    episodes = [logs.episode("tools", one.id, True, 1000) for one in tasks]
    episodes += [
        logs.episode("code", one.id, True, 800 if n < cheaper else 1250) for n, one in enumerate(tasks)
    ]
    summary = summarize(logs.log(episodes, tasks, map(logs.arm, ("tools", "code")), margin=0.1))
    found = summary.recommendation
    assert summary.comparisons[0].tokens.of_totals_ci[1] < 1 and found.choice == choice
    assert ("neither is shown to cost less" in found.reasons[1]) == (choice is None)


def test_a_trade_that_survives_is_stated_when_the_lead_does_not():
    run = logs.run({"tools": "0" * 10 + "1" * 20, "code": "1" * 30}, CHEAP_CODE)
    assert advice(run).choice == "code"
    found = advice(changed(run, "tools", range(10), outcome="step_limit"))
    assert found.choice is None and "unless you would risk" in found.headline
    assert "raise --max-steps" in found.reasons[-1]


def test_more_questions_are_not_advised_where_a_default_causes_the_failures():
    run = logs.run({"tools": "1" * 30, "code": "0" * 5 + "1" * 25}, CHEAP_CODE, margin=0.2)
    assert advice(run).more_questions
    found = advice(changed(run, "code", range(5), outcome="step_limit"))
    assert found.more_questions is None and "raise --max-steps" in found.how
