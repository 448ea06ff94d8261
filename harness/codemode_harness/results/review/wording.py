"""A review in words: who judged what, and how a gap is known where accuracy isn't. All count in one unit."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from codemode_harness.log.format import Header
from codemode_harness.log.storage import Run
from codemode_harness.results.pairs import planned_pairs
from codemode_harness.results.review.judges import describe_work, warnings_on
from codemode_harness.results.review.queue import review_queue
from codemode_harness.results.summary import Figures, Summary
from codemode_harness.results.wording import listed, task_noun
from codemode_harness.words import counted

_MARK = "*"


class _Progress(NamedTuple):
    """A run's pairs with no key. Each that has an answer is in just one count."""

    judged: int
    """Disagreements that a person has judged."""
    labelled: int
    """Those whose outcomes are a model's labels."""
    held: int
    """Those that a model has labelled, to no effect until a person has judged its sample."""
    pending: int
    """Those that a person is yet to judge."""
    checked: int
    """Spot checks that a person has judged."""
    unchecked: int
    """Spot checks that a person is yet to judge."""
    passed_over: int
    """The other pairs on which all arms agree."""


def unit(run: Summary | Header) -> str:
    """What a reader calls a pair."""
    return task_noun(run) if run.repeats == run.phrasings == 1 else "attempt"


def unknown_accuracy(arm: Figures) -> str:
    """What a table shows for an accuracy that is None."""
    return "not all judged" if arm.episodes else "-"


def mark(summary: Summary, run: Run) -> str:
    """What follows each accuracy and gap that an answer key didn't settle alone. `key` explains it."""
    return _MARK * bool(summary.review or run.judged)


def key(summary: Summary, run: Run) -> str:
    """One line under a table on who judged what and, where accuracy isn't known, on how the gap can be."""
    said = [_without_a_key(summary, run)] if summary.review else []
    keyed = {task.id for task in run.header.suite.tasks if not task.is_unkeyed}
    if replies := sum(one.task in keyed and one.key in run.judged for one in run.episodes):
        said.append(f"A person judged {counted(replies, 'reply')} that the scorer left open.")
    return " ".join([_MARK, *said]) if said else ""


def _without_a_key(summary: Summary, run: Run) -> str:
    done, noun = _progress(run), unit(summary)
    is_mixed = not all(task.is_unkeyed for task in run.header.suite.tasks)
    start = "With no answer key" + f" for some {noun}s" * is_mixed
    if all(arm.accuracy is not None for arm in summary.modes.values()):
        by_whom = _by_whom(done.judged + done.checked, done.labelled, noun)
        return f"{start}, {by_whom or 'only a missing answer is known to be wrong'}."
    if summary.no_verdict or not summary.comparisons:
        return f"{start}, accuracy isn't known."
    if done.held or done.pending:
        return f"{start}, accuracy isn't known. {_what_is_left(done, noun)}"
    differ, same = done.judged + done.labelled, done.checked + done.unchecked + done.passed_over
    if not differ:
        return f"{start}, only the gap is known: the answers are the same on {counted(same, noun)}."
    judged = f"a person judged the {counted(differ, noun)} whose answers differ"
    if done.labelled:
        judged = f"where answers differ, {_by_whom(done.judged, done.labelled, noun)}"
    the_rest = f", and {same:,} more had the same answer" * bool(same)
    return f"{start}, only the gap is known: {judged}{the_rest}."


def _what_is_left(done: _Progress, noun: str) -> str:
    """Its counts add up to what the headline says is yet to be judged."""
    left = f"{counted(done.pending, noun)} whose answers differ, which the range allows for"
    left += f", and {counted(done.unchecked, 'spot check')}" * bool(done.unchecked)
    said = [f"Yet to be judged: {left}."]
    if by_whom := _by_whom(done.judged + done.checked, done.labelled):
        said.append(f"So far {by_whom}.")
    return " ".join(said + [f"A model's labels on {done.held:,} more don't count yet."] * bool(done.held))


def _by_whom(judged: int, labelled: int, noun: str = "") -> str:
    by_a_person = f"a person judged {counted(judged, noun) if noun else f'{judged:,}'}"
    by_a_model = f"{labelled:,} {'is' if labelled == 1 else 'are'} model-labelled"
    return listed([by_a_person] * bool(judged) + [by_a_model] * bool(labelled))


def _progress(run: Run) -> _Progress:
    queue = review_queue(run.header, planned_pairs(run))
    waiting = {pair.key for pair in queue.pending}
    pending, unchecked = (
        sum(pair.key in waiting for pair in some) for some in (queue.disputed, queue.spot_checks)
    )
    by_a_model = [pair for pair in queue.left_to_a_model if pair.key not in waiting]
    labelled = sum(any(one.is_model_labelled for one in pair.episodes.values()) for pair in by_a_model)
    return _Progress(
        judged=len(queue.disputed) - len(by_a_model) - pending,
        labelled=labelled,
        held=len(by_a_model) - labelled,
        pending=pending,
        checked=len(queue.spot_checks) - unchecked,
        unchecked=unchecked,
        passed_over=len(queue.passed_over),
    )


def warnings(summary: Summary, run: Run) -> Iterator[str]:
    """The review in full."""
    if (review := summary.review) is None:
        return
    noun = unit(summary)
    if summary.no_verdict:  # No review can change that, so only what one has cost is said.
        yield from (describe_work(judge, noun) for judge in review.judges)
        return
    rates = _rates_of_agreement(summary)
    yield (
        f"No answer key for {counted(review.unkeyed, noun)}{': ' * bool(rates)}{', '.join(rates)}. "
        "Agreement isn't accuracy, since arms that agree may both be wrong."
    )
    for judge in review.judges:
        yield from warnings_on(judge, summary.run, noun)
    yield from filter(None, [_account(_progress(run), noun, has_rivals=len(summary.modes) > 1)])
    if review.wrong_spot_checks:
        checks = counted(review.spot_checks, "spot check")
        yield f"The arms agreed on a wrong answer in {review.wrong_spot_checks} of {checks}."


def _rates_of_agreement(summary: Summary) -> list[str]:
    agreeing = defaultdict(list)
    for one in summary.comparisons:
        if one.agreement is not None:
            agreeing[one.a].append((one.b, f"{one.agreement:.0%}"))
    return [
        f"{first} and {others[0][0]} agree on {others[0][1]}"
        if len(others) == 1
        else f"{first} agrees with {listed([f'{other} on {rate}' for other, rate in others])}"
        for first, others in agreeing.items()
    ]


def _account(done: _Progress, noun: str, *, has_rivals: bool) -> str:
    """What a person has judged and is yet to, and why the tables count more than that as unjudged."""

    def parts(disagreements: int, checks: int) -> str:
        counts = {"disagreement": disagreements, "spot check": checks}
        kinds = listed([counted(count, kind) for kind, count in counts.items() if count])
        return f"{counted(disagreements + checks, noun)} ({kinds})"

    work = [f"has judged {parts(done.judged, done.checked)}"] * bool(done.judged + done.checked)
    work += [f"has yet to judge {parts(done.pending, done.unchecked)}"] * bool(done.pending + done.unchecked)
    said = [f"A person {listed(work)}."] * bool(work)
    if done.passed_over and has_rivals:
        more = counted(done.passed_over, f"more {noun}")
        said.append(f"The arms agree on {more}, which can't move the gap and will stay unjudged.")
    return " ".join(said)
