"""With several rivals, the one rule of choice also sets the recommended against each other."""

import importlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from codemode_harness.log.format import BlockRecord, ModelLabel, RequestRecord, SequentialDesign
from codemode_harness.log.labels import with_judgement, with_label
from codemode_harness.models.prices import Price
from codemode_harness.modes.gateway.cloudflare.gateway import CloudflareSession
from codemode_harness.modes.vendor.code import product_at
from codemode_harness.records import Fees, ModeTraits, Product, SandboxRecord, Search, Usage
from codemode_harness.results import billing, stats
from codemode_harness.results.advice import why_stop
from codemode_harness.results.analysis import summarize
from codemode_harness.results.pairs import planned_pairs
from codemode_harness.results.ranking import needs
from harness import logs
from harness.features.review import prose
from harness.results import drawn
from harness.results.test_doubts import changed, grounds

PRICE = Price(input=10, output=10, cached=10)
HOSTED = Product(name="Vendor's code", needs="that vendor's model", uncounted="container time")


def missing(wrong, count=40):
    return "0" * wrong + "1" * (count - wrong)


def race(*wrong, tokens=None, **header):
    """`tools`, `search`, `code` and `hybrid` miss so many of the first tasks."""
    return logs.run(dict(zip(("tools", "search", "code", "hybrid"), map(missing, wrong))), tokens, **header)  # noqa: B905


def standings(summary):
    return [(one.arm, one.recommended, *one.beats) for one in summary.ranking.rivals]


@pytest.mark.parametrize("examples", [0, 500])
@pytest.mark.parametrize("leader", ["code", "mine"])
def test_an_arm_with_worked_examples_is_not_chosen_over_a_gateway(leader, examples):
    gateway = logs.arm("mine", traits=ModeTraits(is_gateway=True))
    results = {arm: missing(0 if arm == leader else 15) for arm in ("code", "mine")}
    advice = summarize(logs.run(results, arms=[logs.arm("code", example_characters=examples), gateway]))
    is_unfair = bool(examples) and leader == "code"
    assert advice.recommendation.choice == (None if is_unfair else leader)
    assert ("--no-examples" in advice.recommendation.how) == is_unfair


def test_the_best_beats_each_other_recommended_arm():
    summary = summarize(race(20, 10, 0, 20))
    assert standings(summary) == [("code", True, "search"), ("search", True), ("hybrid", False)]
    assert summary.ranking.best == summary.recommendation.choice == "code"
    assert "code beats search" in grounds(summary.recommendation)
    code = summary.ranking.rivals[0]
    assert (code.difference, code.measure, code.ratio, code.reason) == (
        0.5,
        "tokens",
        1,
        "it is more accurate",
    )


def test_a_lead_that_would_do_for_two_arms_neither_names_a_best_nor_orders_the_rows():
    assert summarize(logs.run({"search": missing(6), "code": missing(0)})).recommendation.choice == "code"
    summary = summarize(race(20, 6, 0))
    assert standings(summary) == [("search", True), ("code", True)]
    assert summary.ranking.best is summary.recommendation.choice is None
    assert summary.recommendation.headline.endswith("neither is shown to beat the other.")


def test_an_arm_that_is_beaten_leaves_the_headline():
    summary = summarize(race(20, 10, 0, 0))
    assert standings(summary) == [("code", True, "search"), ("hybrid", True, "search"), ("search", True)]
    named = [arm for arm, one in summary.modes.items() if f"to {one.name}" in summary.recommendation.headline]
    assert named == ["code", "hybrid"] and not summary.ranking.best


def test_the_one_arm_that_none_beats_is_no_best_until_it_beats_each():
    # `code` is as accurate as `search`, and cheaper. `hybrid` is more accurate, but on another model.
    arms = [logs.arm("tools"), logs.arm("search"), logs.arm("code"), logs.arm("hybrid", "made-up/other")]
    marks = {
        "tools": missing(40, 60),
        "search": missing(7, 60),
        "code": missing(9, 60),
        "hybrid": missing(0, 60),
    }
    summary = summarize(logs.run(marks, {"code": 200}, arms, margin=0.25))
    assert standings(summary) == [("hybrid", True, "code"), ("search", True), ("code", True, "search")]
    assert summary.recommendation.choice == "hybrid" and not summary.ranking.best


