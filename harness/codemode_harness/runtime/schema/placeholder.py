"""What a dry run returns: a value of the promised shape that reads as success, so that code goes on."""

import re
from collections.abc import Mapping
from typing import Any

from codemode_harness.runtime.schema import schemas
from codemode_harness.runtime.schema.definitions import ToolForPython
from codemode_harness.runtime.schema.schemas import types_of
from codemode_tasks.names import words_of
from codemode_tasks.tool import Schema, Tool

_UNDECLARED = {"ok": True, "success": True, "status": "ok"}
_DEPTH = 6
_SUCCESS = re.compile(r"ok|okay|succe\w+|done|complete|completed")
_FAILURE = re.compile(
    r"err|errno|errors?|fail\w*|exceptions?|faults?|problems?|warnings?|invalid|unsuccessful|not|no"
    r"|rejected|denied|declined|refused|blocked|skipped|aborted|conflicts?|duplicates?|timeout|timed"
)
_UNFINISHED = re.compile(
    r"pending|queued|running|processing|retry|needs|requires|required|already|partial|more|dry"
)
_OUTCOME = re.compile(r"status|state|result|outcome|message|msg")
_IDENTIFIER = re.compile(r"id|uuid|number|ref|reference")
_COUNT = re.compile(r"count|rows|\w+ed")


def placeholder(tool: Tool, arguments: Mapping[str, Any]) -> Any:
    """A field with an argument's name echoes it. A result with no declared fields echoes all arguments."""
    top, defs = schemas.tidy(tool.returns or {})
    names = tool.listed_parameters if isinstance(tool, ToolForPython) else {}
    arguments = {names.get(name, name): value for name, value in arguments.items()}

    def echoing(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {key: arguments.get(key, one) for key, one in value.items()} or {**_UNDECLARED, **arguments}

    result = _Success(defs).value(top, "result", _DEPTH)
    return [*map(echoing, result)] if isinstance(result, list) else echoing(result)


def _says(pattern: re.Pattern[str], name: Any) -> bool:
    return any(map(pattern.fullmatch, words_of(str(name))))


def _rank(value: Any) -> int:
    """The lower, the more a listed value reads as success."""
    if value is None or value is False or _says(_FAILURE, value):
        return 3
    return 2 if _says(_UNFINISHED, value) else 0 if value is True or _says(_SUCCESS, value) else 1


class _Success:
    """Makes values for the parts of one tidy schema."""

    def __init__(self, defs: Schema) -> None:
        self._defs = defs

    def value(self, schema: Any, name: str, depth: int) -> Any:
        if not depth:
            return None
        forms = self._forms(schema, depth)
        is_bad = _says(_FAILURE, name) or _says(_UNFINISHED, name)
        if is_bad and any("null" in types_of(form) for form in forms):
            return None
        form = min(forms, key=self._doubt)
        kind = next((kind for kind in types_of(form) if kind != "null"), "null" if "type" in form else "")
        if listed := [form["const"]] if "const" in form else form.get("enum"):
            return min(listed, key=(lambda one: (bool(one), _rank(one))) if is_bad else _rank)
        if kind == "array":
            # A result that is a list has one item, as an MCP tool's has where it declares no schema.
            return [self.value(form.get("items"), name, depth - 1)] if depth == _DEPTH else []
        if (
            kind == "object"
            or "properties" in form
            or (not kind and depth >= _DEPTH - 1 and name == "result")
        ):
            return {} if is_bad else self._fields(form, depth)
        return _scalar(kind, name, form, is_bad=is_bad)

    def _fields(self, form: Schema, depth: int) -> dict[str, Any]:
        fields = {key: self.value(one, key, depth - 1) for key, one in form.get("properties", {}).items()}
        # Code may take the mere presence of an optional `error` for a failure.
        return {
            key: value
            for key, value in fields.items()
            if not (value in ("", {}) and _says(_FAILURE, key) and key not in form.get("required", ()))
        }

    def _forms(self, schema: Any, depth: int) -> list[Schema]:
        form = schemas.flatten(schemas.as_dict(schema), self._defs)
        ways = form.pop("anyOf", None) or form.pop("oneOf", None)
        if not ways or not depth:
            return [form]
        return [schemas.merge(one, form) for way in ways for one in self._forms(way, depth - 1)]

    def _doubt(self, form: Schema) -> tuple[bool, bool]:
        """Orders a union's members: null last, and before it those that tell of a failure."""
        fixed = (
            (key, one["const"] if "const" in one else one["enum"][0])
            for key, one in [("", form), *form.get("properties", {}).items()]
            if isinstance(one, dict) and ("const" in one or len(one.get("enum", ())) == 1)
        )
        tags = [_rank(value) == 3 and not _says(_FAILURE, key) for key, value in fixed]
        is_failure = any(tags) if tags else any(_says(_FAILURE, key) for key in form.get("required", ()))
        return types_of(form) == ["null"], is_failure


def _scalar(kind: str, name: str, form: Schema, *, is_bad: bool) -> Any:
    words = words_of(name)
    if kind == "boolean" or (not kind and _says(_SUCCESS, name)):
        return not is_bad
    if kind in ("integer", "number"):
        if not is_bad and {"status", "http"} & set(words) and "exit" not in words:
            return 200
        return int(not is_bad and any(_says(one, name) for one in (_SUCCESS, _IDENTIFIER, _COUNT)))
    if kind != "string":
        return None
    if is_bad:
        return ""
    if _says(_OUTCOME, name):
        shown = [
            one for one in (form.get("default"), *form.get("examples", ())) if isinstance(one, str) and one
        ]
        return min([*shown, "ok"], key=_rank)
    return "dry-run" if _says(_IDENTIFIER, name) else ""
