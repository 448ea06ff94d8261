"""A result's type on one line, for a stub that can't declare types."""

from codemode_harness.schema.shapes import (
    ANY,
    Atom,
    Choice,
    Container,
    Declared,
    Fields,
    Noted,
    Shape,
    Values,
    result_shape,
    sentence,
)
from codemode_harness.schema.source import literal, one_line
from codemode_tasks.tool import Schema


def result_outline(returns: Schema | None) -> str:
    """Empty if the result may be anything."""
    shape = result_shape(returns)
    return "" if shape == ANY else _outline(shape, set())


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
        case Noted(inner, notes):
            return f"{_outline(inner, shown)} ({one_line(sentence(notes))})"
        case Fields(members, others):
            parts = [
                f"{m.key if m.key.isidentifier() else literal(m.key)}{'' if m.required else '?'}: "
                + _outline(m.shape, shown)
                for m in members
            ]
            return (
                "{" + ", ".join(parts + ([f"other keys: {_outline(others, shown)}"] if others else [])) + "}"
            )
        case Declared(name=None):
            return "..." if shape in shown else _outline(shape.shape, shown | {shape})
        case Declared():
            if shape in shown:
                return str(shape.name)
            shown.add(shape)
            return f"{shape.name} {_outline(shape.shape, shown)}"
