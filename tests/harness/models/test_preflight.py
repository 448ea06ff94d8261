import json

import pytest

from codemode_harness.errors import RunError
from harness.models.support import DOOR, check, scripted
from scripted_server import error, ollama_reply, openai_reply

PROBE_CALL = [("get_door_code", {"door": "north"})]


def warnings_with_template(template):
    def answer(body):
        if body.get("_debug_render_only"):
            return {"_debug_info": {"rendered_template": template(body)}}
        assert [tool["function"]["name"] for tool in body["tools"]] == ["get_door_code"]
        return ollama_reply(calls=PROBE_CALL)

    return scripted("ollama", answer, check)[0]


@pytest.mark.parametrize("template", [json.dumps, str, lambda body: json.dumps(body).replace("<", "\\u003c")])
def test_a_faithful_template_raises_no_doubt_however_it_escapes(template):
    assert warnings_with_template(template) == []


@pytest.mark.parametrize(
    ("template", "said"),
    [
        (lambda body: json.dumps(body["messages"]), "lacks 'find_orders'"),
        (lambda body: json.dumps(body).replace("min_total", ""), "lacks 'min_total' of find_orders"),
        (
            lambda body: json.dumps(body if len(body["messages"]) == 1 else body["messages"]),
            "out the tool list.",
        ),
        (lambda body: json.dumps([body["tools"], body["messages"][:2]]), "leaves out the result."),
    ],
)
def test_a_template_that_drops_something_is_named(template, said):
    [warning] = warnings_with_template(template)
    assert said in warning


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ([openai_reply(calls=PROBE_CALL), openai_reply("?")], []),
        ([openai_reply(calls=PROBE_CALL), openai_reply("?", tokens=(5, 1))], ["only 5 input tokens"]),
        ([openai_reply(calls=PROBE_CALL), error(400, "prompt is too long")], ["tool list alone overflows"]),
        ([openai_reply("It is 7."), openai_reply("?")], ["didn't call the one tool"]),
        ([openai_reply(tokens=None)] * 2, ["unusable", "didn't report token usage"]),
    ],
)
def test_a_server_that_cannot_render_is_judged_by_its_replies(script, said):
    replies = iter(script)

    def answer(body):
        return openai_reply("OK") if body["messages"][-1]["role"] == "tool" else next(replies)

    warnings, _ = scripted("openai", answer, check)
    assert len(warnings) == len(said)
    assert all(part in warning for part, warning in zip(said, warnings, strict=True))


def test_without_native_tools_the_model_only_has_to_answer():
    warnings, [body] = scripted("openai", [openai_reply("Who knows?")], lambda model: check(model, tools=()))
    assert (warnings, body["messages"]) == ([], [{"role": "user", "content": DOOR}])
    assert "tools" not in body


@pytest.mark.parametrize("words", ["m does not support tools", "the input length exceeds the context length"])
def test_what_would_spoil_every_episode_stops_the_run(words):
    with pytest.raises(RunError, match=words):
        scripted("ollama", [error(400, words)], check)
