"""Turn settings into all that a run needs short of a model. Bad input is refused here."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import asdict, dataclass, field, replace
from itertools import starmap
from typing import Any

from codemode_harness.episode.judging import Judge, judge_answer
from codemode_harness.episode.mode import Mode, ModeInputs, Prompting
from codemode_harness.episode.suite_tools import fitted, suite_catalog
from codemode_harness.errors import UsageError
from codemode_harness.log.format import Episode
from codemode_harness.modes import ModeKind, mode_kinds, split_arm
from codemode_harness.modes.agent.program import Program
from codemode_harness.prompts import PHRASINGS
from codemode_harness.records import ModeTraits
from codemode_harness.run.cautions import (
    about_a_toolset,
    about_the_timeout,
    foreseen_interventions,
    if_few_templates,
    require_declared,
)
from codemode_harness.run.credentials import held_secrets, run_redactor
from codemode_harness.run.defaults import prompting_of, shared_limits, shared_write_rules, wanted_jobs
from codemode_harness.run.overlap import overlap_warnings, what_overlap_would_save, why_serial
from codemode_harness.run.plan_keys import with_plan_keys
from codemode_harness.run.settings import Settings
from codemode_harness.runtime.gate.aliases import AliasResolver
from codemode_harness.runtime.gate.catalog import Catalog
from codemode_harness.runtime.gate.gate import Rules
from codemode_harness.runtime.gate.limits import WriteRules
from codemode_harness.runtime.gate.writes import Approver
from codemode_sandbox import SANDBOX_NAMES, Sandbox, create_sandbox
from codemode_sandbox import Limits as SandboxLimits
from codemode_tasks.alternatives import toolset_names, with_toolset
from codemode_tasks.errors import SuiteError, suggestion
from codemode_tasks.redaction import Redactor
from codemode_tasks.suites.suite import Suite, Task
from codemode_tasks.tool import Tool


@dataclass(frozen=True)
class Equipment:
    """The suite as it is with one toolset, which is running."""

    suite: Suite
    catalog: Catalog


def usual_toolset(settings: Settings, suite: Suite) -> str:
    """The toolset of arms that don't name one."""
    return settings.toolset or toolset_names(suite)[0]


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


@dataclass(frozen=True, kw_only=True)
class Prepared:
    suite: Suite
    rules: Rules
    sandbox: Sandbox
    """The runner starts it, and only if some arm runs code."""
    order: tuple[str, ...]
    """The keys of `modes`, one for each arm of a model."""
    modes: dict[str, list[Mode]]
    """For each arm, its mode built once for each phrasing of the instructions."""
    other_modes: Mapping[str, dict[str, list[Mode]]] = field(default_factory=dict)
    """The same, for each model that is prompted otherwise than the first."""
    mode_rules: Mapping[str, Rules]
    traits: Mapping[str, ModeTraits]
    runs_code: bool
    jobs: int
    warnings: tuple[str, ...]
    notices: tuple[str, ...] = ()
    """What the user is told before the run, and the report needn't say."""
    judge: Judge = judge_answer
    for_header: Mapping[str, Any] = field(default_factory=dict)
    """Further fields of the log's header."""
    prompts_are_alike: bool = False
    """The arms' prompts differ so little that a server would cache one over another."""
    agents: tuple[str, ...] = ()
    """A digest of each outside agent."""
    recall: Callable[[Episode], None] | None = None
    """On a resume, it is given each episode of the log."""
    toolsets: Mapping[str, str] = field(default_factory=dict)
    """For each arm that has tools, the name of its toolset. Empty unless some arm names its own."""
    mode_suites: Mapping[str, Suite] = field(default_factory=dict)
    """For the same arms, the suite as it is with that toolset."""

    def modes_of(self, model: str) -> dict[str, list[Mode]]:
        return self.other_modes.get(model, self.modes)

    def suite_of(self, arm: str) -> Suite:
        return self.mode_suites.get(arm, self.suite)

    @property
    def equipment(self) -> dict[str | None, tuple[Suite, Rules]]:
        """Each toolset that some arm has, by name. The name is None where all arms share the run's."""
        named: dict[str | None, tuple[Suite, Rules]] = {
            toolset: (self.mode_suites[arm], self.mode_rules[arm]) for arm, toolset in self.toolsets.items()
        }
        return named or {None: (self.suite, self.rules)}

    @property
    def suites(self) -> list[Suite]:
        return [suite for suite, _ in self.equipment.values()]


