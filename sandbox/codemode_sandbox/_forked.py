"""The `restricted` and `smolagents` sandboxes: a clean fork server, and one confined worker a session."""

import asyncio
import contextlib
import importlib.util
import json
import select
import signal
import socket
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, aclosing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from codemode_sandbox._block import awaited_names
from codemode_sandbox._guards import Guards
from codemode_sandbox._modules import NAMED_MODULES
from codemode_sandbox._session import START_SECONDS, WireSession, Worker
from codemode_sandbox.protocol import Binding, Limits, SandboxError

# The folders go last on the path: they make `--user` installs work, and can't shadow a standard module.
# The package itself comes from the host's folder, or a worker could run another installed copy of it.
_BOOTSTRAP = """\
import importlib.machinery, importlib.util, json, sys
settings = json.loads(sys.argv[1])
folders = settings.pop("folders")
sys.path += [folder for folder in folders if folder not in sys.path]
spec = importlib.machinery.PathFinder.find_spec("codemode_sandbox", folders)
sys.modules[spec.name] = package = importlib.util.module_from_spec(spec)
spec.loader.exec_module(package)
from codemode_sandbox._worker.fork_server import main
main(**settings)
"""
_SMOLAGENTS_LACKS = (
    "This Python is a subset, with no `yield`, `:=`, `match`, `global`, `nonlocal` or `await`."
)
_LANGUAGE_LAYER = {
    "restricted": "RestrictedPython language policy",
    "smolagents": "smolagents' local executor",
}
_OTHER_SANDBOXES = "Use the `monty` or `docker` sandbox."
_REAP_SECONDS = 10.0
_SPARES_OF_A_KIND = 2
_MOST_SPARES = 8


@dataclass
class _ForkedWorker:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    lifeline: socket.socket
    """A socket whose closing, for whatever reason, makes the server kill the worker."""
    is_confined: bool

    @property
    def hung_up(self) -> bool:
        if self.writer.is_closing():
            return True
        poller = select.poll()
        poller.register(self.writer.get_extra_info("socket"), select.POLLRDHUP)
        return bool(poller.poll(0))

    async def end(self) -> int | None:
        try:
            if self.is_confined and not self.hung_up:
                return None  # No need to wait: a confined worker can do no harm before it is killed.
            self.lifeline.shutdown(socket.SHUT_WR)
            async with asyncio.timeout(_REAP_SECONDS):
                return int(await asyncio.get_running_loop().sock_recv(self.lifeline, 16))
        except (OSError, ValueError):
            return None
        finally:
            self.cut_off()

    def cut_off(self) -> None:
        self.lifeline.close()
        self.writer.transport.abort()


class _Spares:
    """Workers started and confined in advance, to save time. Each is used once, and has run no code."""

    def __init__(self) -> None:
        self._waiting: list[tuple[bytes, _ForkedWorker]] = []

    async def take(self, start: bytes, spawn: Callable[[], Awaitable[_ForkedWorker]]) -> _ForkedWorker:
        """Return a worker that has been sent this `start` message, with a session's names and limits."""
        # Skip a spare that was killed while it waited, so that it doesn't fail an episode.
        self._discard([spare for spare in self._waiting if spare[1].hung_up])
        while len(fitting := [spare for spare in self._waiting if spare[0] == start]) <= _SPARES_OF_A_KIND:
            worker = await spawn()
            worker.writer.write(start)
            self._waiting.append((start, worker))
        self._waiting.remove(fitting[0])
        self._discard(self._waiting[:-_MOST_SPARES])
        return fitting[0][1]

    def close(self) -> None:
        self._discard(self._waiting[:])

    def _discard(self, spares: list[tuple[bytes, _ForkedWorker]]) -> None:
        for spare in spares:
            self._waiting.remove(spare)
            spare[1].cut_off()


