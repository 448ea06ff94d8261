"""Arms are named by what they are, and figures are rounded so that no range changes its meaning."""

import random

import pytest

from codemode_harness.modes import MODES
from codemode_harness.records import ModeTraits, Product
from codemode_harness.results.display import numbers
from codemode_harness.results.display.names import arm_names, capitalized
from harness import logs


def names(*arms):
    return list(arm_names(arms).values())


def arm(label, mode=None, **fields):
    mode = mode or label.split("#")[0].split(":")[0]
    return logs.arm(label, **{"mode": mode, "traits": MODES[mode].traits} | fields)


def test_every_mode_has_a_short_name_of_its_own():
    products = {"cloudflare": "Cloudflare Code Mode", "fastmcp": "FastMCP's code mode"}
    arms = [
        arm(mode, product=Product(name=products[mode], needs="") if mode in products else None)
        for mode in MODES
    ]
    assert arm_names(arms) == {
        "tools": "the tool list",
        "code": "code in our sandbox",
        "search": "tool search",
        "code-search": "code with tool search",
        "hybrid": "code for reads only",
        "interpreter": "code with no allowlist",
        "none": "no tools",
        "smolagents-code": "the smolagents agent with code",
        "smolagents-tools": "the smolagents agent",
        "cloudflare": "Cloudflare's Code Mode",
        "fastmcp": "FastMCP's code mode",
        "hosted-code": "code at the vendor",
        "hosted-search": "the vendor's tool search",
    }


def test_a_users_program_goes_by_the_name_that_they_gave_it_whatever_that_suggests():
    outside = {"has_own_loop": True, "is_outside": True}
    assert names(
        logs.arm("my-code", traits=ModeTraits(**outside)),
        logs.arm("my-code-code", traits=ModeTraits(**outside, runs_code=True)),
        logs.arm("code", traits=ModeTraits(is_gateway=True), product=Product(name="x-91f2", needs="")),
    ) == ["your agent my-code", "your agent my-code with code", "your gateway code"]


def test_a_toolset_is_named_only_where_it_is_not_the_first_arms():
    sets = {"tools": "handles", "code": "handles", "code:rows": "rows", "tools:task-shaped": "task-shaped"}
    assert names(*(arm(label, toolset=toolset) for label, toolset in sets.items()), arm("none")) == [
        "the tool list",
        "code in our sandbox",
        "code over rows",
        "the tool list over task-shaped tools",
        "no tools",
    ]


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ({"model": "b/large"}, ["code on small", "code on large"]),
        ({"model": "b/small"}, ["code on a/small", "code on b/small"]),
        ({"model": "reference", "scripted": True}, ["code in our sandbox", "code by script"]),
        ({"model": "a/small"}, ["code in our sandbox", "code in our sandbox again"]),
    ],
)
def test_arms_of_one_mode_are_told_apart(other, expected):
    assert names(arm("code", model="a/small"), arm("code#2", **other)) == expected


def test_arms_that_differ_only_in_their_label_are_told_apart_by_that():
    found = names(logs.arm("before"), logs.arm("after"), logs.arm("before#2"), logs.arm("before#3"))
    assert found[:3] == ["the tool list", 'the tool list "after"', "the tool list again"]
    assert len(set(found)) == 4
    assert capitalized("your agent mIne") == "Your agent mIne"


@pytest.mark.parametrize(
    ("function", "given", "expected"),
    [
        (numbers.accuracy, (0.85, (0.739, 0.919)), "85% (74 to 92)"),
        (numbers.accuracy, (0.998, (0.996, 0.9996)), "99% (99 to 100)"),
        (numbers.percent, (0.001,), "1%"),
        (numbers.change, (0.6,), "-40%"),
        (numbers.change, (0.998,), "0%"),
        (numbers.change, (0.001,), "-99%"),
        (numbers.change, (13.5,), "+1,250%"),
        (numbers.change_range, ((0.484, 0.746),), "-52 to -25"),
        (numbers.change_range, ((0.5, 0.9972),), "-50 to -0.2"),
        (numbers.change_range, ((1e-40, 1e40),), "-100 to over +9,999"),
        (numbers.change_range, ((11.5, 14.2),), "+1,050 to +1,320"),
        (numbers.points, (0.004,), "+0.4"),
        (numbers.points, (0.0,), "0"),
        (numbers.points_size, (-0.01,), "1 point"),
        (numbers.points_range, ((-0.07, 0.071),), "-7 to +8"),
        (numbers.points_range, ((1e-12, 0.25),), "over 0 to +25"),
        (numbers.points_range, ((-0.023, 0.026), 0.025), "-2.5 to +3"),
        (numbers.points_bound, ((-0.0501, 0.1), "low", 0.05), "6 points"),
        (numbers.money, (58.7,), "58.70"),
        (numbers.money, (999.999,), "1,000"),
        (numbers.money, (0.012345,), "0.0123"),
        (numbers.money, (0,), "0.00"),
        (numbers.seconds, (9.96,), "10"),
        (numbers.seconds, (0.523,), "0.52"),
        (numbers.seconds, (1234.5,), "1,234"),
    ],
)
def test_a_figure_is_rounded(function, given, expected):
    assert function(*given) == expected


def test_a_printed_range_holds_the_real_one_and_excludes_zero_only_if_that_does():
    rng = random.Random(0)
    for _ in range(2000):
        low, high = sorted(rng.choice([-1, 0, 1]) * 10 ** rng.uniform(-6, 0) for _ in range(2))
        margin = rng.choice([None, 0.005, 0.025, 0.05])
        ends = numbers.points_range((low, high), margin).split(" to ")
        least, most = (float({"over 0": "1e-9", "under 0": "-1e-9"}.get(end, end)) / 100 for end in ends)
        assert least <= low + 1e-12 and high - 1e-12 <= most
        assert (least > 0, most < 0) == (low > 0, high < 0)
        if low < 0:
            assert numbers.points_bound((low, high), "low", margin).split()[0] == ends[0][1:]
            assert not margin or (-low < margin) == (-least <= margin + 1e-12)
