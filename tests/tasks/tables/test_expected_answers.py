"""An expected answer that rests on a misreading is refused, a tie is warned of, and the rest loads."""

import json
import sqlite3
from contextlib import closing

import pytest

from codemode_tasks.errors import SuiteError
from codemode_tasks.loading import load_suite

PARCELS = """\
id;city;day;w;price;paid;took;note;zip;score
1;Oslo;13/01/2024;1,200 kg;1.200,50 €;TRUE;30:00;n/a;02134;0,1
2;Oslo;01/02/2024;950 kg;7,00 €;FALSE;9:00;;10001;0,2
3;Rome;15/02/2024;80 kg;12,00 €;TRUE;10:30;late;10001;0,3
4;Rome;20/03/2023;80 kg;12,00 €;TRUE;1:00;late;94105;0,0
5;Bonn;21/03/2023;5 kg;3,00 €;FALSE;2:00;late;94105;0,2
"""


@pytest.fixture
def load(tmp_path):
    (tmp_path / "t.csv").write_text(PARCELS)

    def load(*tasks, **keys):
        keys = keys or {"tables": {"t": {"path": "t.csv", "missing": ["n/a"], "footer_rows": 0}}}
        tasks = [{"question": "What?", "template": "one", **task} for task in tasks]
        (tmp_path / "suite.yaml").write_text(json.dumps({**keys, "tasks": tasks}, ensure_ascii=False))
        return load_suite(tmp_path / "suite.yaml")

    return load


def whole(sql):
    return sql if sql.startswith(("SELECT", "WITH")) else f"SELECT count(*) FROM t WHERE {sql}"


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("day = '13/01/2024'", "Write '2024-01-13'"),
        ("'01/02/2024' = t.day", "Write '2024-02-01'\\."),
        ("day >= '14/01/2024'", "Write '2024-01-14'"),
        ("day BETWEEN '1 Jan 2024' AND '2024-12-31' AND day < '14 Feb 2024'", "Write '2024-02-14'"),
        ("day IN ('2024-02-01', '13/01/2024')", "Write '2024-01-13'"),
        ("day <> '13/01/2024'", "Write '2024-01-13'"),
        ("date(day) = '13/01/2024'", "Write '2024-01-13'"),
        ("day > 2024-11-15", "Write '2024-11-15'"),
        ("day = '2024-01-13 00:00:00'", "Write '2024-01-13'"),
        ("julianday(day) - julianday('13/01/2024') > 5", "reads only ISO dates"),
        ("day LIKE '%/02/2024'", "matches nothing"),
        ("day LIKE '%2024'", "matches nothing"),
        ("substr(day, 7, 4) = '2024'", "doesn't fit"),
        ("WITH d AS (SELECT day AS x FROM t) SELECT count(*) FROM d WHERE x = '13/01/2024'", "2024-01-13"),
        ("WITH d(x) AS (SELECT day FROM t) SELECT count(*) FROM d WHERE x = '13/01/2024'", "2024-01-13"),
        ("SELECT sum(CASE day WHEN '13/01/2024' THEN 1 ELSE 0 END) FROM t", "Write '2024-01-13'"),
        ("price = '1.200,50 €'", "Write 1200.5"),
        ("price > '10,00'", "Write 10.0"),
        ("price LIKE '%€'", "matches nothing"),
        ("paid = 'TRUE'", "Write 'true'"),
        ("paid IS TRUE", "Write 'true'"),
        ("paid IN (1)", "Write 'true'"),
        ("paid", "takes the text 'true' for a number"),
        ("note = 'n/a'", "Write IS NULL"),
        ("note = ''", "Write IS NULL"),
        ("zip = 2134", "compares a text with a number"),
        ("strftime('%Y', day) = 2024", "compares a text with a number"),
        ("SELECT count(*) FROM (SELECT 1 FROM t GROUP BY city HAVING count(*) > '1')", "Write 1"),
        ("SELECT sum(w) FROM t", "`sum\\(w\\)` takes the text '1,200 kg' for a number"),
        ("SELECT avg(DISTINCT x) FROM (SELECT w AS x FROM t)", "takes the text"),
        ("SELECT total(w) OVER () FROM t", "takes the text"),
        ("SELECT sum(w * price) FROM t", "takes the text"),
        ("SELECT sum(paid) FROM t", "takes the text 'true'"),
        ("SELECT sum(took) FROM t", "takes the text '30:00'"),
        ("SELECT sum(CAST(w AS REAL)) FROM t", "takes the text '1,200 kg'"),
        ("SELECT sum(replace(w, ' kg', '')) FROM t", "takes the text '1,200'"),
        ("SELECT max(day) - min(day) FROM t", "julianday"),
        ("SELECT max(w) FROM t", "letter by letter"),
        ("SELECT max(took) FROM t", "letter by letter"),
        ("w > 1000", "letter by letter"),
        ("w BETWEEN '100 kg' AND '2000 kg'", "letter by letter"),
        ("SELECT city FROM t ORDER BY took DESC LIMIT 1 OFFSET 1", "letter by letter"),
        ("SELECT w AS x FROM t ORDER BY 1 DESC LIMIT 1", "letter by letter"),
    ],
)
def test_an_answer_that_rests_on_a_misreading_is_refused(load, sql, message):
    with pytest.raises(SuiteError, match=f"task 1: .*{message}"):
        load({"sql": whole(sql)})


