"""A failing line's error says what its values are."""

import pytest

HANDLE = "a dict with the keys 'table', 'row_count'"
PAGE = "a dict with the keys 'rows', 'rows_left'"
ROW = "a dict with the keys 'id', 'city'"
ROWS = f"a list of length 2, whose first item is {ROW}"
SETUP = "found = filter_rows()\npage = read_rows()\nrows = page['rows']\nnone = []"


async def filter_rows():
    return {"table": "t_abcd", "row_count": 2}


async def read_rows():
    return {"rows": [{"id": 1, "city": "Oslo"}, {"id": 2, "city": "Lima"}], "rows_left": 0}


@pytest.fixture(params=["restricted", "monty", pytest.param("docker", marks=pytest.mark.live)])
def after_setup(request, bench):
    def run(*codes):
        tools = {"filter_rows": filter_rows, "read_rows": read_rows}
        return bench.blocks(request.param, SETUP, *codes, bindings=tools)[1:]

    return run


HINTS = [
    ("found['amount']", "KeyError", f"`found` is {HANDLE}."),
    ("found[0]", "KeyError", f"`found` is {HANDLE}."),
    ("key = 'amount'\nfound[key]", "KeyError", f"`found` is {HANDLE}."),
    ("print(f\"{found['amount']}\")", "KeyError", f"`found` is {HANDLE}."),
    ("filter_rows()['amount']", "KeyError", f"`filter_rows(...)` is {HANDLE}."),
    ("read_rows()['rows'][-1]['name']", "KeyError", f"`read_rows(...)['rows'][-1]` is {ROW}."),
    ("x = [\n  found['table'],\n  page['table'],\n]", "KeyError", f"`page` is {PAGE}."),
    ("for row in rows:\n    row['name']", "KeyError", f"`row` is {ROW}."),
    ("r = found\nsum(r['name'] for r in page['rows'])", "KeyError", f"`page['rows']` is {ROWS}."),
    ("max(rows, key=lambda r: r['name'])", "KeyError", f"`rows` is {ROWS}."),
    ("def f(row):\n    return row['name']\nf(rows[0])", "KeyError", f" is {ROW}."),
    ("found.amount", "AttributeError", f"`found` is {HANDLE}."),
    ("rows['city']", "TypeError", f"`rows` is {ROWS}."),
    ("found + 1", "TypeError", f"`found` is {HANDLE}."),
    ("[r['id'] for r in page]", "TypeError", f"`page` is {PAGE}."),
    ("found['table']['id']", "TypeError", "`found['table']` is of type str."),
    ("page['rows'][5]", "IndexError", f"`page['rows']` is {ROWS}."),
    ("none[0]", "IndexError", "`none` is a list of length 0."),
    ("big = dict.fromkeys(range(99))\nbig[-1]", "KeyError", "39 and 59 more."),
]


def test_an_error_says_what_the_value_is_and_gives_none_of_its_contents(after_setup):
    for (code, kind, hint), result in zip(HINTS, after_setup(*(case[0] for case in HINTS)), strict=True):
        cause = result.error.splitlines()[-1]
        assert cause.startswith(f"{kind}: ") and cause.endswith(hint), code
        assert "Oslo" not in cause and "t_abcd" not in cause


def test_a_hint_changes_neither_variables_nor_caught_errors(after_setup):
    caught = "try:\n    found['x']\nexcept KeyError:\n    print(hint, type(found) is dict)"
    _, failed, later, named = after_setup("hint = 5", "print('before')\nfound['x']", caught, "\n1 / 0")
    assert (failed.output, later.output) == ("before\n", "5 True\n")
    assert named.error == "Line 2: 1 / 0\nZeroDivisionError: division by zero"


def test_an_error_survives_a_hint_that_cannot_be_made(after_setup):
    (result,) = after_setup("isinstance = len = 1\nfound['x']")
    assert result.status == "error" and "KeyError" in result.error and not result.variables_lost


def test_one_of_two_calls_is_not_described_by_the_other_s_result(after_setup):
    (result,) = after_setup("read_rows()['rows'], read_rows()['x']")
    assert "dict" not in result.error
