"""Checks a call's arguments against its tool's schema. One rule serves every mode: nothing is converted."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from typing import Any

from jsonschema import ValidationError
from jsonschema.exceptions import SchemaError, best_match
from jsonschema.protocols import Validator

from codemode_harness import prompts
from codemode_harness.errors import UsageError
from codemode_harness.runtime.schema.alternatives import flat_arguments
from codemode_tasks.errors import choices
from codemode_tasks.tool import Tool
from codemode_tasks.tools.json_schema import validator_of

_Place = tuple[str | int, ...]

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
        self._shown, _, self._rules = flat_arguments(tool.parameters)

    @cached_property
    def _validator(self) -> Validator:
        """The validator of the schema as the tool gave it, which may be stricter than the one shown."""
        return validator_of(self._tool.parameters)

    def as_meant(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments without each null that stands for an optional key that is left out."""
        given = dict(arguments)
        if _holds_null(given):
            with suppress(Exception):  # `problem` names a faulty schema, or too deep a value.
                return _without_refused_nulls(given, self._validator)
        return given

    def problem(self, arguments: Mapping[str, Any]) -> str | None:
        """What is wrong with the arguments, in words for the model, or None."""
        known, name = self._shown["properties"], self._tool.name
        is_open = (
            self._shown.get("additionalProperties")
            or "patternProperties" in self._shown
            or self._tool.parameters.keys() & {"allOf", "$ref"}
        )
        for given in arguments:
            if given not in known and not is_open:
                return prompts.UNKNOWN_ARGUMENT.format(tool=name, name=given, choices=choices(given, known))
        try:
            error = best_match(_in_nearest_form(self._validator.iter_errors(self.as_meant(arguments))))
        except RecursionError:
            return prompts.WRONG_VALUE.format(tool=name, place="an argument", cause="it is nested too deeply")
        except Exception as error:
            cause = error.message if isinstance(error, SchemaError) else error
            raise UsageError(f"The schema of {name} is faulty: {cause}. Mend it, or leave it out.") from None
        return None if error is None else f"{_explain(error, name)} {self._rules}".strip()


def _in_nearest_form(errors: Iterable[ValidationError]) -> Iterator[ValidationError]:
    """The errors, with only those of the alternative that the call was meant for where it has several."""

    def distance(found: list[ValidationError]) -> tuple[bool, int]:
        return any(one.validator in ("const", "enum") and len(one.path) == 1 for one in found), len(found)

    for error in errors:
        if error.context and not error.absolute_path:
            forms = groupby(error.context, lambda one: one.relative_schema_path[0])
            yield from _in_nearest_form(min((list(found) for _, found in forms), key=distance))
        else:
            yield error


def _explain(error: ValidationError, tool: str) -> str:
    place = ".".join(map(str, error.absolute_path))
    given = error.instance
    # For `T | None`, the useful error is the one from the branch for T.
    siblings = error.parent.context if error.parent else [error]
    branches = [error, *error.context] if error.context else siblings
    here = [other for other in branches if other.absolute_path == error.absolute_path]
    if error.validator == "oneOf" and not error.context:
        return prompts.WRONG_VALUE.format(tool=tool, place=place or "the call", cause=prompts.SEVERAL_FORMS)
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


def _holds_null(value: Any) -> bool:
    waiting = [value]
    while waiting:
        if (one := waiting.pop()) is None:
            return True
        if isinstance(one, dict | list):
            waiting += one.values() if isinstance(one, dict) else one
    return False


def _without_refused_nulls(arguments: Mapping[str, Any], validator: Validator) -> dict[str, Any]:
    """The arguments without refused nulls, at any depth. One in a list or under a required key stays."""
    given = dict(arguments)
    places, _ = _refused_nulls(validator.iter_errors(given))
    if places:
        places -= _missing(validator.iter_errors(_without(given, places)))
        given = _without(given, places)
    return given


def _refused_nulls(errors: Iterable[ValidationError]) -> tuple[set[_Place], int]:
    """The keys whose null is refused, and the number of other errors."""
    places: set[_Place] = set()
    others = 0
    for error in errors:
        place, schema = tuple(error.absolute_path), error.schema
        # OpenAPI 3.0's `nullable` gives null a meaning of its own, which leaving it out would lose.
        has_meaning = isinstance(schema, dict) and schema.get("nullable") is True
        if error.instance is None and place and isinstance(place[-1], str) and not has_meaning:
            places.add(place)
        elif error.context and error.instance is not None:
            # Only the alternative that was meant counts: another may refuse a null that this one takes.
            found, unmended = min(_by_alternative(error), key=lambda one: (one[1], len(one[0])))
            places |= found
            others += unmended
        else:
            others += 1
    return places, others


def _by_alternative(error: ValidationError) -> Iterable[tuple[set[_Place], int]]:
    for _, group in groupby(error.context, lambda one: tuple(one.relative_schema_path)[:1]):
        yield _refused_nulls(group)


def _missing(errors: Iterable[ValidationError]) -> set[_Place]:
    places: set[_Place] = set()
    for error in errors:
        places |= _missing(error.context)
        if error.validator == "required" and isinstance(error.validator_value, list):
            places |= {(*error.absolute_path, name) for name in error.validator_value}
    return places


def _without(value: Any, places: set[_Place], here: _Place = ()) -> Any:
    if isinstance(value, list):
        return [_without(item, places, (*here, index)) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    return {
        key: _without(item, places, (*here, key)) for key, item in value.items() if (*here, key) not in places
    }
