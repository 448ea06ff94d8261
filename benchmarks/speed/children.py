"""Starting a contender, and reading its CPU time from outside. Linux only."""

import os
import sys
import time
from pathlib import Path

CONTENDERS = Path(__file__).with_name("contenders")
# Without cached bytecode, an import would be timed with its compilation.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
ENVIRONMENT |= {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}


def command(script, peers_python):
    """`script` is a file in contenders/ and its arguments."""
    name, *arguments = script.split()
    is_peer = any(peer in script for peer in ("sdk", "smolagents", "pydantic_ai", "inspect_ai"))
    python = peers_python if is_peer else sys.executable
    return [python, str(CONTENDERS / name)], arguments


def cpu_seconds(pid):
    """Of a process and all its descendants, running or ended."""
    try:
        own = time.clock_gettime(~pid << 3 | 2)  # As clock_getcpuclockid(3) makes it.
        ended = sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]))
        lists = [file.read_text() for file in Path(f"/proc/{pid}/task").glob("*/children")]
    except OSError:
        return 0.0
    running = sum(cpu_seconds(int(child)) for children in lists for child in children.split())
    return own + ended / os.sysconf("SC_CLK_TCK") + running
