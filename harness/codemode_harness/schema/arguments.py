"""Check a call's arguments against its tool's schema. One rule serves every mode: nothing is converted."""

import json
from collections.abc import Mapping
from typing import Any

from jsonschema import Draft202012Validator, ValidationError
from jsonschema.exceptions import SchemaError, best_match
from jsonschema.validators import validator_for
from referencing import Registry

from codemode_harness import prompts
from codemode_harness.errors import UsageError
from codemode_tasks.errors import choices
from codemode_tasks.tool import Tool

_TYPE_WORDS = {
    "string": "a text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "an object",
    "null": "null",
}


class ArgumentChecker:
    def __init__(self, tool: Tool) -> None:
        self._tool = tool
        dialect = validator_for(tool.parameters, default=Draft202012Validator)
        # With an empty registry, a schema's $ref is never fetched from the network.
        self._validator = dialect(tool.parameters, registry=Registry())

    def problem(self, arguments: Mapping[str, Any]) -> str | None:
        schema, name = self._tool.parameters, self._tool.name
        known = schema.get("properties", {})
        is_open = schema.get("additionalProperties") or schema.keys() & {"patternProperties", "allOf", "$ref"}
        for given in arguments:
            if given not in known and not is_open:
                return prompts.UNKNOWN_ARGUMENT.format(tool=name, name=given, choices=choices(given, known))
        try:
            error = best_match(self._validator.iter_errors(arguments))
        except RecursionError:
            return prompts.WRONG_VALUE.format(tool=name, place="an argument", cause="it is nested too deeply")
        except Exception as error:
            cause = error.message if isinstance(error, SchemaError) else error
            raise UsageError(f"The schema of {name} is faulty: {cause}. Mend it, or leave it out.") from None
        return None if error is None else _explain(error, name)


def _explain(error: ValidationError, tool: str) -> str:
    place = ".".join(map(str, error.absolute_path))
    given = error.instance
    # For `T | None`, the useful error is the one from the branch for T.
    branches = (
        [error, *error.context] if error.context else list(error.parent.context if error.parent else [error])
    )
    here = [other for other in branches if other.absolute_path == error.absolute_path]
    allowed: list[Any] = [value for other in here if other.validator == "enum" for value in _listed(other)]
    if allowed:
        valid = choices(str(given), map(str, allowed))
        return prompts.WRONG_CHOICE.format(tool=tool, place=place, given=_short(given), choices=valid)
    if error.validator == "required" and isinstance(given, dict):
        names = ", ".join(repr(name) for name in _listed(error) if name not in given)
        return prompts.MISSING_ARGUMENT.format(tool=tool, names=names, place=f" in {place}" if place else "")
    others = [other for other in here if other.validator not in ("type", "anyOf", "oneOf")]
    types = dict.fromkeys(name for other in here if other.validator == "type" for name in _listed(other))
    if others or not types:
        cause = (others or [error])[0].message[-300:]
        return prompts.WRONG_VALUE.format(tool=tool, place=place or "the call", cause=cause)
    expected = " or ".join(_TYPE_WORDS.get(name, name) for name in types)
    text = prompts.WRONG_TYPE.format(tool=tool, place=place, expected=expected, given=_short(given))
    if isinstance(given, dict) and "string" in types:
        fields = [key for key, value in given.items() if isinstance(value, str)]
        if len(fields) == 1 or place in fields:
            text += prompts.PASS_THE_FIELD.format(field=place if place in fields else fields[0])
    return text


def _listed(error: ValidationError) -> list[Any]:
    value = error.validator_value
    return value if isinstance(value, list) else [value]


def _short(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 80 else f"{text[:80]}..."