class _ForkedSession(WireSession):
    def __init__(self, sandbox: "ForkedSandbox", bindings: Mapping[str, Binding], limits: Limits) -> None:
        super().__init__(sandbox.spawn, bindings, limits)
        self._sandbox = sandbox

    async def _told_to_start(self, start: bytes) -> Worker:
        return await self._sandbox.spares.take(start, lambda: self._sandbox.spawn(self._limits))

    def _was_killed_from_outside(self, exit_code: int | None) -> bool:
        # Confined code can't send signals, so it didn't do this. None means that the fork server died.
        return self._sandbox.confines and exit_code in (None, -signal.SIGKILL, -signal.SIGTERM)


class ForkedSandbox:
    modules = NAMED_MODULES

    def __init__(self, name: str, limits: Limits, guards: Guards) -> None:
        self.name = name
        self.lacks = _SMOLAGENTS_LACKS if name == "smolagents" else ""
        self.layers = (
            _LANGUAGE_LAYER[name],
            "separate process with an empty environment",
            "seccomp allowlist",
            "limits on time, memory and output",
        )
        self._limits = limits
        self._guards = guards
        self.confines = guards.boundary
        self._server: asyncio.subprocess.Process | None = None
        self._control: socket.socket | None = None
        self.spares = _Spares()

    async def __aenter__(self) -> Self:
        if sys.platform != "linux":
            raise SandboxError(f"The `{self.name}` sandbox needs Linux. {_OTHER_SANDBOXES}")
        try:
            await self._start_server()
            async with aclosing(WireSession(self.spawn, {}, self._limits)) as probe:
                await probe.start()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        control, server, self._control, self._server = self._control, self._server, None, None
        self.spares.close()
        if control:
            control.close()
        if server:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(server.wait(), _REAP_SECONDS)
            if server.returncode is None:
                server.kill()
                await server.wait()

    def session(
        self, bindings: Mapping[str, Binding], limits: Limits | None = None
    ) -> AbstractAsyncContextManager[WireSession]:
        if self.name == "smolagents" and awaited_names(bindings):
            raise SandboxError("The `smolagents` sandbox has no `await`. Give it plain bindings.")
        return aclosing(_ForkedSession(self, bindings, limits or self._limits))

    async def _start_server(self) -> None:
        self._control, theirs = socket.socketpair()
        settings = {"folders": _package_folders(), "engine": self.name, **asdict(self._guards)}
        with theirs:
            self._server = await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", "-X", "utf8", "-c", _BOOTSTRAP, json.dumps(settings)),
                stdin=theirs.fileno(),
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
                env={} if self._guards.boundary else None,
                cwd="/",
                start_new_session=True,  # Ctrl-C is the host's to handle.
            )
        assert self._server.stdout
        try:
            said = await asyncio.wait_for(self._server.stdout.read(), START_SECONDS)
        except TimeoutError:
            said = f"no answer in {START_SECONDS:g} s".encode()
        last_line = said.decode(errors="replace").strip().rpartition("\n")[2]
        if last_line != "ready":
            raise SandboxError(
                f"The `{self.name}` sandbox can't start: {last_line.rstrip('.')}. {_OTHER_SANDBOXES}"
            )

    async def spawn(self, limits: Limits) -> _ForkedWorker:
        if self._control is None:
            raise SandboxError("The sandbox isn't running. Enter it first, with `async with`.")
        (wire, their_wire), (lifeline, their_lifeline) = socket.socketpair(), socket.socketpair()
        with their_wire, their_lifeline, contextlib.ExitStack() as on_failure:
            on_failure.enter_context(wire)
            on_failure.enter_context(lifeline)
            try:
                socket.send_fds(self._control, [b"F"], [their_wire.fileno(), their_lifeline.fileno()])
            except OSError as error:
                raise SandboxError("The sandbox's fork server has ended. Start the run again.") from error
            lifeline.setblocking(False)
            reader, writer = await asyncio.open_connection(sock=wire)
            on_failure.pop_all()
        return _ForkedWorker(reader, writer, lifeline, self._guards.boundary)


def _package_folders() -> list[str]:
    specs = map(importlib.util.find_spec, ("codemode_sandbox", "msgspec", "RestrictedPython", "tzdata"))
    return [str(Path(spec.origin).parent.parent) for spec in specs if spec and spec.origin]
