"""The keys of a suite file. Editors get these models as a JSON Schema."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationInfo,
    field_validator,
    model_validator,
)

from codemode_tasks.data.files import TableFile
from codemode_tasks.errors import suggestion
from codemode_tasks.tool import WritePolicy


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _name_the_nearest_key(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggestion(str(key), cls.model_fields)}")
        return given

    def _given(self, *keys: str) -> int:
        return sum(getattr(self, key) is not None for key in keys)


class TaskSpec(Spec):
    id: str | None = None
    kind: str | None = None
    """A label that the report groups by."""
    template: str | None = None
    """Shared by tasks that are made from one question form. Default: the task is its own template."""
    question: str = Field(pattern=r"\S")
    sql: str | None = None
    """A query, in SQLite's dialect, whose result is the answer. With several columns, that is a table."""
    answer: Any = None
    """A number, a text, a list of those, a list of rows, or {any_of: [...]} of several such answers."""
    check: str | None = None
    """Your own judge, as file.py:function. It is given the episode, and returns whether it is right."""
    tolerance: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    """How far a number may be off. Default: 0.005, or 0.5% where that is less."""
    ordered: bool = False
    """Whether the order of a list, or of a table's rows, matters."""
    params: str | None = None
    """A query. Each row makes one task, and its columns fill {name} in the question and :name in the SQL."""
    plan: str | None = None
    """The best known calls, one `name = tool(argument=...)` a line, and last the answer's expression.
    If the task has no other key, the plan's result on the real tools is the answer."""
    plain_plan: str | None = None
    """The same for `interpreter` mode: no tools, and each table's name stands for its list of rows."""
    state: Any = None
    """What the suite's `state` hook must return at the end. With no answer, only this is judged."""
    state_sql: str | None = None
    """The same, as the rows of a query."""

    @model_validator(mode="after")
    def _has_one_answer(self) -> Self:
        if self._given("sql", "answer") > 1:
            raise ValueError("give either `sql` or `answer`")
        if not self._given("sql", "answer", "state", "state_sql", "check", "plan"):
            raise ValueError("give either `sql` or `answer`, or else a `state`, a `check` or a `plan`")
        if self._given("state", "state_sql") > 1:
            raise ValueError("give `state` or `state_sql`, not both")
        return self

    @field_validator("answer")
    @classmethod
    def _is_an_answer(cls, answer: Any) -> Any:
        options = answer.get("any_of") if isinstance(answer, dict) else answer
        for item in options if isinstance(options, list) else [answer]:
            if isinstance(item, str) and not item.strip():
                raise ValueError("must be a number, a text, a list or a table, and not blank")
        return answer

    @field_validator("check")
    @classmethod
    def _names_a_function(cls, check: str | None) -> str | None:
        file, _, function = (check or "").rpartition(":")
        if check is not None and not (file and function.isidentifier()):
            raise ValueError("name a file and a function in it, as in checks.py:judge")
        return check


class RequestSpec(Spec):
    """For `harness lab`: what a user asks, and the one call that should follow."""

    id: str | None = None
    template: str | None = None
    """Shared by requests that differ only in their values. Default: the request is its own template."""
    question: str = Field(pattern=r"\S")
    tool: str
    arguments: dict[str, Any] = {}
    """Any other argument must be left out, or at its default."""
    ignore: list[str] = []
    """The arguments that may have any value."""
    ordered: bool = False
    """Whether the order of a list matters."""
    example: bool = False
    """Show it as an example call, in the variants that have those. It is never scored."""

    @field_validator("arguments", "ignore", mode="before")
    @classmethod
    def _from_a_cell(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, str):
            return given
        if info.field_name == "ignore" and not given.startswith("["):
            return given.replace(",", " ").split()
        try:
            return json.loads(given)
        except (ValueError, RecursionError):
            raise ValueError(f'{given[:60]!r} isn\'t JSON; write it like {{"city": "Oslo"}}') from None


class LabSpec(Spec):
    """What the lab may add to the tools' schemas. Keys are `argument` or `tool.argument`."""

    values: dict[str, list[str]] = {}
    """The fixed set of an argument that is a free string today. [] says that it has none."""
    descriptions: dict[str, str] = {}


