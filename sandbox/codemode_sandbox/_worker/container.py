"""A container's first process. It starts the worker, and ends the container when the host goes away.

Busy code never notices that its input has closed, so this process reads the input and passes it on. As
process 1 it can't be killed or stopped from inside, and when it exits the kernel kills all the others.
"""

import os
import select
import signal
from pathlib import Path
from typing import NoReturn

from codemode_sandbox._worker.confine import forbid_tracing
from codemode_sandbox._worker.engine import CPython
from codemode_sandbox._worker.serve import serve

_WIRE_OUT_FD, _WIRE_IN_FD = 3, 4
_POLL_SECONDS = 0.05


def main() -> None:
    forbid_tracing()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Process 1 gets only the signals that it has handlers for.
    from_supervisor, to_worker = os.pipe()
    if (worker := os.fork()) == 0:
        _become_worker(from_supervisor)
    os.close(from_supervisor)
    _relay(worker, to_worker)


def _become_worker(from_supervisor: int) -> NoReturn:
    try:
        os.dup2(from_supervisor, _WIRE_IN_FD)
        os.dup2(1, _WIRE_OUT_FD)
        nowhere = os.open(os.devnull, os.O_RDWR)
        for fd in (0, 1, 2):
            os.dup2(nowhere, fd)
        os.closerange(_WIRE_IN_FD + 1, nowhere + 1)
        serve(_WIRE_IN_FD, _WIRE_OUT_FD, CPython, _require_isolation)
    finally:
        os._exit(1)


def _relay(worker: int, to_worker: int) -> None:
    os.set_blocking(to_worker, False)
    pending = bytearray()
    while True:
        readable, writable, _ = select.select([0], [to_worker] if pending else [], [], _POLL_SECONDS)
        if readable:
            if not (data := os.read(0, 2**16)):
                return
            pending += data
        if writable:
            try:
                del pending[: os.write(to_worker, pending)]
            except BlockingIOError:
                pass
            except BrokenPipeError:
                pending.clear()
        ended, status = os.waitpid(worker, os.WNOHANG)
        if ended:
            os.write(2, f"exit {os.waitstatus_to_exitcode(status)}\n".encode())
            return


def _require_isolation() -> None:
    """Refuses a container that isn't isolated in fact, since an engine may ignore a setting."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    faults = {
        "runs as root": os.getuid() == 0,
        "has capabilities": int(status["CapBnd"], 16) != 0,
        "can gain privileges": int(status["NoNewPrivs"]) != 1,
        "has a writable root": not os.statvfs("/").f_flag & os.ST_RDONLY,
        "has a network route": len(Path("/proc/net/route").read_text().splitlines()) > 1,
    }
    if found := [fault for fault, present in faults.items() if present]:
        raise OSError(f"the container {' and '.join(found)}")
