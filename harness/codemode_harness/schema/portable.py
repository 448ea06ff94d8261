"""A schema in forms that every provider takes. It accepts all that the original does."""

import json
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from codemode_harness import prompts
from codemode_harness.schema import schemas
from codemode_harness.schema.alternatives import flat_arguments
from codemode_harness.schema.walk import descend, map_children, types_of
from codemode_tasks.tool import Schema, Tool

_LOOKS_AROUND_OR_BACK = re.compile(r"\(\?<?[=!]|\\[1-9]")


def portable(schema: Schema, _name: str = "") -> Schema:
    node = map_children(schema, portable)
    for change in _CHANGES.values():
        node = change(node)
    return node


def adaptations(tools: Sequence[Tool]) -> Iterator[str]:
    """For each tool whose schema isn't shown as it was given, its name and what was changed."""
    for tool in tools:
        top, defs, rules = flat_arguments(tool.parameters)
        nodes = list(descend(schemas.inline(top, defs)))
        kinds = ["alternatives or conditions at the top"] if rules else []
        kinds += [kind for kind, change in _CHANGES.items() if any(change(node) != node for node in nodes)]
        if kinds:
            yield f"{tool.name} ({', '.join(kinds)})"


def _tuple(node: Schema) -> Schema:
    """The positions stay under `prefixItems`. `items` is for the many servers that read nothing else."""
    first, rest = (
        ("items", "additionalItems") if isinstance(node.get("items"), list) else ("prefixItems", "items")
    )
    if first not in node or (first == "prefixItems" and isinstance(node.get(rest), dict)):
        return node
    members, others = node[first], node.get(rest, True)
    node = {key: value for key, value in node.items() if key not in (first, rest)}
    if others is False:
        node["maxItems"] = min(len(members), node.get("maxItems", len(members)))
    if members and node.get("maxItems", float("inf")) <= len(members):
        ways = list({json.dumps(member): member for member in members}.values())
        others = ways[0] if len(ways) == 1 else {"anyOf": ways}
    return node | ({"prefixItems": members} if members else {}) | {"items": _as_items(others)}


def _array(node: Schema) -> Schema:
    if "array" not in types_of(node) or "prefixItems" in node or isinstance(node.get("items"), dict | list):
        return node
    return node | {"items": _as_items(True)} | ({"maxItems": 0} if node.get("items") is False else {})


def _as_items(schema: Any) -> Schema:
    # Some servers take an empty schema for a missing one.
    return schema if isinstance(schema, dict) and schema else {"description": prompts.ANY_VALUE}


def _pattern(node: Schema) -> Schema:
    notes = []
    if isinstance(pattern := node.get("pattern"), str) and not _is_portable(pattern):
        notes.append(prompts.MUST_MATCH.format(pattern=pattern))
        node = {key: value for key, value in node.items() if key != "pattern"}
    if not all(map(_is_portable, node.get("patternProperties", ()))):
        moved = {key: node[key] for key in ("patternProperties", "additionalProperties") if key in node}
        notes.append(prompts.KEYS_MUST_MATCH.format(schema=json.dumps(moved, ensure_ascii=False)))
        node = {key: value for key, value in node.items() if key not in moved} | {
            "additionalProperties": True
        }
    return node | {"description": " ".join([node.get("description", ""), *notes]).strip()} if notes else node


def _is_portable(pattern: str) -> bool:
    """Providers compile a pattern with Python's `re`, or to a grammar that can't look around or back."""
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
    except re.error:
        return False
    return not _LOOKS_AROUND_OR_BACK.search(pattern)


def _bounds(node: Schema) -> Schema:
    """Draft 4 and OpenAPI 3.0 write `minimum: 0, exclusiveMinimum: true`."""
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(flag), bool):
            node = dict(node)
            if node.pop(flag) and bound in node:
                node[flag] = node.pop(bound)
    return node


_CHANGES = {
    "a tuple": _tuple,
    "an array with no `items`": _array,
    "a pattern, now in the description": _pattern,
    "a bound in an old draft's form": _bounds,
}
