"""The choice between two arms, or why there is none. The rule treats the two alike."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from codemode_harness.log.format import ArmRecord, Traffic
from codemode_harness.results import billing, stats, wording
from codemode_harness.results.cost import Bill
from codemode_harness.results.interventions import EXAMPLES, may_flatter
from codemode_harness.results.pairs import Pair, unused_feature
from codemode_harness.results.pairwise import PairedComparison
from codemode_harness.results.review.queue import ReviewQueue
from codemode_harness.results.summary import Recommendation
from codemode_harness.results.traffic import sample
from codemode_harness.words import counted

NO_CALLS = "Check that the model can call tools, and that the tasks need them."
MOSTLY_WRONG = (
    "Read some of the failures first: the model, the tools or the questions matter more than the mode."
)
GIVE_A_MARGIN = "To have the report choose, give the loss of accuracy that you would accept: --margin POINTS."
MORE_CHECKS = "`harness review --more`"
_REVERSED = "a phrasing of the prompts reverses the result"
_DEAREST_LOOP = 50
"""About how many mean episodes one costs that loops until the default limit on steps."""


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


class Choice(Recommendation):
    """The recommendation on two arms, with what is needed to weigh it against those on others."""

    gist: str
    """Why b is chosen or isn't, as a short clause in which b is "it"."""
    case: str = ""
    """Why the chosen arm is, as a clause in which that arm is "it"."""
    remedy: str = ""
    """What would settle it, where a doubt stands in the way."""
    favours: str | None = None
    """The arm that is chosen, or that a trade calls the cheaper."""
    traded_loss: float | None = None
    """Where the headline offers b as the cheaper: the most accuracy that it may lose."""
    is_level: bool = False
    """Neither arm is shown to be the more accurate or the cheaper."""
    awaits_review: bool = False
    is_withdrawn: bool = False
    is_model_labelled: bool = False
    """Some of the outcomes that it rests on are a model's labels."""
    constraints: tuple[str, ...] = ()
    """The user's own flags, under which alone it holds."""

    def with_reasons(self, *reasons: str) -> Self:
        return self.model_copy(update={"reasons": reasons})

    def withdrawn(self, why: str, gist: str, remedy: str = "") -> "Choice":
        """What is left once a doubt has undone the choice: the findings on accuracy and on cost."""
        headline = f"Inconclusive: {why}"
        kept = {"reasons": self.reasons[:2], "is_model_labelled": self.is_model_labelled}
        left = Choice(kind="inconclusive", headline=headline, gist=gist, remedy=remedy, is_withdrawn=True)
        return left.model_copy(update=kept)


@dataclass(frozen=True)
class _Saving:
    """What the bill shows."""

    finding: str
    cheaper: str | None = None
    ratio: float = 1
    """b's bill over a's."""
    in_doubt: str | None = None
    """The arm that spent less, where a doubt keeps that from deciding."""
    ratio_at_most: float | None = None
    """The ratio with the most that the cheaper arm is charged beside tokens, where it has such charges."""


def choose(one: PairedComparison, terms: DecisionSettings) -> Choice:
    """Apply the rule. Where there are findings on accuracy and on cost, they are the first two reasons."""
    if not one.pairs:
        return _inconclusive(one, f"no task was finished by both {one.a} and {one.b}")
    if not any(_calls_tools(arm, pair) for arm in one.arms for pair in one.pairs):
        headline = f"No recommendation: neither {one.a} nor {one.b} called a tool."
        return Choice(kind="none", headline=headline, reasons=(NO_CALLS,), gist="neither called a tool")
    for arm in one.arms:
        if unused := unused_feature(arm, [pair.episodes[arm.label] for pair in one.pairs]):
            why = f"{arm.label} {unused}, so this run says nothing of the vendor's feature"
            return _inconclusive(one, why, gist=f"{_subject(one, arm.label)} {unused}")
    saving = _saving(one, terms)
    choice, saving = _despite_uncounted_charges(one, terms, saving)
    findings = [wording.accuracy_finding(one), saving.finding]
    if unlisted := len(one.pairs) - terms.whole_pairs:
        pairs = counted(unlisted, "pair")
        findings.append(f"That includes {pairs} that only another arm lacks, which the tables leave out.")
    if one.is_model_labelled:
        choice = _on_labels(choice, one, terms, saving)
    return _unless_coached_alone(choice.with_reasons(*findings, *choice.reasons), one)


