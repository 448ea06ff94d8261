"""An OpenAPI spec's operations as a toolset. FastMCP reads the spec and builds the requests."""

import logging
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import httpx2
from fastmcp.server.providers.openapi import OpenAPIProvider

from codemode_tasks.errors import ResultLost, SuiteError, ToolError, choices
from codemode_tasks.loopback import direct_mounts
from codemode_tasks.redaction import Redactor, keys_in_url, shown_url
from codemode_tasks.tool import Origin, Schema, Tool
from codemode_tasks.toolsets.addresses import check_address
from codemode_tasks.toolsets.json_values import BYTES_SCHEMA, as_result, from_base64
from codemode_tasks.toolsets.limits import START_SECONDS, check_tool_count, shortened
from codemode_tasks.toolsets.mcp_values import placeholder, result_schema, schema_fault, with_attachments
from codemode_tasks.toolsets.openapi_http import STYLES, ApiHttpClient, take_styles
from codemode_tasks.toolsets.openapi_spec import read_spec
from codemode_tasks.toolsets.processes import last_lines
from codemode_tasks.toolsets.restarting import Connection, Disconnected, RestartingToolset
from codemode_tasks.toolsets.statuses import turned_away

_STEP = re.compile(r"\{(.+?)\}")


class OpenApiToolset(RestartingToolset):
    def __init__(
        self, path: Path, url: str, name: str, headers: Mapping[str, str], *, overlaps: bool = False
    ) -> None:
        check_address(url, headers, "The API")
        self._path, self._url, self._name, self._headers = path, url, name, dict(headers)
        self._query = httpx2.URL(url).params
        self._spec, self.overlaps = read_spec(path, headers=headers, query=self._query), overlaps
        self._secrets = Redactor.of_keys([*headers.values(), *keys_in_url(url)])

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[Connection]:
        # The library logs tracebacks to the terminal. Each failure is reported here.
        logging.getLogger("fastmcp").setLevel(logging.CRITICAL)
        async with ApiHttpClient(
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
        """Last of all, so that no argument replaces what the suite gives."""
        request.headers.update(self._headers)
        if self._query:
            request.url = request.url.copy_merge_params(self._query)

    def _operations(self, http: httpx2.AsyncClient) -> dict[str, tuple[Any, Any]]:
        """By name: the route, and the library's tool."""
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
        self._styles = {name: take_styles(route) for name, (route, _) in operations.items()}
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
        STYLES.set(self._styles[name])  # Each call has a task of its own.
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
        """Many servers decode a path before they route it, so a slash could reach a withheld operation."""
        path, with_slashes = route.path, []
        for step in _STEP.findall(route.path):
            value = arguments.get(
                f"{step}__path", arguments.get(step)
            )  # As a name that the body shares ends.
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
        """Any answer will do, even a refusal."""
        try:
            await self._http.head("", timeout=START_SECONDS)
        except httpx2.TransportError as error:
            raise Disconnected(self._secrets.hide(str(error) or type(error).__name__)) from None

    def kill(self) -> None:
        """The API's process isn't ours."""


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
