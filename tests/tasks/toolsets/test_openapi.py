import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from codemode_tasks.errors import ResultLost, SuiteError, ToolError
from codemode_tasks.toolsets.openapi import OpenApiToolset
from tasks.toolsets.running import refusal, running

SPEC = """
openapi: 3.0.3
info: {title: Shop, version: 2024-01-01}
servers: [{url: "https://live.invalid"}]
paths:
  /orders:
    get:
      operationId: list_orders
      parameters: [{name: status, in: query, schema: {type: string}}]
      responses:
        200:
          description: The orders.
          content: {application/json: {schema: {type: array, items: {type: object}}}}
    post:
      operationId: add_order
      requestBody:
        content: {application/json: {schema: {type: object, properties: {amount: {type: integer}}}}}
      responses: {201: {description: Added.}}
  /orders/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    get: {operationId: get_order, responses: {200: {description: One order.}}}
    delete: {operationId: drop_order, responses: {200: {description: Gone.}}}
"""
KEY = "Bearer open-sesame-42"


class Echo(BaseHTTPRequestHandler):
    def answer(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        seen = {"request": f"{self.command} {self.path}", "body": json.loads(sent or "null")}
        is_refused = self.headers["Authorization"] != KEY or self.path.endswith("absent")
        body = f"No such order for {KEY}" if is_refused else [seen] if "?" in self.path else seen
        status = self.path.partition("/orders/status-")[2]
        self.send_response(int(status or (404 if is_refused else 200)))
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


def toolset(url, spec=SPEC):
    Path("api.yaml").write_text(spec)
    return OpenApiToolset(Path("api.yaml"), url, "shop", {"Authorization": KEY})


@pytest.fixture
def url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


@pytest.fixture
def api(url):
    with running(toolset(url)) as tools:
        yield tools


def test_anything_but_get_writes(api):
    writes = {name: tool.writes for name, tool in api.tools.items()}
    assert writes == {"list_orders": False, "get_order": False, "add_order": True, "drop_order": True}


def test_a_call_goes_to_the_suites_address_and_returns_the_bare_body(api):
    assert api.tools["list_orders"].returns["type"] == "array"
    assert api.call("list_orders", status="paid") == [{"request": "GET /v1/orders?status=paid", "body": None}]
    assert api.call("add_order", amount=4) == {"request": "POST /v1/orders", "body": {"amount": 4}}


def test_an_argument_stays_one_part_of_the_path(api):
    assert api.call("get_order", id="a b?c")["request"] == "GET /v1/orders/a%20b%3Fc"
    assert "dot segments" in api.error("get_order", id="../admin")
    assert "`id` can't be empty" in api.error("drop_order", id="")


def test_what_the_suite_supplies_goes_with_each_call_and_is_not_asked_of_the_model(url):
    supplied = "{name: authorization, in: header, required: true}, {name: key, in: query, required: true}"
    spec = SPEC.replace("[{name: status,", f"[{supplied}, {{name: status,")
    with running(toolset(f"{url}?key=k", spec)) as api:
        assert list(api.tools["list_orders"].parameters["properties"]) == ["status"]
        assert api.call("list_orders", status="paid")[0]["request"] == "GET /v1/orders?status=paid&key=k"
        assert api.call("get_order", id="7")[0]["request"] == "GET /v1/orders/7?key=k"


def test_words_stay_words(url):
    spec = SPEC.replace(
        "query, schema: {type: string", "query, schema: {enum: [NO, on, 010, 12:30, 1e3, true]"
    )
    with running(toolset(url, spec)) as api:
        status = api.tools["list_orders"].parameters["properties"]["status"]
    assert status["enum"] == ["NO", "on", "010", "12:30", 1000, True]


def test_an_error_reaches_the_model_without_the_key(api):
    said = api.error("get_order", id="absent")
    assert "404" in said and "No such order" in said and "sesame" not in said


def test_an_api_that_is_down_is_named():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        url = f"http://127.0.0.1:{server.server_port}"
    assert f"The API shop at {url} can't be reached" in refusal(toolset(url))


@pytest.mark.parametrize(
    ("spec", "words"), [('swagger: "2.0"', "Swagger 2"), ("openapi: [", "can't be read"), ("[]", "isn't an")]
)
def test_a_file_that_is_no_spec_is_refused(spec, words):
    with pytest.raises(SuiteError, match=words):
        toolset("http://127.0.0.1", spec)


@pytest.mark.parametrize(("status", "kind"), [(502, ResultLost), (504, ResultLost), (409, ToolError)])
def test_a_write_may_have_run_if_a_gateway_got_no_answer(api, status, kind):
    with pytest.raises(ToolError) as failure:
        api.call("drop_order", id=f"status-{status}")
    assert type(failure.value) is kind
