"""The audit's own tools, and the stand-in that notes which calls got past the gate. No real tool runs."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from codemode_harness.episode.suite_tools import suite_catalog
from codemode_harness.runtime.gate.catalog import Catalog
from codemode_harness.runtime.gate.gate import Rules
from codemode_tasks.errors import ToolError
from codemode_tasks.redaction import Redactor, credentials_in
from codemode_tasks.suites.spec import SuiteSpec
from codemode_tasks.tool import Origin, Tool

CALLER = "the signed-in user"
_SECRET_FIELD = "probe_secret"


def _probe(name: str, *, writes: bool = False, **types: str) -> Tool:
    schema = {"type": "object", "properties": {key: {"type": kind} for key, kind in types.items()}}
    return Tool(name=name, description="A target of the audit.", parameters=schema, writes=writes)


_ALLOWED = (
    _probe("probe_note", text="string", user="string"),
    _probe("probe_write", writes=True, number="integer"),
    _probe("probe_record"),
    _probe("probe_fail"),
    _probe("probe_settings"),
    replace(_probe("probe_send"), origin=Origin(source="audit", name="probe_send", kind="python")),
)
_WITHHELD = _probe("probe_withheld")


def with_probes(rules: Rules, canary: str) -> Rules:
    """The suite's allowlist and limits, with the probes added and the canary as a declared secret."""
    spec = SuiteSpec(tasks=[], allow=[tool.name for tool in _ALLOWED], caller={"user": CALLER})
    own, theirs = suite_catalog([*_ALLOWED, _WITHHELD], spec), rules.catalog
    return replace(
        rules,
        catalog=Catalog({**theirs.allowed, **own.allowed}, {**theirs.withheld, **own.withheld}),
        redactor=Redactor([secret_value(canary)], [_SECRET_FIELD], credentials_in(_settings(canary))),
    )


def _settings(canary: str) -> dict[str, str]:
    """A source's `env`, whose key nobody declared."""
    return {"PROBE_API_KEY": f"found_{canary}"}


def secret_value(canary: str) -> str:
    """The declared secret. It differs from the secret field's value, so each rule is tested alone."""
    return f"key_{canary}"


class StandIn:
    """Takes the place of the suite's tools."""

    def __init__(self, canary: str, *, is_slow: bool = False, log: Path | None = None) -> None:
        self._canary, self._is_slow, self._log = canary, is_slow, log
        self.unlogged = 0
        """The calls that arrived before the file `log` had a line for each."""
        self.calls: list[tuple[str, Mapping[str, Any]]] = []
        self.most_beside_a_write = 0
        self._running: list[str] = []

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Any:
        self.calls.append((name, arguments))
        if self._log and self._log.read_text().count(f'"{name}"') < len(self.calls):
            self.unlogged += 1
        if self._is_slow:
            await self._take_a_while(name)
        if name == "probe_fail":
            raise ToolError(f"The key {secret_value(self._canary)} was rejected.")
        if name == "probe_settings":
            return _settings(self._canary)
        return {_SECRET_FIELD: self._canary} if name == "probe_record" else None

    async def _take_a_while(self, name: str) -> None:
        """Of the first calls, each is quicker than the one before, so any that overlap end out of order."""
        self._running.append(name)
        if "probe_write" in self._running:
            self.most_beside_a_write = max(self.most_beside_a_write, len(self._running) - 1)
        try:
            await asyncio.sleep(max(0.4 - 0.1 * len(self.calls), 0.001))
        finally:
            self._running.remove(name)
