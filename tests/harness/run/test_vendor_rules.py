"""Whole runs through the lean client, on loopback servers that enforce what vendors are reported to."""

import json
import re

import pytest

from codemode_harness import prompts
from codemode_harness.log.storage import read_run
from scripted_server import ScriptedServer, error, openai_reply


def is_a_task(body):
    return "total amount?" in json.dumps(body["messages"])


def is_answered(body):
    last = body["messages"][-1]
    return last["role"] == "tool" or last["content"].startswith("Output:")


def reply(body, **usage):
    """It calls the first tool that it is offered, or runs some code, and then answers."""
    if is_answered(body):
        return openai_reply("ANSWER: 20", **usage)
    if "tools" not in body:
        return openai_reply("```python\nprint(20)\n```", **usage)
    answer = openai_reply(calls=[(body["tools"][0]["function"]["name"], {})], **usage)
    message_of(answer)["tool_calls"][0]["id"] = "Ab3dEf6h9"
    return answer


def message_of(answer):
    return answer["choices"][0]["message"]


def turns_with_calls(body):
    return [message for message in body["messages"] if message.get("tool_calls")]


def mistral(body):
    ids = [call["id"] for turn in turns_with_calls(body) for call in turn["tool_calls"]]
    if not all(re.fullmatch("[A-Za-z0-9]{9}", one) for one in ids):
        return error(400, "Tool call id must be a-z, A-Z, 0-9, with a length of 9.")
    return reply(body)


