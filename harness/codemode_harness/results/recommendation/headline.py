"""What to do, in one plain sentence."""

from typing import assert_never

from codemode_harness.results import stats, wording
from codemode_harness.results.advice import Choices, Decision
from codemode_harness.results.choice import Choice
from codemode_harness.results.display import numbers
from codemode_harness.results.display.names import capitalized
from codemode_harness.results.recommendation import limits
from codemode_harness.results.recommendation.sentences import NoRival, deciding_of, fitted, why_no_rival
from codemode_harness.results.summary import Summary

MOST_WORDS = 30
_DONT_DECIDE = "don't decide on this run"
_NO_RIVAL: dict[NoRival, str] = {
    "one_arm": "it tried only one way of working, so it compares nothing",
    "scripted": "a script stood in for the model",
    "control": "it is a control, which sets one way of working against itself",
    "guesses": "it shows only what can be guessed without tools",
}


def headline(decision: Decision, summary: Summary, choices: Choices) -> str:
    if (choice := decision.foremost) is None:
        return capitalized(f"{_DONT_DECIDE}: {_NO_RIVAL[why_no_rival(choices.header)]}.")
    named = [kind for one in decision.rests_on for kind in one.constraints]
    is_labelled = any(one.is_model_labelled for one in (*choices.rivals.values(), *decision.rests_on))

    def opening(limit: str) -> str:
        provisos = [f"under {limit}"] * bool(named) + ["going by model-labelled answers"] * is_labelled
        return f"{', and '.join(provisos)}, " * bool(provisos)

    openings = opening(limits.named(named, choices.header) if named else ""), opening("your limits")
    wordings = _wordings(decision, choice, summary, is_alone=len(choices.rivals) == 1)
    return capitalized(fitted(MOST_WORDS, *(f"{start}{one}." for start in openings for one in wordings)))


def _wordings(decision: Decision, choice: Choice, summary: Summary, *, is_alone: bool) -> list[str]:
    """Ways to say it, the fullest first. The outlook names the rival too, so here its name can give way."""
    first, rival = (summary.modes[arm].name for arm in choice.compared.labels)
    if decision.level:
        names = wording.listed([f"to {summary.modes[arm].name}" for arm in decision.level], "or")
        some, why = f"to {rival} or to another recommended rival", ": none is shown to be the best"
        why = ": neither is shown to beat the other" if len(decision.level) == 2 else why
        return [f"switch {names}{why}", f"switch {some}{why}", f"switch {some}"]
    if decision.choice:
        said = f"switch to {rival}" if decision.kind == "switch" else f"stay with {first}"
        # The outlook begins with the bill, which would otherwise seem to speak against the choice.
        is_on_accuracy = choice.ground == "more_accurate" and choice.cheaper != choice.arm
        return [said + ", which is more accurate" * (is_on_accuracy and is_alone), said]
    if choice.ground == "trade" and choice.arm == choice.compared.b:
        low = _bound(choice, summary, "low")
        said = f"keep {first} unless you would risk {f'{low} of' if low else 'a little'} accuracy for"
        return [f"{said} {_saving(choice, summary)}{by}" for by in (f" with {rival}", "")]
    return [_without_a_switch(choice, summary, first, name, is_alone) for name in (rival, "its rival")]


def _without_a_switch(choice: Choice, summary: Summary, first: str, rival: str, is_alone: bool) -> str:
    one, keep = choice.compared, f"keep {first} for now"
    subject = rival if choice.arm == one.b else "it"
    case = f"the case for {subject}"
    match choice.ground:
        case "cheaper" | "more_accurate":
            return f"{keep}: no rival is shown to be better"
        case "trade":
            most = _bound(choice, summary, "high")
            gain = f"would gain at most {most} in accuracy" if most else "is no more accurate"
            return f"{keep}: {rival} costs more, and {gain}"
        case "alike":
            return f"keep {first}: {rival} is about as accurate, but isn't shown to cost less"
        case "undecided":
            return f"{keep}: {_shortfall(choice, summary, rival, is_alone)}"
        case "worst_case":
            missing = "lost or unfinished tasks" if one.open else "failures that the test itself caused"
            return f"{keep}: {missing} could undo {case}"
        case "later_tasks":
            return f"{keep}: the tasks that were added later speak against {case}"
        case "phrasing":
            return f"{keep}: another wording of the prompts reverses the result"
        case "review":
            return f"{keep}: a person has yet to judge which answers are right"
        case "unchecked_labels":
            return f"{keep}: a person has checked too few of them"
        case "unused_feature":
            return f"{keep}: {subject} never used the vendor's feature, which is therefore untested"
        case "no_pairs":
            return f"{keep}: there is no task that both it and {rival} finished"
        case "charges":
            return f"{keep}: {subject} spends less on tokens, but its other charges could undo that"
        case "examples":
            return f"{keep}: {subject} alone was shown worked examples, so the test was unfair"
        case "case_intervened":
            return f"{keep}: {case} may come only from {limits.cause(choice.blamed)}"
        case "cost_intervened":
            return f"{keep}: the gap in cost may come only from {limits.cause(choice.blamed)}"
        case "failures_intervened":
            return f"{keep}: most failures may come only from {limits.cause(choice.blamed)}"
        case "no_calls":
            return f"{_DONT_DECIDE}: neither {first} nor {rival} called a tool"
        case "mostly_wrong":
            got = "seem to get" if any(pair.unjudged(one.a) for pair in one.pairs) else "got"
            return f"{_DONT_DECIDE}: both {first} and {rival} {got} under half right"
        case "fidelity":
            return f"{_DONT_DECIDE}: {first} behaved too differently from your recorded conversations"
        case "word_for_word":
            return f"{_DONT_DECIDE}: it replayed your users word for word, which measures only costs"
        case _:
            assert_never(choice.ground)


def _saving(choice: Choice, summary: Summary) -> str:
    """The rival's saving, in the measure in which it is shown."""
    deciding = deciding_of(summary, *choice.compared.labels)
    assert deciding and deciding.ratio
    size = numbers.change_size(deciding.ratio)
    if deciding.measure == "tokens":
        return f"{size} fewer tokens"
    return f"{size} off the bill" if deciding.decides_on_the_bill else "a lower bill"


def _bound(choice: Choice, summary: Summary, side: numbers.Side) -> str:
    """One end of the table's range of accuracy. Empty if it is zero."""
    deciding = deciding_of(summary, *choice.compared.labels)
    assert deciding and deciding.accuracy
    low, high = ends = deciding.accuracy
    return numbers.points_bound(ends, side, summary.margin) * (low < 0 if side == "low" else high > 0)


def _shortfall(choice: Choice, summary: Summary, rival: str, is_alone: bool) -> str:
    one = choice.compared
    if len(one.gaps) < stats.FEWEST_TEMPLATES:
        few = "tasks" if len(one.gaps) == len({pair.task.id for pair in one.pairs}) else "distinct questions"
        return f"so few {few} can't show whether {rival if is_alone else 'any rival'} is better"
    if choice.cheaper == one.b:
        return f"{rival} costs less, but may lose more accuracy than you would accept"
    if not is_alone:
        return "no rival is shown to be better"
    if choice.cheaper:
        return f"{rival} costs more, and isn't shown to be more accurate"
    return f"{rival} isn't shown to be cheaper or more accurate"
