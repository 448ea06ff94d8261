import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from codemode_tasks.errors import SuiteError
from codemode_tasks.tables import sqlite
from codemode_tasks.tables.database import Database
from codemode_tasks.tables.table import Column, Table

SHOP = """
    CREATE TABLE orders (id INTEGER PRIMARY KEY, status TEXT, amount NUMERIC, placed DATETIME);
    INSERT INTO orders VALUES (1, 'paid', 5, '2023-05-01'), (2, 'open', 2.5, '2024-05-01');
    CREATE VIEW paid AS SELECT id, amount FROM orders WHERE status = 'paid';
"""


@pytest.fixture
def saved(tmp_path):
    def saved(script, name="shop.sqlite"):
        with closing(sqlite3.connect(tmp_path / name)) as connection:
            connection.executescript(script)
        return tmp_path / name

    return saved


@pytest.fixture
def shop(saved):
    with closing(Database.open(saved(SHOP))) as database:
        yield database


def test_tables_and_views(shop):
    assert shop.names == ["orders", "paid"]
    assert [column.type for column in shop.columns("orders")] == ["int", "text", "float", "text"]
    assert shop.table("paid").rows == [(1, 5)]
    with pytest.raises(SuiteError, match="Did you mean 'orders'"):
        shop.table("order")


def test_a_table_loads_once_for_all_threads(shop):
    with ThreadPoolExecutor(4) as pool:
        assert len({id(table) for table in pool.map(shop.table, ["orders"] * 8)}) == 1


@pytest.mark.parametrize(
    ("query", "value"),
    [
        ("SELECT sum(amount) FROM ORDERS WHERE status = :status;", 5.0),
        ('SELECT "Amount" / 2 FROM main."orders" WHERE id = 1 -- it\'s "half"', 2.5),
        ("SELECT count(*) FROM orders WHERE placed >= '2024'", 1),
        ("""SELECT 'a "b"' FROM paid JOIN orders USING (id)""", 'a "b"'),
        ("SELECT sum(value) FROM json_each('[1, 2]')", 3),
    ],
)
def test_a_query(shop, query, value):
    assert shop.query(query, {"status": "paid"}).rows == [(value,)]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ('SELECT sum("amuont") FROM orders', "Did you mean 'amount'"),
        ('SELECT count(*) FROM orders WHERE status = "paid"', "use single quotes"),
        ("SELECT * FROM ordres", "Did you mean 'orders'"),
        ("SELECT TOP 1 id FROM orders", "SQLite's dialect"),
        ("SELECT :nothing", "nothing"),
        ("SELECT count(*) FROM orders WHERE status = 02134", "write '02134' in quotes"),
        ("SELECT 1e999", "infinite"),
        ("SELECT x'00'", "BLOB"),
        ("SELECT zeroblob(20000000)", "too big"),
        ("DELETE FROM orders", "one SELECT"),
        ("SELECT 1; SELECT 2", "one SELECT"),
        ("ATTACH ':memory:' AS other", "one SELECT"),
        ("PRAGMA writable_schema = 1", "one SELECT"),
        ("VACUUM", "one SELECT"),
        ("-- nothing", "one SELECT"),
    ],
)
def test_a_faulty_query_is_refused_and_changes_nothing(shop, query, message):
    with pytest.raises(SuiteError, match=message):
        shop.query(query)
    assert shop.query("SELECT count(*) FROM orders").rows == [(2,)]


def test_a_query_is_bounded_in_time_and_size(shop, monkeypatch):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"
    monkeypatch.setattr(sqlite, "MAX_RESULT_CELLS", 100)
    with pytest.raises(SuiteError, match="returns over 100 values"):
        shop.query(endless.format("i"))
    monkeypatch.setattr(sqlite, "MAX_SECONDS", 0.01)
    with pytest.raises(SuiteError, match="ran for over"):
        shop.query(endless.format("count(*)"))


def test_numbers_stored_as_text_are_numbers_to_sql_and_tools_alike(saved):
    rows = "('9', '02134', '75001'), ('100.5', '10001', '75002'), ('', '', 'W1 2AB')"
    database = Database.open(
        saved(f"CREATE TABLE t (n TEXT, zip TEXT, post TEXT); INSERT INTO t VALUES {rows}")
    )
    assert database.table("t").rows == [
        (9.0, "02134", "75001"),
        (100.5, "10001", "75002"),
        (None, "", "W1 2AB"),
    ]
    assert database.query("SELECT max(n), count(n) FROM t").rows == [(100.5, 2)]


