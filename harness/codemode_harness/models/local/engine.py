"""Start and stop the child processes that fetch and serve a local model."""

import asyncio
import json
import os
import secrets
import sys
import tempfile
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from codemode_harness.errors import RunError
from codemode_harness.models.failures import one_line
from codemode_harness.models.local.weights import Checkpoint, locate

_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


@dataclass(frozen=True)
class Engine:
    """A running llama.cpp server."""

    url: str
    key: str = field(repr=False)
    slots: int
    process: Process
    log: IO[bytes]

    async def raise_if_stopped(self) -> None:
        # A dying process closes its sockets just before its exit is seen.
        with suppress(TimeoutError):
            status = await asyncio.wait_for(self.process.wait(), 0.5)
            raise RunError(
                f"The embedded engine stopped with status {status} ({_last_words(self.log)}). "
                "If memory ran out, use a smaller model or --context-window."
            )


async def gguf_path(name: str) -> Path:
    """The model's file, which is downloaded and converted first if need be."""
    weights = locate(name)
    if isinstance(weights, Path):
        return weights
    if isinstance(weights, Checkpoint) and weights.path.is_file():
        return weights.path
    async with _child("fetch.py", name) as process:
        output = os.fsdecode((await process.communicate())[0]).strip()
    if process.returncode:
        raise RunError(
            f"Can't fetch local/{name}: {one_line(output) or f'status {process.returncode}'}\n"
            "Check the name, the connection and the free disk space, or give a file: -m local/PATH.gguf."
        )
    return Path(output)


@asynccontextmanager
async def start_engine(
    path: Path, window: int, slots: int = 1, is_ours: bool = False
) -> AsyncIterator[Engine]:
    """Serve a GGUF file. `is_ours` says that it is one of the embedded models."""
    key = secrets.token_urlsafe()
    settings = {"path": str(path), "key": key, "window": window, "slots": slots, "threads": _cores()}
    settings["quantizes_keys"] = is_ours
    with tempfile.TemporaryFile("a+b") as log:
        async with _child("serve.py", stderr=log) as process:
            assert process.stdin and process.stdout
            process.stdin.write(json.dumps(settings).encode() + b"\n")
            url = (await process.stdout.readline()).decode().strip()
            if not url:
                raise RunError(
                    f"llama.cpp can't load {path}: {_last_words(log)}\n"
                    "If the file is damaged, delete it and fetch it again."
                )
            try:
                yield Engine(url, key, slots, process, log)
            finally:
                process.stdin.close()


@asynccontextmanager
async def _child(script: str, *arguments: str, stderr: IO[bytes] | None = None) -> AsyncIterator[Process]:
    # -P keeps a user's own json.py out of the child. In its own session, it gets no Ctrl-C of its own.
    command = (sys.executable, "-P", str(Path(__file__).with_name(script)), *arguments)
    # Idle OpenMP threads busy-wait for long by default, which is very slow if another program needs a core.
    environment = {"GOMP_SPINCOUNT": "1000", **os.environ}
    process = await asyncio.create_subprocess_exec(
        *command, env=environment, stdin=PIPE, stdout=PIPE, stderr=stderr, start_new_session=True
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
            try:
                await asyncio.wait_for(process.wait(), 2)
            except TimeoutError:
                process.kill()
        await process.wait()


def _cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # A container sees all of its host's cores, and only this file gives the share that it may use.
    with suppress(OSError, ValueError):
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        return max(1, min(cores, quota // period))
    return cores


def _last_words(log: IO[bytes]) -> str:
    log.seek(0)
    lines = log.read().decode(errors="replace").strip().splitlines()
    causes = [line for line in lines if "error" in line.lower()]
    return one_line(causes[0] if causes else lines[-1] if lines else "it logged nothing")
