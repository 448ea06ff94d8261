"""The model's listener in Messages and Responses, as the official SDKs and their stream helpers meet it."""

import asyncio
from contextlib import asynccontextmanager

import httpx2
import pytest

from codemode_harness.models.passthrough.reading import NotCarried, PassedReply
from codemode_harness.modes.listeners.chat import chat_server
from codemode_harness.modes.listeners.loopback import Token
from codemode_harness.records import Usage
from fakes import calls, say

USAGE = Usage(input_tokens=90, cached_tokens=50, cache_write_tokens=30, output_tokens=7, reasoning_tokens=2)
CALLING = calls(("amounts", {"name": "café"}), ("broken", "{"), text="Let me look.", usage=USAGE)
HELLO = [{"role": "user", "content": "Hello."}]


class Backend:
    is_held_up = False

    def __init__(self, *replies):
        self.replies, self.asked, self.refusals = replies, [], []

    async def reply_to(self, asked, *, is_resent):
        self.asked.append(asked)
        if self.is_held_up:
            await asyncio.sleep(0.02)
        if isinstance(reply := self.replies[min(len(self.asked), len(self.replies)) - 1], Exception):
            raise reply
        return reply

    def refused(self, reason):
        self.refusals.append(reason)


@asynccontextmanager
async def client_of(backend, sdk="httpx2"):
    token, strictly = Token(), {"max_retries": 0, "_strict_response_validation": True}
    async with chat_server(backend, token) as url, httpx2.AsyncClient(trust_env=False, verify=False) as http:
        if sdk == "anthropic":
            from anthropic import AsyncAnthropic

            yield AsyncAnthropic(
                base_url=url[: -len("/v1")], api_key=token.text, http_client=http, **strictly
            )
        elif sdk == "openai":
            from openai import AsyncOpenAI

            yield AsyncOpenAI(base_url=url, api_key=token.text, http_client=http, **strictly)
        else:
            http.base_url, http.headers["x-api-key"] = url, token.text
            yield http


def with_client(backend, work, sdk="httpx2"):
    async def run():
        async with client_of(backend, sdk) as client:
            return await work(client)

    return asyncio.run(run())


def post(backend, *requests):
    """Post each path and body. A body may be a function of the last response's."""

    async def work(http):
        response = None
        for path, body in requests:
            response = await http.post(path, json=body(response.json()) if callable(body) else body)
        return response

    return with_client(backend, work)


def as_passed(body):
    return PassedReply(message=say("").message, body=body)


async def message_both_ways(client):
    asked = {"model": "any", "max_tokens": 9, "messages": HELLO}
    async with client.beta.messages.stream(**asked) as stream:
        text = "".join([piece async for piece in stream.text_stream])
        streamed = await stream.get_final_message()
    whole = await client.beta.messages.create(**asked)
    assert streamed.to_dict(exclude_none=True) | {"id": whole.id} == whole.to_dict(exclude_none=True)
    return whole, text


async def response_both_ways(client):
    async with client.responses.stream(model="any", input="Hello.") as stream:
        deltas = [event.delta async for event in stream if event.type.endswith(".delta")]
        streamed = await stream.get_final_response()
    whole = await client.responses.create(model="any", input="Hello.")
    assert (streamed.output_text, streamed.usage) == (whole.output_text, whole.usage)
    assert [item.type for item in streamed.output] == [item.type for item in whole.output]
    return whole, deltas


@pytest.mark.slow
def test_anthropics_sdk_takes_a_translated_reply():
    message, text = with_client(Backend(CALLING), message_both_ways, "anthropic")
    assert (text, message.stop_reason) == ("Let me look.", "tool_use")
    assert [block.input for block in message.content[1:]] == [{"name": "café"}, {"invalid_json": "{"}]
    usage = message.usage
    assert (usage.input_tokens, usage.cache_read_input_tokens, usage.cache_creation_input_tokens) == (
        10,
        50,
        30,
    )


