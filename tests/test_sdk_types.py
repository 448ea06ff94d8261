"""The check of a body against an SDK's types finds what pydantic would let through."""

import pytest

from sdk_types import messages_misfits, responses_misfits

pytestmark = pytest.mark.slow

TOOL = {"name": "f", "input_schema": {"type": "object", "$defs": {}}, "defer_loading": True}
USE = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
FUNCTION = {"type": "function", "name": "f", "parameters": {}, "strict": False}
CALL = {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"}


def messages(tool=TOOL, block=USE, **more):
    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": [block]}]
    return {"model": "m", "max_tokens": 1, "messages": turns, "tools": [tool], **more}


def responses(tool=FUNCTION, item=CALL, **more):
    return {"model": "m", "input": [{"role": "user", "content": "Hi"}, item], "tools": [tool], **more}


@pytest.mark.parametrize("beta", [False, True])
def test_messages(beta):
    for body, said in [
        (messages(), None),
        (messages(stream=True, stop_sequences=["a"]), None),
        (messages(seed=1), "body.seed: unknown key"),
        (messages(max_tokens=True), "body.max_tokens: True is no int"),
        (messages(stop_sequences="a"), "body.stop_sequences: 'a' is no"),
        (messages(tool=TOOL | {"output_schema": {}}), "body.tools[0].output_schema: unknown key"),
        (messages(tool=TOOL | {"allowed_callers": ["code"]}), "body.tools[0].allowed_callers[0]: 'code'"),
        (messages(block=USE | {"input": "{}"}), "body.messages[1].content[0].input: '{}' is no"),
        (messages(block={"type": "text"}), "body.messages[1].content[0].text: required"),
    ]:
        found = messages_misfits(body, beta=beta)
        assert [one[: len(said or "")] for one in found] == ([said] if said else []), found


def test_responses():
    for body, said in [
        (responses(), None),
        (responses(messages=[]), "body.messages: unknown key"),
        (responses(tool={"type": "function", "name": "f", "strict": None}), "body.tools[0].parameters: req"),
        (responses(tool={"type": "tool_search", "execution": "here"}), "body.tools[0].execution: 'here'"),
        (responses(item=CALL | {"arguments": {}}), "body.input[1].arguments: {} is no str"),
        (responses(item=CALL | {"called_by": "x"}), "body.input[1].called_by: unknown key"),
    ]:
        found = responses_misfits(body)
        assert [one[: len(said or "")] for one in found] == ([said] if said else []), found
