"""What 1,000 tasks would cost in each arm, with all arms on the same terms."""

from collections.abc import Sequence
from dataclasses import dataclass

from codemode_harness.log.format import ArmRecord, Episode
from codemode_harness.models.prices import least_cached_tokens
from codemode_harness.results import billing, stats
from codemode_harness.results.cost import Tariff, has_a_price, tariff_of
from codemode_harness.results.pairs import Pair, by_template
from codemode_harness.results.summary import Amount, Pricing

_TASKS = 1000


@dataclass(frozen=True)
class Bills:
    """A run's bills. An arm has none if its usage is unknown, or if it can't be put on the others' terms."""

    tariff: Tariff
    amounts: dict[str, Amount]
    pricing: Pricing | None


def bills_of(arms: Sequence[ArmRecord], pairs: Sequence[Pair]) -> Bills:
    arms = _on_one_footing(arms, pairs)
    tariff = tariff_of(arms, pairs)
    amounts = {arm.label: amount for arm in arms if (amount := _amount(arm, pairs, tariff))}
    billed = [arm for arm in arms if arm.label in amounts]
    return Bills(tariff, amounts, _pricing(billed, tariff) if billed else None)


def _on_one_footing(arms: Sequence[ArmRecord], pairs: Sequence[Pair]) -> list[ArmRecord]:
    """The arms of the priced models or, with none, of the only model. Common prices can't part two."""
    unpriced = {arm.model.name for arm in arms if not has_a_price(arm, pairs)}
    if priced := [arm for arm in arms if arm.model.name not in unpriced]:
        return priced
    real = [arm for arm in arms if not arm.model.scripted] or list(arms)
    return real if len({arm.model.name for arm in real}) == 1 else []


def _amount(arm: ArmRecord, pairs: Sequence[Pair], tariff: Tariff) -> Amount | None:
    episodes = [pair.episodes[arm.label] for pair in pairs]
    known = {episode.pair: _known_part(episode) for episode in episodes}
    if not any(episode.requests for episode in known.values()):
        return None
    costs = by_template(pairs, lambda pair: tariff.cached(known[pair.key]))
    mean, interval = stats.mean_cost([(len(some), sum(some)) for some in costs])
    uncached = _TASKS * sum(map(tariff.uncached, known.values())) / len(pairs)
    return Amount(
        value=_TASKS * mean,
        ci=interval and (_TASKS * interval[0], _TASKS * interval[1]),
        without_caching=uncached if arm.price or arm.label not in tariff.billed else None,
        is_at_least=any(known[episode.pair] is not episode for episode in episodes)
        or billing.uncounted(arm, episodes) is not None,
    )


def _known_part(episode: Episode) -> Episode:
    """The episode without the requests whose usage is unknown."""
    known = tuple(
        request
        for request in episode.requests
        if request.usage.input_tokens is not None and request.usage.output_tokens is not None
    )
    return episode if len(known) == len(episode.requests) else episode.model_copy(update={"requests": known})


def _pricing(arms: Sequence[ArmRecord], tariff: Tariff) -> Pricing:
    def source(arm: ArmRecord) -> str:
        if "prices" in tariff.assumes:
            return "common prices"
        if arm.label in tariff.billed or not arm.price:
            return "the vendor's charges"
        return "list prices" if arm.price.listing else "your prices"

    sources = list(dict.fromkeys(map(source, arms)))
    if "cached_tokens" in tariff.assumes:
        # The threshold alone can make a short prompt cost more than a long one.
        least, *others = {least_cached_tokens(arm.model.name) for arm in arms}
        caching = "caching assumed for " + (
            "long prompts" if others else f"prompts of {least:,} tokens or more"
        )
    elif "cached_price" in tariff.assumes:
        caching = "this run's caching at an assumed price"
    else:
        caching = "this run's caching"
    return Pricing(
        # Beside a list price, `--price` is taken to be in dollars, as the rule of choice takes it.
        currency=None if sources == ["your prices"] else "USD",
        assumes=tariff.assumes,
        basis=f"at {' and '.join(sources)}, with {caching}",
    )
