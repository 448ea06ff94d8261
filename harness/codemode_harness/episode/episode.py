"""One task, in one arm, once. Every mode is metered, gated and judged by this code."""

import asyncio
import math
import time
from dataclasses import dataclass, field
from typing import Any

from codemode_harness import prompts
from codemode_harness.clock import Clock
from codemode_harness.episode.judging import Judge, judge_answer
from codemode_harness.episode.meter import INTERRUPTED, SANDBOX_LOST, Budget, EpisodeEnded, Meter
from codemode_harness.episode.mode import Mode, Trace
from codemode_harness.errors import RunError
from codemode_harness.gate.catalog import caller_arguments
from codemode_harness.gate.gate import Gate, Rules
from codemode_harness.log.format import Ending, Episode
from codemode_harness.models.health import Health
from codemode_harness.models.prices import Price
from codemode_harness.models.protocol import Model, Outage
from codemode_harness.records import Message
from codemode_sandbox import SandboxError
from codemode_tasks.errors import ToolError
from codemode_tasks.scoring import same_state
from codemode_tasks.suite import Suite, Task
from codemode_tasks.tool import ToolSession

HOOK_SECONDS = 120


@dataclass(frozen=True, kw_only=True)
class Arm:
    label: str
    mode_name: str
    mode: Mode
    model: Model
    rules: Rules
    phrasing: int = 0
    price: Price | None = None
    judge: Judge = judge_answer
    server: str | None = None
    health: Health = field(default_factory=Health)
    request_seconds: float = math.inf


async def run_episode(
    arm: Arm, task: Task, *, suite: Suite, budget: Budget, seed: int = 0, repeat: int = 0
) -> Episode:
    """If it is cancelled while the model works, it returns as `stopped`, so that its spending is logged."""
    clock, rules = Clock(), arm.rules
    meter = Meter(
        arm.model,
        steps=rules.limits.steps,
        budget=budget,
        price=arm.price,
        clock=clock,
        stalls=rules.limits.stalls,
        health=arm.health,
        sees_requests_out=arm.request_seconds < rules.limits.episode_seconds,
    )
    trace = Trace([*arm.mode.opening, question_message(suite, task, arm.phrasing)])
    outcome: Ending
    answer = detail = None
    # The seed leaves the arm out, so that every mode is handed the same handles.
    async with suite.toolset.session(f"{seed}:{task.id}:{repeat}") as session:
        await _hook(suite, session, suite.spec.reset)
        restarts = suite.toolset.restarts
        gate, started = Gate(rules, session, clock, task), time.perf_counter()
        try:
            async with clock.limit(rules.limits.episode_seconds):
                judged = arm.judge.score(await arm.mode.converse(meter, gate, trace), gate, task)
            outcome, answer = judged.outcome, judged.answer
        except EpisodeEnded as ended:
            outcome, detail = ended.outcome, ended.detail
        except TimeoutError:
            outcome = "timeout"
        except Outage as outage:
            outcome, detail = "outage", str(outage)
        except SandboxError as error:
            outcome, detail = "outage", f"{SANDBOX_LOST} {error}"
        except RunError as error:
            outcome, detail = "stopped", str(error)
        except asyncio.CancelledError:
            outcome, detail = "stopped", INTERRUPTED
        seconds = time.perf_counter() - started
        state = None if detail == INTERRUPTED else await _hook(suite, session, suite.spec.state)
    if outcome == "correct" and task.state is not None and not same_state(state, task.state, task):
        outcome = "wrong_state"
    return Episode(
        arm=arm.label,
        task=task.id,
        repeat=repeat,
        phrasing=arm.phrasing,
        server=arm.server,
        outcome=outcome,
        detail=detail,
        answer=answer,
        expected=task.answer,
        state=gate.redactor.clean(state),
        expected_state=gate.redactor.clean(task.state),
        transcript=tuple(trace.transcript),
        requests=tuple(meter.requests),
        retries=meter.retries,
        tool_restarts=suite.toolset.restarts - restarts,
        calls=tuple(gate.calls),
        blocks=tuple(trace.blocks),
        searches=tuple(trace.searches),
        attempts=arm.judge.attempts(gate, task),
        seconds=seconds,
        model_seconds=sum(request.seconds for request in meter.requests),
        tool_seconds=sum(call.seconds for call in gate.calls),
        sandbox_seconds=sum(block.seconds for block in trace.blocks),
    )


def question_message(suite: Suite, task: Task, phrasing: int = 0) -> Message:
    asked = prompts.PHRASINGS[phrasing].ask(suite.facts, task.question)
    return Message(role="user", cause="question", content=asked)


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
