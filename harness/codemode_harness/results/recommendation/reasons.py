"""The fuller grounds of a decision, for a reader who knows the method. They name arms by their labels."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from codemode_harness.log.format import Header
from codemode_harness.results import interventions, wording
from codemode_harness.results.advice import Choices, Decision
from codemode_harness.results.choice import Choice, shares_right
from codemode_harness.results.display import numbers
from codemode_harness.results.pairs import unused_feature
from codemode_harness.results.pairwise import PairedComparison
from codemode_harness.results.recommendation import findings
from codemode_harness.results.recommendation.sentences import deciding_of
from codemode_harness.results.review.wording import unit
from codemode_harness.results.summary import Summary
from codemode_harness.results.traffic import fidelity
from codemode_harness.words import counted

_HARNESS = "may be the harness's doing"
_CHECK_MORE = "check more with `harness review --more`"


def reasons(decision: Decision, summary: Summary, choices: Choices) -> tuple[str, ...]:
    """The grounds of the run's decision. A ranking gives those of each further rival, so these don't."""
    if (choice := decision.foremost) is None:
        return ()
    if summary.no_verdict:
        return tuple(_of_the_run(summary, choices.header))
    said = [*grounds(choice, summary, choices.header), *_among_the_recommended(decision, choices)]
    unsettled = defaultdict(list)
    for arm, one in choices.rivals.items():
        if (fix := remedy(one, choices.header)) and fix != remedy(choice, choices.header):
            unsettled[fix].append(arm)
    return (*said, *(f"To settle {wording.listed(arms)}: {fix}." for fix, arms in unsettled.items()))


def grounds(choice: Choice, summary: Summary, header: Header) -> Iterator[str]:
    """The grounds of one choice. Where accuracy and cost were weighed, those findings come first."""
    one = choice.compared
    if choice.saving and (deciding := deciding_of(summary, *one.labels)):
        yield findings.on_accuracy(choice, deciding)
        yield findings.on_cost(choice, deciding)
    if choice.constraints:
        yield f"This holds only under {_flags(choice, header)}, which you set."
    if ground := _ground(choice, header):
        yield ground
    if choice.choice and one.unjudged:
        yield f"The choice holds whichever way the {counted(one.unjudged, 'unjudged disagreement')} go."
    if choice.favours and (against := _counted_against(choice, choice.favours)):
        yield f"The {'choice holds' if choice.choice else 'range is that'} with {against} counted against it."
    elif one.open and choice.ground in ("undecided", "alike", "phrasing", "review", "no_pairs"):
        yield f"Any choice would have to hold with {_missing_results(one)} counted against it."
    if choice.favours and choice.blamed:
        yield _blame(f"The lead of {choice.favours} in accuracy", choice, header)
    if choice.if_checked:
        yield f"Too few of the judge's labels are checked to choose {choice.if_checked}, so {_CHECK_MORE}."
    if choice.saving and (unlisted := len(one.pairs) - choice.terms.whole_pairs):
        pairs = counted(unlisted, "pair")
        yield f"That includes {pairs} that only another arm lacks, which the arms' own rows leave out."


def gist(choice: Choice, header: Header) -> str:
    """Why b is chosen or isn't, as a short clause in which b is "it"."""
    one, cheaper = choice.compared, choice.cheaper
    arm = "it" if choice.arm == one.b else choice.arm
    under = f" (under {_flags(choice, header)})" * bool(choice.constraints)
    if choice.ground == "cheaper":
        return f"{arm} {findings.spends(one, less=True)}, and is within your margin{under}"
    if choice.ground == "more_accurate":
        is_cheaper = cheaper == choice.arm
        cost = f", {'and' if is_cheaper else 'though it'} {findings.spends(one, less=is_cheaper)}"
        return f"{arm} is more accurate{cost * bool(cheaper)}{under}"
    missing = "pairs that are missing" if one.open else f"failures that {_HARNESS}"
    return {
        "worst_case": f"the case for {arm} rests on {missing}",
        "later_tasks": f"the further tasks of earlier templates speak against {arm}",
        "phrasing": "a phrasing of the prompts reverses the result",
        "review": "it awaits the review",
        "unchecked_labels": "too few of the judge's labels are checked",
        "unused_feature": f"{arm} never used the vendor's feature",
        "no_pairs": "no task was finished by both",
        "no_calls": "neither called a tool",
        "mostly_wrong": "both got under half right",
        "charges": f"{arm} spends less on tokens, but its other charges could undo that",
        "examples": f"{arm} alone was shown worked examples",
        "case_intervened": f"the case for {arm} {_HARNESS}",
        "cost_intervened": f"the gap in cost {_HARNESS}",
        "failures_intervened": f"most failures {_HARNESS}",
    }.get(choice.ground) or _shortfall(choice) + under


