"""The recommendation: switch, stay or inconclusive. The rule treats a comparison's two arms alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from codemode_harness.log.format import ArmRecord, Header
from codemode_harness.results import stats, wording
from codemode_harness.results.expense import compare_expense
from codemode_harness.results.pairs import Pair, tallies
from codemode_harness.results.summary import Comparison, Summary
from codemode_harness.words import counted

Kind = Literal["switch", "stay", "inconclusive", "none"]

RULE = (
    "A scripted model, a mode against itself and the `none` mode recommend nothing.",
    "A verdict on accuracy that doesn't hold in each phrasing alone is no verdict.",
    "An arm is chosen if it costs less and is shown to be no less accurate than your margin allows.",
    "Failing that, an arm is chosen if it is more accurate (p ≤ 0.05, over distinct questions).",
    "Anything else is inconclusive.",
)
RULE_TERMS = (
    "The first arm stands for what you have: to choose it is to stay, and to choose another is to switch. "
    "An arm costs less if it does so both on the tasks that both arms got right (the 95% interval excludes "
    "equality) and per right answer, with its failures counted. Cost is money if both arms have a price, "
    "and otherwise tokens. Tasks made from one template count as one distinct question."
)
_MOST_QUESTIONS = 10_000


@dataclass(frozen=True)
class Advice:
    kind: Kind
    headline: str
    grounds: tuple[str, ...] = ()
    choice: str | None = None
    more_questions: int | None = None


def advise(header: Header, summary: Summary, pairs: Sequence[Pair], comparison: Comparison) -> Advice:
    arms = {arm.label: arm for arm in header.arms}
    a, b = comparison.a, comparison.b
    if reason := _why_not(arms[a], arms[b]):
        return Advice("none", f"No recommendation: {reason}.")
    if not pairs:
        return Advice("inconclusive", wording.verdict(comparison))
    expense = compare_expense(arms[a], arms[b], pairs, summary)
    grounds: tuple[str, ...] = (wording.accuracy_finding(comparison), expense.finding)
    if comparison.survives_phrasings is False:
        flips = f"Inconclusive: the verdict on {b} against {a} doesn't hold in each phrasing of the prompts."
        return Advice("inconclusive", flips, (f"All phrasings together: {grounds[0]}", expense.finding))

    def choose(label: str, why: str) -> Advice:
        if label == a:
            return Advice("stay", f"Stay with {a}: {why}.", grounds, a)
        return Advice("switch", f"Switch to {b}: {why}.", grounds, b)

    other = {a: b, b: a}
    cheaper, winner = expense.cheaper, comparison.verdict
    margin = wording.margin(summary.margin or 0)
    if cheaper in comparison.no_worse and cheaper != winner:
        return choose(
            cheaper, f"it costs less than {other[cheaper]}, and is no worse by your margin of {margin}"
        )
    if winner in other:
        cost = {None: "", winner: ", and costs less", other[winner]: ", though it costs more"}[cheaper]
        lead = wording.points(comparison.difference or 0)
        return choose(winner, f"it is more accurate than {other[winner]}, by {lead}{cost}")
    if len(comparison.no_worse) == 2:
        alike = f"{a} and {b} are within your margin of {margin}, and neither is shown to cost less"
        return Advice("inconclusive", f"Inconclusive: {alike}.", grounds)

    needed = [comparison.more_templates]
    if cheaper and summary.margin is None:
        grounds += ("To let cost decide, give the loss of accuracy that you would accept: --margin POINTS.",)
    elif cheaper:
        grounds += (f"{cheaper} isn't shown to be no worse by your margin of {margin}.",)
        needed.append(_more_for_the_margin(cheaper, other[cheaper], pairs, summary))
    more = min(filter(None, needed), default=None)
    if more is None:
        tied = f"{a} and {b} tied, so this run can't tell how many more questions would part them"
        return Advice("inconclusive", f"Inconclusive: {tied}.", grounds)
    questions = counted(more, "more distinct question")
    headline = f"Inconclusive: it would take about {questions} to choose between {a} and {b}."
    return Advice(
        "inconclusive",
        headline,
        (*grounds, "The number of questions needed assumes that new ones go as these did."),
        None,
        more,
    )


def _why_not(a: ArmRecord, b: ArmRecord) -> str | None:
    if a.model.scripted or b.model.scripted:
        return wording.SCRIPTED
    if (a.mode, a.model.name) == (b.mode, b.model.name):
        return f"{a.label} against {b.label} is a control, so any gap between them is noise"
    if a.traits.only_guesses or b.traits.only_guesses:
        return "the none mode only shows what can be guessed without tools"
    return None


def _more_for_the_margin(cheaper: str, dearer: str, pairs: Sequence[Pair], summary: Summary) -> int | None:
    """Repeat the observed templates until their interval clears the margin."""
    gaps = tallies(pairs, lambda pair: pair.correct(cheaper) - pair.correct(dearer))
    copies = 2
    while copies * len(gaps) <= _MOST_QUESTIONS:
        low, _ = stats.difference_interval(gaps * copies, comparisons=len(summary.comparisons))
        if low > -(summary.margin or 0):
            return int(float(f"{(copies - 1) * len(gaps):.2g}"))
        copies += 1 + copies // 10
    return None


def recommend(comparisons: Sequence[Comparison], advice: Sequence[Advice]) -> Advice:
    """One recommendation for the run, from every arm's comparison with the first."""
    if not advice:
        return Advice("none", "No recommendation: a run with one arm compares nothing.")
    judged = [(c, one) for c, one in zip(comparisons, advice, strict=True) if one.kind != "none"]
    if not judged:
        return advice[0]
    first = judged[0][0].a
    rivals = {c.b: one for c, one in judged if c.a == first}
    if len(rivals) == 1:
        return judged[0][1]
    better = [label for label, one in rivals.items() if one.kind == "switch"]
    undecided = {label: one for label, one in rivals.items() if one.kind == "inconclusive"}
    if len(better) == 1:
        chosen = rivals[better[0]]
        only = f"Of the other arms, only {better[0]} is chosen over {first}."
        return Advice("switch", chosen.headline, (*chosen.grounds, only), chosen.choice)
    if better:
        unranked = "This run doesn't rank them. To do that, run them again with one of them first."
        return Advice(
            "switch",
            f"Switch to {wording.listed(better, 'or')}: each is chosen over {first}.",
            (*(rivals[label].headline for label in better), unranked),
        )
    if not undecided:
        return Advice(
            "stay", f"Stay with {first}: it is chosen over {wording.listed(list(rivals))}.", (), first
        )
    headline = f"Inconclusive: no arm is shown to be better than {first}"
    grounds = (f"Undecided against {first}: {wording.listed(list(undecided))}.",)
    estimates = [(one.more_questions, label) for label, one in undecided.items() if one.more_questions]
    if not estimates:
        return Advice("inconclusive", f"{headline}.", grounds)
    more, nearest = min(estimates)
    questions = counted(more, "more distinct question")
    return Advice(
        "inconclusive",
        f"{headline}, and it would take about {questions} to judge {nearest}.",
        grounds,
        None,
        more,
    )
