"""The tasks of a run whose size wasn't fixed in advance: those that it has, and those that it gains."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from codemode_harness.errors import UsageError
from codemode_harness.log.format import Amendment, Header, TaskRecord
from codemode_harness.results.yardsticks import stakes_with
from codemode_harness.run.cautions import ENOUGH_TEMPLATES, if_few_templates
from codemode_harness.run.credentials import run_redactor
from codemode_harness.run.header import require_same_tasks, setup_digests, task_records
from codemode_harness.run.preparation import Prepared
from codemode_harness.run.settings import Settings
from codemode_harness.words import counted
from codemode_tasks import builtin
from codemode_tasks.loading import sample
from codemode_tasks.suites.suite import Suite, Task

_EVERY_TEMPLATE = 100
"""So many of a built-in suite's tasks hold each of its templates."""


def with_its_limits(settings: Settings, header: Header) -> Settings:
    """The default limits follow from the tasks, and must not change with them."""
    limits = header.limits
    return settings.model_copy(
        update={"max_steps": limits.steps, "max_calls": limits.calls, "max_stalls": limits.stalls}
    )


def own_suite(settings: Settings, header: Header) -> Suite:
    suite, own, _ = _load(settings, header, 0)
    return replace(suite, tasks=tuple(own))


def grown_suite(settings: Settings, header: Header, count: int | None) -> Suite:
    """It gains `count` tasks, first one of each new template. Default: all that a file has gained."""
    suite, own, spare = _load(settings, header, count or 0)
    used = {task.template for task in own}
    if not (fresh := [task for task in spare if task.template not in used]):
        raise UsageError(
            f"{suite.name} has no question that the run lacks, or only tasks of its templates, which "
            "would add no evidence. "
            + (
                "Draft a suite of your own with `harness init`."
                if settings.suite in builtin.SUITES
                else "Add new questions to the suite, after its own."
            )
        )
    firsts = list({task.template: task for task in reversed(fresh)}.values())[::-1]
    if count is None:
        gained = firsts if settings.suite in builtin.SUITES else spare
    else:
        gained = sample(firsts, count, settings.seed)
        idle = set(stakes_with(header, fresh).idle) | {task.id for task in gained}
        gained += sample([task for task in fresh if task.id not in idle], count - len(gained), settings.seed)
    notes = [*suite.notes, *_doubts(header, gained, count)]
    return replace(suite, tasks=(*own, *gained), notes=tuple(notes))


def _load(settings: Settings, header: Header, more: int) -> tuple[Suite, list[Task], list[Task]]:
    """The suite, the run's tasks in it, and its other tasks."""
    logged = [task.id for task in header.suite.tasks]
    count = max(settings.tasks or 0, len(logged)) + more + _EVERY_TEMPLATE
    while True:
        wanted = count if settings.suite in builtin.SUITES else None
        suite = settings.model_copy(update={"tasks": wanted}).load_suite()
        by_id = {task.id: task for task in suite.tasks}
        if len(by_id) != wanted or by_id.keys() >= set(logged):
            break
        count *= 2
    require_same_tasks(header, suite.tasks, run_redactor(settings, suite))
    own = [by_id.pop(name) for name in logged]
    # A built-in suite's one note would be that it has fewer tasks than were asked for here.
    return replace(suite, notes=() if wanted else suite.notes), own, list(by_id.values())


def _doubts(header: Header, gained: Sequence[Task], count: int | None) -> Iterator[str]:
    if count and len(gained) < count:
        yield f"{count} more tasks were asked for, and only {len(gained)} can add evidence."
    yield from _if_old_templates(header, gained)
    if any(task.plan and task.plan.depth >= header.limits.steps for task in gained):
        yield f"The run keeps its limit of {header.limits.steps} steps, too few for some new tasks' plans."


def _if_old_templates(header: Header, gained: Sequence[Task | TaskRecord]) -> Iterator[str]:
    used = {task.template for task in header.suite.tasks}
    if old := sum(task.template in used for task in gained):
        yield f"Of templates that the run has already, and so no new evidence: {counted(old, 'new task')}."


def _warnings(
    header: Header, prepared: Prepared, settings: Settings, added: Sequence[TaskRecord]
) -> Iterator[str]:
    """Those that hold for the run as it is now."""
    outgrown = {said for size in range(ENOUGH_TEMPLATES) for said in if_few_templates(settings, size)}
    yield from (said for said in header.warnings if said not in outgrown)
    counted_by_the_report = set(_if_old_templates(header, added))
    yield from (said for said in prepared.warnings if said not in counted_by_the_report)
    if settings.margin and settings.margin / 100 != header.margin:
        yield f"The margin was set after the run's first {counted(len(header.suite.tasks), 'task')}."


def amendment(header: Header, prepared: Prepared, settings: Settings) -> Amendment | None:
    """None unless the suite has tasks that the run lacks."""
    suite, logged = prepared.suite, {task.id for task in header.suite.tasks}
    added = task_records([task for task in suite.tasks if task.id not in logged], prepared.rules.redactor)
    if not added:
        return None
    changed: dict[str, Any] = {"until_decided": settings.until_decided}
    if settings.tasks or settings.suite in builtin.SUITES:
        changed["tasks"] = len(suite.tasks)
    if settings.margin:
        changed["margin"] = settings.margin
    return Amendment(
        added=added,
        stakes=stakes_with(header, added),
        settings=changed,
        warnings=tuple(dict.fromkeys(_warnings(header, prepared, settings, added))),
        suite_sha256=suite.digest,
        suite_templates=suite.templates,
        setup_sha256=header.setup_sha256 | setup_digests(prepared),
    )
