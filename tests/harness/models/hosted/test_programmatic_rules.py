"""Each rule of the loopback servers refuses a good request that is changed to break it."""

from copy import deepcopy

import pytest

from harness.models.hosted.coding import play
from programmatic_server import Code, Say

pytestmark = pytest.mark.slow
TWO_CALLS = Code("await list_orders()\nprint(await get_customer(id=1))")
LOOP = {"$defs": {"Node": {"items": {"$ref": "#/$defs/Node"}}}}


def first(body, kind):
    items = body.get("input") or [block for message in body["messages"] for block in message["content"]]
    return next(item for item in items if item.get("type") == kind)


def listing(body):
    return next(tool for tool in body["tools"] if tool.get("name") == "list_orders")


def drop(body, kind):
    (body.get("input") or body["messages"][1]["content"]).remove(first(body, kind))


BREACHES = {
    "anthropic": [
        ("unknown key", lambda body: listing(body).update(output_schema={})),
        ("go together", lambda body: listing(body).pop("allowed_callers")),
        ("go together", lambda body: body["tools"].pop(0)),
        ("strict", lambda body: listing(body).update(strict=True)),
        ("Circular", lambda body: listing(body)["input_schema"].update(LOOP)),
        ("container_id is required", lambda body: body.pop("container")),
        ("not found", lambda body: body.update(container="another")),
        ("alone", lambda body: body["messages"][-1]["content"].append({"type": "text", "text": "Go on."})),
        ("non-whitespace", lambda body: first(body, "text").update(text=" ")),
        (
            "have cache_control",
            lambda body: first(body, "tool_result").update(cache_control={"type": "ephemeral"}),
        ),
        (
            "maximum of 4",
            lambda body: [one.update(cache_control={"type": "ephemeral"}) for one in body["tools"][1:]],
        ),
        ("unchanged", lambda body: first(body, "tool_use").pop("caller")),
        ("without the others", lambda body: drop(body, "server_tool_use")),
        ("without the others", lambda body: drop(body, "thinking")),
        ("its one result", lambda body: body["messages"].pop()),
    ],
    "openai": [
        ("fingerprint: required", lambda body: first(body, "program").pop("fingerprint")),
        ("unchanged", lambda body: first(body, "program").update(fingerprint="another")),
        ("go together", lambda body: listing(body).pop("allowed_callers")),
        ("go together", lambda body: body["tools"].pop(0)),
        ("describe an object", lambda body: listing(body).update(output_schema={"type": "array"})),
        ("copy its call's caller", lambda body: first(body, "function_call_output").pop("caller")),
        ("must be JSON", lambda body: first(body, "function_call_output").update(output="Error: no")),
        ("without its program", lambda body: drop(body, "program")),
        ("without the others", lambda body: drop(body, "reasoning")),
        ("its one result", lambda body: body["input"].pop()),
        ("stored", lambda body: body.pop("store")),
    ],
}


@pytest.mark.parametrize("vendor", BREACHES)
def test_each_rule_can_fail(vendor):
    ran = play(vendor, [TWO_CALLS, Say()])
    good = ran.bodies[-1]
    assert list(ran.server.refusals(good)) == []
    for words, change in BREACHES[vendor]:
        change(broken := deepcopy(good))
        assert any(words in refusal for refusal in ran.server.refusals(broken)), words
