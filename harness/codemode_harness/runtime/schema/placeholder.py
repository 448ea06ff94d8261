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
    """A dry run's result. A field echoes the argument of its name, and with no declared fields all are."""
    top, defs = schemas.tidy(tool.returns or {})
    names = tool.listed_parameters if isinstance(tool, ToolForPython) else {}
    arguments = {names.get(name, name): value for name, value in arguments.items()}

    def echoing(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {key: arguments.get(key, one) for key, one in value.items()} or {**_UNDECLARED, **arguments}

    result = _SuccessValues(defs).value(top, "result", _DEPTH)
    return [*map(echoing, result)] if isinstance(result, list) else echoing(result)


def _has_word(pattern: re.Pattern[str], name: Any) -> bool:
    return any(map(pattern.fullmatch, words_of(str(name))))


def _rank(value: Any) -> int:
    """A value's rank from 0 to 3: the lower, the more it reads as success."""
    if value is None or value is False or _has_word(_FAILURE, value):
        return 3
    return 2 if _has_word(_UNFINISHED, value) else 0 if value is True or _has_word(_SUCCESS, value) else 1


class _SuccessValues:
    """Makes values for the parts of one tidy schema."""

    def __init__(self, defs: Schema) -> None:
        self._defs = defs

    def value(self, schema: Any, name: str, depth: int) -> Any:
        if not depth:
            return None
        forms = self._forms(schema, depth)
        is_bad = _has_word(_FAILURE, name) or _has_word(_UNFINISHED, name)
        if is_bad and any("null" in types_of(form) for form in forms):
            return None
        form = min(forms, key=self._preference)
        kind = next((kind for kind in types_of(form) if kind != "null"), "null" if "type" in form else "")
        if listed := [form["const"]] if "const" in form else form.get("enum"):
            return min(listed, key=(lambda one: (bool(one), _rank(one))) if is_bad else _rank)
        if kind == "array":
            # A result that is a list has one item, as an MCP tool's has where it declares no schema.
            return [self.value(form.get("items"), name, depth - 1)] if depth == _DEPTH else []
        is_untyped_result = not kind and depth >= _DEPTH - 1 and name == "result"
        if kind == "object" or "properties" in form or is_untyped_result:
            return {} if is_bad else self._fields(form, depth)
        return _scalar(kind, name, form, is_bad=is_bad)

    def _fields(self, form: Schema, depth: int) -> dict[str, Any]:
        fields = {key: self.value(one, key, depth - 1) for key, one in form.get("properties", {}).items()}
        # Code may take the mere presence of an optional `error` for a failure.
        return {
            key: value
            for key, value in fields.items()
            if not (value in ("", {}) and _has_word(_FAILURE, key) and key not in form.get("required", ()))
        }

    def _forms(self, schema: Any, depth: int) -> list[Schema]:
        form = schemas.flatten(schemas.as_dict(schema), self._defs)
        ways = form.pop("anyOf", None) or form.pop("oneOf", None)
        if not ways or not depth:
            return [form]
        return [schemas.merge(one, form) for way in ways for one in self._forms(way, depth - 1)]

    def _preference(self, form: Schema) -> tuple[bool, bool]:
        """The sort key of a union's members: null last, and before it those that tell of a failure."""
        fixed = (
            (key, one["const"] if "const" in one else one["enum"][0])
            for key, one in [("", form), *form.get("properties", {}).items()]
            if isinstance(one, dict) and ("const" in one or len(one.get("enum", ())) == 1)
        )
        tags = [_rank(value) == 3 and not _has_word(_FAILURE, key) for key, value in fixed]
        is_failure = any(tags) if tags else any(_has_word(_FAILURE, key) for key in form.get("required", ()))
        return types_of(form) == ["null"], is_failure


def _scalar(kind: str, name: str, form: Schema, *, is_bad: bool) -> Any:
    words = words_of(name)
    if kind == "boolean" or (not kind and _has_word(_SUCCESS, name)):
        return not is_bad
    if kind in ("integer", "number"):
        if not is_bad and {"status", "http"} & set(words) and "exit" not in words:
            return 200
        return int(not is_bad and any(_has_word(one, name) for one in (_SUCCESS, _IDENTIFIER, _COUNT)))
    if kind != "string":
        return None
    if is_bad:
        return ""
    if _has_word(_OUTCOME, name):
        shown = (form.get("default"), *form.get("examples", ()), "ok")
        return min((one for one in shown if isinstance(one, str) and one), key=_rank)
    return "dry-run" if _has_word(_IDENTIFIER, name) else ""
