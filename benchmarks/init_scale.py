"""Time `harness init` on more and more conversations, and take its peak memory. Unix only.

    PYTHONPATH=tests python benchmarks/init_scale.py

Each conversation has two turns and a system prompt of its own. It exits 1 if a target isn't met.
"""

import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from trace_files import chat, whole, write_lines

MOST_TIME, MOST_GROWTH = 12, 1.2
WORDS = [f"word{number}" for number in range(5000)]


def records(conversations):
    draw = random.Random(0)
    for number in range(conversations):
        first, second = (" ".join(draw.choices(WORDS, k=12)) for _ in range(2))
        yield whole([*chat(first, system=f"This is caller {number}."), *chat(second)[1:]])


def measure(conversations, tasks):
    """Seconds of CPU, and the peak of resident memory."""
    with tempfile.TemporaryDirectory() as folder:
        path = write_lines(records(conversations), Path(folder) / "traces.jsonl")
        command = [sys.executable, "-c", "from codemode_harness.cli import main; main()"]
        process = subprocess.Popen(
            [*command, "init", path, "--tasks", str(tasks), "-o", folder], stdout=subprocess.PIPE, text=True
        )
        printed = process.stdout.read()
        *_, used = os.wait4(process.pid, 0)
    assert f"has {tasks:,} tasks" in printed
    return used.ru_utime + used.ru_stime, used.ru_maxrss


def main():
    (few, small), (more, _), (many, large) = measure(6000, 600), measure(6000, 6000), measure(60_000, 600)
    print(f"Of 6,000 conversations, 600 tasks take {few:.1f} s and 6,000 take {more:.1f} s.")
    print(f"Of 60,000, 600 tasks take {many:.1f} s and {large / small:.2f} times the memory.")
    return max(more, many) / few <= MOST_TIME and large / small <= MOST_GROWTH


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
