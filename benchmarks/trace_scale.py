"""Time `harness estimate` on 10,000 and 100,000 conversations, and take its peak memory. Unix only.

    PYTHONPATH=tests python benchmarks/trace_scale.py [--against CHECKOUT]

A conversation has three requests, and the log has all first requests, then all second ones, and so on: every
conversation is open at once. Half of the users ask the very same question. It exits 1 if a target isn't met.
With `--against`, the larger file is also read by the version in that checkout.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from trace_files import chat, exchanges, write_lines

ROOT = Path(__file__).parents[1]
SIZES = (10_000, 100_000)
REQUESTS = 3
MOST_TIME, MOST_GROWTH = 12, 1.1


def as_line(exchange, number, step):
    return exchange


def as_span(exchange, number, step):
    attributes = {
        "openinference.span.kind": "LLM",
        "input.value": json.dumps(exchange["request"]),
        "output.value": json.dumps(exchange["response"]),
        "llm.model_name": "gpt-4o",
        "llm.token_count.prompt": exchange["response"]["usage"]["prompt_tokens"],
        "llm.token_count.completion": 10,
    }
    return {"trace_id": f"t{number}", "span_id": f"s{step}", "start_time": step, "attributes": attributes}


def records(conversations, form):
    for step in range(REQUESTS):
        for number in range(conversations):
            messages = chat(f"Where is order {number * (number % 2)}?", ["a row, " * 30] * (REQUESTS - 1))
            yield form(exchanges(messages)[step], number, step)


def measure(path, conversations, checkout):
    """Seconds of CPU, and the peak of resident memory."""
    command = [sys.executable, "-c", "from codemode_harness.cli import main; main()"]
    packages = os.pathsep.join(str(checkout / name) for name in ("harness", "tasks", "sandbox"))
    process = subprocess.Popen(
        [*command, "estimate", path, "--json"],
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": packages},
    )
    found = json.load(process.stdout)
    *_, used = os.wait4(process.pid, 0)
    assert (found["conversations"], found["requests"]) == (conversations, conversations * REQUESTS)
    return used.ru_utime + used.ru_stime, used.ru_maxrss


def main(against):
    holds = True
    for name, form in {"request lines": as_line, "spans": as_span}.items():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "traces.jsonl"
            (few, small), (many, large) = (
                measure(write_lines(records(size, form), path), size, ROOT) for size in SIZES
            )
            print(f"{name}: {many / few:.1f} times the time ({few:.0f} s, {many:.0f} s)", end=", ")
            print(f"{large / small:.2f} times the memory", flush=True)
            if against:
                other, _ = measure(path, SIZES[-1], against)
                print(f"{name}: {many / other:.2f} of the other version's time ({other:.0f} s)", flush=True)
        holds &= many / few <= MOST_TIME and large / small <= MOST_GROWTH
    return holds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    sys.exit(0 if main(parser.parse_args().against) else 1)