def test_a_further_models_own_comparison_is_also_the_one_between_its_arms():
    arms = [logs.arm("tools"), logs.arm("search", "made-up/other"), logs.arm("code", "made-up/other")]
    summary = summarize(race(20, 6, 0, arms=arms))
    assert summary.ranking.best == summary.comparisons[-1].choice == "code"


def test_one_rival_has_no_ranking_and_a_control_is_no_rival():
    assert summarize(logs.run(dict.fromkeys(("tools", "code", "none", "code#2"), "111"))).ranking is None


@pytest.mark.parametrize(
    ("label", "tasks", "fields", "says"),
    [
        ("search", range(8), {"outcome": "step_limit"}, "may be the harness's doing (raise --max-steps)"),
        ("code", range(50, 54), {"outcome": "outage"}, "the case for it rests on pairs that are missing"),
    ],
)
def test_the_best_must_survive_the_doubts_between_rivals(label, tasks, fields, says):
    marks = {"tools": missing(30, 60), "search": missing(8, 60), "code": missing(0, 60)}
    assert summarize(logs.run(marks)).ranking.best == "code"
    summary = summarize(changed(logs.run(marks), label, tasks, **fields))
    assert standings(summary) == [("search", True), ("code", True)]
    assert says in " ".join(summary.recommendation.reasons)


def test_a_best_that_rests_on_the_users_own_limit_says_so():
    run = changed(race(30, 10, 0, settings={"max_steps": 3}), "search", range(10), outcome="step_limit")
    found = summarize(run).recommendation
    assert found.choice == "code" and found.headline.startswith("Under your limit of ")
    assert "(under --max-steps 3)" in grounds(found)


def test_a_phrasing_that_reverses_the_lead_of_one_rival_over_another_leaves_no_best():
    marks = {"tools": f"{missing(30)}/{missing(30)}", "search": f"{missing(16)}/{missing(0)}"}
    assert summarize(logs.run(marks | {"code": f"{missing(0)}/{missing(0)}"})).ranking.best == "code"
    summary = summarize(logs.run(marks | {"code": f"{missing(0)}/{missing(1)}"}))
    assert standings(summary) == [("search", True), ("code", True)]


@pytest.mark.parametrize(("misjudged", "best"), [(0, "code"), (8, None)])
def test_the_errors_of_a_models_labels_count_between_rivals_too(misjudged, best):
    """The judge failed `search` on half the tasks. A person checks every other task."""

    def episode(arm, number):
        right, is_drawn = arm == "code" or (arm == "search" and number >= 40), number % 2 == 0
        made = prose.episode(arm, f"t{number}", f"The words of {arm}.")
        if is_drawn:
            made = with_judgement(
                made, right=right if arm == "tools" or number >= 2 * misjudged else not right
            )
        label = ModelLabel(judge="j", right=right, stratum=(0, False), is_drawn=is_drawn, stands=not is_drawn)
        return with_label(made, label)

    labels, tasks = ("tools", "search", "code"), [logs.task(n, answer=None) for n in range(80)]
    summary = summarize(
        logs.log([episode(arm, n) for arm in labels for n in range(80)], tasks, map(logs.arm, labels))
    )
    assert all(one.recommended for one in summary.ranking.rivals) and summary.ranking.best == best
    assert summary.recommendation.headline.startswith("Going by model-labelled answers, ")


def test_a_remedy_is_said_once_for_all_the_rivals_that_need_it():
    found = summarize(changed(race(20, 0, 0, 0), "tools", range(20), outcome="step_limit"))
    assert not any(one.recommended for one in found.ranking.rivals)
    assert grounds(found.recommendation).count("--max-steps") == 1


def test_a_run_that_is_far_from_production_ranks_nothing():
    summary = summarize(drawn.run(8, tools={"calls": 9}, search={}))
    assert (summary.no_verdict, summary.ranking) == ("fidelity", None)


def test_a_saving_is_corrected_for_the_number_of_rivals():
    def choice(*others):
        marks = dict.fromkeys(("tools", "code", *others), missing(0))
        return summarize(logs.run(marks, {"code": 880}, margin=0.2)).recommendation.choice

    assert (choice(), choice("none"), choice("search")) == ("code", "code", None)