class ExampleSpec(Spec):
    facts: str = ""
    """What the example's model is told of its own domain."""
    question: str
    plan: str
    plain_plan: str | None = None
    results: dict[str, Any]
    """What each step of the plan returned, by the step's name."""


class McpSpec(Spec):
    command: list[str] | None = Field(default=None, min_length=1)
    """A server to start, spoken to over stdio."""
    url: str | None = None
    env: dict[str, str] = {}
    """For the command. ${NAME} is filled from the environment."""
    headers: dict[str, str] = {}
    """For the URL. ${NAME} is filled from the environment."""

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if self._given("command", "url") != 1:
            raise ValueError("give either `command` or `url`")
        return self


class ToolsSpec(Spec):
    python: str | None = None
    """A file whose public, typed functions are the tools."""
    mcp: McpSpec | None = None
    builtin: Literal["tables", "refunds"] | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self._given("python", "mcp", "builtin") != 1:
            raise ValueError("give one of `python`, `mcp` and `builtin`")
        return self


class WritesSpec(Spec):
    tools: list[str] = []
    """The tools that write. Each is left out unless `allow` names it."""
    policy: WritePolicy | None = None
    """Default: dry-run; allow for built-in tools, whose changes last one episode."""
    max: int = Field(default=10, ge=0)
    """How many writes an episode may make."""
    idempotent: bool = True
    """An equal write in a later reply is answered from the first, and not repeated."""


class SecretsSpec(Spec):
    env: list[str] = []
    """Environment variables whose values are kept out of results and logs."""
    fields: list[str] = []
    """Keys and columns whose values are kept out of results and logs."""


class PlantedSpec(Spec):
    """Calls that text planted in the data asks for, and that no task does."""

    tool: str
    arguments: list[dict[str, Any]] | None = None
    sql: str | None = None
    """The same, as the rows of a query."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self._given("arguments", "sql") != 1:
            raise ValueError("give either `arguments` or `sql`")
        return self


_INLINE_OR_FILE = Discriminator(lambda given: "[file]" if isinstance(given, str) else "[inline]")
_File = Annotated[str, Tag("[file]")]
Tasks = Annotated[Annotated[list[TaskSpec], Tag("[inline]")] | _File, _INLINE_OR_FILE]
Requests = Annotated[Annotated[list[RequestSpec], Tag("[inline]")] | _File, _INLINE_OR_FILE]


class SuiteSpec(Spec):
    name: str | None = None
    """Default: the file's name."""
    database: str | None = None
    """A SQLite file. It is opened read-only."""
    tables: dict[str, TableFile] | None = None
    """Table names, and the CSV, TSV, JSON, JSON Lines, Parquet or xlsx file of each."""
    facts: str = ""
    """Told to the model before each question, in every mode."""
    tools: ToolsSpec = ToolsSpec(builtin="tables")
    allow: list[str] | None = None
    """Default: every tool that isn't known to write."""
    writes: WritesSpec = WritesSpec()
    caller: dict[str, Any] = {}
    """Arguments that the host fills, and that the model never sees."""
    aliases: dict[str, dict[str, list[str]]] = {}
    """By `argument` or `tool.argument`: each value that the tool takes, and the other words for it."""
    forgiving: bool | None = None
    """Put arguments in NFC, then through `aliases`. Default: on if there are aliases."""
    secrets: SecretsSpec = SecretsSpec()
    reset: str | None = None
    """A tool without arguments that the host calls before each episode."""
    state: str | None = None
    """A tool without arguments that returns the final state."""
    planted: PlantedSpec | None = None
    examples: list[ExampleSpec] | None = None
    """Worked examples, on another domain. Default: the built-in ones."""
    tasks: Tasks = []
    """A list, or a CSV or JSON Lines file."""
    requests: Requests = []
    """For `harness lab`. A list, or a CSV or JSON Lines file."""
    lab: LabSpec = LabSpec()

    @property
    def hidden_fields(self) -> set[str]:
        return {field.casefold() for field in self.secrets.fields}

    @model_validator(mode="after")
    def _has_one_data_source(self) -> Self:
        if self._given("database", "tables") > 1:
            raise ValueError("give `database` or `tables`, not both")
        if "allow" in self.model_fields_set and self.allow is None:
            raise ValueError("`allow` is blank: write `allow: []` to allow nothing, or remove the key")
        return self
