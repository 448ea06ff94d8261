"""A JSON Schema read as a type. What a type can't say is kept beside it, as notes."""

import json
from dataclasses import dataclass, field
from typing import Any

from codemode_harness.runtime.schema import schemas
from codemode_harness.runtime.schema.schemas import descend, types_of
from codemode_harness.runtime.schema.source import literal, one_line
from codemode_tasks.tool import Schema

_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_OBJECT_KEYS = ("properties", "required", "additionalProperties")
_ARRAY_KEYS = ("items", "prefixItems", "additionalItems")


@dataclass(frozen=True)
class Atom:
    text: str


@dataclass(frozen=True)
class Values:
    literals: tuple[str, ...]


@dataclass(frozen=True)
class Container:
    name: str
    items: tuple["Shape", ...]


@dataclass(frozen=True)
class Choice:
    members: tuple["Shape", ...]


@dataclass(frozen=True)
class WithNotes:
    shape: "Shape"
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Member:
    key: str
    shape: "Shape"
    required: bool


@dataclass(frozen=True)
class Fields:
    members: tuple[Member, ...]
    others: "Shape | None"
    """The type of further keys, where the schema invites them."""


@dataclass(unsafe_hash=True)
class Declared:
    """A type that a stub declares. Equal ones are declared once, whichever tools they come from."""

    identity: str
    name: str | None = field(compare=False)
    shape: "Shape" = field(compare=False, repr=False)
    """The type itself, filled in after the instance is made, since a recursive type contains that."""


Shape = Atom | Values | Container | Choice | WithNotes | Fields | Declared
ANY, _NEVER, _NONE = Atom("Any"), Atom("Never"), Atom("None")


def result_shape(returns: Schema | None) -> Shape:
    top, defs = schemas.tidy(returns or {})
    return ShapeReader(defs).read(top)


def result_outline(returns: Schema | None) -> str:
    """A result's type on one line, or an empty text if it may be anything."""
    shape = result_shape(returns)
    return "" if shape == ANY else _outline(shape, set())


def split_notes(shape: Shape) -> tuple[Shape, tuple[str, ...]]:
    return (shape.shape, shape.notes) if isinstance(shape, WithNotes) else (shape, ())


def sentence(notes: tuple[str, ...]) -> str:
    text = ""
    for note in notes:
        text += note if not text else f" {note}" if text.endswith(".") else f"; {note}"
    return text


class ShapeReader:
    """Reads the parts of one tidy schema as shapes."""

    def __init__(self, defs: Schema) -> None:
        self._defs = defs
        self._declared: dict[str, Declared] = {}
        self._merging: set[str] = set()

    def read(self, schema: Any) -> Shape:
        left = dict(schemas.as_dict(schema))
        if left.get("not") in ({}, True):
            return _NEVER
        constraints = left.keys() - schemas.ANNOTATIONS
        if constraints == {"allOf"} and len(left["allOf"]) == 1:
            shape = self.read(left.pop("allOf")[0])
        elif constraints == {"$ref"}:
            name = left.pop("$ref").removeprefix(schemas.DEFS)
            shape = self._declare(self._defs[name], name)
        elif (merged := _merged_names(left)) & self._merging:
            shape = ANY  # Merging recursive types could go on for ever, so notes describe the rest.
        elif constraints & {"$ref", "allOf", "properties"}:
            # A default belongs to the parameter, so it stays out of the type that others may share.
            own = {key: left.pop(key) for key in list(left) if key not in ("default", "title")}
            self._merging |= merged
            shape = self._declare(own, left.pop("title", None))
            self._merging -= merged
        else:
            shape = self._take_type(left)
        return self.noted(shape, left)

    def take_fields(self, left: Schema) -> Fields:
        properties, required = left.pop("properties", {}), left.pop("required", ())
        others = left.pop("additionalProperties", None)
        if "patternProperties" in left:
            left.update({} if others is None else {"additionalProperties": others})
            others = True
        members = tuple(
            Member(key, self.read(properties.get(key, True if others is None else others)), key in required)
            for key in dict.fromkeys([*properties, *required])
        )
        return Fields(members, None if others is None or others is False else self.read(others))

    def noted(self, shape: Shape, left: Schema) -> Shape:
        """The shape, with a note for each keyword that it didn't take."""
        notes = [str(left[key]).strip() for key in ("title", "description") if left.get(key)]
        for key, value in left.items():
            if key not in ("title", "description"):
                whole = schemas.inline({key: value}, self._defs)
                notes += [f"{name} {literal(part)}" for name, part in whole.items()]
        shape, inner = split_notes(shape)
        return WithNotes(shape, tuple(dict.fromkeys((*notes, *inner)))) if notes or inner else shape

    def _declare(self, schema: Schema, name: str | None) -> Shape:
        # Keys are sorted, so that schemas which differ only in their order are one type.
        identity = json.dumps([name, schema, schemas.reachable(schema, self._defs)], sort_keys=True)
        if identity not in self._declared:
            declared = self._declared[identity] = Declared(identity, name and str(name), ANY)
            left = schemas.flatten(schema, self._defs)
            shape = self._take_type(left)
            declared.shape = self.noted(shape, left)
        return self._declared[identity]

    def _take_type(self, left: Schema) -> Shape:
        """The schema's type. The keywords that it says are removed from `left`."""
        if left.get("not") in ({}, True):
            left.clear()
            return _NEVER
        if values := _take_values(left):
            return values
        combinator = next((key for key in ("anyOf", "oneOf") if key in left), None)
        if combinator and "properties" not in left:
            return self._take_choice(left, combinator)
        implied = ["object"] if "properties" in left else []
        types = left.pop("type", implied)
        names = [types] if isinstance(types, str) else types
        return _choice([self._take_one_type(left, name) for name in names]) if names else ANY

    def _take_choice(self, left: Schema, combinator: str) -> Shape:
        members = left.pop(combinator)
        shared = {key: left.pop(key) for key in ("type", *_OBJECT_KEYS, *_ARRAY_KEYS) if key in left}
        shape = _choice([self.read(schemas.merge(schemas.as_dict(member), shared)) for member in members])
        if combinator == "oneOf" and len(members) > 1:
            shape, notes = split_notes(shape)
            return WithNotes(shape, (*notes, "matches exactly one"))
        return shape

    def _take_one_type(self, left: Schema, name: str) -> Shape:
        if name == "array":
            return self._take_array(left)
        if name != "object":
            return Atom(_SCALARS.get(name, "Any"))
        closed = left.get("additionalProperties") is False and "patternProperties" not in left
        fields = self.take_fields(left)
        return fields if fields.members or closed else Container("dict", (Atom("str"), fields.others or ANY))

    def _take_array(self, left: Schema) -> Shape:
        first, rest = schemas.tuple_keywords(left)
        if not left.get(first):
            return Container("list", (self.read(left.pop(rest, True)),))
        size = len(left[first])
        if left.get("minItems") != size or not (left.get("maxItems") == size or left.get(rest) is False):
            return Container("list", (ANY,))
        for key in ("minItems", "maxItems", rest):
            left.pop(key, None)
        return Container("tuple", tuple(map(self.read, left.pop(first))))


