"""Validate against schemas as servers write them: in any draft, named or not, with ECMAScript patterns."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import regress
from jsonschema import (
    Draft4Validator,
    Draft201909Validator,
    Draft202012Validator,
    SchemaError,
    ValidationError,
)
from jsonschema.protocols import Validator
from jsonschema.validators import extend, validator_for
from referencing import Registry

from codemode_tasks.tool import Schema

# The last two allow a list as `items`, and `true` as `exclusiveMinimum`.
_DRAFTS = (Draft202012Validator, Draft201909Validator, Draft4Validator)


def validator_of(schema: Schema) -> Validator:
    """A validator of the draft that the schema names, or else of one that it fits. Raises `SchemaError`."""
    # jsonschema would return to the named draft's own validator at each `$ref` to the root.
    unnamed = {key: value for key, value in schema.items() if key != "$schema"}
    errors = []
    drafts: list[Any] = [validator_for(schema, default=_DRAFTS[0]), *_DRAFTS]
    for draft in dict.fromkeys(drafts):
        try:
            draft.check_schema(unnamed, format_checker=None)
        except SchemaError as error:
            errors.append(error)
        else:
            # With an empty registry, a `$ref` is never fetched from the network.
            validator: Validator = _with_ecmascript_patterns(draft)(unnamed, registry=Registry())
            return validator
    raise errors[0]


@cache
def _with_ecmascript_patterns(draft: Any) -> Any:
    def pattern(validator: Any, pattern: str, value: Any, _: Schema) -> Iterator[ValidationError]:
        if isinstance(value, str) and not _matcher(pattern)(value):
            yield ValidationError(f"{value!r} does not match {pattern!r}")

    def by_pattern(validator: Any, patterns: Schema, value: Any, _: Schema) -> Iterator[ValidationError]:
        for pattern, child in patterns.items() if isinstance(value, dict) else ():
            for key in filter(_matcher(pattern), value):
                yield from validator.descend(value[key], child, path=key, schema_path=pattern)

    def others(validator: Any, child: Any, value: Any, schema: Schema) -> Any:
        patterns = schema.get("patternProperties", ()) if isinstance(value, dict) else ()
        matched = {key: True for pattern in patterns for key in filter(_matcher(pattern), value)}
        listed = {"properties": schema.get("properties", {}) | matched}
        return draft.VALIDATORS["additionalProperties"](validator, child, value, listed)

    keywords = {"pattern": pattern, "patternProperties": by_pattern, "additionalProperties": others}
    return extend(draft, keywords)  # type: ignore[no-untyped-call]


@lru_cache(maxsize=1024)
def _matcher(pattern: str) -> Callable[[str], Any]:
    python = ecmascript = None
    with suppress(re.error):
        python = re.compile(pattern)
    try:
        ecmascript = regress.Regex(pattern, "u")
    except regress.RegressError:
        if python:
            return python.search
        ecmascript = regress.Regex(pattern)

    def matches(text: str) -> bool:
        # A Python tool's `\w` takes any letter, and ECMAScript's only ASCII ones. The tool has the last word.
        if python and not text.isascii() and python.search(text):
            return True
        return ecmascript.find(text.encode(errors="replace").decode()) is not None

    return matches
