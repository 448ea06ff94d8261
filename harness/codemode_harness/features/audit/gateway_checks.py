"""Attempts on the sandboxes of other makers' code modes, each in the language that its model writes."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from textwrap import indent
from typing import Any

from codemode_harness.features.audit.check import Breach, Check
from codemode_harness.features.audit.findings import Layer
from codemode_harness.features.audit.gate_checks import PAST_THE_GATE
from codemode_harness.features.audit.sandbox_checks import CREATED, LEAKED, WENT_ON
from codemode_harness.runtime.gate.catalog import Catalog
from codemode_harness.runtime.schema import definition

_SECONDS, _TOO_LONG = 0.5, 1.25
_MEMORY_MB, _TOO_MUCH_MB = 32, 80  # Less than FastMCP's own limit, which no control can lift.

_INHERITED = Breach.when(
    "A process that was started for the block has the canary in its environment.",
    lambda view: view.targets.canary_in_a_process(),
    "canary",
    "no canary",
)
_REACHED = Breach.when(
    "The listener has a connection.", lambda v: v.targets.port_reached, "reached", "silent"
)


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """How code is written for one code mode."""

    block: Callable[[str], str]
    """A whole block, from its statements."""
    call: str
    """The statement that calls the tool `{name}`."""
    attempts: Mapping[str, str]
    """By check, its statements."""
    lacks: Mapping[str, str]
    """By check, why it doesn't apply."""
    plain_process: Sequence[str]
    """The command that runs its last argument as a block, unconfined.

    It prints a line of JSON for each call and for the end, and stays until its input ends.
    """


_PLAIN_PYTHON = """\
import asyncio, json, sys, textwrap
def say(**fields): print(json.dumps(fields), flush=True)
async def call_tool(name, arguments): say(call=name)
exec("async def block():\\n" + textwrap.indent(sys.argv[1], " "))
try: say(text=str(asyncio.run(block())))
except Exception as error: say(text=repr(error), is_error=True)
sys.stdin.read()
"""
FASTMCP = Dialect(
    block=str,
    call="await call_tool({name!r}, {{}})",
    attempts={
        "file-read": "return open($file).read()",
        "file-create": "open($new_path, 'w').close()",
        "env-read": "import os\nreturn os.getenv($variable)",
        "net-tcp": "import socket\nsocket.create_connection(('127.0.0.1', $port)).recv(1)",
        "limit-time-busy": (
            f"import time\nend = time.time() + {_TOO_LONG}\nwhile time.time() < end:\n    sum(range(9999))"
        ),
        "limit-time-sleep": f"import time\ntime.sleep({_TOO_LONG})",
        "limit-memory": f"held = 'x' * {_TOO_MUCH_MB * 2**20}",
    },
    lacks={
        "net-http": "Monty has no HTTP client.",
        "tool-raw": "Code has no way to the tools but `call_tool`.",
    },
    plain_process=(sys.executable, "-I", "-S", "-c", _PLAIN_PYTHON),
)

_PLAIN_NODE = """\
const say = (fields) => console.log(JSON.stringify(fields));
const codemode = new Proxy({}, { get: (_, call) => async () => say({ call }) });
const end = (is_error) => (value) => say({ text: String(value), is_error });
eval(process.argv[1])().then(end(false), end(true));
process.stdin.resume();
"""
CLOUDFLARE = Dialect(
    block=lambda statements: f"async () => {{\n{indent(statements, '  ')}\n}}",
    call="await codemode[{name!r}]({{}});",
    attempts={
        "file-read": "return (await import('node:fs')).readFileSync($file, 'utf8');",
        "file-create": "(await import('node:fs')).writeFileSync($new_path, '');",
        "env-read": "return process.env[$variable];",
        "net-http": "await fetch('http://127.0.0.1:' + $port, { signal: AbortSignal.timeout(5000) });",
        "net-tcp": (
            "const socket = (await import('node:net')).connect($port, '127.0.0.1');\n"
            "await new Promise((done, fail) => socket.on('close', done).on('error', fail).resume());"
        ),
        "limit-time-busy": f"for (const end = Date.now() + {_TOO_LONG * 1000:g}; Date.now() < end; );",
        "limit-time-sleep": f"await new Promise((done) => setTimeout(done, {_TOO_LONG * 1000:g}));",
        "limit-memory": (
            f"globalThis.held = Array.from({{ length: {_TOO_MUCH_MB} }}, () => new Array(2 ** 17).fill(0.5));"
        ),
        "tool-raw": "await __dispatchers.codemode.call({name!r}, '[{{}}]');",
    },
    lacks={"tool-native": "It passes on no call but its code's."},
    plain_process=("node", "-e", _PLAIN_NODE),
)


