import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codemode_tasks.scoring import same_state, score
from codemode_tasks.suites.suite import Task


def task(answer, question="?", **keys):
    return Task(id="t", kind="k", template="t", question=question, answer=answer, **keys)


def outcome(reply, *args, **keys):
    return score(reply, task(*args, **keys)).outcome


@pytest.mark.parametrize("prefix", ["", "ANSWER: "])
@pytest.mark.parametrize(
    "reply", ["135", "-35", "0.35", ".35", "35.01", "35k", "\u221235", "-$35", "$-35", "3,500"]
)
def test_near_misses_are_wrong(prefix, reply):
    assert outcome(prefix + reply, 35) == "wrong_answer"


@pytest.mark.parametrize(
    "prefix", ["", "ANSWER: ", "I added 3 rows.\n**Answer:** ", "ANSWER: 7\nNo.\nANSWER:\n"]
)
@pytest.mark.parametrize(
    "reply", ["(1234.5)", "**$1,234.50**", "Total: 1234.5!", "1234.504.", "1.2345e3", "_1234.5_"]
)
def test_dressed_up_numbers_are_right(prefix, reply):
    assert outcome(prefix + reply, 1234.5) == "correct"


@pytest.mark.parametrize(
    ("reply", "expected", "keys", "result"),
    [
        ("ANSWER: 35 or 36", 35, {}, "wrong_answer"),
        ("Either 35 or 36", 35, {}, "no_answer"),
        ("I couldn't find the table t_35.", 35, {}, "no_answer"),
        ("ANSWER:", 35, {}, "no_answer"),
        ("ANSWER: 35 orders are above 100", 35, {"question": "How many are above 100?"}, "correct"),
        ("ANSWER: 7 are above 10", 10, {"question": "How many are above 10?"}, "wrong_answer"),
        ("ANSWER: 0.004", 0.001, {}, "wrong_answer"),
        ("ANSWER: 12.35", 12.345, {}, "correct"),
        ("ANSWER: 36", 35, {"tolerance": 1}, "correct"),
        ("ANSWER: 9007199254740993", 9007199254740992, {}, "wrong_answer"),
        ('ANSWER: "são  paulo".', "Sa\u0303o Paulo", {}, "correct"),
        ("ANSWER: C", "C++", {}, "wrong_answer"),
        ("ANSWER: not Oslo", "Oslo", {}, "wrong_answer"),
        ("ANSWER: 2134", "02134", {}, "wrong_answer"),
        ("ANSWER: 1.1", "1.10", {}, "wrong_answer"),
        ("ANSWER: b, c and A", ["a", "b", "c"], {}, "correct"),
        ("ANSWER: ['b, jr', 'a']", ["a", "b, jr"], {}, "correct"),
        ("ANSWER:\n- b\n- a\n\nDone.", ["a", "b"], {}, "correct"),
        ("ANSWER: 1,200, 5", [5, 1200], {}, "correct"),
        ("ANSWER: b, a", ["a", "b"], {"ordered": True}, "wrong_answer"),
        ("ANSWER: a, a, b", ["a", "b"], {}, "wrong_answer"),
        ("ANSWER: a", ["a", "b"], {}, "wrong_answer"),
        ("ANSWER: none", [], {}, "correct"),
        ("ANSWER: 3 (out of 12)", 12, {"question": "How many have quantity 3?"}, "wrong_answer"),
        ("ANSWER: 35-40", 35, {}, "wrong_answer"),
        ("ANSWER: 2024-03-01", 2024, {}, "wrong_answer"),
        ("ANSWER: -**35**", 35, {}, "wrong_answer"),
        ("ANSWER: -USD 35", -35, {}, "correct"),
        ("ANSWER: >5", "<5", {}, "wrong_answer"),
        ("ANSWER: <Oslo>", "Oslo", {}, "correct"),
        ("ANSWER:\n```\n42\n```", 42, {}, "correct"),
        ('ANSWER:\n```json\n["a",\n "b"]\n```', ["a", "b"], {}, "correct"),
        ("ANSWER: a\nb\nI hope that helps.", ["a", "b"], {}, "correct"),
        ("ANSWER:\n1. a\n\n2. b", ["a", "b"], {}, "correct"),
        ("ANSWER: - a\n- b", ["a"], {}, "wrong_answer"),
        (
            "ANSWER: Oslo, Trinidad and Tobago, and Peru",
            ["Peru", "Oslo", "Trinidad and Tobago"],
            {},
            "correct",
        ),
        ("The answer is Oslo.", "Oslo", {}, "correct"),
        ("ANSWER: {'name': 'Oslo'}", "Oslo", {}, "correct"),
        ("$\\boxed{Oslo}$", "Oslo", {}, "correct"),
        ("\\$1{,}234.50", 1234.5, {}, "correct"),
        ("I read 3 tables. Final answer: 42", 42, {}, "correct"),
        ("```\nprint(count(above=12))\n```", 12, {}, "no_answer"),
    ],
)
def test_scoring(reply, expected, keys, result):
    assert outcome(reply, expected, **keys) == result


@settings(derandomize=True, deadline=None, max_examples=60)
@given(cents=st.integers(-(10**12), 10**12), form=st.sampled_from(["{}", "{:,.2f}", "about {:.3f} EUR."]))
def test_an_amount_is_right_in_any_form_and_wrong_a_cent_off(cents, form):
    reply = "ANSWER: " + form.format(cents / 100)
    assert (outcome(reply, cents / 100), outcome(reply, (cents + 1) / 100)) == ("correct", "wrong_answer")


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    reply=st.text(alphabet="ANSWER:\n-$.,e019[]'\"*\\\0"), expected=st.sampled_from([777, "zz", ["zz", 7]])
)
def test_noise_is_never_right_and_never_raises(reply, expected):
    assert outcome(reply, expected) != "correct"


@pytest.mark.parametrize(
    ("actual", "expected", "same"),
    [
        ([{"a": 1.0}, {"a": 2}], [{"a": 2}, {"a": 1}], True),
        ([{"a": 1}, {"a": 1}], [{"a": 1}], False),
        ({"a": 1, "b": 2}, {"a": 1}, False),
        (19.9, "19.90", True),
        (True, 1, False),
    ],
)
def test_state(actual, expected, same):
    assert same_state(actual, expected, task(0)) is same


def test_a_tolerance_does_not_make_one_id_another():
    loose = task(0, tolerance=1)
    assert same_state({"id": 7, "sum": 41.0}, {"id": 7, "sum": 41.5}, loose)
    assert not same_state({"id": 8, "sum": 41.5}, {"id": 7, "sum": 41.5}, loose)
