"""The vendors' real tool searches, replayed as episodes of `hosted-search`. See test_recordings.py."""

import json
import os
from pathlib import Path

import pytest
import yaml

from codemode_harness.log.storage import read_run
from harness.models.hosted.search_server import SearchServer
from vendor_server import Say

pytestmark = pytest.mark.slow
FOLDER = Path(os.environ["VENDOR_RECORDINGS"]) / "hosted-modes"
SEARCHES = ("server_tool_use", "tool_search_tool_result", "tool_search_call", "tool_search_output")


def items(body):
    """A request's history or a reply's output as one list, without our instructions and the nulls."""
    turns = body.get("messages", [body] if "content" in body else [])
    listed = body.get("input") or body.get("output") or [one for turn in turns for one in turn["content"]]
    return [bare(item) for item in listed if item.get("role") not in ("system", "developer")]


def bare(value):
    if isinstance(value, dict):
        return {key: bare(one) for key, one in value.items() if one is not None and key != "cache_control"}
    return [*map(bare, value)] if isinstance(value, list) else value


def of_type(listed, *types):
    return [item for item in listed if item.get("type") in types]


def as_python(tools, result):
    """A function for each recorded tool, which returns the recorded result."""
    return "\n".join(
        f"def {one['name']}({', '.join(f'{name}: str' for name in schema['properties'])}) -> str:\n"
        f"    {one['description']!r}\n    return {result!r}\n"
        for one in tools
        if (schema := one.get("parameters") or one.get("input_schema"))
    )


def loose(value):
    """Without `strict`, which the recordings' client turns on unasked."""
    if isinstance(value, dict):
        return {
            key: loose(one) for key, one in value.items() if key not in ("strict", "additionalProperties")
        }
    return [*map(loose, value)] if isinstance(value, list) else value


@pytest.mark.parametrize(
    ("name", "tokens", "passes", "query"),
    [
        (
            "anthropic_native_tool_search_round_trip",
            (2634, 238),
            [2, 1],
            "USD EUR exchange rate currency conversion",
        ),
        ("openai_native_tool_search_round_trip", (1096, 65), [1, 1], "get_exchange_rate"),
        ("openai_native_tool_search_gpt_5_6", (1123, 81), [1, 1], "get_exchange_rate"),
        ("openai_hosted_tool_search_stateless_continuation", (1054, 60), [1, 1, 1], "get_exchange_rate"),
    ],
)
def test_a_real_search_is_counted_and_sent_back(name, tokens, passes, query, harness, suite):
    steps = yaml.load((FOLDER / f"test_{name}.yaml").read_text(), yaml.CSafeLoader)["interactions"]
    theirs, replies = ([step[side]["parsed_body"] for step in steps] for side in ("request", "response"))
    vendor = "anthropic" if name.startswith("anthropic") else "openai-responses"
    said = [one.get("content") or one["text"] for one in items(theirs[-1]) if one.get("role") == "user"]
    turns = said or [items(theirs[0])[0]["text"]]
    waiting, ours = list(replies), []

    def script(_, body):
        if json.dumps(turns[0]) not in json.dumps(body):
            return Say("OK")
        ours.append(body)
        return waiting.pop(0)

    task = {"turns": turns} if len(turns) > 1 else {"question": turns[0]}
    path = suite(as_python(theirs[0]["tools"], "0.92"), tasks=[task], system="Help.")
    with SearchServer(vendor, script) as server:
        # The other rules hold the signatures of these servers, which the vendors' replies lack.
        dialect = server.dialect
        dialect.refusals = lambda body: iter([*dialect.misfits(body), *dialect.search_refusals(body)])
        model = ("-m", f"{vendor}/{theirs[0]['model']}", "--base-url", server.address)
        status, out, errors = harness(
            "compare", path, *model, "--modes", "hosted-search", "-o", "run", "--json"
        )
    assert (status, server.refused, waiting) == (0, [], []), errors

    arm, [episode] = json.loads(out)["modes"]["hosted-search"], read_run(Path("run")).episodes
    assert (arm["input_tokens"], arm["output_tokens"], arm["round_trips"]) == (*tokens, len(passes))
    assert [request.passes for request in episode.requests] == passes
    assert [(call.tool, call.decision, call.reply) for call in episode.calls] == [
        ("get_exchange_rate", "ok", len(passes) - 1)
    ]
    assert [(one.reply, one.query, one.found) for one in episode.searches] == [
        (1, query, ("get_exchange_rate",))
    ]

    for our, their in zip(ours, theirs, strict=True):
        assert loose(our["tools"]) == loose(their["tools"])
        assert our["tool_choice"] == their["tool_choice"]
        # The older recordings leave out the search's output, which OpenAI had stored. We store nothing there.
        kinds = [[one.get("type") for one in items(body)] for body in (our, their)]
        assert kinds[1] in (kinds[0], [kind for kind in kinds[0] if kind != "tool_search_output"])
        made = ("tool_use", "function_call", "reasoning")
        assert of_type(items(our), *made) == of_type(items(their), *made)
    assert loose(of_type(items(ours[-1]), *SEARCHES)) == loose(of_type(items(replies[0]), *SEARCHES))
