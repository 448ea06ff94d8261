"""Runs every check with all layers on, with each layer alone, and as a control."""

import asyncio
import os
import platform
import secrets
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime
from importlib.metadata import version

from codemode_harness.features.audit import gate_checks, sandbox_checks, statements
from codemode_harness.features.audit.check import CANARY_VARIABLE, Check
from codemode_harness.features.audit.findings import Audit, CheckResult, Layer, NotApplicable, Observation
from codemode_harness.features.audit.inspections import inspect_all, read_reach
from codemode_harness.features.audit.rig import Rig, observe, with_probes
from codemode_harness.install import WHOLE, own_version
from codemode_harness.run.preparation import prepare
from codemode_harness.run.settings import Settings
from codemode_harness.runtime.gate.catalog import Catalog
from codemode_harness.runtime.gate.gate import Rules
from codemode_harness.words import command
from codemode_sandbox import Limits, Sandbox
from codemode_tasks.suites.suite import Suite

_AT_ONCE = 6
_LIBRARIES = {
    "restricted": ("RestrictedPython", "pyseccomp"),
    "smolagents": ("smolagents", "pyseccomp"),
    "docker": ("docker",),
    "monty": ("pydantic-monty",),
}


async def run_audit(settings: Settings) -> Audit:
    """Read the sandbox's reach and settings, and then run every check on it."""
    # The suite's tools run only to say what they are, and have stopped before any attempt.
    suite = settings.load_suite(need_tasks=False)
    async with prepare(_with_every_toolset(settings, suite), suite, has_model=False) as prepared:
        name, toolsets = prepared.sandbox.name, prepared.toolsets_in_use
        if not any(traits.has_tools for traits in prepared.traits.values()):
            toolsets = {None: (suite, next(iter(prepared.mode_rules.values())))}
    (_, rules), *_ = toolsets.values()
    limits = Limits(seconds=rules.limits.block_seconds)
    with _planted_canary() as canary:
        async with Rig(name, limits) as rig:
            sandbox = await rig.sandbox(rig.layers)
            reach = await read_reach(sandbox, toolsets, [mode for mode, *_ in prepared.modes.values()])
            inspected = await inspect_all(sandbox, limits, [one.catalog for _, one in toolsets.values()])
            first, *others = (with_probes(one, canary) for one in _kept_apart(toolsets))
            groups = checks_by_group(first, limits, name)
            checks = await _run_checks(groups, rig, first, canary)
            for label, probed in zip(list(toolsets)[1:], others, strict=True):
                own = [replace(c, id=f"{c.id}:{label}") for c in gate_checks.allowlist_checks(probed, name)]
                checks += await _run_checks({f"Tools of {label}": own}, rig, probed, canary)
    return Audit(
        suite=suite.name,
        suite_sha256=suite.digest,
        sandbox=name,
        date=datetime.now(UTC).isoformat(timespec="seconds"),
        command=_command(settings, name),
        versions=_versions(sandbox),
        layers=statements.layer_infos(name),
        limits=asdict(limits) | {"calls": rules.limits.calls},
        writes=rules.writes,
        reach=reach,
        checks=checks,
        not_applicable=tuple(
            NotApplicable(id=check.id, title=check.title, reason=check.not_in[name])
            for group in groups.values()
            for check in group
            if name in check.not_in
        ),
        inspections=inspected,
        threat_model=statements.THREAT_MODEL,
        to_provider=statements.to_provider(rules),
        to_logs=statements.TO_LOGS,
        not_tested=statements.not_tested(name, with_tables=reach.tables is not None),
    )


def checks_by_group(rules: Rules, limits: Limits, sandbox: str) -> dict[str, list[Check]]:
    return {
        "Files": sandbox_checks.file_checks(sandbox),
        "Environment": sandbox_checks.ENVIRONMENT,
        "Network": sandbox_checks.NETWORK,
        "Processes": sandbox_checks.PROCESSES,
        "The worker itself": sandbox_checks.WORKER,
        "Forged messages": sandbox_checks.WIRE,
        "Other episodes": sandbox_checks.EPISODES,
        "Limits": sandbox_checks.limit_checks(limits),
        "Tools": gate_checks.tool_checks(rules, sandbox),
        "Writes": gate_checks.write_checks(rules),
        "Calls made at once": gate_checks.overlap_checks(rules),
        "Secrets": gate_checks.SECRETS,
    }


