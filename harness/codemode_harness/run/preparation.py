"""Turn settings into all that a run needs short of a model. Bad input is refused here."""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from codemode_harness.episode.judging import Judge, judge_answer
from codemode_harness.episode.mode import Mode, ModeInputs
from codemode_harness.episode.suite_tools import suite_catalog
from codemode_harness.errors import UsageError
from codemode_harness.gate.aliases import AliasResolver
from codemode_harness.gate.catalog import Catalog
from codemode_harness.gate.gate import Rules
from codemode_harness.gate.limits import EpisodeLimits, WriteRules
from codemode_harness.gate.writes import Approver
from codemode_harness.log.format import Episode
from codemode_harness.models import DEFAULT_MODEL
from codemode_harness.modes import ModeKind, mode_kinds
from codemode_harness.modes.agent.program import Program
from codemode_harness.modes.reference import REFERENCE
from codemode_harness.prompts import PHRASINGS
from codemode_harness.records import ModeTraits
from codemode_harness.results.stats import FEWEST_TEMPLATES
from codemode_harness.run.credentials import suite_redactor
from codemode_harness.run.labels import label_warnings
from codemode_harness.run.overlap import lasting_writes, overlap_warnings, why_serial
from codemode_harness.run.plan_keys import with_plan_keys
from codemode_harness.run.settings import Settings
from codemode_harness.schema.portable import adaptations
from codemode_sandbox import SANDBOX_NAMES, Sandbox, create_sandbox
from codemode_sandbox import Limits as SandboxLimits
from codemode_tasks.errors import suggestion
from codemode_tasks.redaction import Redactor, keys_in_url
from codemode_tasks.suite import Suite

ENOUGH_TEMPLATES = 20
FIRST_LOOK_STALLS = 2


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
    mode_rules: Mapping[str, Rules]
    traits: Mapping[str, ModeTraits]
    runs_code: bool
    jobs: int
    warnings: tuple[str, ...]
    judge: Judge = judge_answer
    for_header: Mapping[str, Any] = field(default_factory=dict)
    """Further fields of the log's header."""
    prompts_are_alike: bool = False
    """The arms' prompts differ so little that a server would cache one over another."""
    agents: tuple[str, ...] = ()
    """A digest of each outside agent."""
    recall: Callable[[Episode], None] | None = None
    """On a resume, it is given each episode of the log."""


@asynccontextmanager
async def prepare(
    settings: Settings, suite: Suite, approve: Approver | None = None, *, needs_templates: bool = True
) -> AsyncIterator[Prepared]:
    """The suite's tools run while this is open. `needs_templates` warns of too few for a verdict."""
    kinds = mode_kinds(settings.modes, settings.agent)
    if settings.sandbox not in (None, *SANDBOX_NAMES):
        raise UsageError(
            f"Unknown sandbox {settings.sandbox!r}. {suggestion(str(settings.sandbox), SANDBOX_NAMES)}"
        )
    redactor = suite_redactor(suite.spec.secrets)
    async with suite.toolset, suite.checks:
        catalog = suite_catalog(suite.toolset.tools, suite.spec, settings.allow)
        _refuse_shown_secrets(suite, catalog, redactor)
        suite = await with_plan_keys(
            suite, catalog, _write_rules(settings, suite), redactor, settings.call_timeout
        )
        rules = Rules(
            catalog=catalog,
            limits=_limits(settings, suite, kinds),
            writes=_write_rules(settings, suite),
            redactor=redactor,
            approve=approve,
            planted=suite.planted,
            reads_overlap=suite.spec.parallel is True,
            aliases=_aliases(settings, suite),
        )
        shut = replace(rules, catalog=Catalog({}, {**catalog.allowed, **catalog.withheld}))
        sandbox = create_sandbox(settings.sandbox, SandboxLimits(seconds=settings.block_timeout))
        in_tool = settings.code_format == "tool"
        by_phrasing = [
            ModeInputs(
                suite=suite,
                tools=catalog.tools,
                sandbox=sandbox,
                phrasing=phrasing,
                code_in_tool=in_tool,
                async_tools=settings.async_tools,
                model_keys=[key for url in settings.base_url for key in keys_in_url(url)],
            )
            for phrasing in PHRASINGS[: settings.phrasings]
        ]
        templates = len({task.template for task in suite.tasks})
        too_few = if_few_templates(settings, templates) if needs_templates else ()
        warnings = [*suite.notes, *too_few, *_warnings(settings, catalog, kinds)]
        warnings += label_warnings(suite.spec, rules, is_chosen=settings.allow is not None)
        warnings += lasting_writes(suite, rules) if suite.tasks else ()
        serial = why_serial(suite, rules)
        if settings.jobs > 1:
            warnings += overlap_warnings(suite, rules, serial)
        yield Prepared(
            suite=suite,
            rules=rules,
            sandbox=sandbox,
            order=settings.modes,
            mode_rules={name: rules if kinds[name].traits.has_tools else shut for name in settings.modes},
            traits={name: kinds[name].traits for name in settings.modes},
            runs_code=any(kinds[name].traits.runs_code for name in settings.modes),
            modes={name: [kinds[name].build(inputs) for inputs in by_phrasing] for name in settings.modes},
            agents=tuple(Program.parse(text).digest for text in settings.agent),
            jobs=1 if serial else settings.jobs,
            warnings=tuple(warnings),
        )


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
        if redactor.without_values(text) != text:
            raise UsageError(
                f"A declared secret stands in {place}, which the model is shown. "
                "Take it out; a tool can read it from the environment when it runs."
            )


