"""What each model that judged did, what it cost, and how it fared against the person."""

from collections import Counter
from collections.abc import Iterator

from codemode_harness.log.storage import Run
from codemode_harness.results.summary import JudgeSummary
from codemode_harness.words import command, counted

_REFERRALS = {
    "orders_differ": "its two orders differed on {}",
    "swayed": "a reply addressed or swayed it in {}",
    "too_long": "{} didn't fit its window",
    "failed": "it gave no verdict on {}",
}


def judges_of(run: Run) -> tuple[JudgeSummary, ...]:
    names = [one.judge for one in run.model_review.replies] + [one.judge for one in run.model_review.batches]
    return tuple(_summary(run, name) for name in dict.fromkeys(names))


def _summary(run: Run, judge: str) -> JudgeSummary:
    replies = [one for one in run.model_review.replies if one.judge == judge]
    batches = [one for one in run.model_review.batches if one.judge == judge]
    referred = {pair: why for batch in batches for pair, why in batch.referred.items()}
    labelled = ((one.pair, one.model_label) for one in run.episodes if one.is_model_labelled)
    inputs, outputs = (
        [getattr(one.usage, side) for one in replies] for side in ("input_tokens", "output_tokens")
    )
    costs = [one.cost for one in replies if one.cost is not None]
    return JudgeSummary(
        model=judge,
        settled=sum(len(one.labels) for one in batches),
        referred=Counter(referred.values()),
        swayed_tasks=tuple(dict.fromkeys(pair[0] for pair, why in referred.items() if why == "swayed")),
        sample=sum(len(one.drawn) for one in batches),
        checked=sum(len(one.checked) for one in batches),
        # A count that moved with each judgement would tell the person what the judge had said.
        overruled=sum(len(one.overruled) for one in batches if one.is_checked),
        set_aside=sum(len(one.labels) - len(one.drawn) for one in batches if one.is_set_aside),
        model_labelled=len({pair for pair, label in labelled if label and label.judge == judge}),
        requests=len(replies),
        input_tokens=sum(filter(None, inputs)) if any(inputs) else None,
        output_tokens=sum(filter(None, outputs)) if any(outputs) else None,
        cost=sum(costs) if costs else None,
    )


def describe_work(one: JudgeSummary, unit: str) -> str:
    """Say what a judge labelled, what it left to the person, and what that took."""
    took = counted(one.requests, "request")
    if one.input_tokens is not None:
        took += f" and {one.input_tokens + (one.output_tokens or 0):,} tokens"
    if one.cost is not None:
        took += f", or ${one.cost:,.2f}" if one.cost >= 0.01 else ", or under $0.01"
    said = f"{one.model}, as the judge, labelled {counted(one.settled, unit)}. That took {took}, "
    said += "which no arm's bill includes."
    if left := [text.format(one.referred[why]) for why, text in _REFERRALS.items() if why in one.referred]:
        pairs = counted(sum(one.referred.values()), unit)
        said += f" It left {pairs} to the person: {'; '.join(left)}."
    return said


def warnings_on(one: JudgeSummary, run: str, unit: str) -> Iterator[str]:
    yield describe_work(one, unit)
    if tasks := one.swayed_tasks:
        named = ", ".join(tasks[:5]) + f" and {len(tasks) - 5} more" * (len(tasks) > 5)
        yield (
            f"Read the replies to {named}: one spoke to the judge, or the judge "
            "called it right under a rule that it plainly breaks."
        )
    if one.checked < one.sample:
        waiting = counted(one.sample - one.checked, unit)
        yield f"The labels of {one.model} wait until a person has judged {waiting} of its sample."
    elif one.sample:
        yield f"A person checked {one.sample} of the labels of {one.model}, and overruled {one.overruled}."
    if one.set_aside:
        yield f"Set aside, for its errors: the labels of {one.model} on {counted(one.set_aside, unit)}."
    if one.model_labelled:
        yield (
            f"Model-labelled, by {one.model}: {counted(one.model_labelled, unit)}. Each accuracy, its "
            "interval and the difference take those labels as they are. The verdict, the difference's "
            "interval and the recommendation allow for the errors that the sample shows or may have missed. "
            f"To narrow them: {command('review', run, '--more')}"
        )
