"""What a switch would save or cost, how sure its accuracy is, and whether it is faster."""

from codemode_harness.results import stats, wording
from codemode_harness.results.advice import Choices, Decision
from codemode_harness.results.choice import Choice, CostDoubt
from codemode_harness.results.display import numbers
from codemode_harness.results.display.names import capitalized
from codemode_harness.results.recommendation.sentences import NoRival, deciding_of, fitted, why_no_rival
from codemode_harness.results.summary import Deciding, Summary
from codemode_harness.words import counted

MOST_WORDS = 50
_TAIL = 1.5
"""The ratio of the slowest twentieths that is worth a word. They rest on few tasks, so less is noise."""
_SIDES: tuple[numbers.Side, ...] = ("low", "high")
_DOUBTS: dict[CostDoubt, str] = {
    "chance": "that could be chance",
    "too_few": "too few tasks are known to be solved by both",
    "two_models": "the two models' prices aren't both known",
    "usage": "some usage is unknown",
    "giving_up": "not on tasks that both got right",
    "phrasing": "not in every wording of the prompts",
    "prices": "your own prices could reverse that",
    "cached_tokens": "caching could reverse that",
    "cached_price": "caching could reverse that",
    "traffic": "that may not hold on your traffic",
    "review": "the answers are still unchecked",
    "spot_checks": "most checked answers were wrong",
    "intervention": "the test itself may have caused that",
    "charges": "other charges could undo that",
}
_SPEEDS = {
    "faster": "It was faster.",
    "slower": "It was slower.",
    "alike": "It was about as fast.",
    "unclear": "It isn't shown to be faster or slower.",
    "unfair": "This run can't tell if it's faster.",
}
_WITHOUT_A_RIVAL: dict[NoRival, str] = {
    "one_arm": "The table gives its accuracy, bill and speed, with nothing to set them against.",
    "scripted": "A script plays the best known plans, so a model's bill, accuracy and speed will differ.",
    "control": "In a control, any gap in the bill, accuracy or speed is only noise.",
    "guesses": "Its accuracy, bill and speed are no reason to change anything.",
}
_UNWEIGHED = {
    "fidelity": "That may not hold in production, and neither may its accuracy or speed.",
    "no_calls": "With no tool called, neither that nor its accuracy or speed means anything.",
    "unused_feature": "That says nothing of the feature's bill, accuracy or speed.",
}


def outlook(decision: Decision, summary: Summary, choices: Choices) -> str:
    if (choice := decision.foremost) is None:
        return _without_a_rival(why_no_rival(choices.header), summary)
    if (deciding := deciding_of(summary, *choice.compared.labels)) is None:
        return "Nothing is known yet of its bill, accuracy or speed."
    name = summary.modes[choice.compared.b].name
    speed = _speed(choice, deciding, summary)
    if choice.saving is None:
        rest = _UNWEIGHED.get(choice.ground) or f"Its accuracy can't be judged that way. {speed}"
        return f"{capitalized(name)} {_spent(deciding)}. {rest}"
    subject = "It" if decision.kind == "switch" and decision.choice else capitalized(name)
    is_one_of_many = len(choices.rivals) > 1 and decision.kind != "switch"
    promising = f"The most promising rival, {name}," if is_one_of_many else subject
    tasks = f" on these {counted(summary.tasks, wording.task_noun(summary))}"
    tasks = tasks if summary.tasks > 1 and not deciding.scope else " here"
    cost = _cost(choice, deciding, summary)
    return fitted(
        MOST_WORDS,
        *(
            f"{who} {cost}. {_accuracy(choice, deciding, summary, where)} {speed}"
            for who, where in ((promising, tasks), (promising, ""), (subject, ""))
        ),
    )


def _speed(choice: Choice, deciding: Deciding, summary: Summary) -> str:
    """The finding is on the medians, so this adds where the table's slowest tasks go the other way."""
    finding = deciding.seconds.finding if deciding.seconds else "unfair"
    first, rival = (summary.modes[arm].latency for arm in choice.compared.labels)
    if first and rival and finding in ("faster", "alike") and rival.p95 > _TAIL * first.p95:
        return f"{_SPEEDS[finding][:-1]}, but slower at worst."
    if first and rival and finding in ("slower", "alike") and first.p95 > _TAIL * rival.p95:
        return f"{_SPEEDS[finding][:-1]}, but faster at worst."
    return _SPEEDS[finding]


def _without_a_rival(why: NoRival, summary: Summary) -> str:
    rows = [(one.b, one.deciding) for one in summary.comparisons if one.deciding and one.deciding.ratio]
    if why == "guesses" or not rows:
        return _WITHOUT_A_RIVAL[why]
    arm, deciding = min(rows, key=lambda row: row[1].bill_ratio or row[1].ratio or 1)
    subject = "The second copy" if why == "control" else capitalized(summary.modes[arm].name)
    return f"{subject} {_spent(deciding)}. {_WITHOUT_A_RIVAL[why]}"


