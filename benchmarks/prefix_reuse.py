"""The embedded model on the same tasks: without prefix reuse, with it, and with requests batched too.

    python benchmarks/prefix_reuse.py [--tasks 4] [--model local]

Each setting starts a new engine. The time runs from the first episode's start to the last one's end.
"""

import argparse
import asyncio
import tempfile
import time
from pathlib import Path

from codemode_harness.log.storage import read_run
from codemode_harness.report.progress import ProgressDisplay
from codemode_harness.results.analysis import summarize
from codemode_harness.run import runner
from codemode_harness.run.settings import Settings

SETTINGS = {
    "no reuse": {"provider_options": {"cache_prompt": False}},
    "reuse": {},
    "reuse, -j 2": {"jobs": 2},
    "reuse, -j 4": {"jobs": 4},
}


class Stopwatch(ProgressDisplay):
    def started(self, *arguments, **keywords):
        super().started(*arguments, **keywords)
        self.start = time.perf_counter()

    def finished(self, episode):
        super().finished(episode)
        self.seconds = time.perf_counter() - self.start


def measure(given):
    with tempfile.TemporaryDirectory() as folder, Stopwatch() as watch:
        run = read_run(asyncio.run(runner.run(Settings.parse(given | {"out": Path(folder)}), watch)))
    arms = summarize(run).modes.values()
    counts = ("round_trips", "input_tokens", "cached_tokens", "output_tokens")
    return watch.seconds, *(sum(getattr(arm, count) or 0 for arm in arms) for count in counts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=4)
    parser.add_argument("--model", default="local")
    parser.add_argument("--max-steps", type=int, default=2)
    parser.add_argument("--only", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    asked = vars(parser.parse_args())
    first = None
    print(f"{'':12} {'seconds':>8} {'speed':>6} {'requests':>9} {'cached':>7} {'written':>8}")
    for name in asked.pop("only"):
        seconds, requests, read, cached, written = measure(asked | SETTINGS[name])
        first = first or seconds
        row = f"{seconds:8.0f} {first / seconds:5.1f}x {requests:9} {cached / read:7.0%} {written:8}"
        print(f"{name:12} {row}", flush=True)


if __name__ == "__main__":
    main()
