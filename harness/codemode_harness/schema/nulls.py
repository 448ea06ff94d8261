"""Null for an optional argument that can't be null means that it is left out, as it does in Python."""

from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any

from jsonschema import ValidationError
from jsonschema.protocols import Validator

Place = tuple[str | int, ...]


def holds_null(value: Any) -> bool:
    waiting = [value]
    while waiting:
        if (one := waiting.pop()) is None:
            return True
        if isinstance(one, dict | list):
            waiting += one.values() if isinstance(one, dict) else one
    return False


def without_refused_nulls(arguments: Mapping[str, Any], validator: Validator) -> dict[str, Any]:
    """At any depth. A null stays where the schema takes it, in a list, and under a required key."""
    given = dict(arguments)
    places, _ = _refused_nulls(validator.iter_errors(given))
    if places:
        places -= _missing(validator.iter_errors(_without(given, places)))
        given = _without(given, places)
    return given


def _refused_nulls(errors: Iterable[ValidationError]) -> tuple[set[Place], int]:
    """The keys whose null is refused, and the number of other errors."""
    places: set[Place] = set()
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


def _by_alternative(error: ValidationError) -> Iterable[tuple[set[Place], int]]:
    for _, group in groupby(error.context, lambda one: tuple(one.relative_schema_path)[:1]):
        yield _refused_nulls(group)


def _missing(errors: Iterable[ValidationError]) -> set[Place]:
    places: set[Place] = set()
    for error in errors:
        places |= _missing(error.context)
        if error.validator == "required" and isinstance(error.validator_value, list):
            places |= {(*error.absolute_path, name) for name in error.validator_value}
    return places


def _without(value: Any, places: set[Place], here: Place = ()) -> Any:
    if isinstance(value, list):
        return [_without(item, places, (*here, index)) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    return {
        key: _without(item, places, (*here, key)) for key, item in value.items() if (*here, key) not in places
    }