def _unless_coached_alone(choice: Choice, one: PairedComparison) -> Choice:
    """Withdraw the case for an arm that had worked examples, over a gateway, which can be shown none."""
    for arm, rival in (one.arms, one.arms[::-1]):
        if choice.favours == arm.label and arm.example_characters and rival.traits.is_gateway:
            why = f"{arm.label} was shown worked examples, and {rival.label} can be shown none"
            remedy = "run it with --no-examples, and without the suite's own `examples`"
            return choice.withdrawn(f"{why}. To settle it, {remedy}.", why, remedy)
    return choice


def noting_labels(headline: str, choices: Iterable[Choice]) -> str:
    """A run's headline, which says so if a choice behind it rests on a model's labels."""
    return headline + " This rests on model-labelled pairs." * any(one.is_model_labelled for one in choices)


def _despite_uncounted_charges(
    one: PairedComparison, terms: DecisionSettings, saving: _Saving
) -> tuple[Choice, _Saving]:
    """The choice and the saving that are left, however high the charges are that the cheaper bill lacks.

    Those of the dearer arm can only widen the gap.
    """
    arm = saving.cheaper
    if not (arm and (charge := one.uncounted(arm))):
        return _by_the_rule(one, terms, saving), saving
    found, bill, remedy = saving.finding.removesuffix("."), one.bill_at_most(arm), ""
    if bill:
        most = wording.amount(one.most_charged(arm) or 0, in_dollars=True)
        added = f"with up to {most} a task added for {charge}"
        if not _doubt_of_a_saving(one, arm, bill, terms):
            ratio = one.ratio_at_most(arm)
            finding = f"{found}. The saving holds {added}, which makes it {ratio:.2f} times."
            saving = replace(saving, finding=finding, ratio_at_most=ratio)
            return _by_the_rule(one, terms, saving), saving
        doubt = f"but no saving is shown {added}"
    elif one.most_charged(arm) is None:
        doubt = f"but no figure includes {charge}, whose price isn't known"
    else:
        doubt, remedy = f"but with no price, tokens can't be set against {charge}", "add --price"
    settle = f" To settle it, {remedy}." * bool(remedy)
    unsure = replace(saving, finding=f"{found}; {doubt}.{settle}", cheaper=None, in_doubt=arm)
    choice, wary = _by_the_rule(one, terms, saving), _by_the_rule(one, terms, unsure)
    if choice.favours in (None, wary.favours):
        return wary, unsure
    within = " and is within your margin" * (choice.choice == arm)
    times = wording.times(saving.ratio if arm == one.b else 1 / saving.ratio)
    why = f"{arm} spends {times} as much on tokens as {one.rival(arm)}{within}, {doubt}.{settle}"
    gist = f"{_subject(one, arm)} spends less on tokens{within}, but its other charges could undo that"
    return wary.with_reasons().withdrawn(why, gist, remedy), unsure


def _as_much(one: PairedComparison, saving: _Saving, arm: str) -> str:
    """The arm's bill as a multiple of its rival's."""

    def times(ratio: float) -> str:
        return wording.times(ratio if arm == one.b else 1 / ratio)

    said = f"{times(saving.ratio)} as {'much' if one.bill.in_money else 'many'}"
    if not saving.ratio_at_most:
        return said
    bound, whose = ("most", "its other charges") if arm == saving.cheaper else ("least", "all charges")
    return f"{said} for tokens, at {bound} {times(saving.ratio_at_most)} with {whose}"