@pytest.mark.parametrize(
    ("sql", "answer"),
    [
        ("day = '2024-01-13'", 1),
        ("day >= 2024", 3),
        ("day LIKE '2024-02%'", 2),
        ("day LIKE '2031-%'", 0),
        ("strftime('%d/%m/%Y', day) = '13/01/2024'", 1),
        ("strftime('%Y', day) = '2024' AND substr(day, 6, 2) = '02'", 2),
        ("note IS NULL OR note = ''", 2),
        ("note != 'n/a' AND note != ''", 3),
        ("zip = 10001 OR zip = '02134'", 3),
        ("price > '10' AND w = '80 kg' AND paid = 'true'", 2),
        ("SELECT strftime('%Y', max(day)) - strftime('%Y', min(day)) FROM t", 1),
        ("SELECT julianday(max(day)) - julianday('2024-02-01') FROM t", 14),
        ("SELECT sum(replace(replace(w, ',', ''), ' kg', '')) FROM t", 2315),
        ("SELECT sum(CAST(w AS INTEGER)) FROM t WHERE id > 1", 1115),
        ("SELECT sum(paid = 'true') * 7 / CAST('2' AS NUMERIC) FROM t", 10),
        ("SELECT max(w COLLATE BINARY) FROM t", "950 kg"),
        ("SELECT max(city) || min(zip) FROM t", "Rome02134"),
        ("SELECT id FROM t WHERE id < 3 ORDER BY w", [1, 2]),
        ("SELECT count(*) FROM t a, t b WHERE a.zip = b.zip AND a.id < b.id", 2),
        ("SELECT id FROM t ORDER BY price DESC LIMIT 1", 1),
        ("SELECT price FROM t ORDER BY price DESC LIMIT 2", [1200.5, 12]),
        ("SELECT id FROM t ORDER BY price DESC LIMIT 3", [1, 3, 4]),
        ("SELECT city FROM t GROUP BY 1 ORDER BY count(*) DESC, city LIMIT 1", "Oslo"),
        ("SELECT city FROM t WHERE zip = '02134' LIMIT 1", "Oslo"),
        ("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n LIMIT 2", [1, 2]),
    ],
)
def test_sql_that_means_what_it_says_loads_in_silence(load, sql, answer):
    suite = load({"sql": whole(sql)})
    assert (suite.tasks[0].answer, suite.notes) == (answer, ())


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT city FROM t GROUP BY city ORDER BY count(*) DESC LIMIT 1",
        "SELECT id FROM t ORDER BY price DESC LIMIT 2",
        "SELECT id FROM t ORDER BY price DESC LIMIT 1 OFFSET 2",
        "SELECT id FROM t ORDER BY paid, length(city) LIMIT 1;",
        "SELECT city FROM t GROUP BY 1 ORDER BY sum(score) DESC LIMIT 1",
        "SELECT city FROM (SELECT city, count(*) AS n FROM t GROUP BY 1 ORDER BY 2 DESC LIMIT 1)",
        "SELECT id FROM (SELECT * FROM t WHERE id > 1 ORDER BY price DESC LIMIT 1)",
        "SELECT sum(price) FROM t WHERE city = (SELECT city FROM t GROUP BY 1 ORDER BY -count(*) LIMIT 1)",
        "SELECT a FROM (SELECT city AS a, 1 AS b FROM t UNION SELECT zip, 2 FROM t ORDER BY b LIMIT 1)",
        "SELECT city FROM (SELECT city, row_number() OVER (ORDER BY count(*) DESC) AS place "
        "FROM t GROUP BY 1) WHERE place = 1",
        "SELECT city FROM t LIMIT 1",
    ],
)
def test_a_tie_is_warned_of(load, sql):
    [note] = load({"id": "top", "sql": sql}).notes
    assert note.startswith("In top, rows tie")


