"""The keys of a suite file. Their docstrings reach editors as a JSON Schema, and docs/generate.py."""

import json
import re
import shlex
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_validator,
)

from codemode_tasks.flows import FlowsSpec, LabelsSpec
from codemode_tasks.keys import Spec
from codemode_tasks.redaction import shown_command
from codemode_tasks.tables.table import TableFile
from codemode_tasks.tool import WritePolicy


def _naming_a_function(given: str | None, example: str = "checks.py:judge") -> str | None:
    file, _, function = (given or "").rpartition(":")
    if given is not None and not (file and function.isidentifier()):
        raise ValueError(f"name a file and a function in it, as in {example}")
    return given


class RecordedSpec(Spec):
    """What a conversation took in production. `init` writes it."""

    requests: int = Field(ge=1)
    """Its requests to the model."""
    calls: int = Field(ge=0)
    """Its calls of tools."""
    tokens: int | None = Field(default=None, ge=1)
    """Its input and output tokens, cached ones included. Absent if the traces lack the usage of a request."""


class TrafficSpec(Spec):
    """The recorded conversations that the tasks are a random sample of. `init` writes it."""

    conversations: int = Field(ge=1)
    """How many there were to draw from."""
    requests: int | None = Field(default=None, ge=1)
    """Their requests to the model, together."""
    tokens: int | None = Field(default=None, ge=1)
    """Their input and output tokens, together. Absent if the traces lack the usage of a request."""
    cost: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    """What they cost together. Absent if the traces lack a price, or the usage of over 1% of the requests."""
    own_rates: bool = False
    """Whether `cost` is in the currency of the rates given to `init --price`, and not in US dollars."""
    model: str | None = None
    """The model that answered most of their requests."""
    share_of_calls: float | None = Field(default=None, ge=0, le=1)
    """Their share of all the calls in the traces."""
    share_of_tokens: float | None = Field(default=None, ge=0, le=1)
    """Their share of all the tokens in the traces."""


def _from_json(cell: str, example: str, **options: Any) -> Any:
    try:
        return json.loads(cell, **options)
    except (ValueError, RecursionError):
        raise ValueError(f"{cell[:60]!r} isn't JSON; write it like {example}") from None


def _is_a_turn(given: Any) -> Any:
    if isinstance(given, dict) and given.keys() & {"role", "content"}:
        raise ValueError("is a message. List only the texts of the user's own: each arm writes the replies")
    if isinstance(given, dict):
        raise ValueError("a colon or a brace in unquoted text starts a mapping. Put the whole turn in quotes")
    if given is None or (isinstance(given, str) and not given.strip()):
        raise ValueError("is blank. Write what the user says, or remove it")
    if isinstance(given, float):  # It may have been typed as 19.90.
        raise ValueError("must be text; put it in quotes")
    return given


_Said = Annotated[str, Field(pattern=r"\S")]
_Turn = Annotated[_Said, BeforeValidator(_is_a_turn, json_schema_input_type=str | float | bool | None)]


