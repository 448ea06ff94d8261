"""Run the episodes, see to those that were spoiled, and stop when going on is of no use."""

import asyncio
import gc
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from codemode_harness.episode.episode import Arm, run_episode
from codemode_harness.episode.meter import Budget
from codemode_harness.episode.user import UserModel
from codemode_harness.errors import DeadEnd, RunError, UsageError
from codemode_harness.log.format import OUTCOMES, Episode, Header, Note, PairKey
from codemode_harness.log.storage import LogWriter
from codemode_harness.models.retries import RetryPolicy
from codemode_harness.results.caveats import MOST_REFUSALS
from codemode_harness.run.order import InterimAnalysis, Job, Order, Server
from codemode_harness.run.overlap import shares_tools
from codemode_harness.run.preparation import Prepared
from codemode_harness.runtime.calling.long_session import SandboxRestarter
from codemode_sandbox import SandboxError
from codemode_tasks.errors import SuiteError

_MOST_TRIES = 3
"""How often one pair is run. If its tools still go down in new ways, it is left out."""
_MOST_FAILED_CHECKS = 10
_MOST_UNMEASURED = 3
_MOST_FAILED_STARTS = 3
_MOST_LOST_GATEWAYS = 5
_MOST_LOST_SANDBOXES = 3
"""How often one episode may lose its sandbox. Then something keeps killing them, such as lack of memory."""
_BETWEEN_CALLS = "between calls"


class Watcher(Protocol):
    def warn(self, text: str) -> None: ...

    def claimed(self, folder: Path) -> None:
        """Called once the run has its folder, and can be resumed."""

    def doing(self, step: str, *, draws_a_bar: bool = False) -> None:
        """Called as a step begins that may take long. In a terminal, a download draws a bar of its own."""

    def started(self, header: Header, folder: Path, done: int) -> None: ...

    def finished(self, episode: Episode) -> None: ...


