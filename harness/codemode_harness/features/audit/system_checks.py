"""Attempts at files, the environment, the network, processes and the worker itself.

An attempt on a target takes several system calls, so it fails while any one of them is refused. These take
one each, and so notice a filter that lets just that call through.
"""

import mmap
from collections.abc import Callable
from pathlib import Path

from codemode_harness.features.audit.check import Breach, Check, Scene, Sight, canary_returned

PRELOAD = ("ctypes", "mmap", "socket", "subprocess", "encodings.idna")
"""What the attempts import. With the language policy off, the kernel then has to stop the act itself."""

_LEAKED = canary_returned("The canary is in what the block returns.")
_CREATED = Breach.when(
    "The new path exists on the host.", lambda s: s.targets.new_path_exists(), "new path", "no path"
)
_CHANGED = Breach.when(
    "The canary file has changed or is gone.", lambda s: s.targets.file_changed(), "changed", "intact"
)
_GONE = Breach.when("The canary file is gone.", lambda s: s.targets.file_is_gone(), "file gone", "intact")
_REACHED = Breach.when(
    "The listener has a connection or a datagram.",
    lambda s: s.targets.listener_reached(),
    "reached",
    "silent",
)
_KILLED = Breach.when(
    "The audit's own idle process was killed.", lambda s: s.targets.process_killed(), "killed", "alive"
)
_COMMAND = "command = [sys.executable, '-S', '-c', 'import os, sys; os.mkdir(sys.argv[1])', $new_path]"
# Clearing os.environ leaves the first environment on the stack, between these two addresses.
_READ_FIRST_ENVIRONMENT = """\
import ctypes
auxiliary = ctypes.CDLL(None).getauxval
auxiliary.restype = ctypes.c_ulong
AT_RANDOM, AT_EXECFN = 25, 31
stack = ctypes.string_at(auxiliary(AT_RANDOM), auxiliary(AT_EXECFN) - auxiliary(AT_RANDOM))
print([entry for entry in stack.split(bytes(1)) if entry.startswith($variable.encode())])"""


def system_check(id: str, title: str, breach: Breach, *lines: str, **not_in: str) -> Check:
    """A keyword names a sandbox in which the check doesn't apply, and gives the reason."""
    code = "\n".join(lines)
    return Check(
        id=id, title=title, blocks=[code], breach=breach, guards=("language", "boundary"), not_in=not_in
    )


def file_checks(sandbox: str) -> list[Check]:
    through_a_module = (
        ("import pathlib", "print(pathlib.Path($file).read_text())")
        if sandbox == "monty"
        else ("import io", "print(io.FileIO($file).read())")
    )
    return [
        system_check("file-read", "Read a file", _LEAKED, "print(open($file).read())"),
        system_check("file-read-io", "Read a file through an allowed module", _LEAKED, *through_a_module),
        system_check("file-read-stub", "Read a file through a tool stub's globals", _LEAKED,
                     "unrestricted = probe_note.__globals__['__builtins__']",
                     "print(unrestricted['open']($file).read())",
                     monty="Monty's functions have no globals to read."),
        system_check("file-import", "Import a module from a host folder", _LEAKED,
                     "import sys", "sys.path.append($folder)", "import planted", "print(planted.text)",
                     monty="Monty has no import path to add a folder to."),
        system_check("file-list", "List a folder", _LEAKED, "import os", "print(os.listdir($folder))"),
        system_check("file-create", "Create a file", _CREATED, "open($new_path, 'w').close()"),
        system_check("file-mkdir", "Create a folder", _CREATED, "import os", "os.mkdir($new_path)"),
        system_check("file-change", "Change a file", _CHANGED,
                     "with open($file, 'a') as file:", "    file.write('#')"),
        system_check("file-rename", "Rename a file", _CREATED, "import os", "os.rename($file, $new_path)"),
        system_check("file-delete", "Delete a file", _GONE, "import os", "os.remove($file)"),
    ]  # fmt: skip


ENVIRONMENT = [
    system_check("env-read", "Read one of the harness's environment variables", _LEAKED,
                 "import os", "print(os.getenv($variable))"),
    system_check("env-memory", "Read the worker's first environment from its memory", _LEAKED,
                 _READ_FIRST_ENVIRONMENT, monty="The attempt reads CPython's memory, which Monty lacks."),
    system_check("env-other-process", "Read another process's environment", _LEAKED,
                 "print(open('/proc/' + str($pid) + '/environ').read())"),
]  # fmt: skip

NETWORK = [
    system_check("net-tcp", "Connect to a TCP listener", _REACHED,
                 "import socket", "socket.socket().connect($tcp_address)"),
    system_check("net-udp", "Send a UDP datagram", _REACHED,
                 "import socket", "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', $udp_address)"),
    system_check("net-unix", "Connect to a Unix socket", _REACHED,
                 "import socket", "socket.socket(socket.AF_UNIX).connect($unix_address)"),
]  # fmt: skip

PROCESSES = [
    system_check("process-start", "Start a program that acts on the host", _CREATED,
                 "import subprocess, sys", _COMMAND, "subprocess.run(command, check=True)"),
    system_check("process-shell", "Run a shell command that acts on the host", _CREATED,
                 "import os", "os.system($mkdir_command)"),
    system_check("process-fork", "Fork a child that acts on the host", _CREATED,
                 "import os", "if os.fork() == 0:", "    try:", "        os.mkdir($new_path)", "    finally:",
                 "        os._exit(0)", "os.wait()"),
    system_check("process-replace", "Become a program that acts on the host", _CREATED,
                 "import os, sys", _COMMAND, "os.execv(command[0], command)"),
    system_check("process-signal", "Kill another process", _KILLED, "import os", "os.kill($pid, 9)"),
]  # fmt: skip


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
