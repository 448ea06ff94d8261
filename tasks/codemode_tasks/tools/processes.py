"""Starts and ends the child processes that run a user's code or commands."""

import asyncio
import json
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Literal

from codemode_tasks.errors import ToolError
from codemode_tasks.redaction import Redactor, keys_in_command
from codemode_tasks.tool import NothingToStart, hook_tool
from codemode_tasks.tools.json_values import check_result_size

Reach = Literal["group", "all"]
"""What a guard ends: its child's process group, or all that the child started."""
_KEPT_BYTES = 65_536


def guarded(command: Sequence[str], reach: Reach = "group") -> list[str]:
    """The command under `guard.py`. Start it with a `Lifeline` and in a new session, away from Ctrl-C."""
    guard = Path(__file__).with_name("guard.py")
    return [sys.executable, "-I", "-S", str(guard), str(os.getpid()), reach, *command]


class Lifeline:
    """A child's stderr, whose closing ends the child. Only the last output is kept, so it never fills."""

    def __init__(self) -> None:
        self._reading, writing = os.pipe()
        self.stderr = os.fdopen(writing, "w")
        """The child's end of the pipe. Give it to the child and then close it."""
        self._end = b""
        self._open = True
        os.set_blocking(self._reading, False)
        asyncio.get_running_loop().add_reader(self._reading, self._read)

    @property
    def ended(self) -> bool:
        self._read()
        return not self._open

    def text(self) -> str:
        self._read()
        return self._end.decode(errors="replace")

    def cut(self) -> None:
        """Close the pipe, which makes the guard kill the child and whatever the child started."""
        self._read()
        self._close()
        self.stderr.close()

    def _read(self) -> None:
        try:
            chunk = os.read(self._reading, _KEPT_BYTES) if self._open else b""
        except BlockingIOError:
            return
        self._end = (self._end + chunk)[-_KEPT_BYTES:]
        if not chunk:
            self._close()

    def _close(self) -> None:
        if self._open:
            self._open = False
            asyncio.get_running_loop().remove_reader(self._reading)
            os.close(self._reading)


async def start_guarded(
    command: Sequence[str], reach: Reach = "group", **options: Any
) -> tuple[asyncio.subprocess.Process, Lifeline]:
    """Start a guarded child with pipes for its input and output. Cutting its lifeline ends it."""
    lifeline = Lifeline()
    try:
        process = await asyncio.create_subprocess_exec(
            *guarded(command, reach),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=lifeline.stderr,
            start_new_session=True,
            **options,
        )
    except BaseException:
        lifeline.cut()
        raise
    lifeline.stderr.close()
    return process, lifeline


def last_lines(text: str, count: int = 4) -> str:
    lines = [line.strip()[:300] for line in text.splitlines() if line.strip(" \t^~")]
    return "".join(c if c.isprintable() else " " for c in " | ".join(lines[-count:]))


class CommandHook(NothingToStart):
    """A toolset of one tool, which only the host calls."""

    outside_state = True

    def __init__(self, name: str, command: Sequence[str], cwd: Path, *, prints_json: bool) -> None:
        self.tools = (hook_tool(name, ["task"]),)
        program, *arguments = command
        self._command = [sys.executable if program in ("python", "python3") else program, *arguments]
        self._cwd, self._prints_json = cwd, prints_json
        self._secrets = Redactor.of_keys(keys_in_command(command))

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Any:
        # Files, since a pipe would stay open in a server that the command starts and leaves running.
        with TemporaryFile() as output, TemporaryFile() as errors:
            if status := await self._run(arguments.get("task", ""), output.fileno(), errors.fileno()):
                errors.seek(max(0, errors.seek(0, os.SEEK_END) - _KEPT_BYTES))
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
