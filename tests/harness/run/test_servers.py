"""Servers that fail, several servers, and the order in which they get their episodes."""

import json
import random
import threading
from itertools import groupby
from pathlib import Path

import pytest

from codemode_harness.log.storage import read_run
from codemode_harness.run.order import LARGEST_BLOCK
from fakes import say
from scripted_server import HANG_UP, NEVER_ANSWER, Http, ScriptedServer, error, openai_reply
from steady_model import episode_of, figures, reply

FAULTS = [
    lambda body: error(429, "slow down", {"retry-after": "0.01"}),
    lambda body: error(503, "busy"),
    lambda body: HANG_UP,
    lambda body: NEVER_ANSWER,
    lambda body: Http(200, reply(body), cut=True),
]


@pytest.mark.slow
def test_a_fifth_of_the_requests_failing_changes_no_figure_and_the_retries_are_reported(
    harness, served, unbroken
):
    chance, failed = random.Random(3), []

    def script(body):
        if chance.random() >= 0.2:
            return reply(body)
        failed.append(episode_of(body))
        return FAULTS[len(failed) % len(FAULTS)](body)

    with ScriptedServer(script) as server:
        status, out, _ = harness(*served(server), "--request-timeout", "2")
    summary = json.loads(out)
    assert status == 0 and figures(summary) == figures(unbroken)
    assert (
        sum(arm["retries"] for arm in summary["modes"].values())
        == len([*filter(None, failed)])
        >= len(FAULTS)
    )
    assert any("followed outages" in text for text in summary["warnings"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("failure", "cause", "most_episodes"),
    [
        (HANG_UP, "4 episodes in a row met an outage", 4),
        (error(401, "Incorrect API key"), "Incorrect API key", 1),
        (error(429, "You exceeded your current quota", code="insufficient_quota"), "Add credit", 1),
    ],
    ids=["down", "key", "quota"],
)
def test_a_lasting_failure_stops_the_run_early_and_resume_makes_up_for_it(
    harness, served, unbroken, failure, cause, most_episodes
):
    is_mended = False

    def script(body):
        return reply(body) if is_mended or len(server.requests) <= 15 else failure

    with ScriptedServer(script) as server:
        status, out, errors = harness(*served(server))
        assert (status, json.loads(out)["complete"]) == (1, False)
        assert cause in errors and errors.splitlines()[-1].endswith("harness resume run")
        assert len(set(map(episode_of, server.bodies[15:]))) == most_episodes
        is_mended = True
        status, out, _ = harness("resume", "run", "--json")
    summary = json.loads(out)
    assert status == 0 and figures(summary) == figures(unbroken)
    assert not any("stopped early" in text for text in summary["warnings"])


def test_a_limit_that_would_blame_a_stall_on_the_model_is_warned_of(run, suite):
    for request_timeout, is_warned in ((600, True), (100, False)):
        done = run(suite(), [say("20")], modes="tools", timeout=300, request_timeout=request_timeout)
        assert any("--request-timeout" in text for text in done.summary.warnings) == is_warned


@pytest.mark.slow
def test_servers_share_the_pairs_and_split_none(harness, served, unbroken):
    with ScriptedServer(reply) as one, ScriptedServer(reply) as other:
        assert figures(json.loads(harness(*served(one, other))[1])) == figures(unbroken)
    first, second = ({episode[0] for episode in map(episode_of, s.bodies) if episode} for s in (one, other))
    assert first and second and not first & second


def test_a_lost_server_hands_its_work_over(harness, served, unbroken):
    def fails_later(body):
        return reply(body) if len(lost.requests) <= 10 else HANG_UP

    with ScriptedServer(fails_later) as lost, ScriptedServer(reply) as other:
        status, out, _ = harness(*served(lost, other))
    summary = json.loads(out)
    assert status == 0 and figures(summary) == figures(unbroken)
    assert any("Run again, after an outage" in text for text in summary["warnings"])


@pytest.mark.slow
def test_256_episodes_run_at_once(harness, suite):
    everyone = threading.Barrier(256, timeout=120)

    def script(body):
        last = body["messages"][-1]["content"]
        if "total amount" in last:
            everyone.wait()
            return openai_reply(calls=[("run_python", {"code": "print(4 * 5)"})])
        return openai_reply(f"ANSWER: {last.split()[-1]}")

    with ScriptedServer(script) as server:
        flags = ["-m", "openai/m", "--base-url", server.base_url("openai"), "--modes", "code", "--json"]
        status, out, errors = harness("compare", suite(), *flags, "--repeats", "256", "-j", "256")
    assert status == 0 and json.loads(out)["modes"]["code"]["correct"] == 256, errors


@pytest.mark.slow
def test_the_mode_changes_once_a_block_and_a_stop_leaves_under_a_block_of_half_pairs(run, suite):
    run(suite(), [say("20")], repeats=64)
    arms = [episode.arm for episode in read_run(Path("run0")).episodes]
    assert len(list(groupby(arms))) <= 64 / LARGEST_BLOCK + 4
    assert max(abs(2 * arms[:n].count("tools") - n) for n in range(len(arms))) <= LARGEST_BLOCK
    assert set(arms[:2]) == {"tools", "code"}
