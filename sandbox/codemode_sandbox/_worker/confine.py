"""What the kernel enforces on a worker."""

import ctypes
import errno
import mmap
import os
import resource
import signal
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_PR_SET_DUMPABLE = 4

# Nothing here makes a file descriptor or names a path or another process.
ALLOWED_SYSCALLS = (
    *("read", "write", "exit", "exit_group"),
    *("brk", "munmap", "mremap", "madvise"),
    *("futex", "getpid", "gettid", "getrandom", "sched_yield"),
    *("rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "restart_syscall"),
    *("clock_gettime", "clock_getres", "gettimeofday", "time", "clock_nanosleep", "nanosleep"),
)
ALLOWED_WITHOUT_EXEC = ("mmap", "mprotect")


class Seccomp:
    """Built once in the fork server, and loaded by each worker."""

    def __init__(self) -> None:
        try:
            import pyseccomp
        except (ImportError, OSError, RuntimeError) as error:
            raise SystemExit(f"it needs libseccomp (Debian: apt install libseccomp2): {error}") from None

        self._filter = pyseccomp.SyscallFilter(pyseccomp.ERRNO(errno.EPERM))
        for name in ALLOWED_SYSCALLS:
            self._filter.add_rule(pyseccomp.ALLOW, name)
        for name in ALLOWED_WITHOUT_EXEC:
            self._filter.add_rule(
                pyseccomp.ALLOW, name, pyseccomp.Arg(2, pyseccomp.MASKED_EQ, mmap.PROT_EXEC, 0)
            )

    def load(self) -> None:
        self._filter.load()
        try:
            os.close(os.open(os.devnull, os.O_RDONLY))
        except PermissionError:
            return
        raise OSError("the seccomp filter was accepted but has no effect")


def limit_memory(megabytes: int) -> None:
    """The code gets this much on top of what the interpreter already holds."""
    held = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
    limit = held + megabytes * 2**20
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def die_with_parent(parent: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def forbid_tracing() -> None:
    """Other processes of the same user can then reach neither this one's memory nor its descriptors."""
    _prctl(_PR_SET_DUMPABLE, 0)


def _prctl(option: int, value: int) -> None:
    if ctypes.CDLL(None, use_errno=True).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))):
        raise OSError(ctypes.get_errno(), "prctl failed")