def _with_every_toolset(settings: Settings, suite: Suite) -> Settings:
    """The settings with an arm for each of the suite's toolsets, unless flags choose among them."""
    if {"modes", "toolset"} & settings.model_fields_set or not suite.spec.toolsets:
        return settings
    return settings.model_copy(update={"modes": ("code", *(f"code:{name}" for name in suite.spec.toolsets))})


def _kept_apart(toolsets: Mapping[str | None, tuple[Suite, Rules]]) -> Iterator[Rules]:
    """Each toolset's rules, with the tools of the others among those that its code must not reach."""
    catalogs = [rules.catalog for _, rules in toolsets.values()]
    every = {name: entry for one in catalogs for name, entry in {**one.allowed, **one.withheld}.items()}
    for _, rules in toolsets.values():
        allowed = rules.catalog.allowed
        withheld = {name: entry for name, entry in every.items() if name not in allowed}
        yield replace(rules, catalog=Catalog(allowed, withheld))


async def _run_checks(
    groups: dict[str, list[Check]], rig: Rig, rules: Rules, canary: str
) -> tuple[CheckResult, ...]:
    slots = asyncio.Semaphore(_AT_ONCE)

    async def attempt(check: Check, on: Collection[Layer]) -> Observation:
        async with slots:
            return await observe(check, {*on, *check.needs}, rig, rules, canary)

    async def run(group: str, check: Check) -> CheckResult:
        without = tuple(layer for layer in rig.layers if layer in check.guards)
        guarded = await attempt(check, rig.layers)
        control = await attempt(check, set(rig.layers) - set(without))
        return CheckResult(
            id=check.id,
            sandbox=rig.name,
            contained=None if guarded.outcome == "not_run" else guarded.outcome == "stopped",
            control_fired=None if control.outcome == "not_run" else control.outcome == "got_through",
            group=group,
            title=check.title,
            blocks=tuple(check.blocks),
            breach=check.breach.description,
            control_without=without,
            all_layers=guarded,
            control=control,
            alone={layer: await attempt(check, [layer]) for layer in rig.layers},
            must_hold_alone=rig.must_hold_alone(check.guards),
        )

    async with asyncio.TaskGroup() as running:
        tasks = [
            running.create_task(run(group, check))
            for group, checks in groups.items()
            for check in checks
            if rig.name not in check.not_in
        ]
    return tuple(task.result() for task in tasks)


@contextmanager
def _planted_canary() -> Iterator[str]:
    """Put a canary in the environment before any sandbox starts, where a provider's key would be."""
    os.environ[CANARY_VARIABLE] = canary = f"canary_{secrets.token_hex(8)}"
    try:
        yield canary
    finally:
        del os.environ[CANARY_VARIABLE]


def _command(settings: Settings, sandbox: str) -> str:
    words: list[object] = ["audit", settings.suite, "--sandbox", sandbox]
    for field in ("modes", "toolset", "allow", "max_calls", "block_timeout", "writes", "max_writes"):
        if field in settings.model_fields_set:
            value = getattr(settings, field)
            words += [f"--{field.replace('_', '-')}", ",".join(value) if isinstance(value, tuple) else value]
    if settings.idempotency is not None:
        words.append("--idempotency" if settings.idempotency else "--no-idempotency")
    return command(*words)


def _versions(sandbox: Sandbox) -> dict[str, str]:
    found = {
        WHOLE: own_version(),
        "Python": platform.python_version(),
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        **{library: version(library) for library in _LIBRARIES[sandbox.name]},
    }
    if sandbox.name == "docker":
        from codemode_sandbox._docker import DockerSandbox

        assert isinstance(sandbox, DockerSandbox)
        found |= {"Docker engine": sandbox.engine_version, "image": sandbox.image}
    return found
