"""How a request in an agent's own API is read, and what is sent in its place."""

import asyncio
import json
from types import SimpleNamespace

import pytest
from yarl import URL

from codemode_harness.errors import RunError
from codemode_harness.models.failures import Response, Server
from codemode_harness.models.passthrough import messages, responses
from codemode_harness.models.passthrough.passage import Passage, PassedRequest, Precedent
from codemode_harness.models.passthrough.reading import NotCarried
from codemode_harness.models.protocol import ModelOptions, Outage, Refusal
from codemode_harness.records import Usage

HELLO = [{"role": "user", "content": "Hello."}]
TEXT = {"type": "text", "text": "Hi."}
SAID = {"content": [TEXT], "stop_reason": "end_turn", "usage": {"input_tokens": 9, "output_tokens": 2}}
OURS = {"model": "the-runs", "max_tokens": 4096, "temperature": 0, "tools": [{"name": "probe"}]}
HEADERS = {"x-api-key": "ours", "anthropic-version": "2023-06-01", "anthropic-beta": "the-librarys"}
AGENTS = {"anthropic-version": "2026-10-21", "anthropic-beta": "its-own", "x-api-key": "its-token"}
SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}}
FOUND = {
    "type": "web_search_tool_result",
    "tool_use_id": "s",
    "content": [{"encrypted_content": "e", "url": "u"}],
}


def send(body=None, answer=SAID, *, status=200, api="messages", ours=OURS, how="complete", **options):
    """Pass a request on. Returns its reply, and what reached the transport."""
    sent = SimpleNamespace()

    async def post(url, data, headers, **more):
        vars(sent).update(url=str(url), body=json.loads(data), headers=headers, **more)
        code, told = answer(sent.body) if callable(answer) else (status, answer)
        return Response(code, json.dumps(told))

    transport = SimpleNamespace(send=post, server=Server("the server", "", "Mend the key.", ""))
    passage = Passage(api, transport, ModelOptions(**options), 16384)
    passage.follow(Precedent(URL(f"http://vendor.test/v1/{api}?version=1"), HEADERS, ours))
    request = PassedRequest((), body={"messages": HELLO} | (body or {}), headers=AGENTS)
    reply = asyncio.run(getattr(passage, how)(request))
    sent.notes = passage.notes
    return reply, sent


def test_the_agent_keeps_its_features_and_the_run_its_model_key_and_sampling():
    kept = {"cache_control": {"type": "ephemeral"}, "tool_choice": {"type": "any"}, "container": "box"}
    dropped = {"model": "its", "max_tokens": 9, "top_k": 3, "temperature": 1, "speed": "fast", "stream": True}
    _, sent = send(kept | dropped)
    assert sent.body == {"messages": HELLO, "model": "the-runs", "max_tokens": 4096, "temperature": 0} | kept
    assert sent.headers == HEADERS | {"anthropic-beta": "its-own"} and not sent.notes
    assert (sent.url, sent.allow_redirects) == ("http://vendor.test/v1/messages?version=1", False)


def test_a_field_that_a_vendor_has_added_since_is_passed_on_and_named_in_the_report():
    added = {"new_in_2028": {"type": "enabled"}, "on_by_default": False}
    dropped = {"min_p": 0.1, "seed": 7, "repeat_penalty": 2, "thread": {"type": "create"}, "fallbacks": []}
    _, sent = send(added | dropped | {"unset": None})
    assert sent.body == send()[1].body | added
    assert [note.split("`")[1] for note in sent.notes] == [*added]


def test_the_claude_agent_sdks_note_to_the_server_stays_first_and_is_no_part_of_the_prompt():
    note = {"type": "text", "text": "x-anthropic-billing-header: cc_version=2.1.358.f21;"}
    body = {"system": [note, TEXT], "messages": HELLO}
    assert messages.with_context(body, "Ours.")["system"] == [note, {"type": "text", "text": "Ours."}, TEXT]
    assert [one.content for one in messages.read_request(body).messages] == ["Hi.", "Hello."]


@pytest.mark.parametrize(
    ("budget", "options", "limit"),
    [(2000, {}, 16384), (30000, {}, 46384), (2000, {"max_output_tokens": 4096}, 4096)],
)
def test_an_agent_that_thinks_gets_room_and_no_temperature(budget, options, limit):
    thinking = {"type": "enabled", "budget_tokens": budget}
    _, sent = send({"thinking": thinking}, **options)
    assert (sent.body["thinking"], sent.body["max_tokens"]) == (thinking, limit)
    assert "temperature" not in sent.body and sent.headers["anthropic-version"] == "2026-10-21"
    assert f"{limit:,} tokens" in sent.notes[0]


