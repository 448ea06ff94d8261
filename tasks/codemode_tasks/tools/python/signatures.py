"""A function's signature and docstring as a tool's definition, whatever reads the types."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import Any, get_type_hints

import docstring_parser
from docstring_parser.google import DEFAULT_SECTIONS

from codemode_tasks.errors import SuiteError
from codemode_tasks.tool import Schema, Tool

HIDE_IT = "or, if it is no tool, start its name with _"
_GOOGLE_HEADINGS = {f"{section.title}:" for section in DEFAULT_SECTIONS}


class Signature(ABC):
    """A function's definition as a tool, and its arguments. Raises `SuiteError` if the signature won't do."""

    other_types = "Use plain values, dataclasses or models"

    def __init__(self, function: Callable[..., Any], name: str | None = None) -> None:
        self._name = name or function.__name__
        self._parameters = list(inspect.signature(function).parameters.values())
        if self._parameters and _is_self(self._parameters[0], function):
            del self._parameters[0]
        self._hints = self._read_hints(function)
        for parameter in self._parameters:
            self._check(parameter)
        docs = _Docs(inspect.getdoc(function) or "", [parameter.name for parameter in self._parameters])
        parameters = self._describe_parameters()
        for key, text in docs.parameters.items():
            parameters["properties"].get(key, {}).setdefault("description", text)
        returns = self.schema(self._hints["return"], of_result=True) if "return" in self._hints else None
        if docs.returns:
            returns = _described(returns or {}, docs.returns)
        self.tool = Tool(
            name=self._name, description=docs.text, parameters=parameters, returns=returns or None
        )

    @staticmethod
    @abstractmethod
    def schema(hint: Any, *, of_result: bool = False) -> Schema | None:
        """The type's schema, or None if JSON can't carry it."""

    @staticmethod
    @abstractmethod
    def jsonable(result: Any) -> Any:
        """A function's result as plain values."""

    @abstractmethod
    def _describe_parameters(self) -> Schema: ...

    @abstractmethod
    def _values(self, arguments: Mapping[str, Any]) -> list[Any]:
        """A value of the annotated type for each parameter."""

    def bind(self, arguments: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Positional and keyword arguments of the annotated types. Raises if they don't fit."""
        positional, keywords = [], {}
        for parameter, value in zip(self._parameters, self._values(arguments), strict=True):
            if parameter.kind is Parameter.POSITIONAL_ONLY:
                positional.append(value)
            else:
                keywords[parameter.name] = value
        return positional, keywords

    def _read_hints(self, function: Callable[..., Any]) -> dict[str, Any]:
        try:
            return get_type_hints(function, include_extras=True)
        except Exception as error:
            raise SuiteError(
                f"The annotations of {self._name} can't be read: {error}. "
                "Import their types at the top of the file, outside `if TYPE_CHECKING`."
            ) from None

    def _check(self, parameter: Parameter) -> None:
        name = parameter.name
        if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            stars = "*" if parameter.kind is Parameter.VAR_POSITIONAL else "**"
            raise SuiteError(f"{self._name} takes {stars}{name}. Name each parameter, {HIDE_IT}.")
        if name not in self._hints:
            raise SuiteError(
                f"Parameter {name} of {self._name} has no type. Annotate it ({name}: str), {HIDE_IT}."
            )
        if self.schema(self._hints[name]) is None:
            raise SuiteError(
                f"Parameter {name} of {self._name} has a type that JSON can't carry: "
                f"{inspect.formatannotation(self._hints[name])}. {self.other_types}, {HIDE_IT}."
            )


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


def _is_self(parameter: Parameter, function: Callable[..., Any]) -> bool:
    owner = function.__qualname__.rpartition(".")[0]
    return parameter.name == "self" and bool(owner) and not owner.endswith("<locals>")


def _described(schema: Schema, text: str) -> Schema:
    if "title" in schema and (name := schema["title"]).isidentifier() and name not in schema.get("$defs", {}):
        # The text is about this function's result, and other functions may return the same type.
        own = {key: value for key, value in schema.items() if key != "$defs"}
        schema = {"$ref": f"#/$defs/{name}", "$defs": {**schema.get("$defs", {}), name: own}}
    return {**schema, "description": f"{text} {schema.get('description', '')}".strip()}
