"""Time how long the page of a run of 2,000 episodes takes to write, and to open in Chromium.

    python benchmarks/report_page.py RUN

The large run is RUN's own pairs, copied under new ids until there are enough. It needs chromium on PATH.
"""

import os
import shutil
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright

from codemode_harness.log.storage import Run, read_run
from codemode_harness.report.finished import FinishedRun, page_of
from codemode_harness.results.pairs import whole_pairs

EPISODES = 2000
OPENINGS = 5
# From the start of the navigation until a frame has been drawn after the page's script has run.
TIME_TO_OPEN = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"


def enlarged(run: Run) -> Run:
    tasks, episodes = [], []
    for number, pair in enumerate(islice(cycle(whole_pairs(run)[0]), EPISODES // len(run.header.arms))):
        tasks.append(pair.task.model_copy(update={"id": f"{pair.task.id}-{number}"}))
        for episode in pair.episodes.values():
            # A comment makes each copy's code its own, so that no highlighting is reused.
            transcript = tuple(
                one.model_copy(
                    update={"content": one.content.replace("```python\n", f"```python\n# {number}\n")}
                )
                for one in episode.transcript
            )
            copy = {"task": tasks[-1].id, "repeat": 0, "phrasing": 0, "transcript": transcript}
            episodes.append(episode.model_copy(update=copy))
    suite = run.header.suite.model_copy(update={"tasks": tuple(tasks)})
    header = run.header.model_copy(update={"suite": suite, "repeats": 1, "phrasings": 1})
    return Run(run.folder, header, tuple(episodes))


def main(folder: Path) -> None:
    run = enlarged(read_run(folder))
    started = time.perf_counter()
    page = page_of(FinishedRun(run)).encode()
    taken = time.perf_counter() - started
    print(f"{len(run.episodes):,} episodes: {len(page) / 1e6:.1f} MB, written in {taken:.1f} s")
    seconds, worked = [], []
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        path = Path(scratch, "report.html")
        path.write_bytes(page)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        for _ in range(OPENINGS):
            tab = browser.new_page()
            devtools = tab.context.new_cdp_session(tab)
            devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
            tab.goto(path.as_uri())
            seconds.append(tab.evaluate(TIME_TO_OPEN) / 1000)
            metrics = devtools.send("Performance.getMetrics")["metrics"]
            worked += [metric["value"] for metric in metrics if metric["name"] == "TaskDuration"]
            assert tab.locator(".task").count() == len(run.header.suite.tasks)
            tab.close()
        print(f"Opened in {median(seconds):.2f} s (median of {OPENINGS}; slowest {max(seconds):.2f} s)")
        print(f"The page's main thread worked for {median(worked):.2f} s of that")
        print(f"Chromium {browser.version}, {os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