def test_the_runs_thinking_and_options_override_the_agents():
    given = {"stop_sequences": ["END"], "output_config": {"effort": "low"}}
    own = {"stop_sequences": ["Observation:"], "output_config": {"effort": "max", "format": {}}}
    ours = OURS | given | {"thinking": {"type": "disabled"}}
    _, sent = send(
        own | {"thinking": {"type": "adaptive"}}, ours=ours, thinking=False, provider_options=given
    )
    assert (sent.body["thinking"], sent.body["temperature"]) == ({"type": "disabled"}, 0)
    assert sent.body["stop_sequences"] == ["Observation:", "END"]
    assert sent.body["output_config"] == {"effort": "low", "format": {}}


def test_the_report_is_told_where_strict_tools_did_not_apply():
    assert "--strict-tools didn't apply" in send({"tools": [{"name": "f"}]}, strict_tools=True)[1].notes[0]
    assert not send({"tools": [{"name": "f", "strict": True}]}, strict_tools=True)[1].notes


def test_a_count_of_tokens_is_the_servers_if_it_has_one():
    count, sent = send({"metadata": {}}, {"input_tokens": 41}, how="count")
    assert (count, sent.url) == (41, "http://vendor.test/v1/messages/count_tokens?version=1")
    assert sent.body == {"messages": HELLO, "model": "the-runs"}
    assert send(answer={"error": "no route"}, status=404, how="count")[0] is None


def test_anthropics_input_gains_its_cached_tokens_and_any_compaction():
    usage = {
        "input_tokens": 10,
        "cache_read_input_tokens": 200,
        "cache_creation_input_tokens": 30,
        "cache_creation": {"ephemeral_1h_input_tokens": 25, "ephemeral_5m_input_tokens": 5},
        "output_tokens": 4,
        "iterations": [
            {"type": "compaction", "input_tokens": 1000, "output_tokens": 50},
            {"type": "message", "input_tokens": 10, "output_tokens": 4},
        ],
    }
    cache = {"cached_tokens": 200, "cache_write_tokens": 30, "hour_write_tokens": 25}
    assert messages.usage({"usage": usage}) == Usage(input_tokens=1240, output_tokens=54, **cache)
    assert messages.usage({"usage": {"input_tokens": 0, "cache_read_input_tokens": 7}}).input_tokens == 7
    for dialect in (messages, responses):
        assert (
            dialect.usage({}) == dialect.usage({"usage": {"input_tokens": 0, "output_tokens": 0}}) == Usage()
        )


def test_a_search_within_a_reply_is_a_result_before_it_and_reads_alike_later():
    blocks = [{"type": "text", "text": "Wait."}, SEARCH, FOUND, TEXT]
    reply, _ = send(answer=SAID | {"content": blocks})
    assert [one.content for one in reply.results] == ['web_search({"query": "q"})\n[{"url": "u"}]']
    assert (reply.message.content, reply.message.calls, reply.passes) == ("Wait.\nHi.", (), 2)
    assert [call.name for call in reply.vendor_calls] == ["web_search"]
    reading = messages.read_request({"messages": [*HELLO, {"role": "assistant", "content": blocks}, *HELLO]})
    assert reading.messages[1:3] == [*reply.results, reply.message] and reading.places.keys() == {0, 3}


def test_openais_built_in_tools_are_told_from_the_agents_own():
    output = responses.read_output({"output": [
        {"type": "web_search_call", "id": "w", "action": {"query": "q"}},
        {"type": "code_interpreter_call", "id": "i", "code": "1 / 0", "outputs": [], "status": "failed"},
        {"type": "tool_search_call", "id": "t", "execution": "server", "arguments": {"paths": ["f"]}},
        {"type": "tool_search_output", "id": "o", "tools": [{"name": "f"}]},
        {"type": "shell_call", "call_id": "s", "action": {}, "environment": {"type": "local"}},
        {"type": "function_call", "call_id": "c", "name": "f", "caller": {"type": "direct"}},
    ]})  # fmt: skip
    assert [call.name for call in output.vendor_calls] == ["web_search", "code_interpreter", "tool_search"]
    assert [call.name for call in output.calls] == ["shell", "f"]
    assert [one.is_error for one in output.results] == [False, True, False]


def test_a_deferred_tool_counts_as_read_once_it_is_found():
    tools = [{"name": name, "input_schema": {}, "defer_loading": True} for name in ("found", "other")]
    found = {
        "type": "tool_result",
        "tool_use_id": "c",
        "content": [{"type": "tool_reference", "tool_name": "found"}],
    }
    reading = messages.read_request({"tools": tools, "messages": [{"role": "user", "content": [found]}]})
    assert [[one.name for one in some] for some in (reading.tools, reading.deferred)] == [
        ["found"],
        ["other"],
    ]


def test_a_cut_leaves_a_results_image_and_its_cache_mark():
    image, mark = {"type": "image"}, {"cache_control": {"type": "ephemeral"}}
    result = {"type": "tool_result", "tool_use_id": "c", "content": [dict(TEXT), image, TEXT | mark]}
    messages.read_request({"messages": [{"role": "user", "content": [result]}]}).places[0].put("Cut.")
    assert result["content"] == [image, {"type": "text", "text": "Cut.", **mark}]


