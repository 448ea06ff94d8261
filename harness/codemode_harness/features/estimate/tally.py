"""Adds up the conversations of some traces, one at a time: their tokens, their cost and their ceilings."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, islice
from operator import attrgetter
from pathlib import Path
from typing import Literal

from codemode_harness.features.estimate.ceilings import Spent, added_by_code, with_code, with_search
from codemode_harness.features.estimate.steps import (
    UNKNOWN,
    Step,
    characters_by_cause,
    measure,
    tokens_by_cause,
)
from codemode_harness.features.traces.conversation import (
    Call,
    Conversation,
    Gap,
    Gaps,
    Thread,
    Tokens,
    ToolRun,
)
from codemode_harness.features.traces.pricing import Pricing
from codemode_harness.features.traces.reading import read_conversations
from codemode_harness.models.prices import Price
from codemode_harness.records import Record
from codemode_harness.report.tables import CAUSES

Unit = Literal["tokens", "characters"]

_LARGEST_SHOWN = 10
_CONVERSATIONS_TO_TELL_BY = 50


class Spread(Record):
    mean: float
    median: int
    most: int


class ToolResults(Record):
    tool: str
    results: int
    mean_characters: int
    most_characters: int


class Ceiling(Record):
    """The most that could be saved, on the requests that the traces show enough of."""

    requests: int
    share: float
    tokens: int | None
    cost: float | None


class Ceilings(Record):
    code: Ceiling | None
    search: Ceiling | None


class Estimate(Record):
    conversations: int
    user_turns: int | None
    requests: int
    tool_calls: int
    tokens: int | None
    """The traces' own input plus output."""
    tokens_by_cause: dict[str, int] | None
    cost: float | None
    prices: dict[str, Price | None]
    shares_of: Unit
    """What every share is a share of: characters, unless at least half of the requests have usage."""
    shares_by_cause: dict[str, float] | None
    requests_per_conversation: Spread
    calls_per_conversation: Spread
    largest_results: tuple[ToolResults, ...]
    ceilings: Ceilings
    dearer_with_code: float | None
    """The likely share of conversations that code makes dearer, of those whose messages are recorded."""
    gaps: tuple[Gap, ...]


def estimate_traces(paths: Sequence[Path], prices: Sequence[str] = ()) -> Estimate:
    """The traces' figures. They are read a second time if their start misleads about the unit of shares."""
    tally = _tallied(paths, prices, None)
    return (tally if tally.unit == tally.due_unit else _tallied(paths, prices, tally.due_unit)).findings()


def _tallied(paths: Sequence[Path], prices: Sequence[str], unit: Unit | None) -> "_Tally":
    gaps, pricing = Gaps(), Pricing(prices)
    conversations = read_conversations(paths, gaps)
    start = list(islice(conversations, _CONVERSATIONS_TO_TELL_BY))
    usage = [request.tokens for one in start for thread in one for request in thread.requests]
    tally = _Tally(pricing, gaps, unit or _unit_for(len(usage), usage.count(None)))
    for conversation in chain(start, conversations):
        tally.add(conversation)
    return tally


def _unit_for(requests: int, without_usage: int) -> Unit:
    return "characters" if 2 * without_usage > requests else "tokens"


@dataclass
class _Saving:
    requests: int = 0
    spent: int = 0
    saved: int = 0
    money: float = 0


