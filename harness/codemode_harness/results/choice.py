"""The choice between two arms, or why there is none. The rule treats the two alike, and words nothing."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

from codemode_harness.log.format import ArmRecord, Traffic
from codemode_harness.results import billing, stats
from codemode_harness.results.cost import Bill, BillDoubt
from codemode_harness.results.interventions import EXAMPLES, may_flatter
from codemode_harness.results.pairs import Pair, unused_feature
from codemode_harness.results.pairwise import PairedComparison
from codemode_harness.results.review.queue import ReviewQueue
from codemode_harness.results.summary import NoVerdict
from codemode_harness.results.traffic import sample

Kind = Literal["switch", "stay", "inconclusive", "none"]
Withdrawal = Literal[
    "charges",  # What the cheaper arm is charged beside tokens could undo its saving.
    "examples",  # The arm had worked examples, and its rival is a gateway, which can have none.
    "case_intervened",  # An intervention may be behind the arm's case,
    "cost_intervened",  # or behind the gap in cost,
    "failures_intervened",  # or behind most failures.
]
Ground = (
    Literal[
        "cheaper",  # The arm costs less, and is within the margin.
        "more_accurate",
        "trade",  # The arm costs less, and there is no margin to judge its accuracy by.
        "alike",  # Each is within the margin of the other, and neither costs less.
        "undecided",
        "worst_case",  # The arm's case fails with the missing results counted against it.
        "later_tasks",  # Tasks that add no evidence speak against the arm.
        "phrasing",
        "review",
        "unchecked_labels",
        "unused_feature",
        "no_pairs",
        "no_calls",
        "mostly_wrong",
    ]
    | Withdrawal
    | NoVerdict
)
CostDoubt = (
    BillDoubt
    | Literal["two_models", "too_few", "traffic", "review", "spot_checks", "intervention", "charges"]
)


@dataclass(frozen=True)
class DecisionSettings:
    """What the rule takes from the run as a whole."""

    margin: float | None
    review: ReviewQueue
    whole_pairs: int
    """How many pairs every arm of the run finished."""
    doubted: frozenset[str] = frozenset()
    """The kinds of intervention that no claim may rest on."""
    traffic: Traffic | None = None
    """What the tasks were drawn from, of which a saving must hold too."""


@dataclass(frozen=True)
class Saving:
    """What the bill shows."""

    lower: str | None = None
    """The arm that seems to spend less."""
    doubt: CostDoubt | None = None
    """Why no saving is shown."""

    @property
    def cheaper(self) -> str | None:
        return None if self.doubt else self.lower


class Reversal(NamedTuple):
    """A phrasing in which an arm loses too much, and by how much."""

    phrasing: int
    loss: float


@dataclass(frozen=True)
class Choice:
    """What the rule makes of two arms, and on what ground."""

    compared: PairedComparison
    terms: DecisionSettings
    ground: Ground
    arm: str | None = None
    """The arm whose case the ground makes or undoes."""
    saving: Saving | None = None
    """None where the run says so little that neither cost nor accuracy is weighed."""
    more_questions: int | None = None
    reversal: Reversal | None = None
    if_checked: str | None = None
    """The arm that would be chosen if a model's unchecked labels went as the checked ones did."""
    blamed: tuple[str, ...] = ()
    """The kinds of intervention that withdrew the choice or, if it stands, undid a lead in accuracy."""
    constraints: tuple[str, ...] = ()
    """The kinds of intervention that the user named, and under which alone it holds."""

    @property
    def choice(self) -> str | None:
        return self.arm if self.ground in ("cheaper", "more_accurate") else None

    @property
    def favours(self) -> str | None:
        """The arm that is chosen, or that a trade calls the cheaper."""
        return self.arm if self.ground == "trade" else self.choice

    @property
    def kind(self) -> Kind:
        if self.choice:
            return "stay" if self.choice == self.compared.a else "switch"
        is_void = self.ground in ("no_calls", "mostly_wrong", "fidelity", "word_for_word")
        return "none" if is_void else "inconclusive"

    @property
    def cheaper(self) -> str | None:
        return self.saving.cheaper if self.saving else None

    @property
    def traded_loss(self) -> float | None:
        """Where a trade offers b as the cheaper: the most accuracy that it may lose."""
        is_offered = self.ground == "trade" and self.arm == self.compared.b
        return self.compared.worst_loss(self.compared.b, self.terms.doubted) if is_offered else None

    @property
    def is_level(self) -> bool:
        """Neither arm is shown to be the more accurate or the cheaper."""
        return self.ground in ("alike", "undecided") and not self.cheaper

    @property
    def awaits_review(self) -> bool:
        return self.ground in ("review", "unchecked_labels")

    @property
    def is_withdrawn(self) -> bool:
        return self.ground in get_args(Withdrawal)

    @property
    def is_model_labelled(self) -> bool:
        """Some of the outcomes that it rests on are a model's labels."""
        return self.saving is not None and self.compared.is_model_labelled

    def instead(self, ground: Ground, arm: str | None = None, blamed: tuple[str, ...] = ()) -> "Choice":
        """The same findings, with another ground in place of this one."""
        return Choice(self.compared, self.terms, ground, arm, self.saving, blamed=blamed)


