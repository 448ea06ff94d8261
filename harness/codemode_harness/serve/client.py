"""One client of the server: its variables, its gate, and the questions that its user is asked."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from mcp import MCPError, types
from mcp.server import ServerRequestContext
from pydantic import TypeAdapter

from codemode_harness import prompts
from codemode_harness.calling.code_api import CodeApi
from codemode_harness.calling.long_session import LongSession, Reviver, long_session
from codemode_harness.calling.native import as_call, bound
from codemode_harness.calling.session_log import SessionLog, new_session_name, record, witness_for
from codemode_harness.errors import RunError
from codemode_harness.gate.attachments import Attachments
from codemode_harness.gate.catalog import FIND_TOOLS, RUN_PYTHON
from codemode_harness.gate.gate import Rules
from codemode_harness.gate.shown_arguments import LOGGED_ARGUMENT_BYTES, for_an_approver
from codemode_harness.listeners.mcp import said
from codemode_sandbox import SandboxError
from codemode_tasks.errors import SuiteError
from codemode_tasks.tool import Toolset

SECONDS_TO_APPROVE = 600
_BLOCKS = TypeAdapter(list[types.ContentBlock])
_APPROVAL = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Run it"}},
    "required": ["approve"],
}
_caller: ContextVar[ServerRequestContext[Any]] = ContextVar("caller")
"""The request whose code is running, through which its user can be asked."""


@dataclass(frozen=True)
class Shared:
    """What all clients have in common."""

    api: CodeApi
    rules: Rules
    toolset: Toolset
    log: SessionLog
    reviver: Reviver
    has_search: bool

    @asynccontextmanager
    async def client(self) -> AsyncIterator["Client"]:
        name, attachments = new_session_name(), Attachments()
        rules = replace(self.rules, witness=witness_for(name, self.log.append), approve=_ask_the_user)
        async with (
            self.toolset.session(name) as tools,
            long_session(self.api, rules, tools, self.reviver, attachments) as session,
        ):
            yield Client(self, name, session, attachments)


@dataclass(frozen=True)
class Client:
    shared: Shared
    name: str
    session: LongSession
    attachments: Attachments

    async def call(
        self, name: str, arguments: Mapping[str, Any], request: ServerRequestContext[Any]
    ) -> types.CallToolResult:
        if name == FIND_TOOLS and self.shared.has_search:
            found = self.shared.api.find_stubs(as_call(FIND_TOOLS, arguments), [])
            return said(found.content, is_error=found.is_error)
        try:
            sent = bound(self.session.redactor.hide(str(arguments.get("code"))), LOGGED_ARGUMENT_BYTES)[0]
            if name != RUN_PYTHON:
                self.shared.log.append(record("refused", session=self.name, tool=name[:200]))
                how = self.shared.api.phrasing.code_in_tool
                return _failed(prompts.NOT_A_CODE_CALL.format(name=name[:200], how=how))
            self.shared.log.append(record("block", session=self.name, code=sent))
            _caller.set(request)
            result = await self.session.run(arguments)
        except (RunError, SuiteError, SandboxError) as error:
            return _failed("\n".join([self.session.redactor.clean_error(str(error)), *self.session.news()]))
        # The next block clears these, so nothing may be awaited before they are read.
        blocks, left_out = self.attachments.blocks, self.attachments.left_out
        told = [
            result.content,
            prompts.ATTACHED * bool(blocks),
            prompts.NOT_ATTACHED.format(count=left_out) * bool(left_out),
        ]
        answer = said("\n".join(filter(None, told)), is_error=result.is_error)
        answer.content += _BLOCKS.validate_python(blocks)
        return answer


def _failed(problem: str) -> types.CallToolResult:
    return said(prompts.ERROR.format(text=problem), is_error=True)


async def _ask_the_user(tool: str, arguments: Mapping[str, Any]) -> bool | None:
    client = (request := _caller.get()).session
    if not (client.client_capabilities and client.client_capabilities.elicitation):
        return None
    try:
        async with asyncio.timeout(SECONDS_TO_APPROVE):
            answer = await client.elicit_form(
                prompts.ASK_THE_USER.format(tool=tool, arguments=for_an_approver(arguments)),
                _APPROVAL,
                related_request_id=request.request_id,
            )
    except (MCPError, TimeoutError, ValueError):
        return None
    return answer.action == "accept" and (answer.content or {}).get("approve") is True