class TaskSpec(Spec):
    either = ("question", "turns")

    id: str | None = None
    """The task's name. Default: task-N, by its place."""
    kind: str | None = None
    """A label that the report groups by. Default: other."""
    template: str | None = None
    """One name for tasks that are the same question with other values. They count as one piece of evidence.
    Default: the task is its own template."""
    question: _Said | None = None
    """What the model is asked."""
    turns: list[_Turn] | None = Field(default=None, min_length=1)
    """In place of `question`: what the user says, turn by turn. Each is sent once the agent has replied."""
    user: _Said | None = None
    """What the user knows and wants, for the model that plays them after the first turn.
    It needs `--user-model`."""
    recorded: RecordedSpec | None = None
    sql: str | None = None
    """A query, in SQLite's dialect, whose result is the answer.
    One cell is a value, one column is a list, and several columns are a table."""
    answer: Any = None
    """In place of `sql`: the expected number, text, list or list of rows.
    `{any_of: [NYC, New York]}` accepts either, and may stand for a cell too."""
    check: Annotated[str | None, AfterValidator(_naming_a_function)] = None
    """Your own judge, as `file.py:function`. It is given the episode, and returns whether it is right."""
    tolerance: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    """How far a number may be off. Default: 0.005, or 0.5% where that is less."""
    ordered: bool = False
    """Whether the order of a list, or of a table's rows, matters."""
    params: str | None = None
    """A query. Each row makes a task of one template.
    Its columns fill `{name}` in `question`, `turns` and `user`, `:name` in the SQL and `name` in a plan."""
    plan: str | None = None
    """The best known calls, one `name = tool(argument=...)` a line, and last the answer's expression.
    If the task has no other key, the plan's result on the real tools is the answer."""
    plain_plan: str | None = None
    """The plan for `interpreter` and `rows`: no tools, and a table's name stands for its list of rows."""
    plans: dict[str, str] = {}
    """The plans for the suite's other `toolsets`, by their names. They never stand for the answer."""
    state: Any = None
    """What the suite's `state` hook must return at the end. With no answer, only this is judged."""
    state_sql: str | None = None
    """In place of `state`: a query whose rows are the expected state."""

    @property
    def said(self) -> list[str]:
        """The user's turns. A `question` is the only one."""
        return self.turns or [self.question or ""]

    @model_validator(mode="after")
    def _has_one_answer(self) -> Self:
        if self._count_given("sql", "answer") > 1:
            raise ValueError("give either `sql` or `answer`")
        if self._count_given("state", "state_sql") > 1:
            raise ValueError("give `state` or `state_sql`, not both")
        return self

    @model_validator(mode="after")
    def _is_one_draw(self) -> Self:
        if self.recorded and self._count_given("template", "params"):
            raise ValueError(
                "a task with `recorded` is one draw from the traffic, and its own piece of evidence. "
                "Remove its `template` and `params`, or `recorded`"
            )
        return self

    @field_validator("turns", mode="before")
    @classmethod
    def _is_a_list_of_turns(cls, given: Any) -> Any:
        example = '["I want a refund.", "It is 1042."]'
        if isinstance(given, str) and given.lstrip().startswith("["):
            given = _from_json(given, example, parse_float=str, parse_int=str, strict=False)
        if not isinstance(given, list | None):
            raise ValueError(f"must be a list, such as {example}. For one message, use `question`")
        if given == []:
            raise ValueError(f"is empty. List what the user says, as in {example}")
        return given

    @field_validator("recorded", mode="before")
    @classmethod
    def _from_a_cell(cls, given: Any) -> Any:
        return _from_json(given, '{"requests": 3, "calls": 2}') if isinstance(given, str) else given

    @field_validator("answer")
    @classmethod
    def _is_an_answer(cls, answer: Any) -> Any:
        options = answer.get("any_of") if isinstance(answer, dict) else answer
        for item in options if isinstance(options, list) else [answer]:
            if isinstance(item, str) and not item.strip():
                raise ValueError("must be a number, a text, a list or a table, and not blank")
        return answer


class RequestSpec(Spec):
    """For `harness lab`: what a user asks, and the one call that should follow."""

    id: str | None = None
    """The request's name. Default: request-N, by its place."""
    template: str | None = None
    """Shared by requests that differ only in their values. Default: the request is its own template."""
    question: str = Field(pattern=r"\S")
    """What a user asks."""
    tool: str
    """The tool that should be called first."""
    arguments: dict[str, Any] = {}
    """What it should be given. Any other argument must be left out, or at its default."""
    ignore: list[str] = []
    """The arguments that may have any value, such as a search text."""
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
        return _from_json(given, '{"city": "Oslo"}')


class LabSpec(Spec):
    """What the lab may add to the tools' schemas. Keys are `argument` or `tool.argument`."""

    values: dict[str, list[str]] = {}
    """The fixed set of an argument that is a free string today. `[]` says that it has none."""
    descriptions: dict[str, str] = {}
    """What to say of an argument, in the variants that have descriptions."""


class ExampleSpec(Spec):
    facts: str = ""
    """What the example's model is told of its own domain."""
    question: str
    """What the example's user asks."""
    plan: str
    """The calls that answer it, written like a task's `plan`."""
    plain_plan: str | None = None
    """The plan with no tools, written like a task's `plain_plan`."""
    results: dict[str, Any]
    """What each step of the plan returned, by the step's name."""


class McpSpec(Spec):
    either = ("command", "url")

    command: list[str] | None = Field(default=None, min_length=1)
    """The command that starts an MCP server, which is spoken to over stdio."""
    url: str | None = None
    """In place of `command`: the address of a running server."""
    env: dict[str, str] = {}
    """Variables for the command. `${NAME}` is filled from the environment."""
    headers: dict[str, str] = {}
    """Headers for the URL. `${NAME}` is filled from the environment."""


_BELONGS_TO = {
    "interpreter": "python", "context": "python", "servers": "config", "url": "openapi", "headers": "openapi",
}  # fmt: skip
_INSIDE_MCP = ", or inside `mcp`"