def remedy(choice: Choice, header: Header) -> str:
    """What would settle it, where a doubt stands in the way."""
    one, arm = choice.compared, choice.arm
    if choice.ground == "unchecked_labels":
        return _CHECK_MORE
    if choice.ground == "examples":
        return "pass --no-examples, and leave out the suite's own `examples`"
    if choice.ground == "charges" and arm:
        return "add --price" * (not one.bill_at_most(arm) and one.most_charged(arm) is not None)
    return _remedies(choice.blamed, header) * choice.is_withdrawn


def _ground(choice: Choice, header: Header) -> str:
    """What the findings alone don't say of the choice's ground."""
    one, arm, terms = choice.compared, choice.arm or "", choice.terms
    margin = f"your margin of {wording.margin(terms.margin or 0)}"
    match choice.ground:
        case "cheaper":
            return f"{arm} {findings.spends(one, less=True)}, and is no worse by {margin}."
        case "trade":
            return (
                f"{arm} {findings.spends(one, less=True)}, but it takes a margin to choose on cost. Give the "
                "loss of accuracy that you would accept: --margin POINTS."
            )
        case "alike":
            return f"{one.a} and {one.b} are within {margin}, so nothing here argues for a change."
        case "undecided":
            short = f"{choice.cheaper} isn't shown to be no worse by {margin}. " * bool(choice.cheaper)
            return short + _with_more_questions(choice)
        case "worst_case":
            return f"The case for {arm} fails with {_counted_against(choice, arm)} counted against it."
        case "later_tasks":
            return f"The further tasks of earlier templates speak against {arm}."
        case "phrasing" if choice.reversal:
            phrasing, loss = choice.reversal
            return f"{one.rival(arm)} leads {arm} by {numbers.points_size(loss)} in phrasing {phrasing + 1}."
        case "review":
            pending = counted(len(terms.review.pending), unit(header))
            return f"A person has yet to judge {pending}, with `harness review`."
        case "unused_feature":
            record = one.arms[one.labels.index(arm)]
            return f"{arm} {unused_feature(record, [pair.episodes[arm] for pair in one.pairs])}."
        case "mostly_wrong":
            return _mostly_wrong(choice)
        case "examples":
            shown = f"{arm} was shown worked examples, and {one.rival(arm)} can be shown none"
            return f"{shown}. To settle it: {remedy(choice, header)}."
        case "case_intervened":
            return _blame(f"The case for {arm}", choice, header)
        case "cost_intervened":
            return _blame("The gap in cost", choice, header)
        case "failures_intervened":
            return _blame("Most failures", choice, header)
    return ""


def _of_the_run(summary: Summary, header: Header) -> Iterator[str]:
    """Why the run can't stand for production."""
    if (found := summary.fidelity) and not found.passed:
        first, *others = found.causes
        yield f"{fidelity.shortfall(found)}. The likely cause: {first}"
        yield from (f"Another possible cause: {cause}" for cause in others)
    if fidelity.is_word_for_word(header):
        yield (
            "A recorded user says the same whatever an arm has replied, so a miss may not be the arm's. "
            "Drafted conversations choose an arm only with --user-model MODEL."
        )


