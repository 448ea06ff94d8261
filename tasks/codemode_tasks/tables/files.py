"""One entry under `tables:`: a file, and the settings that settle what it leaves open."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, GetJsonSchemaHandler, field_validator, model_validator

from codemode_tasks.errors import suggestion


class TableFile(BaseModel):
    """A table's file. Only `path` is needed: where a file is ambiguous, the error names the setting."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    path: str = Field(
        min_length=1,
        description="A CSV, TSV, JSON, JSON Lines, Parquet, xlsx or SQLite file, relative to the suite.",
    )
    sheet: str | None = Field(
        default=None,
        description="Which part to read: a workbook's sheet, a SQLite file's table, or a JSON object's key.",
    )
    encoding: str = Field(default="utf-8", description="A text file's encoding, such as cp1252 or utf-16.")
    separator: str | None = Field(
        default=None,
        pattern=r'^[^"\r\n]$',
        description="The character between cells. Default: whichever of , ; | and tab fits the file.",
    )
    header_row: int | None = Field(
        default=None, ge=1, description="The line or sheet row, from 1, that names the columns."
    )
    footer_rows: int | None = Field(
        default=None, ge=0, description="How many rows at the end, such as totals, aren't data."
    )
    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal mark: '.' for 1,234.5 and ',' for 1.234,5."
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        default=None, description="How to read 01/02/2024: dmy is 1 February, mdy is 2 January."
    )
    missing: tuple[str, ...] = Field(
        default=(), description="Cell texts that mean no value, such as n/a. An empty cell always does."
    )
    types: dict[str, Literal["text", "number"]] = Field(
        default={}, description="Columns to read as text, exactly as written, or as numbers."
    )

    @model_validator(mode="before")
    @classmethod
    def _from_bare_path(cls, value: Any) -> Any:
        for key in value if isinstance(value, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggestion(str(key), cls.model_fields)}")
        return {"path": value} if isinstance(value, str) else value

    @field_validator("missing", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        markers = value if isinstance(value, list | tuple) else [value]
        # YAML has turned an unquoted `null` into None.
        return ["null" if marker is None else marker for marker in markers]

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str) -> str:
        try:
            "a".encode(value)
        except (LookupError, ValueError):
            raise ValueError(f"{value!r} is no known encoding; try utf-8, cp1252 or utf-16") from None
        return value

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        rendered = handler(schema)
        # `properties` and `required` bind mappings only, so a bare path passes too.
        handler.resolve_ref_schema(rendered)["type"] = ["object", "string"]
        return rendered
