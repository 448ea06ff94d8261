"""The warnings that a run earns before it starts."""

from collections.abc import Iterator, Mapping, Sequence

from codemode_harness.gate.gate import Rules
from codemode_harness.gate.limits import EpisodeLimits
from codemode_harness.modes import ModeKind
from codemode_harness.modes.reference import REFERENCE
from codemode_harness.results.stats import FEWEST_TEMPLATES
from codemode_harness.run.labels import label_warnings
from codemode_harness.run.overlap import lasting_writes
from codemode_harness.run.settings import Settings
from codemode_sandbox import Sandbox
from codemode_tasks.suite import Suite
from codemode_tasks.toolsets.rows import RowsToolset

ENOUGH_TEMPLATES = 20


def if_few_templates(settings: Settings, templates: int) -> Iterator[str]:
    if templates < FEWEST_TEMPLATES:
        yield (
            f"So few tasks settle little: fewer than {FEWEST_TEMPLATES} question templates "
            f"can never name a winner, and this run has {templates}."
        )
    elif templates < ENOUGH_TEMPLATES and set(settings.model) != {REFERENCE}:
        yield f"So few tasks settle little: {templates} templates can show only a very large gap."


def foreseen_interventions(
    settings: Settings, suite: Suite, rules: Sequence[Rules], sandbox: Sandbox | None
) -> Iterator[str]:
    """What is likely to withdraw the run's choice, so that the user can change it before spending."""
    if set(settings.model) == {REFERENCE} or settings.lab or not suite.tasks:
        return
    is_pretended = rules[0].writes.policy == "dry-run" and not (settings.writes or suite.spec.writes.policy)
    if is_pretended and any(tool.writes for one in rules for tool in one.catalog.tools):
        yield (
            "Writes are dry runs by default, so no choice will rest on an episode that writes. "
            "Pass --writes allow to run them, or --writes dry-run to choose under dry runs."
        )
    if sandbox and sandbox.lacks and not settings.sandbox:
        yield (
            f"{sandbox.name} lacks parts of Python, so no choice will rest on a block that fails in it. "
            f"Pass --sandbox docker for all of Python, or --sandbox {sandbox.name} if you will deploy it."
        )
    if settings.examples or suite.spec.examples:
        yield "Worked examples are shown, so a saving must also hold without their tokens."


def about_the_timeout(settings: Settings, limits: EpisodeLimits) -> Iterator[str]:
    is_served = any(name.partition("/")[0] not in ("local", REFERENCE) for name in settings.model)
    if is_served and limits.episode_seconds <= settings.request_timeout:
        yield (
            "A server that stalls will count as the model's `timeout`, not as an outage. "
            f"To tell them apart, set --request-timeout below --timeout {limits.episode_seconds:g}."
        )


def about_a_toolset(
    suite: Suite, rules: Rules, kinds: Mapping[str, ModeKind], *, is_chosen: bool
) -> Iterator[str]:
    """`kinds` are those of the arms that have it. `is_chosen`: its allowlist was given as a flag."""
    catalog = rules.catalog
    yield from filter(None, (kind.caveat for kind in kinds.values()))
    for name, kind in kinds.items():
        if kind.traits.writes_natively and not any(tool.writes for tool in catalog.tools):
            yield f"No allowed tool writes, so `{name}` is the same as `code` here."
    if not catalog.allowed:
        yield "No tool is allowed, so the model can only guess."
    if isinstance(suite.toolset, RowsToolset):
        yield "Every table can be read whole, less its secret fields. The audit lists them."
    yield from label_warnings(suite.spec, rules, is_chosen=is_chosen)
    yield from lasting_writes(suite, rules) if suite.tasks else ()