def deepseek(body):
    if any(turn.get("reasoning_content") != "Hm." for turn in turns_with_calls(body)):
        return error(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")
    answer = reply(body, prompt_cache_hit_tokens=64, completion_tokens_details={"reasoning_tokens": 7})
    message_of(answer)["reasoning_content"] = "Hm."
    return answer


def gemini(body):
    signed = {"google": {"thought_signature": "c2ln"}}
    asked = max(place for place, message in enumerate(body["messages"]) if message["role"] == "user")
    this_turn = turns_with_calls({"messages": body["messages"][asked:]})
    if any(turn["tool_calls"][0].get("extra_content") != signed for turn in this_turn):
        return error(400, "Function call is missing a thought_signature.")
    answer = reply(body)
    for call in message_of(answer)["tool_calls"] or ():
        call["extra_content"] = signed
    return answer


def no_tools_while_reasoning(body):
    if "tools" in body and body.get("reasoning_effort") != "none":
        return error(400, "Function tools with reasoning_effort are not supported. Use /v1/responses.")
    return reply(body)


@pytest.fixture
def compare(harness, suite):
    def compare(script, *flags):
        with ScriptedServer(script) as server:
            model = ["-m", "openai/m", "--base-url", server.base_url("openai")]
            model += ["--examples", "--code-format", "fenced"]
            status, out, errors = harness("compare", suite(), *model, "-o", "run", "--json", *flags)
        return status, out and json.loads(out), errors, server.bodies

    return compare


def assert_all_right(status, summary, errors):
    assert status == 0, errors
    assert all(arm["correct"] == arm["episodes"] > 0 for arm in summary["modes"].values())


@pytest.mark.slow
@pytest.mark.parametrize("server", [mistral, gemini])
def test_ids_and_signatures_pass_with_the_examples_as_turns(compare, server):
    status, summary, errors, bodies = compare(server, "--modes", "tools,code,search")
    assert_all_right(status, summary, errors)
    assert not [text for text in summary["warnings"] if "refused" in text]
    assert all(len(body["messages"]) > 5 for body in filter(is_a_task, bodies))


def test_examples_that_a_server_refuses_as_turns_are_text_in_every_arm(compare, harness, tmp_path):
    status, summary, errors, bodies = compare(deepseek)
    assert_all_right(status, summary, errors)
    assert any("as text" in text and "reasoning_content" in text for text in summary["warnings"])
    for arm in read_run(tmp_path / "run").header.arms:
        (system,) = arm.opening
        first = next(b for b in filter(is_a_task, bodies) if ("tools" in b) == (arm.label == "tools"))
        assert [message["content"] for message in first["messages"][:-1]] == [system.content]
        assert system.content.count("[User]\nQuestion") + system.content.count("[You]\nANSWER") >= 3
    counts = [(arm["cached_tokens"], arm["reasoning_tokens"]) for arm in summary["modes"].values()]
    assert counts == [(128, 14)] * 2
    assert re.search(r"of them, reasoning\W+14\W+14", harness("report", "run", "--full")[1])


def test_a_resumed_run_keeps_its_form_of_the_examples(compare, harness):
    assert compare(lambda body: error(401, "Expired") if is_a_task(body) else deepseek(body))[0] == 1
    with ScriptedServer(reply) as server:
        assert harness("resume", "run", "--base-url", server.base_url("openai"))[0] == 0
    assert all(
        prompts.EXAMPLES_FOLLOW in b["messages"][0]["content"] for b in filter(is_a_task, server.bodies)
    )


def test_reasoning_is_off_in_every_arm_where_tools_need_that(compare):
    status, summary, errors, bodies = compare(no_tools_while_reasoning, "--modes", "code,tools")
    assert_all_right(status, summary, errors)
    assert {body.get("reasoning_effort") for body in filter(is_a_task, bodies)} == {"none"}
    assert any("reasoning off" in text for text in summary["warnings"])


@pytest.mark.parametrize(
    ("refuses", "flags", "fix"),
    [
        (lambda body: True, (), "name and options"),
        (lambda body: len(body.get("tools", ())) > 1, (), "refuses the tools of tools"),
        (lambda body: body["messages"][0]["role"] == "system", (), "refuses the prompt"),
        (lambda body: body["messages"][-1]["role"] == "tool", (), "refuses the result of a call"),
        (lambda body: False, ("--thinking",), "-m openai-responses/NAME"),
    ],
)
def test_what_would_stop_the_first_episode_stops_the_preflight_with_its_fix(compare, refuses, flags, fix):
    def script(body):
        return (
            error(400, "No way")
            if refuses(body)
            else no_tools_while_reasoning(body)
            if flags
            else reply(body)
        )

    status, _, errors, bodies = compare(script, *flags)
    assert status == 1 and fix in " ".join(errors.split()) and "resume" not in errors
    assert not any(map(is_a_task, bodies))


def test_the_preflight_has_the_episodes_prefix_and_answers_any_call(compare):
    bodies = compare(reply)[3]
    asked, answered = bodies[:2]
    first = next(body for body in bodies if is_a_task(body) and "tools" in body)
    assert (asked["tools"], asked["messages"][:-1]) == (first["tools"], first["messages"][:-1])
    assert asked["messages"][-1]["content"] == prompts.PREFLIGHT_QUESTION
    assert answered["messages"][-1]["content"] == prompts.PREFLIGHT_RESULT


def test_no_call_in_the_preflight_is_only_a_warning(compare):
    status, summary, errors, _ = compare(lambda body: reply(body) if is_a_task(body) else openai_reply("Eh?"))
    assert_all_right(status, summary, errors)
    assert any("didn't call" in text for text in summary["warnings"])


def test_a_model_that_thinks_only_on_the_tasks_gets_room_and_no_arm_pays_for_the_cut(compare, tmp_path):
    def script(body):
        if is_a_task(body) and body["max_tokens"] < 6000:
            return openai_reply(tokens=(100, body["max_tokens"]), cut=True)
        return reply(body)

    status, summary, errors, _ = compare(script)
    assert_all_right(status, summary, errors)
    assert [(arm["round_trips"], arm["output_tokens"]) for arm in summary["modes"].values()] == [(2, 20)] * 2
    assert any("from 4,096 to 16,384" in text for text in summary["warnings"])
    requests = [request for episode in read_run(tmp_path / "run").episodes for request in episode.requests]
    assert [request.spare.output_tokens for request in requests if request.spare] == [4096]


def test_lm_studios_overflow_is_the_episodes_own(compare):
    full = error(400, "Reached context length of 4096 tokens with model (arch: m)")
    status, summary, _, _ = compare(lambda body: full if is_a_task(body) and "tools" in body else reply(body))
    assert status == 0 and summary["modes"]["tools"]["outcomes"] == {"context_overflow": 1}


@pytest.mark.slow
def test_a_reply_that_the_server_broke_off_is_asked_for_again(compare):
    broken = [{"choices": [{"message": {"content": "Let"}, "finish_reason": "insufficient_system_resource"}]}]
    status, summary, errors, _ = compare(
        lambda body: broken.pop() if is_a_task(body) and broken else reply(body)
    )
    assert_all_right(status, summary, errors)
    assert sum(arm["retries"] for arm in summary["modes"].values()) == 1