@pytest.mark.parametrize(
    ("declared", "odd", "marker"),
    [("REAL", "'n/a'", "n/a"), ("", "'soon'", "soon"), ("TEXT", "'soon'", "soon"), ("REAL", "9e999", "inf")],
)
def test_a_mixed_column_is_refused_and_settled_under_tables(saved, read, declared, odd, marker):
    path = saved(f"CREATE TABLE t (n {declared}); INSERT INTO t VALUES (1.5), ({odd})")
    with pytest.raises(SuiteError, match=r"(?s)table t, row 2, column 'n'.*`tables: {t: {path: shop.sqlite"):
        Database.open(path).query("SELECT sum(n) FROM t")
    assert read(name=path.name, missing=[marker]).rows == [(1.5,), (None,)]


def test_an_answer_that_hangs_on_a_collation_must_say_so(saved):
    script = "CREATE TABLE t (city TEXT COLLATE NOCASE); INSERT INTO t VALUES ('Oslo'), ('OSLO'), ('Rome')"
    database = Database.open(saved(script))
    count = "SELECT count(*) FROM t WHERE city = "
    with pytest.raises(SuiteError, match=r"t\.city has a collation"):
        database.query(count + "'Oslo'")
    for value, expected in [("'Rome'", 1), ("'Oslo' COLLATE NOCASE", 2), ("'Oslo' COLLATE BINARY", 1)]:
        assert database.query(count + value).rows == [(expected,)]


def test_blobs_are_short_texts_and_sql_cannot_lean_on_their_bytes(saved):
    script = "CREATE TABLE t (data BLOB); INSERT INTO t (rowid, data) VALUES (5, x'0aff'), (9, zeroblob(99))"
    database = Database.open(saved(script))
    (key,), (photo,) = database.table("t").rows
    assert key == "0x0aff" and photo.startswith("<99 bytes")
    assert database.query("SELECT count(DISTINCT data) FROM t").rows == [(2,)]
    with pytest.raises(SuiteError, match="holds BLOBs"):
        database.query("SELECT max(length(data)) FROM t")
    with pytest.raises(SuiteError, match="no rowid"):
        database.query("SELECT max(rowid) FROM t")


@pytest.mark.parametrize("literal", ["true", "1", "'TRUE'"])
def test_a_truth_is_compared_as_the_text_that_it_is(literal):
    database = Database.from_tables({"t": Table((Column("paid", "text"),), [("true",), ("false",)])})
    with pytest.raises(SuiteError, match="holds the texts 'false' and 'true'"):
        database.query(f"SELECT count(*) FROM t WHERE t.paid = {literal}")
    assert database.query("SELECT count(*) FROM t WHERE paid = 'true'").rows == [(1,)]


def test_a_text_that_only_looks_like_the_data_is_refused():
    database = Database.from_tables({"t": Table((Column("city", "text"),), [("Köln",), ("La\xa0Paz",)])})
    with pytest.raises(SuiteError, match="combining accent"):
        database.query("SELECT count(*) FROM t WHERE city = 'Ko\u0308ln'")
    assert database.query("SELECT count(*) FROM t WHERE city = 'La\xa0Paz'").rows == [(1,)]


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_reading_leaves_the_folder_as_it_was(saved, tmp_path, journal):
    path = saved(f"PRAGMA journal_mode = {journal}; {SHOP}", "a b?mode=rw#%41é.db")
    before = path.read_bytes()
    with closing(Database.open(path)) as database:
        assert database.query("SELECT count(*) FROM orders").rows == [(2,)]
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_rows_still_in_the_log_count_and_a_later_change_is_refused(saved):
    path = saved(f"PRAGMA journal_mode = WAL; {SHOP}")
    first = Database.open(path).digest
    with closing(sqlite3.connect(path, isolation_level=None)) as writer:
        writer.execute("INSERT INTO orders (id) VALUES (3)")
        database = Database.open(path)
        assert len(database.table("orders").rows) == 3
        assert database.digest != first
        writer.execute("DELETE FROM orders")
        with pytest.raises(SuiteError, match="changed while in use"):
            database.table("paid")


def test_what_is_no_database_is_refused(tmp_path):
    path = tmp_path / "a.db"
    with pytest.raises(SuiteError, match="doesn't exist"):
        Database.open(path)
    for content, message in [("", "has no tables"), ("a,b\n" * 50, "under `tables:`")]:
        path.write_text(content)
        with pytest.raises(SuiteError, match=message):
            Database.open(path)


def test_the_digest_follows_names_and_values():
    def digest(table="t", column="a", value=1):
        return Database.from_tables({table: Table((Column(column, "int"),), [(value,)])}).digest

    assert len({digest(), digest(), digest(table="u"), digest(column="b"), digest(value=2)}) == 4


def test_names_stay_names():
    table = Table((Column('x` "); --', "int"),), [(1,)])
    assert Database.from_tables({"a: `b": table}).query('SELECT * FROM "a: `b"') == table
    with pytest.raises(SuiteError, match="can't tell table 'T' from 't'"):
        Database.from_tables({"t": table, "T": table})
