"""Run a stub's text, and ask its types about values."""

import types
import typing
import warnings
from typing import Annotated, Any, ForwardRef, Literal, Never, NotRequired, Union, get_args, get_origin

from codemode_harness.runtime.schema.source import TYPING_NAMES


def evaluate(text):
    namespace = {name: getattr(typing, name) for name in TYPING_NAMES}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        exec(compile(text, "stubs", "exec"), namespace)
    return namespace


def accepts(hint, value, namespace):
    def ok(hint, value):
        if isinstance(hint, str | ForwardRef):
            return ok(namespace[getattr(hint, "__forward_arg__", hint)], value)
        origin, parts = get_origin(hint), get_args(hint)
        if hint is Any or hint is Never:
            return hint is Any
        if origin in (Annotated, NotRequired):
            return ok(parts[0], value)
        if origin in (Union, types.UnionType):
            return any(ok(part, value) for part in parts)
        if origin is Literal:
            return any(type(part) is type(value) and part == value for part in parts)
        if origin is list:
            return isinstance(value, list) and all(ok(parts[0], item) for item in value)
        if origin is tuple:
            return isinstance(value, list) and len(value) == len(parts) and all(map(ok, parts, value))
        if origin is dict:
            return isinstance(value, dict) and all(ok(parts[1], item) for item in value.values())
        if typing.is_typeddict(hint):
            return (
                isinstance(value, dict)
                and hint.__required_keys__ <= value.keys()
                and all(ok(part, value[key]) for key, part in hint.__annotations__.items() if key in value)
            )
        plain = {None: [type(None)], float: [int, float]}.get(hint, [hint])
        assert set(plain) <= {str, int, float, bool, type(None)}, hint
        return type(value) in plain

    return ok(hint, value)
