"""The lines of the log that say what was measured. Episodes share a run only if those agree."""

import hashlib
import json
import platform
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from codemode_harness import prompts
from codemode_harness.episode.episode import Arm
from codemode_harness.errors import UsageError
from codemode_harness.log.format import (
    METHOD,
    ArmRecord,
    Header,
    Resumption,
    SandboxRecord,
    SuiteRecord,
    TaskRecord,
    ToolRecord,
)
from codemode_harness.models.fallbacks import LIMIT_NAMES
from codemode_harness.models.protocol import ModelInfo
from codemode_harness.modes import split_arm
from codemode_harness.modes.interpreter import InterpreterMode
from codemode_harness.results.wording import names
from codemode_harness.results.yardsticks import first_stakes
from codemode_harness.run.credentials import shown_settings
from codemode_harness.run.preflight import Findings
from codemode_harness.run.preparation import Prepared
from codemode_harness.run.settings import Settings
from codemode_tasks.redaction import Redactor, shown_command, shown_url
from codemode_tasks.suites.suite import Task

PACKAGE = "codemode-harness"
_PACKAGES = (
    *(PACKAGE, "RestrictedPython", "pydantic-monty", "smolagents", "docker"),
    *("xllamacpp", "aiohttp", "pydantic-ai-slim", "mcp", "pydantic", "jsonschema", "numpy"),
)


def build_resumption(settings: Settings, findings: Findings) -> Resumption:
    return Resumption(
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        versions=_versions(),
        settings=shown_settings(settings),
        preflight=tuple(findings.spent),
        preflight_cost=findings.cost,
        preflight_retries=findings.retries,
    )


def build_header(
    settings: Settings, prepared: Prepared, servers: Sequence[Sequence[Arm]], findings: Findings
) -> Header:
    rules, sandbox = prepared.rules, prepared.sandbox
    suite = _suite(prepared)
    return Header(
        **build_resumption(settings, findings).model_dump(exclude={"type"}),
        method=METHOD,
        seed=settings.seed,
        repeats=settings.repeats,
        phrasings=settings.phrasings,
        margin=settings.margin and settings.margin / 100,
        suite=suite,
        stakes=first_stakes(suite.tasks) if settings.until_decided else None,
        arms=tuple(
            ArmRecord(
                label=arm.label,
                mode=split_arm(arm.mode_name)[0] if prepared.toolsets else arm.mode_name,
                toolset=prepared.toolsets.get(arm.mode_name),
                traits=arm.traits,
                model=_model([arms[place] for arms in servers]),
                price=arm.price,
                opening=arm.opening,
                example_characters=arm.example_characters,
                definitions=arm.mode.definitions,
                definition_tokens=findings.definition_tokens[arm.label],
                readable={name: table.names for name, table in arm.mode.tables.items()}
                if isinstance(arm.mode, InterpreterMode)
                else None,
            )
            for place, arm in enumerate(servers[0])
            if arm.phrasing == 0
        ),
        sandbox=SandboxRecord(name=sandbox.name, layers=sandbox.layers) if prepared.runs_code else None,
        limits=rules.limits,
        writes=rules.writes,
        forgiving=rules.aliases is not None,
        examples_as_text=servers[0][0].examples_as_text,
        **prepared.for_header,
        agents_sha256=prepared.agents,
        prompts_sha256=prompts_digest(prepared, prepared.suite.tasks),
        setup_sha256=setup_digests(prepared),
        warnings=tuple(dict.fromkeys((*prepared.warnings, *findings.doubts))),
    )


def _model(on_each_server: Sequence[Arm]) -> ModelInfo:
    infos = [arm.model.info for arm in on_each_server]
    servers = ", ".join(dict.fromkeys(info.server for info in infos if info.server))
    notes = dict.fromkeys(note for info in infos for note in info.notes)
    return infos[0].model_copy(update={"server": servers or None, "notes": tuple(notes)})


def setup_digests(prepared: Prepared) -> dict[str, str]:
    shown = "the tools' definitions or the prompts" + ", or an agent's script" * bool(prepared.agents)
    return {**prepared.suite.setup_digests, shown: prompts_digest(prepared, ())}


def prompts_digest(prepared: Prepared, tasks: Sequence[Task]) -> str:
    """A suite's own hash covers its files, and not what an MCP server or this package puts in a prompt."""
    digest = hashlib.sha256()

    def add(*parts: object) -> None:
        digest.update(json.dumps(parts, default=str).encode())

    for name in prepared.order:
        add([asdict(tool) for tool in prepared.mode_rules[name].catalog.tools])
        for mode in (
            mode for built in (prepared.modes, *prepared.other_modes.values()) for mode in built[name]
        ):
            add([shown.model_dump(exclude_defaults=True) for shown in (*mode.opening, *mode.definitions)])
    for agent in prepared.agents:
        add(agent)
    for task in tasks:
        add(
            task.id,
            task.answer,
            task.state,
            [mode.inputs.question(task).content for mode in prepared.modes[prepared.order[0]]],
        )
    return digest.hexdigest()


def _suite(prepared: Prepared) -> SuiteRecord:
    suite = prepared.suite
    spec = suite.spec.model_dump(exclude={"tasks"})
    for part in (spec, *spec["toolsets"].values()):
        for source in part["tools"] if isinstance(part["tools"], list) else filter(None, [part["tools"]]):
            _hide_keys(source)
            _hide_keys(source["mcp"])
        _hide_keys(part["reset"])
        _hide_keys(part["state"])
    clean = prepared.rules.redactor.fresh().clean
    return SuiteRecord(
        name=suite.name,
        sha256=suite.digest,
        templates=suite.templates,
        write_keys=tuple(sorted(suite.spec.writes.model_fields_set - {"tools"})),
        outside_tools=any(one.toolset.outside_state for one in prepared.suites),
        spec=spec | {"caller": clean(spec["caller"])},
        tasks=task_records(suite.tasks, prepared.rules.redactor),
        tools=tuple(
            ToolRecord(
                name=name,
                source_name=entry.source_name,
                allowed=name in rules.catalog.allowed,
                writes=entry.tool.writes,
                toolset=toolset,
            )
            for toolset, (_, rules) in prepared.equipment.items()
            for name, entry in {**rules.catalog.allowed, **rules.catalog.withheld}.items()
        ),
    )


def task_records(tasks: Sequence[Task], redactor: Redactor) -> tuple[TaskRecord, ...]:
    clean = redactor.fresh().clean
    fields = [{name: getattr(task, name) for name in TaskRecord.model_fields} for task in tasks]
    return tuple(TaskRecord(**task | {"state": clean(task["state"])}) for task in fields)


def _hide_keys(part: object) -> None:
    """In a source's or a hook's settings."""
    if not isinstance(part, dict):
        return
    for key in part.keys() & {"env", "headers"}:
        part[key] = dict.fromkeys(part[key], prompts.HIDDEN)
    if part.get("url"):
        part["url"] = shown_url(part["url"])
    if part.get("command"):
        part["command"] = shown_command(part["command"])


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "system": f"{platform.system()} {platform.machine()}"}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found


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
