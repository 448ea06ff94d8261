"""Holds a request's body against the TypedDicts of its vendor's SDK.

pydantic would let too much through: it ignores unknown keys, and checks an `Iterable` only when it is read.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict

_JSON = {str: (str,), int: (int,), float: (int, float), bool: (bool,), NoneType: (NoneType,)}


def messages_misfits(body, *, beta=False):
    """Where a body for Anthropic's Messages departs from the SDK's types, as a list of sentences."""
    if beta:
        from anthropic.types.beta import message_create_params as params
    else:
        from anthropic.types import message_create_params as params
    is_streamed = body.get("stream") is True
    kind = params.MessageCreateParamsStreaming if is_streamed else params.MessageCreateParamsNonStreaming
    # The API's version 2023-06-01 takes these, and the SDK's types are those of a later one.
    typed = {name: value for name, value in body.items() if name not in ("temperature", "top_p", "top_k")}
    return misfits(typed, kind)


def responses_misfits(body):
    """Where a body for OpenAI's Responses departs from the SDK's types, as a list of sentences."""
    from openai.types.responses import response_create_params as params

    is_streamed = body.get("stream") is True
    kind = params.ResponseCreateParamsStreaming if is_streamed else params.ResponseCreateParamsNonStreaming
    return misfits(body, kind)


def misfits(value, kind, path="body"):
    origin, arguments = get_origin(kind), get_args(kind)
    if kind in (object, Any):
        return []
    if origin in (Annotated, Required, NotRequired):
        return misfits(value, arguments[0], path)
    if origin in (Union, UnionType):
        return _union_misfits(value, arguments, path)
    if origin is Literal:
        fits = any(type(value) is type(one) and value == one for one in arguments)
        return [] if fits else [f"{path}: {value!r} is none of {arguments}"]
    if is_typeddict(kind) and isinstance(value, dict):
        fields, required = _fields(kind)
        return [
            *(f"{path}.{name}: required" for name in required if name not in value),
            *(f"{path}.{name}: unknown key" for name in value if name not in fields),
            *(
                misfit
                for name in value.keys() & fields.keys()
                for misfit in misfits(value[name], fields[name], f"{path}.{name}")
            ),
        ]
    if origin in (dict, Mapping) and isinstance(value, dict):
        return [one for name, item in value.items() for one in misfits(item, arguments[1], f"{path}.{name}")]
    if _is_sequence(origin) and isinstance(value, list):
        return [one for at, item in enumerate(value) for one in misfits(item, arguments[0], f"{path}[{at}]")]
    # An SDK's own objects, which it takes in place of some dicts, are no JSON, so nothing fits them.
    if type(value) in _JSON.get(kind, ()):
        return []
    return [f"{path}: {value!r:.60} is no {getattr(kind, '__name__', kind)}"]


def _union_misfits(value, members, path):
    """None if any member fits, else those of the member that comes nearest."""
    found, tagged = [], [one for one in members if _is_tagged_alike(value, one)]
    for member in [one for one in members if not tagged or one in tagged or not is_typeddict(one)]:
        if not (own := misfits(value, member, path)):
            return []
        found.append(own)
    return min(found, key=lambda own: (own[0].startswith(f"{path}:"), len(own)))


def _is_tagged_alike(value, kind):
    if not (is_typeddict(kind) and isinstance(value, dict)):
        return False
    fields, _ = _fields(kind)
    tags = [tag for tag in ("type", "role") if tag in value]
    return bool(tags) and all(tag in fields and not misfits(value[tag], fields[tag]) for tag in tags)


def _is_sequence(origin):
    is_collection = isinstance(origin, type) and issubclass(origin, Iterable)
    return getattr(origin, "__name__", "") == "SequenceNotStr" or (
        is_collection and not issubclass(origin, Mapping)
    )


@cache
def _fields(kind):
    """A TypedDict's fields, and the required ones, which it can't tell itself from postponed annotations."""
    fields = get_type_hints(kind, include_extras=True)
    return fields, [name for name, hint in fields.items() if get_origin(hint) is Required]