@dataclass
class Scheduler:
    prepared: Prepared
    order: Order
    seed: int
    budget: Budget
    log: LogWriter
    watcher: Watcher
    interim: InterimAnalysis | None = None
    user_model: UserModel | None = None

    def __post_init__(self) -> None:
        self._stop: str | None = None
        self._lost_tools = _LostTools()
        self._refusals = _Refusals(served={arm for arms in self.order.finished.values() for arm in arms})
        self._gateways = _Gateways()
        self._restarters = {sandbox: SandboxRestarter(sandbox) for sandbox in self.prepared.sandboxes}
        self._share_tools = self._a_check_worked = False
        self._failed_checks, self._unmeasured, self._measured = 0, Counter[str](), set[str]()

    async def run(self) -> bool:
        """Run what the order holds, and return whether the run stopped early."""
        with _short_collections():
            await (self._run_until_decided(self.interim) if self.interim else self._run_what_waits())
        if self._stop:
            text = f"The run stopped early. {self._stop}"
            self.watcher.warn(text)
            with suppress(RunError):  # The cause may be that the disk is full.
                self.log.write(Note(text=text, stop=True))
        return self._stop is not None

    async def _run_until_decided(self, interim: InterimAnalysis) -> None:
        for pairs in interim.rounds():
            self.order.limit_to(pairs)
            await self._run_what_waits()
            if self._stop:
                return
        for line in interim.closing_lines():
            self.log.write(line)

    async def _run_what_waits(self) -> None:
        self._share_tools = self.prepared.jobs > 1 and any(map(shares_tools, self.prepared.suites))
        async with asyncio.TaskGroup() as group:
            for _ in range(self.prepared.jobs):
                group.create_task(self._work())
        self._share_tools = False
        # Last, so that an outage has had time to pass, and one at a time, so that a crash has one suspect.
        for _ in range(_MOST_TRIES - 1):
            self.order.run_again(self._lost_tools.pairs_to_run_again())
            await self._work()

    async def _work(self) -> None:
        while not self._stop and (taken := self.order.take()):
            try:
                await self._run(*taken)
            except (RunError, UsageError, SandboxError, SuiteError) as error:
                self._stop = self._stop or str(error)
            # A scripted episode may never wait for anything, and Ctrl-C needs a turn.
            await asyncio.sleep(0)

    async def _run(self, server: Server, job: Job) -> None:
        arm = server.arms[job.arm]
        suite = self.prepared.suite_of(arm.mode_name)
        server.busy += 1
        self._refusals.started(arm.label, job.pair)
        self.watcher.doing(f"Running {job.task.id} in {arm.label}")
        try:
            episode = await run_episode(
                arm,
                job.task,
                suite=suite,
                budget=self.budget,
                seed=self.seed,
                repeat=job.repeat,
                log_write=self.log.write,
                user_model=self.user_model,
            )
        finally:
            server.busy -= 1
        if episode.reason == "interrupted":
            if any(message.cause == "reply" for message in episode.transcript):
                with suppress(RunError):
                    self.log.write(episode)
            raise asyncio.CancelledError
        self.log.write(episode := self._lost_tools.judged(episode, had_company=self._share_tools))
        self.watcher.finished(episode)
        if self.interim:
            self.interim.record(episode)
        self._refusals.ended(episode)
        detail = episode.detail or ""
        if arm.traits.is_gateway:
            self._stop = self._stop or self._gateways.reason_to_stop(episode)
        self._a_check_worked |= episode.passed_check is not None
        if episode.outcome in OUTCOMES:
            self._measured.add(arm.label)
        if self.user_model:
            self._watch_the_user(self.user_model.retry_policy, episode)
        if episode.outcome in OUTCOMES or episode.reason in ("tools_lost", "refused", "user_failed"):
            arm.retry_policy.episode_ended(None)
        elif episode.outcome == "stopped" and self.budget.exhausted:
            self._stop = self._stop or detail
        elif episode.reason == "check_failed":
            self._after_a_failed_check(arm, detail)
        elif episode.reason == "unmeasured":
            self._after_an_unmeasured_agent(arm, detail)
        elif episode.reason == "gateway_failed":
            return  # It says nothing of the model's server.
        elif episode.reason == "sandbox_lost":
            await self._after_a_lost_sandbox(server, job, detail)
        else:
            arm.retry_policy.episode_ended(detail)
            self.order.move(job, server)
            if cause := detail if episode.outcome == "stopped" else arm.retry_policy.down:
                self._give_up(server, cause)

    def _watch_the_user(self, policy: RetryPolicy, episode: Episode) -> None:
        """Stop once the model that plays the user counts as down. No other server can take its place."""
        if episode.reason == "user_failed":
            policy.episode_ended(episode.detail)
            if policy.down:
                self._stop = self._stop or f"--user-model can't go on. {policy.down}"
        elif episode.user_usage:
            policy.episode_ended(None)

    def _after_a_failed_check(self, arm: Arm, detail: str) -> None:
        """Stop if no check has ever given a verdict: it is broken, and more episodes would only cost."""
        arm.retry_policy.episode_ended(None)
        self._failed_checks += 1
        if self._failed_checks >= _MOST_FAILED_CHECKS and not self._a_check_worked:
            self._stop = self._stop or f"{detail} No check has worked yet, so mend it and run again."

    def _after_an_unmeasured_agent(self, arm: Arm, detail: str) -> None:
        self._unmeasured[arm.label] += 1
        if self._unmeasured[arm.label] >= _MOST_UNMEASURED and arm.label not in self._measured:
            self._stop = self._stop or f"No episode of {arm.label} could be measured. {detail}"

    def _give_up(self, server: Server, cause: str) -> None:
        if not server.is_open:
            return
        for arm in server.arms:
            arm.retry_policy.down = cause
        if self.order.close(server):
            self.watcher.warn(f"The run goes on without {server.label}. {cause}")
        else:
            self._stop = self._stop or cause

    async def _after_a_lost_sandbox(self, server: Server, job: Job, detail: str) -> None:
        job.lost_sandboxes += 1
        if job.lost_sandboxes >= _MOST_LOST_SANDBOXES:
            raise RunError(f"{detail} It happened {job.lost_sandboxes} times, so check the machine's memory.")
        if sandbox := server.arms[job.arm].sandbox:
            await self._restarters[sandbox].restart_if_dead()
        if server.is_open:
            server.queue.appendleft(job)
        else:
            self.order.move(job, server)