def choose(one: PairedComparison, terms: DecisionSettings) -> Choice:
    """Apply the rule."""
    if not one.pairs:
        return Choice(one, terms, "no_pairs")
    if not any(_calls_tools(arm, pair) for arm in one.arms for pair in one.pairs):
        return Choice(one, terms, "no_calls")
    for arm in one.arms:
        if unused_feature(arm, [pair.episodes[arm.label] for pair in one.pairs]):
            return Choice(one, terms, "unused_feature", arm.label)
    choice = _despite_uncounted_charges(one, terms, _saving(one, terms))
    return _unless_coached_alone(_on_labels(choice) if one.is_model_labelled else choice)


def shares_right(one: PairedComparison, review: ReviewQueue) -> list[float]:
    """The share that each arm got right. Agreement that the review trusts is right."""
    is_trusted = not (review.pending_ties(*one.labels) or review.distrusts_agreement)
    agreed = sum(pair.unjudged(one.a) for pair in one.solved) if is_trusted else 0
    return [(agreed + sum(pair.correct(arm) for pair in one.pairs)) / len(one.pairs) for arm in one.labels]


def _calls_tools(arm: ArmRecord, pair: Pair) -> bool:
    episode = pair.episodes[arm.label]
    # Where code reads the tables themselves, the code is the tool.
    return bool(episode.calls if arm.traits.has_tools else episode.blocks)


def _unless_coached_alone(choice: Choice) -> Choice:
    """Withdraw the case for an arm that had worked examples, over a gateway, which can be shown none."""
    for arm, rival in (choice.compared.arms, choice.compared.arms[::-1]):
        if choice.favours == arm.label and arm.example_characters and rival.traits.is_gateway:
            return choice.instead("examples", arm.label)
    return choice


def _despite_uncounted_charges(one: PairedComparison, terms: DecisionSettings, saving: Saving) -> Choice:
    """The choice that is left, however high the charges are that the cheaper bill lacks.

    Those of the dearer arm can only widen the gap.
    """
    arm, choice = saving.cheaper, _by_the_rule(one, terms, saving)
    if not (arm and one.uncounted(arm)):
        return choice
    if (bill := one.bill_at_most(arm)) and not _doubt_of_a_saving(one, arm, bill, terms):
        return choice
    wary = _by_the_rule(one, terms, Saving(arm, "charges"))
    return wary if choice.favours in (None, wary.favours) else wary.instead("charges", arm)


def _on_labels(choice: Choice) -> Choice:
    """Note where a larger sample of a model's labels could bring a choice."""
    if choice.choice or choice.awaits_review or not choice.saving:
        return choice
    if not (arm := _by_the_rule(choice.compared.if_all_were_checked, choice.terms, choice.saving).choice):
        return choice
    return replace(choice if choice.favours else choice.instead("unchecked_labels", arm), if_checked=arm)


def _by_the_rule(one: PairedComparison, terms: DecisionSettings, saving: Saving) -> Choice:
    undecided = Choice(one, terms, "undecided", saving=saving)
    awaits_review = one.unjudged or terms.review.pending_ties(*one.labels)
    if max(shares_right(one, terms.review)) < 0.5:
        return undecided.instead("review" if awaits_review else "mostly_wrong")
    # An arm that is both cheaper and more accurate is chosen as the latter.
    grounds = (_on_accuracy, _on_cost) if saving.cheaper == one.verdict else (_on_cost, _on_accuracy)
    claims = [claim for ground in grounds if (claim := ground(undecided))]
    if chosen := next((claim for claim in claims if claim.choice), None):
        return chosen
    if awaits_review:
        return undecided.instead("review")
    # A lead that only interventions put in doubt may still leave a trade to state.
    may_trade = terms.margin is None and saving.cheaper and one.excused(one.rival(one.leader), terms.doubted)
    if claims and not may_trade:
        return claims[0]
    return _without_a_winner(undecided)


