"""A typed Python function as a tool: its definition, and JSON arguments as the values it expects."""

import dataclasses
import json
from collections.abc import Callable, Iterable, Mapping
from inspect import Parameter
from types import GeneratorType, NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, TypeAdapter, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from codemode_tasks.tool import Schema, Tool
from codemode_tasks.tools.json_values import BYTES, BYTES_SCHEMA, is_blank, to_base64, with_bytes
from codemode_tasks.tools.python.plain_functions import as_builtin
from codemode_tasks.tools.python.signatures import Signature

_ANY: TypeAdapter[Any] = TypeAdapter(Any)
_SCALARS = frozenset({str, int, float, bool, NoneType})


def describe(function: Callable[..., Any]) -> Tool:
    """The definition of a function or an unbound method. Raises `SuiteError` if its signature won't do."""
    return TypedFunction(function).tool


class TypedFunction(Signature):
    @staticmethod
    def schema(hint: Any, *, of_result: bool = False) -> Schema | None:
        try:
            return TypeAdapter(hint).json_schema(
                mode="serialization" if of_result else "validation", schema_generator=_Untitled
            )
        except PydanticUserError:
            return None

    @staticmethod
    def jsonable(result: Any) -> Any:
        return to_jsonable_python(
            _prepared(result), by_alias=True, fallback=lambda value: _prepared(as_builtin(value))
        )

    def _describe_parameters(self) -> Schema:
        # Numbered fields, because a parameter may have a name that pydantic keeps for itself.
        fields: dict[str, Any] = {f"p{index}": self._field(one) for index, one in enumerate(self._parameters)}
        self._model = create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)
        parameters: Schema = self._model.model_json_schema(schema_generator=_Untitled)
        del parameters["title"]
        self._takes_bytes = '"contentEncoding"' in json.dumps(parameters, default=str)
        return parameters

    def _values(self, arguments: Mapping[str, Any]) -> list[Any]:
        if self._takes_bytes:
            # pydantic's own decoding is a setting, which a user's model doesn't inherit.
            given = with_bytes(dict(arguments), self.tool.parameters)
            parsed = self._model.model_validate(given, strict=False)
        else:
            # Validated as JSON text, because strict models accept a date or an enum as a string only there.
            parsed = self._model.model_validate_json(json.dumps(dict(arguments)))
        values = []
        for index, parameter in enumerate(self._parameters):
            field, default = f"p{index}", parameter.default
            is_own = default is not Parameter.empty and not isinstance(default, FieldInfo)
            values.append(
                default if is_own and field not in parsed.model_fields_set else getattr(parsed, field)
            )
        return values

    def _field(self, parameter: Parameter) -> tuple[Any, Any]:
        hint = self._hints[parameter.name]
        if parameter.default is None and not _takes_none(hint):
            hint = hint | None  # `city: str = None` shows a default that the model must be able to pass.
        default = ... if parameter.default is Parameter.empty else parameter.default
        about = Field(alias=parameter.name, description=text) if (text := _text_of(hint)) else None
        return Annotated[hint, about or Field(alias=parameter.name)], default


class _Untitled(GenerateJsonSchema):
    """Leaves out the titles that only repeat a field's name, and gives bytes as base64."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def bytes_schema(self, schema: object) -> Schema:
        return dict(BYTES_SCHEMA)

    def encode_default(self, dft: Any) -> Any:
        return super().encode_default(_prepared(dft))


def _prepared(value: Any) -> Any:
    """The value with null for blanks and base64 for bytes. One that holds neither comes back as itself."""
    if isinstance(value, dict):
        changes = _changes(value.items())
        return {**value, **changes} if changes else value
    if isinstance(value, list | tuple | set | frozenset):
        changes = _changes(enumerate(value))
        return [changes.get(place, item) for place, item in enumerate(value)] if changes else value
    if isinstance(value, BYTES):
        return to_base64(value)
    if isinstance(value, GeneratorType | map | filter | zip):
        return _prepared(list(value))
    if isinstance(value, BaseModel):
        return _prepared_model(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return fields | changes if (changes := _changes(fields.items())) else value
    return None if is_blank(value) else value


def _changes(items: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    return {
        key: new for key, old in items if type(old) not in _SCALARS and (new := _prepared(old)) is not old
    }


def _prepared_model(model: BaseModel) -> Any:
    if not (changes := _changes(model)):
        return model
    dumped = model.model_dump(by_alias=False, warnings=False)
    for name in changes.keys() & dumped.keys() if isinstance(dumped, dict) else ():
        # A field with a serializer of its own, such as `Base64Bytes`, would be encoded twice.
        if [dumped[name]] != [_ANY.dump_python(getattr(model, name), by_alias=False, warnings=False)]:
            del changes[name]
    return model.model_copy(update=changes).model_dump(by_alias=True, warnings=False)


def _text_of(hint: Any) -> str:
    """The plain text in `Annotated[int, "In grams"]`, which pydantic passes over."""
    members = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
    notes = [note for one in members if get_origin(one) is Annotated for note in get_args(one)[1:]]
    return " ".join(note for note in notes if isinstance(note, str))


def _takes_none(hint: Any) -> bool:
    try:
        TypeAdapter(hint).validate_python(None)
    except Exception:  # A user's validator may raise anything.
        return False
    return True
