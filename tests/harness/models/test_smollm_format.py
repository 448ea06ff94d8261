import json
import re

import pytest

from codemode_harness.models.local.smollm import plain_turns, with_calls_read
from codemode_harness.models.protocol import Reply, Request
from codemode_harness.records import Message, ToolCall, Usage
from harness.models.support import FIND_ORDERS, question, results, system

USAGE = Usage(input_tokens=100, output_tokens=20)


def reply_to(text, tools=(FIND_ORDERS,)):
    reply = Reply(message=Message(role="assistant", cause="reply", content=text), usage=USAGE)
    return with_calls_read(reply, Request([question()], tools))


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        ('<tool_call>[{"name": "f", "arguments": {"a": 1}}]</tool_call>', [("f", '{"a": 1}')]),
        ('<tool_call>{"arguments": {"a": 1}, "name": "f"}', [("f", '{"a": 1}')]),
        ('[{"name": "f", "arguments": {"a": 1}}]', [("f", '{"a": 1}')]),
        ('<tool_call>[{"name": "f"}, {"name": "g", "a": 1}]</tool_call>', [("f", "{}"), ("g", '{"a": 1}')]),
        ('<tool_call>[{"name": "f"}]</tool_call> <tool_call>[{"name": "g"}]', [("f", "{}"), ("g", "{}")]),
        ('<tool_call>[{"name": "f", "arguments": {"id": 4', [("f", '{"id": 4')]),
        ('<tool_call>[{"name": "f", "arguments": {"a": 1}}}]</tool_call>', [("f", '{"a": 1}')]),
        (
            '<tool_call>[{"name": "f", "arguments": {"a": 1+2}}, {"name": "g", "arguments": {}}]</tool_call>',
            [("f", '{"a": 1+2}}'), ("g", "{}")],
        ),
    ],
)
def test_calls_are_read_as_written(text, calls):
    reply = reply_to(text)
    assert [(call.name, call.arguments) for call in reply.message.calls] == calls
    assert len({call.id for call in reply.message.calls}) == len(calls)
    assert (reply.message.content, reply.fault, reply.usage) == ("", None, USAGE)


@pytest.mark.parametrize(
    "text",
    [
        "<tool_call>",
        "<tool_call>f(a=1)</tool_call>\nANSWER: 4",
        "<tool_call>[42]</tool_call>",
        '<tool_call>[{"name": "f"}, {"arguments": {}}]</tool_call>',
        '<tool_call>[{"name": "f"}, g(a=1)]</tool_call>',
        '<tool_call>[{f: 1}, {"name": "g", "arguments": {}}]</tool_call>',
    ],
)
def test_a_call_with_no_name_is_a_bad_reply(text):
    reply = reply_to(text)
    assert (reply.fault, reply.usage, reply.message.content) == ("bad_reply", USAGE, text)


@pytest.mark.parametrize("text", ["ANSWER: 4", '[{"name": "Ada"}]', "<tool_call>[]</tool_call>\nANSWER: 4"])
def test_a_reply_with_no_call_is_plain_text(text):
    reply = reply_to(text)
    assert (reply.message.content, reply.message.calls, reply.fault) == (text, (), None)


def test_nothing_is_parsed_when_no_tool_was_offered():
    text = '<tool_call>[{"name": "f", "arguments": {}}]</tool_call>'
    assert reply_to(text, tools=()).message.content == text


def test_the_prompt_keeps_the_system_text_the_whole_schema_and_every_result():
    calls = (ToolCall(id="1", name="f", arguments='{"a": 1}'), ToolCall(id="2", name="g", arguments="{}"))
    reply = Message(role="assistant", cause="reply", content="Looking.", calls=calls)
    turns = plain_turns([system("Rules"), question(), reply, *results(reply)], [FIND_ORDERS])
    assert [turn.role for turn in turns] == ["system", "user", "assistant", "user"]
    assert turns[0].content.startswith("Rules\n\n")
    [listed] = json.loads(re.search("<tools>(.*)</tools>", turns[0].content)[1])
    assert listed["function"] == FIND_ORDERS.model_dump()
    assert turns[3].content == "Result of f: 7\nResult of g: 7"
    read_back = reply_to(turns[2].content).message
    assert read_back.content == "Looking."
    assert [call.arguments for call in read_back.calls] == ['{"a": 1}', "{}"]


@pytest.mark.parametrize(
    ("opening", "closing"), [("<tool_call>", "</tool_call>"), ("<tool_call>", ""), ("", "")]
)
def test_prose_after_a_call_does_not_undo_the_call(opening, closing):
    message = reply_to(f'{opening}[{{"name": "f", "arguments": {{}}}}]{closing}\nANSWER: 4').message
    assert (message.content, [call.name for call in message.calls]) == ("ANSWER: 4", ["f"])