def test_the_interval_for_many_is_wider_than_a_stricter_level_alone_makes_it():
    totals = [(100, 50 + number % 7 * 10) for number in range(30)]
    _, (_, stricter) = stats.ratio_of_totals(totals, 0.002)
    assert stats.ratio_of_totals(totals, 0.01, 5)[1][1] > stricter


def test_rivals_on_two_unpriced_models_are_parted_by_accuracy_alone():
    arms = [logs.arm("tools"), logs.arm("search"), logs.arm("code", "made-up/other", toolset="rows")]
    summary = summarize(race(20, 0, 0, tokens={"code": 100}, arms=arms, margin=0.2))
    assert standings(summary) == [("search", True), ("code", True)]
    assert summary.ranking.rivals[1].ratio is None
    assert summary.ranking.rivals[1].needs.endswith("; the model made-up/other; the toolset rows")


def test_a_saving_between_rivals_is_stated_and_not_chosen_unless_the_margin_is_cleared():
    def found(margin):
        return summarize(race(20, 0, 0, tokens={"code": 300}, margin=margin)).recommendation

    assert found(0.2).choice == "code" and found(None).choice is None
    for left in (found(None), found(0.01)):
        assert left.headline.endswith("neither is shown to beat the other.")
        assert "code against search: it uses fewer tokens, but could be up to" in grounds(left)


def test_of_several_trades_the_headline_gives_the_one_that_risks_least():
    summary = summarize(race(0, 3, 0, tokens={"tools": 9000}))
    least = min(one.worst_loss for one in summary.comparisons)
    said = f"risk {100 * least // 1 + 1:.0f} points of accuracy for 89% fewer tokens with"
    assert f"{said} {summary.modes['code'].name}." in summary.recommendation.headline


def charging(block):
    return HOSTED.model_copy(update={"fees": Fees(block=block)})


def charged(wrong, tokens, *, margin=0.2, price=PRICE, product=HOSTED, first=None):
    """A run in which `code` has a charge beside its tokens. A task of `tools` costs 0.01."""
    arms = [logs.arm("tools", price=price, product=first), logs.arm("code", price=price, product=product)]
    marks = dict(zip(("tools", "code"), map(missing, wrong), strict=True))
    return summarize(logs.run(marks, {"code": tokens}, arms, margin=margin)).recommendation


def test_a_saving_stands_if_it_holds_with_the_ceiling_on_the_other_charges():
    found = charged((0, 0), 400, product=charging(0.002))
    assert found.choice == "code"
    assert "would cut the bill by about 60%, before other charges" in found.outlook
    assert "up to $0.00200 a task added for container time, which makes it -40%" in found.reasons[1]
    assert "makes it -40%" in grounds(charged((0, 0), 400, product=charging(0.002), margin=None))


@pytest.mark.parametrize("margin", [0.2, None])
@pytest.mark.parametrize(
    ("given", "says"),
    [
        # In all it would be 0.95 times, which is less, but isn't shown to be.
        ({"product": charging(0.0055)}, "no saving is shown with up to $0.00550 a task added"),
        ({"product": charging(1e-9), "price": None}, "To settle it, add --price."),
        ({}, "container time, whose price isn't known"),
    ],
)
def test_a_saving_that_an_uncounted_charge_could_undo_chooses_nothing(margin, given, says):
    found = charged((0, 0), 400, margin=margin, **given)
    assert found.choice is None and "its other charges could undo that" in found.headline
    assert says in grounds(found)


@pytest.mark.parametrize("price", [PRICE, None])
def test_the_caveats_give_the_ceiling_and_the_currency_that_it_assumes(price):
    arms = [logs.arm("tools", price=price), logs.arm("code", price=price, product=charging(0.002))]
    summary = summarize(logs.run({"tools": "111", "code": "111"}, None, arms))
    said = " ".join(summary.warnings)
    assert summary.modes["code"].uncounted_at_most == pytest.approx(0.006)
    assert "(at most $0.00200 a task)" in said and ("in US dollars" in said) == bool(price)


def test_a_ceiling_never_counts_against_the_dearer_arm():
    assert charged((0, 0), 1000, product=charging(1)).choice is None


