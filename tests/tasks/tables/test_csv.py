import csv
import io
import random

import pytest

from codemode_tasks.errors import SuiteError
from codemode_tasks.tables import table as grid
from codemode_tasks.tables.database import Database
from codemode_tasks.tables.table import TableFile

CLEAN = "id,city,amount\n1,Köln,1241.5\n2,New York,-7.25\n3,Oslo,30\n"
ROWS = [(1, "Köln", 1241.5), (2, "New York", -7.25), (3, "Oslo", 30.0)]

SAME = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "bare cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces around quotes": CLEAN.replace(",New York,", ', "New York" ,'),
    "upper-case header": CLEAN.replace("id,city,amount", "ID,City,AMOUNT"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace("amount,", "amount"),
    "empty first column": "," + CLEAN.replace("\n", "\n,"),
    "repeated header": CLEAN.replace("\n3", "\nid,city,amount\n3"),
    "no-break space and a combining mark": CLEAN.replace(" ", "\xa0").replace("ö", "o\u0308"),
    "accounting": 'id,city,amount\n1,Köln,"$1,241.50"\n2,New York,($7.25)\n3,Oslo,$30.00\n',
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, form):
    table = read(SAME[form])
    assert [(c.name.lower(), c.type) for c in table.columns] == [
        *(("id", "int"), ("city", "text"), ("amount", "float"))
    ]
    assert table.rows == ROWS


SETTLED = {
    "title": ("Sales\n\n" + CLEAN, "line 1: 'Sales' looks like a title", {"header_row": 3}),
    "padded title": ("Sales,2024,\n" + CLEAN, "line 1: 'Sales' looks like a title", {"header_row": 2}),
    "total": (CLEAN + "Total,,1264.25\n", "line 5 looks like a total", {"footer_rows": 1}),
    "bare total": (CLEAN + ",,1264.25\n", "line 5 looks like a total", {"footer_rows": 1}),
    "total in Finnish": (CLEAN + "4,Yhteensä,1264.25\n", "line 5 looks like a total", {"footer_rows": 1}),
    "two totals": (CLEAN + ",Sum,1264.25\n,Average,421\n", "line 5 looks like a total", {"footer_rows": 2}),
    "note": (CLEAN + "\nSource: till,,\n", "line 6 looks like a total or a note", {"footer_rows": 1}),
    "short note": (CLEAN + "3 rows\n", "line 5 has 1 of the header's 3 cells", {"footer_rows": 1}),
    "cp1252": (CLEAN.encode("cp1252"), "isn't utf-8 text", {"encoding": "cp1252"}),
    "utf-16": (CLEAN.encode("utf-16"), "isn't utf-8 text", {"encoding": "utf-16"}),
}


@pytest.mark.parametrize("form", SETTLED)
def test_an_ambiguous_file_is_refused_with_the_setting_that_settles_it(read, form):
    content, message, settings = SETTLED[form]
    with pytest.raises(SuiteError, match=f"^t.csv {message}") as refusal:
        read(content)
    [(setting, value)] = settings.items()
    assert f"`{setting}: {value}`" in str(refusal.value) or f"`{setting}`" in str(refusal.value)
    assert read(content, **settings).rows == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("1,Oslo,2.5\n2,Rome,3\n", "line 1: '1' looks like data"),
        ("a,b,A\n1,2,3\n", "two columns are named 'A'"),
        ("a,b\n1,x\n2,Paris, TX\n3,y\n", "line 3: cell 3, 'TX', is under no column name"),
        ("a,b,c\n1,x,\n2,Paris, TX,\n", "line 3 has more cells than line 2"),
        ('a,b\n1,"x\n2,y\n', "line 2 has a stray or unclosed quote"),
        ('a,b\n1,"two\nlines"\n2\n', "line 4 has 1 of"),
        ("amount\n12,5\n7,25\n", "set `separator`"),
        ("area,n\nA,1\nB,2\nEast total,3\nC,5\nD,9\nE,1\n", "line 4 looks like a total"),
    ],
)
def test_a_broken_file_is_refused_at_its_place(read, content, message):
    with pytest.raises(SuiteError, match=message):
        read(content)


def test_subtotals_are_still_found_once_the_footer_is_gone(read):
    with pytest.raises(SuiteError, match="line 4 looks like a total"):
        read("area,n\nA,1\nB,2\nSubtotal,3\nC,5\nTotal,8\n", footer_rows=1)


def test_rows_that_only_resemble_totals_are_data(read):
    assert len(read("firm,n\nShell,1\nTotal,7\nTotal Recall,2\nBP,10\n").rows) == 4
    assert read("firm,n\nShell,1\nTotal,7\n", footer_rows=0).rows == [("Shell", 1), ("Total", 7)]


def test_other_shapes_of_table(read):
    assert read(",name\n0,a\n1,b\n").names == ["row_index", "name"]
    assert read("land,2023,2024\nNO,1,2\n").names == ["land", "2023", "2024"]
    assert read("name\nAnn\nLi, Bo\nCy\nDi\n").rows == [("Ann",), ("Li, Bo",), ("Cy",), ("Di",)]
    assert read("a,b\n").rows == []
    assert read("a:b\n1:2\n", separator=":").rows == [(1, 2)]


@pytest.mark.parametrize("separator", ",;\t|")
def test_any_text_that_a_csv_writer_wrote_comes_back(read, separator):
    chance = random.Random(separator)
    for _ in range(25):
        texts = ["".join(chance.choices("ab ,;\t|\"'\n", k=chance.randrange(8))) for _ in range(24)]
        rows = [(f"x{a}x", f"y{b}y") for a, b in zip(texts[::2], texts[1::2], strict=True)]
        written = io.StringIO()
        csv.writer(written, delimiter=separator).writerows([("left", "right"), *rows])
        assert read(written.getvalue()).rows == rows


def test_a_key_that_lost_its_type_in_one_file_is_refused(tmp_path):
    (tmp_path / "places.csv").write_text("zip,city\n02134,Boston\n94105,SF\n")
    (tmp_path / "orders.csv").write_text("id,zip\n1,94105\n")
    files = {"places": TableFile(path="places.csv"), "orders": TableFile(path="orders.csv")}
    with pytest.raises(SuiteError, match="zip: text"):
        Database.from_files(files, tmp_path)
    files["orders"] = TableFile(path="orders.csv", types={"zip": "text"})
    assert Database.from_files(files, tmp_path).table("orders").rows == [(1, "94105")]


def test_limits_and_misplaced_settings(read, monkeypatch):
    with pytest.raises(SuiteError, match="`sheet` has no meaning"):
        read(CLEAN, sheet="A")
    with pytest.raises(SuiteError, match="Did you mean 'city'"):
        read(CLEAN, types={"cty": "text"})
    with pytest.raises(SuiteError, match="no known format"):
        read(CLEAN, name="t.xls")
    monkeypatch.setattr(grid, "MAX_ROWS", 2)
    with pytest.raises(SuiteError, match="past the limit of 2 rows"):
        read(CLEAN)