def _among_the_recommended(decision: Decision, choices: Choices) -> Iterator[str]:
    better, between = choices.recommended, choices.among_the_recommended
    if len(better) < 2:
        if better and len(choices.rivals) > 1:
            alone = f"Only {better[0]} is chosen over {choices.first}"
            yield f"{alone}, which doesn't show that it beats the other rivals."
        return
    yield f"Each of {wording.listed(better)} is chosen over {choices.first}."
    near = {
        labels: one for labels, one in between.items() if {*labels} <= {*decision.level} and not one.is_level
    }
    for (a, b), one in between.items():
        if one.choice or (a, b) in near:
            fix, (a, b) = remedy(one, choices.header), one.compared.labels
            said = f"{one.choice} beats {one.compared.rival(one.choice)}" if one.choice else ""
            why = gist(one, choices.header) + f" ({fix})" * bool(fix)
            yield f"{b} against {a}: {why}{f', so {said}' * bool(said)}."
    if decision.level and not near:
        yield f"No gap between {wording.listed(decision.level)} is sure enough to choose on."
    elif decision.choice and not choices.best:
        yield f"No other beats {decision.choice}, which isn't shown to beat each of them itself."


def _shortfall(choice: Choice) -> str:
    """What b lacks, where neither arm is chosen."""
    one, saving = choice.compared, choice.saving
    if choice.cheaper == one.b:
        ends = one.accuracy_range(choice.terms.doubted)
        loss = numbers.points_bound(ends, "low", choice.terms.margin)
        return f"it {findings.spends(one, less=True)}" + f", but could be up to {loss} worse" * (ends[0] < 0)
    if choice.cheaper:
        return f"it {findings.spends(one, less=False)}, and isn't shown to be more accurate"
    if saving and saving.lower:
        cost = "its saving is in doubt" if saving.lower == one.b else "seems to spend more"
        return f"it isn't shown to be more accurate, and {cost}"
    return "it isn't shown to be more accurate or cheaper"


def _with_more_questions(choice: Choice) -> str:
    one = choice.compared
    if choice.more_questions:
        questions = counted(choice.more_questions, "more distinct question")
        return f"It would take about {questions} to choose between the two, if those go as these did."
    if one.lead and one.excused(one.rival(one.leader), choice.terms.doubted):
        return f"The lead of {one.leader} {_HARNESS}, so more questions won't help."
    if one.lead and one.is_model_labelled:
        return f"The person's sample doesn't bear out the lead that the judge gave {one.leader}."
    return "This run can't tell how many more questions would part the two."


def _mostly_wrong(choice: Choice) -> str:
    one, review = choice.compared, choice.terms.review
    if any(pair.unjudged(one.a) for pair in one.pairs):
        checks = f"{review.wrong_spot_checks} of {counted(len(review.spot_checks), 'spot check')}"
        return f"{one.a} and {one.b} seem to get under half right, and were both wrong in {checks}."
    shares = " and ".join(f"{min(share, 0.49):.0%}" for share in shares_right(one, review))
    return f"{one.a} and {one.b} both got under half right ({shares}), so neither is chosen."


def _blame(what: str, choice: Choice, header: Header) -> str:
    one = choice.compared
    causes = [interventions.objection(kind, one.pairs, one.labels, header)[0] for kind in choice.blamed]
    fixes = _remedies(choice.blamed, header)
    return f"{what} {_HARNESS}, since {wording.listed(causes)}. To settle it: {fixes}."


def _remedies(kinds: Sequence[str], header: Header) -> str:
    return "; ".join(dict.fromkeys(interventions.remedy(kind, header) for kind in kinds))


def _flags(choice: Choice, header: Header) -> str:
    named = interventions.named_constraints(header) if choice.constraints else {}
    return wording.listed(list(dict.fromkeys(named[kind] for kind in choice.constraints)))


def _counted_against(choice: Choice, arm: str) -> str:
    """Name all that is counted against the arm's accuracy. Empty if nothing is."""
    one = choice.compared
    named = [_missing_results(one)] if one.open else []
    if excused := one.excused(one.rival(arm), choice.terms.doubted):
        named.append(f"the {counted(excused, 'failure')} of {one.rival(arm)} after an intervention")
    return wording.listed(named)


def _missing_results(one: PairedComparison) -> str:
    """Name the open pairs, and the arm that lost them."""
    losers = Counter(next(filter(pair.lost, one.labels), None) for pair in one.open)
    fates = {arm: f"{arm} lost to outages" if arm else "didn't finish" for arm in losers}
    return wording.listed([f"the {counted(losers[arm], 'pair')} that {fate}" for arm, fate in fates.items()])
