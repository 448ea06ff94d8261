"""An outside agent's command, and one run of it."""

import asyncio
import hashlib
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from codemode_harness.errors import UsageError
from codemode_tasks.local_imports import with_local_imports
from codemode_tasks.redaction import SHORTEST_SECRET, Redactor, keys_in_word
from codemode_tasks.toolsets.processes import Lifeline, guarded, last_lines

LONGEST_OUTPUT = 1_000_000
_OF_A_VENDOR = re.compile(
    "(OPENAI|ANTHROPIC|GOOGLE|GEMINI|AZURE|AWS|OPENROUTER|DEEPSEEK|MISTRAL|GROQ|OLLAMA)_", re.IGNORECASE
)
_FAILED = re.compile(r"(exit status|signal) \d+\n\Z")  # The guard's last words.
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb")


class AgentFailed(Exception):
    """It crashed, or flooded its output."""


@dataclass(frozen=True)
class Program:
    name: str
    command: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        name, _, line = (part.strip() for part in text.partition("="))
        try:
            command = shlex.split(line)
        except ValueError as error:
            raise UsageError(f"--agent {name} can't be read: {error}. Check its quotes.") from None
        if not (command and re.fullmatch(r"[A-Za-z][\w.-]{0,39}", name)):
            raise UsageError("Write --agent NAME=COMMAND, such as --agent 'mine=python agent.py'.")
        if any(map(keys_in_word, command)):
            raise UsageError(f"--agent {name} holds a key, and is logged. Pass that in a variable.")
        return cls(name, tuple(os.path.expanduser(word) for word in command))  # noqa: PTH111 (keeps ./)

    def check(self) -> None:
        if shutil.which(self.command[0]) is None:
            raise UsageError(
                f"--agent {self.name}: there is no program {self.command[0]!r}. The command runs in this "
                "folder, with no shell."
            )

    @property
    def digest(self) -> str:
        """Of the scripts that its command names, so that a run isn't resumed with another agent."""
        digest = hashlib.sha256(shlex.join(self.command).encode())
        for word in self.command:
            if word.endswith(_SCRIPTS) and os.path.isfile(word):  # noqa: PTH113 (takes an over-long word)
                for file in with_local_imports(Path(word)):
                    digest.update(file.read_bytes())
        return digest.hexdigest()

    async def run(self, question: str, environment: Mapping[str, str]) -> str:
        """Return what it prints. However this ends, it and all that it started are gone."""
        lifeline = Lifeline()
        try:
            process = await asyncio.create_subprocess_exec(
                *guarded(self.command),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=lifeline.stderr,
                env=environment,
                start_new_session=True,
            )
            lifeline.stderr.close()
            assert process.stdin and process.stdout
            try:
                process.stdin.write(question.encode(errors="replace"))
                process.stdin.close()
                await process.stdout.readexactly(LONGEST_OUTPUT + 1)
            except asyncio.IncompleteReadError as ended:
                if _FAILED.search(errors := lifeline.text()):
                    raise AgentFailed(f"It failed: {last_lines(errors)}") from None
                return ended.partial.decode(errors="replace").strip()
            finally:
                lifeline.cut()
                await _gone(process)
            raise AgentFailed(f"It printed over {LONGEST_OUTPUT:,} bytes, and was stopped.")
        finally:
            lifeline.cut()


async def _gone(process: asyncio.subprocess.Process) -> None:
    """Its output is drained, since a process with a full pipe isn't seen to end."""
    assert process.stdout
    with suppress(TimeoutError):
        async with asyncio.timeout(5):
            while await process.stdout.read(2**16):
                pass
            await process.wait()


def environment_without(redactor: Redactor, keys: Iterable[str]) -> dict[str, str]:
    """Ours, less the model vendors' variables, and any other that holds one of their keys or a secret."""
    vendors = {name: value for name, value in os.environ.items() if _OF_A_VENDOR.match(name)}
    found = (value for name, value in vendors.items() if re.search("KEY|TOKEN|SECRET", name.upper()))
    known = Redactor(key for key in (*keys, *found) if len(key) >= 2 * SHORTEST_SECRET)
    kept = {
        name: value
        for name, value in os.environ.items()
        if name not in vendors and known.hide(redactor.hide(value)) == value
    }
    # A proxy couldn't reach loopback, and would be given the episode's tokens.
    direct = ",".join(filter(None, [kept.get("no_proxy") or kept.get("NO_PROXY"), "127.0.0.1"]))
    return kept | {"no_proxy": direct, "NO_PROXY": direct}