def test_a_tie_in_the_order_counts_only_where_order_does(load):
    sql = "SELECT id FROM t ORDER BY price"
    [note] = load({"sql": sql}, {"sql": sql, "ordered": True}).notes
    assert note.startswith("In task-2, rows tie")


def test_parameters_are_doubted_as_literals_are(load):
    with pytest.raises(SuiteError, match="Write '2024-01-13'"):
        load({"params": "SELECT '13/01/2024' AS d", "sql": whole("day = :d")})
    with pytest.raises(SuiteError, match="compares a text with a number"):
        load({"params": "SELECT 2024 AS y", "sql": whole("strftime('%Y', day) = :y")})
    assert (
        load({"params": "SELECT '2024' AS y", "sql": whole("strftime('%Y', day) = :y")}).tasks[0].answer == 3
    )


def test_an_answer_in_the_spelling_of_the_file_is_the_value_that_the_tools_give(load):
    answers = ["01/02/2024", ["13/01/2024", "Oslo"], "1.200,50 €", "1,200 kg"]
    formatted = {"question": "Which day, as DD/MM/YYYY?", "answer": "01/02/2024"}
    suite = load(*({"answer": answer} for answer in answers), formatted)
    expected = ["2024-02-01", ["2024-01-13", "Oslo"], 1200.5, "1,200 kg", "01/02/2024"]
    assert [task.answer for task in suite.tasks] == expected
    assert suite.notes[0].startswith("In task-1, task-2, task-3, the answer is spelled")


@pytest.mark.parametrize(
    ("sql", "outcome"),
    [
        ("day = '13/01/2024'", 1),
        ("substr(day, 7) = '2024' AND note = ''", 0),
        ("SELECT max(day) FROM t", "letter by letter"),
        ("day = '2024-01-13'", "letter by letter"),
        ("strftime('%Y', day) = '2024'", "reads only ISO dates"),
        ("at >= '2024-01-05 12:00:00'", "Write '2024-01-05T12:00:00'"),
        ("SELECT max(size) FROM t", "letter by letter"),
    ],
)
def test_the_texts_of_a_database_stay_as_stored_and_are_not_taken_for_more(load, tmp_path, sql, outcome):
    with closing(sqlite3.connect(tmp_path / "t.db")) as connection:
        connection.executescript(
            "CREATE TABLE t (day, at, size, note); INSERT INTO t VALUES "
            "('13/01/2024', '2024-01-05T10:00:00', '900 g', NULL), "
            "('01/02/2024', '2024-01-06T10:00:00', '2 kg', 'x')"
        )
    if isinstance(outcome, int):
        assert load({"sql": whole(sql)}, database="t.db").tasks[0].answer == outcome
    else:
        with pytest.raises(SuiteError, match=outcome):
            load({"sql": whole(sql)}, database="t.db")


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "entries", "length"), [(400_000, 1, 1), (30_000, 2, 1), (2_000, 1, 60_000)])
def test_too_many_tasks_are_refused_before_any_is_made(load, rows, entries, length):
    params = f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {rows}) SELECT i FROM n"
    with pytest.raises(SuiteError, match="past the limit of 50,000 tasks"):
        load(*[{"question": "x" * length, "params": params, "sql": "SELECT would_fail"}] * entries)