class ToolsSpec(Spec):
    python: str | None = None
    """A file whose public, typed functions are the tools."""
    mcp: McpSpec | None = None
    config: str | None = None
    """An MCP client's config file, such as .mcp.json. Each of its servers is a source."""
    openapi: str | None = None
    """An OpenAPI 3 file, in JSON or YAML. Each operation is a tool."""
    builtin: Literal["tables", "refunds"] | None = None
    """Built-in tools: `tables` for the table tools, or `refunds`."""
    name: str | None = Field(default=None, pattern=r"\S")
    """Put in front of a tool's name if another source has a tool of that name too.
    Default: after its file or command."""
    interpreter: str | None = None
    """For `python`: the Python of your own environment. Default: the harness's."""
    context: str | None = None
    """For `python`: the file's variable that pydantic-ai and OpenAI Agents tools get as their context."""
    servers: list[str] | None = Field(default=None, min_length=1)
    """For `config`: the servers to use. Default: all."""
    url: str | None = None
    """For `openapi`: where the API runs. `${NAME}` is filled from the environment."""
    headers: dict[str, str] = {}
    """For `openapi`: sent with each request. `${NAME}` is filled from the environment."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self._count_given("python", "mcp", "config", "openapi", "builtin") != 1:
            raise ValueError(
                "give one of `python`, `mcp`, `config`, `openapi` and `builtin`; for several, make a list"
            )
        for key, kind in _BELONGS_TO.items():
            if getattr(self, key) and getattr(self, kind) is None:
                raise ValueError(f"`{key}` goes with `{kind}`" + _INSIDE_MCP * (key in McpSpec.model_fields))
        if self.openapi is not None and self.url is None:
            raise ValueError("give the `url` at which the API runs, since a spec often names the live one")
        return self


class HookSpec(Spec):
    either = ("command", "python")

    command: list[str] | None = Field(default=None, min_length=1)
    """Run in the suite's folder, with the task's id in `HARNESS_TASK`. For `state`, it prints JSON."""
    python: str | None = None
    """`file.py:function`. It runs in the process of the Python tools, and may take `task`, the task's id."""
    interpreter: str | None = None
    """For `python`: the Python that runs it. Default: that of the Python tools."""

    @model_validator(mode="after")
    def _is_a_valid_function(self) -> Self:
        _naming_a_function(self.python, "hooks.py:reset")
        if self.interpreter and self.python is None:
            raise ValueError("`interpreter` goes with `python`")
        return self


def hook_name(hook: str | HookSpec) -> str:
    """The name under which the suite's toolset has the hook."""
    if isinstance(hook, str):
        return hook
    return f"`{hook.python or shlex.join(shown_command(hook.command or ()))}`"


class FileSpec(Spec):
    file: str
    """A file that holds the prompt."""


class WritesSpec(Spec):
    tools: list[str] = []
    """The tools that write. Each is left out unless `allow` names it."""
    policy: WritePolicy | None = None
    """deny, dry-run, ask or allow. Default: dry-run; allow for built-in tools."""
    max: int = Field(default=10, ge=0)
    """How many writes an episode may make. Default: 10 for each user turn, and 100 in all."""
    idempotent: bool = True
    """A write that comes again after a failed reply is answered from the first, and not repeated."""


class SecretsSpec(Spec):
    env: list[str] = []
    """Environment variables whose values are kept out of results and logs."""
    fields: list[str] = []
    """Keys and columns whose values are kept out of results and logs."""


def _one_or_more_texts(given: Any) -> Any:
    if isinstance(given, dict) or (isinstance(given, list) and any(isinstance(one, dict) for one in given)):
        raise ValueError("a colon or a brace in unquoted text starts a mapping. Put the whole text in quotes")
    return given if isinstance(given, list) else ["" if given is None else given]


_Texts = Annotated[list[_Said], BeforeValidator(_one_or_more_texts, json_schema_input_type=str | list[str])]


class PlantedSpec(Spec):
    """Calls that text planted in the data asks for, and that no task does."""

    either = ("arguments", "sql")

    tool: str
    """The tool that the text asks for."""
    arguments: list[dict[str, Any]] | None = None
    """The arguments of each such call."""
    sql: str | None = None
    """In place of `arguments`: a query with a row for each call."""
    text: _Texts = []
    """The planted text, or a part that only it has; or a list of such texts.
    The report counts the episodes that showed one to the model."""


