"""The warnings that a run earns before it starts."""

from collections.abc import Iterator, Mapping

from codemode_harness.gate.gate import Rules
from codemode_harness.modes import ModeKind
from codemode_harness.modes.reference import REFERENCE
from codemode_harness.results.stats import FEWEST_TEMPLATES
from codemode_harness.run.labels import label_warnings
from codemode_harness.run.overlap import lasting_writes
from codemode_harness.run.settings import Settings
from codemode_harness.schema.portable import adaptations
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


def about_the_timeout(settings: Settings) -> Iterator[str]:
    is_served = any(name.partition("/")[0] not in ("local", REFERENCE) for name in settings.model)
    if is_served and settings.timeout <= settings.request_timeout:
        yield (
            "A server that stalls will count as the model's `timeout`, not as an outage. "
            f"To tell them apart, set --request-timeout below --timeout {settings.timeout:g}."
        )


def about_a_toolset(
    suite: Suite, rules: Rules, kinds: Mapping[str, ModeKind], *, is_chosen: bool
) -> Iterator[str]:
    """`kinds` are those of the arms that have it. `is_chosen`: its allowlist was given as a flag."""
    catalog = rules.catalog
    if adapted := "; ".join(adaptations(catalog.tools)):
        yield (
            f"These schemas were adapted, since some providers refuse them as they are: {adapted}. "
            "Every mode is told the same, and calls are checked against the originals."
        )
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
