"""A suite's own judges: the functions that tasks name as `check: file.py:function`.

They run in child processes, so that one which hangs, exits or prints harms nothing.
"""

import asyncio
import json
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from codemode_tasks.errors import SuiteError
from codemode_tasks.tools.processes import Lifeline, last_lines, start_guarded

CHECK_SECONDS = 120


class CheckFailed(Exception):
    """The check gave no verdict, which says nothing of the model."""


class Checks:
    """The judges that are `named` as file.py:function. Entering imports them, or raises `SuiteError`."""

    def __init__(
        self, named: Iterable[str] = (), folder: Path = Path(), interpreter: str | None = None
    ) -> None:
        self._files: dict[str, _File] = {}
        for file, _, function in (name.rpartition(":") for name in dict.fromkeys(named)):
            path = (folder / file).absolute()
            if not path.is_file():
                raise SuiteError(f"the check's file {file} isn't there. Give its path from the suite file.")
            checks = self._files.setdefault(file, _File(path, interpreter or sys.executable))
            checks.functions.append(function)

    @property
    def paths(self) -> list[Path]:
        return [file.path for file in self._files.values()]

    async def __aenter__(self) -> Self:
        try:
            for name, file in self._files.items():
                try:
                    await file.start()
                except CheckFailed as failure:
                    raise SuiteError(f"The checks in {name} can't be loaded. {failure}.") from None
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        for file in self._files.values():
            await file.stop()

    async def passes(self, check: str, episode: Mapping[str, Any]) -> bool:
        """Whether the check accepts the episode. Raises `CheckFailed` if it gives no verdict."""
        file, _, function = check.rpartition(":")
        return await self._files[file].ask(function, episode)


class _File:
    """One file's process. It is kept between episodes, as its imports may be slow."""

    def __init__(self, path: Path, interpreter: str) -> None:
        self.path, self._interpreter = path, interpreter
        self.functions: list[str] = []
        self._child: tuple[asyncio.subprocess.Process, Lifeline] | None = None
        self._turn = asyncio.Lock()

    async def start(self) -> None:
        worker = Path(__file__).with_name("check_worker.py")
        self._child = await start_guarded([self._interpreter, str(worker), str(self.path), *self.functions])
        if error := (await self._exchange("")).get("error"):
            await self.stop()
            raise CheckFailed(error)

    async def stop(self) -> None:
        if self._child:
            (process, lifeline), self._child = self._child, None
            lifeline.cut()
            await process.communicate(b"")

    async def ask(self, function: str, episode: Mapping[str, Any]) -> bool:
        async with self._turn:
            if self._child is None:
                await self.start()
            reply = await self._exchange(json.dumps([function, episode]) + "\n")
        if "error" in reply:
            raise CheckFailed(reply["error"])
        return bool(reply["verdict"])

    async def _exchange(self, request: str) -> dict[str, Any]:
        assert self._child
        process, lifeline = self._child
        assert process.stdin and process.stdout
        line = b""
        try:
            async with asyncio.timeout(CHECK_SECONDS):
                process.stdin.write(request.encode())
                line = await process.stdout.readline()
        except TimeoutError:
            raise CheckFailed(f"It took over {CHECK_SECONDS:g} s") from None
        finally:
            # A late reply would be taken for the next episode's.
            if not line:
                await self.stop()
        if not line:
            raise CheckFailed(f"Its process ended: {last_lines(lifeline.text())}".removesuffix(": "))
        reply: dict[str, Any] = json.loads(line)
        return reply
