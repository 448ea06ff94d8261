"""Start a suite's tools, its gate and its sandbox, and make an offer of them to MCP clients."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from codemode_harness.calling.code_api import CodeApi
from codemode_harness.calling.discovery import FINDER
from codemode_harness.calling.instructions import server_instructions
from codemode_harness.calling.long_session import Reviver
from codemode_harness.calling.session_log import FORMAT, SessionLog, record, users_log
from codemode_harness.gate.gate import Rules
from codemode_harness.gate.limits import SessionLimits
from codemode_harness.listeners.mcp import MOST_SESSIONS, Offer, listed
from codemode_harness.run.open_files import allow_open_files
from codemode_harness.run.preparation import check_runnable, prepare
from codemode_harness.run.settings import Settings
from codemode_harness.serve.client import Shared
from codemode_harness.words import counted
from codemode_tasks.checks import Checks
from codemode_tasks.toolsets.lasting import make_lasting


@dataclass(frozen=True)
class ServerOptions:
    """The flags that only `serve` has, by their names."""

    log: Path | None = None
    max_session_calls: int | None = None
    max_session_writes: int | None = None


@dataclass(frozen=True)
class Served:
    name: str
    offer: Offer
    notes: Sequence[str]
    """For whoever starts the server."""


@asynccontextmanager
async def open_server(settings: Settings, options: ServerOptions) -> AsyncIterator[Served]:
    # With no tasks, no plan, hook or check is run: a `reset` would wipe what real users are working on.
    suite = replace(settings.load_suite(need_tasks=False), tasks=(), checks=Checks())
    make_lasting(suite.toolset)
    settings = settings.model_copy(update={"modes": ("code",)})
    async with prepare(settings, suite, lambda *_: False, needs_templates=False, has_model=False) as prepared:
        check_runnable(prepared, settings)
        rules = prepared.rules
        caps = SessionLimits.above(
            rules.limits, rules.writes, options.max_session_calls, options.max_session_writes
        )
        rules = replace(rules, session=caps)
        tools = rules.catalog.tools
        api = CodeApi(tools, prepared.sandbox, settings.async_tools)
        run_python, *searches = api.offer(suite.facts)
        offered = [listed(run_python, tools), *(listed(search, [FINDER]) for search in searches)]
        allow_open_files(MOST_SESSIONS // 4, 0)  # A session needs a quarter of an episode's.
        # A client starts its servers in a folder of its own choosing.
        with SessionLog(options.log or users_log("serve")) as log:
            async with prepared.sandbox as sandbox:
                start = record(
                    "start",
                    format=FORMAT,
                    suite=suite.name,
                    suite_sha256=suite.digest,
                    sandbox=sandbox.name,
                    allowed=list(rules.catalog.allowed),
                    writes=rules.writes.model_dump(),
                    session_caps=caps.model_dump(),
                )
                log.append(start)
                shared = Shared(api, rules, suite.toolset, log, Reviver(sandbox), bool(searches))
                instructions = "\n\n".join(server_instructions(tools))
                offer = Offer(offered, shared.client, instructions, rules.writes.policy == "ask")
                about = f"{counted(len(tools), 'tool')} in the {sandbox.name} sandbox. The log is {log.path}."
                yield Served(suite.name, offer, [about, *_about_writes(rules), *prepared.warnings])


def _about_writes(rules: Rules) -> list[str]:
    if not (writing := [tool.name for tool in rules.catalog.tools if tool.writes]):
        return []
    effect = {
        "deny": "They are refused.",
        "dry-run": "They are only pretended, as a dry run. Pass --writes allow or ask to let them run.",
        "ask": "Each is put to the client's user, or refused if the client can't ask.",
        "allow": "They really run.",
    }[rules.writes.policy]
    return [f"These tools write: {', '.join(writing)}. {effect}"]
