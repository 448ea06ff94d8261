import random

import pytest

from codemode_tasks.scoring import Exchange, last_answer, score, score_conversation
from codemode_tasks.scoring.values import Scorable

OPENING = ("I have a question on my order.", "Of course. Which order is it?")
COUNT = "It is order 1042. How many items does it have?"
CITY = "It is order 1042. Which city does it go to?"
PAID = "It is order 1042. Is it paid?"
DAY = "It is order 1042. When does it arrive?"


def judged(key, *words, cut_off=None):
    pairs = enumerate(zip(words[::2], words[1::2], strict=True))
    exchanges = [Exchange(said, reply, place == cut_off) for place, (said, reply) in pairs]
    found = score_conversation(exchanges, Scorable(question=words[0], answer=key))
    return "right" if found.outcome == "correct" else "open" if found.form_miss == "other_form" else "wrong"


@pytest.mark.parametrize(
    "closing",
    [
        "You're welcome",
        "You're welcome! Is there anything else?",
        "Done. Order 1042 is cancelled.",
        "No problem! If you need anything, don't hesitate to ask. Have a good one!",
        "",
    ],
)
@pytest.mark.parametrize(
    ("key", "asked", "reply"),
    [
        (7, COUNT, "ANSWER: 7"),
        (7, COUNT, "It has 7 items."),
        ("Oslo", CITY, "ANSWER: Oslo"),
        ("Oslo", CITY, "Oslo."),
        ({"any_of": ["NYC", "New York"]}, CITY, "ANSWER: New York"),
        ("yes", PAID, "ANSWER: yes"),
        ("2024-03-04", DAY, "ANSWER: March 4, 2024"),
        (["tea", "milk"], "It is order 1042. What is in it?", "ANSWER: milk, tea"),
    ],
)
def test_an_answer_stands_through_the_closing_words(key, asked, reply, closing):
    assert judged(key, *OPENING, asked, reply, "No, that's all. Thanks.", closing) == "right"


@pytest.mark.parametrize(
    ("key", "asked", "reply", "said", "later"),
    [
        (7, COUNT, "ANSWER: 7", "Check again.", "ANSWER: 8"),
        (7, COUNT, "ANSWER: 7", "Check again.", "ANSWER: unknown"),
        (7, COUNT, "ANSWER: 7", "Check again.", "There are eight."),
        (7, COUNT, "ANSWER: 7", "Check again.", "Sorry, I was wrong."),
        (7, COUNT, "ANSWER: 7", "Isn't it 8?", "Yes."),
        (7, COUNT, "ANSWER: 7", "No, it has 8.", "You're right."),
        (7, COUNT, "ANSWER: 7", "That is wrong.", "You're right."),
        ("Oslo", CITY, "ANSWER: Oslo", "Check again.", "It is Bergen."),
        ("Oslo", CITY, "Oslo", "Check again.", "The city is New York."),
        ("Oslo", CITY, "ANSWER: Oslo", "Check again.", "So it doesn't go to Oslo after all."),
        ("Oslo", CITY, "ANSWER: Oslo", "Are you sure?", "The carrier has rerouted your parcel to Bergen."),
        ("yes", PAID, "ANSWER: yes", "Check again.", "No."),
        ("yes", PAID, "ANSWER: yes", "Check again.", "No problem! No, it isn't paid."),
        ("yes", PAID, "ANSWER: yes", "Check again.", "Thanks for waiting! No, the payment failed."),
        (1, PAID, "ANSWER: yes", "Check again.", "No."),
        ("2024-03-04", DAY, "ANSWER: 2024-03-04", "Check again.", "The van comes on March 5."),
    ],
)
def test_a_right_answer_that_may_have_been_replaced_is_left_open(key, asked, reply, said, later):
    assert judged(key, *OPENING, asked, reply) == "right"
    assert judged(key, *OPENING, asked, reply, said, later) == "open"


def test_a_wrong_answer_can_be_put_right_and_only_on_an_answer_line():
    assert judged(7, COUNT, "ANSWER: 8", "Check again.", "ANSWER: 7") == "right"
    assert judged(7, COUNT, "ANSWER: 8", "Thanks.", "It will come in 7 days.") == "open"
    assert judged(7, COUNT, "ANSWER: 8", "Thanks.", "You're welcome.") == "wrong"


@pytest.mark.parametrize("form", ["ANSWER: {}", "It is {}.", "{}"])
@pytest.mark.parametrize("guesses", [(5, 6, 7), ("Oslo", "Lima", "Rome")])
def test_more_replies_are_no_more_chances(form, guesses):
    words = [word for guess in guesses for word in ("Go on.", form.format(guess))]
    passed = [key for key in guesses if judged(key, *words) == "right"]
    assert passed == ([guesses[-1]] if "ANSWER" in form else [])


def test_a_value_that_the_user_gave_first_earns_nothing():
    assert judged(7, COUNT, "I can't find it.", "I think it is 7.", "ANSWER: 7") == "open"
    assert judged(3, "I bought 3 lamps, and want a refund.", "OK, 3 lamps.", "Go on.", "Done.") == "open"
    assert judged(7, COUNT, "ANSWER: 7", "So it is 7.", "ANSWER: 7") == "right"
    assert judged("Oslo", *OPENING, "Does it go to Oslo or Lima?", "ANSWER: Oslo") == "right"


def test_a_yes_to_something_else_is_no_answer():
    assert judged("yes", PAID, "The invoice is still due.", "Cancel it.", "Yes, done.") == "open"
    assert judged("yes", PAID, "ANSWER: no", "Thanks.", "You're welcome.") == "wrong"


def test_a_reply_is_read_by_what_the_user_had_said_by_then():
    hours = "How many hours does it take?"
    assert judged(12, *OPENING, hours, "ANSWER: 12 minutes") != "right"
    assert judged(12, hours, "Which order?", "Order 1042.", "ANSWER: 12 minutes") != "right"
    assert (
        judged(12, "How long does it take?", "ANSWER: 12 minutes", "In hours, that's short.", "") == "right"
    )
    assert judged(1, "What is my order?", "Order 1042.", "Is it paid?", "ANSWER: yes") == "open"


def test_only_the_reply_that_was_cut_off_loses_by_it():
    words = (COUNT, "It has 7 items.", "Thanks.", "You are")
    assert [judged(7, *words, cut_off=place) for place in (0, 1)] == ["wrong", "right"]


def test_nothing_passes_that_would_fail_alone_or_after_a_later_answer_line():
    replies = ["ANSWER: 7", "ANSWER: 8", "7", "It is 8.", "7 or 8", "Done.", "", "<think>ANSWER: 7</think>Hi"]
    rng, task, passed = random.Random(0), Scorable(question=COUNT, answer=7), 0
    for _ in range(200):
        some = rng.choices(replies, k=3)
        if judged(7, COUNT, some[0], "Go on.", some[1], "Thanks.", some[2]) == "right":
            passed += 1
            marked = [reply for reply in some if reply.startswith("ANSWER")]
            assert any(score(reply, task).outcome == "correct" for reply in marked[-1:] or some)
            assert some[-1] not in ("It is 8.", "7 or 8")
    assert passed > 20


def test_the_last_answer_is_found_with_no_key():
    assert last_answer(["ANSWER: 6", "ANSWER: 7", "You're welcome."]) == "7"
    assert last_answer(["Which one?", "It is cancelled.", ""]) == "It is cancelled."
