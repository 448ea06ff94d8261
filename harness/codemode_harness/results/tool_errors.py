"""Warn where the errors of a user's own tools look like an outage, or fall on one arm."""

from collections.abc import Iterator, Sequence
from itertools import combinations, groupby
from math import comb

from codemode_harness.log.format import Episode
from codemode_harness.log.reading import Run
from codemode_harness.results import stats
from codemode_harness.results.pairs import whole_pairs
from codemode_harness.words import counted


def tool_error_warnings(run: Run) -> Iterator[str]:
    if not run.header.suite.outside_tools:
        return
    place = {episode.pair: number for number, episode in enumerate(run.episodes)}
    pairs = sorted(whole_pairs(run)[0], key=lambda pair: place[pair.task.id, pair.repeat, pair.phrasing])
    hit = {
        arm.label: [_met_an_error(pair.episodes[arm.label]) for pair in pairs]
        for arm in run.header.arms
        if arm.traits.has_tools
    }
    in_time = [any(arms) for arms in zip(*hit.values(), strict=True)]
    if _chance_of_so_few_stretches(in_time) <= stats.ALPHA:
        first, last = in_time.index(True) + 1, len(in_time) - in_time[::-1].index(True)
        yield (
            f"Tool errors came in a bunch: {counted(sum(in_time), 'pair')} met one, all from number {first} "
            f"to {last} of {len(in_time)}. If the tools were failing for a while, those misses aren't the "
            "model's: mend the tools and run again."
        )
    for a, b in combinations(hit, 2):
        gaps = [one - other for one, other in zip(hit[a], hit[b], strict=True)]
        if stats.mcnemar_p(gaps.count(1), gaps.count(-1)) <= stats.ALPHA:
            more, fewer = (a, b) if sum(gaps) > 0 else (b, a)
            yield (
                f"Tool errors fell mostly on {more}: {counted(sum(hit[more]), 'episode')} met one, against "
                f"{sum(hit[fewer])} in {fewer}. Read them with `harness show`, to see whether the model's "
                "calls or the tools were at fault."
            )


def _met_an_error(episode: Episode) -> bool:
    return any(call.decision in ("tool_error", "timeout") for call in episode.calls)


def _chance_of_so_few_stretches(hits: Sequence[bool]) -> float:
    """The runs test: how often this many hits, placed at random, would lie in as few unbroken stretches."""
    total, count = len(hits), sum(hits)
    stretches = sum(is_hit for is_hit, _ in groupby(hits))
    ways = sum(comb(count - 1, n - 1) * comb(total - count + 1, n) for n in range(1, stretches + 1))
    return ways / comb(total, count) if count else 1.0
