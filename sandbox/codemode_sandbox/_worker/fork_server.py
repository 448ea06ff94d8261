"""Loads what workers need, then forks one for each request. It never runs or even sees a model's code."""

import contextlib
import gc
import importlib
import json
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable
from typing import NoReturn

from codemode_sandbox._modules import IMPORTABLE
from codemode_sandbox._worker.confine import Seccomp, die_with_parent
from codemode_sandbox._worker.engine import CPython, EngineFactory
from codemode_sandbox._worker.serve import Decode, rehearse, serve
from codemode_sandbox._worker.time_zones import load_time_zones

_WIRE_FD = 3
_REAP_EVERY_MS = 5
_LONG_MESSAGE_BYTES = 20_000
_CODECS = "ascii cp1252 latin_1 raw_unicode_escape unicode_escape utf_16 utf_16_be utf_16_le utf_32 utf_8_sig"
# A confined worker can't read files, so what the allowed modules import on first use is loaded now.
_IMPORTED_ON_FIRST_USE = (
    *("_strptime", "_pylong", "annotationlib", "copyreg", "inspect", "locale", "warnings", "weakref"),
    *("_colorize", "_suggestions", "xml.parsers.expat"),
    *(f"encodings.{codec}" for codec in _CODECS.split()),
)
# Each shared library slows every fork, and the modules that would use these work without them.
_LEFT_OUT = ("_elementtree", "_uuid")


def main(engine: str, language: bool, boundary: bool, preload: list[str]) -> None:
    _load_asyncio()
    sys.modules.update(dict.fromkeys(_LEFT_OUT))  # type: ignore[arg-type]
    for name in (*IMPORTABLE, *preload):
        importlib.import_module(name)
    load_time_zones()
    decode = _decoder()
    for name in _IMPORTED_ON_FIRST_USE:
        with contextlib.suppress(ModuleNotFoundError):  # Some exist only in newer Pythons.
            importlib.import_module(name)
    make_engine = _engine_factory(engine) if language else CPython
    confine = Seccomp().load if boundary else None
    if boundary:
        os.environ.clear()  # Python and libraries set a few variables for themselves.
    os.putenv("TZ", "UTC0")
    time.tzset()
    control = socket.socket(fileno=os.dup(0))
    print("ready", flush=True)
    with open(os.devnull, "r+b") as nowhere:  # noqa: PTH123
        for fd in (0, 1, 2):
            os.dup2(nowhere.fileno(), fd)
    if engine != "smolagents":
        rehearse(make_engine)
    gc.freeze()  # Otherwise each worker's first collection copies every page.
    _fork_on_request(control, lambda: serve(_WIRE_FD, _WIRE_FD, make_engine, confine, decode))


def _decoder() -> Decode:
    """Reads the host's messages. msgspec is twice as quick, but its first use makes a worker copy pages."""
    import msgspec

    def decode(message: bytearray) -> object:
        if len(message) > _LONG_MESSAGE_BYTES:
            with contextlib.suppress(ValueError):  # It refuses NaN, and half of a surrogate pair.
                return msgspec.json.decode(message)
        return json.loads(message)

    return decode


def _load_asyncio() -> None:
    """Imports asyncio without what slows every fork: `ssl`, and the hooks that mend other threads' locks."""
    ssl = sys.modules.setdefault("ssl", None)  # type: ignore[arg-type]
    importlib.import_module("random")  # Its hook stays, or every worker would draw the same numbers.
    register, os.register_at_fork = os.register_at_fork, lambda **hooks: None
    importlib.import_module("codemode_sandbox._worker.event_loop")
    os.register_at_fork = register
    if ssl is None:
        del sys.modules["ssl"]


def _engine_factory(engine: str) -> EngineFactory:
    if engine == "smolagents":
        from codemode_sandbox._worker.smol import Smolagents

        return Smolagents
    from codemode_sandbox._worker.restricted import Restricted

    return Restricted


def _fork_on_request(control: socket.socket, work: Callable[[], None]) -> None:
    pid_by_lifeline: dict[int, int] = {}
    dying: dict[int, int] = {}
    poller = select.poll()
    poller.register(control, select.POLLIN)
    while True:
        # Waiting for a killed worker's memory to be freed would hold up the next fork.
        dying = {lifeline: pid for lifeline, pid in dying.items() if not _reap(pid, lifeline, os.WNOHANG)}
        for fd, _ in poller.poll(_REAP_EVERY_MS if dying else None):
            if fd in pid_by_lifeline:
                poller.unregister(fd)
                dying[fd] = pid_by_lifeline.pop(fd)
                os.kill(dying[fd], signal.SIGKILL)
                continue
            request, fds, _, _ = socket.recv_fds(control, 1, 2)
            if not request:
                for lifeline, pid in (pid_by_lifeline | dying).items():
                    os.kill(pid, signal.SIGKILL)
                    _reap(pid, lifeline, 0)
                return
            wire, lifeline = fds
            server = os.getpid()
            if (pid := os.fork()) == 0:
                _become_worker(wire, server, work)
            os.close(wire)
            pid_by_lifeline[lifeline] = pid
            poller.register(lifeline, select.POLLIN)


def _become_worker(wire: int, server: int, work: Callable[[], None]) -> NoReturn:
    try:
        die_with_parent(server)
        os.dup2(wire, _WIRE_FD)
        os.closerange(_WIRE_FD + 1, os.sysconf("SC_OPEN_MAX"))
        work()
    finally:
        os._exit(1)


def _reap(pid: int, lifeline: int, flags: int) -> bool:
    # Reap only after the last signal is sent, so that no signal hits a process that reuses the pid.
    ended, status = os.waitpid(pid, flags)
    if ended:
        with contextlib.suppress(OSError):
            os.write(lifeline, str(os.waitstatus_to_exitcode(status)).encode())
        os.close(lifeline)
    return bool(ended)