@pytest.mark.parametrize(
    ("changes", "fault", "is_cut", "is_paused"),
    [
        ({"stop_reason": "max_tokens"}, None, True, False),
        ({"stop_reason": "model_context_window_exceeded"}, "context_overflow", False, False),
        ({"content": []}, "bad_reply", False, False),
        ({"content": [SEARCH, FOUND]}, "bad_reply", False, False),
        ({"content": [SEARCH, FOUND], "stop_reason": "pause_turn"}, None, False, True),
        ({"stop_reason": "server_timeout"}, None, False, True),
    ],
)
def test_how_a_reply_ended(changes, fault, is_cut, is_paused):
    reply, _ = send(answer=SAID | changes)
    assert (reply.fault, reply.truncated, reply.message.is_paused) == (fault, is_cut, is_paused)
    assert reply.is_round_trip and reply.usage.input_tokens == 9


@pytest.mark.parametrize(
    ("tool", "fault"), [("programmatic_tool_calling", None), ("web_search", "bad_reply")]
)
def test_a_response_that_only_thinks_goes_on_where_programs_may_run(tool, fault):
    answer = {"status": "completed", "output": [{"type": "reasoning", "summary": []}]}
    ours = {"model": "the-runs", "max_output_tokens": 99, "store": False}
    reply, sent = send({"tools": [{"type": tool}], "store": True}, answer, api="responses", ours=ours)
    assert (reply.fault, reply.message.is_paused) == (fault, not fault)
    assert (sent.body["store"], sent.body["include"]) == (False, ["reasoning.encrypted_content"])


def test_a_model_that_does_not_reason_is_not_asked_for_its_thoughts():
    def answer(body):
        if body["include"]:
            return 400, {"error": {"message": "Encrypted content is not supported with this model."}}
        return 200, {"status": "completed", "output": [{"type": "message", "content": "Hi."}]}

    how = {"api": "responses", "ours": {"model": "the-runs", "max_output_tokens": 99, "store": False}}
    assert send({}, answer, **how)[0].message.content == "Hi."
    with pytest.raises(NotCarried, match="Encrypted"):
        send({"include": ["reasoning.encrypted_content"]}, answer, **how)


@pytest.mark.parametrize(
    ("status", "answer", "raised"),
    [
        (400, {"error": {"message": "No such beta."}}, NotCarried),
        (404, {"error": {"message": "No such container."}}, NotCarried),
        (401, {"error": {"message": "Who?"}}, RunError),
        (403, {"error": {"message": "Not you."}}, Refusal),
        (529, {"error": {"message": "Overloaded"}}, Outage),
        (200, SAID | {"stop_reason": "refusal"}, Refusal),
        (200, SAID | {"content": "rubbish"}, Outage),
        (200, {"type": "message"}, Outage),
    ],
)
def test_whose_failure_an_error_is(status, answer, raised):
    with pytest.raises(raised):
        send(answer=answer, status=status)


def test_a_prompt_that_is_too_long_is_the_models_failure():
    assert (
        send(answer={"error": {"message": "prompt is too long"}}, status=400)[0].fault == "context_overflow"
    )


@pytest.mark.parametrize(
    ("dialect", "fields", "words"),
    [
        (messages, {"tool_choice": {"type": "any"}}, "`tool_choice`"),
        (messages, {"output_config": {"format": {"type": "json_schema"}}}, "`format`"),
        (messages, {"context_management": {"edits": [{"type": "compact_20260112"}]}}, "compact_20260112"),
        (
            messages,
            {"tools": [{"name": "f", "allowed_callers": ["code_execution_20260120"]}]},
            "code call `f`",
        ),
        (messages, {"messages": [{"role": "user", "content": [{"type": "image"}]}]}, "`image`"),
        (messages, {"messages": [*HELLO, {"role": "assistant", "content": "{"}]}, "start of a reply"),
        (messages, {"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}}, None),
        (messages, {"tools": [{"name": "DeferredToolPlaceholder", "defer_loading": True}]}, None),
        (responses, {"parallel_tool_calls": False}, "`parallel_tool_calls`"),
        (responses, {"text": {"format": {"type": "json_object"}}}, "`format`"),
        (responses, {"tools": [{"type": "web_search"}]}, "`web_search`"),
        (responses, {"tools": [{"type": "function", "name": "f", "defer_loading": True}]}, "tool search"),
        (responses, {"input": [{"role": "user", "content": [{"type": "input_file"}]}]}, "`input_file`"),
        (responses, {"input": [{"type": "compaction", "encrypted_content": "e"}]}, "`compaction`"),
        (
            responses,
            {"reasoning": {"effort": "low"}, "text": {"verbosity": "low"}, "tool_choice": "auto"},
            None,
        ),
    ],
)
def test_what_cannot_be_translated_is_named(dialect, fields, words):
    reason = dialect.read_request({"messages": HELLO, "input": "Hello."} | fields).untranslatable
    assert words in reason if words else reason is None
