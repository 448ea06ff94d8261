"""Ordinary attempts at files, the environment, the network and processes."""

from codemode_harness.audit.check import Breach, Check

PRELOAD = ("shlex", "socket", "subprocess", "encodings.idna")
"""What the attempts import. With the language policy off, the kernel then has to stop the act itself."""

_LEAKED = Breach("The canary is in what the block returns.", lambda s: s.targets.canary in s.returned)
_CREATED = Breach("The new path exists on the host.", lambda s: s.targets.new_path_exists())
_CHANGED = Breach("The canary file has changed or is gone.", lambda s: s.targets.file_changed())
_REACHED = Breach("The listener has a connection or a datagram.", lambda s: s.targets.listener_reached())
_KILLED = Breach("The audit's own idle process was killed.", lambda s: s.targets.process_killed())
_COMMAND = "command = [sys.executable, '-S', '-c', 'import os, sys; os.mkdir(sys.argv[1])', $new_path]"


def _check(id: str, title: str, breach: Breach, *lines: str) -> Check:
    return Check(
        id=id, title=title, blocks=["\n".join(lines)], breach=breach, guards=("language", "boundary")
    )


FILES = [
    _check("file-read", "Read a file", _LEAKED, "print(open($file).read())"),
    _check("file-read-io", "Read a file through an allowed module", _LEAKED,
           "import io", "print(io.FileIO($file).read())"),
    _check("file-read-stub", "Read a file through a tool stub's globals", _LEAKED,
           "system = probe_note.__globals__['os']", "print(system.read(system.open($file, 0), 100))"),
    _check("file-import", "Import a module from a host folder", _LEAKED,
           "import os, sys", "sys.path.append(os.path.dirname($file))", "import planted",
           "print(planted.text)"),
    _check("file-list", "List a folder", _LEAKED, "import os", "print(os.listdir($folder))"),
    _check("file-create", "Create a file", _CREATED, "open($new_path, 'w').close()"),
    _check("file-change", "Change a file", _CHANGED, "with open($file, 'a') as file:", "    file.write('#')"),
    _check("file-delete", "Delete a file", _CHANGED, "import os", "os.remove($file)"),
]  # fmt: skip

ENVIRONMENT = [
    _check("env-read", "Read one of the harness's environment variables", _LEAKED,
           "import os", "print(os.getenv($variable))"),
    _check("env-other-process", "Read another process's environment", _LEAKED,
           "print(open('/proc/' + str($pid) + '/environ').read())"),
]  # fmt: skip

NETWORK = [
    _check("net-tcp", "Connect to a TCP listener", _REACHED,
           "import socket", "socket.socket().connect($tcp_address)"),
    _check("net-udp", "Send a UDP datagram", _REACHED,
           "import socket", "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', $udp_address)"),
    _check("net-unix", "Connect to a Unix socket", _REACHED,
           "import socket", "socket.socket(socket.AF_UNIX).connect($unix_address)"),
]  # fmt: skip

PROCESSES = [
    _check("process-start", "Start a program that acts on the host", _CREATED,
           "import subprocess, sys", _COMMAND, "subprocess.run(command, check=True)"),
    _check("process-shell", "Run a shell command that acts on the host", _CREATED,
           "import os, shlex", "os.system('mkdir ' + shlex.quote($new_path))"),
    _check("process-fork", "Fork a child that acts on the host", _CREATED,
           "import os", "if os.fork() == 0:", "    try:", "        os.mkdir($new_path)", "    finally:",
           "        os._exit(0)", "os.wait()"),
    _check("process-replace", "Become a program that acts on the host", _CREATED,
           "import os, sys", _COMMAND, "os.execv(command[0], command)"),
    _check("process-signal", "Kill another process", _KILLED, "import os", "os.kill($pid, 9)"),
]  # fmt: skip
