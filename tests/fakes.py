"""A stand-in model for testing the harness itself. Its replies and token counts are made up."""

import inspect
import json

from codemode_harness import prompts
from codemode_harness.models.protocol import ModelInfo, Reply
from codemode_harness.records import Message, ToolCall, Usage

USAGE = Usage(input_tokens=100, output_tokens=10)


def say(text, usage=USAGE):
    return Reply(message=Message(role="assistant", cause="reply", content=text), usage=usage)


def code(source):
    return say(f"```python\n{source}\n```")


def call(name, /, **arguments):
    return calls((name, arguments))


def calls(*pairs, text="", usage=USAGE):
    made = tuple(
        ToolCall(id=f"c{number}", name=name, arguments=given if isinstance(given, str) else json.dumps(given))
        for number, (name, given) in enumerate(pairs)
    )
    return Reply(message=Message(role="assistant", cause="reply", content=text, calls=made), usage=usage)


class FakeModel:
    """`script` is each episode's replies in turn (the last repeats), or a function of the request."""

    def __init__(self, name, script):
        self.info = ModelInfo(name=name)
        self.script = script
        self.requests = []

    async def complete(self, request):
        messages, tools = request.messages, request.tools
        question = next(message.content for message in messages if message.cause == "question")
        if question == prompts.PREFLIGHT_QUESTION:
            return call("get_door_code", door="north") if tools else say("4")
        if question == prompts.CALIBRATION_QUESTION:
            return say("OK")
        self.requests.append((list(messages), list(tools)))
        turn = sum(message.cause == "reply" for message in messages)
        if callable(self.script):
            reply = self.script(question, turn, tools)
        else:
            reply = self.script[min(turn, len(self.script) - 1)]
        reply = await reply if inspect.isawaitable(reply) else reply
        if isinstance(reply, BaseException):
            raise reply
        return reply

    async def render(self, request):
        return json.dumps([tool.model_dump() for tool in request.tools])


def results(episode):
    return [message.content for message in episode.transcript if message.cause == "result"]


def decisions(episode):
    return [made.decision for made in episode.calls]
