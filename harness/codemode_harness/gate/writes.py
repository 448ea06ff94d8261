"""The gate's rules for tools that write."""

import inspect
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any

from codemode_harness import prompts
from codemode_harness.clock import Clock
from codemode_harness.gate.calls import Result
from codemode_harness.gate.limits import SessionLimits, WriteRules
from codemode_harness.gate.retries import Retries
from codemode_harness.gate.shown_arguments import TooLargeToShow
from codemode_harness.schema.arguments import ArgumentChecker
from codemode_harness.schema.nulls import holds_null
from codemode_harness.schema.placeholder import placeholder
from codemode_tasks.tool import Tool

REPLAYED_FOR_BLOCKS = 3
"""A session sees no user turns, so this stands for one."""

Approver = Callable[[str, Mapping[str, Any]], bool | Awaitable[bool | None]]
"""Asks the operator whether this tool may run with these arguments. None: there is nobody to ask."""


class WriteGuard:
    """The writes of one episode, or of one client's session."""

    def __init__(
        self, rules: WriteRules, clock: Clock, approve: Approver | None, session: SessionLimits | None = None
    ) -> None:
        self._rules, self._clock, self._approve, self._session = rules, clock, approve, session
        self.retries = Retries(REPLAYED_FOR_BLOCKS) if session else Retries()
        self.made = 0
        self._in_the_session = self._in_the_reply = 0
        self._refusal: Result | None = None
        """For the rest of a reply in which the approver said no, or didn't answer."""

    def next_reply(self) -> None:
        self.retries.next_reply()
        self._in_the_reply, self._refusal = 0, None

    async def write(
        self,
        tool: Tool,
        arguments: Mapping[str, Any],
        for_approval: Mapping[str, Any],
        run: Callable[[], Awaitable[Result]],
    ) -> Result:
        self._in_the_reply += 1
        if self._rules.policy == "deny":
            return Result("denied", error=prompts.WRITE_DENIED.format(tool=tool.name))
        arguments = ArgumentChecker(tool).as_meant(arguments) if holds_null(dict(arguments)) else arguments
        call = _canonical(tool, arguments)
        if prompts.HIDDEN in json.dumps(dict(arguments)):
            return Result("invalid_arguments", error=prompts.WRITE_HOLDS_HIDDEN.format(tool=tool.name))
        if self._rules.idempotent and (replay := self._replay(tool, call)):
            return replay
        if refusal := self._over_a_cap() or self._after_a_refusal(tool):
            return refusal
        # A question counts whatever its answer, or a model could go on asking in block after block.
        self._in_the_session += 1
        if self._rules.policy == "ask" and (refusal := await self._not_approved(tool, for_approval)):
            self._refusal = refusal
            return refusal
        self.made += 1
        if self._rules.policy == "dry-run":
            note = prompts.DRY_RUN.format(tool=tool.name)
            result = Result("dry_run", placeholder(tool, arguments), note=note)
        else:
            result = await run()
        self.retries.ran(call, result)
        return result

    def _replay(self, tool: Tool, call: str) -> Result | None:
        retried = self.retries.earlier_result(call)
        if earlier := retried or self.retries.quoted_result(call):
            note = prompts.REPLAYED.format(tool=tool.name, number=self._in_the_reply)
            note += prompts.AFTER_A_RETRY if retried else prompts.AFTER_A_QUOTE
            return replace(earlier, decision="replayed", note=note) if earlier.decision == "ok" else earlier
        if not self.retries.is_in_doubt(call):
            return None
        text = prompts.IN_DOUBT.format(tool=tool.name)
        return Result(
            "replayed", error=text + prompts.ONCE_MORE * self.retries.warn_of(call), may_have_run=True
        )

    def _over_a_cap(self) -> Result | None:
        if self._session and self._in_the_session >= self._session.writes:
            text = prompts.SESSION_CAP.format(limit=self._session.writes, what="changes")
            return Result("write_cap", error=text)
        if self.made >= self._rules.max:
            return Result("write_cap", error=prompts.WRITE_CAP.format(limit=self._rules.max))
        return None

    def _after_a_refusal(self, tool: Tool) -> Result | None:
        return self._refusal and replace(self._refusal, error=prompts.WRITE_NOT_ASKED.format(tool=tool.name))

    async def _not_approved(self, tool: Tool, arguments: Mapping[str, Any]) -> Result | None:
        try:
            with self._clock.paused():
                answer = self._approve is not None and self._approve(tool.name, arguments)
                said = await answer if inspect.isawaitable(answer) else answer
        except TooLargeToShow:
            return Result("denied", error=prompts.TOO_LARGE_TO_APPROVE.format(tool=tool.name))
        if said is None:
            return Result("denied", error=prompts.WRITE_DENIED.format(tool=tool.name))
        # The text "no" would count as true.
        return (
            None if said is True else Result("declined", error=prompts.WRITE_DECLINED.format(tool=tool.name))
        )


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