def _on_labels(choice: Choice, one: PairedComparison, terms: DecisionSettings, saving: _Saving) -> Choice:
    """Mark a choice that rests on a model's labels, and say where a larger sample could bring one."""
    is_open = not (choice.choice or choice.awaits_review)
    if is_open and (arm := _by_the_rule(one.if_all_were_checked, terms, saving).choice):
        remedy = f"check more with {MORE_CHECKS}"
        why = f"too few of the judge's labels are checked to choose {arm}, so {remedy}"
        if choice.favours:
            choice = choice.with_reasons(*choice.reasons, f"As yet, {why}.")
        else:
            gist = "too few of the judge's labels are checked"
            waiting = {"awaits_review": True, "remedy": remedy}
            choice = _inconclusive(one, why, gist=gist).model_copy(update=waiting)
    return choice.model_copy(update={"is_model_labelled": True})


def _calls_tools(arm: ArmRecord, pair: Pair) -> bool:
    episode = pair.episodes[arm.label]
    # Where code reads the tables themselves, the code is the tool.
    return bool(episode.calls if arm.traits.has_tools else episode.blocks)


def _by_the_rule(one: PairedComparison, terms: DecisionSettings, saving: _Saving) -> Choice:
    awaits_review = one.unjudged or terms.review.pending_ties(*one.labels)
    if mostly_wrong := _mostly_wrong(one, terms.review):
        return _after_a_review(one, terms.review) if awaits_review else mostly_wrong
    # An arm that is both cheaper and more accurate is chosen as the latter.
    grounds = (_on_accuracy, _on_cost) if saving.cheaper == one.verdict else (_on_cost, _on_accuracy)
    claims = [claim for ground in grounds if (claim := ground(one, terms, saving))]
    if chosen := next((claim for claim in claims if claim.choice), None):
        return chosen
    if awaits_review:
        return _after_a_review(one, terms.review)
    # A lead that only interventions put in doubt may still leave a trade to state.
    may_trade = terms.margin is None and saving.cheaper and one.excused(one.rival(one.leader), terms.doubted)
    if claims and not may_trade:
        return claims[0]
    left = (
        _trade(one, terms, saving) if terms.margin is None else _undecided(one, terms, terms.margin, saving)
    )
    return left.model_copy(update={"is_level": not saving.cheaper})


def _mostly_wrong(one: PairedComparison, review: ReviewQueue) -> Choice | None:
    """No recommendation, if both arms got under half right. Agreement that the review trusts is right."""
    is_trusted = not (review.pending_ties(*one.labels) or review.distrusts_agreement)
    agreed = sum(pair.unjudged(one.a) for pair in one.solved) if is_trusted else 0
    right = [(agreed + sum(pair.correct(arm) for pair in one.pairs)) / len(one.pairs) for arm in one.labels]
    if max(right) >= 0.5:
        return None
    shares = " and ".join(f"{min(share, 0.49):.0%}" for share in right)
    why = f"both got under half right ({shares})"
    if any(pair.unjudged(one.a) for pair in one.pairs):
        checks = f"{review.wrong_spot_checks} of {counted(len(review.spot_checks), 'spot check')}"
        why = f"seem to get under half right, and were both wrong in {checks}"
    headline = f"No recommendation: {one.a} and {one.b} {why}."
    return Choice(kind="none", headline=headline, reasons=(MOSTLY_WRONG,), gist="both got under half right")


def _on_cost(one: PairedComparison, terms: DecisionSettings, saving: _Saving) -> Choice | None:
    arm, margin = saving.cheaper, terms.margin
    if not (arm and margin and one.clears(margin, one.leads(arm))):
        return None
    why = (
        f"it {_spends(one, less=True)} than {one.rival(arm)} ({_as_much(one, saving, arm)}), "
        f"and is no worse by your margin of {wording.margin(margin)}"
    )
    gist = f"{_subject(one, arm)} {_spends(one, less=True)}, and is within your margin"
    return _claim(
        one, terms, arm, why, gist, margin, holds_at_worst=one.is_no_worse(arm, margin, terms.doubted)
    )


