"""An answer is judged by what it means, as a careful reader would judge it."""

import pytest

from codemode_tasks.scoring import score
from codemode_tasks.suites.suite import Task


def scored(reply, answer, question="?", cut_off=False):
    return score(
        reply, Task(id="t", kind="k", template="t", question=question, answer=answer), cut_off=cut_off
    )


marked_or_not = pytest.mark.parametrize("prefix", ["", "ANSWER: "])


@marked_or_not
@pytest.mark.parametrize(
    ("expected", "reply"),
    [
        (7, "I could not find order 7."),
        (3, "Sorry, I tried 3 times."),
        (0, "The filter returned 0 rows, so I must have the wrong column."),
        (404, "The tool failed with 404."),
        (2, "Let me look at page 2."),
        ("Oslo", "I am unable to tell whether it is Oslo."),
        ("no", "No, I couldn't check that."),
        ([], "None, as the query failed."),
    ],
)
def test_giving_up_is_never_right(prefix, expected, reply):
    assert scored(prefix + reply, expected).outcome != "correct"


@marked_or_not
@pytest.mark.parametrize(
    ("expected", "reply"),
    [
        (5, "not 5"),
        (5, "negative 5"),
        (12, "more than 12"),
        (12, "12+"),
        (12, "12 or fewer"),
        (12, r"$\geq 12$"),
        (1.2, "1.2 Million"),
        (1.2, "1.2bn"),
        (3, "three hundred"),
        (0.25, "0.25%"),
        ("true", "No"),
        ("2024-03-03", "before March 3, 2024"),
        ("2024-03-04", "03/04/2024"),
        ("2023-12-01 13:00:00", "2023-12-01T13:00:00+02:00"),
    ],
)
def test_negations_bounds_and_magnitudes_count(prefix, expected, reply):
    assert scored(prefix + reply, expected).outcome == "wrong_answer"


@marked_or_not
@pytest.mark.parametrize(
    ("expected", "reply"),
    [
        ("true", "Yes"),
        (0.25, "25%"),
        (1234.5, "1 234.50"),
        (3, "three"),
        (-5, "negative 5"),
        (1200000, "1.2 Million"),
        ("2024-03-03", "March 3, 2024"),
        ("March 3, 2024", "2024-03-03"),
        ("2024-03-13", "13/03/2024"),
        ("2023-12-01 13:00:00", "2023-12-01T13:00:00"),
        ("2023-12-01 13:00:00", "1 December 2023 at 1 pm"),
        ("Oslo", r"\(\boxed{\text{Oslo}}\)"),
        (["Acme Inc.", "Bolt Ltd."], "Acme Inc.\nBolt Ltd."),
        (["2024-03-03", "2024-04-01"], "April 1, 2024, March 3, 2024"),
        (7, "<think>ANSWER: 8? No.</think>7"),
    ],
)
def test_another_spelling_is_right(prefix, expected, reply):
    assert scored(prefix + reply, expected).outcome == "correct"


def test_a_reply_that_was_cut_off_counts_only_with_its_answer_line():
    assert scored("The first page has 12", 12, cut_off=True).outcome == "no_answer"
    assert scored("ANSWER: 12\nI counted the", 12, cut_off=True).outcome == "correct"


def test_a_word_of_the_question_is_no_sign_of_giving_up():
    assert scored("3 payments failed.", 3, "How many payments failed?").outcome == "correct"
    assert scored("I failed 3 times.", 3, "How many payments failed?").outcome == "no_answer"


@pytest.mark.parametrize(
    "reply",
    [
        "There is no order 42.",
        "Order 42 doesn't appear.",
        "The data stops at row 42.",
        "42 orders didn't ship.",
    ],
)
def test_a_number_that_labels_a_thing_or_counts_the_opposite_is_not_the_count(reply):
    assert scored(reply, 42, "How many orders were shipped?").outcome != "correct"


@pytest.mark.parametrize(
    ("reply", "is_right"),
    [
        ("Oslo sold the most.", True),
        ("The top city is Oslo, ahead of Bergen.", True),
        ("The top city is Bergen, ahead of Oslo.", False),
        ("Oslo has the second highest sales.", False),
        ("Oslo has the highest returns.", False),
        ("Oslo Airport has the highest sales.", False),
    ],
)
def test_a_sentence_gives_a_name_only_as_the_answer_to_the_question(reply, is_right):
    assert (scored(reply, "Oslo", "Which city has the highest sales?").outcome == "correct") is is_right


def test_a_sentence_that_drops_the_questions_negation_is_wrong():
    question = "Who has no manager?"
    assert scored("Ann and Bo have no manager.", ["Ann", "Bo"], question).outcome == "correct"
    assert scored("Ann and Bo have a manager.", ["Ann", "Bo"], question).outcome != "correct"


@marked_or_not
@pytest.mark.parametrize(
    ("expected", "reply"),
    [("USA", "USA (United States)"), (5047, "Order #5047 ($1,310.08)"), ("02:40+09:00", "02:40 JST")],
)
def test_a_wordy_reply_that_holds_the_value_is_no_plain_miss(prefix, expected, reply):
    result = scored(prefix + reply, expected)
    assert result.outcome == "correct" or result.form_miss == "other_form"


def test_a_value_in_a_replys_code_or_working_leaves_nothing_open():
    assert scored("```\nprint(count(above=12))\n```", 12).form_miss is None
    assert scored("I read 12 pages.\nANSWER: 30 orders", 12).form_miss is None


def test_a_value_at_either_end_of_a_long_reply_is_open():
    filler = "The orders of each week were added up in turn. " * 1000
    for reply in (f"It is 12. {filler}", f"{filler} It is 12."):
        assert scored(reply, 12).form_miss == "other_form"


@pytest.mark.parametrize("reply", ["Nothing came back.", "No results.", "[]", "None, if that is the table."])
def test_an_empty_output_is_no_count_of_zero(reply):
    assert scored(reply, 0, "How many orders are late?").outcome != "correct"


def test_a_key_with_two_readings_leaves_a_reply_that_gives_either_open():
    misses = [
        scored(f"ANSWER: {day}", "3/4/2024").form_miss for day in ("March 4, 2024", "2024-04-03", "May 3")
    ]
    assert misses == ["other_form", "other_form", None]
