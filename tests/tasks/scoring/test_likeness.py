import pytest

from codemode_tasks.scoring import gives_up, same_answer

QUESTION = "What is it?"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("1,234.50", "1234.5"),
        ("$1,234.50", "1234.5"),
        ("**12**", "12."),
        ("twelve", "12"),
        ("2 million", "2,000,000"),
        ("Ada Okafor", "ada  okafor."),
        ("2024-03-05", "March 5, 2024"),
        ("Oslo, Rome", '["Oslo", "Rome"]'),
        ("[1, 2.0]", "1, 2"),
    ],
)
def test_two_spellings_of_one_answer_agree(one, other):
    assert same_answer(f"Some working.\nANSWER: {one}", f"ANSWER: {other}", QUESTION)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("100.001", "100.004"),
        ("$5", "€5"),
        ("5%", "5"),
        ("5 kg", "5 lb"),
        ("-5", "5"),
        ("- 5", "5"),
        ("(5)", "5"),
        (".5", "5"),
        (".5 kg", "5 kg"),
        ("007", "7"),
        ("Oslo, Rome", "Rome, Oslo"),
        ("Oslo", "Oslo, Rome"),
        ("2024-03-05", "2024-05-03"),
        ("yes", "no"),
        ("12345678901234567890", "12345678901234567891"),
    ],
)
def test_answers_that_a_key_could_tell_apart_differ(one, other):
    assert not same_answer(f"ANSWER: {one}", f"ANSWER: {other}", QUESTION)
    assert not same_answer(f"ANSWER: {other}", f"ANSWER: {one}", QUESTION)


def test_a_filler_after_a_failure_is_not_the_same_as_an_answer():
    failed = "I couldn't get the data.\nANSWER: 0"
    assert gives_up(failed, QUESTION) and not gives_up("ANSWER: 0", QUESTION)
    assert not same_answer(failed, "ANSWER: 0", QUESTION)


def test_an_offer_of_more_help_is_no_giving_up():
    assert not gives_up("ANSWER: 7\n\nIs there anything else I can help with?", "How many?")
