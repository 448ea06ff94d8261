import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote_plus

import pytest

from codemode_tasks.errors import ResultLost, SuiteError, ToolError
from codemode_tasks.tools.openapi import OpenApiToolset
from tasks.tools.running import refusal, running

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
        is_json = "json" in self.headers.get("Content-Type", "json")
        body = json.loads(sent or "null") if is_json else sent.decode("latin-1")
        seen = {"request": f"{self.command} {self.path}", "body": body}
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


def test_a_slash_in_a_path_argument_is_encoded_and_leads_to_no_other_operation(url):
    lines = """
  /orders/{id}/lines:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    delete: {operationId: drop_lines, responses: {200: {description: Gone.}}}
"""
    with running(toolset(url, SPEC + lines)) as api:
        assert api.call("drop_order", id="team/app")["request"] == "DELETE /v1/orders/team%2Fapp"
        assert "dot segments" in api.error("drop_order", id="team/../admin")
        assert "can't be empty" in api.error("drop_order", id="/")
        for given in ("7/lines", "7%2Flines/"):
            assert "another operation" in api.error("drop_order", id=given)


def with_a_body(kind, schema, **media):
    body = {"content": {kind: {"schema": schema, **media}}}
    deep = {"name": "at", "in": "query", "style": "deepObject", "schema": {"type": "object"}}
    add = {"operationId": "add", "parameters": [deep], "requestBody": body, "responses": {}}
    return SPEC + f"  /charges: {json.dumps({'post': add})}"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("encoding", "value", "sent"),
    [
        ({"style": "deepObject", "explode": True}, {"order": "7"}, "field[order]=7"),
        ({"style": "deepObject"}, [{"on": True, "a": {"b": "é&"}}], "field[0][on]=true&field[0][a][b]=é&"),
        ({"style": "deepObject"}, "", "field="),
        ({"explode": False}, [1, 2], "field=1,2"),
        ({"style": "pipeDelimited"}, ["a", "b"], "field=a|b"),
        ({"style": "form"}, {"order": 7}, "order=7"),
    ],
)
def test_a_form_field_is_sent_in_its_style(url, encoding, value, sent):
    schema = {"type": "object", "properties": {"field": {}, "note": {"type": "string"}}}
    spec = with_a_body("application/x-www-form-urlencoded", schema, encoding={"field": encoding})
    with running(toolset(url, spec)) as api:
        (seen,) = api.call("add", field=value, note="[1]", at={"day": {"gte": 3}})
    assert unquote_plus(seen["body"]) == f"{sent}&note=[1]"
    assert unquote_plus(seen["request"]) == "POST /v1/charges?at[day][gte]=3"


@pytest.mark.parametrize("kind", ["multipart/form-data", "application/octet-stream"])
def test_a_file_is_given_as_base64_and_sent_as_bytes(url, kind):
    file = {"type": "string", "format": "binary"}
    schema = {"type": "object", "properties": {"body": file}} if "form" in kind else file
    with running(toolset(url, with_a_body(kind, schema))) as api:
        assert api.tools["add"].parameters["properties"]["body"]["contentEncoding"] == "base64"
        assert "\x89PNG" in api.call("add", body="iVBORw==")["body"]


@pytest.mark.slow
@pytest.mark.parametrize("version", ["3.2.0", "3.2", "3.1.9", "3.0"])
def test_any_release_of_version_3_loads(url, version):
    with running(toolset(url, SPEC.replace("3.0.3", version))) as api:
        assert api.call("get_order", id="7")["request"] == "GET /v1/orders/7"


def test_what_only_3_2_can_say_is_read_or_named(url):
    spec = (
        SPEC.replace("3.0.3", "3.2.0")
        + """
  /stock:
    get:
      operationId: stock
      responses: {200: {content: {application/json: {$ref: "#/components/mediaTypes/Rows"}}}}
    query: {operationId: search_stock}
  /raw:
    get: {operationId: raw, parameters: [{name: all, in: querystring}]}
components: {mediaTypes: {Rows: {schema: {type: array, items: {type: object}}}}}
"""
    )
    with running(toolset(url, spec)) as api:
        assert api.tools["stock"].returns["type"] == "array"
        assert "QUERY, which is new in OpenAPI 3.2.0" in api.tools["search_stock"].fault
        assert "`querystring`" in api.tools["raw"].fault
    assert "is OpenAPI 3.2.0" in refusal(toolset(url, spec.replace("in: path", "in: future")))
