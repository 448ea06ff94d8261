"""The first screen's figures: bills, the ranges that decide, and seconds."""

import random
from dataclasses import replace

import pytest

from codemode_harness.log.format import Intervention, RequestRecord, Resumption, SequentialDesign
from codemode_harness.log.storage import read_run
from codemode_harness.models.prices import Listing, Price
from codemode_harness.models.protocol import ModelInfo
from codemode_harness.records import Fees, ModeTraits, Product, Usage
from codemode_harness.results import stats
from codemode_harness.results.analysis import summarize
from codemode_harness.results.overview.figures import Overview
from codemode_harness.results.pairs import planned_pairs, whole_pairs
from codemode_harness.results.pairwise import compare_arms
from codemode_harness.results.summary import Summary
from codemode_harness.runtime.gate.limits import WriteRules
from harness import logs
from harness.results import drawn

ARMS = ("tools", "code")
OWN = Price(input=2, output=10, cached=0.2)
LISTED = OWN.model_copy(update={"listing": Listing(table="t", checked=None, seller="s", model="m")})
ASSUMED = "caching assumed for prompts of 1,024 tokens or more"


def made(fields=lambda label, number: {}, count=8, arms=None, **header):
    """A run in the order in which one is run. `fields` gives an episode's, or None to leave it out."""
    arms, tasks = arms or [*map(logs.arm, ARMS)], [logs.task(number) for number in range(count)]
    episodes = [
        logs.episode(arm.label, task.id, **own)
        for number, task in enumerate(tasks)
        for arm in arms
        if (own := fields(arm.label, number)) is not None
    ]
    return logs.log(episodes, tasks, arms, **header)


def overview(run):
    return Overview(run, planned_pairs(run), whole_pairs(run)[0])


def deciding(run):
    return overview(run).deciding(compare_arms(run.header, planned_pairs(run))[ARMS])


def using(*usages):
    return {"requests": tuple(RequestRecord(usage=usage) for usage in usages)}


def usage(label, **fields):
    sent = 1000 if label == "tools" else 500
    return Usage(**{"input_tokens": sent, "output_tokens": 100, "cached_tokens": 400} | fields)


def priced(price, labels=ARMS):
    return [logs.arm(label, price=price) for label in labels]


@pytest.mark.parametrize(
    ("price", "counts", "bills", "currency", "basis", "measure"),
    [
        (LISTED, {}, (2.28, 1.28), "USD", "at list prices, with this run's caching", "cost"),
        (OWN, {}, (2.28, 1.28), None, "at your prices, with this run's caching", "cost"),
        (None, {}, (3.42, 1.92), "USD", "at common prices, with this run's caching", "tokens"),
        (None, {"cached_tokens": None}, (4.5, 3), "USD", f"at common prices, with {ASSUMED}", "tokens"),
        (
            Price(input=2, output=10), {}, (2.28, 1.28), None,
            "at your prices, with this run's caching at an assumed price", "cost_without_caching",
        ),
        (None, {"billed": 0.004}, (4, 4), "USD", "at the vendor's charges, with this run's caching", "cost"),
    ],
)  # fmt: skip
def test_the_bills_divide_to_their_ratio_on_terms_that_are_stated(
    price, counts, bills, currency, basis, measure
):
    summary = summarize(made(lambda label, _: using(usage(label, **counts)), arms=priced(price)))
    found = summary.comparisons[0].deciding
    assert [arm.bill_per_thousand.value for arm in summary.modes.values()] == pytest.approx(bills)
    assert (summary.pricing.currency, summary.pricing.basis) == (currency, basis)
    assert found.bill_ratio == pytest.approx(bills[1] / bills[0])
    assert (found.measure, found.decides_on_the_bill, found.scope) == (measure, measure == "cost", None)
    without = summary.modes["tools"].bill_per_thousand.without_caching
    assert without == (None if "billed" in counts else pytest.approx(3 if price else 4.5))