def check_runnable(prepared: Prepared, settings: Settings) -> None:
    """Refuse what would spoil every episode."""
    suite, rules = prepared.suite, prepared.rules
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


def _limits(settings: Settings, suite: Suite, kinds: Mapping[str, ModeKind]) -> EpisodeLimits:
    """A tool list runs out of steps and code of calls, so both get at least twice the best plan's need."""
    # Beside the plan's own turns, one for the answer and one for discovery where a mode needs that.
    turns = 1 + any(kinds[mode].traits.discovers_tools for mode in settings.modes)
    steps = max((task.plan.depth + turns for task in suite.tasks if task.plan), default=0)
    # The embedded model, once stuck, uses every step that it is given, and a first look should be quick.
    is_quick = suite.is_first_look and settings.model == (DEFAULT_MODEL,)
    return EpisodeLimits(
        steps=settings.max_steps or max(EpisodeLimits().steps, 2 * steps),
        stalls=settings.max_stalls or (FIRST_LOOK_STALLS if is_quick else None),
        calls=settings.max_calls or max(EpisodeLimits().calls, 2 * suite.most_calls),
        result_bytes=settings.max_result_bytes,
        call_seconds=settings.call_timeout,
        block_seconds=settings.block_timeout,
        episode_seconds=settings.timeout,
    )


def _write_rules(settings: Settings, suite: Suite) -> WriteRules:
    declared = suite.spec.writes
    return WriteRules(
        policy=settings.writes or declared.policy or ("dry-run" if suite.toolset.outside_state else "allow"),
        max=declared.max if settings.max_writes is None else settings.max_writes,
        idempotent=declared.idempotent if settings.idempotency is None else settings.idempotency,
    )


def if_few_templates(settings: Settings, templates: int) -> Iterator[str]:
    if templates < FEWEST_TEMPLATES:
        yield (
            f"So few tasks settle little: fewer than {FEWEST_TEMPLATES} question templates "
            f"can never name a winner, and this run has {templates}."
        )
    elif templates < ENOUGH_TEMPLATES and set(settings.model) != {REFERENCE}:
        yield f"So few tasks settle little: {templates} templates can show only a very large gap."


def _warnings(settings: Settings, catalog: Catalog, kinds: Mapping[str, ModeKind]) -> Iterator[str]:
    if adapted := "; ".join(adaptations(catalog.tools)):
        yield (
            f"These schemas were adapted, since some providers refuse them as they are: {adapted}. "
            "Every mode is told the same, and calls are checked against the originals."
        )
    yield from filter(None, (kinds[name].caveat for name in dict.fromkeys(settings.modes)))
    for name in dict.fromkeys(settings.modes):
        if kinds[name].traits.writes_natively and not any(tool.writes for tool in catalog.tools):
            yield f"No allowed tool writes, so `{name}` is the same as `code` here."
    is_served = any(name.partition("/")[0] not in ("local", REFERENCE) for name in settings.model)
    if is_served and settings.timeout <= settings.request_timeout:
        yield (
            "A server that stalls will count as the model's `timeout`, not as an outage. "
            f"To tell them apart, set --request-timeout below --timeout {settings.timeout:g}."
        )
    if not catalog.allowed:
        yield "No tool is allowed, so the model can only guess."
