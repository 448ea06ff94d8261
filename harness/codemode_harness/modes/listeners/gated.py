"""A gate's tools over MCP, for another program's code. Each result has the shape that its tool lists.

The versions of MCP that have sessions take only an object as a result. So any other value, and any whose
type is unknown, is listed and sent as `{"result": ...}`, as FastMCP and the Python SDK do. Clients unwrap
both the schema and the value, or neither.
"""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import jsonschema_rs
from mcp import types

from codemode_harness import prompts
from codemode_harness.log.format import Intervention
from codemode_harness.modes.listeners.loopback import Token
from codemode_harness.modes.listeners.mcp import Answerer, Offer, listed, over_http, tool_result
from codemode_harness.runtime.calling.native import as_call, as_json, read_arguments
from codemode_harness.runtime.gate.calls import Malformed, Result, as_given
from codemode_harness.runtime.gate.gate import Gate
from codemode_harness.runtime.gate.listing import Listing
from codemode_harness.runtime.schema import definition, schemas
from codemode_tasks.redaction import Redactor
from codemode_tasks.tool import Schema, Tool

_WRAPPED = "x-fastmcp-wrap-result"
_BLANKS = {"string": "", "integer": 1, "number": 1, "boolean": True, "null": None}
_DEEPEST = 12
_SHAPE = {
    *("type", "enum", "const", "anyOf", "allOf", "$ref", "$defs", "items"),
    *("properties", "required", "additionalProperties", "title", "description"),
}


class _Output:
    """The shape in which a tool's results are listed and sent."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._validator = jsonschema_rs.Draft202012Validator(schema)

    def structured(self, value: Any) -> Any:
        return {"result": value} if _WRAPPED in self.schema else value

    def fits(self, value: Any) -> bool:
        try:
            return self._validator.is_valid(self.structured(value))
        except ValueError:  # Such as a value that nests too deeply.
            return False

    def made_to_fit(self, placeholder: Any) -> Any:
        """A dry run's result with a blank for each part of the wrong type, such as an echoed argument."""
        whole = self._fitted(self.structured(placeholder), self.schema, _DEEPEST)
        return whole["result"] if _WRAPPED in self.schema else whole

    def _fitted(self, value: Any, schema: Any, depth: int) -> Any:
        defs, schema = self.schema.get("$defs", {}), schemas.as_dict(schema)
        if not depth or jsonschema_rs.is_valid(schema | {"$defs": defs}, value):
            return value
        schema = schemas.flatten(schema, defs)
        if ways := schema.pop("anyOf", None):
            return self._fitted(value, schemas.merge(schemas.as_dict(ways[0]), schema), depth - 1)
        if listed := [schema["const"]] if "const" in schema else schema.get("enum"):
            return listed[0]
        if (kind := next(iter(schemas.types_of(schema)), "object")) == "array":
            items = value if isinstance(value, list) else []
            return [self._fitted(item, schema.get("items"), depth - 1) for item in items]
        if kind != "object":
            return _BLANKS[kind]
        given = dict.fromkeys(schema.get("required", ())) | (value if isinstance(value, dict) else {})
        known, others = schema.get("properties", {}), schema.get("additionalProperties")
        return {key: self._fitted(item, known.get(key, others), depth - 1) for key, item in given.items()}


class ToolList:
    """Tools as MCP lists them, under the names that a tool list has."""

    def __init__(self, tools: Sequence[Tool], redactor: Redactor) -> None:
        self.listing = Listing(tools)
        self.by_name = {definition(tool).name: tool for tool in tools}
        self.outputs = {name: _output(tool, redactor) for name, tool in self.by_name.items()}
        self.listed = [
            listed(definition(tool), [tool]).model_copy(update={"output_schema": self.outputs[name].schema})
            for name, tool in self.by_name.items()
        ]


