"""A query's syntax tree: which columns its parts stand for, and copies of it with parts rewritten."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from sqlglot import exp
from sqlglot.dialects.sqlite import SQLite
from sqlglot.parsers.sqlite import SQLiteParser

from codemode_tasks.tables.table import Table

Node = Any
Change = tuple[Node, Callable[[Node], Node]]
Source = tuple[str, int]
"""A table's name, and the position of one of its columns."""

_KEEPS_ITS_VALUES = ("min", "max", "coalesce", "ifnull", "nullif", "trim", "lower", "upper")


class _AsWritten(SQLite):
    """SQLite's dialect with functions as plain calls, so that sqlglot writes them back unchanged."""

    class Parser(SQLiteParser):
        FUNCTIONS = {}  # noqa: RUF012
        FUNCTION_PARSERS = {"CAST": SQLiteParser.FUNCTION_PARSERS["CAST"]}  # noqa: RUF012
        JOINS_HAVE_EQUAL_PRECEDENCE = False


class Statement:
    """A parsed query. `tables` are the ones that it reads."""

    def __init__(self, sql: str, tables: Mapping[str, Table]) -> None:
        self.tables = tables
        self._tree: Node = next(filter(None, _AsWritten().parse(sql)))
        self.nodes: list[Node] = list(self._tree.walk())

    def each(self, *kinds: type) -> Iterator[Node]:
        return (node for node in self.nodes if isinstance(node, kinds))

    def calls(self, *names: str) -> Iterator[Node]:
        return (node for node in self.nodes if function_name(node) in names)

    def rewritten(self, changes: Iterable[Change] = ()) -> str:
        by_node = {id(node): change for node, change in changes}
        tree = self._tree.copy()
        # In reverse, a node's parts are changed before the node itself.
        for node, twin in reversed(list(zip(self.nodes, tree.walk(), strict=True))):
            if id(node) in by_node:
                hole = twin.replace(exp.Null())
                hole.replace(by_node[id(node)](twin))
        return str(tree.sql(_AsWritten, comments=False))

    def sources(self, node: Node, seen: frozenset[str] = frozenset()) -> list[Source]:
        """The columns whose values the node passes on, through aliases and subqueries. Empty if computed."""
        if isinstance(node, exp.Paren | exp.Alias | exp.Subquery | exp.Window | exp.Filter):
            return self.sources(node.this, seen)
        if isinstance(node, exp.Select | exp.Distinct) or function_name(node) in _KEEPS_ITS_VALUES:
            return self.sources(node.expressions[0], seen)
        if not isinstance(node, exp.Column):
            return []
        name = node.name.casefold()
        found = [
            (table_name, index)
            for table_name, table in self.tables.items()
            for index, column in enumerate(table.columns)
            if column.name.casefold() == name
        ]
        for alias, meant in self._aliases() if name not in seen else ():
            # In the query that gives an alias, only ORDER BY prefers it to a column of that name.
            is_hidden = (
                found and meant.parent_select is node.parent_select and not node.find_ancestor(exp.Order)
            )
            if alias.casefold() == name and not is_hidden:
                return self.sources(meant, seen | {name})
        # Where tables share a column's name, the nearest query that reads one of them decides.
        query = node.parent_select
        while query and len(found) > 1:
            named = {
                table.name.casefold()
                for table in query.find_all(exp.Table)
                if table.parent_select is query
                and node.table.casefold() in ("", table.alias_or_name.casefold())
            }
            if nearest := [source for source in found if source[0].casefold() in named]:
                return nearest
            query = query.parent_select
        return found

    def _aliases(self) -> Iterator[tuple[str, Node]]:
        yield from ((alias.alias, alias.this) for alias in self.each(exp.Alias))
        for table in self.each(exp.CTE):
            yield from zip(table.alias_column_names, getattr(table.this, "selects", []), strict=False)

    def comparisons(self) -> Iterator[tuple[Node, Node, Node]]:
        """Each comparison with two of its sides, once in each order."""
        for node in self.nodes:
            if isinstance(node, exp.Between):
                others = [node.args["low"], node.args["high"]]
            elif isinstance(node, exp.In):
                others = node.expressions
            elif isinstance(node, exp.Case) and node.this:
                others = [branch.this for branch in node.args["ifs"]]
            elif isinstance(node, exp.Predicate) and isinstance(node, exp.Binary):
                others = [node.expression]
            else:
                continue
            for other in others:
                yield node, node.this, other
                yield node, other, node.this


def function_name(node: Node) -> str:
    return node.name.lower() if isinstance(node, exp.Anonymous) else ""


def call(name: str, *arguments: Node) -> Node:
    return exp.Anonymous(this=name, expressions=list(arguments))


def shown(node: Node) -> str:
    return str(node.sql(_AsWritten, comments=False, normalize_functions="lower"))[:80]
