import json

import pytest

from codemode_harness.runtime.gate.calls import for_an_approver, for_the_log


@pytest.mark.parametrize("unseen", "\u200b\U000e0041\u202e\ufe0f\U000e0100\u3164\u00a0\u2028\x1b\x7f\ud800")
def test_an_approver_sees_an_escape_for_what_is_invisible(unseen):
    shown = for_an_approver({f"to{unseen}": {"names": [f"Zoë{unseen}"]}})
    assert unseen not in shown and "Zoë\\" in shown and '"to\\' in shown


@pytest.mark.parametrize(("body", "mark"), [("x", "198,002 characters NOT SHOWN"), ("\n", "200,000 blanks")])
def test_an_approver_sees_the_short_arguments_first_and_is_told_what_is_left_out(body, mark):
    shown = for_an_approver({"body": body * 200_000, "to": "eve"})
    assert shown.splitlines()[1] == '  "to": "eve"' and len(shown) < 2_100 and mark in shown


def test_an_approver_sees_every_item():
    payments = [{"to": f"account {n}", "amount": n, "memo": "Rent"} for n in range(300)]
    assert for_an_approver({"payments": payments}).count('"to": "account') == 300


@pytest.mark.slow
def test_a_call_that_takes_no_effect_is_bounded_as_a_whole_and_keeps_the_tools_own_arguments():
    arguments = {"rows": ["x"] * 99_000, **{str(n): n for n in range(99_000)}, "to": "eve"}
    logged = for_the_log(arguments, takes_effect=False, known=["rows", "to"])
    assert logged["to"] == "eve" and len(json.dumps(logged)) < 50_000


def test_a_deep_nest_is_logged_as_text():
    nest = "eve"
    for _ in range(300):
        nest = [nest]
    text = json.dumps(for_the_log({"to": nest}, takes_effect=True))
    assert "eve" in text and text.index('"start"') < 40