def _on_cost(undecided: Choice) -> Choice | None:
    one, arm, margin = undecided.compared, undecided.cheaper, undecided.terms.margin
    if not (arm and margin and one.clears(margin, one.leads(arm))):
        return None
    holds = one.is_no_worse(arm, margin, undecided.terms.doubted)
    return _claim(undecided.instead("cheaper", arm), arm, margin, holds_at_worst=holds)


def _on_accuracy(undecided: Choice) -> Choice | None:
    one = undecided.compared
    if (arm := one.leader) != one.verdict:
        return None
    holds = one.wins_at_worst(undecided.terms.doubted)
    return _claim(undecided.instead("more_accurate", arm), arm, 0, holds_at_worst=holds)


def _claim(claim: Choice, arm: str, accepted_loss: float, *, holds_at_worst: bool = True) -> Choice:
    """The claim for an arm that the finished pairs speak for, unless a doubt undoes it."""
    one = claim.compared
    if not holds_at_worst:
        is_missing = one.open or one.excused(one.rival(arm), claim.terms.doubted)
        return claim.instead("worst_case" if is_missing else "later_tasks", arm)
    # A phrasing that alone shows too little is no objection. One in which the arm loses too much is.
    for phrasing in sorted({pair.phrasing for pair in one.pairs}):
        losses = [-one.sure_lead(pair, arm) for pair in one.pairs if pair.phrasing == phrasing]
        if (loss := sum(losses) / len(losses)) > accepted_loss:
            return replace(claim.instead("phrasing", arm), reversal=Reversal(phrasing, loss))
    return claim


def _without_a_winner(undecided: Choice) -> Choice:
    """A trade, two arms that are alike, or about how many more questions it would take."""
    one, cheaper = undecided.compared, undecided.cheaper
    margin, doubted = undecided.terms.margin, undecided.terms.doubted
    if margin is None and cheaper:
        return _claim(undecided.instead("trade", cheaper), cheaper, one.worst_loss(cheaper, doubted))
    if margin is not None and all(one.is_no_worse(arm, margin, doubted) for arm in one.labels):
        return undecided.instead("alike")
    estimates = [one.more_for_a_winner(doubted)]
    if margin is not None and cheaper:
        estimates.append(one.more_for_the_margin(cheaper, margin, doubted))
    return replace(undecided, more_questions=min(filter(None, estimates), default=None))


def _saving(one: PairedComparison, terms: DecisionSettings) -> Saving:
    bill, cost = one.bill, one.bill.deciding
    if cost is billing.unknown:
        return Saving(doubt="two_models")
    if len(bill.totals(one.solved, cost)) < stats.FEWEST_TEMPLATES:
        return Saving(doubt="too_few")
    _, interval = stats.ratio_of_totals(bill.totals(one.pairs, cost))
    assert interval
    low, high = interval
    if low <= 1 <= high:
        return Saving(doubt="chance")
    lower = one.b if high < 1 else one.a
    return Saving(lower, _doubt_of_a_saving(one, lower, bill, terms))


def _doubt_of_a_saving(
    one: PairedComparison, arm: str, bill: Bill, terms: DecisionSettings
) -> CostDoubt | None:
    """What the bill, the review or an intervention has against the arm's saving."""

    def doubt_on(pairs: list[Pair]) -> BillDoubt | None:
        solved = list(filter(one.is_solved, pairs))
        return bill.doubt_of_a_saving(arm, pairs, solved, one.test, one.comparisons)

    if doubt := doubt_on(one.pairs):
        return doubt
    if sample.doubt_of_a_saving(one, arm, bill, terms.traffic):
        return "traffic"
    if terms.review.pending_ties(*one.labels):
        return "review"
    if terms.review.distrusts_agreement and any(pair.unjudged(one.a) for pair in one.solved):
        return "spot_checks"
    kept = [pair for pair in one.pairs if not may_flatter(pair, arm, one.rival(arm), terms.doubted)]
    if (len(kept) < len(one.pairs) and doubt_on(kept)) or (
        EXAMPLES in terms.doubted and doubt_on([billing.without_examples(pair, one.arms) for pair in kept])
    ):
        return "intervention"
    return None