def test_only_arms_that_can_be_put_on_the_same_terms_have_a_bill():
    def billed(**other):
        found = overview(made(arms=[logs.arm("tools"), logs.arm("code", **other)]))
        return [label for label in ARMS if found.bill(label)], found.pricing is not None

    assert billed(model="made-up/other") == ([], False)
    assert billed(model="made-up/other", price=OWN) == (["code"], True)
    assert billed(model="reference", scripted=True) == (["tools"], True)
    assert overview(made(lambda *_: {"tokens": None})).pricing is None


def test_a_bill_with_unknown_usage_is_a_lower_bound_and_the_ratio_leaves_those_tasks_out():
    def fields(label, number):
        return using(usage(label), Usage() if (label, number) == ("code", 0) else usage(label))

    run = made(fields, arms=priced(OWN))
    tools, code = map(overview(run).bill, ARMS)
    assert (tools.is_at_least, code.is_at_least) == (False, True)
    assert code.value == pytest.approx(1.28 * 15 / 8)
    assert deciding(run).bill_ratio == pytest.approx(1.28 / 2.28)
    assert (
        deciding(run).scope == "on the 8 tasks that both finished, with costs on the 7 whose usage is known"
    )


def test_a_charge_beside_tokens_makes_the_bill_a_lower_bound_and_has_a_ceiling():
    product = Product(name="p", needs="n", uncounted="its workers", fees=Fees(block=0.001))
    arms = [logs.arm("tools", price=OWN), logs.arm("code", price=OWN, product=product)]
    run = made(lambda label, _: using(usage(label)), arms=arms)
    assert overview(run).bill("code").is_at_least
    assert deciding(run).ratio_at_most == pytest.approx(1)


def test_the_deciding_figures_keep_the_tasks_that_only_another_arm_lacks_and_say_so():
    def fields(label, number):
        if number == 0:
            return (
                None if label == "search" else {"tokens": 9000 if label == "code" else 1000, "right": False}
            )
        return {}

    summary = summarize(made(fields, arms=priced(OWN, (*ARMS, "search"))))
    with_code, with_search = (one.deciding for one in summary.comparisons)
    assert summary.modes["code"].bill_per_thousand == summary.modes["tools"].bill_per_thousand
    assert with_code.ratio > 1.5 and with_code.scope == "on the 8 tasks that both finished"
    assert with_search.ratio == 1 and with_search.scope is None


def test_tasks_that_are_no_evidence_are_said_to_be_outside_the_ranges():
    run = made(stakes=SequentialDesign(most_tasks=1, idle=("t7",)))
    assert deciding(run).scope.endswith("with ranges from the 7 that are new evidence")


