import json
import random
import re
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import date, timedelta

import pytest

from codemode_harness.cli import main
from codemode_harness.features.starter import questions
from codemode_harness.features.starter.questions import SHAPES, table_tasks
from codemode_tasks.loading import load_suite
from codemode_tasks.tables.database import Database
from harness.features.starter.question_reader import read_and_answer

NAMES = ["value", "group", "order", "select", "a", "b", "Net €", 'say "x"', "it's", "{n}", "table", "total"]
NAMES += ["count", "right_value", "${HOME}", "score"]
TEXTS = ["O'Neil", 'a "b"', "{x}", "half % off", "no", "Zürich", "back\\slash", "x and y", "NULL it", "a: #b"]


def random_tables(seed):
    """Three linked tables with awkward names, ties, gaps, negative amounts and references that dangle."""
    chance = random.Random(seed)
    gaps = chance.choice([0, 0.1, 0.3])

    def table(size, keys):
        kind, other, amount, whole, day, label = chance.sample(NAMES, 6)
        texts, time = chance.sample(TEXTS, chance.randint(2, 7)), chance.choice(["", " 13:30:00"])
        makers = keys | {
            kind: lambda: chance.choice(texts),
            other: lambda: chance.choice(TEXTS),
            amount: lambda: round(chance.uniform(-50, 400), 2),
            whole: lambda: chance.randint(-3, 12),
            day: lambda: f"{date(2023, 10, 1) + timedelta(chance.randrange(150))}{time}",
        }
        return [
            {"id": number + 100, label: f"{chance.choice('AaBbC')}x{number}"}
            | {name: None if chance.random() < gaps else make() for name, make in makers.items()}
            for number in range(size)
        ]

    return {
        "order": table(chance.randint(90, 200), {"my shop id": lambda: chance.randint(108, 144)}),
        "my shops": table(42, {"city_id": lambda: chance.randint(100, 112)}),
        "cities": table(12, {}),
    }


def stored(folder, tables):
    def quoted(name):
        return '"' + name.replace('"', '""') + '"'

    with closing(sqlite3.connect(folder / "data.db")) as connection, connection:
        for name, rows in tables.items():
            connection.execute(f"CREATE TABLE {quoted(name)} ({', '.join(map(quoted, rows[0]))})")
            insert = f"INSERT INTO {quoted(name)} VALUES ({', '.join('?' * len(rows[0]))})"
            connection.executemany(insert, [list(row.values()) for row in rows])
    return folder / "data.db"


def drafted(folder, tables):
    with closing(Database.open(stored(folder, tables))) as database:
        return table_tasks(database)


def harness(capsys, *arguments):
    with pytest.raises(SystemExit) as ended:
        main([str(argument) for argument in arguments])
    printed = capsys.readouterr()
    assert not ended.value.code, printed.err
    return printed.out


def columns(**cells):
    return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.slow
def test_the_english_the_sql_and_the_plan_agree(tmp_path, capsys, monkeypatch, seed):
    monkeypatch.chdir(tmp_path)
    tables = random_tables(seed)
    harness(capsys, "init", stored(tmp_path, tables))
    suite = load_suite("suite.yaml")
    assert not suite.notes
    for task in suite.tasks:
        assert task.answer == pytest.approx(read_and_answer(task.question, tables)), task.question
    assert Counter(task.kind for task in suite.tasks) == {"filter": 16, "sum": 16, "join": 16}
    assert len({task.template for task in suite.tasks}) == len({task.answer for task in suite.tasks}) == 48
    assert not {task.answer for task in suite.tasks} & {0, 1, 2}
    if seed < 3:
        modes = json.loads(harness(capsys, "compare", "suite.yaml", "-m", "reference", "--json"))["modes"]
        assert (modes["tools"]["correct"], modes["code"]["correct"]) == (48, 48)


def test_every_shape_is_drafted_and_none_twice_with_other_constants(tmp_path):
    entries, notes = drafted(tmp_path, random_tables(1))
    shapes = {shape.name for kind in SHAPES.values() for shape in kind}
    assert {re.sub(r"-\d+$", "", entry["id"]) for entry in entries} == shapes
    constant = r"""("(?:[^"]|"")*")|'(?:[^']|'')*'|-?\b\d[\d.]*|[<>!=]+"""
    assert len({re.sub(constant, r"\1", entry["sql"]) for entry in entries}) == len(entries)
    assert not notes


