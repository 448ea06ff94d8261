"""Tools as typed Python stubs. The text leaves out its imports from `typing`."""

from collections.abc import Sequence

from codemode_harness.runtime.schema import schemas, source
from codemode_harness.runtime.schema.alternatives import flat_arguments
from codemode_harness.runtime.schema.shapes import (
    ANY,
    Atom,
    Choice,
    Container,
    Declared,
    Fields,
    Shape,
    ShapeReader,
    Values,
    WithNotes,
    result_shape,
    sentence,
    split_notes,
)
from codemode_harness.runtime.schema.source import docstring, is_plain_name, literal, numbered, one_line
from codemode_tasks.tool import Tool


def stubs(tools: Sequence[Tool], *, awaited: bool = False) -> str:
    """The source of the tools' types, then of their functions. Names must be valid already: see `rename`."""
    module = _StubModule(tools)
    functions = [f"async {function}" if awaited else function for function in module.functions]
    return "\n\n".join([*module.declarations, *functions])


def type_names(tools: Sequence[Tool]) -> list[str]:
    """The TypedDicts that `stubs` declares. The sandbox defines them, since code may call one."""
    return _StubModule(tools).typed_dicts


def parameter_order(tool: Tool) -> list[str]:
    """The stub's order: the required parameters, then the others."""
    schema = flat_arguments(tool.parameters).schema
    required = schema.get("required", ())
    return sorted(dict.fromkeys([*schema["properties"], *required]), key=lambda name: name not in required)


class _StubModule:
    """The stubs of several tools, which share their declared types."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self.declarations: list[str] = []
        self.typed_dicts: list[str] = []
        self._taken = {*source.BUILT_IN_NAMES, *(tool.name for tool in tools)}
        self._spellings: dict[Declared | Fields, str] = {}
        self._names: dict[tuple[str | None, str], str] = {}
        self._referred_ahead: set[str] = set()
        self.functions = [self._function(tool) for tool in tools]

    def _function(self, tool: Tool) -> str:
        left, defs, rules = flat_arguments(tool.parameters)
        reader, properties = ShapeReader(defs), left["properties"]
        del left["type"]
        fields = reader.take_fields(left)
        members = {member.key: member for member in fields.members}
        parameters, docs = [], [tool.description.strip(), rules]
        for name in parameter_order(tool):
            shape, notes = split_notes(members[name].shape)
            parameter = f"{name}: {self._annotation(shape, f'{tool.name} {name}')}"
            if not members[name].required:
                schema = schemas.as_dict(properties[name])
                default = literal(schema["default"]) if "default" in schema else "..."
                parameter += f" = {default}"
                notes = tuple(note for note in notes if note != f"default {default}")
            parameters.append(parameter)
            if notes:
                docs.append(f"{name}: {one_line(sentence(notes))}")
        if others := fields.others:
            name = numbered("others", members, "_")
            parameters.append(f"**{name}: {self._annotation(others, f'{tool.name} other')}")
        if notes := split_notes(reader.noted(ANY, left))[1]:
            docs.append(f"Arguments: {one_line(sentence(notes))}")
        result, notes = split_notes(result_shape(tool.returns))
        if notes:
            docs.append(f"Returns: {one_line(sentence(notes))}")
        returned = self._annotation(result, f"{tool.name} result")
        header = f"def {tool.name}({', '.join(parameters)}) -> {returned}:"
        text = "\n".join(line for line in docs if line)
        return f"{header}\n{docstring(text)}\n    ..." if text else f"{header} ..."

    def _annotation(self, shape: Shape, place: str) -> str:
        """The shape as an annotation. `place` gives a name to a type that has none."""
        match shape:
            case Atom(text):
                return text
            case Values(literals):
                return f"Literal[{', '.join(literals)}]"
            case Container(name, items):
                return f"{name}[{', '.join(self._annotation(item, f'{place} item') for item in items)}]"
            case Choice(members):
                parts = list(dict.fromkeys(self._annotation(member, place) for member in members))
                # `|` fails at run time on a forward reference, which is a string.
                quoted = any(part.startswith('"') for part in parts)
                return f"Union[{', '.join(parts)}]" if quoted else " | ".join(parts)
            case WithNotes(inner, notes):
                return f"Annotated[{self._annotation(inner, place)}, {literal(sentence(notes))}]"
            case Fields() | Declared():
                if shape not in self._spellings:
                    self._declare(shape, place)
                elif self._spellings[shape].startswith('"'):
                    self._referred_ahead.add(self._spellings[shape].strip('"'))
                return self._spellings[shape]

    def _declare(self, shape: Fields | Declared, place: str) -> None:
        given, whole = (shape.name, shape.shape) if isinstance(shape, Declared) else (None, shape)
        body, notes = split_notes(whole)
        if isinstance(body, Atom) and not given:
            self._spellings[shape] = self._annotation(whole, place)
            return
        name = numbered(schemas.type_name(given or place), self._taken, "")
        self._taken.add(name)
        self._spellings[shape] = f'"{name}"'
        if isinstance(body, Fields):
            declaration = self._typed_dict(name, body, notes)
        else:
            value = self._annotation(body, f"{name} value")
            # Neither None nor a string would work on both sides of a later `|`.
            value = f"Union[{value}]" if value == "None" or value.startswith('"') else value
            declaration = f"{name} = {value}{_comment(notes)}"
        # Two schemas can give one declaration, such as a pydantic model as argument and as result.
        reading = (given, declaration.replace(f'TypedDict("{name}"', "", 1).replace(name, "", 1))
        if reading in self._names and name not in self._referred_ahead:
            self._taken.remove(name)
            self._spellings[shape] = self._names[reading]
            return
        self._spellings[shape] = self._names[reading] = name
        self.declarations.append(declaration)
        if isinstance(body, Fields):
            self.typed_dicts.append(name)

    def _typed_dict(self, name: str, fields: Fields, notes: tuple[str, ...]) -> str:
        rows = []
        for member in fields.members:
            shape, own_notes = split_notes(member.shape)
            annotation = self._annotation(shape, f"{name} {member.key}")
            annotation = annotation if member.required else f"NotRequired[{annotation}]"
            rows.append((member.key, annotation, _comment(own_notes)))
        if fields.others:
            notes = (*notes, f"other keys: {self._annotation(fields.others, f'{name} other')}")
        if all(is_plain_name(key) for key, _, _ in rows):
            lines = [docstring(sentence(notes))] if notes else []
            lines += [f"    {key}: {annotation}{comment}" for key, annotation, comment in rows]
            return "\n".join([f"class {name}(TypedDict):", *(lines or ["    ..."])])
        lines = [f"    {literal(key)}: {annotation},{comment}" for key, annotation, comment in rows]
        return "\n".join([f'{name} = TypedDict("{name}", {{{_comment(notes)}', *lines, "})"])


def _comment(notes: tuple[str, ...]) -> str:
    return f"  # {one_line(sentence(notes))}" if notes else ""
