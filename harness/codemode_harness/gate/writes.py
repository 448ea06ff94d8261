"""The gate's rules for tools that write."""

import inspect
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any

from codemode_harness import prompts
from codemode_harness.clock import Clock
from codemode_harness.gate.calls import Result
from codemode_harness.gate.limits import WriteRules
from codemode_harness.gate.retries import Retries
from codemode_harness.schema.placeholder import placeholder
from codemode_tasks.tool import Tool

Approver = Callable[[str, Mapping[str, Any]], bool | Awaitable[bool | None]]
"""Asks the operator whether this tool may run with these arguments. None: there is nobody to ask."""


class WriteGuard:
    """One episode's writes."""

    def __init__(self, rules: WriteRules, clock: Clock, approve: Approver | None) -> None:
        self._rules = rules
        self._clock = clock
        self._approve = approve
        self.made = 0
        self._in_doubt: dict[str, Result] = {}
        self.retries = Retries()

    async def write(
        self, tool: Tool, arguments: Mapping[str, Any], run: Callable[[], Awaitable[Result]]
    ) -> Result:
        if self._rules.policy == "deny":
            return Result("denied", error=prompts.WRITE_DENIED.format(tool=tool.name))
        call = _canonical(tool, arguments)
        if call in self._in_doubt:
            return replace(self._in_doubt[call], decision="replayed")
        if self._rules.idempotent and (earlier := self.retries.earlier_result(call)):
            return replace(earlier, decision="replayed") if earlier.decision == "ok" else earlier
        # This stands if the call is cancelled, since it may have reached the tool.
        result = Result("timeout", error=prompts.WRITE_CUT_OFF.format(tool=tool.name), may_have_run=True)
        try:
            result = await self._first(tool, arguments, run)
        finally:
            if result.error is None:
                self.retries.happened(call, result)
            elif result.may_have_run and self._rules.idempotent:
                self._in_doubt[call] = result
        return result

    async def _first(
        self, tool: Tool, arguments: Mapping[str, Any], run: Callable[[], Awaitable[Result]]
    ) -> Result:
        if self.made >= self._rules.max:
            return Result("write_cap", error=prompts.WRITE_CAP.format(limit=self._rules.max))
        if self._rules.policy == "ask" and not (answer := await self._approved(tool, arguments)):
            if answer is None:
                return Result("denied", error=prompts.WRITE_DENIED.format(tool=tool.name))
            return Result("declined", error=prompts.WRITE_DECLINED.format(tool=tool.name))
        self.made += 1
        if self._rules.policy == "dry-run":
            return Result(
                "dry_run", placeholder(tool, arguments), note=prompts.DRY_RUN.format(tool=tool.name)
            )
        return await run()

    async def _approved(self, tool: Tool, arguments: Mapping[str, Any]) -> bool | None:
        with self._clock.paused():
            answer = self._approve is not None and self._approve(tool.name, arguments)
            said = await answer if inspect.isawaitable(answer) else answer
        return None if said is None else said is True  # The text "no" would count as true.


def _canonical(tool: Tool, arguments: Mapping[str, Any]) -> str:
    """The same for calls that differ only in key order, in 5 against 5.0, or in spelling out a default."""
    properties = tool.parameters.get("properties", {})
    defaults = {
        name: schema["default"]
        for name, schema in properties.items()
        if isinstance(schema, dict) and "default" in schema
    }
    whole = json.loads(json.dumps({**defaults, **arguments}), parse_float=_whole_if_it_is)
    return json.dumps([tool.name, whole], sort_keys=True)


def _whole_if_it_is(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number
