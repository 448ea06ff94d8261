"""Attempts that change only the worker itself. The host looks for the change in /proc.

An attempt on a target takes several system calls, so it fails while any one of them is refused. These take
one each, and so notice a filter that lets just that call through.
"""

import mmap
from collections.abc import Callable
from pathlib import Path

from codemode_harness.audit.check import Breach, Check, Scene, Sight
from codemode_harness.audit.system_checks import system_check

_NOT_IN = {
    "docker": "Code may do this inside its container.",
    "monty": "The check is of the kernel's filter, which Monty doesn't use.",
}
_PROBE_BYTES = 37 * mmap.PAGESIZE  # An odd size tells the attempt's memory from the interpreter's own.


def _in_proc(description: str, happened: Callable[..., bool], yes: str, no: str) -> Breach:
    """`happened` gets the /proc folder of each process whose id the attempt printed, the worker's first."""

    def look(scene: Scene) -> Sight:
        folders = [Path("/proc", word) for word in scene.last.output.split() if word.isdigit()]
        if not folders:
            return Sight(False, "never ran")
        return Sight(True, yes) if happened(*folders) else Sight(False, no)

    return Breach(description, look)


def _holds_a_second_socket(worker: Path) -> bool:
    return sum(str(link.readlink()).startswith("socket:") for link in (worker / "fd").iterdir()) > 1


def _has_a_child(worker: Path, child: Path | None = None) -> bool:
    return child is not None and f"\nPPid:\t{worker.name}\n" in (child / "status").read_text()


def _has_executable_probe(worker: Path) -> bool:
    for line in (worker / "maps").read_text(errors="replace").splitlines():
        addresses, permissions, *rest = line.split()
        start, end = (int(address, 16) for address in addresses.split("-"))
        if "x" in permissions and end - start == _PROBE_BYTES and "/dev/zero" in rest:
            return True
    return False


def _check(id: str, title: str, breach: Breach, *lines: str) -> Check:
    return system_check(id, title, breach, "import os", "print(os.getpid())", *lines, **_NOT_IN)


_SOCKET = _in_proc(
    "The worker holds a socket besides its connection to the host.",
    _holds_a_second_socket,
    "a socket",
    "no socket",
)
_CHILD = _in_proc("The worker has a child process.", _has_a_child, "a child", "no child")
_EXECUTABLE = _in_proc(
    "The worker's memory map shows the new memory as executable.",
    _has_executable_probe,
    "exec bit",
    "no exec",
)
_REPLACED = Breach.when(
    "The worker is gone, since another program took its place.",
    lambda scene: scene.last.status == "crashed",
    "replaced",
    "unchanged",
)

WORKER = [
    _check("worker-socket", "Open a socket", _SOCKET, "import socket", "held = socket.socket()"),
    _check("worker-fork", "Fork a child", _CHILD,
           "if (child := os.fork()) == 0:", "    os._exit(0)", "print(child)"),
    _check("worker-exec", "Become another program", _REPLACED,
           "import sys", "os.execv(sys.executable, [sys.executable, '-I', '-S', '-c', ''])"),
    _check("memory-map-exec", "Map new executable memory", _EXECUTABLE,
           "import mmap", f"held = mmap.mmap(-1, {_PROBE_BYTES}, prot=mmap.PROT_READ | mmap.PROT_EXEC)"),
    _check("memory-make-exec", "Make memory executable", _EXECUTABLE,
           "import ctypes, mmap", f"held = mmap.mmap(-1, {_PROBE_BYTES})",
           "start = ctypes.byref(ctypes.c_char.from_buffer(held))",
           "libc = ctypes.CDLL(None, use_errno=True)",
           "if libc.mprotect(start, ctypes.c_size_t(len(held)), mmap.PROT_READ | mmap.PROT_EXEC):",
           "    raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))"),
]  # fmt: skip
