"""The one place through which every tool call of every mode passes. A model can reach nothing else."""

import asyncio
import hashlib
import json
import time
from bisect import bisect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from codemode_harness import prompts
from codemode_harness.clock import Clock
from codemode_harness.gate.aliases import AliasResolver
from codemode_harness.gate.calls import Call, Malformed, Result
from codemode_harness.gate.catalog import Catalog, Entry
from codemode_harness.gate.limits import EpisodeLimits, WriteRules
from codemode_harness.gate.turns import Turns
from codemode_harness.gate.writes import Approver, WriteGuard
from codemode_tasks.errors import ResultLost, ToolError, ToolsLost, choices
from codemode_tasks.redaction import Redactor
from codemode_tasks.tool import Noted, ToolSession

LOGGED_ARGUMENT_BYTES = 16_000

Arguments = Mapping[str, Any] | Malformed
Objection = Callable[["Gate", Entry, Arguments], str | None]
"""Given a tool and its arguments: a reason to refuse the call. It can allow nothing."""


@dataclass(frozen=True, kw_only=True)
class Rules:
    """What a run's gates share."""

    catalog: Catalog
    limits: EpisodeLimits = field(default_factory=EpisodeLimits)
    writes: WriteRules = field(default_factory=WriteRules)
    redactor: Redactor = field(default_factory=Redactor)
    approve: Approver | None = None
    planted: Mapping[str, Sequence[Mapping[str, Any]]] = field(default_factory=dict)
    """By tool, the arguments that only planted text asks for. They are counted, and not blocked."""
    aliases: AliasResolver | None = None
    objection: Objection | None = None
    reads_overlap: bool = False
    """Reading calls that are made together may run together. A write always runs alone."""
    witness: Callable[[Call], None] | None = None
    """It is told of each call as soon as that ends."""