def _on_accuracy(one: PairedComparison, terms: DecisionSettings, saving: _Saving) -> Choice | None:
    if (arm := one.leader) != one.verdict:
        return None
    # The lead that a model's labels leave is an estimate. Only the interval bounds it.
    lead = sum(one.if_all_were_checked.sure_lead(pair, arm) for pair in one.pairs) / len(one.pairs)
    hedge = "about " if one.is_model_labelled else "at least " * bool(one.unjudged)
    why = f"it is more accurate than {one.rival(arm)}, by {hedge}{wording.points(lead)}"
    is_cheaper = saving.cheaper == arm
    cost = f", {'and' if is_cheaper else 'though it'} {_spends(one, less=is_cheaper)}" * bool(saving.cheaper)
    gist = f"{_subject(one, arm)} is more accurate{cost}"
    return _claim(one, terms, arm, why + cost, gist, 0, holds_at_worst=one.wins_at_worst(terms.doubted))


def _claim(
    one: PairedComparison,
    terms: DecisionSettings,
    arm: str,
    why: str,
    gist: str,
    accepted_loss: float,
    *,
    holds_at_worst: bool,
) -> Choice:
    """Choose the arm that the finished pairs speak for, unless a doubt undoes its case."""
    against = _counted_against(one, arm, terms)
    if not holds_at_worst and against:
        why = f"the case for {arm} fails with {against} counted against it"
        return _inconclusive(one, why, gist=f"the case for {_subject(one, arm)} rests on {_missing(one)}")
    if not holds_at_worst:
        return _inconclusive(one, f"the further tasks of earlier templates speak against {arm}")
    if reversal := _reversing_phrasing(one, arm, accepted_loss):
        return _inconclusive(one, reversal, gist=_REVERSED)
    reasons = [f"The choice holds with {against} counted against it."] if against else []
    if one.unjudged:
        reasons.append(f"The choice holds whichever way the {counted(one.unjudged, 'unjudged pair')} go.")
    return Choice(
        kind="stay" if arm == one.a else "switch",
        choice=arm,
        favours=arm,
        headline=f"{'Stay with' if arm == one.a else 'Switch to'} {arm}: {why}.",
        reasons=tuple(reasons),
        gist=gist,
        case=why,
    )


def _trade(one: PairedComparison, terms: DecisionSettings, saving: _Saving) -> Choice:
    """With no margin and no winner, say what the other arm would save, and what it might lose."""
    a, b, cheaper = one.a, one.b, saving.cheaper
    loss = {arm: one.worst_loss(arm, terms.doubted) for arm in (a, b)}
    against = _counted_against(one, cheaper or b, terms)
    counting = f" with {against} counted against it" if against else ""
    if cheaper is None:
        more = one.more_for_a_winner(terms.doubted)
        trade = (
            f"{b} may lose up to {wording.at_most(loss[b])}{counting} or gain up to "
            f"{wording.at_most(loss[a])}, and neither is shown to cost less"
        )
        return _inconclusive(
            one, f"{trade}; {_outlook(one, terms, more)}", gist=_shortfall(one, terms, saving), more=more
        )
    if reversal := _reversing_phrasing(one, cheaper, loss[cheaper]):
        return _inconclusive(one, reversal, gist=_REVERSED)
    times, spends = _as_much(one, saving, b), _spends(one, less=cheaper == b)
    cost = f"costs {times}" if one.bill.in_money else f"{spends} ({times})"
    if cheaper == b:
        accuracy = f"loses at most {wording.at_most(loss[b])}{counting}: switch if you can accept that"
    else:
        gain = wording.at_most(loss[a]) + counting.replace("against it", "in its favour")
        accuracy = f"gains at most {gain}: stay with {a} unless you need that"
    return Choice(
        kind="inconclusive",
        headline=f"{b} {cost}, and {accuracy}.",
        reasons=(GIVE_A_MARGIN,),
        gist=_shortfall(one, terms, saving),
        traded_loss=loss[b] if cheaper == b else None,
        favours=cheaper,
    )


