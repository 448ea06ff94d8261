"""The context and the bill, turn by turn."""

from xml.etree import ElementTree

import pytest

from codemode_harness.models.prices import Price
from codemode_harness.records import Usage
from codemode_harness.report import costs, growth, tables
from codemode_harness.report.content import Report
from codemode_harness.report.document import Table, linear
from codemode_harness.report.finished import FinishedRun
from codemode_harness.report.growth import charts
from codemode_harness.report.growth.figures import by_turn
from harness import logs
from harness.report import chats

UNEVEN = {"tools": [[1000, 500, 0], [3000, 0]], "code": [[100, 0], [300, 0, 0, 70]]}


def grown(arms, **more):
    return by_turn(Report.of(chats.run(arms, **more)))


def tables_of(report):
    return [block.rows for block in linear(growth.tables(report)) if isinstance(block, Table)]


def test_a_turns_context_is_its_first_request_and_holds_only_results_of_earlier_turns():
    tools = grown({"tools": [[1000, 500, 0]], "code": [[10, 10, 10]]}).arms["tools"]
    # A call takes 18 characters.
    assert tools.context == {1: (120, 0), 2: (1179, 1000), 3: (1738, 1500)}
    assert tools.input_a_task == (120 + 1138 + 1179 + 1697 + 1738, 1000 + 1000 + 1500)


def test_contexts_are_compared_on_the_conversations_in_which_every_arm_reached_the_turn():
    found = grown({"tools": [[1000, 0, 0], [9000, 0, 0]], "code": [[100, 0, 0], [900, 0]]})
    assert found.compared == {1: 2, 2: 2, 3: 1}
    assert [one.old_results for one in found.arms["tools"].context.values()] == [0, 5000, 1000]


def test_growth_since_the_turn_before_is_on_the_same_conversations():
    tools = grown({"tools": [[9000, 0], [100, 0, 0]]}).arms["tools"]
    assert tools.context[3].tokens < tools.context[2].tokens and tools.added == {2: 4609, 3: 41}


def test_a_control_that_ends_early_takes_no_conversation_from_the_others():
    found = grown({"tools": [[10, 0, 0]], "code": [[10, 0, 0]], "none": [[0]]})
    assert list(found.arms) == ["tools", "code"] and found.compared == {1: 1, 2: 1, 3: 1}


def test_results_that_an_agent_dropped_are_not_sent_again():
    made = chats.episode("tools", "t0", [1000, 0])
    last = made.requests[-1].model_copy(update={"characters": {"instructions": 100, "question": 2000}})
    made = made.model_copy(update={"requests": (*made.requests[:-1], last)})
    assert grown({"tools": [made]}).arms["tools"].context[2].old_results == 0


@pytest.mark.parametrize(
    ("price", "more", "basis", "key"),
    [
        (None, {}, "tokens", ""),
        (Price(input=3, output=15), {}, "without caching", "cost_without_caching"),
        (Price(input=3, output=15, cached=0.3), {"cached_tokens": 90}, "with caching", "cost"),
    ],
)
def test_the_bill_ends_at_the_arms_mean(price, more, basis, key):
    def cached(label, number, results):
        made = chats.episode(label, f"t{number}", results)
        return chats.with_usage(made, lambda _, usage: usage.model_copy(update=more))

    arms = {
        label: [*(cached(label, n, one) for n, one in enumerate(some)), logs.episode(label, "t2")]
        for label, some in UNEVEN.items()
    }
    report = Report.of(chats.run(arms, price, tasks=[chats.task(0), chats.task(1), logs.task(2)]))
    tools, code = (
        costs.amount(getattr(arm, key) / arm.episodes, price) if key else tables.mean_tokens(arm)
        for arm in report.summary.modes.values()
    )
    assert by_turn(report).basis == basis
    assert tables_of(report)[1][-1] == ["turn 4", f"{tools} (0)", f"{code} (1)"]
    assert [one.reached for one in by_turn(report).arms["tools"].spent.values()] == [3, 2, 1, 0]


def test_the_vendors_bill_needs_no_price():
    made = chats.episode("tools", "t0", [10, 0])
    billed = chats.with_usage(made, lambda _, usage: usage.model_copy(update={"billed": 0.25}))
    assert [one.amount for one in grown({"tools": [billed]}).arms["tools"].spent.values()] == [0.5, 0.75]


def test_unknown_usage_is_no_zero():
    gap = chats.with_usage(chats.episode("code", "t0", [0, 0, 0]), lambda n, one: Usage() if n == 1 else one)
    report = Report.of(chats.run({"tools": [[0, 0, 0]], "code": [gap]}))
    context, bill = tables_of(report)
    assert [row[0] for row in context[1:]] == ["turn 1", "turn 3"]
    assert [row[2] for row in bill[1:]] == ["125 (1)", "at least 125 (1)", "at least 332 (1)"]
    finding = growth.section(report)[0].blocks[0].text
    assert "about 0 tokens a task in tools" in finding and "at least 0 tokens a task in code" in finding
    assert "code (at least)" in charts.bill(by_turn(report), ["tools", "code"])
    assert "nan" not in charts.context(by_turn(report), ["tools", "code"])


def test_an_arm_without_usage_has_no_curve_and_a_run_without_any_has_no_section():
    blind = chats.with_usage(chats.episode("code", "t0", [0, 0]), lambda *_: Usage())
    report = Report.of(chats.run({"tools": [[0, 0]], "code": [blind]}))
    (bill,) = tables_of(report)
    assert bill[-1] == ["turn 2", "291 (1)", "unknown"] and growth.section(report)
    assert growth.section(Report.of(chats.run({"code": [blind]}))) == []


@pytest.mark.parametrize("form", ["full", "record", "page"])
def test_each_long_form_has_the_growth(form):
    blocks = FinishedRun(chats.run(UNEVEN)).document(form).blocks
    assert "Tokens so far (episodes still going)" in repr(blocks) and "tokens a task in code" in repr(blocks)


def test_single_questions_have_no_growth_by_turn():
    report = logs.report({"tools": "10", "code": "11"})
    assert growth.section(report) == growth.tables(report) == []


def test_a_terminal_gets_every_fifth_of_the_later_turns_and_the_last():
    for rows in tables_of(Report.of(chats.run({"tools": [[0] * 23]}))):
        assert [int(row[0].split()[1]) for row in rows[1:]] == [*range(1, 11), 15, 20, 23]


def test_the_axis_of_a_small_bill_has_ticks_in_money():
    svg = charts.bill(grown(UNEVEN, price=Price(input=3, output=15)), list(UNEVEN))
    assert {"0", "0.005", "0.01"} <= {*ElementTree.fromstring(svg).itertext()}