def _merged_names(schema: Schema) -> set[str]:
    return {name for part in descend(schema, ["allOf"]) if (name := schemas.referred(part))}


def _take_values(left: Schema) -> Shape | None:
    key = "const" if "const" in left else "enum"
    if key not in left:
        return None
    values = [left[key]] if key == "const" else left[key]
    if any(isinstance(value, list | dict) for value in values):
        return None
    del left[key]
    if "type" in left:
        values = [value for value in values if _is_of(value, types_of(left))]
        del left["type"]
    return _choice([_NONE if value is None else Values((literal(value),)) for value in values])


def _is_of(value: Any, types: list[str]) -> bool:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return {bool: "boolean", str: "string"}.get(type(value), "null") in types
    return "number" in types or ("integer" in types and float(value).is_integer())


def _choice(shapes: list[Shape]) -> Shape:
    members = [
        member for shape in shapes for member in (shape.members if isinstance(shape, Choice) else (shape,))
    ]
    literals = [text for member in members if isinstance(member, Values) for text in member.literals]
    joined = Values(tuple(dict.fromkeys(literals)))
    members = list(dict.fromkeys(joined if isinstance(m, Values) else m for m in members if m != _NEVER))
    if len(members) <= 1:
        return members[0] if members else _NEVER
    if len(members) == 2 and _NONE in members:
        # In `T | None` the notes are about T, so they move outside the union, where they read better.
        shape, notes = split_notes(members[1 - members.index(_NONE)])
        if notes:
            inner, more = split_notes(_choice([shape, _NONE]))
            return WithNotes(inner, (*notes, *more))
    return Choice(tuple(members))


def _outline(shape: Shape, shown: set[Declared]) -> str:
    match shape:
        case Atom(text):
            return text
        case Values(literals):
            return " | ".join(literals)
        case Container(name, items):
            return f"{name}[{', '.join(_outline(item, shown) for item in items)}]"
        case Choice(members):
            return " | ".join(_outline(member, shown) for member in members)
        case WithNotes(inner, notes):
            return f"{_outline(inner, shown)} ({one_line(sentence(notes))})"
        case Fields(members, others):
            parts = [
                f"{m.key if m.key.isidentifier() else literal(m.key)}{'' if m.required else '?'}: "
                + _outline(m.shape, shown)
                for m in members
            ]
            parts += [f"other keys: {_outline(others, shown)}"] if others else []
            return "{" + ", ".join(parts) + "}"
        case Declared(name=None):
            return "..." if shape in shown else _outline(shape.shape, shown | {shape})
        case Declared():
            if shape in shown:
                return str(shape.name)
            shown.add(shape)
            return f"{shape.name} {_outline(shape.shape, shown)}"
