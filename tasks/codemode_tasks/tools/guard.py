"""Runs a command, and ends it and all that it started when it exits or the harness lets go of its stderr.

A script: `python -I -S guard.py HARNESS_PID REACH COMMAND...`, as the leader of a new session. REACH is
`group` for its process group, or `all` to end, on Linux, even what has left that. It is a process of its own
because a tool that is stuck in C code can't notice anything, and a killed harness can't clean up.
"""

import os
import select
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36


def main(harness: int, reach: str, command: list[str]) -> None:
    if adopts := reach == "all" and sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # The command gets the chance to end cleanly; the guard stays to end whatever is left.
    signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        child = subprocess.Popen(command)
    except OSError as error:
        sys.exit(f"{command[0]}: {error.strerror}")
    try:
        reader_gone = select.poll()
        reader_gone.register(sys.stderr, select.POLLERR | select.POLLHUP)
        while child.poll() is None and os.getppid() == harness and not reader_gone.poll(50):
            pass
        if status := child.returncode:
            print(f"exit status {status}" if status > 0 else f"signal {-status}", file=sys.stderr, flush=True)
    finally:
        if adopts:
            _end_descendants()
        if os.getpgrp() == os.getpid():
            os.killpg(os.getpid(), signal.SIGKILL)
        child.kill()


def _end_descendants() -> None:
    """Kills every descendant. As each child dies, its own become ours."""
    with suppress(OSError):
        while children := Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
            for child in map(int, children):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