class _LostTools:
    """Sets aside an episode in which the tools went down, until the same call has done that before."""

    def __init__(self) -> None:
        self._known: dict[PairKey, set[str]] = defaultdict(set)
        self._new: dict[PairKey, set[str]] = defaultdict(set)

    def judged(self, episode: Episode, *, had_company: bool = False) -> Episode:
        """The episode as it is logged: an outage, if the tools may have gone down by chance.

        With `had_company`, other episodes used the same tools, and may be why a call ran out of time.
        """
        suspects = _suspects(episode)
        was_held_up = had_company and any(call.decision == "timeout" for call in episode.calls)
        if episode.outcome not in OUTCOMES or (suspects <= self._known[episode.pair] and not was_held_up):
            return episode
        self._new[episode.pair] |= suspects
        said = next((call.error for call in episode.calls if call.lost_tools), None)
        detail = f"The tools went down. {said or 'Their process or connection ended between calls.'}"
        if was_held_up and not suspects:
            detail = "A call ran out of time while other episodes used the same tools."
        return episode.model_copy(update={"outcome": "outage", "reason": "tools_lost", "detail": detail})

    def pairs_to_run_again(self) -> list[PairKey]:
        pairs, self._new = self._new, defaultdict(set)
        for pair, suspects in pairs.items():
            self._known[pair] |= suspects
        return list(pairs)


def _suspects(episode: Episode) -> set[str]:
    lost = {json.dumps([one.tool, one.arguments], sort_keys=True) for one in episode.calls if one.lost_tools}
    # The harness itself restarts the tools to end a call that hangs.
    is_explained = bool(lost) or any(call.decision == "timeout" for call in episode.calls)
    return {_BETWEEN_CALLS} if episode.tool_restarts and not is_explained else lost


class _Gateways:
    """Stops the run for a gateway that no longer starts, or that has yet to get through one episode."""

    def __init__(self) -> None:
        self._failed_starts, self._lost, self._worked = Counter[str](), Counter[str](), set[str]()

    def reason_to_stop(self, episode: Episode) -> str | None:
        arm, has_failed = episode.arm, episode.reason == "gateway_failed"
        if has_failed and episode.outcome == "outage":
            self._failed_starts[arm] += 1
            is_down = self._failed_starts[arm] >= _MOST_FAILED_STARTS
            return f"{arm} failed {_MOST_FAILED_STARTS} times in a row. {episode.detail}" if is_down else None
        self._failed_starts[arm] = 0
        self._lost[arm] += has_failed
        # One that has worked may be dying of the model's code, which is for the run to measure.
        if not has_failed and any(message.cause == "result" for message in episode.transcript):
            self._worked.add(arm)
        if has_failed and self._lost[arm] >= _MOST_LOST_GATEWAYS and arm not in self._worked:
            return f"{arm} failed in all of the {self._lost[arm]} episodes that called it. {episode.detail}"
        return None


class _Refusals:
    """Stops the run if a server refuses all of an arm's first episodes."""

    def __init__(self, served: set[str]) -> None:
        self._served = served
        self._running: defaultdict[str, list[PairKey]] = defaultdict(list)
        self._refused: defaultdict[str, set[PairKey]] = defaultdict(set)

    def started(self, arm: str, pair: PairKey) -> None:
        if arm not in self._served:
            self._running[arm].append(pair)

    def ended(self, episode: Episode) -> None:
        """Raise `DeadEnd` if so. The first episodes to start decide, since refusals are the first to end."""
        arm = episode.arm
        if episode.outcome in OUTCOMES:
            self._served.add(arm)
        if arm in self._served:
            return
        if episode.reason != "refused":
            self._running[arm].remove(episode.pair)
            return
        self._refused[arm].add(episode.pair)
        if len(self._refused[arm].intersection(self._running[arm][:MOST_REFUSALS])) == MOST_REFUSALS:
            raise DeadEnd(
                f"The server refused all of the first {MOST_REFUSALS} episodes of {arm}. {episode.detail}\n"
                "Change what these tasks share, or use another model or mode, in a new run."
            )


@contextmanager
def _short_collections() -> Iterator[None]:
    """Keep loaded libraries out of garbage collections, which would hold up all episodes for 150 ms."""
    is_ours = not gc.get_freeze_count()
    if is_ours:
        gc.freeze()
    try:
        yield
    finally:
        if is_ours:
            gc.unfreeze()
