"""Add up a run's likely tokens and money. No model is contacted."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from codemode_harness.episode.meter import characters
from codemode_harness.errors import UsageError
from codemode_harness.forecast.routes import UNPLANNED_DEPTH, Route, find_routes
from codemode_harness.forecast.scenarios import HIGH, LOW, THINKING_TOKENS, Scenario
from codemode_harness.models.cache_limits import least_cached_tokens
from codemode_harness.models.prices import Price
from codemode_harness.models.providers import split_spec
from codemode_harness.modes.reference import REFERENCE
from codemode_harness.records import Record, Usage
from codemode_harness.results.billing import COMMON_PRICE
from codemode_harness.run.arms import labelled_arms
from codemode_harness.run.preparation import Prepared, check_runnable, prepare
from codemode_harness.run.settings import Settings

_THINK_ONLY_IF_ASKED = ("local", "ollama", REFERENCE)


class Range(Record):
    low: float
    high: float


class Bill(Range):
    """From the low end with caching to the high end, with or without it."""

    high_with_caching: float


class Spending(Record):
    episodes: int
    tokens: Range
    cost: Bill | None
    """None without a price."""
    cost_at_common_prices: Bill | None
    """Given in place of `cost`."""


class ArmEstimate(Spending):
    model: str
    price: Price | None


class Estimate(Spending):
    """What `--estimate --json` prints."""

    suite: str
    tasks: int
    modes: dict[str, ArmEstimate]
    tokens_at_step_limit: int
    assumptions: tuple[str, ...]
    warnings: tuple[str, ...]


class _Total(NamedTuple):
    tokens: int
    cached: float
    uncached: float


async def estimate(settings: Settings) -> Estimate:
    if settings.agent:
        raise UsageError("--estimate can't know an outside agent's prompts. Run a few tasks, with --tasks 3.")
    for model in set(settings.model) - {REFERENCE}:
        split_spec(model)
    prices = settings.prices()
    async with prepare(settings, settings.load_suite(), lambda *_: True) as prepared:
        check_runnable(prepared, settings)
        routes = await find_routes(prepared)
    episodes = len(prepared.suite.tasks) * settings.repeats * settings.phrasings
    arms, at_the_limit = {}, 0
    for label, model, mode in labelled_arms(settings, prepared):
        price, high_end = prices.get(model), _high_end(settings, prepared, model)
        low, high, looping = (
            _total(_requests(end, model, mode, routes[mode], prepared, settings), price or COMMON_PRICE)
            for end in (LOW, high_end, replace(high_end, trips=prepared.rules.limits.steps))
        )
        bill = Bill(
            low=min(low.cached, low.uncached),
            high=max(high.cached, high.uncached),
            high_with_caching=high.cached,
        )
        at_the_limit += looping.tokens
        arms[label] = ArmEstimate(
            model=model,
            price=price,
            episodes=episodes,
            tokens=Range(low=low.tokens, high=high.tokens),
            cost=bill if price else None,
            cost_at_common_prices=None if price else bill,
        )
    tokens = Range(**_sums([arm.tokens for arm in arms.values()]))
    cost = _whole_bill([arm.cost for arm in arms.values()])
    return Estimate(
        suite=prepared.suite.name,
        tasks=len(prepared.suite.tasks),
        episodes=episodes * len(arms),
        tokens=tokens,
        cost=cost,
        cost_at_common_prices=_whole_bill([arm.cost_at_common_prices for arm in arms.values()]),
        modes=arms,
        tokens_at_step_limit=at_the_limit,
        assumptions=tuple(_assumptions(settings, prepared, routes)),
        warnings=(*prepared.notices, *prepared.warnings, *_tight_budgets(settings, tokens, cost)),
    )


def _tight_budgets(settings: Settings, tokens: Range, cost: Range | None) -> Iterator[str]:
    caps = (("--max-tokens", settings.max_tokens, tokens), ("--max-cost", settings.max_cost, cost))
    for flag, cap, likely in caps:
        if cap and likely and cap < likely.high:
            yield f"{flag} {'will probably' if cap < likely.low else 'may'} stop the run before its end."


def _may_think(settings: Settings, model: str) -> bool:
    if settings.thinking is None:
        return model.partition("/")[0] not in _THINK_ONLY_IF_ASKED
    return settings.thinking


def _high_end(settings: Settings, prepared: Prepared, model: str) -> Scenario:
    reply = HIGH.reply_tokens + THINKING_TOKENS * _may_think(settings, model)
    return replace(
        HIGH,
        reply_tokens=min(reply, settings.max_output_tokens or reply),
        result_characters=min(HIGH.result_characters, prepared.rules.limits.result_bytes),
    )


def _requests(
    end: Scenario, model: str, name: str, routes: Mapping[str, Route], prepared: Prepared, settings: Settings
) -> Iterator[tuple[Usage, int]]:
    """Each request of an arm, and how often it is made."""
    suite, steps = prepared.suite_of(name), prepared.rules.limits.steps
    least = least_cached_tokens(model)
    for phrasing, mode in enumerate(prepared.modes_of(model)[name]):
        opening = sum(characters(mode.opening, mode.definitions).values())
        if phrasing == 0:
            check = next(end.requests(opening, 0, Route(1), 1, least))
            yield Usage(input_tokens=check.input_tokens, output_tokens=check.output_tokens), end.checks
        for task in suite.tasks:
            question, route = len(mode.inputs.question(task).content), routes[task.template]
            for usage in end.requests(opening, question, route, end.trips_of(route, steps), least):
                yield usage, settings.repeats


def _total(requests: Iterable[tuple[Usage, int]], price: Price) -> _Total:
    tokens, cached, uncached = 0, 0.0, 0.0
    for usage, times in requests:
        tokens += times * ((usage.input_tokens or 0) + (usage.output_tokens or 0))
        cached += times * price.with_caching(usage)
        uncached += times * price.without_caching(usage)
    return _Total(tokens, cached, uncached)


def _sums(ranges: Sequence[Range]) -> dict[str, float]:
    return {end: sum(getattr(one, end) for one in ranges) for end, _ in ranges[0]}


def _whole_bill(bills: Sequence[Bill | None]) -> Bill | None:
    return Bill(**_sums(list(filter(None, bills)))) if all(bills) else None


def _assumptions(
    settings: Settings, prepared: Prepared, routes: Mapping[str, Mapping[str, Route]]
) -> Iterator[str]:
    high = max(
        (_high_end(settings, prepared, model) for model in settings.model), key=lambda end: end.reply_tokens
    )
    yield "A task takes from half to twice the round-trips of its best plan, and at least two."
    if not all(task.plan for suite in prepared.suites for task in suite.tasks):
        yield f"A task with no plan is taken to need {UNPLANNED_DEPTH} calls in a row, in every mode."
    yield f"A token is {high.characters_a_token:g} to {LOW.characters_a_token:g} characters of the prompts."
    thinks = any(_may_think(settings, model) for model in settings.model)
    thinking = ", with any thinking (--no-thinking leaves that out)" * thinks
    yield f"A reply is {LOW.reply_tokens} to {high.reply_tokens:,} tokens{thinking}."
    if any(route.results is None for found in routes.values() for route in found.values()):
        yield (
            f"Results that no plan showed are {LOW.result_characters} to {high.result_characters:,} "
            "characters a round-trip. Tools that return more will cost more."
        )
    yield "The low end has a warm cache. The high end needs none, and includes the checks before the run."
