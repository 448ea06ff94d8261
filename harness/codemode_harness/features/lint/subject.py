"""A tool as the lint rules see it: with its original names, and without the arguments that the host fills."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from codemode_harness.runtime.schema.definitions import enum_of
from codemode_harness.runtime.schema.portable import flat_parameters, inline_refs
from codemode_harness.runtime.schema.schemas import alternatives, branches, types_of
from codemode_tasks.names import words_of
from codemode_tasks.tool import Schema, Tool

READ, SEARCH = "read", "search"
_SYNONYMS = {
    READ: "get fetch retrieve lookup read show load view describe",
    SEARCH: "list search find query browse",
    "create": "create add insert",
    "update": "update edit modify patch upsert",
    "delete": "delete remove erase destroy purge",
}
_OTHER_CHANGES = (
    "send write save upload publish deploy cancel close reopen approve reject assign revoke rename move "
    "submit restart set put drop"
)
_ACTS = {verb: act for act, verbs in _SYNONYMS.items() for verb in verbs.split()}
_ACTS |= {verb: verb for verb in _OTHER_CHANGES.split()}

EMPTY_NOUNS = frozenset({"data", "info", "information", "detail", "details"})


@dataclass(frozen=True)
class Parameter:
    """An argument, or a key of an object inside one."""

    path: str
    """Its place in the arguments, such as `filter.status` or `items[].sku`."""
    words: tuple[str, ...]
    schema: Schema
    required: bool

    @property
    def key(self) -> str:
        """The name in lower case with no separators, so that `userId` and `user_id` match."""
        return "".join(self.words)

    @property
    def is_nested(self) -> bool:
        return "." in self.path

    @property
    def description(self) -> str:
        return " ".join(filter(None, (branch.get("description") for branch in branches(self.schema))))

    @property
    def types(self) -> set[str]:
        """The JSON types of the parameter and of its items, apart from null."""
        return {kind for branch in branches(self.schema) for kind in types_of(branch)} - {"null"}

    @property
    def values(self) -> list[Any]:
        constants = [branch["const"] for branch in branches(self.schema) if "const" in branch]
        return [*enum_of(self.schema), *constants]

    def has(self, keyword: str) -> bool:
        return any(keyword in branch for branch in branches(self.schema))


@dataclass(frozen=True)
class LintedTool:
    """A tool that is being linted."""

    tool: Tool
    is_hinted: bool
    """Whether its `writes` comes from an MCP server's hint, or from the lack of one."""

    @property
    def name(self) -> str:
        return self.tool.name

    @cached_property
    def words(self) -> tuple[str, ...]:
        return words_of(self.name)

    @cached_property
    def act(self) -> str | None:
        return first_action(self.words)

    @property
    def named_as_reading(self) -> bool:
        return self.act in (READ, SEARCH)

    @cached_property
    def schema(self) -> Schema:
        return inline_refs(flat_parameters(self.tool.parameters))

    @cached_property
    def parameters(self) -> list[Parameter]:
        found: dict[str, Parameter] = {}
        for one in _members(self.schema, ""):
            # The members of a union may each have a key of this name.
            same = found.get(one.path)
            found[one.path] = replace(same, schema={"anyOf": [same.schema, one.schema]}) if same else one
        return list(found.values())

    @cached_property
    def result(self) -> Schema:
        return inline_refs(self.tool.returns or {})

    @cached_property
    def fixed_sets(self) -> set[str]:
        """The keys of the arguments and result fields that are enums."""
        return {one.key for one in (*self.parameters, *_members(self.result, "")) if len(one.values) > 1}

    @cached_property
    def mentions(self) -> set[str]:
        return names_in(self.tool.description)


def _members(schema: Any, path: str) -> Iterator[Parameter]:
    for branch in alternatives(schema):
        yield from _members(branch.get("items"), f"{path}[]")
        for name, child in branch.get("properties", {}).items():
            if child is not False:
                inner = f"{path}.{name}" if path else name
                required = name in branch.get("required", ())
                yield Parameter(inner, words_of(name) or (name,), {} if child is True else child, required)
                yield from _members(child, inner)


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


def singular(word: str) -> str:
    if word.endswith(("ss", "us", "is")) or len(word) < 3:
        return word
    return re.sub(r"(?:(?<=ss|ch|sh|us)e|(?<=x)e)?s$", "", re.sub(r"ies$", "y", word))


def action_of(word: str) -> str | None:
    """The action that a verb names. Synonyms give the same action."""
    return _ACTS.get(word)


def first_action(words: Sequence[str]) -> str | None:
    """The action of a name's first verb, which may follow a prefix, as in `github_create_issue`."""
    return next(filter(None, map(action_of, words)), None)


def names_in(text: str) -> set[str]:
    """The words that could be tool names. Only ASCII counts, since Chinese puts no space around a name."""
    return set(re.findall(r"\w+(?:[.-]\w+)*", text, re.ASCII))
