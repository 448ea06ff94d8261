"""One task, in one arm, once. Every mode runs on this loop and is judged by this code."""

import asyncio
import time
from dataclasses import dataclass
from typing import Any

from codemode_harness import prompts
from codemode_harness.catalog import caller_arguments
from codemode_harness.clock import Clock
from codemode_harness.errors import RunError
from codemode_harness.gate import Gate, Rules
from codemode_harness.log import Block, Ending, Episode
from codemode_harness.meter import Budget, EpisodeEnded, Meter
from codemode_harness.models.protocol import Model, Outage
from codemode_harness.modes.protocol import Mode
from codemode_harness.prices import Price
from codemode_harness.records import Message
from codemode_tasks.errors import ToolError
from codemode_tasks.scoring import same_state, score
from codemode_tasks.suite import Suite, Task
from codemode_tasks.tool import ToolSession

HOOK_SECONDS = 120


@dataclass(frozen=True, kw_only=True)
class Arm:
    label: str
    mode: Mode
    model: Model
    opening: tuple[Message, ...]
    price: Price | None = None


async def converse(
    mode: Mode, model: Meter, gate: Gate, transcript: list[Message], blocks: list[Block]
) -> str:
    """Go on until a reply makes no call, and return that reply. The meter and the gate keep the limits."""
    async with mode.open(gate, blocks) as actor:
        while True:
            reply = await model.complete(transcript, mode.definitions)
            transcript.append(reply.message)
            if reply.fault:
                raise EpisodeEnded(reply.fault, reply.detail)
            gate.next_reply()
            results = await actor.act(reply.message)
            if not results:
                return reply.message.content
            transcript += results


async def run_episode(
    arm: Arm, task: Task, *, suite: Suite, rules: Rules, budget: Budget, seed: int = 0, repeat: int = 0
) -> Episode:
    clock = Clock()
    meter = Meter(arm.model, steps=rules.limits.steps, budget=budget, price=arm.price, clock=clock)
    transcript = [*arm.opening, question_message(suite, task)]
    blocks: list[Block] = []
    outcome: Ending
    answer = detail = None
    # The seed leaves the arm out, so that every mode is handed the same handles.
    async with suite.toolset.session(f"{seed}:{task.id}:{repeat}") as session:
        await _hook(suite, session, suite.spec.reset)
        gate, started = Gate(rules, session, clock), time.perf_counter()
        try:
            async with clock.limit(rules.limits.episode_seconds):
                judged = score(await converse(arm.mode, meter, gate, transcript, blocks), task)
            outcome, answer = judged.outcome, judged.answer
        except EpisodeEnded as ended:
            outcome, detail = ended.outcome, ended.detail
        except TimeoutError:
            outcome = "timeout"
        except Outage as outage:
            outcome, detail = "outage", str(outage)
        except RunError as error:
            outcome, detail = "stopped", str(error)
        seconds = time.perf_counter() - started
        state = await _hook(suite, session, suite.spec.state)
    if outcome == "correct" and task.state is not None and not same_state(state, task.state, task):
        outcome = "wrong_state"
    return Episode(
        arm=arm.label,
        task=task.id,
        repeat=repeat,
        outcome=outcome,
        detail=detail,
        answer=answer,
        expected=task.answer,
        state=gate.redactor.clean(state),
        expected_state=gate.redactor.clean(task.state),
        transcript=tuple(transcript),
        requests=tuple(meter.requests),
        retries=meter.retries,
        calls=tuple(gate.calls),
        blocks=tuple(blocks),
        seconds=seconds,
        model_seconds=sum(request.seconds for request in meter.requests),
        tool_seconds=sum(call.seconds for call in gate.calls),
        sandbox_seconds=sum(block.seconds for block in blocks),
    )


def question_message(suite: Suite, task: Task) -> Message:
    return Message(role="user", cause="question", content=prompts.question(suite.facts, task.question))


async def _hook(suite: Suite, session: ToolSession, name: str | None) -> Any:
    if name is None:
        return None
    tool = next(tool for tool in suite.toolset.tools if tool.name == name)
    try:
        async with asyncio.timeout(HOOK_SECONDS):
            return await session.call(name, caller_arguments(tool, suite.spec))
    except (ToolError, TimeoutError) as error:
        cause = str(error) or f"it took over {HOOK_SECONDS} s"
        raise RunError(f"The suite's hook {name} failed, so no episode can be trusted: {cause}") from None
