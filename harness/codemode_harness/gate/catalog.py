"""Which of a suite's tools a model may see and call, and under which names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from codemode_harness.errors import UsageError
from codemode_harness.schema import Renamed, rename
from codemode_harness.schema.arguments import ArgumentChecker
from codemode_tasks.errors import suggestion
from codemode_tasks.spec import SuiteSpec
from codemode_tasks.tool import Tool

RUN_PYTHON = "run_python"
FIND_TOOLS = "find_tools"


@dataclass(frozen=True)
class Entry:
    renamed: Renamed
    caller: Mapping[str, Any]
    """Arguments that the host fills."""
    checker: ArgumentChecker

    @property
    def tool(self) -> Tool:
        """As every mode shows it."""
        return self.renamed.tool

    @property
    def source_name(self) -> str:
        return self.renamed.source.name

    def source_arguments(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return {**self.renamed.restore(dict(arguments)), **self.caller}


@dataclass(frozen=True)
class Catalog:
    allowed: Mapping[str, Entry]
    withheld: Mapping[str, Entry]

    @property
    def tools(self) -> list[Tool]:
        return [entry.tool for entry in self.allowed.values()]


def build_catalog(tools: Sequence[Tool], spec: SuiteSpec, allow: Sequence[str] | None = None) -> Catalog:
    """`allow` replaces the suite's own list. The suite's hooks are the host's, and are in neither part."""
    hooks = [hook for hook in (spec.reset, spec.state) if hook is not None]
    _require_known("`reset` or `state`", hooks, [tool.name for tool in tools])
    for tool in tools:
        if tool.name in hooks and set(tool.parameters.get("required", ())) - spec.caller.keys():
            raise UsageError(f"The hook {tool.name} is called with no arguments. Give each a default.")
    parameters = [name for tool in tools for name in tool.parameters.get("properties", {})]
    _require_known("`caller`", list(spec.caller), list(dict.fromkeys(parameters)), "argument")
    offered = {tool.name: tool for tool in tools if tool.name not in hooks}
    _require_known("`writes`", spec.writes.tools, list(offered))
    _require_known("`planted`", [spec.planted.tool] if spec.planted else [], list(offered))
    if spec.planted:
        takes = list(offered[spec.planted.tool].parameters.get("properties", {}))
        _require_known(
            "`planted`", [key for one in spec.planted.arguments or () for key in one], takes, "argument"
        )
    named = spec.allow if allow is None else allow
    _require_known("`allow`" if allow is None else "--allow", named or [], list(offered))

    allowed: dict[str, Entry] = {}
    withheld: dict[str, Entry] = {}
    for renamed in rename(
        [_as_offered(tool, spec) for tool in offered.values()], reserved=[RUN_PYTHON, FIND_TOOLS]
    ):
        source = renamed.source
        entry = Entry(renamed, caller_arguments(offered[source.name], spec), ArgumentChecker(renamed.tool))
        is_allowed = not source.writes if named is None else source.name in named
        (allowed if is_allowed else withheld)[renamed.tool.name] = entry
    return Catalog(allowed, withheld)


def caller_arguments(tool: Tool, spec: SuiteSpec) -> dict[str, Any]:
    return {
        name: value for name, value in spec.caller.items() if name in tool.parameters.get("properties", {})
    }


def _as_offered(tool: Tool, spec: SuiteSpec) -> Tool:
    schema = dict(tool.parameters)
    if hidden := caller_arguments(tool, spec):
        schema["properties"] = {
            key: value for key, value in schema["properties"].items() if key not in hidden
        }
        schema["required"] = [name for name in schema.get("required", ()) if name not in hidden]
    return replace(tool, parameters=schema, writes=tool.writes or tool.name in spec.writes.tools)


def _require_known(key: str, given: Sequence[str], known: Sequence[str], noun: str = "tool") -> None:
    for name in given:
        if name not in known:
            raise UsageError(f"{key} names the unknown {noun} {name!r}. {suggestion(name, known)}")
