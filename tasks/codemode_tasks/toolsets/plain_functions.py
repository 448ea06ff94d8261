"""A typed Python function as a tool, in an environment that has no pydantic."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Optional

from codemode_tasks.errors import ToolError
from codemode_tasks.tool import Schema
from codemode_tasks.toolsets.plain_types import Fields, Schemas, from_fields, from_json, to_json
from codemode_tasks.toolsets.signatures import Signature


class PlainFunction(Signature):
    other_types = f"Use plain values or dataclasses, or install pydantic 2.7 or later for {sys.executable}"

    @staticmethod
    def jsonable(result: Any) -> Any:
        return to_json(result)

    @staticmethod
    def schema(hint: Any, *, of_result: bool = False) -> Schema | None:
        schemas = Schemas(of_result=of_result)
        with suppress(TypeError, NameError):
            return schemas.whole(schemas.of(hint))
        return None

    def _describe_parameters(self) -> Schema:
        self._fields: Fields = {}
        for parameter in self._parameters:
            hint = self._hints[parameter.name]
            try:
                if parameter.default is None:
                    from_json(hint, None)
            except ValueError:
                hint = Optional[hint]  # noqa: UP045 (not every hint has `|`)
            self._fields[parameter.name] = (hint, parameter.default)
        schemas = Schemas()
        return schemas.whole({"additionalProperties": False, **schemas.of_fields(self._fields)})

    def _values(self, arguments: Mapping[str, Any]) -> list[Any]:
        try:
            given = from_fields(self._fields, arguments)
        except ValueError as error:
            raise ToolError(f"Invalid arguments. {error}") from None
        return [given.get(parameter.name, parameter.default) for parameter in self._parameters]
