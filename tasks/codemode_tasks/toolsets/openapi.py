"""An OpenAPI spec's operations as a toolset. FastMCP reads the spec and builds the requests."""

import json
import logging
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import httpx2
from fastmcp.server.providers.openapi import OpenAPIProvider

from codemode_tasks.errors import ResultLost, ResultUnpassed, SuiteError, ToolError, choices
from codemode_tasks.loopback import direct_mounts
from codemode_tasks.redaction import Redactor, keys_in_url, shown_url
from codemode_tasks.tool import Origin, Tool
from codemode_tasks.toolsets.addresses import check_address
from codemode_tasks.toolsets.limits import START_SECONDS, check_result_size, check_tool_count, shortened
from codemode_tasks.toolsets.mcp_values import result_schema, schema_fault
from codemode_tasks.toolsets.openapi_spec import read_spec
from codemode_tasks.toolsets.processes import last_lines
from codemode_tasks.toolsets.restarting import Connection, Disconnected, RestartingToolset
from codemode_tasks.toolsets.statuses import turned_away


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
        async with httpx2.AsyncClient(
            base_url=self._url.partition("?")[0],
            event_hooks={"request": [self._sign]},
            mounts=direct_mounts(self._url),
            timeout=httpx2.Timeout(START_SECONDS, read=None),  # The gate limits a call.
            limits=httpx2.Limits(max_connections=None),
        ) as http:
            api = _Api(http, self._operations(http), self._name, self._secrets)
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
                self._spec, http, mcp_component_fn=lambda route, tool: found.append((route, tool))
            )
        except Exception as error:
            raise SuiteError(
                f"{self._path.name} isn't a valid OpenAPI 3 spec: {last_lines(str(error), 1)}. Mend it."
            ) from None
        if not found:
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
        self.tools = tuple(
            _describe(tool, route.method.upper(), source) for route, tool in operations.values()
        )

    async def call(self, name: str, arguments: dict[str, Any]) -> Any:
        if name not in self._operations:
            raise ToolError(f"There is no tool {name!r}. {choices(name, self._operations)}")
        route, tool = self._operations[name]
        for step in re.findall(r"\{(.+?)\}", route.path):
            # The request would go to the collection above. A name that the body shares has this ending.
            if arguments.get(f"{step}__path", arguments.get(step)) in ("", []):
                raise ToolError(f"`{step}` can't be empty.")
        try:
            result = await tool.run(arguments)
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
        value = _body(result, tool.output_schema)
        try:
            check_result_size(len(json.dumps(value, allow_nan=False, ensure_ascii=False).encode()))
        except ValueError:
            raise ResultUnpassed(
                "The call ran, but its result holds NaN, an infinity or broken text."
            ) from None
        return value

    async def ping(self) -> None:
        """Any answer will do, even a refusal."""
        try:
            await self._http.head("", timeout=START_SECONDS)
        except httpx2.TransportError as error:
            raise Disconnected(self._secrets.hide(str(error) or type(error).__name__)) from None

    def kill(self) -> None:
        """The API's process isn't ours."""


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
            getattr(block, "text", f"[{block.type} content, left out]") for block in result.content
        )
    marks = (
        (schema or {}).get("x-fastmcp-wrap-result"),
        (result.meta or {}).get("fastmcp", {}).get("wrap_result"),
    )
    return result.structured_content["result"] if any(marks) else result.structured_content