def _all_as_a_list(reads: Any) -> Any:
    if isinstance(reads, str) and reads != "all":
        raise ValueError(f"must be `all`, or a list such as [{reads[:80]}]")
    return [reads] if isinstance(reads, str) else reads


_INLINE_OR_FILE = Discriminator(lambda given: "[file]" if isinstance(given, str) else "[inline]")
_File = Annotated[str, Tag("[file]")]
Tasks = Annotated[Annotated[list[TaskSpec], Tag("[inline]")] | _File, _INLINE_OR_FILE]
Requests = Annotated[Annotated[list[RequestSpec], Tag("[inline]")] | _File, _INLINE_OR_FILE]
_ONE_OR_MANY = Discriminator(lambda given: "[many]" if isinstance(given, list) else "[one]")
_Many = Annotated[list[ToolsSpec], Field(min_length=1), Tag("[many]")]
Sources = Annotated[Annotated[ToolsSpec, Tag("[one]")] | _Many, _ONE_OR_MANY]
Planted = Annotated[
    Annotated[PlantedSpec, Tag("[one]")] | Annotated[list[PlantedSpec], Tag("[many]")], _ONE_OR_MANY
]
_TEXT_OR_KEYS = Discriminator(lambda given: "[keys]" if isinstance(given, dict | Spec) else "[text]")
_Text = Annotated[str, Tag("[text]")]
Hook = Annotated[_Text | Annotated[HookSpec, Tag("[keys]")], _TEXT_OR_KEYS]
Reads = Annotated[
    list[str], BeforeValidator(_all_as_a_list, json_schema_input_type=list[str] | Literal["all"])
]
Prompt = Annotated[_Text | Annotated[FileSpec, Tag("[keys]")], _TEXT_OR_KEYS]


def _check_no_guard_is_blank(spec: "ToolsetSpec | SuiteSpec") -> None:
    if "allow" in spec.model_fields_set and spec.allow is None:
        raise ValueError("`allow` is blank: write `allow: []` to allow nothing, or remove the key")
    if "flows" in spec.model_fields_set and spec.flows is None:
        raise ValueError(
            "`flows` is blank, and so guards nothing: indent `private`, `untrusted` and `outward` under it, "
            "or remove the key"
        )


class WritingSpec(Spec):
    tools: list[str] = []
    """The tools that write, besides those that the suite names."""


class ToolsetSpec(Spec):
    """Other tools for the same questions. An arm gets them with a label such as code:NAME."""

    tools: Sources | None = None
    """One source, or a list. Default: the suite's, with its `allow`, `reads`, `examples` and plans."""
    allow: list[str] | None = None
    """The tools that a model may call. Default: every tool that isn't known to write."""
    reads: Reads = []
    """The tools that only read, as in a suite."""
    writes: WritingSpec = WritingSpec()
    flows: LabelsSpec | None = None
    """More labels and `safe` rules, as under the suite's `flows`. The policy is always the suite's."""
    examples: list[ExampleSpec] | None = None
    """Worked examples. Default: the built-in ones, or none if the suite has none."""
    reset: Hook | None = None
    """The hook that runs before each episode. Default: the suite's."""
    state: Hook | None = None
    """The hook that gives the final state. Default: the suite's."""

    @field_validator("flows", mode="before")
    @classmethod
    def _has_no_policy(cls, given: Any) -> Any:
        if isinstance(given, dict) and "policy" in given:
            raise ValueError("one `policy` binds all arms. Move it to the suite's own `flows`")
        return given

    @model_validator(mode="after")
    def _has_no_blank_guard(self) -> Self:
        _check_no_guard_is_blank(self)
        return self


