"""The rows that need no server."""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from children import ENVIRONMENT, command


def block_ms(script, peers_python):
    start, arguments = command(script, peers_python)
    return float(_output([*start, *arguments]))


def start_ms(what, peers_python):
    """The median of three starts, after one that fills the caches."""
    harness = str(Path(sys.executable).with_name("harness"))
    words = [harness, what] if what.startswith("--") else [peers_python, "-c", what]
    times = []
    for _ in range(4):
        started = time.perf_counter()
        _output(words)
        times.append(time.perf_counter() - started)
    return 1000 * median(times[1:])


def _output(words):
    done = subprocess.run(words, env=ENVIRONMENT, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(words)} failed:\n{done.stderr[-3000:]}")
    return done.stdout
