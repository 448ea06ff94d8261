"""Refuses SQL whose literals can't match the data as its author expects. SQLite would just find no rows."""

import re
from collections.abc import Mapping

from codemode_tasks.data.columns import usual_form
from codemode_tasks.data.table import Table
from codemode_tasks.errors import SuiteError

_OPERAND = r"""'(?:[^']|'')*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|[\w.]+"""
_TOKEN = re.compile(rf"--[^\n]*|/\*.*?\*/|{_OPERAND}|[=!<>]+|\S", re.DOTALL)
_COMPARISONS = {"=", "==", "!=", "<>", "is", "not", "in", "("}
_TRUTHS = {"true", "false"}


def check_literals(sql: str, tables: Mapping[str, Table]) -> None:
    """`tables` are the ones that the SQL reads."""
    tokens = _TOKEN.findall(sql)
    for token in tokens:
        if re.fullmatch(r"0[0-9]+", token):
            raise SuiteError(f"SQL reads {token} as {int(token)}. For a code, write '{token}' in quotes.")
        if token.startswith("'") and usual_form(token) != token and not _occurs(token, tables):
            raise SuiteError(
                f"The text {token!a} has a no-break space or a combining accent, and the data has it "
                "nowhere in that form. Type it again."
            )
    for position, token in enumerate(tokens):
        following = tokens[position + 1 : position + 5]
        literal = next((other for other in following if other.lower() not in _COMPARISONS), "")
        if literal and literal != following[0] and literal.strip("'").lower() in {*_TRUTHS, "0", "1"}:
            name = token.rpartition(".")[2].strip('"`[]')
            spellings = _truth_spellings(name, tables)
            if spellings and literal not in spellings:
                raise SuiteError(
                    f"The column {name!r} holds the texts {' and '.join(spellings)}, which never equal "
                    f"{literal}. Compare it with one of those."
                )


def _occurs(literal: str, tables: Mapping[str, Table]) -> bool:
    text = literal[1:-1].replace("''", "'").strip("%")
    rows = (row for table in tables.values() for row in table.rows)
    return any(isinstance(cell, str) and text in cell for row in rows for cell in row)


def _truth_spellings(name: str, tables: Mapping[str, Table]) -> list[str]:
    """Empty unless every column of this name holds just true and false, as text."""
    seen: set[str] = set()
    for table in tables.values():
        for index, column in enumerate(table.columns):
            if column.name.casefold() == name.casefold():
                seen.update(str(row[index]) for row in table.rows if row[index] is not None)
    if not all(text.lower() in _TRUTHS for text in seen):
        return []
    styles = [style for style in (str.lower, str.upper, str.title) if any(style(t) == t for t in seen)]
    return [f"'{style(truth)}'" for style in styles for truth in sorted(_TRUTHS)]
