"""A refusal costs the pairs that meet it, and stops the run only when every request does."""

import json
import time

import pytest

from codemode_harness.results.caveats import MOST_REFUSALS
from scripted_server import ScriptedServer, error
from steady_model import episode_of, figures, reply

FILTERED = error(400, "The prompt was filtered.", code="content_filter")


def refusing(is_refused, refusal=FILTERED):
    return ScriptedServer(
        lambda body: refusal if (one := episode_of(body)) and is_refused(*one) else reply(body)
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("refusal", "said"),
    [
        (FILTERED, "The prompt was filtered."),
        (error(403, "Blocked by the firewall"), "Blocked by the firewall"),
        ({"choices": [{"message": {"content": None}, "finish_reason": "content_filter"}]}, "content_filter"),
    ],
)
def test_refused_tasks_cost_their_pairs_and_the_rest_run(harness, served, refusal, said):
    with refusing(lambda task, mode: task in ("t1", "t2", "t3"), refusal) as server:
        status, out, errors = harness(*served(server))
    summary = json.loads(out)
    assert (status, summary["excluded"], summary["refused"], summary["unfinished"]) == (1, 3, 3, 0)
    assert [arm["episodes"] for arm in summary["modes"].values()] == [5, 5]
    assert any("refused" in text and said in text for text in summary["warnings"])
    assert not any("outage" in text for text in summary["warnings"]) and "resume" not in errors


@pytest.mark.slow
def test_resume_is_advised_for_an_outage_beside_a_refusal_and_tries_both_again(harness, served, unbroken):
    faults = {"t2": FILTERED, "t5": error(503, "Busy")}
    with ScriptedServer(lambda body: faults.get((episode_of(body) or [None])[0]) or reply(body)) as server:
        status, out, errors = harness(*served(server))
        assert (status, json.loads(out)["excluded"], json.loads(out)["refused"]) == (1, 2, 1)
        assert "harness resume run" in errors
        faults.clear()
        assert figures(json.loads(harness("resume", "run", "--json")[1])) == figures(unbroken)


@pytest.mark.slow
def test_a_refusal_that_every_request_starts_to_meet_stops_the_run_and_costs_no_pair(harness, served):
    def script(body):
        has_begun = any((episode_of(earlier) or [None])[0] == "t3" for earlier in server.bodies)
        return error(400, "This model was retired.") if has_begun else reply(body)

    with ScriptedServer(script) as server:
        status, out, errors = harness(*served(server))
    assert (status, json.loads(out)["excluded"]) == (1, 0) and json.loads(out)["unfinished"] > 0
    assert "was retired" in errors and "harness resume run" in errors


@pytest.mark.slow
def test_a_refusal_of_every_task_in_one_arm_stops_the_run_with_no_advice_to_resume(harness, served):
    with refusing(lambda task, mode: mode == "tools") as server:
        status, out, errors = harness(*served(server))
    assert (status, json.loads(out)["refused"], json.loads(out)["unfinished"]) == (1, MOST_REFUSALS, 2)
    assert "stopped early" in errors and "resume" not in errors


@pytest.mark.slow
def test_quick_refusals_do_not_stop_a_run_whose_other_episodes_are_still_in_flight(harness, served):
    def is_refused(task, mode):
        time.sleep(0.5 if task == "t1" else 0)
        return task != "t1"

    with refusing(is_refused) as server:
        _, out, errors = harness(*served(server), "-j", "16")
    assert json.loads(out)["refused"] == 7 and "stopped early" not in errors
