import zipfile
from datetime import date, datetime, time, timedelta

import duckdb
import jsonschema
import openpyxl
import pytest
import xlsxwriter

from codemode_tasks.errors import SuiteError
from codemode_tasks.tables.table import TableFile

OBJECTS = [
    '{"id": 1, "zip": "02134", "price": "9.50", "paid": true, "to": {"city": "Oslo"}, "tags": ["a"]}',
    '{"ID": 2, "zip": "10001", "price": NaN, "paid": false, "late": 1.5}',
]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.json", f"[{','.join(OBJECTS)}]"),
        ("t.json", f'\ufeff{{"count": 2, "data": [{",".join(OBJECTS)}]}}'),
        ("t.jsonl", "\r\n\r\n".join(OBJECTS)),
    ],
    ids=["list", "wrapped", "lines"],
)
def test_json(read, name, content):
    table = read(content, name)
    assert table.names == ["id", "zip", "price", "paid", "to_city", "tags", "late"]
    assert table.rows == [
        (1, "02134", 9.5, "true", "Oslo", '["a"]', None),
        (2, "10001", None, "false", None, None, 1.5),
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.json", '[{"a": 1}, {"a": "n/a"}]', "record 2, column 'a'"),
        ("t.json", '[{"a": 1, "a": 2}]', "'a' is in one object twice"),
        ("t.json", '[{"a_b": 1, "a": {"b": 2}}]', "two keys make the column 'a_b'"),
        ("t.json", '{"x": [{"a": 1}], "y": [{"a": 2}]}', "several lists: x, y"),
        ("t.json", '{"a": 1}\n{"a": 2}', "name it .jsonl"),
        ("t.json", "[1, 2]", "no list of objects"),
        ("t.json", "[]", "has no rows"),
        pytest.param("t.json", "[" * 100_000, "nested too deeply", id="deep"),
        ("t.jsonl", '{"a": 1}\n\n{"a": ', "line 3 isn't valid JSON"),
        ("t.jsonl", '{"a": 1}\n{"a": 1e999}', "line 2, column 'a': 'inf' is no finite number"),
        ("t.jsonl", r'{"a": "\ud83d"}', "line 1, column 'a': .* is broken Unicode"),
        ("t.parquet", "a,b\n", "can't be read as Parquet"),
        ("t.xlsx", "a,b\n", "can't be read as a workbook"),
    ],
)
def test_a_faulty_file_is_refused(read, name, content, message):
    with pytest.raises(SuiteError, match=message):
        read(content, name)


def test_parquet(read, tmp_path):
    select = """
        SELECT 9007199254740993 AS id, '02134' AS zip, 0.1::FLOAT AS small, 'nan'::DOUBLE AS gap,
            19.90::DECIMAL(9, 2) AS price, DATE '2024-01-05' AS day, TIMESTAMP '2024-01-05' AS midnight,
            TIMESTAMPTZ '2024-01-05 10:00:00+02' AS moment, true AS paid, [1, 2] AS parts
    """
    duckdb.sql(select).write_parquet(str(tmp_path / "a[1].parquet"))
    duckdb.sql("SELECT 1 AS other").write_parquet(str(tmp_path / "a1.parquet"))
    [row] = read(name="a[1].parquet").rows
    assert row[:5] == (9007199254740993, "02134", 0.1, None, 19.9)
    assert row[5:] == ("2024-01-05", "2024-01-05", "2024-01-05 08:00:00", "true", "[1,2]")


@pytest.fixture
def workbook():
    book = openpyxl.Workbook()
    book.active.append(["zip", "day", "at", "amount"])
    book.active.append([2134, date(2024, 1, 5), datetime(2024, 1, 5), 7])
    book.active.append([10001, date(2024, 2, 1), datetime(2024, 2, 1, 9, 30), " 2.5"])
    for cell in book.active["A"]:
        cell.number_format = "00000"
    return book


SHEET_ROWS = [
    ("02134", "2024-01-05", "2024-01-05 00:00:00", 7.0),
    ("10001", "2024-02-01", "2024-02-01 09:30:00", 2.5),
]


def test_a_sheet_reads_as_it_is_shown(read, workbook, tmp_path):
    workbook.create_sheet("Empty", 0)
    workbook.save(tmp_path / "t.xlsx")
    assert read(name="t.xlsx").rows == SHEET_ROWS


def test_one_of_several_sheets_must_be_named(read, workbook, tmp_path):
    workbook.create_sheet("Notes", 0).append(["Read me"])
    workbook.save(tmp_path / "t.xlsx")
    with pytest.raises(SuiteError, match="several sheets: Notes, Sheet"):
        read(name="t.xlsx")
    assert read(name="t.xlsx", sheet="sheet").rows == SHEET_ROWS


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda sheet: sheet.merge_cells("A2:A3"), "cells A2:A3 are merged"),
        (lambda sheet: sheet.cell(2, 4, "=1+1"), "cell D2 has a formula with no saved result"),
        (lambda sheet: sheet.cell(2, 4, "#DIV/0!"), "row 2, column 'amount'"),
        (lambda sheet: sheet.cell(3, 4, "1.200"), "could be 1.2 or 1200"),
        (lambda sheet: sheet.append([1, 45296, datetime(2024, 3, 1), 1]), "row 4, column 'day'"),
        (lambda sheet: sheet.append(["Total", None, None, 9.5]), "row 4 looks like a total"),
    ],
)
def test_a_sheet_that_would_be_misread_is_refused(read, workbook, tmp_path, change, message):
    change(workbook.active)
    workbook.save(tmp_path / "t.xlsx")
    with pytest.raises(SuiteError, match=f"^t.xlsx, sheet Sheet, .*{message}"):
        read(name="t.xlsx")


