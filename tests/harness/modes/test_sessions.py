"""A mode is opened once for an episode, and answers one user turn after another."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from codemode_harness import RunError
from codemode_harness.episode.meter import Budget, Meter
from codemode_harness.episode.mode import Trajectory
from codemode_harness.modes.tools import ToolsMode
from codemode_harness.records import Message
from codemode_harness.run.preparation import prepare
from codemode_harness.run.settings import Settings
from codemode_harness.runtime.gate.gate import Gate
from codemode_harness.runtime.gate.limits import Clock
from fakes import FakeModel, call, say


def converse(source, model, *questions, **given):
    """The replies of one mode's session, and its transcript."""
    settings = Settings.parse({"suite": source, "model": "ollama/fake", **given})

    async def converse():
        async with prepare(settings, settings.load_suite()) as prepared, AsyncExitStack() as stack:
            for sandbox in prepared.sandboxes:
                await stack.enter_async_context(sandbox)
            ((mode,),) = prepared.modes.values()
            gate = Gate(prepared.rules, await stack.enter_async_context(prepared.suite.toolset.session("")))
            meter = Meter(model, steps=10, budget=Budget(), price=None, clock=Clock())
            trajectory = Trajectory([*mode.opening])
            async with mode.open(meter, gate, trajectory) as session:
                turns = (Message(role="user", cause="question", content=text) for text in questions)
                return [await session.answer(turn) for turn in turns], trajectory.transcript

    return asyncio.run(converse())


@pytest.mark.parametrize(
    ("mode", "first", "second", "results"),
    [
        (
            "tools",
            call("count_rows", table="orders"),
            call("sum_column", table="orders", column="amount"),
            ["3", "20"],
        ),
        (
            "code",
            call("run_python", code="kept = count_rows('orders')\nkept"),
            call("run_python", code="kept + 17"),
            ["Output:\n3", "Output:\n20"],
        ),
    ],
    ids=["tools", "code"],
)
def test_a_second_turn_has_the_history_and_variables_of_the_first(suite, mode, first, second, results):
    model = FakeModel("fake", [first, say("Three."), second, say("Twenty.")])
    replies, transcript = converse(suite(), model, "How many?", "And in all?", modes=mode)
    assert replies == ["Three.", "Twenty."]
    assert [one.cause for one in transcript] == [
        "instructions",
        *["question", "reply", "result", "reply"] * 2,
    ]
    assert [one.content for one in transcript if one.cause == "result"] == results
    sent, _ = model.requests[2]
    assert sent == transcript[:6] and sent[-1].content == "And in all?"


def test_an_episode_that_ends_while_its_session_opens_is_logged_with_its_question(run, suite, monkeypatch):
    def fail(*_):
        raise RunError("It didn't start.")

    monkeypatch.setattr(ToolsMode, "handler", fail)
    episode = run(suite(), [say("?")], modes="tools", examples=False).episode
    assert (episode.outcome, episode.detail) == ("stopped", "It didn't start.")
    assert [message.cause for message in episode.transcript] == ["instructions", "question"]
