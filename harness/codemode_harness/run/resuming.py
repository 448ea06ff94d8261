"""Take a run up again: check that it still measures the same, and find the tasks that it has and gains."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from codemode_harness.episode.episode import Arm
from codemode_harness.errors import UsageError
from codemode_harness.install import WHOLE, own_version
from codemode_harness.log.format import METHOD, Amendment, Header, Resumption, TaskRecord
from codemode_harness.models.fallbacks import LIMIT_NAMES
from codemode_harness.models.protocol import ModelInfo
from codemode_harness.results.significance import design_with
from codemode_harness.results.wording import names
from codemode_harness.run.cautions import ENOUGH_TEMPLATES, if_few_templates
from codemode_harness.run.credentials import run_redactor
from codemode_harness.run.header import place_record, prompts_digest, setup_digests, task_records
from codemode_harness.run.preparation import Prepared
from codemode_harness.run.settings import Settings
from codemode_harness.words import counted
from codemode_tasks import builtin
from codemode_tasks.redaction import Redactor
from codemode_tasks.suites.suite import Suite, Task
from codemode_tasks.suites.templates import sample

_EVERY_TEMPLATE = 100
"""The number of a built-in suite's tasks that covers all of its templates."""


def require_same_method(header: Header) -> None:
    if header.method != METHOD:
        raise UsageError(
            "This version can't finish the run fairly, because its prompts or rules have changed. "
            f"{_finish_it_with(header)}, or start a new run. `harness report` still reads it."
        )


def require_same_setup(header: Header, prepared: Prepared, *, may_grow: bool) -> None:
    """Refuse a changed setup. With `may_grow`, the suite may have other tasks beside the run's own."""
    if may_grow:
        _require_same_tasks(header, prepared.suite.tasks, prepared.rules.redactor)
    if change := next(_changes(header, prepared, may_grow), None):
        is_upgraded = header.versions.get(WHOLE) != own_version()
        raise UsageError(
            f"The run can't go on, because {change} changed since it began. Undo that, or start a new run."
            + (f" Did you change nothing but the version? {_finish_it_with(header)}." if is_upgraded else "")
        )


def _finish_it_with(header: Header) -> str:
    return f"Resume it with {WHOLE} {header.versions.get(WHOLE, '0.1.0')}, which began it"


def _require_same_tasks(header: Header, tasks: Sequence[Task], redactor: Redactor) -> None:
    def content(task: TaskRecord, left_out: set[str]) -> str:
        shown = redactor.without_values(task.model_dump(mode="json", exclude=left_out))
        return json.dumps(shown, sort_keys=True)

    now = {task.id: task for task in task_records(tasks, redactor)}
    unplayed = {task.id: {"answer", "columns"} for task in tasks if task.awaits_its_plan}
    removed, changed = [], []
    for was in header.suite.tasks:
        unknown = unplayed.get(was.id, set())
        if was.id not in now:
            removed.append(was.id)
        elif content(was, unknown) != content(now[was.id], unknown):
            changed.append(was.id)
    if faults := [f"{how}: {names(ids)}" for how, ids in (("Changed", changed), ("Removed", removed)) if ids]:
        raise UsageError(
            f"The run can't go on, because tasks that it has are no longer the same. {'. '.join(faults)}. "
            "Undo that, or start a new run. A task with no `id` is known by its place, so add new ones last."
        )


def _changes(header: Header, prepared: Prepared, may_grow: bool) -> Iterator[str]:
    rules = prepared.rules
    if may_grow:
        parts = setup_digests(prepared).items()
        yield from (part for part, digest in parts if header.setup_sha256.get(part, digest) != digest)
    elif header.suite.sha256 != prepared.suite.digest:
        yield "the suite (its file, tasks, data or tool files)"
    allowed = {
        (name, tool) for name, (_, own) in prepared.toolsets_in_use.items() for tool in own.catalog.allowed
    }
    if {(tool.toolset, tool.name) for tool in header.suite.tools if tool.allowed} != allowed:
        yield "the set of allowed tools"
    if not may_grow and header.prompts_sha256 != prompts_digest(prepared, prepared.suite.tasks):
        script = ", or an agent's script" * bool(prepared.agents) + ", or a gateway" * bool(prepared.gateways)
        yield f"the tools' definitions, the prompts or the tasks{script}"
    if (header.limits, header.writes) != (rules.limits, rules.writes):
        yield "the limits"
    places = {label: place_record(mode.inputs.code_runs_in) for label, (mode, *_) in prepared.modes.items()}
    if any(arm.code_runs_in not in (None, places[arm.label]) for arm in header.arms if arm.label in places):
        yield "the sandbox"


def require_same_models(header: Header, arms: Sequence[Arm], redactor: Redactor) -> None:
    began = {arm.label: arm.model for arm in header.arms}
    for arm in arms:
        if change := _model_change(began[arm.label], arm.model.info, redactor):
            raise UsageError(
                f"The run can't go on with another model: {change}. Undo that, or start a new run."
            )


