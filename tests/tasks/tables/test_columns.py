import random

import pytest

from codemode_tasks.errors import SuiteError


@pytest.fixture
def column(read):
    def column(cells, separator=",", **settings):
        lines = [f'r{separator}"{cell}"\n' for cell in cells.split("|")]
        table = read(f"name{separator}x\n" + "".join(lines), footer_rows=0, **settings)
        values = [row[1] for row in table.rows]
        assert {type(v).__name__ for v in values if v is not None} == {
            table.columns[1].type.replace("text", "str")
        }
        return values

    return column


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("1||-3|+4", [1, None, -3, 4]),
        ("1|2.50|.5|1e3", [1.0, 2.5, 0.5, 1000.0]),
        ("1.085|1.092", [1.085, 1.092]),
        ("1,234|5.5", [1234.0, 5.5]),
        ("1,234|12,5", [1.234, 12.5]),
        ("1.234|1.234.567", [1234, 1234567]),
        ("1.234,50 €|7 €", [1234.5, 7.0]),
        ("1 234,5|1\u202f000", [1234.5, 1000.0]),
        ("1'234.50|12,34,567.5", [1234.5, 1234567.5]),
        ("\u22125|5-|(5)|-$5|$-5", [-5] * 5),
        ("9007199254740993|1", [9007199254740993, 1]),
        ("1/13/2024|2/3/2024", ["2024-01-13", "2024-02-03"]),
        ("13.01.2024|02.03.24", ["2024-01-13", "2024-03-02"]),
        (
            "5 Jan 2024|March 2nd, 2024|07-Feb-24|2024/1/9",
            ["2024-01-05", "2024-03-02", "2024-02-07", "2024-01-09"],
        ),
        ("1/13/2024 12:05 AM|1/2/2024 1:05:09 pm", ["2024-01-13 00:05:00", "2024-01-02 13:05:09"]),
        ("TRUE|False|", ["true", "false", None]),
    ],
)
def test_a_column_that_reads_one_way(column, cells, values):
    assert column(cells) == values


@pytest.mark.parametrize(
    "cells",
    [
        "02134|10001",
        "02134|SW1A 1AA|10001",
        "123456789012345678901234|1",
        "9999999999999999999|1",
        "+4915112345678|+15551234567",
        "Heat|1917|Alien",
        "12E3|1001|45E1",
        "1|12E345",
        "20-11-45|30-12-67",
        "20-11-25|30-12-19|40-47-84",
        "20-11-99|30-12-87",
        "20.11.45|30.12.17",
        "15/03/48|20/11/85",
        "1001-2-3|1002-11-4",
        "NA|DE",
        "1.2.10|1.3.11",
        "10.0.0.1|192.168.1.1",
        "2024-01-05T10:00:00Z|2024-01-06T11:00:00Z",
    ],
)
def test_codes_and_texts_stay_as_written(column, cells):
    assert column(cells) == cells.split("|")


@pytest.mark.parametrize(
    ("cells", "hint", "settings", "values"),
    [
        ("950|1,234", 'decimal: "."', {"decimal": "."}, [950, 1234]),
        ("950|1.234", 'decimal: ","', {"decimal": ","}, [950, 1234]),
        ("1.200|15.000", 'decimal: ","', {"decimal": ","}, [1200, 15000]),
        ("01/01/2024|01/02/2024", "date_order: dmy", {"date_order": "dmy"}, ["2024-01-01", "2024-02-01"]),
        ("01/01/2024|01/02/2024", "date_order: mdy", {"date_order": "mdy"}, ["2024-01-01", "2024-01-02"]),
        ("1|n/a|n/a|-", 'missing: [n/a, "-"]', {"missing": ["N/A", "-"]}, [1, None, None, None]),
        ("2024-01-05|NULL", "missing: [NULL]", {"missing": None}, ["2024-01-05", None]),
        ("1|12b|3", "types: {x: text}", {"types": {"X": "text"}}, ["1", "12b", "3"]),
        ("1|12%", "types: {x: number}", {"types": {"x": "number"}}, [1, 12]),
        ("$1|€2", "types: {x: number}", {"types": {"x": "number"}}, [1, 2]),
        ("1,5|2.5", "types: {x: text}", {"types": {"x": "text"}}, ["1,5", "2.5"]),
        ("0.5|12E345", 'missing: ["12E345"]', {"missing": "12E345"}, [0.5, None]),
        ("0.5|9007199254740993", "types: {x: text}", {"types": {"x": "text"}}, ["0.5", "9007199254740993"]),
    ],
)
def test_a_column_that_reads_two_ways_is_refused_until_settled(column, cells, hint, settings, values):
    with pytest.raises(SuiteError, match=r"^t.csv line [23], column 'x': ") as refusal:
        column(cells)
    assert f"`{hint}`" in str(refusal.value)
    assert column(cells, **settings) == values


