"""What the kernel enforces on a worker."""

import ctypes
import errno
import mmap
import os
import resource
import signal
from collections.abc import Callable
from functools import cache
from typing import Any, BinaryIO

_PR_SET_PDEATHSIG = 1
_PR_SET_DUMPABLE = 4
_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER = 22, 2
_PR_SET_NO_NEW_PRIVS = 38
_INSTRUCTION_BYTES = 8

# None of these system calls makes a file descriptor, or names a path or another process.
ALLOWED_SYSCALLS = (
    *("read", "write", "exit", "exit_group"),
    *("brk", "munmap", "mremap", "madvise"),
    *("futex", "getpid", "gettid", "getrandom", "sched_yield"),
    *("rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "restart_syscall"),
    *("clock_gettime", "clock_getres", "gettimeofday", "time", "clock_nanosleep", "nanosleep"),
)
ALLOWED_WITHOUT_EXEC = ("mmap", "mprotect")


class _Program(ctypes.Structure):
    """The kernel's `sock_fprog`."""

    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


class Seccomp:
    """The seccomp filter, which is compiled once in the fork server and loaded by each worker."""

    def __init__(self) -> None:
        instructions = _from_a_child(_compile_filter)
        self._program = _Program(len(instructions) // _INSTRUCTION_BYTES, instructions)
        _libc_prctl()

    def load(self) -> None:
        _prctl(_PR_SET_NO_NEW_PRIVS, 1)
        _prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.addressof(self._program))
        try:
            os.close(os.open(os.devnull, os.O_RDONLY))
        except PermissionError:
            return
        raise OSError("the seccomp filter was accepted but has no effect")


def filter_rules() -> Any:
    """The filter as a `pyseccomp.SyscallFilter`, which an audit also reads."""
    import pyseccomp

    rules = pyseccomp.SyscallFilter(pyseccomp.ERRNO(errno.EPERM))
    for name in ALLOWED_SYSCALLS:
        rules.add_rule(pyseccomp.ALLOW, name)
    for name in ALLOWED_WITHOUT_EXEC:
        rules.add_rule(pyseccomp.ALLOW, name, pyseccomp.Arg(2, pyseccomp.MASKED_EQ, mmap.PROT_EXEC, 0))
    return rules


def _compile_filter(output: BinaryIO) -> None:
    filter_rules().export_bpf(output)


def _from_a_child(write: Callable[[BinaryIO], None]) -> bytes:
    """Run `write` in a child and return its bytes, so that pyseccomp's imports don't slow later forks."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            write(os.fdopen(writing, "wb", closefd=False))
            os._exit(0)
        except Exception as error:
            os.write(writing, str(error).encode())
        finally:
            os._exit(1)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        written = pipe.read()
    if os.waitpid(child, 0)[1]:
        cause = written.decode(errors="replace")
        raise SystemExit(f"it needs libseccomp (Debian: apt install libseccomp2): {cause}")
    return written


def limit_memory(megabytes: int) -> None:
    """Let the process use this much memory on top of what the interpreter already holds."""
    sizes = os.open("/proc/self/statm", os.O_RDONLY)  # `open` would make the fork copy ~100 more pages.
    held = int(os.read(sizes, 200).split()[0]) * mmap.PAGESIZE
    os.close(sizes)
    limit = held + megabytes * 2**20
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def die_with_parent(parent: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def forbid_tracing() -> None:
    """Stop other processes of the same user from reaching this one's memory or descriptors."""
    _prctl(_PR_SET_DUMPABLE, 0)


@cache
def _libc_prctl() -> Callable[..., int]:
    prctl = ctypes.CDLL(None, use_errno=True).prctl
    prctl.argtypes = (ctypes.c_int, *[ctypes.c_ulong] * 4)
    return prctl


def _prctl(option: int, value: int, address: int = 0) -> None:
    if _libc_prctl()(option, value, address, 0, 0):
        raise OSError(ctypes.get_errno(), "prctl failed")