@pytest.mark.slow
def test_anthropics_sdk_gets_from_a_stream_all_that_the_vendor_sent():
    cited = {"type": "web_search_result_location", "cited_text": "x", "encrypted_index": "e", "url": "u"}
    page = {"type": "web_search_result", "encrypted_content": "e", "title": "t", "url": "u"}
    body = {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "claude",
        "stop_reason": "pause_turn",
        "container": {"id": "box", "expires_at": "2027-01-01T00:00:00Z"},
        "usage": {"input_tokens": 3, "output_tokens": 4, "cache_read_input_tokens": 5},
        "content": [
            {"type": "compaction", "content": "So far.", "encrypted_content": "e"},
            {"type": "thinking", "thinking": "Hm.", "signature": "signed"},
            {"type": "redacted_thinking", "data": "d"},
            {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}},
            {"type": "web_search_tool_result", "tool_use_id": "s", "content": [page]},
            {"type": "text", "text": "Found.", "citations": [cited]},
        ],
    }
    message, text = with_client(Backend(as_passed(body)), message_both_ways, "anthropic")
    assert message.to_dict(mode="json", exclude_none=True) == body and text == "Found."


@pytest.mark.slow
def test_anthropics_sdk_counts_tokens_and_is_told_of_errors_in_its_own_form():
    from anthropic import AuthenticationError, BadRequestError

    async def work(client):
        long = [{"role": "user", "content": "x" * 400}]
        assert (await client.messages.count_tokens(model="any", messages=long)).input_tokens == 101
        with pytest.raises(BadRequestError, match="carry this request: no way") as refused:
            await client.messages.create(model="any", max_tokens=9, messages=HELLO, stream=True)
        assert (refused.value.body["type"], refused.value.type) == ("error", "invalid_request_error")
        with pytest.raises(AuthenticationError):
            await client.with_options(api_key="wrong").messages.count_tokens(model="any", messages=HELLO)

    with_client(backend := Backend(NotCarried("no way")), work, "anthropic")
    assert (len(backend.asked), backend.refusals) == (1, ["no way"])


@pytest.mark.slow
def test_openais_sdk_takes_a_translated_reply():
    response, deltas = with_client(Backend(CALLING), response_both_ways, "openai")
    assert deltas == ["Let me look.", '{"name": "caf\\u00e9"}', "{"]
    assert [item.call_id for item in response.output[1:]] == ["c0", "c1"]
    assert (response.usage.input_tokens, response.usage.input_tokens_details.cached_tokens) == (90, 50)