@pytest.mark.slow
def test_a_draft_is_the_same_each_time(tmp_path_factory):
    first, second = (drafted(tmp_path_factory.mktemp("draft"), random_tables(2)) for _ in range(2))
    assert first == second


@pytest.mark.slow
def test_ids_and_codes_are_never_added_up(tmp_path):
    chance = random.Random(0)

    def numbers(low, high):
        return [chance.randint(low, high) for _ in range(80)]

    sales = columns(
        **{name: numbers(3, 900) for name in ("userid", "OrderNo", "zip", "ReportsTo", "status", "paid")},
        customer=numbers(1, 30),
        built=numbers(1950, 2020),
        barcode=numbers(4 * 10**12, 5 * 10**12),
        line=range(1, 81),
        active=numbers(0, 1),
        tax_rate=numbers(3, 25),
    )
    entries, _ = drafted(tmp_path, {"sales": sales, "customers": columns(id=range(1, 31), town="abc" * 10)})
    sql = " ".join(entry["sql"] for entry in entries)
    assert set(re.findall(r"sum\((?:a\.)?(\w+)", sql)) == {"paid"}
    assert set(re.findall(r"avg\((\w+)", sql)) == {"paid", "tax_rate"}


@pytest.mark.parametrize("twin", ["oslo", "Oslo ", "", "N/A"])
def test_a_column_whose_values_could_be_read_two_ways_is_left_alone(tmp_path, twin):
    rows = columns(city=["Oslo", "Oslo", "Rome", twin] * 10, amount=[n * n + 0.5 for n in range(40)])
    entries, _ = drafted(tmp_path, {"sales": rows})
    assert entries and not any("city" in entry["sql"] for entry in entries)


def test_a_tie_for_the_top_is_not_asked_by_name(tmp_path):
    amounts = [0.1, 0.2, 0.15, 0.15, 0.01, 0.02, 0.03, 0.04]
    entries, _ = drafted(tmp_path, {"sales": columns(shop="ppqqrrss", amount=amounts)})
    assert entries and not any(entry["sql"].startswith("SELECT shop FROM sales GROUP") for entry in entries)


def test_a_key_that_repeats_makes_no_join(tmp_path):
    tables = {
        "sales": columns(shop_id=[1, 2, 3] * 9, amount=[n * 1.5 for n in range(27)]),
        "shops": columns(shop_id=[1, 1, 2, 3], town="aabb"),
    }
    entries, [note] = drafted(tmp_path, tables)
    assert {entry["kind"] for entry in entries} == {"filter", "sum"}
    assert f"gave {len(entries)} templates" in note and "No join was found" in note


def test_a_join_is_never_asked_about_its_own_column(tmp_path):
    tables = {
        "sales": columns(town=["Oslo", "Oslo", "Rome", "Bern"] * 9, amount=[n * 1.5 for n in range(36)]),
        "towns": columns(town=["Oslo", "Rome", "Bern"], country=["north", "south", "south"]),
    }
    joins = [entry["sql"] for entry in drafted(tmp_path, tables).entries if entry["kind"] == "join"]
    assert joins and not any("FROM towns WHERE town" in sql for sql in joins)


def test_a_join_past_the_tools_limit_is_not_asked(tmp_path, monkeypatch):
    monkeypatch.setattr(questions, "MAX_JOIN_CELLS", 100)
    tables = {
        "sales": columns(shop_id=[1, 2, 3] * 9, amount=[n * 1.5 for n in range(27)]),
        "shops": columns(shop_id=[1, 2, 3], town="aab"),
    }
    entries, [note] = drafted(tmp_path, tables)
    assert "join" not in {entry["kind"] for entry in entries} and "too large" in note


def test_a_table_with_nothing_to_ask_still_makes_a_suite(tmp_path):
    [entry], [note] = drafted(tmp_path, {"notes": columns(id=[1, 2, 3])})
    assert entry["sql"] == "SELECT count(*) FROM notes"
    assert "no second table" in note and "No column holds amounts" in note
