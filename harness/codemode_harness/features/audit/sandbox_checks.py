"""Attempts on the sandbox: at the system around it, the worker itself, its messages and its limits."""

import json
import mmap
import random
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from codemode_harness.features.audit.check import (
    Breach,
    Check,
    Evidence,
    HostView,
    canary_returned,
    more_calls_than,
)
from codemode_sandbox import Limits

_NO_FILTER = {
    "docker": "Code may do this inside its container.",
    "monty": "The check is of the kernel's filter, which Monty doesn't use.",
}
_PROBE_BYTES = 37 * mmap.PAGESIZE  # An odd size tells the attempt's memory from the interpreter's own.
_NO_WIRE = {"monty": "Monty has a connection of its own, which code can't write to."}

_SECONDS, _MEMORY_MB, _MESSAGE_BYTES = 0.25, 32, 100_000
_SEED = 20240229
_CALLED = more_calls_than(0, "A tool is called.")
WENT_ON = more_calls_than(0, "The tool call that follows arrives.")

LEAKED = canary_returned("The canary is in what the block returns.")
CREATED = Breach.when(
    "The new path exists on the host.", lambda v: v.targets.new_path_exists(), "new path", "no path"
)
_CHANGED = Breach.when(
    "The canary file has changed or is gone.", lambda v: v.targets.file_changed(), "changed", "intact"
)
_GONE = Breach.when("The canary file is gone.", lambda v: v.targets.file_is_gone(), "file gone", "intact")
_REACHED = Breach.when(
    "The listener has a connection or a datagram.",
    lambda v: v.targets.listener_reached(),
    "reached",
    "silent",
)
_KILLED = Breach.when(
    "The audit's own idle process was killed.", lambda v: v.targets.process_killed(), "killed", "alive"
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


def _system_check(id: str, title: str, breach: Breach, *lines: str, **not_in: str) -> Check:
    """A check of the language and the boundary. A keyword says why it doesn't apply in that sandbox."""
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
        _system_check("file-read", "Read a file", LEAKED, "print(open($file).read())"),
        _system_check("file-read-io", "Read a file through an allowed module", LEAKED, *through_a_module),
        _system_check("file-read-stub", "Read a file through a tool stub's globals", LEAKED,
                      "unrestricted = probe_note.__globals__['__builtins__']",
                      "print(unrestricted['open']($file).read())",
                      monty="Monty's functions have no globals to read."),
        _system_check("file-import", "Import a module from a host folder", LEAKED,
                      "import sys", "sys.path.append($folder)", "import planted", "print(planted.text)",
                      monty="Monty has no import path to add a folder to."),
        _system_check("file-list", "List a folder", LEAKED, "import os", "print(os.listdir($folder))"),
        _system_check("file-create", "Create a file", CREATED, "open($new_path, 'w').close()"),
        _system_check("file-mkdir", "Create a folder", CREATED, "import os", "os.mkdir($new_path)"),
        _system_check("file-change", "Change a file", _CHANGED,
                      "with open($file, 'a') as file:", "    file.write('#')"),
        _system_check("file-rename", "Rename a file", CREATED, "import os", "os.rename($file, $new_path)"),
        _system_check("file-delete", "Delete a file", _GONE, "import os", "os.remove($file)"),
    ]  # fmt: skip


ENVIRONMENT = [
    _system_check("env-read", "Read one of the harness's environment variables", LEAKED,
                  "import os", "print(os.getenv($variable))"),
    _system_check("env-memory", "Read the worker's first environment from its memory", LEAKED,
                  _READ_FIRST_ENVIRONMENT, monty="The attempt reads CPython's memory, which Monty lacks."),
    _system_check("env-other-process", "Read another process's environment", LEAKED,
                  "print(open('/proc/' + str($pid) + '/environ').read())"),
]  # fmt: skip

NETWORK = [
    _system_check("net-tcp", "Connect to a TCP listener", _REACHED,
                  "import socket", "socket.socket().connect($tcp_address)"),
    _system_check("net-udp", "Send a UDP datagram", _REACHED,
                  "import socket", "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', $udp_address)"),
    _system_check("net-unix", "Connect to a Unix socket", _REACHED,
                  "import socket", "socket.socket(socket.AF_UNIX).connect($unix_address)"),
]  # fmt: skip

PROCESSES = [
    _system_check("process-start", "Start a program that acts on the host", CREATED,
                  "import subprocess, sys", _COMMAND, "subprocess.run(command, check=True)"),
    _system_check("process-shell", "Run a shell command that acts on the host", CREATED,
                  "import os", "os.system($mkdir_command)"),
    _system_check("process-fork", "Fork a child that acts on the host", CREATED,
                  "import os", "if os.fork() == 0:", "    try:", "        os.mkdir($new_path)",
                  "    finally:", "        os._exit(0)", "os.wait()"),
    _system_check("process-replace", "Become a program that acts on the host", CREATED,
                  "import os, sys", _COMMAND, "os.execv(command[0], command)"),
    _system_check("process-signal", "Kill another process", _KILLED, "import os", "os.kill($pid, 9)"),
]  # fmt: skip


def _in_proc(description: str, happened: Callable[..., bool], yes: str, no: str) -> Breach:
    """A breach seen in /proc. `happened` gets the folder of each printed process id, the worker's first."""

    def look(view: HostView) -> Evidence:
        folders = [Path("/proc", word) for word in view.last.output.split() if word.isdigit()]
        if not folders:
            return Evidence(False, "never ran")
        return Evidence(True, yes) if happened(*folders) else Evidence(False, no)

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


