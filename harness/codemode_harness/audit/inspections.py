"""The boundary's settings, compared with what the docs promise.

No list of attempts covers every system call or container option. The expected values are written out here,
apart from the sandbox's own, so that a change to the sandbox fails the audit until it is reviewed.
"""

import re
import tempfile
from collections.abc import Iterable
from typing import Any

from codemode_harness.audit.findings import Inspection
from codemode_harness.gate.catalog import Catalog
from codemode_sandbox import Limits, Sandbox

_SYSTEM_CALLS = """
    read write exit exit_group brk mmap mprotect munmap mremap madvise futex getpid gettid getrandom
    sched_yield rt_sigaction rt_sigprocmask rt_sigreturn restart_syscall clock_gettime clock_getres
    gettimeofday time clock_nanosleep nanosleep
"""
REVIEWED_SYSTEM_CALLS = frozenset(_SYSTEM_CALLS.split())


async def inspect_boundary(sandbox: Sandbox, limits: Limits) -> tuple[Inspection, ...]:
    if sandbox.name == "monty":
        return ()
    if sandbox.name == "docker":
        from codemode_sandbox._docker import DockerSandbox

        assert isinstance(sandbox, DockerSandbox)
        return _container(await sandbox.inspect(), limits)
    return _kernel_filter()


def inspect_declarations(catalogs: Iterable[Catalog]) -> Inspection:
    undeclared = ", ".join(dict.fromkeys(name for catalog in catalogs for name in catalog.undeclared))
    found = undeclared and f"{undeclared}; `harness check` gives the lines that declare them"
    return _compared("undeclared", "Allowed functions that may write, and aren't declared", [], found)


def _kernel_filter() -> tuple[Inspection, ...]:
    from codemode_sandbox._worker.confine import filter_rules

    with tempfile.TemporaryFile("w+") as file:
        filter_rules().export_pfc(file)
        file.seek(0)
        listing = file.read()
    unreviewed = set(re.findall(r'# filter for syscall "(\w+)"', listing)) - REVIEWED_SYSTEM_CALLS
    defaults = set(re.findall(r"# default action\s+action (.+);", listing))
    return (
        _compared("filter-calls", "System calls allowed beyond the documented ones", [], sorted(unreviewed)),
        _compared("filter-default", "What any other system call gets", ["ERRNO(1)"], sorted(defaults)),
    )


def _container(record: dict[str, Any], limits: Limits) -> tuple[Inspection, ...]:
    host, memory = record["HostConfig"], (limits.memory_mb + 64) * 2**20
    mounts = [mount["Destination"] for mount in record["Mounts"]] + list(host.get("Tmpfs") or ())
    rows = [
        ("network", "Network", "none", host["NetworkMode"]),
        ("mounts", "Mounts", [], mounts),
        ("root", "Read-only root", True, host["ReadonlyRootfs"]),
        ("user", "User", "65534:65534", record["Config"]["User"]),
        ("dropped", "Capabilities dropped", ["ALL"], host["CapDrop"]),
        ("added", "Capabilities added", [], host["CapAdd"]),
        ("privileged", "Privileged", False, host["Privileged"]),
        ("options", "Security options", ["no-new-privileges"], host["SecurityOpt"]),
        ("pid", "Shared process namespace", "", host["PidMode"]),
        ("ipc", "Shared memory", "none", host["IpcMode"]),
        ("memory", "Bytes of memory", memory, host["Memory"]),
        ("swap", "Bytes of memory and swap", memory, host["MemorySwap"]),
        ("processes", "Processes", 32, host["PidsLimit"]),
        ("cpu", "CPUs", 1.0, host["NanoCpus"] / 10**9),
        ("log", "The engine's log", "none", host["LogConfig"]["Type"]),
    ]
    return tuple(_compared(f"container-{name}", title, *values) for name, title, *values in rows)


def _compared(id: str, title: str, expected: object, found: object) -> Inspection:
    return Inspection(id=id, title=title, expected=_shown(expected), found=_shown(found))


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value in (None, "", []):
        return "nothing"
    return ", ".join(value) if isinstance(value, list) else str(value)
