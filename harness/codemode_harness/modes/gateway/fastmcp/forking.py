"""Runs a script in forks of one process that has made the script's imports, so that they are made once.

A script itself, with two roles:

- `forking.py serve LISTENER SCRIPT FOLDER...` calls SCRIPT's `warm_up`, and forks for each connection to the
  Unix socket LISTENER, a descriptor, until its input ends. It never sees a model's code or a tool's result.
- `forking.py run ADDRESS WORD...` stands where `python SCRIPT WORD...` would. A fork gets its streams and its
  environment, and calls SCRIPT's `main` with the words. When either ends, so does the other.
"""

import gc
import json
import os
import runpy
import select
import signal
import socket
import sys
import threading
import traceback
from contextlib import suppress

_LARGEST_REQUEST = 65_536


def run(address: str, *words: str) -> None:
    with socket.socket(socket.AF_UNIX) as line:
        line.connect(address)
        socket.send_fds(line, [json.dumps([words, dict(os.environ)]).encode()], [0, 1, 2])
        status = int(line.recv(16) or -signal.SIGKILL)
    sys.exit(status if status >= 0 else f"It was ended by signal {-status}.")


def serve(descriptor: str, script: str, *folders: str) -> None:
    # The folders go last on the path: they make `--user` installs work, and can't shadow a standard module.
    sys.path += [folder for folder in folders if folder not in sys.path]
    gc.disable()  # Imports make little garbage, and looking for it takes a tenth of their time.
    with suppress(Exception):  # A fork meets the same failure, and has a stream on which to tell of it.
        runpy.run_path(script)["warm_up"]()
    gc.freeze()  # Otherwise each fork's first collection copies every page.
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.socket(fileno=int(descriptor))
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as line:
            if os.fork() == 0:
                try:
                    os.setsid()
                    listener.close()
                    _keep(line, script)
                finally:
                    _end_the_group()
    os._exit(0)


def _keep(line: socket.socket, script: str) -> None:
    """Run the script in a child until that ends or the line closes, which a stuck child wouldn't see."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    request, streams, _, _ = socket.recv_fds(line, _LARGEST_REQUEST, 3)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    words, environment = json.loads(request)
    if (child := os.fork()) == 0:
        line.close()
        os.environ.update(environment)
        os._exit(_status_of(script, words))
    threading.Thread(target=_end_with, args=[line]).start()
    line.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def _status_of(script: str, words: list[str]) -> int:
    try:
        runpy.run_path(script)["main"](*words)
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def _end_with(line: socket.socket) -> None:
    with suppress(OSError):
        line.recv(1)
    _end_the_group()


def _end_the_group() -> None:
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    (serve if sys.argv[1] == "serve" else run)(*sys.argv[2:])
