"""An OpenAPI spec's operations as a toolset. FastMCP reads the spec and builds the requests."""

import json
import logging
import math
import re
from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode

import httpx2
import yaml
from fastmcp.server.providers.openapi import OpenAPIProvider

from codemode_tasks.errors import ResultLost, SuiteError, ToolError, choices
from codemode_tasks.redaction import Redactor, keys_in_url, shown_url
from codemode_tasks.tool import Origin, Schema, Tool, unusable
from codemode_tasks.tools.json_values import (
    BYTES_SCHEMA,
    START_SECONDS,
    as_result,
    check_tool_count,
    from_base64,
    shortened,
)
from codemode_tasks.tools.mcp_values import placeholder, result_schema, schema_fault, with_attachments
from codemode_tasks.tools.processes import last_lines
from codemode_tasks.tools.remote import check_address, direct_mounts, turned_away
from codemode_tasks.tools.restarting import Connection, Disconnected, RestartingToolset
from codemode_tasks.user_files import read_text

MAX_SPEC_BYTES = 20_000_000
_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")

_FORM = "application/x-www-form-urlencoded"
_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|"}
_Pairs = list[tuple[str, str]]

_STEP = re.compile(r"\{(.+?)\}")


class OpenApiToolset(RestartingToolset):
    def __init__(
        self, path: Path, url: str, name: str, headers: Mapping[str, str], *, overlaps: bool = False
    ) -> None:
        check_address(url, headers, "The API")
        self._path, self._url, self._name, self._headers = path, url, name, dict(headers)
        self._query = httpx2.URL(url).params
        self._spec, self.overlaps = _read_spec(path, headers=headers, query=self._query), overlaps
        self._secrets = Redactor.of_keys([*headers.values(), *keys_in_url(url)])

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[Connection]:
        # The library logs tracebacks to the terminal. Each failure is reported here.
        logging.getLogger("fastmcp").setLevel(logging.CRITICAL)
        async with _HttpClient(
            base_url=self._url.partition("?")[0],
            event_hooks={"request": [self._sign]},
            mounts=direct_mounts(self._url),
            timeout=httpx2.Timeout(START_SECONDS, read=None),  # The gate limits a call.
            limits=httpx2.Limits(max_connections=None),
        ) as http:
            api = _Api(http, self._operations(http), self._name, self._secrets)
            api.tools += tuple(self._spec.unusable)
            try:
                await api.ping()
            except Disconnected as error:
                raise SuiteError(
                    f"The API {self._name} at {shown_url(self._url)} can't be reached: {error}. "
                    "Start it, or mend its `url`."
                ) from None
            yield api

    async def _sign(self, request: httpx2.Request) -> None:
        """Adds the suite's headers and query last of all, so that no argument replaces them."""
        request.headers.update(self._headers)
        if self._query:
            request.url = request.url.copy_merge_params(self._query)

    def _operations(self, http: httpx2.AsyncClient) -> dict[str, tuple[Any, Any]]:
        """Each operation's route and the library's tool for it, by name."""
        found: list[tuple[Any, Any]] = []
        try:
            OpenAPIProvider(
                self._spec.document,
                http,
                mcp_component_fn=lambda route, tool: found.append((route, tool)),
                allow_path_slashes=True,
            )
        except Exception as error:
            cause = last_lines(str(error), 1)
            if version := self._spec.later_version:
                raise SuiteError(
                    f"{self._path.name} is OpenAPI {version}, which is read as 3.1. "
                    f"Convert it to 3.1, or mend this: {cause}"
                ) from None
            raise SuiteError(f"{self._path.name} isn't a valid OpenAPI 3 spec: {cause}. Mend it.") from None
        if not found and not self._spec.unusable:
            raise SuiteError(
                f"{self._path.name} has no operations under `paths`. Check that it is the right file."
            )
        check_tool_count(len(found), self._path.name)
        return {tool.name: (route, tool) for route, tool in found}


