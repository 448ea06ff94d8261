"""A command as a suite's `reset` or `state`."""

import asyncio
import json
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from codemode_tasks.errors import ToolError
from codemode_tasks.redaction import Redactor, keys_in_command
from codemode_tasks.tool import EpisodeTools, NothingToStart, hook_tool
from codemode_tasks.toolsets.limits import check_result_size
from codemode_tasks.toolsets.processes import last_lines


class CommandHook(NothingToStart):
    """A toolset of one tool, which only the host calls."""

    outside_state = True
    restarts = 0

    def __init__(self, name: str, command: Sequence[str], cwd: Path, *, prints_json: bool) -> None:
        self.tools = (hook_tool(name, ["task"]),)
        program, *arguments = command
        self._command = [sys.executable if program in ("python", "python3") else program, *arguments]
        self._cwd, self._prints_json = cwd, prints_json
        self._secrets = Redactor.of_keys(keys_in_command(command))

    def session(self, seed: str) -> AbstractAsyncContextManager[EpisodeTools]:
        return nullcontext(self)

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Any:
        # Files, since a pipe would stay open in a server that the command starts and leaves running.
        with TemporaryFile() as output, TemporaryFile() as errors:
            if status := await self._run(arguments.get("task", ""), output.fileno(), errors.fileno()):
                errors.seek(max(0, errors.seek(0, os.SEEK_END) - 65_536))
                said = last_lines(self._secrets.hide(errors.read().decode(errors="replace")))
                raise ToolError(f"exit status {status}{f' ({said})' if said else ''}")
            if not self._prints_json:
                return None
            check_result_size(output.seek(0, os.SEEK_END))
            output.seek(0)
            try:
                state = json.load(output, parse_constant=lambda _: None)
                json.dumps(state, allow_nan=False)
            except (ValueError, RecursionError) as error:
                raise ToolError(f"it must print one JSON value and nothing else ({error})") from None
            return state

    async def _run(self, task: str, output: int, errors: int) -> int:
        try:
            process = await asyncio.create_subprocess_exec(
                *self._command,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                cwd=self._cwd,
                env=os.environ | {"HARNESS_TASK": task},
                start_new_session=True,
            )
        except OSError as error:
            raise ToolError(
                f"{self._command[0]} can't be run in {self._cwd.absolute()}: {error.strerror}. "
                "Give the program and each argument as an item of the list."
            ) from None
        try:
            return await process.wait()
        except asyncio.CancelledError:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
            raise
