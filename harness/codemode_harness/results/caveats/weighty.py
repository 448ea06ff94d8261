"""The caveats that could change this run's decision, weighed by their kind and their size.

Each is one short sentence for a first screen. None repeats the headline or the table's key, and none is of a
doubt that the rule of choice has already counted against the arm that it chose.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from codemode_harness.log.format import ArmRecord
from codemode_harness.log.interventions import KINDS
from codemode_harness.log.migration import lengthened_its_tool_list
from codemode_harness.log.storage import Run
from codemode_harness.results import stats
from codemode_harness.results.advice import Choices, decide
from codemode_harness.results.caveats.losses import tool_errors
from codemode_harness.results.caveats.warnings import lead_changes_hands, warnings_of
from codemode_harness.results.choice import Choice
from codemode_harness.results.display import numbers
from codemode_harness.results.display.names import capitalized
from codemode_harness.results.interventions import failed_after, named_constraints
from codemode_harness.results.pairs import Pair
from codemode_harness.results.pairwise import PairedComparison
from codemode_harness.results.recommendation import limits
from codemode_harness.results.recommendation.sentences import fitted
from codemode_harness.results.review.wording import unit
from codemode_harness.results.summary import Comparison, Summary
from codemode_harness.results.traffic.causes import lists_its_tools, other_model
from codemode_harness.results.traffic.sample import LIGHT, Sample
from codemode_harness.results.wording import listed
from codemode_harness.words import counted
from codemode_tasks.builtin import SUITES

MOST_SHOWN = 3
_MOST_WORDS = 22
_NOTICEABLE = 0.1
"""The least share of the tasks, or of a bill, that is worth a caveat."""
_FEW_QUESTIONS = 20
_WEAK, _ALL_RIGHT = 0.7, 0.95


class Weight(IntEnum):
    """How a caveat bears on the decision."""

    NARROWS = 1
    """It holds less widely than it seems to."""
    WEAKENS = 2
    """It may hold by less, or for another reason."""
    REVERSES = 3
    """It may not hold."""


class Caveat(NamedTuple):
    weight: Weight
    size: float
    """The share of the tasks or of the gap that it touches, which orders those of one weight."""
    kind: str
    """Only the weightiest of a kind is told, however many arms have it."""
    text: str


def with_caveats(
    summary: Summary, run: Run, pairs: Sequence[Pair], choices: Choices, *, compares_modes: bool
) -> Summary:
    """The summary with its caveats and its warnings. `pairs` are the run's whole ones."""
    told: dict[str, str] = {}
    for one in sorted(_caveats(summary, run, pairs, choices) if compares_modes else (), reverse=True):
        told.setdefault(one.kind, one.text)
    texts = tuple(told.values())
    return summary.model_copy(
        update={
            "caveats": texts[:MOST_SHOWN],
            "further_caveats": texts[MOST_SHOWN:],
            "warnings": warnings_of(summary, run, pairs, compares_modes),
        }
    )


def the_rest(summary: Summary) -> str:
    """What a first screen leaves one step away, as a phrase. Empty if there is nothing."""
    more = {"more caveat": len(summary.further_caveats), "note": len(summary.warnings)}
    return listed([counted(count, noun) for noun, count in more.items() if count])


def _caveats(summary: Summary, run: Run, pairs: Sequence[Pair], choices: Choices) -> Iterator[Caveat]:
    yield from _of_missing_results(summary, run, pairs)
    if not pairs or summary.no_verdict == "fidelity":  # Then nothing could make it a decision.
        return
    if (foremost := (decision := decide(choices)).foremost) is None:
        return
    comparisons = {(one.a, one.b): one for one in summary.comparisons}
    # A doubt on a rival that the headline isn't of would be read as one on the headline.
    rivals = decision.level or [foremost.compared.b]
    for arm in rivals:
        one = choices.compared[arm]
        contest = _Contest(summary, run, one, comparisons[one.labels], choices.rivals[arm])
        yield from (*contest.of_its_setup(), *contest.of_its_bill(), *contest.of_its_traffic())
        yield from contest.of_its_failures() if not summary.no_verdict else ()
    yield from _of_what_was_tried(summary, run, [choices.first, *rivals])
    yield from _of_few_questions(summary, foremost)
    yield from _of_the_tools(summary, run, pairs, [choices.first, *rivals])
    yield from _of_the_review(summary)