class _Api:
    ended = False

    def __init__(
        self, http: httpx2.AsyncClient, operations: dict[str, tuple[Any, Any]], source: str, secrets: Redactor
    ) -> None:
        self._http, self._operations, self._secrets = http, operations, secrets
        self._label = f"The API {source}"
        self._styles = {name: _take_styles(route) for name, (route, _) in operations.items()}
        self._files = {
            name: _take_files(route, tool.parameters) for name, (route, tool) in operations.items()
        }
        self.tools = tuple(
            _describe(tool, route.method.upper(), source) for route, tool in operations.values()
        )

    async def call(self, name: str, arguments: dict[str, Any]) -> Any:
        if name not in self._operations:
            raise ToolError(f"There is no tool {name!r}. {choices(name, self._operations)}")
        route, tool = self._operations[name]
        self._check_path(route, arguments)
        uploads = {
            key: _upload(route, key, arguments[key]) for key in self._files[name] if arguments.get(key)
        }
        _STYLES.set(self._styles[name])  # Each call has a task of its own.
        try:
            result = await tool.run(arguments | uploads)
        except Exception as error:
            said = shortened(self._secrets.hide(str(error) or type(error).__name__))
            if isinstance(error, httpx2.TransportError) or isinstance(error.__cause__, httpx2.TransportError):
                raise Disconnected(f"The API went away during the call ({said}).") from None
            if not isinstance(error, httpx2.HTTPStatusError):
                raise ToolError(said) from None
            status = error.response.status_code
            # A gateway that got no answer doesn't know whether the API acted.
            failure = (ResultLost if status in (502, 504) else ToolError)(said)
            raise turned_away(self._label, status, error.response.headers) or failure from None
        value = as_result(_body(result, tool.output_schema))[0]
        blocks = result.content if result.structured_content is None else ()
        return with_attachments(value, [block for block in blocks if block.type != "text"])

    def _check_path(self, route: Any, arguments: Mapping[str, Any]) -> None:
        """Refuses a slash that leads to another operation, since many servers decode before they route."""
        path, with_slashes = route.path, []
        for step in _STEP.findall(route.path):
            # The library adds this ending to a name that the body shares.
            value = arguments.get(f"{step}__path", arguments.get(step))
            text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
            while (plainer := unquote(text).replace("\\", "/")) != text:
                text = plainer
            if not text.strip("/"):
                raise ToolError(f"`{step}` can't be empty.")
            path = path.replace(f"{{{step}}}", text)
            with_slashes += [step] * ("/" in text)
        for other, _ in self._operations.values() if with_slashes else ():
            if other is not route and other.method == route.method and _fits(path, other.path):
                raise ToolError(f"With its slash, `{with_slashes[0]}` would lead to another operation.")

    async def ping(self) -> None:
        """Returns once the API gives any answer, even a refusal."""
        try:
            await self._http.head("", timeout=START_SECONDS)
        except httpx2.TransportError as error:
            raise Disconnected(self._secrets.hide(str(error) or type(error).__name__)) from None

    def kill(self) -> None:
        """Does nothing, since the API's process isn't ours."""


def _fits(path: str, template: str) -> bool:
    steps, wanted = ([step for step in one.casefold().split("/") if step] for one in (path, template))
    return len(steps) == len(wanted) and all(
        fnmatchcase(step, _STEP.sub("*", pattern)) for step, pattern in zip(steps, wanted, strict=True)
    )


def _take_files(route: Any, parameters: Schema) -> list[str]:
    """Has the model give base64 for the arguments that a request carries as raw bytes, and names those."""
    kind, files = _body_kind(route), []
    is_raw = kind and not any(word in kind for word in ("json", "urlencoded", "xml", "text/"))
    for name, schema in parameters.get("properties", {}).items() if is_raw else ():
        if not isinstance(schema, dict) or "contentEncoding" in schema:
            continue
        if schema.get("format") == "binary" or schema.get("contentMediaType") == "application/octet-stream":
            parameters["properties"][name] = {k: v for k, v in schema.items() if k != "format"} | BYTES_SCHEMA
            files.append(name)
    return files


def _upload(route: Any, name: str, text: str) -> bytes | tuple[str, bytes]:
    try:
        data = from_base64(text)
    except ValueError as error:
        raise ToolError(f"Invalid arguments. {name}: {error}") from None
    # A part with no file name is no upload to most servers.
    return (name, data) if _body_kind(route).startswith("multipart/") else data


def _body_kind(route: Any) -> str:
    return next(iter(route.request_body.content_schema), "").lower() if route.request_body else ""