def write_formulas(path, results, **options):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["n", "twice"])
        for row, result in enumerate(results, start=1):
            sheet.write(row, 0, row - 1)
            sheet.write_formula(row, 1, f"=A{row + 1}*2", book.add_format(options), *result)


@pytest.mark.parametrize(
    ("result", "options"),
    [((), {}), (("",), {}), ((), {"num_format": "yyyy-mm-dd"}), ((), {"num_format": "[h]:mm"})],
)
def test_a_placeholder_for_the_result_of_a_formula_is_refused(read, tmp_path, result, options):
    write_formulas(tmp_path / "t.xlsx", [result] * 2, **options)
    with pytest.raises(SuiteError, match="cell B2 has a formula with no saved result"):
        read(name="t.xlsx")


def test_results_that_were_calculated_are_read_even_if_zero(read, tmp_path):
    write_formulas(tmp_path / "given.xlsx", [(0,), (2,)])
    assert read(name="given.xlsx").rows == [(0, 0), (1, 2)]
    write_formulas(tmp_path / "raw.xlsx", [()])
    with zipfile.ZipFile(tmp_path / "raw.xlsx") as raw, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as saved:
        for name in raw.namelist():
            saved.writestr(name, raw.read(name).replace(b' fullCalcOnLoad="1"', b""))
    assert read(name="t.xlsx").rows == [(0, 0)]


@pytest.mark.parametrize("pattern", ["[h]:mm:ss", "[hh]:mm", "h:mm"])
def test_durations_keep_their_hours_and_sort_by_length(read, tmp_path, pattern):
    book = openpyxl.Workbook()
    for row in [["job", "took"], ["a", timedelta(hours=30)], ["b", timedelta(hours=9)], ["c", time(0, 45)]]:
        book.active.append(row)
    for cell in book.active["B"][:3]:
        cell.number_format = pattern
    book.save(tmp_path / "t.xlsx")
    assert [took for _, took in read(name="t.xlsx").rows] == ["30:00:00", "09:00:00", "00:45:00"]


PEOPLE = [["name", "city"], ["Ann", "Oslo"], ["Bo", "Rome"]]
SALES = [["Item", "Shop", "Sold"], ["Pen", "East", 3], ["Ink", "West", 4]]


@pytest.fixture(params=["t.csv", "t.xlsx"])
def read_rows(request, read, tmp_path):
    def read_rows(rows, **settings):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(tmp_path / "t.xlsx")
        padded = [[*row, *[""] * (len(rows[0]) - len(row))] for row in rows]
        (tmp_path / "t.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in padded))
        return read(name=request.param, **settings)

    return read_rows


@pytest.mark.parametrize(
    ("first", "rest"),
    [
        (PEOPLE, [[], ["product", "colour"], ["Pen", "Red"]]),
        (PEOPLE, [[], [], ["Product", "Colour"], ["Pen", "Red"]]),
        (PEOPLE, [[], ["Product", "Price"], ["Pen", 3]]),
        (SALES, [[], ["Shop", "Manager"], ["East", "Ann"]]),
        (SALES, [[], ["Budget"], SALES[0], ["Pen", "East", 9]]),
        (SALES, [[], ["Item", "Shop", 2024], ["Pen", "East", 9]]),
        (SALES, [[], ["Region", "Town", "Staff"], ["North", "Oslo", 9]]),
    ],
)
def test_a_second_table_below_blank_rows_is_refused(read_rows, first, rest):
    count = len(list(filter(None, rest)))
    with pytest.raises(SuiteError, match=f"(?s)start of a second table.*`footer_rows: {count}`"):
        read_rows(first + rest)
    assert read_rows(first + rest, footer_rows=count).rows == list(map(tuple, first[1:]))


def test_a_second_table_at_the_side_is_refused(read_rows):
    with pytest.raises(SuiteError, match="two tables side by side"):
        read_rows([["a", "b", "", "c", "d"], ["x", 1, "", "y", 2], ["z", 5, "", "", ""]])


def test_blank_rows_inside_one_table_change_nothing(read_rows):
    table = read_rows([*SALES, [], ["Cap", "North", ""], ["Nib", "East", 1], [], [], SALES[0], SALES[1]])
    assert len(table.rows) == 5


def test_a_blank_row_among_nothing_but_words_is_asked_about_unless_a_value_recurs(read_rows):
    rows = [*PEOPLE, [], ["Cy", "Bonn"], ["Di", "Graz"]]
    with pytest.raises(SuiteError, match="5 may be the start of a second table"):
        read_rows(rows)
    assert len(read_rows(rows, footer_rows=0).rows) == 4
    assert len(read_rows([*PEOPLE, [], ["Cy", "Oslo"], ["Di", "Graz"]]).rows) == 4


def test_the_schema_and_the_model_both_take_a_bare_path():
    schema = jsonschema.Draft202012Validator(TableFile.model_json_schema())
    assert TableFile.model_validate("a.csv") == TableFile(path="a.csv")
    assert schema.is_valid("a.csv") and schema.is_valid({"path": "a.csv", "missing": ["n/a"]})
    assert not schema.is_valid({"path": "a.csv", "skip": 1})
    with pytest.raises(ValueError, match="Did you mean 'header_row'"):
        TableFile.model_validate({"path": "a.csv", "header": 2})
