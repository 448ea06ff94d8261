"""A typed Python function as a tool: its definition, and JSON arguments as the values it expects."""

import inspect
import json
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import Annotated, Any, Literal, get_type_hints

import docstring_parser
from docstring_parser.google import DEFAULT_SECTIONS
from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from codemode_tasks.errors import SuiteError
from codemode_tasks.tool import Schema, Tool

HIDE_IT = "or, if it is no tool, start its name with _"
_GOOGLE_HEADINGS = {f"{section.title}:" for section in DEFAULT_SECTIONS}


def describe(function: Callable[..., Any]) -> Tool:
    """The definition of a function or an unbound method. Raises `SuiteError` if its signature won't do."""
    return TypedFunction(function).tool


class TypedFunction:
    def __init__(self, function: Callable[..., Any], name: str | None = None) -> None:
        self._name = name or function.__name__
        self._parameters = list(inspect.signature(function).parameters.values())
        if self._parameters and _is_self(self._parameters[0], function):
            del self._parameters[0]
        hints = self._hints(function)
        # Numbered fields, because a parameter may have a name that pydantic keeps for itself.
        fields: dict[str, Any] = {
            f"p{index}": self._field(parameter, hints) for index, parameter in enumerate(self._parameters)
        }
        self._model = create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)

        docs = _Docs(inspect.getdoc(function) or "", [parameter.name for parameter in self._parameters])
        parameters = self._model.model_json_schema(schema_generator=_Untitled)
        del parameters["title"]
        for key, text in docs.parameters.items():
            parameters["properties"].get(key, {}).setdefault("description", text)
        returns = _schema(hints["return"], "serialization") if "return" in hints else None
        if docs.returns:
            returns = _described(returns or {}, docs.returns)
        self.tool = Tool(
            name=self._name, description=docs.text, parameters=parameters, returns=returns or None
        )

    def bind(self, arguments: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Positional and keyword arguments of the annotated types. Raises `ValidationError`."""
        # Validated as JSON text, because strict models accept a date or an enum as a string only there.
        parsed = self._model.model_validate_json(json.dumps(dict(arguments)))
        positional, keywords = [], {}
        for index, parameter in enumerate(self._parameters):
            field = f"p{index}"
            own_default = parameter.default is not Parameter.empty and not isinstance(
                parameter.default, FieldInfo
            )
            value = (
                parameter.default
                if own_default and field not in parsed.model_fields_set
                else getattr(parsed, field)
            )
            if parameter.kind is Parameter.POSITIONAL_ONLY:
                positional.append(value)
            else:
                keywords[parameter.name] = value
        return positional, keywords

    def _hints(self, function: Callable[..., Any]) -> dict[str, Any]:
        try:
            return get_type_hints(function, include_extras=True)
        except Exception as error:
            raise SuiteError(
                f"The annotations of {self._name} can't be read: {error}. "
                "Import their types at the top of the file, outside `if TYPE_CHECKING`."
            ) from None

    def _field(self, parameter: Parameter, hints: Mapping[str, Any]) -> tuple[Any, Any]:
        name = parameter.name
        if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            stars = "*" if parameter.kind is Parameter.VAR_POSITIONAL else "**"
            raise SuiteError(f"{self._name} takes {stars}{name}. Name each parameter, {HIDE_IT}.")
        if name not in hints:
            raise SuiteError(
                f"Parameter {name} of {self._name} has no type. Annotate it ({name}: str), {HIDE_IT}."
            )
        hint = hints[name]
        if _schema(hint, "validation") is None:
            raise SuiteError(
                f"Parameter {name} of {self._name} has a type that JSON can't carry: "
                f"{inspect.formatannotation(hint)}. Use plain values, dataclasses or models, {HIDE_IT}."
            )
        if parameter.default is None and not _takes_none(hint):
            hint = hint | None  # `city: str = None` shows a default that the model must be able to pass.
        default = ... if parameter.default is Parameter.empty else parameter.default
        return Annotated[hint, Field(alias=name)], default


class _Docs:
    """A docstring's parts. Whatever isn't about one parameter or the result stays in the text."""

    def __init__(self, docstring: str, parameter_names: list[str]) -> None:
        self.text = docstring.strip()
        self.parameters: dict[str, str] = {}
        self.returns = ""
        try:
            parsed = docstring_parser.parse(docstring)
        except docstring_parser.ParseError:
            return
        parts = [(parsed.description or "").strip()]
        for section in parsed.meta:
            text = (section.description or "").strip()
            if isinstance(section, docstring_parser.DocstringParam) and section.arg_name in parameter_names:
                if text:
                    self.parameters[section.arg_name] = " ".join(text.split())
            elif section is parsed.returns:
                self.returns = " ".join(text.split())
            else:
                snippet = getattr(section, "snippet", None)
                heading = " ".join([section.args[0].capitalize(), *section.args[1:]])
                parts.append(f"{heading}: {snippet} {text}" if snippet else f"{heading}: {text}")
        if parsed.style is docstring_parser.DocstringStyle.GOOGLE:
            parts += _lines_left_out(docstring, [*parts, *self.parameters.values(), self.returns])
        self.text = "\n".join(part for part in parts if part)


def _lines_left_out(docstring: str, kept: list[str]) -> list[str]:
    """The docstring lines that the parser drops: unknown Google-style sections, and text after a section."""
    words = " ".join(" ".join(kept).split())
    return [
        line
        for line in map(str.strip, docstring.splitlines())
        if line not in _GOOGLE_HEADINGS and " ".join((line.partition(": ")[2] or line).split()) not in words
    ]


class _Untitled(GenerateJsonSchema):
    """Leaves out the titles that only repeat a field's name."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def _schema(hint: Any, mode: Literal["validation", "serialization"]) -> Schema | None:
    try:
        return TypeAdapter(hint).json_schema(mode=mode, schema_generator=_Untitled)
    except PydanticUserError:
        return None


def _takes_none(hint: Any) -> bool:
    try:
        TypeAdapter(hint).validate_python(None)
    except Exception:  # A user's validator may raise anything.
        return False
    return True


def _is_self(parameter: Parameter, function: Callable[..., Any]) -> bool:
    owner = function.__qualname__.rpartition(".")[0]
    return parameter.name == "self" and bool(owner) and not owner.endswith("<locals>")


def _described(schema: Schema, text: str) -> Schema:
    if "title" in schema and (name := schema["title"]).isidentifier() and name not in schema.get("$defs", {}):
        # The text is about this function's result, and other functions may return the same type.
        own = {key: value for key, value in schema.items() if key != "$defs"}
        schema = {"$ref": f"#/$defs/{name}", "$defs": {**schema.get("$defs", {}), name: own}}
    return {**schema, "description": f"{text} {schema.get('description', '')}".strip()}