def _describe(tool: Any, method: str, source: str) -> Tool:
    fault = schema_fault(tool.name, tool.parameters, tool.output_schema)
    return Tool(
        name=tool.name,
        description=tool.description or "",
        parameters={"type": "object"} if fault else tool.parameters,
        returns=result_schema(tool.output_schema) if tool.output_schema and not fault else None,
        writes=method != "GET",
        origin=Origin(
            source=source, name=tool.name, kind="openapi", label=method, fault=fault, is_remote=True
        ),
    )


def _body(result: Any, schema: dict[str, Any] | None) -> Any:
    """The response's body, without the wrapping that MCP would need."""
    if result.structured_content is None:
        return "\n".join(
            block.text if block.type == "text" else placeholder(block) for block in result.content
        )
    marks = (
        (schema or {}).get("x-fastmcp-wrap-result"),
        (result.meta or {}).get("fastmcp", {}).get("wrap_result"),
    )
    return result.structured_content["result"] if any(marks) else result.structured_content


class _Loader(yaml.SafeLoader):
    """A loader of YAML 1.2, which OpenAPI is, and in which NO, on, 010 and 12:30 stay texts."""

    yaml_implicit_resolvers = {}  # noqa: RUF012


for _kind, _form in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9]\d*)",
    "float": r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_kind}", re.compile(f"({_form})$"), None)


@dataclass(frozen=True)
class _Spec:
    document: dict[str, Any]
    """The spec, in a version that the library reads."""
    later_version: str = ""
    """The file's own version, if that is later."""
    unusable: list[Tool] = field(default_factory=list)
    """The operations that need the later version."""


def _read_spec(path: Path, *, headers: Collection[str], query: Collection[str]) -> _Spec:
    """The spec without the parameters that the suite supplies, which are no business of the model's."""
    text = read_text(path, MAX_SPEC_BYTES)
    try:
        parsed = json.loads(text) if text.lstrip().startswith("{") else yaml.load(text, _Loader)
        # Statuses that were written as numbers become the texts that JSON would hold.
        spec = json.loads(json.dumps(parsed, default=str))
    except (ValueError, TypeError, RecursionError, yaml.YAMLError) as error:
        raise SuiteError(
            f"{path.name} can't be read: {' '.join(str(error).split())[:300]}. Mend it."
        ) from None
    version = re.match(r"3(?:\.(\d+)|$)[\d.]*", str(spec.get("openapi"))) if isinstance(spec, dict) else None
    if not version:
        raise SuiteError(f"{path.name} isn't an OpenAPI 3 spec. If it is Swagger 2, convert it first.")
    supplied = {("header", name.lower()) for name in headers} | {("query", name.lower()) for name in query}
    minor = int(version[1] or 0)
    spec["openapi"] = "3.1.0" if minor else "3.0.3"  # The library knows each release by its whole number.
    read = _Spec(spec, version[0] if minor > 1 else "")
    with suppress(AttributeError, TypeError):  # The library names the faults of a spec of another shape.
        _drop_parameters(spec, supplied)
        if read.later_version:
            read.unusable.extend(_lower_to_3_1(spec, read.later_version))
    return read


def _lower_to_3_1(spec: dict[str, Any], version: str) -> Iterator[Tool]:
    """Rewrites what 3.1 says in another way, and takes out the operations that it can't express."""
    components = spec.get("components", {})
    holders = [*components.get("requestBodies", {}).values(), *components.get("responses", {}).values()]
    shared = components.get("parameters", {})
    whole_queries = {name for name, one in shared.items() if one.get("in") == "querystring"}
    for place, path in spec.get("paths", {}).items():
        operations = {method: path.pop(method) for method in _METHODS if method in path}
        for method, operation in (operations | path.pop("additionalOperations", {})).items():
            takes_a_whole_query = any(
                one.get("in") == "querystring" or one.get("$ref", "").rpartition("/")[2] in whole_queries
                for one in (*path.get("parameters", ()), *operation.get("parameters", ()))
            )
            if method in operations and method != "query" and not takes_a_whole_query:
                path[method] = operation
                holders += [operation.get("requestBody", {}), *operation.get("responses", {}).values()]
                continue
            name = operation.get("operationId") or f"{method.upper()} {place}"
            needs = "a `querystring` parameter" if takes_a_whole_query else f"the method {method.upper()}"
            fault = f"{name} has {needs}, which is new in OpenAPI {version} and isn't supported."
            yield replace(unusable(name, fault), writes=method != "get")
        path["parameters"] = [one for one in path.get("parameters", ()) if one.get("in") != "querystring"]
    for name in whole_queries:
        del shared[name]
    for holder in filter(lambda one: one and isinstance(one, dict) and "$ref" not in one, holders):
        holder.setdefault("description", holder.get("summary", ""))
        for kind, media in holder.get("content", {}).items():
            if "$ref" in media:
                target = media["$ref"].rpartition("/")[2]
                holder["content"][kind] = components.get("mediaTypes", {}).get(target)


