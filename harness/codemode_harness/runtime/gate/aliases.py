"""Forgiving input: a call's texts are put in NFC, then looked up in the suite's alias table."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from codemode_harness.errors import UsageError
from codemode_harness.runtime.schema.definitions import enum_of, find_parameters
from codemode_tasks.tool import Tool

Aliases = Mapping[str, Mapping[str, Sequence[str]]]
"""By argument, each value that the tool takes and the words that stand for it."""

_TURKISH = str.maketrans("Iİ", "ıi")  # noqa: RUF001
_OTHER = str.maketrans("İ", "i")


class AliasResolver:
    """Resolves a suite's aliases. It goes by the tools' own names, not those that a model is shown."""

    def __init__(self, aliases: Aliases, tools: Sequence[Tool]) -> None:
        self._tables: dict[tuple[str, str], _AliasTable] = {}
        # A table for `tool.argument` replaces one for `argument`.
        for place in sorted(aliases, key=len):
            table = _AliasTable(place, aliases[place])
            for tool, name, schema in find_parameters("`aliases`", place, tools):
                valid = enum_of(schema)
                if unknown := [value for value in aliases[place] if valid and value not in valid]:
                    raise UsageError(
                        f"`aliases` for {place}: {tool.name} doesn't take {unknown[0]!r}. "
                        "Each key is a value that the tool takes, and its list holds the other words."
                    )
                self._tables[tool.name, name] = table

    def resolve(self, tool: str, name: str, value: Any) -> Any:
        """An argument's value with its aliases resolved. Each key of an object counts as an argument."""
        if isinstance(value, str):
            table = self._tables.get((tool, name))
            return table.look_up(_nfc(value)) if table else _nfc(value)
        if isinstance(value, list):
            return [self.resolve(tool, name, item) for item in value]
        if isinstance(value, dict):
            return {key: self.resolve(tool, key, item) for key, item in value.items()}
        return value


class _AliasTable:
    def __init__(self, place: str, values: Mapping[str, Sequence[str]]) -> None:
        self._exact: dict[str, str] = {}
        self._by_lowered: dict[str, set[str]] = defaultdict(set)
        for value, words in values.items():
            for word in map(_nfc, [value, *words]):
                if self._exact.setdefault(word, value) != value:
                    raise UsageError(
                        f"`aliases` for {place}: {word!r} stands for both {self._exact[word]!r} "
                        f"and {value!r}. Keep one."
                    )
                for form in _lowered(word):
                    self._by_lowered[form].add(value)

    def look_up(self, text: str) -> str:
        """The value that a text stands for. One that could mean two values is left as it is."""
        if text in self._exact:
            return self._exact[text]
        meant = {value for form in _lowered(text) for value in self._by_lowered.get(form, ())}
        return meant.pop() if len(meant) == 1 else text


def _nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _lowered(text: str) -> set[str]:
    """The text's lower-case forms. A capital I is a dotless i in Turkish, and a dotted one elsewhere."""
    return {text.translate(table).lower() for table in (_TURKISH, _OTHER)}
