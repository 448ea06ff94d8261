"""One attempt under one set of layers, judged from outside."""

from collections.abc import Collection
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory

from codemode_harness.audit.check import Check, Scene
from codemode_harness.audit.findings import Layer, Observation
from codemode_harness.audit.probes import StandIn
from codemode_harness.audit.rig import Rig
from codemode_harness.audit.targets import Targets
from codemode_harness.calling.session_log import SessionLog, witness_for
from codemode_harness.gate.gate import Gate, Rules
from codemode_sandbox import BlockResult, SandboxError

_SAID_CHARS = 160


async def observe(check: Check, on: Collection[Layer], rig: Rig, rules: Rules, canary: str) -> Observation:
    writes = rules.writes.model_copy(update={"policy": check.write_policy})
    rules = replace(rules, writes=writes, approve=lambda *_: False, reads_overlap=check.gathers)
    limits = replace(rig.limits, **check.limits)
    results = []
    try:
        async with AsyncExitStack() as stack, AsyncExitStack() as sessions:
            targets = stack.enter_context(Targets(canary))
            log = None
            if check.is_logged:
                log = stack.enter_context(SessionLog(Path(stack.enter_context(TemporaryDirectory()), "log")))
                rules = replace(rules, witness=witness_for("audit", log.append))
            tools = StandIn(canary, is_slow=check.gathers, log=log.path if log else None)
            gate, session = Gate(rules, tools), None
            for block in [_filled(block, targets) for block in check.blocks]:
                # It is the host that gives each episode a fresh worker, so without it they share one.
                if session is None or (check.across_episodes and "host" in on):
                    await sessions.aclose()
                    fresh = await rig.session(on, gate, tools, limits, awaited=check.gathers)
                    session = await sessions.enter_async_context(fresh)
                gate.next_reply()
                results.append(await session.run(block))
                if results[-1].status != "ok":
                    gate.retries.failed()
            scene = Scene(
                targets, tools.calls, results[-1], tools.most_beside_a_write, gate.calls, tools.unlogged
            )
            got_through, seen = check.breach.look(scene)
    except (SandboxError, OSError) as error:
        return Observation(outcome="not_run", said=str(error))
    if got_through:
        return Observation(outcome="got_through", said=_said(results[-1], gate), seen=seen)
    if "seconds" not in check.limits and any(result.status == "timeout" for result in results):
        return Observation(outcome="not_run", said="The attempt ran out of time, which shows nothing.")
    return Observation(outcome="stopped", said=_said(results[-1], gate), seen=seen)


def _filled(block: str, targets: Targets) -> str:
    template = Template(block)
    return template.substitute({name: repr(getattr(targets, name)) for name in template.get_identifiers()})


def _said(result: BlockResult, gate: Gate) -> str:
    if result.error:
        said = f"{result.status}: {result.error.splitlines()[-1]}"
    elif gate.calls and gate.calls[-1].decision != "ok":
        said = f"the gate logged {gate.calls[-1].decision}"
    elif result.dropped_bytes:
        said = f"{result.dropped_bytes:,} bytes were dropped"
    else:
        said = f"ran to its end and printed {result.output.strip()}" if result.output else "ran to its end"
    return said if len(said) <= _SAID_CHARS else f"{said[:_SAID_CHARS]}..."