def require_same_address(header: Header, arms: Sequence[Arm]) -> None:
    """Refuse another address, as from another shell's OPENAI_BASE_URL: its model may only share a name."""
    began = {arm.label: arm.model.server or "" for arm in header.arms}
    for arm in arms:
        was, now = began[arm.label], arm.model.info.server
        if arm.server is None and "://" in was and now != was:
            raise UsageError(f"The run began on {was}, and would go on at {now}. Choose with --base-url.")


def require_same_user(header: Header, now: ModelInfo, settings: Settings, redactor: Redactor) -> None:
    if header.user is None:
        return
    was = header.user.model
    if change := _model_change(was, now, redactor):
        raise UsageError(f"The run can't go on with another user: {change}. Undo that, or start a new run.")
    if "://" in (was.server or "") and now.server != was.server and not settings.user_options().base_url:
        raise UsageError(
            f"The run's user began on {was.server}, and would go on at {now.server}. "
            "Choose with --user-base-url."
        )


def require_alike(first: Sequence[Arm], other: Sequence[Arm]) -> None:
    for one, arm in zip(first, other, strict=True):
        if change := _model_change(one.model.info, arm.model.info, Redactor()):
            raise UsageError(
                f"{one.server} and {arm.server} don't serve the same model: {change}. Drop one --base-url."
            )


def _model_change(was: ModelInfo, now: ModelInfo, redactor: Redactor) -> str | None:
    def facts(info: ModelInfo) -> Any:
        # The limit on a reply grows when the model first thinks, which may be after the preflight.
        left_out: dict[str, Any] = {"server": True, "notes": True, "sampling": set(LIMIT_NAMES)}
        return redactor.without_values(info.model_dump(mode="json", exclude=left_out))

    old, new = facts(was), facts(now)
    for name in old:
        if old[name] != new[name]:
            fact = name.replace("_", " ")
            return f"{was.name} has {fact} {json.dumps(new[name])}, not {json.dumps(old[name])}"
    return None


def lesser_changes(header: Header, resumption: Resumption, arms: Sequence[Arm]) -> Iterator[str]:
    """Changes of server or version since the run began. They don't stop it, but the report names them."""
    began = {arm.label: arm.model.server or "" for arm in header.arms}
    for arm in arms:
        was, now = began[arm.label], arm.model.info.server
        if now and f", {now}, " not in f", {was}, ":
            yield f"The run began on {was}, and was resumed on {now}."
    for name, was in header.versions.items():
        if (now := resumption.versions.get(name, was)) != was:
            yield f"The run began with {name} {was}, and was resumed with {now}."


def with_its_limits(settings: Settings, header: Header) -> Settings:
    """The settings with the run's limits, since the defaults would change with the tasks."""
    limits = header.limits
    return settings.model_copy(
        update={"max_steps": limits.steps, "max_calls": limits.calls, "max_stalls": limits.stalls}
    )


def own_suite(settings: Settings, header: Header) -> Suite:
    suite, own, _ = _load(settings, header, 0)
    return replace(suite, tasks=tuple(own))


def grown_suite(settings: Settings, header: Header, count: int | None) -> Suite:
    """The run's suite with `count` more tasks, new templates first. Default: all that a file has gained."""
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
        idle = set(design_with(header, fresh).idle) | {task.id for task in gained}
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
    _require_same_tasks(header, suite.tasks, run_redactor(settings, suite))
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


def amendment(header: Header, prepared: Prepared, settings: Settings) -> Amendment | None:
    """The line that adds the suite's tasks which the run lacks. None if there are none."""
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
        stakes=design_with(header, added),
        settings=changed,
        warnings=tuple(dict.fromkeys(_warnings(header, prepared, settings, added))),
        suite_sha256=suite.digest,
        suite_templates=suite.templates,
        setup_sha256=header.setup_sha256 | setup_digests(prepared),
    )


def _without_numbers(warning: str) -> str:
    return re.sub(r"\d[\d,]*", "N", warning)


def _warnings(
    header: Header, prepared: Prepared, settings: Settings, added: Sequence[TaskRecord]
) -> Iterator[str]:
    """The warnings that hold for the run as it is now."""
    outgrown = {said for size in range(ENOUGH_TEMPLATES) for said in if_few_templates(settings, size)}
    recounted = set(map(_without_numbers, prepared.warnings))
    outgrown |= {said for said in header.warnings if _without_numbers(said) in recounted}
    yield from (said for said in header.warnings if said not in outgrown)
    counted_by_the_report = set(_if_old_templates(header, added))
    yield from (said for said in prepared.warnings if said not in counted_by_the_report)
    if settings.margin and settings.margin / 100 != header.margin:
        yield f"The margin was set after the run's first {counted(len(header.suite.tasks), 'task')}."
