"""A real MCP server's tools reach each model's server byte for byte."""

import asyncio
import json

import pytest

from codemode_harness.models.protocol import Request
from codemode_harness.records import ToolDefinition
from codemode_harness.runtime.gate.catalog import build_catalog
from codemode_harness.runtime.schema import definition
from codemode_tasks.tools.mcp import McpToolset
from harness.models.hosted.serving import every_vendor, served
from harness.models.support import FIND_ORDERS, question
from harness.runtime.schema.listed_server import command
from scripted_server import ScriptedServer, openai_reply
from vendor_server import Say, VendorServer

RECORD = {"type": "object", "properties": {f"field_{n}": {"type": "string"} for n in range(40)}}
TOOLS = [
    {
        "name": f"get-record-{number}",
        "description": f" Get a record of kind {number}, e.g. in Zürich.\n",
        "inputSchema": {
            "required": ["from"],
            "properties": {
                "from": {"title": "From", "type": "string"},
                "limit": {"maximum": 50, "type": "integer", "default": 10, "title": "Limit"},
            },
            "title": "Arguments",
            "type": "object",
        },
        "outputSchema": {
            "type": "object",
            "properties": {"record": {"$ref": "#/$defs/Record"}},
            "$defs": {"Record": RECORD},
        },
        "annotations": {"readOnlyHint": True},
    }
    for number in range(16)
]
GIVEN = json.dumps([[tool["name"], tool["description"], tool["inputSchema"]] for tool in TOOLS])


def arrived(body):
    entries = body.get("tools") or body.get("toolConfig", {}).get("tools", ())
    entries = [one for entry in entries for one in entry.get("functionDeclarations", [entry])]
    found = []
    for entry in (one.get("function") or one.get("toolSpec") or one for one in entries):
        for key in (key for key in entry if "schema" in key.lower() or key == "parameters"):
            schema = entry[key]["json"] if key == "inputSchema" else entry[key]
            found.append([entry["name"], entry["description"], schema])
    return found


@pytest.fixture
def first_arm(harness, suite, tmp_path):
    """The tools in the first request of a comparison's episode, as JSON."""

    def compare(server, *model):
        source = suite(tools={"mcp": {"command": command(TOOLS, tmp_path)}})
        harness("compare", source, *model, "--modes", "tools", "-o", "run", "--json")
        return json.dumps(arrived(next(body for body in server.bodies if "total amount" in json.dumps(body))))

    return compare


@pytest.mark.slow
def test_the_first_arm_is_its_sources_list_on_chat_completions(first_arm):
    with ScriptedServer(lambda body: openai_reply("ANSWER: 20")) as server:
        assert first_arm(server, "-m", "openai/m", "--base-url", server.base_url("openai")) == GIVEN


@pytest.mark.slow
def test_the_first_arm_is_its_sources_list_at_a_hosted_vendor(first_arm):
    with VendorServer("anthropic", lambda body: Say("ANSWER: 20")) as server:
        assert first_arm(server, "-m", server.spec, "--base-url", server.address) == GIVEN


@pytest.fixture(scope="module")
def definitions(tmp_path_factory):
    async def listed(folder):
        async with McpToolset(command=command(TOOLS, folder), cwd=folder) as toolset:
            return [*map(definition, build_catalog(toolset.tools).tools)]

    return asyncio.run(listed(tmp_path_factory.mktemp("server")))


def sent(vendor, tools, name=None):
    _, server = served(
        vendor, [Say("OK")] * 2, lambda model: model.complete(Request([question()], tools)), name=name
    )
    return arrived(server.bodies[-1])


@pytest.mark.slow
@every_vendor
def test_every_vendor_is_sent_the_list_byte_for_byte(vendor, definitions):
    assert json.dumps(sent(vendor, definitions)) == GIVEN


@pytest.mark.parametrize(
    ("vendor", "name", "is_kept"),
    [
        ("openai-responses", None, True),
        ("anthropic", None, True),
        ("bedrock", None, True),
        ("google", None, True),
        ("openrouter", "anthropic/claude-opus-5.5", True),
        ("openrouter", None, False),
        ("groq", None, False),
        ("groq", "openai/gpt-oss-120b", False),
    ],
)
def test_references_are_inlined_only_for_a_model_that_would_lose_them(vendor, name, is_kept):
    [[_, _, schema]] = sent(vendor, [FIND_ORDERS], name)
    assert json.dumps(schema) == json.dumps(FIND_ORDERS.parameters) if is_kept else "$ref" not in str(schema)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("given", "read"),
    [
        ({"const": "a", "type": "string"}, {"enum": ["a"], "type": "string"}),
        ({"title": "Row", "type": "object", "properties": {}}, {"type": "object", "properties": {}}),
    ],
)
def test_gemini_is_sent_the_part_of_json_schema_that_it_reads(given, read):
    tool = ToolDefinition(
        name="a", description="A.", parameters={"type": "object", "properties": {"x": given}}
    )
    assert sent("google", [tool])[0][2]["properties"]["x"] == read
