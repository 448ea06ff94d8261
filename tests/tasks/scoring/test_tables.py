import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codemode_tasks.scoring import score
from codemode_tasks.suites.suite import Task

ROWS = [["Oslo", 3], ["São Paulo", 1234.5]]


def scored(reply, answer=ROWS, columns=("city", "total"), **keys):
    question = "What is the total for each city?"
    task = Task(id="t", kind="k", template="t", question=question, answer=answer, columns=columns, **keys)
    return score(reply, task)


def is_right(*given, **keys):
    return scored(*given, **keys).outcome == "correct"


def markdown(rows, names=("city", "total")):
    lines = [names, ["---"] * len(names), *rows]
    return "\n".join(
        "| " + " | ".join("" if cell is None else str(cell) for cell in line) + " |" for line in lines
    )


@pytest.mark.parametrize("opening", ["ANSWER: ", "ANSWER:\n", "Here are the totals:\n\n", ""])
@pytest.mark.parametrize(
    "rows",
    [
        '[["São Paulo", 1234.5], ["Oslo", 3]]',
        '[["oslo", "3"], ["S\\u00e3o Paulo", "$1,234.50"]]',
        '```json\n[\n  ["Oslo", 3.0],\n  ["São Paulo", 1234.501]\n]\n```',
        '[{"total": 3, "city": "Oslo"}, {"total": 1234.5, "city": "São Paulo"}]',
        '[["city", "total"], ["Oslo", 3], ["São Paulo", 1234.5]]',
        '{"columns": ["city", "total"], "rows": [["Oslo", 3], ["São Paulo", 1234.5]]}',
        "[('Oslo', 3), ('São Paulo', 1234.5)]",
        "{'Oslo': 3, 'São Paulo': 1234.5}",
        "- Oslo: 3\n- São Paulo: 1,234.50",
        markdown(ROWS),
        markdown([[1234.5, "**São Paulo**"], [3, "Oslo"]], ["Sum", "Place"]),
    ],
)
def test_rows_are_right_in_any_order_and_form(opening, rows):
    assert is_right(opening + rows)


@pytest.mark.parametrize("form", [json.dumps, markdown])
@pytest.mark.parametrize(
    "rows",
    [
        [["Oslo", 3]],
        [*ROWS, ["Rome", 0]],
        [*ROWS, ["Oslo", 3]],
        [["Oslo", 3], ["Oslo", 3]],
        [["Oslo", 1234.5], ["São Paulo", 3]],
        [["Oslo", 3], ["São Paulo", 1234.6]],
        [["Oslo", None], ["São Paulo", 1234.5]],
        [["Oslo", "more than 3"], ["São Paulo", 1234.5]],
        [["Oslo"], ["São Paulo"]],
    ],
)
def test_a_row_or_a_cell_that_is_missing_extra_or_other_is_wrong(form, rows):
    result = scored("ANSWER:\n" + form(rows))
    assert (result.outcome, result.form_miss) == ("wrong_answer", None)


@pytest.mark.parametrize(
    "reply",
    [
        f"I couldn't run the query. It might look like this:\n\n{markdown(ROWS)}",
        f"ANSWER: {json.dumps(ROWS)}\nWait, that is wrong.",
        f'ANSWER: {json.dumps(ROWS)} or [["Oslo", 4]]',
    ],
)
def test_rows_that_the_reply_disowns_are_not_right(reply):
    assert not is_right(reply)


@pytest.mark.parametrize("form", [json.dumps, markdown])
def test_ordered_rows_must_keep_their_order(form):
    assert is_right(form(ROWS), ordered=True)
    assert not is_right(form(ROWS[::-1]), ordered=True)


def test_two_columns_of_numbers_are_told_apart_by_name_or_else_by_place():
    answer, columns = [[2020, 5], [2021, 7]], ("year", "total")
    swapped = [[5, 2020], [7, 2021]]
    assert is_right(markdown(swapped, ["Total", "Year"]), answer, columns)
    assert not is_right(markdown(answer, ["Total", "Year"]), answer, columns)
    assert not is_right(json.dumps(swapped), answer, columns)


def test_each_cell_is_judged_as_a_single_answer_is():
    answer = [["2024-03-03", "true", 0.25, {"any_of": ["NYC", "New York"]}, None]]
    assert is_right('[["March 3, 2024", "Yes", "25%", "new york", null]]', answer, ())
    assert not is_right('[["March 3, 2024", "Yes", "25%", "new york", 0]]', answer, ())
    assert is_right('[["Oslo", 4], ["São Paulo", 1234]]', tolerance=1)


@pytest.mark.parametrize("form", [json.dumps, lambda rows: markdown(rows, ["total"])])
def test_rows_of_one_cell_give_a_value_or_a_list(form):
    assert is_right(form([[3]]), 3, ())
    assert is_right(form([[4], [3]]), [3, 4], ())
    assert not is_right(form([[3], [3]]), 3, ())


@pytest.mark.parametrize(
    ("reply", "right"),
    [("NYC", True), ("new york.", True), ("York", False), ("not NYC", False), ("NYC or Boston", False)],
)
def test_any_one_of_the_alternatives_is_right(reply, right):
    assert is_right(f"ANSWER: {reply}", {"any_of": ["NYC", "New York"]}, ()) == right


def test_alternatives_may_be_tables_of_different_widths():
    answer = {"any_of": [[[1, "Oslo", 3]], [["Oslo", 3]]]}
    assert is_right(markdown([["Oslo", 3]]), answer, ("id", "city", "total"))
    assert not is_right(markdown([["Oslo", 4]]), answer, ("id", "city", "total"))


CELLS = st.tuples(st.from_regex(r"[A-Z][a-z]{4,8}( [A-Z][a-z]{3})?", fullmatch=True), st.integers(-999, 9999))


@pytest.mark.slow
@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(CELLS.map(list), min_size=1, max_size=6), st.sampled_from([json.dumps, markdown]))
def test_shuffled_rows_are_right_until_a_cell_changes(rows, form):
    shuffled = [list(row) for row in random.Random(0).sample(rows, len(rows))]
    assert is_right("ANSWER:\n" + form(shuffled), rows)
    shuffled[0][1] += 1
    assert not is_right("ANSWER:\n" + form(shuffled), rows)


@pytest.mark.parametrize(
    "reply",
    [
        f"{json.dumps(ROWS)}\nBern: 5",
        f"{json.dumps(ROWS)}\nBern, 5",
        f"\nBern: 5\n{json.dumps(ROWS)}",
        f"{json.dumps(ROWS)}\n(first 2 of 40 rows)",
        "\n" + markdown(ROWS, ["Bern", 9]),
        '{"Oslo": 9, "São Paulo": 1234.5, "Oslo": 3}',
    ],
)
def test_a_row_counts_wherever_it_stands(reply):
    assert not is_right(f"ANSWER: {reply}")


@pytest.mark.parametrize(
    ("reply", "columns"),
    [
        (f"{json.dumps(ROWS)}\nTotal: 1237.5", ("city", "total")),
        ("\n" + markdown(ROWS[1:], ROWS[0]), ("city", "total")),
        (json.dumps([["column 1", "column 2"], *ROWS]), ("", "")),
        (json.dumps([["total", "city"], *(row[::-1] for row in ROWS)]), ("city", "total")),
        (json.dumps([dict(ROWS)]), ("key", "value")),
    ],
)
def test_a_heading_or_a_total_is_no_row(reply, columns):
    assert is_right(f"ANSWER: {reply}", columns=columns)
