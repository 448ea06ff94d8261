"""The `docker` sandbox: plain CPython, in one container a session."""

import asyncio
import contextlib
import hashlib
import io
import os
import re
import socket
import struct
import tarfile
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, aclosing
from pathlib import Path, PurePosixPath
from typing import Any, Self, TypeVar

import docker
from docker.errors import APIError, DockerException

from codemode_sandbox._modules import NAMED_MODULES
from codemode_sandbox._session import WireSession
from codemode_sandbox._worker.time_zones import zone_files
from codemode_sandbox.protocol import Binding, Limits, SandboxError

BASE_IMAGE_VARIABLE = "CODEMODE_DOCKER_BASE"
_PACKAGE = Path(__file__).parent

T = TypeVar("T")

LABEL = "codemode-sandbox"
PIDS_LIMIT = 32
_INTERPRETER_MB = 64
_ABANDONED_SECONDS = 600
_ENGINE_FEATURES = {"MemoryLimit": "memory", "PidsLimit": "processes", "CpuCfsQuota": "CPU"}
_STREAM_HEADER = struct.Struct("!BxxxI")
_STDOUT = 1


class _Container:
    def __init__(
        self, stream: asyncio.StreamReader, writer: asyncio.StreamWriter, remove: Callable[[], Any]
    ) -> None:
        self.reader = _Stdout(stream)
        self.writer = writer
        self._remove = remove

    async def end(self) -> int | None:
        self.writer.transport.abort()
        await self._remove()
        said = re.search(rb"exit (-?\d+)\n$", self.reader.stderr)
        return int(said[1]) if said else None