def _of_missing_results(summary: Summary, run: Run, pairs: Sequence[Pair]) -> Iterator[Caveat]:
    missing = summary.unfinished + summary.excluded
    share = missing / max(1, missing + len(pairs))
    # A choice holds with them counted against its accuracy, so only their cost could still undo it.
    is_chosen = summary.recommendation.kind in ("switch", "stay")
    if not (missing and pairs) or (is_chosen and share < _NOTICEABLE):
        return
    losers = Counter(one.arm for one in run.episodes if one.outcome == "outage")
    said = (
        f"The run is incomplete: it lacks {missing:,} of its {counted(missing + len(pairs), unit(summary))}"
    )
    if len(losers) == 1 < len(summary.modes) and summary.excluded > max(1, summary.unfinished):
        said += f", and only {summary.modes[next(iter(losers))].name} lost any"
    weight = Weight.WEAKENS if is_chosen or share < _NOTICEABLE else Weight.REVERSES
    yield Caveat(weight, share, "incomplete", f"{said}.")


def _of_what_was_tried(summary: Summary, run: Run, labels: Sequence[str]) -> Iterator[Caveat]:
    """How far the model, the questions and the user are from those that the decision is for."""
    header, arms = run.header, [summary.modes[label] for label in labels]
    is_demonstration = header.suite.name == header.settings.get("suite") and header.suite.name in SUITES
    accuracies = [arm.accuracy for arm in arms if arm.accuracy is not None]
    is_measured = len(accuracies) == len(arms) and not summary.no_verdict
    if all(arm.model.startswith("local/") for arm in arms):
        what = "a small built-in model" + " on demonstration tasks" * is_demonstration
        yield Caveat(Weight.REVERSES, 0.5, "model", f"This was {what}, and yours may rank them differently.")
    elif is_demonstration:
        said = "These are demonstration tasks, and your own tools and questions may rank them differently."
        yield Caveat(Weight.REVERSES, 0.5, "tasks", said)
    if is_measured and 0.5 <= (best := max(accuracies)) < _WEAK:  # Under half, the headline says so.
        said = f"Even the best got only {numbers.percent(best)} right, and a stronger model may rank them"
        yield Caveat(Weight.WEAKENS, 1 - best, "model", f"{said} differently.")
    if is_measured and min(accuracies) >= _ALL_RIGHT:
        said = "Nearly every answer was right, so harder tasks may show a gap in accuracy that these can't."
        yield Caveat(Weight.NARROWS, 0.5, "easy", said)
    for arm in (summary.modes[one.label] for one in header.arms if one.traits.only_guesses and is_measured):
        if (guessed := arm.accuracy or 0) >= 2 * _NOTICEABLE:
            said = f"The model got {numbers.percent(guessed)} right with no tools, and such tasks hide a gap."
            yield Caveat(Weight.WEAKENS, guessed, "easy", said)
    if summary.user:
        said = "A model played the user, and real users may take a conversation elsewhere."
        yield Caveat(Weight.NARROWS, 0.4, "user", said)


def _of_few_questions(summary: Summary, foremost: Choice) -> Iterator[Caveat]:
    count, found = summary.templates, summary.recommendation
    questions = counted(count, "distinct question")
    if count < stats.FEWEST_TEMPLATES and foremost.ground == "undecided":
        return  # That is the headline.
    if count < stats.FEWEST_TEMPLATES:
        said = (
            f"It takes {stats.FEWEST_TEMPLATES} distinct questions to show any gap, and this run has {count}."
        )
        yield Caveat(Weight.REVERSES, 1, "few", said)
    elif count < _FEW_QUESTIONS and not found.more_questions:  # The next step then says how many it takes.
        said = f"This rests on only {questions}, and others may go differently."
        yield Caveat(Weight.WEAKENS, 1 - count / _FEW_QUESTIONS, "few", said)


def _of_the_tools(summary: Summary, run: Run, pairs: Sequence[Pair], arms: Sequence[str]) -> Iterator[Caveat]:
    errors, noun = tool_errors(run, pairs), unit(summary)
    if (share := len(errors.bunch) / len(pairs)) >= _NOTICEABLE:
        tasks = counted(len(errors.bunch), noun)
        said = f"Tool errors came in a bunch, in {tasks}, so the tools may have been down."
        yield Caveat(Weight.REVERSES, share, "tool errors", said)
    for more, fewer in errors.lopsided:
        if more in arms and fewer in arms and more != summary.recommendation.choice:
            met, name = errors.counts[more], capitalized(summary.modes[more].name)
            said = (
                f"{name} met tool errors in {counted(met, noun)}, and its rival in {errors.counts[fewer]:,}"
            )
            yield Caveat(Weight.WEAKENS, met / len(pairs), "tool errors", f"{said}, perhaps unfairly.")


