"""A new run's folder, and the header that says what was measured."""

import platform
import re
from collections.abc import Sequence
from dataclasses import fields
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from codemode_harness import prompts
from codemode_harness.arms import Findings
from codemode_harness.episode import Arm
from codemode_harness.errors import UsageError
from codemode_harness.log import (
    LOG_NAME,
    ArmRecord,
    Header,
    SandboxRecord,
    SuiteRecord,
    TaskRecord,
    ToolRecord,
)
from codemode_harness.models.sampling import shown
from codemode_harness.modes.interpreter import InterpreterMode
from codemode_harness.preparation import Prepared
from codemode_harness.settings import Settings
from codemode_harness.sweep.summary import is_sweep

_PACKAGES = (
    *("codemode-harness", "RestrictedPython", "pydantic-monty", "smolagents", "docker"),
    *("xllamacpp", "openai", "anthropic", "mcp", "pydantic", "jsonschema", "numpy"),
)


def check_folder(out: Path | None) -> None:
    if out is not None and ((out / LOG_NAME).exists() or is_sweep(out)):
        raise UsageError(f"{out} already holds a run. Give -o a new folder, or read it: harness report {out}")
    if out is not None and out.exists() and not out.is_dir():
        raise UsageError(f"{out} is a file. Give -o a folder.")


def create_folder(out: Path | None, suite: str, first_file: str = LOG_NAME) -> Path:
    """Making its first file claims the folder, so that two runs never share one."""
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-" + re.sub(r"\W+", "-", suite)[:40].strip("-")
    for number in count(1):
        folder = out or Path("runs", stem if number == 1 else f"{stem}-{number}")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / first_file).touch(exist_ok=False)
            break
        except OSError as error:
            if out or not (folder / first_file).exists():
                raise UsageError(
                    f"Can't write to {folder}: {error.strerror}. Give -o another folder."
                ) from None
    return folder


def build_header(settings: Settings, prepared: Prepared, arms: Sequence[Arm], findings: Findings) -> Header:
    rules, sandbox = prepared.rules, prepared.sandbox
    return Header(
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        versions=_versions(),
        settings=settings.model_dump(mode="json")
        | {
            "base_url": _without_credentials(settings.base_url),
            "provider_options": shown(settings.provider_options),
        },
        seed=settings.seed,
        repeats=settings.repeats,
        phrasings=settings.phrasings,
        margin=settings.margin and settings.margin / 100,
        suite=_suite(prepared),
        arms=tuple(
            ArmRecord(
                label=arm.label,
                mode=arm.mode_name,
                model=arm.model.info,
                price=arm.price,
                opening=arm.mode.opening,
                definitions=arm.mode.definitions,
                definition_tokens=findings.definition_tokens[arm.label],
                readable={name: table.names for name, table in arm.mode.tables.items()}
                if isinstance(arm.mode, InterpreterMode)
                else None,
            )
            for arm in arms
            if arm.phrasing == 0
        ),
        sandbox=SandboxRecord(name=sandbox.name, layers=sandbox.layers) if prepared.runs_code else None,
        limits=rules.limits,
        writes=rules.writes,
        forgiving=rules.forgiver is not None,
        lab=prepared.lab,
        preflight=tuple(findings.spent),
        warnings=(*prepared.warnings, *findings.doubts),
    )


def _suite(prepared: Prepared) -> SuiteRecord:
    suite, catalog = prepared.suite, prepared.rules.catalog
    spec = suite.spec.model_dump(exclude={"tasks"})
    if mcp := spec["tools"]["mcp"]:
        mcp |= {key: dict.fromkeys(mcp[key], prompts.HIDDEN) for key in ("env", "headers")}
        mcp["url"] = _without_credentials(mcp["url"])
    tasks: list[dict[str, Any]] = [
        {
            field.name: getattr(task, field.name)
            for field in fields(task)
            if field.name in TaskRecord.model_fields
        }
        for task in suite.tasks
    ]
    clean = prepared.rules.redactor.fresh().clean
    return SuiteRecord(
        name=suite.name,
        sha256=suite.digest,
        spec=spec | {"caller": clean(spec["caller"])},
        tasks=tuple(TaskRecord(**task | {"state": clean(task["state"])}) for task in tasks),
        tools=tuple(
            ToolRecord(
                name=name,
                source_name=entry.source_name,
                allowed=name in catalog.allowed,
                writes=entry.tool.writes,
            )
            for name, entry in {**catalog.allowed, **catalog.withheld}.items()
        ),
    )


def _without_credentials(url: str | None) -> str | None:
    if url is None:
        return None
    parts = urlsplit(url if "://" in url else f"//{url}")
    # Some gateways take their key as a part of the path.
    path = re.sub(r"[^/]{20,}", prompts.HIDDEN, parts.path)
    bare = parts._replace(netloc=parts.netloc.rpartition("@")[2], path=path, query="", fragment="")
    return bare.geturl().removeprefix("//")


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "system": f"{platform.system()} {platform.machine()}"}
    for package in _PACKAGES:
        try:
            found[package] = version(package)
        except PackageNotFoundError:
            continue
    return found
