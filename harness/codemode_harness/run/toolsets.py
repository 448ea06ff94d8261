"""Start the toolsets of a run: the run's own, and any that an arm names, as in `code:rows`."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, replace

from codemode_harness.episode.suite_tools import fitted, suite_catalog
from codemode_harness.errors import UsageError
from codemode_harness.gate.catalog import Catalog
from codemode_harness.modes import split_arm
from codemode_harness.run.settings import Settings
from codemode_tasks.alternatives import toolset_names, with_toolset
from codemode_tasks.errors import SuiteError
from codemode_tasks.redaction import Redactor
from codemode_tasks.suite import Suite, Task
from codemode_tasks.tool import Tool


@dataclass(frozen=True)
class Equipment:
    """The suite as it is with one toolset, which is running."""

    suite: Suite
    catalog: Catalog


def usual_toolset(settings: Settings, suite: Suite) -> str:
    """That of the arms which name none."""
    return settings.toolset if suite.origin else toolset_names(suite)[0]


def toolset_of(arm: str, settings: Settings, suite: Suite) -> str:
    named = split_arm(arm)[1]
    return usual_toolset(settings, suite) if named is None else named


async def start_toolsets(
    settings: Settings, suite: Suite, redactor: Redactor, stack: AsyncExitStack
) -> dict[str, Equipment]:
    """By name. The first is the usual one, which alone takes --allow."""
    usual = usual_toolset(settings, suite)
    named = dict.fromkeys(toolset_of(arm, settings, suite) for arm in settings.modes)
    if settings.allow is not None and usual not in named:
        raise UsageError(f"--allow is for the toolset {usual}, which no arm has. Choose one with --toolset.")
    suites = {usual: suite} | {name: with_toolset(suite, name) for name in named if name != usual}
    started = {}
    for name, one in suites.items():
        with _naming(name if one.origin else None):
            await stack.enter_async_context(one.toolset)
            one = fitted(one)
            tools = [_without_secrets(tool, redactor) for tool in one.toolset.tools]
            allow = settings.allow if name == usual else None
            started[name] = Equipment(one, suite_catalog(tools, one.spec, allow))
    return started


def _without_secrets(tool: Tool, redactor: Redactor) -> Tool:
    """A server may quote its own key in what it says of its tools, and the user can't mend that."""
    if tool.origin is None or tool.origin.kind not in ("mcp", "openapi"):
        return tool
    clean = redactor.without_values
    return replace(
        tool,
        description=clean(tool.description),
        parameters=clean(tool.parameters),
        returns=clean(tool.returns),
        origin=replace(tool.origin, instructions=clean(tool.origin.instructions)),
    )


def with_keys(started: Mapping[str, Equipment], keyed: Iterable[Task]) -> dict[str, Equipment]:
    """Every toolset is judged by the answers that the suite's own tools gave."""
    keys = {task.id: task for task in keyed}

    def tasks_of(suite: Suite) -> tuple[Task, ...]:
        pairs = ((task, keys[task.id]) for task in suite.tasks)
        return tuple(replace(task, answer=key.answer, columns=key.columns) for task, key in pairs)

    return {
        name: replace(one, suite=replace(one.suite, tasks=tasks_of(one.suite)))
        for name, one in started.items()
    }


@contextmanager
def _naming(toolset: str | None) -> Iterator[None]:
    try:
        yield
    except (SuiteError, UsageError) as error:
        if toolset is None:
            raise
        raise type(error)(f"The toolset {toolset}: {error}") from None