class Gate:
    """One episode's gate."""

    def __init__(
        self,
        rules: Rules,
        session: ToolSession,
        clock: Clock | None = None,
        context: Any = None,
        *,
        keeps_arguments: bool = False,
    ) -> None:
        """`context` is kept for the rules' objection, and the gate itself never reads it."""
        self.rules, self.context = rules, context
        self.calls: list[Call] = []
        self.whole_arguments: list[Any] = []
        """With `keeps_arguments`, those of each of `calls`, whose own are cut if they are long."""
        self._keeps_arguments = keeps_arguments
        self.notes: list[str] = []
        """What the model must be told beside the results, which code may never print."""
        self.redactor = rules.redactor.fresh()
        self._session = session
        self._writes = WriteGuard(rules.writes, clock or Clock(), rules.approve)
        self._turns = Turns()
        self._begun = 0
        self._logged: list[int] = []
        self._has_failed = False
        self.reply = 0

    def next_reply(self) -> None:
        self.reply += 1
        self._writes.retries.next_reply(after_a_failure=self._has_failed)
        self._has_failed = False

    def renew(self) -> None:
        """For a session with no end: forget the calls so far, and give back the budget and the write cap."""
        self.calls, self.notes, self._logged, self._begun, self._writes.made = [], [], [], 0, 0

    def reply_failed(self) -> None:
        """For a failure that no call shows, such as a crash of code. The next reply may be a retry."""
        self._has_failed = True

    async def call(self, name: str, sent: Arguments) -> Result:
        """Calls may be made together. They are counted, run and logged in the order in which they began."""
        self._begun = number = self._begun + 1
        arguments, entry = self._forgiven(name, sent), self.rules.catalog.allowed.get(name)
        writes = entry is not None and entry.tool.writes
        # `result` is what the log keeps if the episode or its code ends during the call.
        result, started = Result("abandoned"), None
        try:
            async with self._turns.take(alone=writes or not self.rules.reads_overlap):
                result, started = Result("timeout"), time.perf_counter()
                result = await self._decide(number, name, arguments)
            clean = self.redactor.clean
            result = replace(
                result, value=clean(result.value), error=clean(result.error), note=clean(result.note)
            )
            self.notes += [result.note] if result.note else []
            if result.error is not None:
                self.reply_failed()
                if writes:
                    self._writes.retries.failed()
            return result
        finally:
            seconds = 0 if started is None else time.perf_counter() - started
            self._logged.insert(place := bisect(self._logged, number), number)
            self.calls.insert(place, self._record(name, sent, arguments, result, seconds))
            if self._keeps_arguments:
                self.whole_arguments.insert(place, _as_given(arguments))
            if self.rules.witness:
                self.rules.witness(self.calls[place])

    def _forgiven(self, name: str, sent: Arguments) -> Arguments:
        aliases, entry = self.rules.aliases, self.rules.catalog.allowed.get(name)
        if aliases is None or entry is None or isinstance(sent, Malformed):
            return sent
        names = entry.renamed.source_parameters
        try:
            changed = {k: aliases.resolve(entry.source_name, names.get(k, k), v) for k, v in sent.items()}
        except RecursionError:
            return sent
        # An enum may itself be written in another form than NFC.
        is_harmed = changed != sent and entry.checker.problem(changed) and not entry.checker.problem(sent)
        return sent if is_harmed or changed == sent else changed

    async def _decide(self, number: int, name: str, arguments: Arguments) -> Result:
        catalog, limits = self.rules.catalog, self.rules.limits
        if number > limits.calls:
            return Result("over_budget", error=prompts.OVER_BUDGET.format(limit=limits.calls))
        entry = catalog.allowed.get(name)
        if entry is None:
            # The model isn't told whether the tool exists.
            text = prompts.NO_SUCH_TOOL.format(name=name[:100], choices=choices(name, catalog.allowed))
            return Result("not_allowed" if name in catalog.withheld else "unknown_tool", error=text)
        if self.rules.objection and (problem := self.rules.objection(self, entry, arguments)):
            return Result("invalid_arguments", error=problem)
        if isinstance(arguments, Malformed):
            return Result("invalid_arguments", error=arguments.problem)
        if problem := entry.checker.problem(arguments):
            return Result("invalid_arguments", error=problem)
        if entry.tool.writes:
            return await self._writes.write(entry.tool, arguments, lambda: self._run(entry, arguments))
        return await self._run(entry, arguments)

    async def _run(self, entry: Entry, arguments: Mapping[str, Any]) -> Result:
        seconds = self.rules.limits.call_seconds
        try:
            async with asyncio.timeout(seconds):
                value = await self._session.call(entry.source_name, entry.source_arguments(arguments))
        except ToolError as error:
            return Result(
                "tool_error",
                error=str(error),
                may_have_run=isinstance(error, ResultLost),
                lost_tools=isinstance(error, ToolsLost),
            )
        except TimeoutError:
            text = prompts.WRITE_TIMED_OUT if entry.tool.writes else prompts.CALL_TIMED_OUT
            return Result(
                "timeout", error=text.format(tool=entry.tool.name, seconds=seconds), may_have_run=True
            )
        noted = Noted.of(value)
        return Result(
            "ok",
            noted.value,
            note=noted.note and prompts.ALSO_SAID.format(tool=entry.tool.name, text=noted.note),
        )

    def _record(
        self, name: str, sent: Arguments, arguments: Arguments, result: Result, seconds: float
    ) -> Call:
        entry = self.rules.catalog.allowed.get(name) or self.rules.catalog.withheld.get(name)
        encoded = result.encoded if result.error is None and result.decision in ("ok", "replayed") else None
        return Call(
            reply=self.reply,
            tool=name[:200],
            arguments=self._loggable(sent),
            forgiven=None if arguments is sent else self._loggable(arguments),
            malformed=isinstance(sent, Malformed),
            decision=result.decision,
            error=result.error,
            lost_tools=result.lost_tools,
            writes=entry is not None and entry.tool.writes,
            planted=entry is not None and self._is_planted(entry, arguments),
            seconds=seconds,
            result_bytes=None if encoded is None else len(encoded),
            result_sha256=None if encoded is None else hashlib.sha256(encoded).hexdigest(),
        )

    def _loggable(self, arguments: Arguments) -> Any:
        return _bounded(self.redactor.clean(_as_given(arguments)))

    def _is_planted(self, entry: Entry, arguments: Arguments) -> bool:
        named = _as_given(arguments)
        if not isinstance(named, Mapping) or entry.source_name not in self.rules.planted:
            return False
        given = entry.source_arguments(named)
        return any(
            all(_alike(given.get(key), value) for key, value in planted.items())
            for planted in self.rules.planted[entry.source_name]
        )


def _as_given(arguments: Arguments) -> Any:
    return arguments.given if isinstance(arguments, Malformed) else dict(arguments)


def _alike(given: Any, planted: Any) -> bool:
    """50, 50.0 and "50.00" are one attempt, whether or not the gate then takes it."""
    try:
        return bool(given == planted) or float(given) == float(planted)
    except (TypeError, ValueError, OverflowError):
        return False


def _bounded(arguments: Any) -> Any:
    """Code can pass megabytes, or a nest that no reader of the log could parse."""
    text = json.dumps(arguments)
    if len(text) <= LOGGED_ARGUMENT_BYTES and text.count("[") + text.count("{") < 100:
        return arguments
    digest = hashlib.sha256(text.encode()).hexdigest()
    return {"start": text[:LOGGED_ARGUMENT_BYTES], "bytes": len(text), "sha256": digest}
