"""A typed Python function as a tool: its definition, and JSON arguments as the values it expects."""

import json
from collections.abc import Callable, Mapping
from inspect import Parameter
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from codemode_tasks.tool import Schema, Tool
from codemode_tasks.toolsets.plain_types import as_builtin
from codemode_tasks.toolsets.signatures import Signature

_ANY: TypeAdapter[Any] = TypeAdapter(Any)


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
        plain = to_jsonable_python(result, by_alias=True, inf_nan_mode="constants", fallback=as_builtin)
        if b"null" in _ANY.dump_json(plain):
            # Inside a model, pydantic turns some NaNs into null without a word.
            json.dumps(_ANY.dump_python(result), allow_nan=False, skipkeys=True, default=lambda _: None)
        return plain

    def _describe_parameters(self) -> Schema:
        # Numbered fields, because a parameter may have a name that pydantic keeps for itself.
        fields: dict[str, Any] = {f"p{index}": self._field(one) for index, one in enumerate(self._parameters)}
        self._model = create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)
        parameters: Schema = self._model.model_json_schema(schema_generator=_Untitled)
        del parameters["title"]
        return parameters

    def _values(self, arguments: Mapping[str, Any]) -> list[Any]:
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
    """Leaves out the titles that only repeat a field's name."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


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