def _cost(choice: Choice, deciding: Deciding, summary: Summary) -> str:
    """What the rival would do to the bill or, if that isn't shown, what it spent and why that is unsure."""
    assert choice.saving
    one, doubt, ratio, bill = choice.compared, choice.saving.doubt, deciding.ratio, deciding.bill_ratio
    if doubt == "two_models":
        return "runs on another model, so it takes both prices to compare the bills"
    if bill and bill < 1 and summary.modes[one.b].unknown_usage and choice.cheaper != one.b:
        return "may save nothing, since part of its bill is unknown"
    if not (ratio and bill) or choice.kind == "none" or (ratio < 1) != (bill < 1) or _is_level(bill):
        return _spent(deciding)
    if doubt == "too_few":
        doubt = "chance" if _has_too_few(choice) else "review" if one.unjudged else doubt
    if doubt:
        return f"{_spent(deciding)}, but {_DOUBTS[doubt]}"
    charges = ", before other charges" * any(map(one.uncounted, one.labels))
    if deciding.decides_on_the_bill:
        return (
            f"would {'cut' if bill < 1 else 'raise'} the bill by about {numbers.change_size(bill)}{charges}"
        )
    # The rule has tested another measure, and this bill may be far less sure than that.
    figures = next(each for each in summary.comparisons if (each.a, each.b) == one.labels)
    low, high = (figures.what_if or figures).cost.of_totals_ci or (1, 1)
    unsure = f", but {_DOUBTS['chance']}" * (low <= 1 <= high)
    if deciding.measure == "tokens":
        return f"{_tokens(ratio)}{'. It' if unsure else ', and'} {_spent(deciding)}{charges}{unsure}"
    return f"{_spent(deciding)}, with caching assumed{charges}{unsure}"


def _has_too_few(choice: Choice) -> bool:
    return len(choice.compared.gaps) < stats.FEWEST_TEMPLATES


def _spent(deciding: Deciding) -> str:
    """What the rival spent in this run, with no claim on another."""
    ratio, bill = deciding.ratio, deciding.bill_ratio
    if bill is None:
        is_in_tokens = deciding.measure == "tokens"
        return f"{_tokens(ratio)}, at an unknown price" if ratio and is_in_tokens else "has an unknown bill"
    size = (
        "about the same"
        if _is_level(bill)
        else f"{numbers.change_size(bill)} {'less' if bill < 1 else 'more'}"
    )
    if ratio and not _is_level(ratio) and (_is_level(bill) or (ratio < 1) != (bill < 1)):
        if deciding.measure == "tokens":
            return f"{_tokens(ratio)}, but cost {size} at common prices"
        return f"cost {size} with caching assumed, but {'less' if ratio < 1 else 'more'} without it"
    where = "at common prices" if deciding.measure == "tokens" else "here"
    return f"cost {size} {where}"


def _tokens(ratio: float) -> str:
    if _is_level(ratio):
        return "used about as many tokens"
    return f"used {numbers.change_size(ratio)} {'fewer' if ratio < 1 else 'more'} tokens"


def _is_level(ratio: float) -> bool:
    return numbers.change_size(ratio) == numbers.change_size(1)


def _accuracy(choice: Choice, deciding: Deciding, summary: Summary, where: str) -> str:
    """The gap that was seen, and then the end of its range that the decision turns on."""
    if (ends := deciding.accuracy) is None:
        return "Its accuracy is unknown."
    (low, high), gap = ends, deciding.difference
    if _has_too_few(choice):
        return "So few questions can't show which is more accurate."
    if gap is None and high - low >= 1:  # Such a range tells nothing.
        return "Its accuracy is unknown until the answers are judged."
    least, most = (numbers.points_bound(ends, end, summary.margin) for end in _SIDES)
    either = f"from {f'{least} worse' if low else 'level'} to {f'{most} better' if high else 'level'}"
    if low > 0 or high < 0:
        size, side = (least, "better") if low > 0 else (most, "worse")
        bound = side if size.startswith("over") else f"at least {size} {side}"
        if gap is None:
            return f"However the unjudged answers go, its accuracy is {bound}."
        sure = f"and is {bound} after allowing for chance"
    elif gap is None:
        return f"Until the answers are judged, its accuracy could be {either}."
    elif not (low and high):
        sure = f"and is no {'better' if low else 'worse'} after allowing for chance"
    elif choice.cheaper == choice.compared.b:
        sure = f"{'and' if gap < 0 else 'but'} could be up to {least} worse"
        sure += f", within the {wording.margin(summary.margin or 0)} you allow" * (choice.ground == "cheaper")
    elif choice.cheaper == choice.compared.a:
        sure = f"and could be at most {most} better"
    else:
        sure = f"but could be {either}"
    seen = f"{numbers.points_size(gap)} {'more' if gap > 0 else 'less'} accurate" if gap else "as accurate"
    # Answers on which the two agree are right or wrong together, so they leave the gap as it is.
    is_gap_only = summary.modes[choice.compared.b].accuracy is None and not choice.compared.open
    return f"{'Judged where the two differed, it' if is_gap_only else 'It'} was {seen}{where}, {sure}."
