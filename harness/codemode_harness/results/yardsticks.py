"""How a run's evidence is weighed: once, at a size fixed in advance, or in a way that allows more looks."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from codemode_harness.log.format import Header, Stakes, TaskRecord
from codemode_harness.results import betting, stats
from codemode_harness.results.pairs import Pair, tallies
from codemode_harness.results.stats import Tally
from codemode_tasks.suite import Task

MOST_QUESTIONS = 10_000


class Yardstick:
    """For a run of a fixed size. `leads` are an arm's, and `matches` share the chance of an error."""

    test_of_a_saving = f"at {1 - stats.SAVING_ALPHA:.0%}, which a choice on cost needs"
    is_sequential = False

    def evidence(self, pairs: Iterable[Pair]) -> Iterable[Pair]:
        return pairs

    def tallies(self, pairs: Iterable[Pair], measure: Callable[[Pair], int]) -> list[Tally]:
        return tallies(self.evidence(pairs), measure)

    def p_value(self, leads: Sequence[Tally]) -> float:
        return stats.difference_p(leads)

    def least_lead(self, leads: Sequence[Tally]) -> float:
        """The low end of the two-sided 95% interval."""
        return stats.difference_interval(leads)[0]

    def worst_loss(self, leads: Sequence[Tally], matches: int) -> float:
        return -stats.difference_interval(leads, matches)[0]

    def no_worse(self, leads: Sequence[Tally], margin: float, matches: int) -> bool:
        return len(leads) >= stats.FEWEST_TEMPLATES and self.worst_loss(leads, matches) < margin

    def shows_a_saving(self, totals: Sequence[stats.Totals]) -> bool:
        """`totals` has, for each template, what the rival spent and what the arm did."""
        if len(totals) < stats.FEWEST_TEMPLATES:
            return False
        _, interval = stats.ratio_of_totals(totals, stats.SAVING_ALPHA, is_sequential=self.is_sequential)
        return interval is not None and interval[1] < 1

    def more_for_a_lead(self, leads: Sequence[Tally]) -> int | None:
        return stats.more_templates_needed(leads)

    def more_for_the_margin(self, leads: Sequence[Tally], margin: float, matches: int) -> int | None:
        if sum(lead + margin * size for size, lead in leads) <= 0:
            return None
        return _more_until(leads, lambda more: self.no_worse(more, margin, matches))


@dataclass(frozen=True)
class Bets(Yardstick):
    largest: int
    """The most pairs that a template has."""
    idle: frozenset[str]
    test_of_a_saving = "by the test that allows repeated looks"
    is_sequential = True

    def evidence(self, pairs: Iterable[Pair]) -> Iterable[Pair]:
        return [pair for pair in pairs if pair.task.id not in self.idle]

    def p_value(self, leads: Sequence[Tally]) -> float:
        if sum(lead for _, lead in leads) < 0:
            leads = [(size, -lead) for size, lead in leads]
        return 2 / max(2, betting.against_a_loss(leads, 0, self.largest))

    def least_lead(self, leads: Sequence[Tally]) -> float:
        return -betting.most_loss(leads, self.largest, betting.TWO_SIDED)

    def worst_loss(self, leads: Sequence[Tally], matches: int) -> float:
        return betting.most_loss(leads, self.largest, betting.ONE_SIDED * matches)

    def no_worse(self, leads: Sequence[Tally], margin: float, matches: int) -> bool:
        return len(leads) >= stats.FEWEST_TEMPLATES and (
            margin >= 1 or betting.against_a_loss(leads, margin, self.largest) >= betting.ONE_SIDED * matches
        )

    def more_for_a_lead(self, leads: Sequence[Tally]) -> int | None:
        if not sum(lead for _, lead in leads):
            return None
        return _more_until(leads, lambda more: self.p_value(more) <= stats.ALPHA)


FIXED = Yardstick()


def yardstick_of(header: Header) -> Yardstick:
    if header.stakes is None:
        return FIXED
    return Bets(header.stakes.most_tasks * header.repeats * header.phrasings, frozenset(header.stakes.idle))


def first_stakes(tasks: Iterable[TaskRecord]) -> Stakes:
    return Stakes(most_tasks=max(Counter(task.template for task in tasks).values()))


def stakes_with(header: Header, added: Iterable[TaskRecord | Task]) -> Stakes:
    """Each template is bet on once, with no more tasks than the largest had at the start."""
    stakes = header.stakes or first_stakes(header.suite.tasks)
    sizes = Counter(dict.fromkeys((task.template for task in header.suite.tasks), stakes.most_tasks))
    idle = list(stakes.idle)
    for task in added:
        sizes[task.template] += 1
        if sizes[task.template] > stakes.most_tasks:
            idle.append(task.id)
    return Stakes(most_tasks=stakes.most_tasks, idle=tuple(idle))


def _more_until(leads: Sequence[Tally], is_enough: Callable[[Sequence[Tally]], bool]) -> int | None:
    """Repeat the observed templates until they are enough."""
    copies = 2
    while copies * len(leads) <= MOST_QUESTIONS:
        if is_enough([*leads] * copies):
            return int(float(f"{(copies - 1) * len(leads):.2g}"))
        copies += 1 + copies // 10
    return None
