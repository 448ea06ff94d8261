"""Whether a run can stand for production: how near its first arm came to the recorded conversations."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from codemode_harness.log.format import ArmRecord, Episode, Header, Recorded
from codemode_harness.results import stats, wording
from codemode_harness.results.display import numbers
from codemode_harness.results.display.names import arm_names, capitalized
from codemode_harness.results.pairs import Pair, deciding_matches, without_controls
from codemode_harness.results.summary import Closeness, Fidelity, NoVerdict
from codemode_harness.results.traffic.causes import likely_causes
from codemode_harness.words import counted

COUNT_FACTOR = 2
TOKENS_FACTOR = 1.5
"""How far from production a count, and the tokens a request, are too far."""
LEAST_GAP = 6
"""A smaller gap between two counts may be chance. Even 0 against 5 has p above ALPHA."""

_Replay = tuple[Recorded, list[Episode]]
"""A recorded conversation, and the first arm's episodes of it."""


def baseline_of(arms: Sequence[ArmRecord]) -> ArmRecord:
    """The arm that stands for production: the first that isn't set aside."""
    return next((first for first, _ in deciding_matches(arms)), (without_controls(arms) or arms)[0])


def is_word_for_word(header: Header) -> bool:
    """Whether recorded users' later turns were sent as they stand, whatever an arm had said."""
    return header.user is None and any(task.recorded and len(task.turns) > 1 for task in header.suite.tasks)


def why_no_verdict(header: Header, fidelity: Fidelity | None) -> NoVerdict | None:
    if fidelity and not fidelity.passed:
        return "fidelity"
    return "word_for_word" if is_word_for_word(header) else None


def check_fidelity(header: Header, planned: Iterable[Pair]) -> Fidelity | None:
    """The first arm against production, on the recorded tasks that it finished. None if there are none."""
    arm = baseline_of(header.arms)
    pairs = [pair for pair in planned if pair.task.recorded and pair.finished(arm.label)]
    if not (replays := _replays(pairs, arm.label)):
        return None
    sized = _with_tokens(replays)
    requests = _count([(was.requests, fmean(len(one.requests) for one in own)) for was, own in replays])
    calls = _count(_calls(replays))
    tokens = _tokens_a_request(sized) if sized else None
    found = Fidelity(
        arm=arm.label,
        tasks=len(replays),
        tasks_with_tokens=len(sized),
        requests=requests,
        calls=calls,
        tokens_a_request=tokens,
        passed=not (calls.is_off or (tokens and tokens.is_off)),
    )
    causes = () if found.passed else likely_causes(found, header, arm, pairs)
    name = arm_names(header.arms)[arm.label]
    said = _finding(found, name, has_recorded_tokens=any(was.tokens for was, _ in replays))
    return found.model_copy(update={"finding": said, "causes": causes})


def is_surely_off(header: Header, begun: Iterable[Pair]) -> bool:
    """Whether the first arm is so far off that more conversations won't mend it, however often one looks."""
    arm = baseline_of(header.arms).label
    replays = _replays([pair for pair in begun if pair.task.recorded and pair.finished(arm)], arm)
    # A ratio of totals can't take a zero, and the tenth only brings it nearer to 1.
    calls = [(was + 0.1, now + 0.1) for was, now in _calls(replays)]
    each = (_tokens_a_request([replay]) for replay in _with_tokens(replays))
    tokens = [(one.recorded, one.measured) for one in each]
    return _lies_beyond(calls, COUNT_FACTOR) or _lies_beyond(tokens, TOKENS_FACTOR)


def shortfall(fidelity: Fidelity) -> str:
    """What the first arm did that is too far from production, as a clause."""
    calls, tokens, said = fidelity.calls, fidelity.tokens_a_request, []
    if calls.is_off:
        said.append(
            f"made {counted(round(calls.measured), 'call')} where production made {calls.recorded:,.0f}"
        )
    if tokens and tokens.is_off:
        said.append(
            f"took {tokens.measured:,.0f} tokens a request where production took {tokens.recorded:,.0f}"
        )
    return f"{fidelity.arm} {', and '.join(said)}"


