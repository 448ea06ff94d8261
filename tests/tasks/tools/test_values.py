"""Blanks, bytes and images, which JSON lacks."""

import asyncio
import json
import math
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pytest
from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

from codemode_harness.runtime.schema import definition, stubs
from codemode_tasks.errors import ToolError
from codemode_tasks.tools.python import calls
from codemode_tasks.tools.python.plain_functions import PlainFunction
from codemode_tasks.tools.python.typed_functions import TypedFunction
from tasks.tools.running import running
from tasks.tools.test_statuses import called, gate_of

DATA, BASE64 = b"\x89PNG\xfb\xff", "iVBOR/v/"
IMAGE = {"type": "image", "data": BASE64, "mimeType": "image/png"}
# As in pandas, where NaT is a datetime.
NAT, NA = type("NaTType", (datetime,), {})(1, 1, 1), type("NAType", (), {})()


@dataclass
class File:
    content: bytes


class Scan(BaseModel):
    model_config = ConfigDict(strict=True)
    day: date | None
    page: bytes = Field(alias="firstPage", max_length=6)
    seal: Base64Bytes | None = None


@pytest.fixture(params=[TypedFunction, PlainFunction])
def reader(request, monkeypatch):
    monkeypatch.setattr(calls, "READER", request.param)
    return request.param


def passed(result):
    return json.loads(calls.encoded(result))


def test_each_kind_of_blank_is_null(reader):
    blanks = [math.nan, -math.inf, np.float32("nan"), Decimal("NaN"), NAT, NA]
    rows = [{"id": 1, "cells": blanks}, File(NAT), np.array(blanks), (blank for blank in blanks), "NaN"]
    nulls = [None] * len(blanks)
    assert passed(rows) == [{"id": 1, "cells": nulls}, {"content": None}, nulls, nulls, "NaN"]


def test_bytes_are_base64_both_ways_and_each_mode_is_told(reader):
    def store(data: bytes, files: list[File], name: str, end: bytes | None = b"\xff") -> bytes: ...

    function = reader(store)
    _, given = function.bind({"data": BASE64, "files": [{"content": "aGk="}], "name": "aGk="})
    assert given == {"data": DATA, "files": [File(b"hi")], "name": "aGk=", "end": b"\xff"}
    assert passed([DATA, File(b"hi"), bytearray(b"hi")]) == [BASE64, {"content": "aGk="}, "aGk="]
    shown = definition(function.tool).parameters["properties"]
    assert (shown["data"]["contentEncoding"], shown["end"]["default"]) == ("base64", "/w==")
    assert stubs([function.tool]).count("base64") == 4
    with pytest.raises(ToolError, match="data: must be bytes in base64"):
        function.bind({"data": "hello", "files": [], "name": ""})


def test_a_models_bytes_are_decoded_and_encoded_once():
    def store(scan: Scan) -> Scan: ...

    sent = {"day": "2024-01-05", "firstPage": BASE64, "seal": "aGk="}
    scan = TypedFunction(store).bind({"scan": sent})[1]["scan"]
    assert (scan.day, scan.page, scan.seal) == (date(2024, 1, 5), DATA, b"hi")
    assert passed([scan, scan.model_copy(update={"day": NAT})]) == [sent, sent | {"day": None}]


@pytest.mark.parametrize("kind", ["openapi", "mcp"])
def test_nan_in_a_servers_text_is_null(remote, kind):
    remote.body = [{"price": math.nan}, {"price": math.inf}]
    remote.result = {"content": [{"type": "text", "text": json.dumps(remote.body)}]}
    with running(remote.toolset(kind)) as tools:
        assert tools.call("total") == [{"price": None}] * 2


def test_a_blank_fits_an_output_schema_that_says_number(remote):
    row = {"type": "object", "properties": {"price": {"type": "number"}, "name": {"type": "string"}}}
    rows = {"anyOf": [{"type": "array", "items": row}, {"type": "null"}]}
    remote.tools[0]["outputSchema"] = {"type": "object", "properties": {"rows": rows}}
    with running(remote.toolset("mcp")) as tools:
        remote.result = {"content": [], "structuredContent": {"rows": [{"price": None}, {"price": math.nan}]}}
        assert tools.call("total") == {"rows": [{"price": None}] * 2}
        remote.result = {"content": [], "structuredContent": {"rows": [{"price": None, "name": None}]}}
        assert "doesn't fit" in tools.error("total")


@pytest.mark.parametrize(
    ("block", "words", "is_unpassed"),
    [
        (IMAGE, "[image content, left out: image/png]", True),
        (
            {"type": "resource", "resource": {"uri": "file:///a.pdf", "blob": BASE64}},
            "left out: file:///a",
            True,
        ),
        ({"type": "resource", "resource": {"uri": "file:///a.txt", "text": "x" * 9000}}, "left out", True),
        ({"type": "resource", "resource": {"uri": "file:///a.txt", "text": "Overdue."}}, "Overdue.", False),
        ({"type": "resource_link", "uri": "file:///a.txt", "name": "a"}, "file:///a.txt", False),
    ],
)
def test_content_beside_a_structured_result_is_not_dropped(remote, block, words, is_unpassed):
    remote.result = {"content": [block], "structuredContent": {"total": 20}}
    (result,) = called(remote.toolset("mcp"), "total")
    assert (result.value, result.unpassed) == ([{"total": 20}], is_unpassed) and words in result.note


def test_a_result_that_is_too_large_is_logged_as_not_passed_on(remote, monkeypatch):
    monkeypatch.setattr("codemode_tasks.tools.json_values.MAX_RESULT_BYTES", 2)

    async def episode():
        async with gate_of(remote.toolset("mcp")) as gate:
            await gate.call("total", {})
            return gate.calls[0]

    assert asyncio.run(episode()).unpassed
