"""`shop` at several sizes of data, of chain and of fan-out. Every size asks the same templates."""

import random
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from codemode_tasks.builtin import FOLDER, SHOP_SHAPES, data
from codemode_tasks.builtin.suites import read_builtin
from codemode_tasks.errors import SuiteError
from codemode_tasks.suites.assembly import assemble
from codemode_tasks.suites.spec import TaskSpec
from codemode_tasks.suites.suite import Suite, Task
from codemode_tasks.suites.templates import balanced, expand
from codemode_tasks.tables.database import Database

_ORDERS = range(5001, 5901)
_STARTS = 20
_LOOKUPS = {
    "handles": 'read_rows(table=filter_rows(table="orders", column="order_id", op="=", value={})["table"])',
    "endpoints": "get_order(order_id={})",
    "task-shaped": "find_orders(order_id={})[0]",
}


def by_rows(sizes: Sequence[int], *, tasks: int, seed: int) -> list[Suite]:
    """One suite for each number of orders. Guessable answers are kept, as a small table has few others."""
    spec, entries = read_builtin("shop")
    databases = [Database.from_tables(data.shop(seed, orders=size), generated=True) for size in sizes]
    smallest_first = sorted(databases, key=lambda database: len(database.table("orders").rows))
    asked = {(str(e.kind), str(e.id)): _tasks(e, smallest_first[0], seed, tasks) for e in entries}
    templates = [task.template for task in balanced(asked, tasks, seed)]
    found = [
        {e.id: _tasks(e, database, seed, templates.count(str(e.id))) for e in entries if e.id in templates}
        for database in databases
    ]
    counts = {name: min(len(one[name]) for one in found) for name in templates}
    drawn = ([task for name, n in counts.items() for task in one[name][:n]] for one in found)
    return [assemble(spec, entries, *one, FOLDER, {}) for one in zip(drawn, databases, strict=True)]


def _tasks(entry: TaskSpec, database: Database, seed: int, count: int) -> list[Task]:
    """Up to `count` tasks of a template. A small table may give none, or only tasks with tied answers."""
    tasks: list[Task] = []
    try:
        for task in expand(entry, "", database, seed):
            tasks += [] if isinstance(task.answer, list) else [task]
            if len(tasks) == count:
                break
    except SuiteError:
        pass
    return tasks


def by_calls(shape: str, sizes: Sequence[int], *, tasks: int, seed: int) -> list[Suite]:
    """One suite for each number of lookups, which wait for one another (`depth`) or don't (`fanout`)."""
    spec, _ = read_builtin("shop")
    database = Database.from_tables(data.shop(seed), generated=True)
    suites = []
    for size in sizes:
        entries = _chains(size, seed) if shape == "depth" else _fans(size, seed)
        streams: dict[tuple[str, str], list[Task]] = {}
        for number, entry in enumerate(entries):
            task = next(expand(entry, f"{entry.template}-{number % _STARTS + 1}", database, seed))
            streams.setdefault((shape, task.template), []).append(task)
        suite = assemble(spec, entries, balanced(streams, tasks, seed), database, FOLDER, {})
        suites.append(replace(suite, most_calls=2 * size))
    return suites


def _lookup(toolset: str, key: str) -> str:
    return _LOOKUPS[toolset].format(key) + ('["rows"][0]' if toolset == "handles" else "")


def _chains(depth: int, seed: int) -> list[TaskSpec]:
    entries = []
    steps = (("plus", "+", _ORDERS[:400]), ("minus", "-", _ORDERS[500:]))
    for (word, sign, starts), column in product(steps, ("amount", "customer_id", "product_id")):
        for start in random.Random(f"{seed}:{word}:{column}").sample(starts, _STARTS):
            keys = [str(start), *(f'o{n}["order_id"] {sign} o{n}["quantity"]' for n in range(depth - 1))]
            last = f'o{depth - 1}["{column}"]'
            walk = (
                f" Go to the order whose id is this order's id {word} its quantity, and do so {depth - 1} "
                "time(s) in all."
            )
            plans = {
                toolset: "\n".join([*(f"o{n} = {_lookup(toolset, key)}" for n, key in enumerate(keys)), last])
                for toolset in _LOOKUPS
            }
            entries.append(
                TaskSpec(
                    kind="depth",
                    template=f"{word}-{column}",
                    question=f"Start at the order with id {start}.{walk if depth > 1 else ''} "
                    f"What is the {column} of the order that you are at?",
                    sql=f"WITH RECURSIVE walk(id, n) AS (SELECT {start}, 1 UNION ALL "
                    f"SELECT id {sign} quantity, n + 1 FROM walk JOIN orders ON order_id = id "
                    f"WHERE n < {depth}) SELECT {column} "
                    f"FROM walk JOIN orders ON order_id = id WHERE n = {depth}",
                    plan=plans.pop("handles"),
                    plans=plans,
                    plain_plan="\n".join(
                        [
                            'by_id = {o["order_id"]: o for o in orders}',
                            *(f"o{n} = by_id[{key}]" for n, key in enumerate(keys)),
                            last,
                        ]
                    ),
                )
            )
    return entries


def _fans(fanout: int, seed: int) -> list[TaskSpec]:
    entries = []
    aggregates = (("sum", "total"), ("max", "largest"), ("min", "smallest"))
    for (function, word), column in product(aggregates, ("amount", "quantity")):
        for number in range(_STARTS):
            keys = sorted(random.Random(f"{seed}:{word}:{column}:{number}").sample(_ORDERS, fanout))
            listed = ", ".join(map(str, keys))
            answer = f'round({function}(o["{column}"] for o in found), 2)'
            # In two steps, so that all the filters can be called at once, and then all the reads.
            fetch = (
                f'kept = [filter_rows(table="orders", column="order_id", op="=", value=k) for k in {keys}]\n'
                'found = [read_rows(table=one["table"])["rows"][0] for one in kept]'
            )
            entries.append(
                TaskSpec(
                    kind="fanout",
                    template=f"{word}-{column}",
                    question=f"What is the {word} {column} among the orders with ids {listed}?",
                    sql=f"SELECT round({function}({column}), 2) FROM orders WHERE order_id IN ({listed})",
                    plan=f"{fetch}\n{answer}",
                    plans={
                        toolset: f"found = [{_lookup(toolset, 'key')} for key in {keys}]\n{answer}"
                        for toolset in SHOP_SHAPES
                    },
                    plain_plan=f'found = [o for o in orders if o["order_id"] in {keys}]\n{answer}',
                )
            )
    return entries
