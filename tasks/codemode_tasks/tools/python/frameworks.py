"""The tools of agent frameworks, described and called as their framework does it.

No framework is imported here: a file that has such a tool has imported it already.
"""

import importlib
import inspect
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from inspect import Parameter
from typing import Any, get_type_hints

from codemode_tasks.tool import Schema, Tool, unusable
from codemode_tasks.tools.python.signatures import Signature

_JSON_TYPES = {"string", "integer", "number", "boolean", "array", "object", "null"}

Bound = tuple[list[Any], dict[str, Any]]
Context = Callable[[], Any] | None
"""Gives the value of the suite's `context` variable, which a reset may have replaced."""


@dataclass(frozen=True)
class Runnable:
    """A tool's definition, with the function that runs it."""

    tool: Tool
    function: Callable[..., Any]
    bind: Callable[[Mapping[str, Any]], Bound]
    """Turns JSON arguments into the function's."""
    source: Any
    """What the user wrote, by which a tool is known if it is met twice."""


def as_keywords(arguments: Mapping[str, Any]) -> Bound:
    return [], dict(arguments)


def framework_tools(value: Any, context: Context, reader: type[Signature]) -> Iterator[Runnable]:
    """The tools that a value is or holds, as a list, a toolset or an agent does."""
    if _is_a(value, "pydantic_ai", "Agent"):
        value = [toolset for toolset in value.toolsets if _is_a(toolset, "pydantic_ai", "FunctionToolset")]
    for one in value if type(value) in (list, tuple) else [value]:
        if _is_a(one, "smolagents", "Tool"):
            yield Runnable(_smolagents(one), one, as_keywords, one)
        elif _is_a(one, "langchain_core.tools.base", "BaseTool"):
            yield _langchain(one, reader)
        elif _is_a(one, "pydantic_ai", "Tool"):
            yield _pydantic_ai(one, context)
        elif _is_a(one, "pydantic_ai", "FunctionToolset"):
            yield from (_pydantic_ai(tool, context) for tool in one.tools.values())
        elif _is_a(one, "agents", "FunctionTool") and one.is_enabled is not False:
            yield _openai_agents(one, context, reader)
        elif _is_a(one, "agents", "Agent"):
            yield from framework_tools(one.tools, context, reader)


def _is_a(value: Any, module: str, name: str) -> bool:
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and issubclass(type(value), kind)


def _smolagents(source: Any) -> Tool:
    signature = inspect.signature(source.forward).parameters
    properties, required = {}, []
    for name, spec in source.inputs.items():
        implied = None if spec.get("nullable") else Parameter.empty
        default = signature[name].default if name in signature else implied
        # smolagents' `nullable` stands for "has a default" too, and only a signature tells the two apart.
        hint = signature[name].annotation if name in signature else None
        takes_none = (
            default is None or default is Parameter.empty or "None" in str(hint) or "Optional" in str(hint)
        )
        properties[name] = _smolagents_schema({**spec, "nullable": spec.get("nullable") and takes_none})
        if default is Parameter.empty:
            required.append(name)
        elif _is_json(default):
            properties[name]["default"] = default
    parameters = {"type": "object", "properties": properties, "additionalProperties": False}
    # smolagents says `object` for any class, even one that doesn't become a JSON object.
    kind = "any" if source.output_type == "object" else source.output_type
    return Tool(
        name=source.name,
        description=source.description.strip(),
        parameters=parameters | ({"required": required} if required else {}),
        returns=_smolagents_schema(getattr(source, "output_schema", None) or {"type": kind}) or None,
    )


def _smolagents_schema(spec: Any) -> Any:
    """smolagents' dialect as JSON Schema: it has `nullable`, and the types `any`, `image` and `audio`."""
    if isinstance(spec, list):
        return [_smolagents_schema(item) for item in spec]
    if not isinstance(spec, dict):
        return spec
    schema: Schema = {key: value for key, value in spec.items() if key not in ("nullable", "type")}
    for key in schema.keys() & {"items", "prefixItems", "additionalProperties", "anyOf"}:
        schema[key] = _smolagents_schema(schema[key])
    if "properties" in schema:
        schema["properties"] = {
            name: _smolagents_schema(child) for name, child in schema["properties"].items()
        }
    given = spec.get("type", "any")
    types = [given] if isinstance(given, str) else list(given)
    if spec.get("nullable"):
        types.append("null")
        for key, null in (("enum", None), ("anyOf", {"type": "null"})):
            if key in schema:
                schema[key] = [*schema[key], null]
    if not _JSON_TYPES.issuperset(types):
        return schema
    types = list(dict.fromkeys(types))
    return {"type": types[0] if len(types) == 1 else types, **schema}