@asynccontextmanager
async def prepare(
    settings: Settings,
    suite: Suite,
    approve: Approver | None = None,
    *,
    needs_templates: bool = True,
    has_model: bool = True,
) -> AsyncIterator[Prepared]:
    """The suite's tools run while this is open. `needs_templates` warns of too few for a verdict.

    Without `has_model`, as for `serve`, the limits are those of a deployment.
    """
    kinds = mode_kinds(settings.modes, settings.agent)
    if settings.sandbox not in (None, *SANDBOX_NAMES):
        raise UsageError(
            f"Unknown sandbox {settings.sandbox!r}. {suggestion(str(settings.sandbox), SANDBOX_NAMES)}"
        )
    redactor = run_redactor(settings, suite)
    toolsets = {arm: toolset_of(arm, settings, suite) for arm in settings.modes}
    async with AsyncExitStack() as stack:
        started = await start_toolsets(settings, suite, redactor, stack)
        await stack.enter_async_context(suite.checks)
        for one in started.values():
            _refuse_shown_secrets(one.suite, one.catalog, redactor)
        in_use = [started[name].suite for name in toolsets.values()]
        writes, limits = (
            shared_write_rules(settings, in_use),
            shared_limits(settings, in_use, kinds, has_model=has_model),
        )
        started = await _keyed(suite, started, writes, redactor, limits.call_seconds)
        rules_of = {
            name: Rules(
                catalog=one.catalog,
                limits=limits,
                writes=writes,
                redactor=redactor,
                approve=approve,
                planted=suite.planted,
                reads_overlap=suite.spec.parallel is True,
                aliases=_aliases(settings, one.suite),
            )
            for name, one in started.items()
        }
        usual = usual_toolset(settings, suite)
        suite, rules = started[usual].suite, rules_of[usual]
        shut = replace(rules, catalog=Catalog({}, {**rules.catalog.allowed, **rules.catalog.withheld}))
        sandbox = create_sandbox(settings.sandbox, SandboxLimits(seconds=limits.block_seconds))
        templates = len({task.template for task in suite.tasks})
        too_few = if_few_templates(settings, templates) if needs_templates else ()
        warnings = [*suite.notes, *too_few, *about_the_timeout(settings, limits)]
        used = {name: (started[name].suite, rules_of[name]) for name in toolsets.values()}
        serial = next(filter(None, starmap(why_serial, used.values())), None)
        jobs = 1 if serial else wanted_jobs(settings)
        for name, (own, ruled) in used.items():
            arms = {arm: kinds[arm] for arm in toolsets if toolsets[arm] == name}
            found = [
                *about_a_toolset(own, ruled, arms, is_chosen=settings.allow is not None and name == usual)
            ]
            found += overlap_warnings(own, ruled, serial) if (settings.jobs or jobs) > 1 else ()
            warnings += [
                f"Toolset {name}: {text}" if own.origin else text for text in found if text not in warnings
            ]
        with_tools = [arm for arm in toolsets if kinds[arm].traits.has_tools]
        named = with_tools if any(split_arm(arm)[1] for arm in toolsets) else []
        promptings = {model: prompting_of(settings, model) for model in settings.model}
        built = {
            one: {arm: _built(kinds[arm], started[toolsets[arm]], sandbox, settings, one) for arm in toolsets}
            for one in set(promptings.values())
        }
        first, runs_code = promptings[settings.model[0]], any(kinds[arm].traits.runs_code for arm in toolsets)
        notices = [
            *what_overlap_would_save(settings, [own for own, _ in used.values()], serial),
            *foreseen_interventions(settings, suite, list(rules_of.values()), sandbox if runs_code else None),
        ]
        yield Prepared(
            suite=suite,
            rules=rules,
            sandbox=sandbox,
            order=settings.modes,
            mode_rules={arm: rules_of[toolsets[arm]] if arm in with_tools else shut for arm in toolsets},
            traits={arm: kinds[arm].traits for arm in toolsets},
            runs_code=runs_code,
            modes=built[first],
            other_modes={model: built[one] for model, one in promptings.items() if one != first},
            toolsets={arm: toolsets[arm] for arm in named},
            mode_suites={arm: started[toolsets[arm]].suite for arm in named},
            agents=tuple(Program.parse(text).digest for text in settings.agent),
            jobs=jobs,
            notices=tuple(notices),
            warnings=tuple(warnings),
        )