def test_a_bills_interval_is_over_templates_and_never_reaches_zero():
    def interval(costs, template=lambda number: number):
        tasks = [logs.task(number, template=f"t{template(number)}") for number in range(len(costs))]
        episodes = [
            logs.episode("tools", one.id, tokens=cost) for one, cost in zip(tasks, costs, strict=True)
        ]
        return overview(logs.log(episodes, tasks, [logs.arm("tools")])).bill("tools").ci

    costs = [100] * 20 + [100_000] * 4
    apart, together = interval(costs), interval(costs, lambda number: number // 4)
    assert 0 < together[0] < apart[0] < apart[1] < together[1]
    assert interval(costs, lambda number: number // 5) is None


def test_a_price_of_nothing_gives_a_bill_of_nothing_and_no_ratio():
    run = made(arms=priced(Price(input=0, output=0, cached=0)))
    assert (overview(run).bill("code").value, deciding(run).bill_ratio, deciding(run).ratio) == (
        0,
        None,
        None,
    )


def random_run(rng):
    labels = ("tools", "code", "search")[: rng.choice([2, 3])]
    rates = {label: rng.choice([0.2, 0.7, 0.97]) for label in labels}
    sizes = {label: rng.choice([500, 800, 1000]) for label in labels}
    mishaps = rng.choice([0, 0.05])

    def fields(label, _):
        if rng.random() < mishaps:
            return rng.choice([None, {"outcome": "outage"}, {"outcome": "step_limit"}, {"tokens": None}])
        return {"right": rng.random() < rates[label], "tokens": round(sizes[label] * rng.uniform(0.7, 1.3))}

    stakes = rng.choice([None, SequentialDesign(most_tasks=1)])
    return made(fields, rng.randint(4, 24), [*map(logs.arm, labels)], stakes=stakes)


def test_the_deciding_ranges_say_just_what_the_rule_does():
    rng, seen = random.Random(0), set()
    for _ in range(60):
        run = random_run(rng)
        figures = overview(run)
        for one in compare_arms(run.header, planned_pairs(run)).values():
            found, doubted = figures.deciding(one), figures.doubted
            low, high = found.accuracy
            winner = one.leader if one.wins_at_worst(doubted) else None
            assert winner == (one.b if low > 0 else one.a if high < 0 else None)
            assert low <= found.difference <= high
            for arm, loss in ((one.b, -low), (one.a, high)):
                assert arm == winner or loss == one.worst_loss(arm, doubted)

            totals = one.bill.totals(one.pairs, one.bill.deciding)
            saves = [
                stats.shows_a_saving(some, one.comparisons, is_sequential=one.test.is_sequential)
                for some in (totals, [both[::-1] for both in totals])
            ]
            low, high = found.ratio_ci or (1, 1)
            assert saves == [high < 1, low > 1]
            seen |= {("winner", winner == one.a, winner == one.b), ("saves", *saves)}
    assert len(seen) == 6


def test_a_winner_by_holms_steps_has_a_range_that_excludes_zero_though_a_loss_is_not_ruled_out():
    run = logs.run({"tools": "0" * 6 + "1" * 14, "code": "1" * 20, "search": "0" * 20})
    one = summarize(run).comparisons[0]
    assert one.verdict == "code" and one.worst_loss > 0
    assert 0 < one.deciding.accuracy[0] < 1e-9


def test_a_failure_after_a_limit_widens_the_range_unless_the_user_named_that_limit():
    def fields(label, number):
        return {"outcome": "step_limit"} if label == "tools" and number < 12 else {}

    assert made(fields).episodes[0].interventions == (Intervention(kind="steps", reply=2),)
    assert deciding(made(fields, 20)).accuracy[0] < 0
    assert deciding(made(fields, 20, settings={"max_steps": 2})).accuracy[0] > 0


def test_the_range_of_a_saving_spans_what_the_traffic_leaves_open():
    whole, light = (deciding(drawn.run(12, traffic={"tokens": size})) for size in (4_000_000, 12_000_000))
    assert whole.ratio_ci[1] < 1 == light.ratio_ci[1]


def test_seconds_are_a_median_and_a_95th_percentile():
    found = overview(made(lambda _, number: {"seconds": number + 1}, 21)).latency("code")
    assert (found.median, found.p95) == (11, 20)
    assert overview(made(lambda *_: None)).latency("code") is None


@pytest.mark.parametrize(
    ("seconds", "finding"),
    [
        ([5] * 8, "faster"),
        ([20] * 8, "slower"),
        ([9.5] * 8, "alike"),
        ([5] * 5, "unclear"),
        ([5] * 5 + [30] * 3, "unclear"),
        ([8] * 21 + [1000] * 19, "unclear"),  # The pairs show it slower, and its median is the lower.
    ],
)
def test_an_arm_is_faster_only_if_its_median_and_the_pairs_agree(seconds, finding):
    run = made(lambda label, number: {"seconds": seconds[number] if label == "code" else 10}, len(seconds))
    found = deciding(run).seconds
    assert (found.finding, found.ratio) == (finding, sorted(seconds)[len(seconds) // 2] / 10)


def served(name, server=None, **fields):
    info = ModelInfo(name=name, server=server)
    return [logs.arm(label, **fields).model_copy(update={"model": info}) for label in ARMS]


def in_blocks(run, size):
    """The run with each block of tasks logged arm by arm, as also when its episodes overlap."""
    ordered = sorted(run.episodes, key=lambda one: (int(one.task[1:]) // size, one.arm))
    return replace(run, episodes=tuple(ordered))


def with_outside_tools(run, **spec):
    suite = run.header.suite.model_copy(update={"outside_tools": True, "spec": spec})
    return replace(run, header=run.header.model_copy(update={"suite": suite}))


def waiting(seconds, **fields):
    return lambda label, number: {"seconds": 2 + seconds, **fields} if number < 2 else {}


LOCAL, HOSTED = served("local/granite"), served("anthropic/claude", "https://api.anthropic.com")
OWN_SERVER = served("openai/mine", "http://localhost:8000")
AGENTS = served("anthropic/claude", traits=ModeTraits(has_own_loop=True, is_outside=True))
FOUR_JOBS, RESUMED = {"jobs": 4}, (Resumption(started="2026-01-03"),)
REUSED = {"requests": (RequestRecord(reused=True),)}


@pytest.mark.parametrize(
    ("run", "reason"),
    [
        (lambda: made(arms=LOCAL), None),
        (lambda: in_blocks(made(arms=HOSTED), 4), None),
        (lambda: with_outside_tools(in_blocks(made(arms=HOSTED), 4), parallel=True), None),
        (lambda: made(arms=[logs.arm(label, scripted=True) for label in ARMS]), "a script"),
        (lambda: made(lambda *_: REUSED), "used again"),
        (lambda: in_blocks(made(arms=LOCAL, settings=FOUR_JOBS), 2), "4 tasks at a time shared one server"),
        (lambda: in_blocks(made(arms=OWN_SERVER, settings=FOUR_JOBS), 2), "shared one server"),
        (lambda: with_outside_tools(in_blocks(made(arms=LOCAL, settings=FOUR_JOBS), 2)), None),
        (lambda: made(arms=LOCAL, settings=FOUR_JOBS), None),
        (
            lambda: in_blocks(
                made(lambda _, n: {"server": f"s{n % 4}"}, 8, OWN_SERVER, settings=FOUR_JOBS), 2
            ),
            None,
        ),
        (lambda: made(waiting(30, retries=1), arms=HOSTED), "a rate limit"),
        (lambda: made(waiting(0.1, retries=1), arms=HOSTED), None),
        (lambda: made(lambda *_: {"seconds": 5, "retries": 1}, arms=AGENTS), None),
        (lambda: made(waiting(30), writes=WriteRules(policy="ask")), "approvals"),
        (
            lambda: with_outside_tools(in_blocks(made(waiting(3), arms=HOSTED), 4), parallel=True),
            "tools that several tasks shared",
        ),
        (lambda: in_blocks(made(arms=served("ollama/q")), 8), "in blocks"),
        (lambda: made(arms=served("ollama/q")), "caches only one prompt"),
        (lambda: made(arms=[served("ollama/q")[0], HOSTED[1]]), None),
        (lambda: in_blocks(made(arms=OWN_SERVER, method=1), 8), "in blocks"),
        (lambda: replace(made(arms=LOCAL), resumptions=RESUMED), None),
        (lambda: replace(in_blocks(made(arms=LOCAL), 8), resumptions=RESUMED), "before a resume"),
    ],
)
def test_seconds_are_unfair_only_where_the_log_shows_why(run, reason):
    run = run()
    said = overview(run).unfair_seconds
    assert said is None if reason is None else reason in said
    assert (deciding(run).seconds.finding == "unfair") == bool(reason)


@pytest.mark.slow
def test_a_real_runs_bills_are_its_costs_and_a_summary_without_them_still_loads():
    run = read_run(logs.OLD_STUDY / "granite")
    arms = tuple(arm.model_copy(update={"price": OWN}) for arm in run.header.arms)
    summary = summarize(replace(run, header=run.header.model_copy(update={"arms": arms})))
    assert summary.unfair_seconds is None
    for arm in summary.modes.values():
        bill = arm.bill_per_thousand
        assert bill.value == pytest.approx(1000 * arm.cost / arm.episodes) and bill.ci[0] < bill.value
        assert bill.without_caching == pytest.approx(1000 * arm.cost_without_caching / arm.episodes)
    assert all(one.deciding.ratio == one.cost.of_totals for one in summary.comparisons)

    added = {
        "modes": {"__all__": {"name", "latency", "bill_per_thousand"}},
        "comparisons": {"__all__": {"deciding"}},
    }
    earlier = summary.model_dump_json(exclude=added | {"pricing": True, "unfair_seconds": True})
    assert Summary.model_validate_json(earlier).modes["code"].bill_per_thousand is None