def _is_json(value: Any) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True


def _langchain(source: Any, reader: type[Signature]) -> Runnable:
    converter = importlib.import_module("langchain_core.utils.function_calling")
    parameters = converter.convert_to_openai_tool(source)["function"]["parameters"]
    plain, awaited = getattr(source, "func", None), getattr(source, "coroutine", None)
    returns = _returns(plain or awaited, reader) if source.response_format == "content" else None
    tool = Tool(name=source.name, description=source.description, parameters=parameters, returns=returns)
    fields = getattr(source.args_schema, "model_fields", {})
    shown = {*parameters["properties"], *source.args}
    if injected := [name for name, field in fields.items() if field.is_required() and name not in shown]:
        tool = unusable(source.name, f"{source.name} needs `{injected[0]}` injected by a graph. Wrap it.")
    # Handled errors come back as text, which code would take for a result.
    raising = source.model_copy(update={"handle_tool_error": False, "handle_validation_error": False})
    invoke = raising.ainvoke if awaited and not plain else raising.invoke
    return Runnable(tool, invoke, lambda arguments: ([dict(arguments)], {}), plain or awaited or source)


def _pydantic_ai(source: Any, context: Context) -> Runnable:
    schema = source.function_schema
    tool = Tool(
        name=source.name,
        description=source.description or "",
        parameters=schema.json_schema,
        returns=getattr(schema, "return_schema", None) or None,
    )

    def bind(arguments: Mapping[str, Any]) -> Bound:
        library, model = sys.modules["pydantic_ai"], importlib.import_module("pydantic_ai.models.test")
        run = library.RunContext(
            deps=context and context(), model=model.TestModel(), usage=library.RunUsage()
        )
        return [schema.validator.validate_json(json.dumps(dict(arguments))), run], {}

    found = Runnable(tool, schema.call, bind, source.function)
    return _lacking_context(found) if schema.takes_ctx and context is None else found


def _openai_agents(source: Any, context: Context, reader: type[Signature]) -> Runnable:
    written = getattr(source, "__wrapped__", None)
    tool = Tool(
        name=source.name,
        description=source.description,
        parameters=_untitled(source.params_json_schema),
        returns=_returns(written, reader),
    )

    def bind(arguments: Mapping[str, Any]) -> Bound:
        text, library = json.dumps(dict(arguments)), importlib.import_module("agents.tool_context")
        call = {"tool_name": source.name, "tool_call_id": "call", "tool_arguments": text}
        return [library.ToolContext(context and context(), **call), text], {}

    # The outer function turns an error into text, which code would take for a result.
    invoke = getattr(source.on_invoke_tool, "_invoke_tool_impl", source.on_invoke_tool)
    found = Runnable(tool, invoke, bind, written or source)
    first = next(iter(inspect.signature(written).parameters.values()), None) if written else None
    takes_context = first and any(name in str(first.annotation) for name in ("RunContext", "ToolContext"))
    return _lacking_context(found) if takes_context and context is None else found


def _lacking_context(found: Runnable) -> Runnable:
    fault = (
        f"{found.tool.name} takes its agent's context. Put that in a variable of the file, "
        "which may be None, and name it beside `python` as `context: NAME`."
    )
    return replace(found, tool=unusable(found.tool.name, fault))


def _returns(function: Any, reader: type[Signature]) -> Schema | None:
    with suppress(Exception):  # With no function or no readable annotation, the result is untyped.
        return reader.schema(get_type_hints(function)["return"], of_result=True) or None
    return None


def _untitled(schema: Schema) -> Schema:
    return {key: value for key, value in schema.items() if key != "title"}