async def _keyed(
    suite: Suite, started: dict[str, Equipment], writes: WriteRules, redactor: Redactor, call_seconds: float
) -> dict[str, Equipment]:
    """A plan that stands for an answer runs on the suite's own tools, even if no arm has those."""
    own = suite.origin or suite
    if not any(task.awaits_its_plan for task in own.tasks) or not suite.tasks:
        return started
    if any(one.catalog.undeclared for one in started.values()):
        # No call may be made. The suite still loads, and `check_runnable` says why it can't run.
        return started
    async with AsyncExitStack() as stack:
        if running := started.get(toolset_names(own)[0]):
            catalog = running.catalog
        else:
            await stack.enter_async_context(own.toolset)
            catalog = suite_catalog(own.toolset.tools, own.spec)
        keyed = await with_plan_keys(own, catalog, writes, redactor, call_seconds)
    return with_keys(started, keyed.tasks)


def _built(
    kind: ModeKind, equipment: Equipment, sandbox: Sandbox, settings: Settings, prompting: Prompting
) -> list[Mode]:
    withheld = held_secrets(settings, equipment.suite) if kind.traits.is_outside else Redactor()
    by_phrasing = (
        ModeInputs(
            suite=equipment.suite,
            tools=equipment.catalog.tools,
            sandbox=sandbox,
            phrasing=phrasing.without_a_role() if equipment.suite.system else phrasing,
            prompting=prompting,
            has_own_loop=kind.traits.has_own_loop,
            async_tools=settings.async_tools,
            withheld=withheld,
        )
        for phrasing in PHRASINGS[: settings.phrasings]
    )
    return list(map(kind.build, by_phrasing))


@dataclass(frozen=True)
class Recipe:
    """How settings become a run's suite and arms. A feature with arms of its own supplies its own."""

    load_suite: Callable[[Settings], Suite]
    prepare: Callable[[Settings, Suite, Approver | None], AbstractAsyncContextManager[Prepared]]


COMPARISON = Recipe(Settings.load_suite, prepare)


def _aliases(settings: Settings, suite: Suite) -> AliasResolver | None:
    """The aliases are checked even if forgiving input is off, so that a mistake in them shows at once."""
    spec = suite.spec
    aliases = AliasResolver(spec.aliases, suite.toolset.tools)
    is_on = next(on for on in (settings.forgiving, spec.forgiving, bool(spec.aliases)) if on is not None)
    return aliases if is_on else None


def _refuse_shown_secrets(suite: Suite, catalog: Catalog, redactor: Redactor) -> None:
    shown: dict[str, Any] = {
        "`facts` or the tables' values": suite.facts,
        "`system`": suite.system,
        "a worked example": [[one.facts, one.question, list(one.returned)] for one in suite.examples],
        **{f"the question of {task.id}": task.question for task in suite.tasks},
        **{f"the description or a default of {tool.name}": asdict(tool) for tool in catalog.tools},
    }
    for place, text in shown.items():
        if found := redactor.first_in(text):
            raise UsageError(
                f"A secret stands in {place}, which the model is shown: {found}. "
                "Take it out; a tool can read it from the environment when it runs."
            )


def check_runnable(prepared: Prepared, settings: Settings) -> None:
    """Refuse what would spoil the episodes."""
    if prepared.suite.tasks and (faults := prepared.suite.faults):
        raise UsageError("\n".join([*faults[:5], *[f"And {len(faults) - 5} more."] * (len(faults) > 5)]))
    for name, (suite, rules) in prepared.equipment.items():
        toolset = name or settings.toolset
        require_declared(suite.spec, rules.catalog, toolset if toolset in suite.spec.toolsets else None)
        _check_tools(suite, rules, settings)


def _check_tools(suite: Suite, rules: Rules, settings: Settings) -> None:
    if not rules.catalog.allowed and settings.allow is None and suite.spec.allow is None:
        names = ", ".join(entry.source_name for entry in list(rules.catalog.withheld.values())[:5])
        raise UsageError(
            f"Every tool may write, so all were left out. Name those to use: allow: [{names}]. "
            "Name those that only read under `reads`."
        )
    if not any(tool.writes for tool in rules.catalog.tools):
        return
    on_state = any(task.state is not None or (task.check and suite.spec.state) for task in suite.tasks)
    if rules.writes.policy == "dry-run" and on_state:
        raise UsageError(
            f"{suite.name} is scored on final state, and a dry run changes nothing. "
            "Pass --writes allow (or ask) to let its tools really write."
        )
    if rules.writes.policy == "ask" and rules.approve is None:
        raise UsageError("The write policy `ask` needs a terminal. Pass --writes deny, dry-run or allow.")
