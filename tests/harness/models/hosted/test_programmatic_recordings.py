"""Real replies of the vendors' programmatic tool calling, replayed through whole runs.

VENDOR_RECORDINGS names their folder, which test_recordings.py describes.
"""

import json
import os
from pathlib import Path

import pytest

from harness.models.hosted.coding import ASKED, SERVERS, run_on, write_suite
from programmatic_server import Say

FOLDER = Path(os.environ.get("VENDOR_RECORDINGS", ""), "hosted-modes")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not os.environ.get("VENDOR_RECORDINGS"), reason="VENDOR_RECORDINGS isn't set"),
]
DICE = '''
def rollDie(player: str) -> int:
    """Roll a die."""
    return len(player) - 1
'''
STOCK = '''
from typing import TypedDict


class Inventory(TypedDict):
    sku: str
    availableUnits: float


class Demand(TypedDict):
    sku: str
    requestedUnits: float


def getInventory(sku: str) -> Inventory:
    """Get available inventory for a SKU."""
    return {"sku": sku, "availableUnits": 42}


def getDemand(sku: str) -> Demand:
    """Get requested units for a SKU."""
    return {"sku": sku, "requestedUnits": 31}
'''


def replay(vendor, recorded, tools):
    """The recorded replies answer the episode. The server's rules still hold for every request."""
    replies = iter(recorded)
    server = SERVERS[vendor](
        {ASKED: [Say()]}, meddle=lambda body, answer: next(replies) if ASKED in str(body) else answer()
    )
    server.containers = {reply["container"]["id"]: {} for reply in recorded if "container" in reply}
    ran = run_on(server, write_suite([{"question": ASKED}], tools))
    assert len(ran.bodies) == len(recorded)
    return ran


def tokens(episode):
    return [(one.usage.input_tokens, one.usage.output_tokens) for one in episode.requests]


def test_anthropics_dice_game():
    steps = json.loads((FOLDER / "anthropic-programmatic-tool-calling.steps.json").read_text())["steps"]
    recorded = [step["body"] for step in steps]
    ran = replay("anthropic", recorded, DICE)
    episode = ran.episode
    assert (tokens(episode), episode.pauses) == ([(3369, 577), (4243, 229)], 3)
    assert [(call.reply, call.tool, call.decision) for call in episode.calls] == [(1, "rollDie", "ok")] * 8
    assert [(block.reply, block.status) for block in episode.blocks] == [(1, "ok")]
    assert episode.reply == recorded[-1]["content"][1]["text"]
    assert ran.results == [recorded[-1]["content"][0]["content"]["stdout"].rstrip("\n")]
    for answered, body in zip(recorded, ran.bodies[1:], strict=False):
        *_, reply, results = body["messages"]
        sent_back = [
            {key: block[key] for key in block.keys() - {"cache_control"}} for block in reply["content"]
        ]
        assert (sent_back, body["container"]) == (answered["content"], answered["container"]["id"])
        assert results["content"] == [
            {"type": "tool_result", "tool_use_id": call["id"], "content": "6", "is_error": False}
            for call in answered["content"][-2:]
        ]


def test_openais_stock_check():
    recorded = [json.loads((FOLDER / f"programmatic-tool-calling.{n}.json").read_text()) for n in (1, 2, 3)]
    ran = replay("openai", recorded, STOCK)
    episode = ran.episode
    assert (tokens(episode), episode.pauses) == ([(631, 139), (802, 58)], 1)
    assert episode.requests[0].usage.reasoning_tokens == 55
    assert [(call.reply, call.tool) for call in episode.calls] == [(1, "getInventory"), (1, "getDemand")]
    assert ran.results == [recorded[2]["output"][0]["result"]]
    assert episode.reply == recorded[2]["output"][1]["content"][0]["text"]

    def result(reply, **value):
        call, output = reply["output"][-1], json.dumps({"sku": "sku_123", **value}, separators=(",", ":"))
        return {
            "type": "function_call_output",
            "call_id": call["call_id"],
            "caller": call["caller"],
            "output": output,
        }

    assert ran.bodies[-1]["input"] == [
        *ran.bodies[0]["input"],
        *recorded[0]["output"],
        result(recorded[0], availableUnits=42),
        *recorded[1]["output"],
        result(recorded[1], requestedUnits=31),
    ]

    def outline(tools):
        return [
            (tool["type"], tool.get("allowed_callers"), tool.get("output_schema", {}).get("properties"))
            for tool in tools
        ]

    # OpenAI's reply repeats the tools of the request that was recorded.
    assert outline(ran.bodies[0]["tools"]) == outline(recorded[0]["tools"])