def _undecided(one: PairedComparison, terms: DecisionSettings, margin: float, saving: _Saving) -> Choice:
    points, cheaper, gist = wording.margin(margin), saving.cheaper, _shortfall(one, terms, saving)
    if all(one.is_no_worse(arm, margin, terms.doubted) for arm in one.labels):
        alike = f"{one.a} and {one.b} are within your margin of {points}"
        keep = f"Nothing here argues for a change, so you can keep {one.a}."
        return _inconclusive(one, f"{alike}, and neither is shown to cost less", keep, gist=gist)
    more, reasons = one.more_for_a_winner(terms.doubted), []
    if cheaper:
        reasons.append(f"{cheaper} isn't shown to be no worse by your margin of {points}.")
        more = min(
            filter(None, [more, one.more_for_the_margin(cheaper, margin, terms.doubted)]), default=None
        )
    return _inconclusive(one, _outlook(one, terms, more), *reasons, gist=gist, more=more)


def _shortfall(one: PairedComparison, terms: DecisionSettings, saving: _Saving) -> str:
    """What b lacks, where neither arm is chosen."""
    if saving.cheaper == one.b:
        loss = wording.at_most(one.worst_loss(one.b, terms.doubted))
        return f"it {_spends(one, less=True)}, but could be up to {loss} worse"
    if saving.cheaper:
        return f"it {_spends(one, less=False)}, and isn't shown to be more accurate"
    if saving.in_doubt == one.b:
        return "it isn't shown to be more accurate, and its saving is in doubt"
    if saving.in_doubt:
        return "it isn't shown to be more accurate, and seems to spend more"
    return "it isn't shown to be more accurate or cheaper"


def _subject(one: PairedComparison, arm: str) -> str:
    return "it" if arm == one.b else arm


def _missing(one: PairedComparison) -> str:
    return "pairs that are missing" if one.open else "failures that may be the harness's doing"


def _after_a_review(one: PairedComparison, review: ReviewQueue) -> Choice:
    why = f"a person has yet to judge {counted(len(review.pending), 'pair')}, with `harness review`"
    return _inconclusive(one, why, gist="it awaits the review").model_copy(update={"awaits_review": True})


def _inconclusive(
    one: PairedComparison, why: str, *reasons: str, gist: str = "", more: int | None = None
) -> Choice:
    if one.open and (missing := _missing_results(one)) not in why:
        reasons += (f"Any choice would have to hold with {missing} counted against it.",)
    if more:
        reasons += ("The number of questions needed assumes that new ones go as these did.",)
    return Choice(
        kind="inconclusive",
        headline=f"Inconclusive: {why}.",
        reasons=reasons,
        gist=gist or why,
        more_questions=more,
    )


def _outlook(one: PairedComparison, terms: DecisionSettings, more: int | None) -> str:
    """Say what more questions would do."""
    if more is not None:
        questions = counted(more, "more distinct question")
        return f"it would take about {questions} to choose between {one.a} and {one.b}"
    if one.lead and one.excused(one.rival(one.leader), terms.doubted):
        return f"the lead of {one.leader} may be the harness's doing, so more questions won't help"
    if one.lead and one.is_model_labelled:
        return f"the person's sample doesn't bear out the lead that the judge gave {one.leader}"
    return f"{one.a} and {one.b} tied, so this run can't tell how many more questions would part them"


def _reversing_phrasing(one: PairedComparison, arm: str, accepted_loss: float) -> str | None:
    """Name a phrasing in which the arm loses too much. One that alone shows too little is no objection."""
    for phrasing in sorted({pair.phrasing for pair in one.pairs}):
        losses = [-one.sure_lead(pair, arm) for pair in one.pairs if pair.phrasing == phrasing]
        if (loss := sum(losses) / len(losses)) > accepted_loss:
            return (
                f"the result doesn't hold in each phrasing of the prompts, since {one.rival(arm)} leads "
                f"{arm} by {wording.points(loss)} in phrasing {phrasing + 1}"
            )
    return None


def _counted_against(one: PairedComparison, arm: str, terms: DecisionSettings) -> str:
    """Name all that is counted against the arm's accuracy. Empty if nothing is."""
    named = [_missing_results(one)] if one.open else []
    if excused := one.excused(one.rival(arm), terms.doubted):
        named.append(f"the {counted(excused, 'failure')} of {one.rival(arm)} after an intervention")
    return wording.listed(named)


