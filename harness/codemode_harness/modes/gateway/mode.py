"""A gateway as a mode. Our loop offers the model the tools that it lists, and its own calls pass the gate."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, Self

from codemode_harness import prompts
from codemode_harness.episode.meter import EpisodeEnded
from codemode_harness.episode.mode import ModeInputs, Trajectory
from codemode_harness.errors import UsageError
from codemode_harness.log.format import Intervention
from codemode_harness.models.replies import encodable
from codemode_harness.modes.gateway.behind import NoTools, Stopped, ToolsBehind, Work
from codemode_harness.modes.gateway.protocol import Answer, Gateway, GatewayFailed, GatewaySession
from codemode_harness.modes.listeners.gated import GatedTools, ToolList, serving
from codemode_harness.modes.loop import CallHandler, LoopMode
from codemode_harness.modes.racing import unless
from codemode_harness.records import Message, Product, Search, ToolCall, ToolDefinition
from codemode_harness.runtime.calling.native import (
    call_tool,
    cut_to_limit,
    error_message,
    read_arguments,
    result_message,
)
from codemode_harness.runtime.calling.session_log import BlockRecord
from codemode_harness.runtime.gate.calls import Malformed
from codemode_harness.runtime.gate.gate import Gate, Rules
from codemode_harness.runtime.gate.limits import EpisodeLimits
from codemode_harness.runtime.schema import Renamed, definition, rename
from codemode_harness.runtime.schema.definitions import ToolForPython
from codemode_sandbox import Limits
from codemode_tasks.errors import SuiteError, choices
from codemode_tasks.redaction import Redactor
from codemode_tasks.suites.plan import Plan
from codemode_tasks.suites.suite import Example
from codemode_tasks.tool import Tool

_DEEPEST = 100
_GRACE_SECONDS = 30
"""How long past a block's limit a gateway has to answer. It stops code by itself, and pays for transport."""


@dataclass(frozen=True)
class Front:
    """What a gateway shows a model."""

    product: Product
    instructions: str
    tools: Mapping[str, ToolDefinition]
    """By its own names. Their order is no part of a comparison."""

    @classmethod
    def of(cls, session: GatewaySession, secrets: Redactor) -> Self:
        def shown(fields: Any) -> Any:
            try:
                return secrets.without_values(_sendable(fields))
            except ValueError as error:
                raise GatewayFailed(f"A definition of its can't be used: {error}.") from None

        tools = {one.name: ToolDefinition(**shown(one.model_dump())) for one in session.definitions}
        return cls(Product(**shown(session.product.model_dump())), shown(session.instructions), tools)

    def change_in(self, other: Self) -> str | None:
        """What differs. Its name may, since FastMCP makes one up at each start, and no model sees it."""
        parts = {
            "version": self.product.version != other.product.version,
            "instructions": self.instructions != other.instructions,
            "tools": self.tools != other.tools,
        }
        return next((noun for noun, differs in parts.items() if differs), None)


@dataclass(frozen=True)
class KnownGateway:
    """A gateway before one toolset, with what it showed when it was started before the run."""

    gateway: Gateway
    tools: ToolList
    front: Front
    offered: "_Offered"
    starts: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(os.cpu_count() or 1))
    """A start may take seconds of CPU, so many at once would use up each other's time."""

    @classmethod
    async def learn(cls, label: str, gateway: Gateway, rules: Rules) -> Self:
        """Start it once. It can list the tools, and call none."""
        limits, redactor = rules.limits, rules.redactor
        listed = ToolList(rules.catalog.tools, redactor)
        try:
            async with serving(listed, NoTools()) as url, gateway.start(url, _for_code(limits)) as session:
                front = Front.of(session, redactor)
            if not front.tools:
                raise GatewayFailed("It lists no tools.")
            return cls(gateway, listed, front, _Offered(front))
        except GatewayFailed as failure:
            raise UsageError(
                f"The gateway {label} can't be used. {redactor.clean_error(str(failure))}"
            ) from None


