import pytest

from codemode_harness.report import grid
from harness import logs

FEW, MOST = "1" * 4 + "0" * 16, "1" * 16 + "0" * 4


def summary_of(results):
    def arm(label):
        mode, _, toolset = label.partition(":")
        return logs.arm(label, mode=mode, toolset=toolset or "handles")

    return logs.report(results, {"code:rows": 500}, arms=map(arm, results)).summary


@pytest.mark.parametrize(
    ("tools", "code", "rows", "decisive", "said"),
    [
        (
            FEW,
            FEW,
            MOST,
            ("toolset",),
            "The toolset made a difference to accuracy: code:rows beat code by 60",
        ),
        (FEW, MOST, MOST, ("mode",), "The mode made a difference to accuracy: code beat tools by 60"),
        (MOST, FEW, MOST, ("mode", "toolset"), "tools beat code by 60"),
        (FEW, FEW, FEW, (), "Neither the mode nor the toolset is shown"),
        (FEW, "1" * 9 + "0" * 11, "1" * 14 + "0" * 6, (), "together did: code:rows beat tools by 50"),
    ],
)
def test_the_report_says_which_made_the_difference(tools, code, rows, decisive, said):
    summary = summary_of({"tools": tools, "code": code, "code:rows": rows})
    assert summary.grid.decisive == decisive
    assert said in grid.finding(summary)


def test_each_contrast_changes_one_thing():
    summary = summary_of({"tools": FEW, "code": FEW, "tools:rows": FEW, "code:rows": MOST})
    found = [(one.factor, one.a, one.b, one.difference, one.tokens.ratio) for one in summary.grid.contrasts]
    assert found == [
        ("mode", "tools", "code", 0, 1),
        ("mode", "tools:rows", "code:rows", 0.6, 0.5),
        ("toolset", "tools", "tools:rows", 0, 1),
        ("toolset", "code", "code:rows", 0.6, 0.5),
    ]
    # Twelve flips one way, times the five pairs of arms that are tested.
    assert summary.grid.contrasts[-1].adjusted_p_value == pytest.approx(5 * 2 / 2**12)


def test_a_pair_of_arms_has_one_p_in_the_whole_report():
    summary = summary_of({"tools": FEW, "code": MOST, "code:rows": MOST})
    assert summary.grid.contrasts[0].adjusted_p_value == summary.comparisons[0].adjusted_p_value


def test_two_arms_that_differ_in_both_credit_neither():
    summary = summary_of({"tools": FEW, "code:rows": MOST})
    assert summary.recommendation.choice == "code:rows"
    assert summary.grid.decisive == ()
    assert "can't tell the effect of the mode" in grid.finding(summary)
    assert "add code:handles to --modes" in grid.finding(summary)
