"""Turn a fault that pydantic found in a user's file into one line."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from codemode_tasks.errors import SuiteError

Model = TypeVar("Model", bound=BaseModel)

_PLAIN_WORDS = {
    "missing": "is required",
    "model_type": "must be a mapping of keys to values",
    "dict_type": "must be a mapping of keys to values",
    "list_type": "must be a list, such as [a, b]",
    "string_type": "must be text; put it in quotes",
    "string_pattern_mismatch": "is blank",
}


def validate(model: type[Model], given: Any, place: str) -> Model:
    try:
        return model.model_validate(given)
    except ValidationError as invalid:
        first, *others = invalid.errors()
        steps = [f"item {step + 1}" if isinstance(step, int) else step for step in first["loc"]]
        path = ", ".join([place, *(step for step in steps if not step.startswith("["))])
        cause = _PLAIN_WORDS.get(first["type"], first["msg"].removeprefix("Value error, "))
        more = f" (and {len(others)} more)" if others else ""
        raise SuiteError(f"{path}: {cause}{more}") from None
