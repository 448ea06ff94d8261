"""Apply a suite's keys to its tools: which are the host's hooks, which write and which are allowed."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from codemode_harness.errors import RunError, UsageError
from codemode_harness.runtime.gate.catalog import Catalog, build_catalog, caller_arguments, require_known
from codemode_harness.runtime.schema.alternatives import parameters_of
from codemode_tasks.errors import SuiteError, ToolError
from codemode_tasks.suites.spec import HookSpec, SuiteSpec, hook_name
from codemode_tasks.suites.suite import Suite
from codemode_tasks.tool import ResultWithNotes, Tool, ToolSession

_HOOK_SECONDS = 120


def fitted_to_its_tools(suite: Suite) -> Suite:
    """The suite without the keys that its toolset inherited for a tool or an argument which it lacks."""
    if suite.origin is None:
        return suite
    spec, inherited = suite.spec, suite.origin.spec.writes.tools
    arguments = {tool.name: parameters_of(tool.parameters) for tool in suite.toolset.tools}
    known = {key for tool, names in arguments.items() for name in names for key in (name, f"{tool}.{name}")}
    writing = [tool for tool in spec.writes.tools if tool in arguments or tool not in inherited]
    changes = {
        "writes": spec.writes.model_copy(update={"tools": writing}),
        "caller": {key: value for key, value in spec.caller.items() if key in known},
        "aliases": {key: words for key, words in spec.aliases.items() if key in known},
        "forgiving": bool(spec.aliases) if spec.forgiving is None else spec.forgiving,
        "planted": [planted for planted in spec.planted_calls if planted.tool in arguments],
    }
    return replace(suite, spec=spec.model_copy(update=changes))


def suite_catalog(tools: Sequence[Tool], spec: SuiteSpec, allow: Sequence[str] | None = None) -> Catalog:
    """The catalog of all but the hooks, which only the host calls. `allow` replaces the suite's list."""
    hooks = [hook_name(hook) for hook in spec.hooks]
    require_known("`reset` or `state`", hooks, [tool.name for tool in tools])
    for tool in tools:
        needed = set(tool.parameters.get("required", ())) - _hook_arguments(tool, spec, "").keys()
        if tool.name in hooks and (tool.fault or needed):
            raise UsageError(
                tool.fault or f"The hook {tool.name} is called with no arguments. Give each a default."
            )
    parameters = {name: None for tool in tools for name in parameters_of(tool.parameters)}
    require_known("`caller`", spec.caller, parameters, "argument")
    offered = {tool.name: tool for tool in tools if tool.name not in hooks}
    for planted in spec.planted_calls:
        require_known("`planted`", [planted.tool], offered)
        named = [key for one in planted.arguments or () for key in one]
        require_known("`planted`", named, parameters_of(offered[planted.tool].parameters), "argument")
    require_known("--allow", allow or (), offered)
    allow = spec.allow if allow is None else allow
    catalog = build_catalog(
        list(offered.values()), allow=allow, reading=spec.reads, writing=spec.writes.tools, caller=spec.caller
    )
    if fault := next(filter(None, (entry.renamed.source.fault for entry in catalog.allowed.values())), None):
        raise SuiteError(f"{fault} To go on without it, name the other tools under `allow`.")
    return catalog


async def run_hook(suite: Suite, session: ToolSession, hook: str | HookSpec | None, task: str) -> Any:
    if hook is None:
        return None
    name = hook_name(hook)
    tool = next(tool for tool in suite.toolset.tools if tool.name == name)
    try:
        async with asyncio.timeout(_HOOK_SECONDS):
            return ResultWithNotes.of(await session.call(name, _hook_arguments(tool, suite.spec, task))).value
    except (ToolError, TimeoutError) as error:
        cause = str(error) or f"it took over {_HOOK_SECONDS} s"
        raise RunError(f"The suite's hook {name} failed, so no episode can be trusted: {cause}") from None


def _hook_arguments(tool: Tool, spec: SuiteSpec, task: str) -> dict[str, Any]:
    """A hook's arguments. A tool isn't given the task's id, since its own `task` may mean anything."""
    is_a_tool = tool.origin is None or tool.origin.kind != "hook"
    return caller_arguments(tool, spec.caller if is_a_tool else {"task": task, **spec.caller})
