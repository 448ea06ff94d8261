"""The table tools against SQLite, which is where the answers come from."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codemode_tasks.errors import ToolError
from codemode_tasks.tables import relational
from codemode_tasks.tables.database import Database
from codemode_tasks.tables.table import Column, Table
from codemode_tasks.tables.tools import TableTools

COLUMNS = (Column("k", "int"), Column("s", "text"))
ROWS = st.lists(
    st.tuples(st.none() | st.integers(-2, 3), st.none() | st.sampled_from(["a", "B", "é"])), max_size=8
)


def tools_on(**tables):
    database = Database.from_tables({name: Table(COLUMNS, rows) for name, rows in tables.items()})
    return TableTools(database, (), "seed"), database


@settings(derandomize=True, deadline=None, max_examples=40)
@given(a=ROWS, b=ROWS, op=st.sampled_from(["=", "!=", "<", "<=", ">", ">="]))
def test_the_tools_agree_with_sql(a, b, op):
    tools, database = tools_on(a=a, b=b)
    same = {
        f"SELECT * FROM a WHERE k {op} 1": tools.filter_rows("A", "K", op, "1"),
        f"SELECT * FROM a WHERE s {op} 'a'": tools.filter_rows("a", "s", op, "a"),
        "SELECT * FROM a WHERE s IS NULL": tools.filter_rows("a", "s", "=", None),
        "SELECT * FROM a WHERE s LIKE 'b%'": tools.filter_rows("a", "s", "starts_with", "b"),
        "SELECT k, a.s, b.s FROM a JOIN b USING (k)": tools.join_tables("a", "b", "k"),
        "SELECT * FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE b.k = a.k)": (
            tools.join_tables("a", "b", "k", keep="unmatched")
        ),
        **{
            f"SELECT s, {aggregate}(k) FROM a GROUP BY s": tools.group_rows("a", "s", aggregate, "k")
            for aggregate in ("count", "sum", "min", "max")
        },
    }
    for sql, made in same.items():
        rows = [tuple(row.values()) for row in tools.read_rows(made["table"], limit=99)["rows"]]
        assert sorted(rows, key=repr) == sorted(database.query(sql).rows, key=repr), sql
    totals = database.query("SELECT coalesce(sum(k), 0), count(DISTINCT s) FROM a").rows[0]
    assert (tools.sum_column("a", "k"), tools.count_rows("a", "s")) == totals


def test_a_page_says_how_much_is_left_and_missing_cells_sort_last():
    tools, _ = tools_on(a=[(None, "x"), (1, "y"), (3, "z")])
    ranked = tools.sort_rows("a", "k", descending=True)["table"]
    assert tools.read_rows(ranked, ["s"], limit=1, offset=1) == {"rows": [{"s": "y"}], "rows_left": 1}


def test_a_handle_belongs_to_one_episode():
    tools, database = tools_on(a=[(1, "x")])
    with pytest.raises(ToolError, match="No table"):
        TableTools(database, (), "seed").count_rows(tools.sort_rows("a", "k")["table"])


def test_a_join_past_the_limit_is_refused_before_it_is_built():
    table = Table(COLUMNS, [(1, "x")] * 20_000)
    with pytest.raises(ToolError, match="400000000 rows"):
        relational.joined(table, table, "k", "k")


def test_a_long_list_of_columns_offers_the_nearest_few():
    wide = Table(tuple(Column(name, "int") for name in ["revenue", *(f"c{n}" for n in range(99))]), [])
    with pytest.raises(ToolError, match=r"Nearest of 100: revenue(, \w+){4}\.$"):
        relational.total(wide, "revenu")


def test_arithmetic_drops_noise_and_explains_a_division_by_zero():
    tools, _ = tools_on(a=[])
    assert tools.calculate(0.1, "+", 0.2) == 0.3
    with pytest.raises(ToolError, match="divide by 0"):
        tools.calculate(1, "/", 0)