def test_a_product_can_be_the_best_on_cost_and_its_row_gives_both_ratios():
    def ranking(block):
        arms = [logs.arm(label, price=PRICE) for label in ("tools", "search")]
        arms.append(logs.arm("code", price=PRICE, product=charging(block)))
        return summarize(race(0, 0, 0, tokens={"search": 500, "code": 100}, arms=arms, margin=0.2)).ranking

    best = ranking(0.001).rivals[0]
    assert (best.arm, best.beats) == ("code", ("search",))
    assert (best.ratio, best.ratio_at_most) == pytest.approx((0.1, 0.2))
    assert ranking(0.004).best is None and all(one.recommended for one in ranking(0.004).rivals)


def test_the_ceiling_must_be_cleared_for_the_traffic_too():
    def choice(block, traffic):
        # The traffic's conversations are larger than those drawn, and on the largest `code` saves little.
        tasks = [drawn.task(n, tokens=8000 if n < 3 else 4000) for n in range(60)]
        arms = [
            logs.arm("tools", price=drawn.PRICE),
            logs.arm("code", price=drawn.PRICE, product=charging(block)),
        ]
        tools, code = (
            (lambda n: {"tokens": 8000 if n < 3 else 4000}),
            (lambda n: {"tokens": 7600 if n < 3 else 1000}),
        )
        return summarize(
            drawn.run(tasks=tasks, arms=arms, traffic=traffic, tools=tools, code=code)
        ).recommendation.choice

    heavier = {"tokens": 5_000_000}
    assert (choice(0, heavier), choice(0.004, None), choice(0.004, heavier)) == ("code", "code", None)


@pytest.mark.parametrize(
    ("product", "dollars"),
    [
        # Two containers of five minutes, and the 36 seconds, at $0.05 an hour.
        (product_at("anthropic/any"), 0.008833),
        # Three Dynamic Workers, five requests, and 36,000 ms of CPU.
        (CloudflareSession.product, 0.006 + 0.0000015 + 0.00072),
    ],
)
def test_the_ceilings_follow_the_published_prices(product, dollars):
    blocks = (BlockRecord(reply=1, status="ok", seconds=0),) * 3
    two_turns = drawn.episode("code", "t0", blocks=blocks, seconds=36)
    assert billing.most_charged(product.fees, two_turns) == pytest.approx(dollars, rel=1e-4)
    assert billing.most_charged(product.fees, drawn.episode("code", "t0", blocks=())) == 0


def test_an_arm_with_an_uncounted_charge_can_win_on_accuracy_and_lose_on_cost():
    found = charged((20, 0), 400)
    assert found.choice == "code" and "would cut the bill" not in found.outlook
    assert charged((0, 0), 3000).choice == "tools"


def test_an_arm_doesnt_lose_on_accuracy_if_its_unsure_saving_would_have_won():
    assert charged((0, 6), 1000, margin=0.4).choice == "tools"
    assert charged((0, 6), 400, margin=0.4).choice is None


def test_two_doubts_on_a_saving_dont_add_up_to_a_choice_against_it():
    arms = [logs.arm("tools", price=PRICE), logs.arm("code", price=PRICE, product=HOSTED)]
    run = logs.run({"tools": missing(0), "code": missing(6)}, {"code": 400}, arms, margin=0.4)
    found = summarize(changed(run, "tools", range(40), calls=(logs.gate_call("timeout"),))).recommendation
    assert found.choice is None and "--call-timeout" in found.how


@pytest.mark.parametrize(
    ("tool", "choice"), [("web_search", None), ("tool_search", "code"), ("tool_search_tool_bm25", "code")]
)
def test_a_vendors_built_in_tool_is_an_uncounted_charge_unless_it_is_free(tool, choice):
    run = logs.run({"tools": missing(0), "code": missing(0)}, {"code": 400}, margin=0.2)
    used = RequestRecord(usage=Usage(input_tokens=9, output_tokens=1), vendor_tools=(tool,) * 2)
    summary = summarize(changed(run, "code", [0], requests=(used,)))
    assert summary.recommendation.choice == choice
    assert (f"for code, 2 uses of the vendor's {tool}" in " ".join(summary.warnings)) == (not choice)


