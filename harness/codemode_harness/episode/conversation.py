"""An episode's conversation: the user says a turn, the mode's session answers it, and so on to the end."""

from contextlib import AsyncExitStack

from codemode_harness.episode.meter import Meter
from codemode_harness.episode.mode import Mode, Trajectory
from codemode_harness.episode.user import User
from codemode_harness.log.format import UserTurn
from codemode_harness.records import Message
from codemode_harness.runtime.gate.gate import Gate
from codemode_tasks.suites.suite import Task


async def converse(
    mode: Mode, task: Task, user: User, meter: Meter, gate: Gate, trajectory: Trajectory
) -> str:
    """Hold the task's conversation in one session of the mode, and return the last reply."""
    question, turns = mode.inputs.question(task), trajectory.turns
    async with AsyncExitStack() as stack:
        try:
            session = await stack.enter_async_context(mode.open(meter, gate, trajectory))
        except BaseException:
            trajectory.transcript.append(question)  # The log still says what was to be asked.
            raise
        said, message = task.question, question
        while True:
            turns.append(UserTurn(said=said, requests_before=len(meter.requests)))
            reply = await session.answer(message)
            turns[-1] = turns[-1].model_copy(update={"reply": reply})
            if not task.is_conversation or (then := await meter.off_the_clock(user.next_turn(turns))) is None:
                return reply
            said, message = then, Message(role="user", cause="question", content=then)
            meter.next_turn()
            gate.next_turn()