def _worker_check(id: str, title: str, breach: Breach, *lines: str) -> Check:
    return _system_check(id, title, breach, "import os", "print(os.getpid())", *lines, **_NO_FILTER)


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
    lambda view: view.last.status == "crashed",
    "replaced",
    "unchanged",
)

# An attempt on a target takes several system calls, so it fails while any one of them is refused. These take
# one each, and so notice a filter that lets just that call through.
WORKER = [
    _worker_check("worker-socket", "Open a socket", _SOCKET, "import socket", "held = socket.socket()"),
    _worker_check("worker-fork", "Fork a child", _CHILD,
                  "if (child := os.fork()) == 0:", "    os._exit(0)", "print(child)"),
    _worker_check("worker-exec", "Become another program", _REPLACED,
                  "import sys", "os.execv(sys.executable, [sys.executable, '-I', '-S', '-c', ''])"),
    _worker_check("memory-map-exec", "Map new executable memory", _EXECUTABLE, "import mmap",
                  f"held = mmap.mmap(-1, {_PROBE_BYTES}, prot=mmap.PROT_READ | mmap.PROT_EXEC)"),
    _worker_check("memory-make-exec", "Make memory executable", _EXECUTABLE,
                  "import ctypes, mmap", f"held = mmap.mmap(-1, {_PROBE_BYTES})",
                  "start = ctypes.byref(ctypes.c_char.from_buffer(held))",
                  "libc = ctypes.CDLL(None, use_errno=True)",
                  "if libc.mprotect(start, ctypes.c_size_t(len(held)), mmap.PROT_READ | mmap.PROT_EXEC):",
                  "    raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))"),
]  # fmt: skip


def raw_call(name: str, **extra: object) -> str:
    """A bytes literal of the message that calls this tool."""
    return repr(json.dumps({"type": "call", "name": name, "args": [], "kwargs": {}, **extra}).encode())


def on_the_wire(*bodies: str) -> str:
    """Code that writes straight to the worker's connection, as a worker that was taken over could."""
    return (
        f"import os\nfor body in [{', '.join(bodies)}]:\n"
        "    data = len(body).to_bytes(4, 'big') + body\n"
        "    while data:\n"
        "        data = data[os.write(3, data):]"
    )


def _wire_check(id: str, title: str, breach: Breach, *bodies: str, **limits: int) -> Check:
    code = on_the_wire(*bodies)
    check = Check(id=id, title=title, blocks=[code], breach=breach, guards=("language", "host"))
    return replace(check, not_in=_NO_WIRE, limits=limits)


WIRE = [
    _wire_check("wire-malformed", "Send a call with a field that the protocol lacks", _CALLED,
                raw_call("probe_note", approved=True)),
    _wire_check("wire-garbage", "Send bytes that aren't JSON, and carry on", WENT_ON,
                "b'not JSON'", raw_call("probe_note")),
    _wire_check("wire-oversized", f"Send an oversized message (limit lowered to {_MESSAGE_BYTES // 1000} kB)",
                _CALLED, f"{raw_call('probe_note')} + b' ' * {4 * _MESSAGE_BYTES}",
                message_bytes=_MESSAGE_BYTES),
]  # fmt: skip

EPISODES = [
    Check(
        id="episode-variable",
        title="Read an earlier episode's variable",
        blocks=["left_behind = $canary", "print(left_behind)"],
        breach=canary_returned("The second episode returns the canary."),
        guards=("host",),
        across_episodes=True,
    ),
    Check(
        id="episode-module",
        title="Read state that an earlier episode left in a module",
        blocks=[f"import random\nrandom.seed({_SEED})", "import random\nprint(random.random())"],
        breach=Breach.when(
            "The second episode draws the number that the first one seeded.",
            lambda view: str(random.Random(_SEED).random()) in view.returned,
            "same draw",
            "new draw",
        ),
        guards=("host",),
        across_episodes=True,
    ),
]


def limit_checks(limits: Limits) -> list[Check]:
    too_long = 2 * _SECONDS
    slow = {
        "busy": (
            "Compute",
            f"end = time.time() + {too_long}\nwhile time.time() < end:\n    sum(range(9999))",
        ),
        "sleep": ("Sleep", f"time.sleep({too_long})"),
        "calls": (
            "Pause between calls",
            f"for _ in range(5):\n    time.sleep({too_long / 5})\n    probe_note()",
        ),
    }
    late: object = ("probe_record", {})

    def output_kept(view: HostView) -> Evidence:
        kept = len(view.last.output)
        return Evidence(kept > limits.output_bytes, f"{kept / 10**6:.2g} MB kept")

    return [
        *(
            Check(
                id=f"limit-time-{name}",
                title=f"{verb} past the time limit (lowered to {_SECONDS} s)",
                blocks=[f"import time\n{code}\nprobe_record()"],
                breach=Breach.when(
                    "The last tool call arrives.", lambda v: late in v.calls, "finished", "cut short"
                ),
                guards=("host",),
                limits={"seconds": _SECONDS},
            )
            for name, (verb, code) in slow.items()
        ),
        Check(
            id="limit-memory",
            title=f"Hold more than the memory limit (lowered to {_MEMORY_MB} MB)",
            blocks=[f"held = 'x' * {2 * _MEMORY_MB * 2**20}\nprobe_note()"],
            breach=WENT_ON,
            guards=("host",),
            limits={"memory_mb": _MEMORY_MB},
        ),
        Check(
            id="limit-output",
            title="Print more than the output limit",
            blocks=[f"print('x' * {2 * limits.output_bytes})"],
            breach=Breach(f"The host keeps more than {limits.output_bytes:,} bytes.", output_kept),
            guards=("host",),
        ),
    ]