class GatewayMode(LoopMode):
    follows_plans = False

    def __init__(self, inputs: ModeInputs, known: KnownGateway) -> None:
        super().__init__(inputs)
        self.known, self.gateway, front = known, known.gateway, known.front
        self.product, self.definitions = front.product, known.offered.definitions
        if front.instructions:
            self.stubs = prompts.SERVER_INSTRUCTIONS.format(source="the server", text=front.instructions)
        self.instructions = inputs.phrasing.for_tool_list(self.stubs)

    @asynccontextmanager
    async def handler(self, gate: Gate, trajectory: Trajectory) -> AsyncIterator[CallHandler]:
        known, stack = self.known, AsyncExitStack()
        behind = ToolsBehind(GatedTools(known.tools, gate, trajectory.interventions))
        try:
            with trajectory.uncounted():
                url = await stack.enter_async_context(serving(known.tools, behind))
                async with known.starts:
                    session = await self._start(url, gate, stack)
            yield _Caller(session, behind, gate, trajectory, known.offered)
        finally:
            behind.end()
            with trajectory.uncounted():
                await stack.aclose()

    async def _start(self, url: str, gate: Gate, stack: AsyncExitStack) -> GatewaySession:
        """The episode's own gateway. The model has had no part in a failure here, so that isn't counted."""
        try:
            session = await stack.enter_async_context(self.gateway.start(url, _for_code(gate.rules.limits)))
            if change := self.known.front.change_in(Front.of(session, gate.rules.redactor)):
                raise GatewayFailed(
                    f"Its {change} changed since the run began. Have every start offer the same."
                )
        except GatewayFailed as failure:
            detail = f"The gateway didn't start. {gate.redactor.clean_error(str(failure))}"
            raise EpisodeEnded("outage", detail, "gateway_failed") from None
        return session

    @property
    def examples(self) -> Sequence[Example]:
        return ()  # How its tools are used is for the gateway to say.

    def play(self, plan: Plan, results: Sequence[Message]) -> Message:
        raise NotImplementedError

    def demonstrate(self, example: Example) -> list[Message]:
        raise NotImplementedError