class _Tally:
    def __init__(self, pricing: Pricing, gaps: Gaps, unit: Unit) -> None:
        self._pricing, self._gaps, self.unit = pricing, gaps, unit
        self._spent: Spent = attrgetter("request.tokens" if unit == "tokens" else "characters")
        self._requests: Counter[int] = Counter()
        self._calls: Counter[int] = Counter()
        self._is_dearer: Counter[bool] = Counter()
        self._causes: dict[Unit, dict[str, int]] = defaultdict(lambda: defaultdict(int))
        self._savings = {"code": _Saving(), "search": _Saving()}
        self._results = _ResultSizes()
        self._cost, self._user_turns = 0.0, 0

    @property
    def due_unit(self) -> Unit:
        """The unit that all the requests so far call for."""
        return _unit_for(_sum(self._requests), self._gaps.counts["no_usage"])

    def add(self, conversation: Conversation) -> None:
        measured = [measure(thread) for thread in conversation]
        calls = [len(thread.calls) + len(thread.tool_runs) for thread in conversation]
        self._requests[sum(map(len, measured))] += 1
        self._calls[sum(calls)] += 1
        self._user_turns += _user_turns(conversation)
        lacking = [self._add_thread(*both) for both in zip(conversation, measured, strict=True)]
        self._gaps.add("no_definitions", count=any(lacking))
        self._gaps.add("media", count=any(turn.has_media for one in conversation for turn in one.turns))
        if all(step.request.has_prompt for steps in measured for step in steps):
            # An agent with no tools would stay as it is.
            with_tools = [steps for steps, one in zip(measured, conversation, strict=True) if one.has_tools]
            self._is_dearer[sum(map(added_by_code, with_tools or measured)) > 0] += 1

    def _add_thread(self, thread: Thread, steps: Sequence[Step]) -> bool:
        """Add a thread, and return whether it calls tools whose definitions it lacks."""
        lacks_definitions = thread.has_tools and not thread.lists_tools
        self._results.add(thread)
        for request in thread.requests:
            if request.tokens:
                self._cost += self._pricing.cost(request.model, request.tokens)
            else:
                self._gaps.add("no_usage")
            if not request.has_prompt or thread.reply(request) is None:
                self._gaps.add("no_reply" if request.has_prompt else "no_prompt")
        seen = [step for step in steps if step.request.has_prompt]
        _add_up(self._causes["tokens"], tokens_by_cause(steps, lacks_definitions=lacks_definitions))
        if self.unit == "characters":
            _add_up(self._causes["characters"], characters_by_cause(seen))
        else:
            seen = [step for step in seen if step.request.tokens]
        self._add_saving(self._savings["code"], with_code(seen, self._spent))
        if thread.lists_tools:
            self._add_saving(self._savings["search"], with_search(seen, self._spent))
        return lacks_definitions

    def _add_saving(self, saving: _Saving, least_of_each: Iterable[tuple[Step, Tokens]]) -> None:
        cost = self._pricing.cost
        for step, least in least_of_each:
            actual = self._spent(step)
            saving.requests += 1
            saving.spent += actual.input + actual.output
            saving.saved += actual.input + actual.output - least.input - least.output
            if self.unit == "tokens" and least != actual:
                saving.money += cost(step.request.model, actual) - cost(step.request.model, least)

    def findings(self) -> Estimate:
        self._pricing.check_names()
        prices, requests = self._pricing.prices, _sum(self._requests)
        for model in [model for model, price in prices.items() if price is None]:
            self._gaps.add("no_price", model)
        with_usage, unit = requests - self._gaps.counts["no_usage"], self.unit
        is_priced = bool(prices) and all(prices.values())
        causes, whole = [*CAUSES, UNKNOWN], sum(self._causes[unit].values())
        judged = self._is_dearer.total()
        return Estimate(
            conversations=self._requests.total(),
            user_turns=None if self._gaps.counts["no_prompt"] else self._user_turns,
            requests=requests,
            tool_calls=_sum(self._calls),
            tokens=sum(self._causes["tokens"].values()) if with_usage else None,
            tokens_by_cause={one: self._causes["tokens"][one] for one in causes} if with_usage else None,
            cost=self._cost if is_priced else None,
            prices=prices,
            shares_of=unit,
            shares_by_cause={one: self._causes[unit][one] / whole for one in causes} if whole else None,
            requests_per_conversation=_spread(self._requests),
            calls_per_conversation=_spread(self._calls),
            largest_results=self._results.largest(),
            ceilings=Ceilings(
                code=_ceiling(self._savings["code"], unit, is_priced),
                search=_ceiling(self._savings["search"], unit, is_priced),
            ),
            dearer_with_code=self._is_dearer[True] / judged if judged else None,
            gaps=tuple(self._gaps),
        )


def _user_turns(conversation: Conversation) -> int:
    """How often the user spoke, from the turn that the first request answers on."""
    outer = [thread for thread in conversation if not thread.is_inner]
    if len(outer) > 1:
        # A guard or a router is sent the turns that the agent is.
        outer = [thread for thread in outer if thread.has_tools and not thread.only_routes] or outer
    count = 0
    for thread in outer:
        roles = "".join([turn.role[0] for turn in thread.turns])
        count += "u" in roles and not (count and thread.opens_on_a_result)
        # Text that comes with a tool's result is the agent's own reminder.
        count += roles.count("au", max(thread.requests[0].sent, roles.find("u")))
    return count


def _add_up(totals: dict[str, int], parts: Iterable[Mapping[str, int]]) -> None:
    for part in parts:
        for cause, size in part.items():
            totals[cause] += size


def _ceiling(saving: _Saving, unit: Unit, is_priced: bool) -> Ceiling | None:
    if not saving.spent:
        return None
    return Ceiling(
        requests=saving.requests,
        share=saving.saved / saving.spent,
        tokens=saving.saved if unit == "tokens" else None,
        cost=saving.money if unit == "tokens" and is_priced else None,
    )


def _sum(how_often: Counter[int]) -> int:
    return sum(value * times for value, times in how_often.items())


def _spread(how_often: Counter[int]) -> Spread:
    values, count = sorted(how_often), how_often.total()
    reached = accumulate(how_often[value] for value in values)
    median = next(value for value, so_far in zip(values, reached, strict=True) if 2 * so_far >= count)
    return Spread(mean=_sum(how_often) / count, median=median, most=values[-1])


class _ResultSizes:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._totals: Counter[str] = Counter()
        self._largest: Counter[str] = Counter()

    def add(self, thread: Thread) -> None:
        for name, size in (*_results(thread), *thread.tool_runs):
            if size is not None:
                self._counts[name] += 1
                self._totals[name] += size
                self._largest[name] = max(size, self._largest[name])

    def largest(self) -> tuple[ToolResults, ...]:
        """The tools that returned the most in all."""
        return tuple(
            ToolResults(
                tool=name,
                results=self._counts[name],
                mean_characters=round(total / self._counts[name]),
                most_characters=self._largest[name],
            )
            for name, total in self._totals.most_common(_LARGEST_SHOWN)
        )


def _results(thread: Thread) -> Iterator[ToolRun]:
    """The results of the thread's own calls, and not of a worked example's."""
    in_order: deque[Call] = deque()
    by_id: dict[str, Call] = {}
    for turn in thread.turns[thread.requests[0].sent :]:
        if turn.calls:
            in_order, by_id = deque(turn.calls), {call.id: call for call in turn.calls if call.id}
        elif turn.answers:
            by_place = in_order.popleft().name if in_order else "(unnamed)"
            yield ToolRun(by_id.get(turn.answers.id, turn.answers).name or by_place, len(turn.text))
