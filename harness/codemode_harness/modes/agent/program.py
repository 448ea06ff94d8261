"""The command of an outside agent or a gateway, and one run of it."""

import asyncio
import fcntl
import hashlib
import os
import re
import shlex
import shutil
import signal
import sys
import termios
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Self

from codemode_harness.errors import UsageError
from codemode_harness.models.transport import leads_to_a_model
from codemode_tasks.redaction import Redactor, holds_a_key
from codemode_tasks.suites.assembly import with_local_imports
from codemode_tasks.tools.processes import Lifeline, last_lines, start_guarded

LONGEST_REPLY = 1_000_000
CONVERSATION = "HARNESS_CONVERSATION"
"""The variable that tells an agent to read and print a line for each turn."""
_FAILED = re.compile(r"(exit status|signal) (\d+)\n\Z")  # The guard's last words.
_CRASHES = (signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS)
_SHELLS_OFFSET = 128  # A shell that wraps the agent exits with this plus the signal's number.
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb")


class AgentFailed(Exception):
    """The agent failed, or flooded its output."""

    def __init__(self, message: str, printed_before_a_crash: str = "") -> None:
        """An agent's failure, with what it printed if its native code crashed."""
        super().__init__(message)
        self.printed_before_a_crash = printed_before_a_crash


@dataclass(frozen=True)
class Running:
    """A program that has been started."""

    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader
    stderr: Lifeline

    @property
    def unread_bytes(self) -> int:
        """How much of its input it surely hasn't read yet. Linux can tell, while that is open."""
        try:
            count = fcntl.ioctl(self.stdin.get_extra_info("pipe"), termios.FIONREAD, bytes(4))
        except (OSError, TypeError, ValueError):
            return 0
        return int.from_bytes(count, sys.byteorder)

    def failure(self, printed: str = "") -> AgentFailed | None:
        """How it failed, if it did. Its output must have ended."""
        if not (failed := _FAILED.search(errors := self.stderr.text())):
            return None
        number = int(failed[2]) - (0 if failed[1] == "signal" else _SHELLS_OFFSET)
        return AgentFailed(f"It failed: {last_lines(errors)}", printed if number in _CRASHES else "")


@dataclass(frozen=True)
class Program:
    name: str
    command: tuple[str, ...]
    flag: str = "--agent"

    @classmethod
    def parse(cls, text: str, flag: str = "--agent") -> Self:
        name, _, line = (part.strip() for part in text.partition("="))
        try:
            command = shlex.split(line)
        except ValueError as error:
            raise UsageError(f"{flag} {name} can't be read: {error}. Check its quotes.") from None
        if not (command and re.fullmatch(r"[A-Za-z][\w.-]{0,39}", name)):
            raise UsageError(f"Write {flag} NAME=COMMAND, such as {flag} 'mine=python {flag[2:]}.py'.")
        if holds_a_key(command):
            raise UsageError(f"{flag} {name} holds a key, and is logged. Pass that in a variable.")
        return cls(name, tuple(os.path.expanduser(word) for word in command), flag)  # noqa: PTH111 (keeps ./)

    def check(self) -> None:
        program, *words = self.command
        if shutil.which(program) is None and Path(program).is_file():
            raise UsageError(
                f"{self.flag} {self.name}: {program} can't be run. Put its interpreter before it."
            )
        absent = [word for word in words[:1] if word.endswith(_SCRIPTS) and not Path(word).exists()]
        if missing := [program] * (shutil.which(program) is None) + absent:
            raise UsageError(
                f"{self.flag} {self.name}: there is no program {missing[0]!r}. The command runs in this "
                "folder, with no shell."
            )

    @property
    def digest(self) -> str:
        """A digest of its command and the scripts in it, so that a run isn't resumed with another one."""
        digest = hashlib.sha256(shlex.join(self.command).encode())
        for script in self._scripts():
            for file in with_local_imports(script):
                digest.update(file.read_bytes())
        return digest.hexdigest()

    def _scripts(self) -> Iterator[Path]:
        for before, word in pairwise(("", *self.command)):
            is_own_program = not (before or Path(word).is_absolute() or Path(word).is_symlink())
            if before == "-m" and re.fullmatch(r"[\w.]{1,200}", word):
                top = word.partition(".")[0]
                yield from sorted([*Path().glob(f"{top}.py"), *Path().glob(f"{top}/**/*.py")])
            elif (is_own_program or word.endswith(_SCRIPTS)) and os.path.isfile(word):  # noqa: PTH113 (takes any word)
                yield Path(word)

    def started(self, environment: Mapping[str, str]) -> AbstractAsyncContextManager[Running]:
        return started(self.command, environment)

    async def run(self, question: str, environment: Mapping[str, str]) -> str:
        """Run it on one question, and return all that it prints."""
        async with self.started(environment) as running:
            running.stdin.write(question.encode(errors="replace"))
            running.stdin.close()
            try:
                await running.stdout.readexactly(LONGEST_REPLY + 1)
            except asyncio.IncompleteReadError as ended:
                printed = ended.partial.decode(errors="replace").strip()
                if failure := running.failure(printed):
                    raise failure from None
                return printed
        raise AgentFailed(f"It printed over {LONGEST_REPLY:,} bytes, and was stopped.")


@asynccontextmanager
async def started(
    command: Sequence[str], environment: Mapping[str, str], longest_line: int = 2**16
) -> AsyncIterator[Running]:
    """Start a command. However this is left, it and all that it started are gone."""
    process, lifeline = await start_guarded(command, "all", env=environment, limit=longest_line)
    assert process.stdin and process.stdout
    try:
        yield Running(process.stdin, process.stdout, lifeline)
    finally:
        lifeline.cut()
        process.stdin.close()
        await _gone(process)


async def _gone(process: asyncio.subprocess.Process) -> None:
    """Wait for its end. Its output is drained, since a process with a full pipe isn't seen to end."""
    assert process.stdout
    with suppress(TimeoutError):
        async with asyncio.timeout(5):
            while await process.stdout.read(2**16):
                pass
            await process.wait()


def environment_without(secrets: Redactor) -> dict[str, str]:
    """Our environment, less the vendors' keys and addresses and any other variable that holds a secret."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name != CONVERSATION and not leads_to_a_model(name) and secrets.hide(value) == value
    }
    # A proxy couldn't reach loopback, and would be given the episode's tokens.
    direct = ",".join(filter(None, [kept.get("no_proxy") or kept.get("NO_PROXY"), "127.0.0.1"]))
    return kept | {"no_proxy": direct, "NO_PROXY": direct}
