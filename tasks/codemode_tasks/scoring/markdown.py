"""Read a Markdown table in a reply."""

import re
from dataclasses import dataclass
from itertools import pairwise

_RULE = re.compile(r"(?m)^[ |:]*-[-|: ]*$")


@dataclass(frozen=True)
class MarkdownTable:
    before: str
    header: list[str]
    rows: list[list[str]]
    after: str


def markdown_table(text: str) -> MarkdownTable | None:
    """The text's table, if it has just one."""
    if "|" not in text or not _RULE.search(text):
        return None
    from markdown_it import MarkdownIt

    # Markdown would take a remark straight under the table for one more row.
    lines = re.sub(r"(?m)(?<=\|)[ \t]*\n(?=[^|\n]+$)", "\n\n", text).split("\n")
    tokens = MarkdownIt("zero").enable("table").disable("inline").parse("\n".join(map(str.strip, lines)))
    spans = [token.map for token in tokens if token.type == "table_open" and token.map]
    if len(spans) != 1:
        return None
    rows: list[list[str]] = []
    for token, following in pairwise(tokens):
        if token.type == "tr_open":
            rows.append([])
        elif token.type in ("th_open", "td_open"):
            rows[-1].append(following.content)
    start, end = spans[0]
    return MarkdownTable("\n".join(lines[:start]), rows[0], rows[1:], "\n".join(lines[end:]))


def main_column(table: MarkdownTable) -> list[str] | None:
    """The only column, or the only one of names, where the others are ranks and amounts."""
    columns = [list(column) for column in zip(*table.rows, strict=True)]
    named = [column for column in columns if any(re.search(r"[^\W\d]{2}", cell) for cell in column)]
    return next((some[0] for some in (columns, named) if len(some) == 1), None)