def _drop_parameters(spec: dict[str, Any], supplied: Collection[tuple[str, str]]) -> None:
    shared = spec.get("components", {}).get("parameters", {})

    def is_supplied(parameter: dict[str, Any]) -> bool:
        parameter = shared.get(parameter.get("$ref", "").rpartition("/")[2], parameter)
        return (parameter.get("in"), str(parameter.get("name")).lower()) in supplied

    for path in spec.get("paths", {}).values():
        for holder in (path, *path.values()):
            if isinstance(holder, dict) and "parameters" in holder:
                holder["parameters"] = [one for one in holder["parameters"] if not is_supplied(one)]


@dataclass(frozen=True)
class _Style:
    name: str
    explodes: bool

    def pairs(self, key: str, value: Any) -> Iterator[tuple[str, str]]:
        if not isinstance(value, dict | list):
            yield key, _text(value)
        elif self.name == "deepObject":
            # OpenAPI defines one level. Deeper ones and lists are written as Stripe's API reads them.
            for inner, item in value.items() if isinstance(value, dict) else enumerate(value):
                yield from self.pairs(f"{key}[{inner}]", item)
        elif self.explodes:
            items = value.items() if isinstance(value, dict) else ((key, item) for item in value)
            yield from ((name, _text(item)) for name, item in items)
        elif value:
            parts = [part for pair in value.items() for part in pair] if isinstance(value, dict) else value
            yield key, _DELIMITERS.get(self.name, ",").join(map(_text, parts))


@dataclass(frozen=True)
class _Styles:
    """The styles of one operation's fields, by name."""

    query: dict[str, _Style] = field(default_factory=dict)
    form: dict[str, _Style] = field(default_factory=dict)


_STYLES: ContextVar[_Styles] = ContextVar("styles")
"""The styles of the operation that is being called."""


def _take_styles(route: Any) -> _Styles:
    """Has the library write these fields as JSON, from which `_HttpClient` gives them their style."""
    styles, body = _Styles(), route.request_body
    for parameter in route.parameters:
        if parameter.location == "query" and parameter.style == "deepObject":
            parameter.content_type = "application/json"
            styles.query[parameter.name] = _Style("deepObject", True)
    # The library sends the first kind of body that an operation takes.
    kind = next(iter(body.content_schema), "") if body else ""
    for name, encoding in body.encoding.get(kind, {}).items() if kind.lower().startswith(_FORM) else ():
        if encoding.keys() & {"style", "explode"}:
            style = encoding.get("style", "form")
            styles.form[name] = _Style(style, encoding.get("explode", style == "form"))
            encoding["contentType"] = "application/json"
    return styles


class _HttpClient(httpx2.AsyncClient):
    def build_request(self, method: str, url: httpx2.URL | str, **parts: Any) -> httpx2.Request:
        styles = _STYLES.get(_Styles())
        if styles.query and parts.get("params"):
            parts["params"] = _styled(parts["params"], styles.query)
        if styles.form and parts.get("content"):
            fields = parse_qsl(parts["content"].decode(), keep_blank_values=True)
            parts["content"] = urlencode(_styled(fields, styles.form)).encode()
            parts["headers"] = [pair for pair in parts["headers"] if pair[0].lower() != b"content-length"]
        return super().build_request(method, url, **parts)

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        response = await super().send(request, **options)
        # The library would refuse the whole result for one NaN.
        vars(response)["json"] = partial(response.json, parse_constant=_finite, parse_float=_finite)
        return response


def _styled(fields: _Pairs, styles: Mapping[str, _Style]) -> _Pairs:
    pairs: _Pairs = []
    for key, text in fields:
        pairs += styles[key].pairs(key, json.loads(text)) if key in styles else [(key, text)]
    return pairs


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def _finite(text: str) -> float | None:
    return number if math.isfinite(number := float(text)) else None