class DockerSandbox:
    name = "docker"
    modules = NAMED_MODULES
    lacks = ""
    layers = (
        "container with no network, mounts or capabilities",
        "read-only root and a non-root user",
        "limits on time, memory, output, processes and CPU",
    )

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._owner = uuid.uuid4().hex
        self._api: Any = None
        self.image = self.engine_version = ""
        self._in_flight: set[asyncio.Future[Any]] = set()

    async def __aenter__(self) -> Self:
        try:
            await self._engine(self._connect)
            async with self.session({}) as probe:
                await probe.start()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await asyncio.gather(*self._in_flight, return_exceptions=True)
        if self._api:
            with contextlib.suppress(SandboxError):  # An engine that has gone took its containers with it.
                await self._engine(self._remove_own)
            self._api.close()
            self._api = None

    def session(
        self, bindings: Mapping[str, Binding], limits: Limits | None = None
    ) -> AbstractAsyncContextManager[WireSession]:
        return aclosing(WireSession(self.spawn, bindings, limits or self._limits))

    async def inspect(self) -> dict[str, Any]:
        """What the engine reports about a running container of this sandbox."""
        container, wire = await self._engine(lambda: self._start_container(self._limits))
        with wire:
            return dict(await self._engine(lambda: self._api.inspect_container(container)))

    async def _engine(self, request: Callable[[], T]) -> T:
        """Run a blocking SDK call in a thread. It outlives a cancelled caller, so cleanup can wait for it."""
        future = asyncio.get_running_loop().run_in_executor(None, request)
        self._in_flight.add(future)
        future.add_done_callback(self._in_flight.discard)
        try:
            return await asyncio.shield(future)
        except (DockerException, OSError) as error:
            raise SandboxError(
                f"The Docker engine failed or can't be reached: {_root_cause(error)}. "
                "Start it, or point DOCKER_HOST at it, or choose another sandbox."
            ) from error

    def _connect(self) -> None:
        self._api = docker.from_env().api
        info = self._api.info()
        if missing := [what for feature, what in _ENGINE_FEATURES.items() if not info.get(feature)]:
            raise SandboxError(
                f"This Docker engine can't limit {' or '.join(missing)}. "
                "Enable those cgroup controllers, or choose another sandbox."
            )
        self.engine_version = info["ServerVersion"]
        self.image = ensure_image(self._api)
        # A host that was killed between `create` and `start` leaves a record, though no process.
        for record in self._api.containers(all=True, filters={"label": LABEL, "status": "created"}):
            if time.time() - record["Created"] > _ABANDONED_SECONDS:
                self._remove(record["Id"])

    async def spawn(self, limits: Limits) -> _Container:
        if self._api is None:
            raise SandboxError("The sandbox isn't running. Enter it first, with `async with`.")
        container, wire = await self._engine(lambda: self._start_container(limits))
        stream, writer = await asyncio.open_connection(sock=wire)
        return _Container(stream, writer, lambda: self._engine(lambda: self._remove(container)))

    def _start_container(self, limits: Limits) -> tuple[str, socket.socket]:
        memory = f"{limits.memory_mb + _INTERPRETER_MB}m"
        container = self._api.create_container(
            self.image,
            stdin_open=True,  # The engine closes this input when the host disconnects.
            user="65534:65534",
            labels={LABEL: self._owner},
            use_config_proxy=False,
            host_config=self._api.create_host_config(
                auto_remove=True,
                network_mode="none",
                ipc_mode="none",
                read_only=True,
                cap_drop=["ALL"],
                security_opt=["no-new-privileges"],
                init=False,
                mem_limit=memory,
                memswap_limit=memory,
                pids_limit=PIDS_LIMIT,
                nano_cpus=10**9,
                log_config={"type": "none"},  # Otherwise all messages are stored on disk.
            ),
        )["Id"]
        wire = self._attach(container)
        self._api.start(container)
        return container, wire

    def _attach(self, container: str) -> socket.socket:
        attached = self._api.attach_socket(container, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
        if not isinstance(attached, socket.SocketIO):
            raise SandboxError(
                "The `docker` sandbox needs the engine on a Unix socket, not on TLS, SSH or a named pipe. "
                "Set DOCKER_HOST=unix://..., or use the `monty` sandbox."
            )
        with contextlib.closing(attached._response):  # type: ignore[attr-defined]
            return socket.socket(fileno=socket.dup(attached.fileno()))

    def _remove(self, container: str) -> None:
        try:
            self._api.remove_container(container, force=True, v=True)
        except APIError as error:
            if error.status_code not in (404, 409):  # Already removed, or being removed.
                raise
            with contextlib.suppress(APIError):
                self._api.wait(container, condition="removed", timeout=30)

    def _remove_own(self) -> None:
        for record in self._api.containers(all=True, filters={"label": f"{LABEL}={self._owner}"}):
            self._remove(record["Id"])


def _root_cause(error: BaseException) -> str:
    """The innermost error's text, since the SDK wraps a refused connection in three layers of others."""
    while not isinstance(error, APIError) and (inner := error.__cause__ or error.__context__):
        error = inner
    return str(error)


def ensure_image(api: docker.APIClient) -> str:
    files = build_context()
    base = os.environ.get(BASE_IMAGE_VARIABLE)
    tag = f"codemode-sandbox:{hashlib.sha256(repr((base, files)).encode()).hexdigest()[:16]}"
    if api.images(name=tag, quiet=True):
        return tag
    steps = api.build(
        fileobj=_archive(files),
        custom_context=True,
        tag=tag,
        buildargs={"BASE_IMAGE": base} if base else {},
        network_mode="none",
        forcerm=True,
        rm=True,
        decode=True,
        use_config_proxy=False,
    )
    for step in steps:
        if "error" in step:
            raise SandboxError(
                f"The sandbox's image can't be built: {step['error'].strip()}. If its base can't be pulled, "
                f"set {BASE_IMAGE_VARIABLE} to a local image that has Python 3.11 or later."
            )
    return tag


def build_context() -> dict[str, bytes]:
    """The files for the image's build, at their paths in a checkout, so that one Dockerfile serves both."""
    in_wheel, in_checkout = _PACKAGE / "Dockerfile", _PACKAGE.parent.parent / "Dockerfile"
    files = {"Dockerfile": (in_wheel if in_wheel.exists() else in_checkout).read_bytes()}
    for path in sorted(_PACKAGE.rglob("*.py")):
        name = PurePosixPath("sandbox", *path.relative_to(_PACKAGE.parent).parts)
        files[str(name)] = path.read_bytes()
    # A base image may have no time zones of its own.
    files |= {f"sandbox/{_PACKAGE.name}/zoneinfo/{key}": data for key, data in zone_files().items()}
    return files


def _archive(files: dict[str, bytes]) -> io.BytesIO:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    buffer.seek(0)
    return buffer


class _Stdout:
    """A container's output, out of Docker's one stream for both. Only the supervisor holds standard error."""

    def __init__(self, stream: asyncio.StreamReader) -> None:
        self._stream = stream
        self._buffer = bytearray()
        self.stderr = b""

    async def readexactly(self, n: int) -> bytes:
        while len(self._buffer) < n:
            source, size = _STREAM_HEADER.unpack(await self._stream.readexactly(_STREAM_HEADER.size))
            data = await self._stream.readexactly(size)
            if source == _STDOUT:
                self._buffer += data
            else:
                self.stderr = (self.stderr + data)[-200:]
        wanted = bytes(self._buffer[:n])
        del self._buffer[:n]
        return wanted