def _missing_results(one: PairedComparison) -> str:
    """Name the open pairs, and the arm that lost them."""
    losers = Counter(next(filter(pair.lost, one.labels), None) for pair in one.open)
    fates = {arm: f"{arm} lost to outages" if arm else "didn't finish" for arm in losers}
    return wording.listed([f"the {counted(losers[arm], 'pair')} that {fate}" for arm, fate in fates.items()])


def _spends(one: PairedComparison, *, less: bool) -> str:
    if one.bill.in_money:
        return "costs less" if less else "costs more"
    return "uses fewer tokens" if less else "uses more tokens"


def _saving(one: PairedComparison, terms: DecisionSettings) -> _Saving:
    bill, cost = one.bill, one.bill.deciding
    if cost is billing.unknown:
        return _Saving("Cost isn't weighed, since two models' tokens can't be compared without --price.")
    if len(bill.totals(one.solved, cost)) < stats.FEWEST_TEMPLATES:
        or_agreed = ", or agreed on," if any(pair.task.is_unkeyed for pair in one.pairs) else ""
        needs = f"{stats.FEWEST_TEMPLATES} distinct questions that both got right{or_agreed} at a known cost"
        return _Saving(f"Cost isn't weighed, since that takes {needs}.")
    ratio, interval = stats.ratio_of_totals(bill.totals(one.pairs, cost))
    assert interval
    low, high = interval
    known = bill.count_known(one.pairs)
    scope = "In all" if known == len(one.pairs) else f"On the {counted(known, 'pair')} whose usage is known"
    unit = "money" if bill.in_money else "tokens"
    found = (
        f"{scope}, failures included, {one.b} took {ratio:.2f} times the {unit} "
        f"of {one.a} (95% interval {low:.2f} to {high:.2f})"
    )
    if low <= 1 <= high:
        return _Saving(f"{found}, so neither is shown to cost less.")
    cheaper, dearer = (one.b, one.a) if high < 1 else (one.a, one.b)
    if doubt := _doubt_of_a_saving(one, cheaper, bill, terms):
        return _Saving(f"{found}, {doubt}", in_doubt=cheaper)
    if not bill.assumes and bill.saves(dearer, one.pairs, bill.uncached):
        found += f". That is with this run's caching, and without it {dearer} would be the cheaper"
    # No interval can know of a kind of episode that the run never met.
    if (loop := len(one.pairs) * (max(ratio, 1 / ratio) - 1)) < _DEAREST_LOOP:
        extra = f"an extra {loop:.0f} times its mean"
        found += f". One more task on which {cheaper} spent {extra} would undo the saving"
    return _Saving(f"{found}.", cheaper, ratio)


def _doubt_of_a_saving(one: PairedComparison, arm: str, bill: Bill, terms: DecisionSettings) -> str | None:
    """What the bill, the review or an intervention has against the arm's saving, as the end of a sentence."""

    def doubt_on(pairs: list[Pair]) -> str | None:
        solved = list(filter(one.is_solved, pairs))
        return bill.doubt_of_a_saving(arm, pairs, solved, one.test, one.comparisons)

    if doubt := doubt_on(one.pairs) or sample.doubt_of_a_saving(one, arm, bill, terms.traffic):
        return doubt
    if terms.review.pending_ties(*one.labels):
        return "but that decides nothing until the review has checked some that agreed."
    if terms.review.distrusts_agreement and any(pair.unjudged(one.a) for pair in one.solved):
        return "but that decides nothing, since most spot checks found both arms wrong."
    kept = [pair for pair in one.pairs if not may_flatter(pair, arm, one.rival(arm), terms.doubted)]
    if (len(kept) < len(one.pairs) and doubt_on(kept)) or (
        EXAMPLES in terms.doubted and doubt_on([billing.without_examples(pair, one.arms) for pair in kept])
    ):
        return "but that may be the harness's doing."
    return None
