"""Watching the processes that a test started, any of which may end while it is looked at."""

import time
from contextlib import suppress

import psutil


def descendants(pid, command=""):
    """Pids below `pid` with `command` in their command line, each before its own children."""
    found = []
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if not command or command in " ".join(process.cmdline()):
                found.append(process.pid)
    return found


def status(pid):
    try:
        return psutil.Process(pid).status()
    except psutil.NoSuchProcess:
        return psutil.STATUS_DEAD


def alive(pid):
    # An orphan stays a zombie where nothing reaps it, as in a container.
    return status(pid) not in (psutil.STATUS_DEAD, psutil.STATUS_ZOMBIE)


def busy(pid):
    """Whether it is using a CPU, or waiting for one."""
    return status(pid) == psutil.STATUS_RUNNING


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()