@pytest.mark.slow
def test_openais_sdk_gets_from_a_stream_all_that_the_vendor_sent():
    said = [{"type": "output_text", "text": "Hi.", "annotations": []}, {"type": "refusal", "refusal": "No."}]
    output = [
        {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "Hm."}]},
        {"type": "program", "id": "p", "call_id": "p", "code": "1", "fingerprint": "f"},
        {"type": "custom_tool_call", "id": "c", "call_id": "c", "name": "own", "input": "free text"},
        {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": said},
    ]
    about = {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt", "status": "completed"}
    body = about | {"output": output, "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    response, deltas = with_client(Backend(as_passed(body)), response_both_ways, "openai")
    assert response.to_dict(exclude_none=True) == body and deltas == ["Hm.", "free text", "Hi.", "No."]


def test_earlier_responses_and_their_items_are_filled_in():
    thought = {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "sealed"}
    asking = {"type": "function_call", "id": "f", "call_id": "c", "name": "amounts", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "c", "output": "20"}
    named = [{"type": "reasoning", "id": "r", "summary": []}, {"type": "item_reference", "id": "f"}]
    post(
        backend := Backend(as_passed({"id": "resp_1", "output": [thought, asking]})),
        ("responses", {"input": "Hello.", "instructions": "Only for this one."}),
        ("responses", {"input": [*HELLO, *named, result]}),
    )
    post(
        other := Backend(*backend.replies),
        ("responses", {"input": "Hello.", "instructions": "Only for this one."}),
        ("responses", {"input": [result], "previous_response_id": "resp_1"}),
    )
    for asked in (backend.asked[1], other.asked[1]):
        assert asked.body["input"] == [*HELLO, thought, asking, result]
        assert [one.role for one in asked.reading.messages] == ["user", "assistant", "tool"]


def test_a_thread_keeps_its_prompt_tools_and_turns_and_only_its_latest_cache_marks():
    def turn(text, **more):
        return {"messages": [{"role": "user", "content": [{"type": "text", "text": text, **more}]}]}

    def going_on(last):
        return turn("Again.", **mark) | {"thread": {"type": "continue", "previous_message_id": last["id"]}}

    mark, fixed = {"cache_control": {"type": "ephemeral"}}, {"system": "Be brief.", "tools": [{"name": "f"}]}
    first = turn("Hello.", **mark) | fixed | {"thread": {"type": "create"}}
    post(backend := Backend(say("Hi.")), ("messages", first), ("messages", going_on))
    asked = backend.asked[1]
    assert [one.content for one in asked.reading.messages] == ["Be brief.", "Hello.", "Hi.", "Again."]
    assert [len(one["content"][0]) for one in asked.body["messages"]] == [2, 2, 3]
    assert fixed.items() <= asked.body.items()


ADVISOR = {"type": "advisor_20260301", "name": "advisor", "model": "another"}
ADDED = [{"role": "system", "content": [{"type": "tool_addition", "tool": {"definition": ADVISOR}}]}]
REFUSED = [
    ("messages", {"fallbacks": "default"}, "it sets `fallbacks`"),
    ("messages", {"api_base": "elsewhere"}, "it sets `api_base`"),
    ("messages", {"mcp_servers": [{"name": "more"}]}, "it sets `mcp_servers`"),
    ("messages", {"tools": [ADVISOR]}, "runs another model"),
    ("messages", {"messages": ADDED}, "runs another model"),
    ("messages", {"tools": [{"type": "new_20280101", "model": "another"}]}, "names a model"),
    ("messages", {"new_in_2028": [{"model": "another"}]}, "`new_in_2028` names a model"),
    (
        "messages",
        {"thread": {"type": "continue", "previous_message_id": "msg_1"}},
        "no reply in this episode",
    ),
    ("messages", {"messages": []}, "no messages"),
    ("messages", {"messages": [{"role": "user", "content": 7}]}, "`content` isn't a list of objects"),
    ("messages", {"messages": [{"role": "king", "content": ""}]}, "the role 'king'"),
    ("messages", {"tools": [{"name": "f", "input_schema": 7}]}, "`parameters`"),
    ("messages/batches", {}, "only Chat Completions, Messages and Responses"),
    ("responses", {"previous_response_id": "resp_of_the_account"}, "no response in this episode"),
    ("responses", {"input": [{"id": "msg_of_the_account"}]}, "no response in this episode"),
    ("responses", {"conversation": "conv_1"}, "it sets `conversation`"),
    ("responses", {"prompt": {"id": "pmpt_1"}}, "it sets `prompt`"),
    ("responses", {"background": True}, "it sets `background`"),
    ("responses", {"instructions": [{}]}, "no string"),
    ("responses", {"tools": [{"type": "image_generation"}]}, "runs another model"),
    ("responses", {"input": [{"type": "additional_tools", "tools": [{"type": "mcp"}]}]}, "round the gate"),
]


def test_what_could_reach_another_model_or_cannot_be_read_is_refused():
    async def work(http):
        for path, fields, words in REFUSED:
            body = {"input": "Hello."} if path == "responses" else {"messages": HELLO}
            response = await http.post(path, json=body | fields)
            assert response.status_code == 400 and words in response.json()["error"]["message"], fields
        own = {"name": "f", "input_schema": {"properties": {"model": {"type": "mcp"}}}}
        return await http.post("messages", json={"messages": HELLO, "tools": [own], "new_in_2028": "on"})

    assert with_client(backend := Backend(say("Hi.")), work).status_code == 200
    assert (len(backend.asked), len(backend.refusals)) == (1, len(REFUSED))


def test_a_refusal_after_an_outage_comes_as_an_event():
    backend = Backend(NotCarried("no way"))
    backend.is_held_up = True
    text = post(backend, ("messages", {"messages": HELLO, "stream": True})).text
    assert text.startswith(":\n\nevent: error\ndata: ") and "no way" in text