@pytest.mark.parametrize(
    ("feature", "use"),
    [
        ("code", {"blocks": (BlockRecord(reply=1, status="ok", seconds=0),)}),
        ("search", {"searches": (Search(query="key", found=("lookup",)),)}),
    ],
)
def test_an_arm_that_never_used_its_vendors_feature_isnt_chosen(feature, use):
    arms = [logs.arm("tools"), logs.arm("search", traits=ModeTraits(vendor_feature=feature))]
    run = race(20, 0, arms=arms)
    unused, used = summarize(run), summarize(changed(run, "search", [0], **use))
    assert (unused.recommendation.choice, used.recommendation.choice) == (None, "search")
    assert ["called tools but never" in " ".join(one.warnings) for one in (unused, used)] == [True, False]


def test_a_rival_whose_interval_lies_above_the_first_arms_bill_is_said_to_seem_dearer():
    rival = summarize(race(0, 0, 0, tokens={"search": 1120})).ranking.rivals[0]
    assert rival.ratio_ci[0] > 1 and rival.reason.endswith("seems to spend more")


def test_productions_bill_says_what_it_lacks():
    arms = [logs.arm("tools", price=drawn.PRICE), logs.arm("code", price=drawn.PRICE, product=HOSTED)]
    assert "That is before container time" in summarize(drawn.run(12, arms=arms)).bill.changes[0].finding


@pytest.mark.parametrize(
    ("wrong", "stops"),
    [
        ((20, 0, 0), True),  # Nothing suggests that more questions would part the two.
        ((26, 4, 0), False),  # They may well confirm this lead.
        ((20, 12, 0), True),
        ((20, 20, 0), True),
        ((12, 6, 0), False),  # Only `code` is recommended as yet, and `search` may be as good.
        ((0, 20, 20), True),
        ((0, 20, 0), False),
    ],
)
def test_a_sequential_run_stops_once_each_rival_is_settled(wrong, stops):
    run = race(*wrong, stakes=SequentialDesign(most_tasks=1))
    assert (why_stop(run.header, planned_pairs(run), [1] * 60) == "its recommendation was safe") == stops


@pytest.mark.parametrize(
    ("traits", "says"),
    [
        ({}, "a plain tool list"),
        ({"runs_code": True}, "harness serve or CodeTool, with the docker sandbox"),
        ({"runs_code": True, "is_outside": True, "has_own_loop": True}, "your agent and harness serve"),
        ({"runs_code": True, "has_tools": False}, "no allowlist"),
        ({"discovers_tools": True}, "a tool search"),
    ],
)
def test_what_an_arm_needs_follows_from_its_traits_unless_it_is_a_product(traits, says):
    arm = logs.arm("x", traits=ModeTraits(**traits), code_runs_in=SandboxRecord(name="docker", layers=()))
    assert says in needs(arm) and needs(arm.model_copy(update={"product": HOSTED})) == HOSTED.needs


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    return importlib.import_module("rankings")


def test_a_false_claim_is_rare_among_six_arms(bench):
    world = bench.NULLS["equal bills, 1 in 10 at 4x"]
    assert max(bench.false_claims(world, 6, 150, np.random.default_rng(0))) <= 0.04


@pytest.mark.slow
@pytest.mark.parametrize("name", ["equal rivals, all better", "all cheaper, at the margin's edge"])
def test_the_simulation_finds_some_false_claims_and_not_too_many(bench, name):
    assert 0 < max(bench.false_claims(bench.NULLS[name], 4, 300, np.random.default_rng(0))) <= 0.05


@pytest.mark.slow
def test_the_simulation_skips_no_look_at_which_the_rule_makes_a_claim(bench):
    rng, made = np.random.default_rng(2), set()
    for world in bench.GAINS.values():
        for test, size in ((bench.FIXED, 40), (bench.FIXED, 70), (bench.SEQUENTIAL, 90)):
            run = bench.Race(replace(world, margin=0.15), 4, rng)
            for claim in bench.claims(run.choices((test, size))):
                made.add(claim)
                run._false_claims = [claim]
                assert run.may_err((test, size))
    assert {(3, 0), (3, 1)} <= made
