"""Which of the lines that an outside agent prints is its reply. The agent here is a coroutine."""

import asyncio
import io
from types import SimpleNamespace

import pytest

from codemode_harness.modes.agent import dialogue
from codemode_harness.modes.agent.dialogue import Activity, Dialogue, OutOfProtocol
from codemode_harness.modes.agent.program import LONGEST_REPLY, AgentFailed, Running
from fakes import call, say

HI, CALL = say("Hi."), call("amounts")
EXIT, CRASH, NEXT_TURN = "", "Boom\nexit status 1\n", object()


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    for name in ("QUIET_AFTER_THE_MODEL", "QUIET_AMID_WORK", "QUIET_AT_THE_END"):
        monkeypatch.setattr(dialogue, name, 0.02)


def replies(*steps, patience=5):
    """An agent's replies. A step is bytes that it prints, a model's reply, or its stderr as it exits."""

    async def converse():
        stdout, activity, errors = asyncio.StreamReader(), Activity(), io.StringIO()
        stdin = SimpleNamespace(write=len, close=list, get_extra_info=lambda _: None)
        running = Running(stdin, stdout, SimpleNamespace(text=errors.getvalue))
        talk = Dialogue(running, activity, patience, lambda waiting: waiting)

        async def act():
            turn = 1
            for step in steps:
                turn += step is NEXT_TURN
                while talk.turns < turn:
                    await asyncio.sleep(0.001)
                if isinstance(step, bytes):
                    stdout.feed_data(step)
                elif isinstance(step, str):
                    errors.write(step)
                    stdout.feed_eof()
                elif step is not NEXT_TURN:
                    async with activity.working():
                        await asyncio.sleep(0.03)  # Longer than any quiet.
                        activity.replies.append(step.message)
                await asyncio.sleep(0)

        tasks = [asyncio.create_task(one) for one in (act(), talk.read())]
        try:
            said = [await talk.ask("?") for _ in range(1 + steps.count(NEXT_TURN))]
            await tasks[0]
            await talk.end()
            return said
        finally:
            for task in tasks:
                task.cancel()

    return asyncio.run(converse())


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([b'Loaded.\n{"level": 30}\n42\nnull\n"GET /" 200\n[\n  "a"\n]\n', HI, b'"Hi."\n'], ["Hi."]),
        ([b'"Ready."\n', CALL, b'"A result."\n', CALL, HI, b'"Done."\n', b'"Hi."\n"Saved."\n'], ["Hi."]),
        ([HI, b'"Hi."\n', NEXT_TURN, b'"Hi."\n', say("Bye."), b'"Bye."\n'], ["Hi.", "Bye."]),
        ([HI, b'\xef\xbb\xbf"Hi."\r\n'], ["Hi."]),
        ([HI, b'"Hi. caf\xc3', b'\xa9\xe2\x80\xa8\xc2\x85\\n\\ud83d!"\n'], ["Hi. café\u2028\x85\n?!"]),
        ([b"x" * 3 * LONGEST_REPLY + b"\n", HI, b'"Hi.' + b"!" * 200_000 + b'"\n'], ["Hi." + "!" * 200_000]),
        ([HI, b'"Reworded."\n'], ["Reworded."]),
        ([HI, b'"Reworded."\n', say("A title.")], ["Reworded."]),
        ([call("final_answer", answer="Done."), b'"Done."\n', say("A title.")], ["Done."]),
        ([HI, b'"Hi."\n', NEXT_TURN, b'"You are welcome."\n'], ["Hi.", "You are welcome."]),
        ([say(""), b"null\n"], [""]),
        ([HI, b'"Reworded."', EXIT], ["Reworded."]),
        ([HI, b'"Hi."\n', b'"Goodbye."\n', CRASH], ["Hi."]),
        ([HI, b'"Hi."\n', say("A title."), b'"Saved."\n'], ["Hi."]),
    ],
    ids=[
        "logs", "logs that are strings", "a reply that is logged too", "a BOM and CRLF", "beyond ASCII",
        "huge lines", "its own words", "a request after it", "a call that ends the turn", "no request",
        "an empty reply", "no last newline", "a crash after the last reply", "a log of later work",
    ],
)  # fmt: skip
def test_the_reply_is_found(steps, expected):
    assert replies(*steps) == expected


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([HI, b"Hi.\n"], "no reply to turn 1 in 0.1 s. What it printed is no JSON string: Hi."),
        ([HI, b'"Hi."'], 'left this line unfinished: "Hi."'),
        ([b'"Ready."\n', HI], "no reply to turn 1"),
        ([HI, b'{"reply": "Hi."}\n', EXIT], "exited with no reply to turn 1"),
        ([HI, b'"Hi."\n', NEXT_TURN], "no reply to turn 2"),
        ([HI, b'"Hi."\n', EXIT, NEXT_TURN], "exited with no reply to turn 2"),
        ([HI, b'"Hi."\n', NEXT_TURN, CRASH], "no reply to turn 2. It failed: Boom"),
        ([say("A draft."), b'"A draft."\n', HI, b'"Hi."\n'], "more JSON strings than it had turns"),
    ],
)
def test_what_the_model_had_no_part_in_is_out_of_protocol(steps, words):
    with pytest.raises(OutOfProtocol, match=words):
        replies(*steps, patience=0.1)


@pytest.mark.parametrize(
    ("steps", "words"),
    [([CALL, b'"An error."\n', CRASH], "Boom"), ([HI, b'"' + b"x" * LONGEST_REPLY], "a reply of over")],
)
def test_a_crash_on_the_models_reply_or_a_flood_is_the_agents_failure(steps, words):
    with pytest.raises(AgentFailed, match=words) as failure:
        replies(*steps)
    assert not isinstance(failure.value, OutOfProtocol)