def _replays(pairs: Iterable[Pair], arm: str) -> list[_Replay]:
    by_task: dict[str, _Replay] = {}
    for pair in pairs:
        assert pair.task.recorded
        by_task.setdefault(pair.task.id, (pair.task.recorded, []))[1].append(pair.episodes[arm])
    return list(by_task.values())


def _calls(replays: Iterable[_Replay]) -> list[stats.Totals]:
    return [(was.calls, fmean(len(one.calls) for one in own)) for was, own in replays]


def _count(tasks: Sequence[stats.Totals]) -> Closeness:
    recorded, measured = map(sum, zip(*tasks, strict=True))
    return _closeness(recorded, measured, COUNT_FACTOR, LEAST_GAP)


def _closeness(recorded: float, measured: float, factor: float, least_gap: float = 0) -> Closeness:
    less, more = sorted((recorded, measured))
    return Closeness(
        recorded=recorded,
        measured=measured,
        ratio=measured / recorded if recorded else None,
        is_off=more >= factor * less and more - less >= least_gap,
    )


def _request_sizes(episodes: Iterable[Episode]) -> list[int]:
    """The tokens of each request that has its usage."""
    usages = (request.usage for episode in episodes for request in episode.requests)
    return [
        one.input_tokens + one.output_tokens
        for one in usages
        if one.input_tokens and one.output_tokens is not None
    ]


def _with_tokens(replays: Iterable[_Replay]) -> list[_Replay]:
    return [(was, own) for was, own in replays if was.tokens and _request_sizes(own)]


def _tokens_a_request(replays: Sequence[_Replay]) -> Closeness:
    recorded = sum(was.tokens or 0 for was, _ in replays) / sum(was.requests for was, _ in replays)
    sizes = [(_request_sizes(own), len(own)) for _, own in replays]
    tokens = sum(sum(each) / tries for each, tries in sizes)
    return _closeness(recorded, tokens / sum(len(each) / tries for each, tries in sizes), TOKENS_FACTOR)


def _lies_beyond(tasks: Sequence[stats.Totals], factor: float) -> bool:
    if len(tasks) < stats.FEWEST_TEMPLATES:
        return False
    _, interval = stats.ratio_of_totals(tasks, is_sequential=True)
    return interval is not None and (interval[0] >= factor or interval[1] <= 1 / factor)


def _finding(found: Fidelity, name: str, *, has_recorded_tokens: bool) -> str:
    def against(one: Closeness, noun: str, each: str = "") -> str:
        figures = f"{counted(round(one.measured), noun)}{each} against {one.recorded:,.0f}"
        return figures + (
            f" ({numbers.change(one.ratio)})" if one.ratio is not None and one.ratio != 1 else ""
        )

    calls, tokens = found.calls, found.tokens_a_request
    figures = [against(found.requests, "round-trip"), against(calls, "call")]
    if tokens:
        some = f" in the {found.tasks_with_tokens:,} that have usage" * (
            found.tasks_with_tokens < found.tasks
        )
        figures.append(against(tokens, "token", " a request") + some)
    near = "is too far from" if not found.passed else "is partly near" if found.requests.is_off else "is near"
    conversations = counted(found.tasks, "recorded conversation")
    said = f"{capitalized(name)} {near} production: on {conversations}, it took {wording.listed(figures)}."
    if (
        not calls.is_off
        and calls.measured != calls.recorded
        and _closeness(calls.recorded, calls.measured, COUNT_FACTOR).is_off
    ):
        said += " So few calls may differ that much by chance."
    if tokens is None:
        lacks = "the run has" if has_recorded_tokens else "the traces have"
        said += f" Tokens are unchecked, since {lacks} no usage."
    return said
