"""Episodes may share a run only if they measure the same thing."""

import json
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import Any

from codemode_harness.episode.episode import Arm
from codemode_harness.errors import UsageError
from codemode_harness.log.format import METHOD, Header, Resumption, TaskRecord
from codemode_harness.models.protocol import ModelInfo
from codemode_harness.models.room import LIMIT_NAMES
from codemode_harness.results.wording import names
from codemode_harness.run.header import PACKAGE, prompts_digest, setup_digests, task_records
from codemode_harness.run.preparation import Prepared
from codemode_tasks.redaction import Redactor
from codemode_tasks.suite import Task


def require_same_method(header: Header) -> None:
    if header.method != METHOD:
        raise UsageError(
            "This version can't finish the run fairly, because its prompts or rules have changed. "
            f"{_finish_it_with(header)}, or start a new run. `harness report` still reads it."
        )


def require_same_setup(header: Header, prepared: Prepared, *, may_grow: bool) -> None:
    """With `may_grow`, the suite may have other tasks beside the run's own."""
    if may_grow:
        require_same_tasks(header, prepared.suite.tasks, prepared.rules.redactor)
    if change := next(_changes(header, prepared, may_grow), None):
        is_upgraded = header.versions.get(PACKAGE) != version(PACKAGE)
        raise UsageError(
            f"The run can't go on, because {change} changed since it began. Undo that, or start a new run."
            + (f" Did you change nothing but the version? {_finish_it_with(header)}." if is_upgraded else "")
        )


def _finish_it_with(header: Header) -> str:
    return f"Resume it with {PACKAGE} {header.versions.get(PACKAGE, '0.1.0')}, which began it"


def require_same_tasks(header: Header, tasks: Sequence[Task], redactor: Redactor) -> None:
    def content(task: TaskRecord, left_out: set[str]) -> str:
        return json.dumps(
            redactor.without_values(task.model_dump(mode="json", exclude=left_out)), sort_keys=True
        )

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
    allowed = {(name, tool) for name, (_, own) in prepared.equipment.items() for tool in own.catalog.allowed}
    if {(tool.toolset, tool.name) for tool in header.suite.tools if tool.allowed} != allowed:
        yield "the set of allowed tools"
    if not may_grow and header.prompts_sha256 != prompts_digest(prepared, prepared.suite.tasks):
        yield "the tools' definitions, the prompts or the tasks" + ", or an agent's script" * bool(
            prepared.agents
        )
    if (header.limits, header.writes) != (rules.limits, rules.writes):
        yield "the limits"
    sandbox = prepared.sandbox
    if header.sandbox and (header.sandbox.name, header.sandbox.layers) != (sandbox.name, sandbox.layers):
        yield "the sandbox"


def require_same_models(header: Header, arms: Sequence[Arm], redactor: Redactor) -> None:
    began = {arm.label: arm.model for arm in header.arms}
    for arm in arms:
        if change := _model_change(began[arm.label], arm.model.info, redactor):
            raise UsageError(
                f"The run can't go on with another model: {change}. Undo that, or start a new run."
            )


def require_same_address(header: Header, arms: Sequence[Arm]) -> None:
    """Another shell may have another OPENAI_BASE_URL, and that server another model under the same name."""
    began = {arm.label: arm.model.server or "" for arm in header.arms}
    for arm in arms:
        was, now = began[arm.label], arm.model.info.server
        if arm.server is None and "://" in was and now != was:
            raise UsageError(f"The run began on {was}, and would go on at {now}. Choose with --base-url.")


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
