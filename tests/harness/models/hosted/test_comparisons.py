"""Every vendor completes a comparison against a server that keeps that vendor's rules."""

import json
from pathlib import Path

import pytest

from harness.models.hosted.serving import every_vendor
from scripted_server import Http
from vendor_server import CACHED, INPUT, KEY, OUTPUT, Say, VendorServer

SUM = ("sum_column", {"table": "orders", "column": "amount"})
CODE = ("run_python", {"code": "print(sum_column(table='orders', column='amount'))"})


def play(body):
    """Plays each mode's shortest plan, by the tools on offer and what was said since the question."""
    offered = json.dumps(body.get("tools") or body.get("toolConfig") or [])
    said = json.dumps(body.get("messages") or body.get("input") or body["contents"])
    _, is_an_episode, since = (
        said.replace("Second:", "First:").replace("Third:", "First:").partition("First:")
    )
    if not is_an_episode:
        return Say("OK")
    if "run_python" not in offered and '"sum_column"' not in offered:
        return Say(calls=[("find_tools", {"query": "sum_column"})])
    if "amount" in since.partition("?")[2].rpartition("find_tools")[2].partition("orders")[2]:
        return Say("ANSWER: 20")
    return Say(calls=[CODE] if "run_python" in offered else [SUM, SUM])


@every_vendor
@pytest.mark.filterwarnings("error::UserWarning")
def test_the_tool_list_code_and_search_all_run(vendor, compare):
    with VendorServer(vendor, play) as server:
        model = ("-m", server.spec, "--base-url", server.address)
        summary = compare(*model, "--modes", "tools,code,search", "--tasks", "2", "--temperature", "0")
    assert (summary["complete"], summary["excluded"]) == (True, 0)
    for mode, trips in {"tools": 4, "code": 4, "search": 6}.items():
        arm = summary["modes"][mode]
        assert (arm["correct"], arm["round_trips"], arm["retries"]) == (2, trips, 0)
        counts = (arm["input_tokens"], arm["cached_tokens"], arm["output_tokens"])
        assert counts == (trips * INPUT, trips * CACHED, trips * OUTPUT)
    # Nothing tells of an Azure deployment's model, so its refusal of a temperature is learned by trying.
    assert len(server.refused) == (vendor == "azure")
    assert ("temperature" in arm["sampling"]) != any("`temperature`" in one for one in summary["warnings"])
    assert KEY not in "".join(path.read_text() for path in Path(summary["run"]).iterdir())
    was_left_out = any("earlier thinking was left out" in warning for warning in summary["warnings"])
    assert was_left_out == (vendor in ("anthropic", "bedrock"))


@pytest.mark.slow
def test_a_rate_limit_is_retried_by_the_harness_alone_and_counted(compare):
    limited = []

    def answer(body):
        if "First:" in json.dumps(body) and not limited:
            limited.append(body)
            return Http(429, {"error": {"message": "Slow down"}}, {"retry-after-ms": "1"})
        return play(body)

    with VendorServer("openai-responses", answer) as server:
        summary = compare("-m", server.spec, "--base-url", server.address, "--modes", "tools")
    assert (summary["modes"]["tools"]["correct"], summary["modes"]["tools"]["retries"]) == (3, 1)
