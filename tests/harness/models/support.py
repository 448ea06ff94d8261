"""What the providers' tests share."""

import asyncio
import socket
import threading
from contextlib import contextmanager

from codemode_harness.models import open_model
from codemode_harness.models.preflight import preflight
from codemode_harness.models.protocol import ModelOptions, Request
from codemode_harness.records import Message, ToolDefinition
from scripted_server import ScriptedServer

PROVIDERS = ["openai", "anthropic", "ollama"]
TINY = "local/HuggingFaceTB/SmolLM2-135M-Instruct"
DOOR = "What is the code of the door called north?"
ONE_SHORT_TASK = ("--tasks", "1", "--max-steps", "2", "--max-output-tokens", "32", "--allow", "sum_column")

FIND_ORDERS = ToolDefinition(
    name="find_orders",
    description="Find orders with total < limit.\nReturns rows.",
    parameters={
        "type": "object",
        "properties": {
            "where": {"$ref": "#/$defs/Where", "description": "The filter."},
            "city": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": None},
            "limit": {"type": "integer", "default": 10, "maximum": 50},
        },
        "required": ["where"],
        "additionalProperties": False,
        "$defs": {
            "Where": {
                "type": "object",
                "description": 'Say "which" orders, e.g. in Zürich.',
                "properties": {
                    "status": {"type": "string", "enum": ["paid", "open"]},
                    "min_total": {"type": "integer", "minimum": 0},
                },
                "required": ["status"],
            }
        },
    },
)


def question(text="How many?"):
    return Message(role="user", cause="question", content=text)


def system(text):
    return Message(role="system", cause="instructions", content=text)


def results(reply, text="7"):
    return [Message(role="tool", cause="result", call_id=call.id, content=text) for call in reply.calls]


def using(spec, act, **options):
    """Open the model, and return what `act` makes of it."""

    async def run():
        async with open_model(spec, ModelOptions(**options)) as model:
            return await act(model)

    return asyncio.run(run())


def scripted(provider, script, act, **options):
    with ScriptedServer(script) as server:
        return using(f"{provider}/m", act, base_url=server.base_url(provider), **options), server.bodies


@contextmanager
def answering(answer, tls=None):
    """Sends these bytes to its first client. Yields its port, and a list that gets the request's head."""
    heads = []

    def serve():
        try:
            client = listener.accept()[0]
            with tls.wrap_socket(client, server_side=True) if tls else client as client:
                heads.append(client.recv(65536).partition(b"\r\n\r\n")[0].decode())
                client.sendall(answer)
                client.shutdown(socket.SHUT_WR)
                while client.recv(65536):
                    pass
        except OSError:
            pass

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1], heads


def ask(model):
    return model.complete(Request([question()], [FIND_ORDERS]))


async def ask_then_describe(model):
    await ask(model)
    return model.info


async def two_rounds(model):
    first = await ask(model)
    history = [question(), first.message, *results(first.message)]
    return first, await model.complete(Request(history, [FIND_ORDERS]))


def check(model, tools=(FIND_ORDERS,)):
    return preflight(model, question=DOOR, tools=tools)


def assert_one_real_pair(summary, *, server):
    assert (summary["complete"], summary["excluded"], summary["scripted"]) == (True, 0, False)
    assert list(summary["modes"]) == ["tools", "code"]
    for arm in summary["modes"].values():
        assert (arm["episodes"], arm["unknown_usage"]) == (1, 0)
        assert arm["server"].startswith(server)
        assert arm["input_tokens"] > 200
        assert arm["output_tokens"] > 0
    assert not [warning for warning in summary["warnings"] if "harms only" in warning]
