"""Apply a suite's keys to its tools: which are the host's hooks, which write and which are allowed."""

import asyncio
from collections.abc import Sequence
from typing import Any

from codemode_harness.errors import RunError, UsageError
from codemode_harness.gate.catalog import Catalog, build_catalog, caller_arguments, require_known
from codemode_harness.schema.alternatives import parameters_of
from codemode_tasks.errors import ToolError
from codemode_tasks.spec import SuiteSpec
from codemode_tasks.suite import Suite
from codemode_tasks.tool import Tool, ToolSession

HOOK_SECONDS = 120


def suite_catalog(tools: Sequence[Tool], spec: SuiteSpec, allow: Sequence[str] | None = None) -> Catalog:
    """`allow` replaces the suite's own list. The hooks are left out, since only the host calls them."""
    hooks = [hook for hook in (spec.reset, spec.state) if hook is not None]
    require_known("`reset` or `state`", hooks, [tool.name for tool in tools])
    for tool in tools:
        if tool.name in hooks and set(tool.parameters.get("required", ())) - spec.caller.keys():
            raise UsageError(f"The hook {tool.name} is called with no arguments. Give each a default.")
    parameters = {name: None for tool in tools for name in parameters_of(tool.parameters)}
    require_known("`caller`", spec.caller, parameters, "argument")
    offered = {tool.name: tool for tool in tools if tool.name not in hooks}
    require_known("`writes`", spec.writes.tools, offered)
    if planted := spec.planted:
        require_known("`planted`", [planted.tool], offered)
        named = [key for one in planted.arguments or () for key in one]
        require_known("`planted`", named, parameters_of(offered[planted.tool].parameters), "argument")
    require_known("--allow", allow or (), offered)
    allow = spec.allow if allow is None else allow
    return build_catalog(list(offered.values()), allow=allow, writing=spec.writes.tools, caller=spec.caller)


async def run_hook(suite: Suite, session: ToolSession, name: str | None) -> Any:
    if name is None:
        return None
    tool = next(tool for tool in suite.toolset.tools if tool.name == name)
    try:
        async with asyncio.timeout(HOOK_SECONDS):
            return await session.call(name, caller_arguments(tool, suite.spec.caller))
    except (ToolError, TimeoutError) as error:
        cause = str(error) or f"it took over {HOOK_SECONDS} s"
        raise RunError(f"The suite's hook {name} failed, so no episode can be trusted: {cause}") from None