@pytest.mark.parametrize(
    ("name", "cells", "settings", "values"),
    [
        ("shipped", "13/01/24|02/03/24", {}, ["2024-01-13", "2024-03-02"]),
        ("order_date", "31-12-99|02-03-98", {}, ["1999-12-31", "1998-03-02"]),
        ("shipped", "13-01-24|02-03-24", {"date_order": "dmy"}, ["2024-01-13", "2024-03-02"]),
        ("matures", "13/01/45|02/03/30", {"date_order": "dmy"}, ["2045-01-13", "2030-03-02"]),
        ("date of birth", "13/01/45|02/03/80", {"date_order": "dmy"}, ["13/01/45", "02/03/80"]),
        ("sortCode", "20-11-25|30-12-19", {"date_order": "dmy"}, ["20-11-25", "30-12-19"]),
        ("version", "20.11.25|21.04.10", {}, ["20.11.25", "21.04.10"]),
        ("version", "1.9|1.10", {}, ["1.9", "1.10"]),
        ("price", "1.9|1.10", {}, [1.9, 1.1]),
        ("phone", "555 123 456|555 987 654", {}, ["555 123 456", "555 987 654"]),
        ("dial code", "+44|+1", {}, ["+44", "+1"]),
        ("count", "1e3|2e5", {"types": {"count": "number"}}, [1000, 200000]),
    ],
)
def test_the_name_and_the_settings_tell_a_code_from_what_it_resembles(read, name, cells, settings, values):
    table = read("\n".join([name, *cells.split("|")]), **settings)
    assert [value for (value,) in table.rows] == values


def test_a_date_order_for_one_column_leaves_the_codes_of_another(read):
    table = read("paid,branch\n01/02/2024,20-11-45\n03/04/2024,30-12-19\n", date_order="dmy")
    assert table.rows == [("2024-02-01", "20-11-45"), ("2024-04-03", "30-12-19")]


def test_a_dot_before_three_digits_is_doubted_beside_semicolons(column):
    with pytest.raises(SuiteError, match=r"could be 1\.085 or 1085"):
        column("1.085|1.092", separator=";")


def test_a_setting_that_contradicts_the_file_is_refused(column):
    with pytest.raises(SuiteError, match="doesn't fit `decimal"):
        column("1.5", decimal=",")
    with pytest.raises(SuiteError, match="doesn't fit `date_order: mdy`"):
        column("13/01/2024", date_order="mdy")


def test_a_date_saved_as_its_day_count_is_refused(read):
    with pytest.raises(SuiteError, match="lost its format"):
        read("id,Order Date\n1,45296\n")
    assert read("id,update\n1,45296\n").rows == [(1, 45296)]


@pytest.mark.parametrize(
    ("thousands", "decimal"), [(",", "."), (".", ","), (" ", ","), ("'", "."), ("", ",")]
)
def test_formatted_numbers_are_read_rightly_or_refused(column, thousands, decimal):
    chance = random.Random(thousands + decimal)
    marks = str.maketrans({",": thousands, ".": decimal})
    for _ in range(20):
        places = chance.randrange(4)
        numbers = [round(chance.uniform(-1, 1) * 10 ** chance.randrange(8), places) for _ in range(3)]
        cells = "|".join(f"{number:,.{places}f}".translate(marks) for number in numbers)
        try:
            assert column(cells, separator=";") == numbers
        except SuiteError as refusal:
            assert "`decimal: " in str(refusal)
            assert column(cells, separator=";", decimal=decimal) == numbers


def test_a_column_named_day_may_be_a_spreadsheet_s_dates(read):
    with pytest.raises(SuiteError, match="date that has lost its format"):
        read("id,Day\n1,45748\n2,45749\n")
    assert read("day,visits_per_day\n1,45748\n2,45749\n").rows == [(1, 45748), (2, 45749)]