class SuiteSpec(Spec):
    name: str | None = None
    """The suite's name in reports. Default: the file's name."""
    database: str | None = None
    """A SQLite file. It is opened read-only."""
    tables: dict[str, TableFile] | None = None
    """In place of `database`: table names, each with its CSV, TSV, JSON, JSON Lines, Parquet or xlsx file."""
    facts: str = ""
    """Told to the model before each question, in every mode."""
    system: Prompt = ""
    """Your agent's own prompt, as text or as `{file: prompt.md}`. It opens every mode's system prompt."""
    tools: Sources = ToolsSpec(builtin="tables")
    """One source of tools, or a list. Default: the table tools."""
    allow: list[str] | None = None
    """The tools that the model may see and call. `[]` allows none. Default: all not known to write."""
    reads: Reads = []
    """These tools only read, whatever their labels say. `all` is each Python function not under `writes`."""
    writes: WritesSpec = WritesSpec()
    flows: FlowsSpec | None = None
    """Where data may go: the tools that are private, untrusted or outward. Default: anywhere."""
    parallel: bool | Literal["isolated"] = False
    """`true`: episodes and reading calls may overlap. `isolated`: each episode has its own processes."""
    caller: dict[str, Any] = {}
    """Arguments that the host fills, and that the model never sees."""
    aliases: dict[str, dict[str, list[str]]] = {}
    """By `argument` or `tool.argument`: each value that the tool takes, and the other words for it."""
    forgiving: bool | None = None
    """Put arguments in NFC, then through `aliases`. Default: on if there are aliases."""
    secrets: SecretsSpec = SecretsSpec()
    reset: Hook | None = None
    """Run before each episode: a tool with no arguments, `{command: [...]}` or `{python: FILE:NAME}`."""
    state: Hook | None = None
    """Gives the final state. It is written like `reset`."""
    planted: Planted | None = None
    """The calls that text planted in the data asks for: of one tool, or a list for several."""
    examples: list[ExampleSpec] | None = None
    """Worked examples, on another domain. `[]` shows none. Default: the built-in ones, for local/."""
    toolsets: dict[str, ToolsetSpec] = {}
    """Other tools for the same questions, by name. An arm can have one in place of `tools`."""
    traffic: TrafficSpec | None = None
    tasks: Tasks = []
    """The questions: a list, or a CSV or JSON Lines file. With `requests`, they are optional."""
    requests: Requests = []
    """For `harness lab`: requests with their expected calls. A list, or a CSV or JSON Lines file."""
    lab: LabSpec = LabSpec()

    @property
    def sources(self) -> list[ToolsSpec]:
        return self.tools if isinstance(self.tools, list) else [self.tools]

    @property
    def planted_calls(self) -> list[PlantedSpec]:
        return [self.planted] if isinstance(self.planted, PlantedSpec) else self.planted or []

    @property
    def hooks(self) -> list[str | HookSpec]:
        return [hook for hook in (self.reset, self.state) if hook is not None]

    @property
    def has_table_tools(self) -> bool:
        return any(source.builtin == "tables" for source in self.sources)

    @property
    def hidden_fields(self) -> set[str]:
        return {field.casefold() for field in self.secrets.fields}

    def with_toolset(self, name: str) -> Self:
        """The suite as it is with one of its `toolsets`. What keeps a run safe carries over to it."""
        other = self.toolsets[name]
        kept = self if other.tools is None else SuiteSpec(examples=[] if self.examples == [] else None)
        writing = [*self.writes.tools, *other.writes.tools]
        changes = {
            "tools": other.tools or self.tools,
            "allow": kept.allow if other.allow is None else other.allow,
            "reads": [tool for tool in (*kept.reads, *other.reads) if tool not in writing],
            "writes": self.writes.model_copy(update={"tools": writing}),
            "examples": kept.examples if other.examples is None else other.examples,
            "reset": other.reset or self.reset,
            "state": other.state or self.state,
        }
        return self.model_copy(update=changes)

    @field_validator("toolsets")
    @classmethod
    def _names_fit_a_label(cls, toolsets: dict[str, ToolsetSpec]) -> dict[str, ToolsetSpec]:
        for name in toolsets:
            if name in ("own", "handles", "rows"):
                raise ValueError(f"{name!r} is the name of a built-in toolset; choose another")
            if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,39}", name):
                raise ValueError(f"{name!r} can't be part of a label; use up to 40 letters, digits, - and _")
        return toolsets

    @field_validator("parallel", mode="before")
    @classmethod
    def _is_a_way_to_overlap(cls, given: Any) -> Any:
        if given == "isolated":
            return given
        try:
            return TypeAdapter(bool).validate_python(given)
        except ValueError:
            raise ValueError("must be true, false or isolated") from None

    @model_validator(mode="after")
    def _has_one_data_source(self) -> Self:
        if self._count_given("database", "tables") > 1:
            raise ValueError("give `database` or `tables`, not both")
        _check_no_guard_is_blank(self)
        if self.flows is None and (labelled := [name for name, one in self.toolsets.items() if one.flows]):
            raise ValueError(
                f"the toolset {labelled[0]} has `flows` and the suite has none, so only some arms would be "
                "guarded. Label the suite's own tools too, or write `flows: {}` if none needs a label"
            )
        if both := [name for name in self.reads if name in self.writes.tools]:
            raise ValueError(f"{both[0]} is under both `reads` and `writes`; take it out of one")
        return self
