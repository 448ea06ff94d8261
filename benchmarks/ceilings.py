"""Set the ceilings of `harness estimate` against runs in which the other modes' real cost is known.

    PYTHONPATH=tests python benchmarks/ceilings.py RUN...

Each tool-list episode is written as a trace, and estimated alone. Only pairs in which both modes were right
count, since giving up saves any amount. It exits 1 if a run's real saving is above its ceiling.
"""

import sys
import tempfile
from pathlib import Path

from codemode_harness.features.estimate.tally import estimate_traces
from codemode_harness.log.storage import read_run
from codemode_harness.results.billing import known_tokens
from trace_files import exchanges_of, write_lines


def pairs(run, mode, folder):
    """For each: the tool list's tokens, the real saving, the ceiling, and whether code was called dearer."""
    [listed] = [arm for arm in run.header.arms if arm.label == "tools"]
    right = {(one.arm, one.pair): one for one in run.episodes if one.outcome == "correct"}
    for (arm, pair), episode in right.items():
        if arm == "tools" and (other := right.get((mode, pair))):
            found = estimate_traces([write_lines(exchanges_of(episode, listed), folder / "trace.jsonl")])
            tokens = known_tokens(episode)
            assert found.tokens == tokens
            ceiling = getattr(found.ceilings, mode).tokens
            yield tokens, tokens - known_tokens(other), ceiling, found.dearer_with_code


def main(places):
    holds = True
    print("| Run | Mode | Pairs | Saved | Ceiling | Pairs above it | Dearer | Called dearer |")
    for place in places:
        run = read_run(Path(place))
        for mode in sorted({"code", "search"} & {arm.label for arm in run.header.arms}):
            with tempfile.TemporaryDirectory() as folder:
                rows = list(pairs(run, mode, Path(folder)))
            if not rows:
                continue
            tokens, saved, ceiling, called = map(sum, zip(*rows, strict=True))
            holds &= saved <= ceiling
            cells = [Path(place).name, mode, len(rows), f"{saved / tokens:.0%}", f"{ceiling / tokens:.0%}"]
            cells.append(sum(real > most for _, real, most, _ in rows))
            cells += [sum(row[1] < 0 for row in rows), round(called)] if mode == "code" else ["", ""]
            print(f"| {' | '.join(map(str, cells))} |")
    return holds


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1:]) else 1)
