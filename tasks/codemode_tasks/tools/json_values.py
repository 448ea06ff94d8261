"""A tool's result as JSON, within limits on its size. It runs on Python 3.10, with no package.

A blank such as NaN becomes null, and bytes become base64. The limits are well above what real tools need.
"""

import base64
import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from codemode_tasks.errors import ResultUnpassed, SuiteError, ToolError
from codemode_tasks.tool import Schema

MAX_TOOLS = 2_000
MAX_RESULT_BYTES = 30_000_000
"""A result's size as JSON. It is below the sandboxes' limit, so a result reaches every mode or none."""
MAX_ERROR_CHARACTERS = 2_000
START_SECONDS = 60.0

BYTES = (bytes, bytearray, memoryview)
BYTES_SCHEMA: Schema = {"contentEncoding": "base64", "type": "string"}


def as_result(plain: Any) -> tuple[Any, bytes]:
    """Plain values with null for NaN and the infinities, and their JSON. Raises `ResultUnpassed`."""
    try:
        try:
            text = _compact(plain)
        except ValueError:
            plain = json.loads(json.dumps(plain), parse_constant=lambda _: None)
            text = _compact(plain)
    except (ValueError, TypeError, RecursionError) as error:
        raise not_json(error) from None
    check_result_size(len(text))
    return plain, text


def not_json(cause: Exception) -> ResultUnpassed:
    said = "it holds itself, or is nested too deeply" if isinstance(cause, RecursionError) else cause
    return ResultUnpassed(f"The tool ran, but its result is not JSON: {said}.")


def check_result_size(size: int) -> None:
    if size > MAX_RESULT_BYTES:
        raise ResultUnpassed(
            f"The result is {size:,} bytes, and the limit is {MAX_RESULT_BYTES:,}. Ask for less."
        )


def check_tool_count(count: int, source: str) -> None:
    if count > MAX_TOOLS:
        raise SuiteError(f"{source} offers more than {MAX_TOOLS:,} tools, which is the limit. Offer fewer.")


def shortened(error: str) -> str:
    text = error
    if len(error) > MAX_ERROR_CHARACTERS:
        # Never within a word, since the start of a key wouldn't be recognised and hidden.
        kept = re.sub(r"(?<![\w+/=.%-])[\w+/=.%-]{1,300}\Z", "", error[:MAX_ERROR_CHARACTERS])
        text = f"{kept} [{len(error) - len(kept):,} more characters]"
    return text.encode(errors="backslashreplace").decode()


def is_blank(value: Any) -> bool:
    """Whether it is pandas' NaT or NA, or a decimal that is no number. Floats are left to `as_result`."""
    if isinstance(value, Decimal):
        return not value.is_finite()
    return type(value).__name__ in ("NaTType", "NAType")


def to_base64(data: bytes | bytearray | memoryview) -> str:
    return base64.b64encode(bytes(data)).decode()


def from_base64(text: str) -> bytes:
    """The bytes of a text in base64. Padding is required, or most plain words would pass."""
    try:
        return base64.b64decode(text.replace("\n", "").replace("\r", ""), altchars=b"-_", validate=True)
    except ValueError:
        raise ValueError("must be bytes in base64, with its padding") from None


def with_bytes(arguments: dict[str, Any], parameters: Schema) -> Any:
    """The arguments, with bytes wherever the schema asks for base64 and takes no other text."""

    def alternatives(schema: Any) -> Iterator[Schema]:
        if not isinstance(schema, dict):
            return
        yield schema
        if "$ref" in schema:
            yield from alternatives(parameters.get("$defs", {}).get(schema["$ref"].rpartition("/")[2]))
        for key in ("anyOf", "oneOf", "allOf"):
            for member in schema.get(key, ()):
                yield from alternatives(member)

    def decoded(value: Any, given: list[Any], place: tuple[str, ...]) -> Any:
        schemas = [one for schema in given for one in alternatives(schema)]
        if isinstance(value, dict):
            return {
                k: decoded(v, [_of_key(one, k) for one in schemas], (*place, k)) for k, v in value.items()
            }
        if isinstance(value, list):
            return [decoded(v, [_of_item(one, n) for one in schemas], place) for n, v in enumerate(value)]
        texts = [one for one in schemas if one.get("type") == "string"]
        if not (isinstance(value, str) and texts and all(map(_is_for_bytes, texts))):
            return value
        try:
            return from_base64(value)
        except ValueError as error:
            raise ToolError(f"Invalid arguments. {'.'.join(place)}: {error}") from None

    return decoded(arguments, [parameters], ())


def _compact(plain: Any) -> bytes:
    return json.dumps(plain, allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode()


def _is_for_bytes(schema: Schema) -> bool:
    """Whether we decode it. A type with a `format`, such as pydantic's `Base64Bytes`, decodes itself."""
    return schema.get("contentEncoding") == "base64" and "format" not in schema


def _of_key(schema: Schema, key: str) -> Any:
    return schema.get("properties", {}).get(key, schema.get("additionalProperties"))


def _of_item(schema: Schema, number: int) -> Any:
    first = schema.get("prefixItems", ())
    return first[number] if number < len(first) else schema.get("items")
