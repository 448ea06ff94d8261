"""The `harness` command as a process of its own, for tests that signal it, limit it or talk to it."""

import atexit
import os
import subprocess
import sys

from preloaded import Preloaded

_IMPORTS = """
import contextlib, io
from codemode_harness.cli import main
for command in ("compare", "serve"):
    with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
        main([command, "--help"])
"""
_PROGRAM = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job would ignore Ctrl-C.
{setup}
from codemode_harness.cli import main
main()
"""
_preloaded = Preloaded(_IMPORTS)
atexit.register(_preloaded.close)


def harness_process(words, env=os.environ, *, setup="", stderr=None, cold=False):
    """Start `harness WORDS` after the code `setup`, with pipes of text for its stdin and stdout.

    Unless it is `cold`, it is forked with its imports made. Its own children start as they do for a user.
    """
    program = ["-c", _PROGRAM.format(setup=setup), *map(str, words)]
    if cold or sys.platform != "linux":
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
        return subprocess.Popen([sys.executable, *program], env=env, text=True, **pipes)
    return _preloaded.start(program, env, stderr)
