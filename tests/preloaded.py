"""A Python that has made its slow imports once, and forks a copy of itself for each program.

The program is still a process of its own, with its own arguments, streams, folder and environment, and it
leaves nothing behind for the next. Only its parent differs. Run as a script, this file is that Python.
"""

import gc
import marshal
import os
import select
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType

_ENVIRONMENT = dict(os.environ)
_MOST_BYTES = 1_000_000
# It stands where `python` would: the program ends when it is killed, and it ends as the program does.
_PROXY = """
import _signal, _socket, marshal, posix, sys
line = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
line.connect(sys.argv[1])
streams = b"".join(fd.to_bytes(4, sys.byteorder) for fd in (0, 1, 2))
request = marshal.dumps((sys.argv[2:], posix.getcwd(), posix.environ))
line.sendmsg([request], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
pid, status = line.recv(16), int(line.recv(16))
if status < 0:
    if -status != _signal.SIGKILL:
        _signal.signal(-status, _signal.SIG_DFL)
    posix.kill(posix.getpid(), -status)
posix._exit(status)
"""


class Preloaded(ExitStack):
    """It starts at its first use, by running the code `imports`, and ends when it is closed."""

    def __init__(self, imports):
        super().__init__()
        self._imports, self._address = imports, None

    def command(self, words):
        """What to run in place of `python WORDS`, where the words are `-c CODE ...` or `SCRIPT ...`."""
        return [sys.executable, "-I", "-S", "-c", _PROXY, self._listening(), *words]

    def start(self, words, env, stderr=None):
        """Start `python WORDS` with no proxy, for a test that needs its pid. `stderr` may be `PIPE`."""
        return _Process(self._listening(), words, env, stderr)

    def _listening(self):
        if self._address is None:
            self._address = str(Path(self.enter_context(TemporaryDirectory()), "socket"))
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
                listener.bind(self._address)
                listener.listen()
                command = [sys.executable, __file__, str(listener.fileno()), self._imports]
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "pass_fds": [listener.fileno()]}
                server = subprocess.Popen(command, env=_ENVIRONMENT, cwd="/", start_new_session=True, **pipes)
            self.enter_context(server).wait()
        return self._address


def reads_like_ours(env):
    """Whether a Python would start alike in this environment: a copy can't read PYTHONPATH and such again."""
    return all(_ENVIRONMENT.get(name) == value for name, value in env.items() if name.startswith("PYTHON"))


class _Process(ExitStack):
    """The parts of `Popen` that tests use, with pipes of text. Leaving the `with` block kills it."""

    returncode = None

    def __init__(self, address, words, env, stderr):
        super().__init__()
        self._line = self.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        self._line.connect(address)
        their_stdin, self.stdin = self._pipe("w")
        their_stdout, self.stdout = self._pipe("r")
        their_stderr, self.stderr = self._pipe("r") if stderr else (os.dup(2), None)
        theirs = [their_stdin, their_stdout, their_stderr]
        request = marshal.dumps((list(map(str, words)), str(Path.cwd()), dict(env)))
        socket.send_fds(self._line, [request], theirs)
        for fd in theirs:
            os.close(fd)
        self.pid = int(self._line.recv(16))
        self.callback(self.wait)
        self.callback(self.kill)

    def _pipe(self, our_mode):
        reading, writing = os.pipe()
        theirs, ours = (reading, writing) if our_mode == "w" else (writing, reading)
        return theirs, self.enter_context(os.fdopen(ours, our_mode))

    def communicate(self):
        with ThreadPoolExecutor(1) as thread:
            out, errors = thread.submit(self.stdout.read), self.stderr.read()
        self.wait()
        return out.result(), errors

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def send_signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def wait(self, timeout=60):
        if self.returncode is None:
            self._line.settimeout(timeout)
            self.returncode = int(self._line.recv(16))
        return self.returncode


def _fork_for_each_request(listener):
    """Returns only in a program's process, with its request."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        if sys.stdin in select.select([listener, sys.stdin], [], [])[0]:
            os._exit(0)
        with listener.accept()[0] as line:
            if os.fork():
                continue
            listener.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            request, streams, _, _ = socket.recv_fds(line, _MOST_BYTES, 3)
            if not request:
                os._exit(0)
            if (pid := os.fork()) == 0:
                os.setpgid(0, 0)
                for number, fd in enumerate(streams):
                    os.dup2(fd, number)
            for fd in streams:
                os.close(fd)
            if pid:
                _watch(pid, line)
            return marshal.loads(request)


def _watch(pid, line):
    """Report the program's pid and then its status, and end its group when the line is closed."""
    try:
        with suppress(OSError):
            os.setpgid(pid, pid)
        line.send(b"%d" % pid)
        # It isn't reaped until the line is closed, so that no signal can reach another with its pid.
        if line not in select.select([line, os.pidfd_open(pid)], [], [])[0]:
            ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
            line.send(b"%d" % (ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status))
            line.recv(1)
    finally:
        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        os._exit(0)


def _run(words, folder, env):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update({os.fsdecode(name): os.fsdecode(value) for name, value in env.items()})
    main = sys.modules["__main__"] = ModuleType("__main__")
    if words[0] == "-c":
        source, sys.argv, place = words[1], ["-c", *words[2:]], ""
    else:
        script = Path(words[0]).absolute()
        source, sys.argv, place = script.read_bytes(), words, str(script.resolve().parent)
        main.__file__ = str(script)
    sys.path.insert(0, place)
    exec(compile(source, getattr(main, "__file__", "<string>"), "exec"), vars(main))


if __name__ == "__main__":
    if os.fork():  # So that a test which looks at its own descendants doesn't find this one.
        os._exit(0)
    del sys.path[0]
    exec(sys.argv[2], {"__name__": "imports"})
    gc.freeze()
    _run(*_fork_for_each_request(socket.socket(fileno=int(sys.argv[1]))))
