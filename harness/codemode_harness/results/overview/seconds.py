"""How long tasks took, whether one arm is shown to be the faster, and when that can't be told."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

from codemode_harness.log.format import ArmRecord, Header, PairKey
from codemode_harness.log.storage import Run
from codemode_harness.results import stats
from codemode_harness.results.pairs import Pair, by_template
from codemode_harness.results.pairwise import Labels
from codemode_harness.results.summary import Latency, Speed

_NOTICEABLE = 0.1
"""Times that differ by less than this share are alike. Two that differ by more never print the same."""
_LEAST_WAIT = 0.1
"""Seconds. The harness's own work may take nearly as long."""
_HOSTED_JOBS = 8
"""How many episodes run at a time at a vendor, unless the run's settings say."""
_MOST_APART = 0.25
"""The share of pairs whose episodes may have run far apart. A resume or an outage parts a few."""


def latency(seconds: Sequence[float]) -> Latency | None:
    """The median and the 95th percentile, which lies between two episodes' times. None with no episode."""
    if not seconds:
        return None
    ordered, place = sorted(seconds), 0.95 * (len(seconds) - 1)
    below, above = ordered[math.floor(place)], ordered[math.ceil(place)]
    return Latency(median=median(ordered), p95=below + (above - below) * (place % 1))


def speed(pairs: Sequence[Pair], arms: Labels, comparisons: int, *, is_fair: bool) -> Speed | None:
    """The second arm's median over the first's, and whether the pairs bear that out."""
    of_a, of_b = (median([pair.episodes[arm].seconds for pair in pairs] or [0]) for arm in arms)
    if not (of_a > 0 and of_b > 0):
        return None
    ratio = of_b / of_a
    if not is_fair or abs(ratio - 1) < _NOTICEABLE:
        return Speed(ratio=ratio, finding="alike" if is_fair else "unfair")
    a, b = arms
    timed = (pair for pair in pairs if pair.episodes[a].seconds > 0 and pair.episodes[b].seconds > 0)
    ratios = by_template(timed, lambda pair: pair.episodes[b].seconds / pair.episodes[a].seconds)
    if len(ratios) >= stats.FEWEST_TEMPLATES:
        _, interval = stats.typical_ratio(ratios, stats.ALPHA / comparisons)
        if interval and (interval[1] < 1 if ratio < 1 else interval[0] > 1):
            return Speed(ratio=ratio, finding="faster" if ratio < 1 else "slower")
    return Speed(ratio=ratio, finding="unclear")


def why_unfair(run: Run, pairs: Sequence[Pair]) -> str | None:
    """Why the arms' seconds can't be set side by side, as a clause. None if the log shows no reason."""
    return next(_unfairness(run, pairs), None) if pairs else None


def _unfairness(run: Run, pairs: Sequence[Pair]) -> Iterator[str]:
    header = run.header
    episodes = [episode for pair in pairs for episode in pair.episodes.values()]
    if any(arm.model.scripted for arm in header.arms):
        yield "a script takes none of a model's time"
    if any(request.reused for episode in episodes for request in episode.requests):
        yield "some replies were used again, and took no time"

    is_own_server, spans = any(map(_is_on_an_own_server, header.arms)), _spans(run, pairs)
    sittings = [header.settings, *(resumption.settings for resumption in run.resumptions)]
    usual = 1 if is_own_server else _HOSTED_JOBS
    jobs = 1 if _is_serial(header) else max(settings.get("jobs") or usual for settings in sittings)
    # The log has the jobs that were asked for. Only pairs that interleave show that episodes overlapped.
    overlapped = jobs > 1 and max(spans) > len(header.arms)
    servers = len({episode.server for episode in episodes if episode.server}) or 1
    if overlapped and is_own_server and jobs > servers:
        yield f"up to {jobs} tasks at a time shared {'one server' if servers == 1 else f'{servers} servers'}"

    waits = {
        "a rate limit or an outage": any(episode.retries for episode in episodes),
        "approvals": "ask" in (header.writes.policy, header.flow_policy),
        "tools that several tasks shared": overlapped and header.suite.outside_tools,
    }
    causes = [cause for cause, is_possible in waits.items() if is_possible]
    if causes and _are_moved_by_waits(header.arms, pairs):
        yield f"they include waits for {', or for '.join(causes)}"

    is_apart = sum(span > 2 * jobs * len(header.arms) for span in spans) > _MOST_APART * len(spans)
    providers = list(map(_provider, header.arms))
    # Release 0.1.0 ran `openai/` in blocks too.
    if is_apart and (header.lab or "ollama" in providers or ("openai" in providers and header.method == 1)):
        yield "the setups took turns in blocks of tasks, and each block began on a cold cache"
    if providers.count("ollama") > 1:
        yield "the setups took turns on a server that caches only one prompt"
    if is_apart and run.resumptions:
        yield "many tasks were begun before a resume and finished after it"


def _provider(arm: ArmRecord) -> str:
    return arm.model.name.partition("/")[0]


def _is_on_an_own_server(arm: ArmRecord) -> bool:
    """Whether its requests compete for the user's own machine. A vendor's address is always https."""
    if _provider(arm) == "openai":
        return "http://" in (arm.model.server or "")
    return _provider(arm) in ("local", "ollama")


def _is_serial(header: Header) -> bool:
    is_stateful = header.suite.outside_tools and not header.suite.spec.get("parallel")
    return is_stateful or header.writes.policy == "ask"


def _spans(run: Run, pairs: Sequence[Pair]) -> list[int]:
    """For each pair, how many of the log's episodes ended from its first to its last."""
    places: dict[PairKey, list[int]] = defaultdict(list)
    for place, episode in enumerate(run.episodes):
        places[episode.pair].append(place)
    return [places[pair.key][-1] - places[pair.key][0] + 1 for pair in pairs]


def _are_moved_by_waits(arms: Sequence[ArmRecord], pairs: Sequence[Pair]) -> bool:
    """Whether some arm's median or 95th percentile would be noticeably lower without its waits.

    A wait for a retry, for a turn at a tool or for an approval is in no request's, call's or block's time.
    """
    for arm in arms:
        episodes, traits = [pair.episodes[arm.label] for pair in pairs], arm.traits
        timed = [
            min(one.seconds, one.model_seconds + one.tool_seconds + one.sandbox_seconds) for one in episodes
        ]
        if traits.has_own_loop or traits.is_gateway or traits.vendor_feature:
            # Nor is another program's own work, which is taken to be the least that any episode has left.
            own_work = min(one.seconds - part for one, part in zip(episodes, timed, strict=True))
            timed = [part + own_work for part in timed]
        shown, without = latency([one.seconds for one in episodes]), latency(timed)
        assert shown and without
        for whole, rest in ((shown.median, without.median), (shown.p95, without.p95)):
            if whole - rest > max(_LEAST_WAIT, _NOTICEABLE * whole):
                return True
    return False
