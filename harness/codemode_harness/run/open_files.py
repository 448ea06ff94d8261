"""Make room for the connections and workers of many episodes at once."""

import sys
from contextlib import suppress

from codemode_harness.errors import UsageError

_FOR_THE_RUN = 128
_FOR_AN_EPISODE = 16
_FOR_A_SOURCE = 4


def allow_open_files(jobs: int, servers: int, sources: int = 0) -> None:
    """The usual limit is 1,024, or 256 on macOS. Processes started after this inherit the new one."""
    if sys.platform == "win32":
        return
    import resource

    each = _FOR_AN_EPISODE + servers + _FOR_A_SOURCE * sources
    needed = _FOR_THE_RUN + jobs * each
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= needed:
        return
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
        return
    raise UsageError(
        f"-j {jobs} may need {needed:,} open files, over the limit of {hard:,}. Lower -j, or raise ulimit -n."
    )