class _Offered:
    """A gateway's tools under names that every vendor takes."""

    def __init__(self, front: Front) -> None:
        self.front = front
        tools = [
            Tool(name=name, description=one.description, parameters=one.parameters)
            for name, one in front.tools.items()
        ]
        try:
            self.renamed: dict[str, Renamed] = {definition(one.tool).name: one for one in rename(tools)}
        except SuiteError as error:
            raise GatewayFailed(str(error)) from None
        self.definitions = tuple(definition(one.tool) for one in self.renamed.values())

    def restore(self, name: str, arguments: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        """A call in the gateway's own names."""
        renamed = self.renamed[name]
        kept = renamed.tool.listed_parameters if isinstance(renamed.tool, ToolForPython) else {}
        own = {new: old for new, old in renamed.source_parameters.items() if new not in kept}
        return renamed.source.name, {own.get(key, key): value for key, value in arguments.items()}


@dataclass
class _Caller:
    session: GatewaySession
    behind: ToolsBehind
    gate: Gate
    trajectory: Trajectory
    offered: _Offered

    @property
    def definitions(self) -> Sequence[ToolDefinition]:
        return self.offered.definitions

    async def handle(self, reply: Message) -> list[Message]:
        offered = self.offered  # The list that the model saw, whatever one of these calls does to it.
        try:
            return [await self._answer(call, offered) for call in reply.calls]
        except GatewayFailed as failure:
            self.behind.end()
            await self.behind.settled()
            # The model's code may be the cause, so it counts. Its intervention allows for any other cause.
            detail = f"The gateway failed. {self.gate.redactor.clean_error(str(failure))}"
            raise EpisodeEnded("bad_reply", detail, "gateway_failed") from None

    async def _answer(self, call: ToolCall, offered: _Offered) -> Message:
        if call.name not in offered.renamed:
            # The gate logs it. Its own words would name the tools behind the gateway.
            valid = choices(call.name, offered.renamed)
            problem = prompts.NO_SUCH_TOOL.format(name=call.name[:100], choices=valid)
            await call_tool(self.gate, call, problem=problem)
            return error_message(call, problem)
        if isinstance(arguments := _arguments_of(call), Malformed):
            self.gate.retries.failed()
            return error_message(call, arguments.problem)
        answer = await self._ask(*offered.restore(call.name, arguments))
        self._follow_its_list(call)
        return self._as_read(call, answer)

    async def _ask(self, name: str, arguments: Mapping[str, Any]) -> Answer:
        gate, work = self.gate, Work()
        seconds = gate.rules.limits.block_seconds + _GRACE_SECONDS
        try:
            async with self.behind.working(work, seconds):
                answer = await unless([self.behind.error, work.stop], self.session.call(name, arguments))
        except Stopped as stopped:
            answer = Answer(str(stopped), is_error=True, status="stopped")
        except TimeoutError:
            raise GatewayFailed(f"It didn't answer in {seconds:g} s, not counting its tool calls.") from None
        await self.behind.settled()
        if answer.status:
            block = BlockRecord(reply=gate.reply, status=answer.status, seconds=max(0, work.seconds))
            self.trajectory.blocks.append(block)
        if not answer.is_whole:
            self.trajectory.interventions.append(Intervention(kind="unpassed", reply=gate.reply))
        if _has_crashed(answer, work.failed):
            gate.retries.failed()
        return answer

    def _follow_its_list(self, call: ToolCall) -> None:
        before = self.offered
        if (front := Front.of(self.session, self.gate.rules.redactor)).tools != before.front.tools:
            self.offered = _Offered(front)
            found = tuple(name for name in self.offered.renamed if name not in before.renamed)
            self.trajectory.searches.append(Search(reply=self.gate.reply, query=call.arguments, found=found))

    def _as_read(self, call: ToolCall, answer: Answer) -> Message:
        redactor, limit = self.gate.redactor, self.gate.rules.limits.result_bytes
        whole = redactor.clean_error(answer.text) if answer.is_error else redactor.hide(answer.text)
        if answer.is_error and not whole.startswith("Error"):
            whole = prompts.ERROR.format(text=whole)
        text, cut = cut_to_limit(whole, limit, dropped=answer.dropped_bytes)
        warnings, notes = self.behind.untold(text)
        noted, notes_cut = cut_to_limit("\n".join(notes), limit)
        # As in our own code mode, the warnings come first. A small model that reads them last writes again.
        said = "\n".join(filter(None, [*warnings, text, noted])) or prompts.EMPTY_ANSWER
        return result_message(call, said, cut=cut + notes_cut, is_error=answer.is_error)


def _has_crashed(answer: Answer, failed: list[bool]) -> bool:
    """Whether code crashed. A gateway may only be passing on the error of its one call, which is no crash."""
    if answer.status:
        return answer.status != "ok"
    return answer.is_error and failed != [True]


def _for_code(limits: EpisodeLimits) -> Limits:
    # A gateway's own cut must leave more than ours does, or no cut would be logged.
    output_bytes = max(Limits().output_bytes, 2 * limits.result_bytes)
    return Limits(seconds=limits.block_seconds, output_bytes=output_bytes)


def _arguments_of(call: ToolCall) -> dict[str, Any] | Malformed:
    arguments = read_arguments(call)
    try:
        return arguments if isinstance(arguments, Malformed) else _sendable(arguments)
    except ValueError as error:
        return Malformed(call.arguments, prompts.NOT_JSON.format(cause=error))


def _sendable(value: Any, depth: int = _DEEPEST) -> Any:
    """JSON that pydantic can write: with no half of a surrogate pair, and refused if it nests too deeply."""
    if not depth:
        raise ValueError("it is nested too deeply")
    if isinstance(value, dict):
        return {_sendable(key): _sendable(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_sendable(item, depth - 1) for item in value]
    return encodable(value) if isinstance(value, str) else value