def _of_the_review(summary: Summary) -> Iterator[Caveat]:
    if (review := summary.review) is None or summary.no_verdict:
        return
    if review.wrong_spot_checks and summary.recommendation.kind != "none":
        checks = f"{review.wrong_spot_checks} of {counted(review.spot_checks, 'spot check')}"
        said = f"They gave the same wrong answer in {checks}, so none may be good enough."
        yield Caveat(Weight.WEAKENS, review.wrong_spot_checks / review.spot_checks, "spot checks", said)
    for judge in review.judges:
        if judge.model_labelled and judge.overruled >= _NOTICEABLE * judge.checked > 0:
            said = (
                f"A person overruled {judge.overruled} of the {judge.checked} labels that they checked, "
                f"and {judge.model_labelled:,} more of that model's are unchecked."
            )
            yield Caveat(Weight.WEAKENS, judge.overruled / judge.checked, "judge", said)


class _Contest:
    """A rival against the first arm, and what could change the choice between them."""

    def __init__(
        self, summary: Summary, run: Run, one: PairedComparison, figures: Comparison, choice: Choice
    ) -> None:
        self._summary, self._header = summary, run.header
        self._one, self._figures, self._choice = one, figures, choice
        self._rival = self._name(one.b)

    def _name(self, arm: str) -> str:
        return self._summary.modes[arm].name

    def of_its_setup(self) -> Iterator[Caveat]:
        """That the gap may come from something other than how the two reach their tools."""
        first, rival = self._one.arms
        differences = {"model": first.model.name != rival.model.name, "tools": first.toolset != rival.toolset}
        # An arm that changes all but the mode shows how much of the gap the mode makes.
        is_told_apart = any(
            (arm.mode, arm.toolset, arm.model.name) == (first.mode, rival.toolset, rival.model.name)
            for arm in self._header.arms
        )
        if not is_told_apart and (changed := [what for what, differs in differences.items() if differs]):
            said = f"{capitalized(self._rival)} changes the {listed(changed)} too"
            yield Caveat(Weight.WEAKENS, 0.9, "confounded", f"{said}, which alone may explain the gap.")

    def of_its_failures(self) -> Iterator[Caveat]:
        one, choice = self._one, self._choice
        # The rule counts these against an arm that it chooses, and the headline says where they matter.
        if not (choice.choice or choice.is_withdrawn or choice.constraints):
            yield from self._of_interventions()
        for arm in one.arms:
            yield from self._of_breakdowns(arm) if arm.label != choice.choice else ()
        if choice.ground != "phrasing" and self._figures.phrasings and lead_changes_hands(self._figures):
            said = f"Whether {self._rival} is the more accurate changes with the wording of the prompts."
            yield Caveat(Weight.NARROWS if choice.choice else Weight.WEAKENS, 0.6, "phrasings", said)

    def _of_interventions(self) -> Iterator[Caveat]:
        one = self._one
        (fewer, _), (more, arm) = sorted((one.excused(arm, KINDS), arm) for arm in one.labels)
        behind = one.lead if arm == one.a else -one.lead
        if more - fewer < max(2, _NOTICEABLE * len(one.pairs) / 2, behind / 2):
            return
        failed = (pair.episodes[arm] for pair in one.pairs if failed_after(pair.episodes[arm], KINDS))
        met = Counter(kind for episode in failed for kind in sorted({m.kind for m in episode.interventions}))
        [(kind, count)] = met.most_common(1)
        is_named = kind in named_constraints(self._header)
        cause = limits.named([kind], self._header) if is_named else limits.cause([kind])
        causes = [cause] * (3 * count >= 2 * more) + ["the test itself stepped in"]
        name, excess = capitalized(self._name(arm)), counted(more - fewer, f"more {unit(self._summary)}")
        wordings = (
            f"{name} failed {excess} than {rival} after {cause}, which may tilt the result."
            for cause in causes
            for rival in (self._name(one.rival(arm)), "its rival")
        )
        said = fitted(_MOST_WORDS, *wordings)
        yield Caveat(Weight.REVERSES, (more - fewer) / len(one.pairs), "interventions", said)

    def _of_breakdowns(self, arm: ArmRecord) -> Iterator[Caveat]:
        """Failures that are no intervention, and that the user could still mend."""
        pairs, name = self._one.pairs, capitalized(self._name(arm.label))
        rival = self._one.rival(arm.label)
        lost = [
            p.episodes[arm.label] for p in pairs if p.may_be_right(rival) and not p.may_be_right(arm.label)
        ]
        lost = [episode for episode in lost if not episode.interventions]
        for count, what in (
            (sum(one.ignored_tools for one in lost), "as it never connected to its tools"),
            (sum(one.reason == "agent_failed" for one in lost), "to crashes, which you may be able to mend"),
            (
                sum(one.outcome == "context_overflow" for one in lost),
                "to a full context, which a larger window may mend",
            ),
            (
                sum(bool(one.blocks) and all(block.status != "ok" for block in one.blocks) for one in lost),
                "to code that always failed, which a better coder may not write",
            ),
        ):
            if count >= max(2, _NOTICEABLE * len(pairs)):
                weight = Weight.REVERSES if count >= abs(self._one.lead) / 2 else Weight.WEAKENS
                said = f"{name} lost {counted(count, unit(self._summary))} {what}."
                yield Caveat(weight, count / len(pairs), what, said)

    def of_its_bill(self) -> Iterator[Caveat]:
        first, rival = self._one.arms
        if not ((deciding := self._figures.deciding) and deciding.ratio):
            return
        cheaper, dearer = (rival, first) if deciding.ratio < 1 else (first, rival)
        is_moot = self._choice.kind == "none" and not self._summary.no_verdict
        if is_moot or abs(deciding.ratio - 1) < _NOTICEABLE or self._choice.choice == dearer.label:
            return  # Then cost is no ground for anything.
        name = self._name(cheaper.label)
        if lengthened_its_tool_list(self._header.method) and dearer.definitions and lists_its_tools(dearer):
            said = "An older version made this run and lengthened the tool list, so the saving is overstated."
            yield Caveat(Weight.REVERSES, 0.6, "method", said)
        if (charge := self._one.uncounted(cheaper.label)) and not self._choice.is_withdrawn:
            weight = Weight.NARROWS if self._choice.favours == cheaper.label else Weight.WEAKENS
            yield Caveat(weight, 0.7, "uncounted", f"The bill of {name} leaves out {charge}.")
        share, tokens = self._figures.definitions_share or 0, self._figures.tokens.of_totals or 1
        if share >= 0.5 and tokens < 1 and cheaper is rival and rival.traits.runs_code:
            said = f"Shorter tool definitions alone explain {numbers.percent(share)} of the tokens saved"
            yield Caveat(Weight.WEAKENS, share, "definitions", f"{said}, and those need no sandbox.")
        if deciding.measure != "cost_without_caching":  # The table's key then gives both figures.
            yield from self._of_caching()

    def _of_caching(self) -> Iterator[Caveat]:
        money = self._figures.what_if or self._figures
        shown, plain = money.cost.of_totals, money.cost_without_caching.of_totals
        if not (shown and plain) or abs(shown - plain) < _NOTICEABLE:
            return
        # The share of the table's change that is left without caching.
        left = (plain - 1) / (shown - 1) if shown != 1 else -1
        if left < 0.5:
            change = f"{numbers.change_size(plain)} {'less' if plain < 1 else 'more'}"
            said = f"The bill counts on caching. Without it, {self._rival} would cost {change}."
            yield Caveat(Weight.REVERSES if left < 0 else Weight.WEAKENS, abs(shown - plain), "caching", said)

    def of_its_traffic(self) -> Iterator[Caveat]:
        """How far from production a run is that passed the check of its fidelity."""
        traffic, fidelity = self._header.suite.traffic, self._summary.fidelity
        if fidelity and fidelity.requests.is_off and (ratio := fidelity.requests.ratio):
            gap = f"{numbers.change_size(ratio)} {'fewer' if ratio < 1 else 'more'}"
            said = f"{capitalized(self._name(fidelity.arm))} took {gap} round-trips than production did"
            yield Caveat(Weight.REVERSES, 0.6, "fidelity", f"{said}, so this bill may not be yours.")
        if traffic is None:
            return
        if model := other_model(traffic, self._one.arms[0]):
            said = f"Production ran on another model, {model}, so the result may not carry over."
            yield Caveat(Weight.REVERSES, 0.7, "model", said)
        if (sample := Sample.of(self._one, traffic)).is_enough and sample.weight < LIGHT:
            size = numbers.percent(sample.weight)
            said = (
                f"These conversations average {size} of the size of production's, and long ones may differ."
            )
            yield Caveat(Weight.WEAKENS, 1 - sample.weight, "light", said)
        if (share := traffic.share_of_tokens) is not None and share < LIGHT:
            said = (
                f"The conversations that could be replayed hold only {numbers.percent(share)} of your tokens."
            )
            yield Caveat(Weight.WEAKENS, 1 - share, "share", said)
