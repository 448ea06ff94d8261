"""How a name or a value is written in a question, and in SQL."""

import json
import sqlite3
from contextlib import closing, suppress
from functools import cache


def said(name: str) -> str:
    """A name for a question, marked off where it could run into the sentence."""
    return name if name.isidentifier() else f"`{name}`"


def shown(value: str | float) -> str:
    """Escaped as in the list of a column's values that the model is given."""
    return json.dumps(value, ensure_ascii=False)


def literal(value: str | float) -> str:
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else repr(value)


@cache
def sql_name(name: str) -> str:
    """Quoted only where it must be, since people will read and edit the query."""
    quoted = '"' + name.replace('"', '""') + '"'
    if name.isascii() and name.isidentifier():
        # SQLite itself is asked whether the bare name means the column, and not a keyword or a function.
        probe = f"WITH {quoted}({quoted}) AS (SELECT 7) SELECT {name} FROM {name}"
        with closing(sqlite3.connect(":memory:")) as connection, suppress(sqlite3.Error):
            if connection.execute(probe).fetchall() == [(7,)]:
                return name
    return quoted