@dataclass
class GatedTools:
    """Answers MCP calls through a gate. A result is sent whole, since code may be all that reads it."""

    tools: ToolList
    gate: Gate
    interventions: list[Intervention] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.gate = self.tools.listing.before(self.gate)

    async def call(self, name: str, arguments: Mapping[str, Any], request: object) -> types.CallToolResult:
        return self.as_sent(name, await self.decide(name, arguments))

    async def decide(self, name: str, arguments: Mapping[str, Any], *, problem: str | None = None) -> Result:
        """The gate's answer. It refuses the call for the `problem`, unless it has a better reason."""
        sent = read_arguments(as_call(name, arguments))
        return await self.gate.call(name, Malformed(as_given(sent), problem) if problem else sent)

    def as_sent(self, name: str, result: Result, *, for_a_model: bool = False) -> types.CallToolResult:
        """The result in its listed shape. Text that code may parse has no note, and an error no label."""
        if result.error is not None:
            error = prompts.ERROR.format(text=result.error) if for_a_model else result.error
            return tool_result(error, is_error=True)
        output, value = self.tools.outputs[name], result.value
        if result.decision == "dry_run":
            value = output.made_to_fit(value)
        if not output.fits(value):
            self.interventions.append(Intervention(kind="off_schema", reply=self.gate.reply))
        structured = output.structured(value)
        note = result.note if for_a_model else None
        return tool_result(
            as_json(value), note, structured=structured if isinstance(structured, dict) else None
        )


@asynccontextmanager
async def serving(tools: ToolList, answerer: Answerer) -> AsyncIterator[str]:
    """Serve the tools on loopback, to any number of sessions, and give the URL with its token."""
    token = Token()
    offer = Offer(tools.listed, lambda: nullcontext(answerer), needs_sessions=False)
    async with over_http(offer, token) as address:
        yield f"{address}/{token.text}"


def _output(tool: Tool, redactor: Redactor) -> _Output:
    try:
        return _Output(_output_schema(tool.returns or {}, redactor))
    except (ValueError, TypeError):
        # Nothing else needs a result's schema to be valid, and a client would refuse the whole list for it.
        return _Output(_output_schema({}, redactor))


def _output_schema(returns: Schema, redactor: Redactor) -> Schema:
    """The types of a tool's result, without the further rules, such as a format or a closed set of keys.

    Most clients turn a result that breaks its schema into an error. No other arm checks those rules, and
    a placeholder or a hidden secret may break them.
    """

    def shape(node: Schema, key: str = "") -> Schema:
        if redactor.hides_the_field(key):
            return {"type": "string"}
        if "oneOf" in node and "anyOf" not in node:
            node = node | {"anyOf": node["oneOf"]}
        node = _with_one_item_type(node)
        kept = {name: value for name, value in node.items() if name in _SHAPE}
        if "patternProperties" in node or kept.get("additionalProperties") is False:
            kept.pop("additionalProperties", None)
        if "required" in kept:
            kept["required"] = [name for name in kept["required"] if name in kept.get("properties", ())]
        if node.get("nullable") is True and "type" in kept:
            kept["type"] = list(dict.fromkeys([*schemas.types_of(kept), "null"]))
        return schemas.map_children(kept, shape)

    top, defs = schemas.tidy(returns)
    flat = schemas.flatten(top, defs)
    # pydantic-ai unwraps any object whose one key is `result`, so such an object needs a wrapper too.
    is_plain = flat.get("type") == "object" and not flat.get("nullable")
    if is_plain and list(flat.get("properties", ())) != ["result"]:
        return shape(schemas.inline(flat, defs))
    wrapper = {"type": "object", "properties": {"result": top}, "required": ["result"]}
    return shape(schemas.inline(wrapper, defs)) | {_WRAPPED: True}


def _with_one_item_type(node: Schema) -> Schema:
    """A tuple as a list of any of its items' types, since the drafts of JSON Schema spell tuples unalike."""
    first, rest = schemas.tuple_keywords(node)
    if first not in node:
        return node
    members = [*node[first], *filter(None, [node.get(rest)])]
    return node | {"items": {"anyOf": members} if members else {}}
