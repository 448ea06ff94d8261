"""How each arm's context and bill grow from one of the user's turns to the next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

from codemode_harness.log.format import ArmRecord, Episode, RequestRecord
from codemode_harness.models.prices import Price
from codemode_harness.records import Usage
from codemode_harness.report.content import Report
from codemode_harness.report.transcripts import turn_spans
from codemode_harness.results import billing
from codemode_harness.results.pairs import without_controls

Basis = Literal["with caching", "without caching", "tokens"]


class Context(NamedTuple):
    """A request's input tokens, and the estimated part of them that is results of earlier turns."""

    tokens: float
    old_results: float


class Spent(NamedTuple):
    """What an arm has spent on the mean task by the end of a turn."""

    amount: float
    is_whole: bool
    """False once a request has come without usage. The amount then means "at least"."""
    reached: int
    """How many of its episodes had this turn."""


@dataclass(frozen=True)
class ArmGrowth:
    price: Price | None
    context: dict[int, Context]
    """The mean at the start of each turn of `Growth.compared`."""
    added: dict[int, float]
    """The mean growth since the turn before, on those same conversations, where that is known of them all."""
    spent: dict[int, Spent]
    """For each turn up to the run's last. Empty if the arm has no usage at all."""
    input_a_task: Context
    """The counted input of all of a task's requests together, as a mean over the tasks."""
    is_input_whole: bool


@dataclass(frozen=True)
class Growth:
    """Turns count from 1, and a task that has only a question has one turn."""

    arms: dict[str, ArmGrowth]
    compared: dict[int, int]
    """For each turn, the conversations in which every arm reached it with a known context, if any did."""
    basis: Basis
    """The first of these that every arm has a figure for."""


def by_turn(report: Report) -> Growth | None:
    """The growth of the arms that are no controls. None unless some episode had a second turn."""
    every = report.run.header.arms
    arms = real if len(real := without_controls(every)) > 1 else list(every)
    episodes = {arm.label: report.episodes(arm.label) for arm in arms}
    last = max((len(one.turns) for some in episodes.values() for one in some), default=0)
    if last < 2:
        return None
    contexts = {arm.label: [_contexts(one, arm) for one in episodes[arm.label]] for arm in arms}
    # A mean over each arm's own survivors would set one arm's long conversations against another's short.
    common = {
        turn + 1: places
        for turn in range(last)
        if (places := _known_in_every_arm(list(contexts.values()), turn))
    }
    basis = _basis(report, arms)

    def growth_of(arm: ArmRecord) -> ArmGrowth:
        own = contexts[arm.label]
        starts = {turn: [own[place][turn - 1][0] for place in places] for turn, places in common.items()}
        earlier = {turn: [own[place][turn - 2][:1] for place in common[turn]] for turn in common if turn > 1}
        context = {turn: _mean(some) for turn, some in starts.items()}
        added = {
            turn: context[turn].tokens - _mean([first for (first,) in firsts]).tokens
            for turn, firsts in earlier.items()
            if all(map(any, firsts))
        }
        sent = [one for episode in own for turn in episode for one in turn]
        return ArmGrowth(
            arm.price,
            context,
            added,
            _spent(episodes[arm.label], arm.price, basis, last),
            _mean(sent, len(own)),
            None not in sent,
        )

    compared = {turn: len(places) for turn, places in common.items()}
    return Growth({arm.label: growth_of(arm) for arm in arms}, compared, basis)


_Contexts = list[list[Context | None]]
"""An episode's requests, by turn. One without usage is None."""


def _known_in_every_arm(arms: Sequence[Sequence[_Contexts]], turn: int) -> list[int]:
    return [
        place
        for place, pair in enumerate(zip(*arms, strict=True))
        if all(turn < len(episode) and any(episode[turn][:1]) for episode in pair)
    ]


def _mean(contexts: Sequence[Context | None], over: int | None = None) -> Context:
    """The sum of those that are known, divided by `over` or else by how many there are."""
    known, count = [one for one in contexts if one], over or len(contexts)
    return Context(sum(one.tokens for one in known) / count, sum(one.old_results for one in known) / count)


def _contexts(episode: Episode, arm: ArmRecord) -> _Contexts:
    results = _results_sent(episode.requests, arm.definition_tokens)
    found: _Contexts = []
    for span in turn_spans(episode):
        # The results in a turn's first request all came before that turn.
        old = results[span.start] if span and found else 0
        sizes = ((billing.context(episode.requests[place]), results[place]) for place in span)
        found.append([None if tokens is None else Context(tokens, min(old, own)) for tokens, own in sizes])
    return found


def _results_sent(requests: Sequence[RequestRecord], definition_tokens: int | None) -> list[int]:
    """The tokens of results in each request. One without usage keeps the figure of the one before."""
    # An agent with its own loop may drop old results, and what it sends is then split afresh.
    sizes = [request.characters.get("results", 0) for request in requests]
    drops = [place for place in range(1, len(sizes)) if sizes[place] < sizes[place - 1]]
    found = [0]
    for start, end in pairwise([0, *drops, len(requests)]):
        split = billing.input_by_cause(requests[start:end], definition_tokens)
        for request in requests[start:end]:
            found.append(
                found[-1] if request.usage.input_tokens is None else next(split)["results"] // request.passes
            )
    return found[1:]


def _basis(report: Report, arms: Sequence[ArmRecord]) -> Basis:
    figures = [report.summary.modes[arm.label] for arm in arms]
    if all(one.cost is not None for one in figures):
        return "with caching"
    return "without caching" if all(one.cost_without_caching is not None for one in figures) else "tokens"


def _charge(usages: Sequence[Usage], price: Price | None, basis: Basis) -> Callable[[Usage], float]:
    """What one of an arm's requests adds to the total that the summary gives."""
    if basis == "with caching" and billing.is_billed(price, usages):
        return lambda usage: usage.billed or 0
    if price is None or basis == "tokens":
        return lambda usage: (usage.input_tokens or 0) + (usage.output_tokens or 0)
    return price.with_caching if basis == "with caching" else price.without_caching


def _spent(episodes: Sequence[Episode], price: Price | None, basis: Basis, last: int) -> dict[int, Spent]:
    """A conversation that has ended stays in the mean, so the last turn's figure is the whole mean bill."""
    usages = [request.usage for episode in episodes for request in episode.requests]
    if all(one.input_tokens is None and one.output_tokens is None and not one.billed for one in usages):
        return {}
    charge = _charge(usages, price, basis)
    added, reached, first_gap = [0.0] * last, [0] * last, last
    for episode in episodes:
        for turn, span in enumerate(turn_spans(episode)):
            own = [episode.requests[place].usage for place in span]
            added[turn] += sum(map(charge, own))
            reached[turn] += 1
            if any(one.input_tokens is None or one.output_tokens is None for one in own):
                first_gap = min(first_gap, turn)
    return {
        turn + 1: Spent(total / len(episodes), turn < first_gap, reached[turn])
        for turn, total in enumerate(accumulate(added))
    }
