"""A Python file's functions as a toolset. They run in a child process: asyncio can't stop a hung one."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from codemode_tasks.errors import ResultLost, SuiteError, ToolError
from codemode_tasks.tool import Tool
from codemode_tasks.toolsets.limits import MAX_RESULT_BYTES, START_SECONDS
from codemode_tasks.toolsets.processes import Lifeline, guarded, last_lines
from codemode_tasks.toolsets.restarting import Connection, Disconnected, RestartingToolset

# The package's __init__ would import the suite loader and its libraries, slowly and before the user's file.
_BOOT = """\
import sys, types
sys.modules["codemode_tasks"] = package = types.ModuleType("codemode_tasks")
package.__path__ = [sys.argv[1]]
from codemode_tasks.toolsets.python_worker import main
del sys.modules["codemode_tasks"]
main(sys.argv[2])
"""
_SECONDS_FOR_EXIT_HANDLERS = 2


class PythonToolset(RestartingToolset):
    def __init__(self, path: Path, *, start_seconds: float = START_SECONDS) -> None:
        self._path = path.absolute()
        self._start_seconds = start_seconds

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[Connection]:
        if not self._path.is_file():
            raise SuiteError(f"{self._path} is not a file. Give the tools' path relative to the suite file.")
        lifeline = Lifeline()
        try:
            # -P keeps the current folder off the import path.
            command = [sys.executable, "-P", "-c", _BOOT, str(Path(__file__).parents[1]), str(self._path)]
            process = await asyncio.create_subprocess_exec(
                *guarded(command),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=lifeline.stderr,
                start_new_session=True,
                limit=2 * MAX_RESULT_BYTES,
            )
            lifeline.stderr.close()
            worker = _Worker(process, lifeline)
            try:
                worker.tools = await self._read_tools(worker, lifeline)
                yield worker
                await worker.finish()
            finally:
                worker.kill()
                await worker.finish()
        finally:
            lifeline.cut()

    async def _read_tools(self, worker: "_Worker", lifeline: Lifeline) -> tuple[Tool, ...]:
        try:
            async with asyncio.timeout(self._start_seconds):
                hello = await worker.read()
        except TimeoutError:
            raise SuiteError(
                f"{self._path} was still being imported after {self._start_seconds:g} s. "
                'Move what runs at its top level into the tools, or under `if __name__ == "__main__":`.'
            ) from None
        except Disconnected:
            raise SuiteError(
                f"{self._path} ended its process while it was imported ({last_lines(lifeline.text())}). "
                "Run it with python to see why."
            ) from None
        if "error" in hello:
            raise SuiteError(hello["error"])
        return tuple(Tool(**fields) for fields in hello["tools"])


class _Worker:
    """The harness's end of `python_worker`: a line of JSON each way."""

    def __init__(self, process: asyncio.subprocess.Process, lifeline: Lifeline) -> None:
        assert process.stdin and process.stdout
        self._process, self._requests, self._replies = process, process.stdin, process.stdout
        self._lifeline = lifeline
        self.tools: tuple[Tool, ...] = ()

    @property
    def ended(self) -> bool:
        return self._process.returncode is not None

    async def call(self, name: str, arguments: dict[str, Any]) -> Any:
        self._requests.write(json.dumps({"name": name, "arguments": arguments}).encode() + b"\n")
        reply = await self.read()
        if "error" in reply:
            raise (ResultLost if reply.get("ran") else ToolError)(reply["error"])
        return reply["result"]

    async def read(self) -> dict[str, Any]:
        try:
            message: dict[str, Any] = json.loads(await self._replies.readline())
        except ValueError:
            raise Disconnected("The tool's process ended during the call.") from None
        return message

    async def finish(self) -> None:
        self._requests.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_FOR_EXIT_HANDLERS):
                await self._replies.read()
                await self._process.wait()

    def kill(self) -> None:
        self._lifeline.cut()
