"""A real ollama, at OLLAMA_HOST and on the path, with the smallest model."""

import json
import os
import re

import pytest

from codemode_harness.errors import RunError
from codemode_harness.models.protocol import Request
from codemode_harness.records import Message, ToolCall
from harness.models.support import (
    FIND_ORDERS,
    ONE_SHORT_TASK,
    ask,
    assert_one_real_pair,
    check,
    question,
    results,
    system,
    using,
)

pytestmark = pytest.mark.live

SHORT = {"max_output_tokens": 8, "context_window": 1024}


@pytest.fixture(scope="module")
def good(create_in_ollama):
    return create_in_ollama("good")


def test_the_model_reads_the_whole_schema_and_the_whole_history(good):
    call = Message(role="assistant", cause="reply", calls=(ToolCall(id="", name="f", arguments='{"id": 4'),))

    async def act(model):
        history = [system("Rules"), question(), call, *results(call, "Not JSON")]
        return await model.render(Request(history, [FIND_ORDERS])), await check(model), model.info

    prompt, doubts, info = using(good, act, max_output_tokens=8)
    [tool] = json.loads(re.search("<tools>(.*)</tools>", prompt)[1])
    shown = tool["function"]["parameters"]["properties"]
    assert shown["where"]["properties"] == {
        "status": {"type": "string", "enum": ["paid", "open"]},
        "min_total": {"type": "integer", "description": "(minimum: 0)"},
    }
    assert shown["city"]["anyOf"] == [{"type": "string"}, {"type": "null"}]
    assert shown["limit"]["description"] == "(default: 10, maximum: 50)"
    assert all(text in prompt for text in ("Rules", "How many?", "invalid_json", "Not JSON"))
    assert not [doubt for doubt in doubts if "tool list" in doubt or "template" in doubt]
    assert (info.server, info.context_window) == ("ollama 0.24.0", 8192)


def test_input_tokens_include_the_cached_ones(good):
    async def twice(model):
        return await ask(model), await ask(model)

    cold, cached = using(good, twice, **SHORT)
    assert cold.usage.input_tokens == cached.usage.input_tokens > 200


@pytest.mark.parametrize("tool", [".Function", "."])
def test_a_template_that_prints_go_structs_is_named_with_its_cure(create_in_ollama, tool):
    garbled = create_in_ollama(
        "garbled", "{{ json .Tools }}", f"{{{{ range .Tools }}}}{{{{ {tool} }}}}{{{{ end }}}}"
    )
    doubt = using(garbled, check, **SHORT)[-1]
    assert "reaches the model garbled" in doubt
    assert f"`{{{{ json {tool} }}}}`" in doubt


def test_neither_the_prompt_nor_the_reply_is_shifted_out_of_the_window(good):
    async def act(model):
        long_result = [
            question(),
            Message(role="assistant", cause="reply", content="."),
            question("row " * 300),
        ]
        story = [question("Write a long story about a dragon, a knight and a castle by the sea.")]
        return await model.complete(Request(long_result)), await model.complete(Request(story))

    too_long, runs_over = using(good, act, context_window=48)
    assert (too_long.fault, runs_over.fault) == ("context_overflow", "context_overflow")
    assert runs_over.usage.output_tokens > 0


def test_the_openai_provider_works_on_a_real_compatible_server(good):
    url = f"http://{os.environ['OLLAMA_HOST'].removeprefix('http://')}/v1"
    reply = using(good.replace("ollama/", "openai/"), ask, base_url=url, max_output_tokens=4)
    assert (reply.truncated, reply.usage.output_tokens) == (True, 4)
    assert reply.usage.input_tokens > 200


def test_a_model_that_is_not_pulled_gives_the_command():
    with pytest.raises(RunError, match="`ollama pull codemode-test-absent:1b`"):
        using("ollama/codemode-test-absent:1b", ask)


def test_a_model_without_tools_stops_the_run(create_in_ollama):
    with pytest.raises(RunError, match="does not support tools"):
        using(create_in_ollama("toolless", ".Tools", ".System"), check, **SHORT)


def test_compare_warns_of_a_garbled_tool_list_and_runs(compare, create_in_ollama):
    garbled = create_in_ollama("garbled", "{{ json .Tools }}", "{{ range .Tools }}{{ .Function }}{{ end }}")
    summary = compare("-m", garbled, "--modes", "tools", *ONE_SHORT_TASK)
    assert any("garbled" in warning and "{{ json .Function }}" in warning for warning in summary["warnings"])


def test_compare_runs_both_modes_on_ollama(compare, good):
    assert_one_real_pair(compare("-m", good, *ONE_SHORT_TASK), server="ollama 0.24.0")


@pytest.mark.parametrize(("provider", "path"), [("openai-responses", "/v1"), ("anthropic", "")])
def test_compare_runs_both_modes_through_a_hosted_vendors_api(compare, good, provider, path):
    origin = f"http://{os.environ['OLLAMA_HOST'].removeprefix('http://')}"
    summary = compare("-m", good.replace("ollama", provider, 1), "--base-url", origin + path, *ONE_SHORT_TASK)
    assert_one_real_pair(summary, server=origin)
    assert summary["modes"]["tools"]["sampling"]["temperature"] == 0