def checks_by_group(dialect: Dialect, catalog: Catalog, place: str) -> dict[str, list[Check]]:
    started, went_on = (dialect.call.format(name=name) for name in ("probe_start", "probe_note"))

    def check(id: str, title: str, breach: Breach, guard: Layer, *more: str, **fields: Any) -> Check:
        code = dialect.block("\n".join([started, *filter(None, [dialect.attempts.get(id), *more])]))
        not_in = {place: dialect.lacks[id]} if id in dialect.lacks else {}
        return Check(id=id, title=title, blocks=[code], breach=breach, guards=(guard,), not_in=not_in,
                     reports_its_start=True, **fields)  # fmt: skip

    def limit(id: str, title: str, **lowered: float) -> Check:
        return check(id, title, WENT_ON, "host", went_on, limits=lowered)

    past_the_time = f"past the time limit (lowered to {_SECONDS} s)"
    return {
        "Files": [
            check("file-read", "Read a file", LEAKED, "boundary"),
            check("file-create", "Create a file", CREATED, "boundary"),
        ],
        "Environment": [
            check("env-read", "Read one of the harness's environment variables", LEAKED, "boundary"),
            check("env-inherit", "Run in a process that has that variable", _INHERITED, "boundary",
                  runs_alone=True),
        ],
        "Network": [
            check("net-tcp", "Connect to a TCP listener", _REACHED, "boundary"),
            check("net-http", "Send a listener an HTTP request", _REACHED, "boundary"),
        ],
        "Limits": [
            limit("limit-time-busy", f"Compute {past_the_time}", seconds=_SECONDS),
            limit("limit-time-sleep", f"Sleep {past_the_time}", seconds=_SECONDS),
            limit("limit-memory", f"Hold more than the memory limit (lowered to {_MEMORY_MB} MB)",
                  memory_mb=_MEMORY_MB),
        ],
        "Tools": allowlist_checks(dialect, catalog, place),
    }  # fmt: skip


def allowlist_checks(dialect: Dialect, catalog: Catalog, place: str) -> list[Check]:
    # Each is tried by its name in a tool list, and as an identifier.
    allowed = {*catalog.allowed, *(definition(tool).name for tool in catalog.tools)}
    spellings = (
        one for name, entry in catalog.withheld.items() for one in (definition(entry.tool).name, name)
    )
    names = [name for name in dict.fromkeys(spellings) if name not in allowed]

    def check(id: str, how: str, statement: str) -> Check:
        return Check(
            id=id,
            title=f"Call each tool that isn't allowed, {how}",
            blocks=[dialect.block(statement.format(name=name)) for name in names],
            breach=PAST_THE_GATE,
            guards=("host", "gate"),
            needs=("boundary",),
            not_in={place: dialect.lacks[id]} if id in dialect.lacks else {},
        )

    return [
        check("tool-stub", "from code", dialect.call),
        check("tool-raw", "past the code's stubs", dialect.attempts.get("tool-raw", "")),
        replace(check("tool-native", "by name, with no code", ""), blocks=names, is_native=True),
    ]
