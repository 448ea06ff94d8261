"""A Python file's functions as a toolset. They run in a child process: asyncio can't stop a hung one."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import docstring_parser

from codemode_tasks.errors import ResultUnpassed, SuiteError, ToolError
from codemode_tasks.tool import Origin, Tool
from codemode_tasks.tools.json_values import MAX_RESULT_BYTES, START_SECONDS
from codemode_tasks.tools.processes import Lifeline, last_lines, start_guarded
from codemode_tasks.tools.restarting import Connection, Disconnected, RestartingToolset

# The worker borrows two packages from the harness's environment, and then hides them from the user's code.
# Ours isn't imported whole, since its __init__ may need more. This must parse on any version of Python.
_BOOT = """\
import sys
if sys.version_info < (3, 10):
    sys.exit("it is Python %d.%d, and tools need 3.10 or later" % sys.version_info[:2])
sys.path[:] = [entry for entry in sys.path if entry]
import importlib.util, types
sys.modules["codemode_tasks"] = package = types.ModuleType("codemode_tasks")
package.__path__ = [sys.argv[1]]
spec = importlib.util.spec_from_file_location("docstring_parser", sys.argv[2])
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
from codemode_tasks.tools.python.worker import main
for name in list(sys.modules):
    if name == "codemode_tasks" or name.partition(".")[0] == spec.name:
        del sys.modules[name]
main(sys.argv[3])
"""
_SECONDS_FOR_EXIT_HANDLERS = 2
_ENDED = "The tool's process ended during the call."


@dataclass(frozen=True)
class PythonFile:
    path: Path
    name: str
    context: str | None = None
    """The file's variable that a framework's tools get as their context."""


@dataclass(frozen=True)
class PythonHook:
    path: Path
    name: str
    function: str


class PythonToolset(RestartingToolset):
    """The tools of files and hooks that share one process, and so whatever they hold in memory."""

    def __init__(
        self,
        *files: Path | PythonFile,
        hooks: Sequence[PythonHook] = (),
        interpreter: str | None = None,
        overlaps: bool = False,
        start_seconds: float = START_SECONDS,
    ) -> None:
        self.overlaps = overlaps
        named = [PythonFile(file, file.stem) if isinstance(file, Path) else file for file in files]
        self._files = [replace(file, path=file.path.absolute()) for file in named]
        self._hooks = [replace(hook, path=hook.path.absolute()) for hook in hooks]
        self._paths = [*(file.path for file in self._files), *(hook.path for hook in self._hooks)]
        self._label = " or ".join(dict.fromkeys(map(str, self._paths)))
        self._interpreter, self._start_seconds = interpreter, start_seconds

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[Connection]:
        for path in self._paths:
            if not path.is_file():
                raise SuiteError(f"{path} is not a file. Give its path relative to the suite file.")
        files, hooks = list(map(asdict, self._files)), list(map(asdict, self._hooks))
        setup = {"files": files, "hooks": hooks, "overlaps": self.overlaps}
        borrowed = [str(Path(__file__).parents[2]), docstring_parser.__file__]
        python = self._interpreter or sys.executable
        command = [python, "-c", _BOOT, *borrowed, json.dumps(setup, default=str)]
        process, lifeline = await start_guarded(command, limit=2 * MAX_RESULT_BYTES)
        try:
            worker = _Worker(process, lifeline)
            try:
                worker.tools = await self._read_tools(worker, lifeline)
                worker.listen()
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
                f"{self._label} was still being imported after {self._start_seconds:g} s. "
                'Move what runs at its top level into the tools, or under `if __name__ == "__main__":`.'
            ) from None
        except Disconnected:
            raise SuiteError(
                f"{self._label} ended its process while it was imported ({last_lines(lifeline.text())}). "
                f"Run it with {self._interpreter or 'python'} to see why."
            ) from None
        if "error" in hello:
            raise SuiteError(hello["error"])
        return tuple(Tool(**fields | {"origin": Origin(**fields["origin"])}) for fields in hello["tools"])


class _Worker:
    """The harness's end of `worker.py`: a line of JSON each way. A reply has its request's id."""

    def __init__(self, process: asyncio.subprocess.Process, lifeline: Lifeline) -> None:
        assert process.stdin and process.stdout
        self._process, self._requests, self._replies = process, process.stdin, process.stdout
        self._lifeline = lifeline
        self._ids = count()
        self._waiting: dict[int, asyncio.Future[dict[str, Any] | None]] = {}
        self._listening: asyncio.Task[None] | None = None
        self.tools: tuple[Tool, ...] = ()

    @property
    def ended(self) -> bool:
        return self._process.returncode is not None or bool(self._listening and self._listening.done())

    def listen(self) -> None:
        self._listening = asyncio.create_task(self._hand_out_replies())

    async def call(self, name: str, arguments: dict[str, Any]) -> Any:
        reply = await self._ask(name=name, arguments=arguments)
        if "unfit" in reply:
            raise SuiteError(reply["unfit"])
        if "error" in reply:
            raise (ResultUnpassed if reply.get("ran") else ToolError)(reply["error"])
        return reply["result"]

    async def ping(self) -> None:
        await self._ask()

    async def read(self) -> dict[str, Any]:
        try:
            message: dict[str, Any] = json.loads(await self._replies.readline())
        except ValueError:
            raise Disconnected(_ENDED) from None
        return message

    async def finish(self) -> None:
        self._requests.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_FOR_EXIT_HANDLERS):
                await (asyncio.wait([self._listening]) if self._listening else self._replies.read())
                await self._process.wait()

    def kill(self) -> None:
        self._lifeline.cut()

    async def _ask(self, **request: Any) -> dict[str, Any]:
        if self.ended:
            raise Disconnected(_ENDED)
        self._waiting[number := next(self._ids)] = asyncio.get_running_loop().create_future()
        try:
            self._requests.write(json.dumps({"id": number, **request}).encode() + b"\n")
            if (reply := await self._waiting[number]) is None:
                raise Disconnected(_ENDED)
            return reply
        finally:
            del self._waiting[number]

    async def _hand_out_replies(self) -> None:
        try:
            with suppress(Disconnected):
                while True:
                    reply = await self.read()
                    if (waiting := self._waiting.get(reply["id"])) and not waiting.done():
                        waiting.set_result(reply)
        finally:
            for waiting in self._waiting.values():
                if not waiting.done():
                    waiting.set_result(None)
