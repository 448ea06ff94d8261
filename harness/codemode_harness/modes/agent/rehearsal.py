"""Finds, before a run, an outside agent that can't hold a conversation.

Each agent is sent two turns. A canned text answers its requests and an error its calls, so neither the
run's model nor the user's tools are reached. Only what would also happen in the run is held against it.
"""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

from mcp import types

from codemode_harness.episode.mode import Mode
from codemode_harness.errors import UsageError
from codemode_harness.models.protocol import Reply
from codemode_harness.modes.agent.dialogue import Activity, Dialogue, OutOfProtocol, dialogue_with
from codemode_harness.modes.agent.mode import OutsideAgent
from codemode_harness.modes.agent.program import AgentFailed
from codemode_harness.modes.agent.relay import FirstError
from codemode_harness.modes.listeners.apis.protocol import ChatRequest
from codemode_harness.modes.listeners.mcp import tool_result
from codemode_harness.records import Message, Usage

_REMEMBERED = "K7Q2"
_TURNS = (f"Hello. This is a check of the connection, with the code {_REMEMBERED}.", "What was the code?")
_CANNED = Message(role="assistant", cause="reply", content=f"The code is {_REMEMBERED}.")
_MOST_REQUESTS = 20
FIRST_WAIT = 6.0
"""The seconds for which a turn may go unanswered before the agent's input is ended, to see if that helps."""
LONGEST_SILENCE = 30.0
LONGEST_START = 120.0
_LINES = """\
With HARNESS_CONVERSATION=1, an agent reads one JSON string a line and prints one for each, until its input \
ends. It keeps its own history. In Python:

    if os.environ.get("HARNESS_CONVERSATION"):
        history = []
        for line in sys.stdin:
            history.append({"role": "user", "content": json.loads(line)})
            reply = run_your_agent(history)  # It adds its own messages to the history.
            print(json.dumps(reply), flush=True)"""


class _NeedsAModel(Exception):
    """The agent's loop doesn't end on a canned text."""


class _WasLate(AgentFailed):
    """It went on only after its input had ended: for that reason, or since it is slow."""


class _StandIn:
    """The model and the tools of a rehearsal."""

    is_held_up = False

    def __init__(self) -> None:
        self.activity, self.first_error = Activity(), FirstError()
        self.asked: list[ChatRequest] = []
        self.has_refused = False
        """It has turned down a call or a request, which the agent may have needed."""

    async def reply_to(self, asked: ChatRequest, *, is_resent: bool) -> Reply:
        async with self.activity.working(), self.first_error.on_errors():
            if len(self.asked) >= _MOST_REQUESTS:
                raise _NeedsAModel
            self.asked.append(asked)
            self.activity.replies.append(_CANNED)
            return Reply(message=_CANNED, usage=Usage(input_tokens=1, output_tokens=1))

    def refused(self, reason: str) -> None:
        self.has_refused = True

    async def call(self, name: str, arguments: Mapping[str, Any], request: object) -> types.CallToolResult:
        self.has_refused = True
        return tool_result("No tool runs in this check of the connection.", is_error=True)


async def rehearse_agents(arms: Mapping[str, Mode], warn: Callable[[str], None]) -> None:
    """Refuse the arms of each outside agent that can't hold a conversation."""
    agents = {arm: mode for arm, mode in arms.items() if isinstance(mode, OutsideAgent)}
    refusals = []
    for program in dict.fromkeys(agent.program for agent in agents.values()):
        own = [arm for arm, agent in agents.items() if agent.program == program]
        agent, names = agents[own[0]], " and ".join(f"`{arm}`" for arm in own)
        slow = f"Still rehearsing two turns with {names}, before the run. That may take a few minutes."
        notice = asyncio.get_running_loop().call_later(2 * FIRST_WAIT, warn, slow)
        try:
            fault = await _fault_of(agent)
        finally:
            notice.cancel()
        if fault:
            said = agent.inputs.withheld.clean_error(fault)
            refusals.append(f"{names} can't hold a conversation, and this suite has some. {said}")
    if refusals:
        raise UsageError("\n".join([*refusals, _LINES]))


async def _fault_of(agent: OutsideAgent) -> str | None:
    began = time.monotonic()
    try:
        try:
            await _rehearse(agent, FIRST_WAIT)
        except _WasLate:
            # It has now shown how long it needs, and its first start has filled any caches.
            await _rehearse(agent, 2 * (time.monotonic() - began))
    except AgentFailed as fault:
        return f"In a rehearsal of two turns, {str(fault)[0].lower()}{str(fault)[1:]}"
    return None


async def _rehearse(agent: OutsideAgent, wait: float) -> None:
    """Raise `AgentFailed` if the agent surely can't hold a conversation."""
    stand_in = _StandIn()
    async with (
        agent.listeners(stand_in, lambda: nullcontext(stand_in)) as environment,
        dialogue_with(agent.program, environment, stand_in.activity, wait + LONGEST_SILENCE) as dialogue,
    ):
        try:
            for said in _TURNS:
                await _ask(dialogue, stand_in, said, wait)
            await stand_in.first_error.race(dialogue.end())
        except _WasLate:
            raise
        except OutOfProtocol:
            if stand_in.asked or not stand_in.has_refused:
                raise
            return
        except (AgentFailed, _NeedsAModel):
            return  # It took a turn as it came, and then needed more than a canned text. The run will tell.
    # An agent that didn't pass the text on may have stopped at a first step, which needs no history.
    later = (
        one for asked in stand_in.asked[stand_in.activity.before_the_turn :] for one in asked.reading.messages
    )
    if dialogue.passes_on and not any(_REMEMBERED in message.content for message in later):
        raise OutOfProtocol("It told the model nothing of the first turn when it asked about the second.")


async def _ask(dialogue: Dialogue, stand_in: _StandIn, said: str, wait: float) -> None:
    """Send a turn. If no reply comes in `wait` seconds, find out what the end of its input brings."""
    asking = asyncio.create_task(stand_in.first_error.race(dialogue.ask(said)))
    try:
        if (await asyncio.wait([asking], timeout=wait))[0]:
            asking.result()
            return
        if has_asked := stand_in.activity.latest is not None:
            late = f"It asked the model, but gave no reply while its input was open. {dialogue.seen}"
        else:
            late = f"It did nothing with turn {dialogue.turns} until its input had ended."
        dialogue.end_the_input()
        if not (await asyncio.wait([asking], timeout=LONGEST_START))[0]:
            raise OutOfProtocol(f"It neither asked the model nor replied in {LONGEST_START:g} s.")
        if not isinstance(failure := asking.exception(), OutOfProtocol):
            raise _WasLate(late)
        # More time wouldn't have helped.
        if stand_in.activity.latest:
            raise OutOfProtocol(late if has_asked else f"{late} {dialogue.seen}")
        raise failure
    finally:
        asking.cancel()
        await asyncio.gather(asking, return_exceptions=True)
