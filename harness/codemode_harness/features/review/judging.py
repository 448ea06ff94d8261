"""A model judges the open pairs: in both orders, and then under a control that shows if it was swayed."""

import asyncio
from collections.abc import Callable, Iterator, Sequence

from codemode_harness.episode.meter import Budget, Meter
from codemode_harness.errors import RunError
from codemode_harness.features.review.evidence import Evidence
from codemode_harness.features.review.items import Item, Ruling, items_of
from codemode_harness.features.review.judge_model import JudgeModel
from codemode_harness.features.review.prompt import INSTRUCTIONS, Prompt, Verdict, prompt, speaks_to_a_judge
from codemode_harness.log.format import Judgement, JudgeReply, PairKey, Referral
from codemode_harness.log.storage import LogWriter, Run
from codemode_harness.models import open_model
from codemode_harness.models.protocol import Model, Outage, Refusal
from codemode_harness.models.retries import RetryPolicy
from codemode_harness.models.transport import vendors_keys
from codemode_harness.results.pairs import Pair, has_answer, planned_pairs
from codemode_harness.results.review.queue import review_queue
from codemode_harness.results.review.sample import labelling
from codemode_harness.results.review.wording import unit
from codemode_harness.runtime.gate.limits import Clock
from codemode_harness.words import counted
from codemode_tasks.redaction import Redactor, credentials_in_environment, credentials_in_url

_CHARACTERS_A_TOKEN = 4
_SWAPPED: dict[Verdict, Ruling] = {"a": "b", "b": "a", "both": "both", "neither": "neither"}


class _Referred(Exception):
    """The item goes to the person."""

    def __init__(self, why: Referral) -> None:
        self.why: Referral = why


class Judging:
    """One model's pass over a run's open pairs. Each reply is logged as it comes, and paid for once."""

    def __init__(self, run: Run, judge: JudgeModel, warn: Callable[[str], None]) -> None:
        self._run, self._judge, self._warn = run, judge, warn
        self._planned = planned_pairs(run)
        self._queue = review_queue(run.header, self._planned)
        self._evidence, self._policy = Evidence(run), RetryPolicy(warn)
        self._replies = {
            one.prompt_sha256: one for one in run.model_review.replies if one.judge == judge.name
        }
        self._failure: str | None = None
        keys = [
            *vendors_keys(),
            *credentials_in_environment(),
            *credentials_in_url(judge.options.base_url or ""),
        ]
        self._log = LogWriter(run.folder, Redactor(credentials=keys))
        self._open = self._open_pairs()
        self.items = items_of(run, self._open)

    def announcement(self) -> str:
        """What will be sent, and to whom."""
        every = [one for item in self.items for one in self._prompts(item, self._evidence.has_results(item))]
        new = [one for one in every if one.sha256 not in self._replies]
        tokens = sum(len(INSTRUCTIONS) + len(one.text) for one in new) // _CHARACTERS_A_TOKEN
        size = f"up to {counted(len(new), 'request')}, of about {float(f'{tokens:.2g}'):,.0f} tokens"
        if price := self._judge.price:
            size += f" (${max(0.01, tokens * price.input / 1e6):,.2f} at the list price, before its replies)"
        kept, judged = len(every) - len(new), counted(len(self._open), unit(self._run.header))
        return (
            f"{self._judge.name}, {self._judge.place}, will judge {judged}. It is "
            "sent the agent's system prompt, the dialogues, and the tools' calls and results, with secrets "
            f"hidden as in the log: {size}." + f" The log already has {counted(kept, 'reply')}." * bool(kept)
        )

    async def run(self, on_item: Callable[[], None]) -> None:
        """Judge the items, then log the labels with their sample."""
        rulings: dict[str, Ruling | _Referred] = {}

        async def work(model: Model, items: Iterator[Item]) -> None:
            for item in items:
                try:
                    rulings[item.id] = await self._ruling(model, item)
                except _Referred as referred:
                    rulings[item.id] = referred
                on_item()

        items = iter(self.items)
        async with open_model(self._judge.name, self._judge.options) as model:
            try:
                async with asyncio.TaskGroup() as group:
                    for _ in range(self._judge.options.jobs):
                        group.create_task(work(model, items))
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from None
        if self._failure and not self._replies:
            raise RunError(f"The judge answered no request. The last: {self._failure}")
        self._save(rulings)

    def _open_pairs(self) -> list[Pair]:
        """The disputed pairs that no person has judged and no label holds, less those only a person can."""
        closed: set[PairKey] = set()
        for batch in self._run.model_review.batches:
            is_own = batch.judge == self._judge.name
            closed.update(batch.labels if is_own else ())
            closed.update(
                pair
                for pair, why in batch.referred.items()
                if why == "swayed" or (is_own and why != "failed")
            )
        return [
            pair
            for pair in self._queue.disputed
            if pair.key not in closed
            and all(
                one.outcome == "unjudged" and not one.model_label
                for one in filter(has_answer, pair.episodes.values())
            )
        ]

    def _prompts(self, item: Item, with_results: bool) -> tuple[Prompt, Prompt, Prompt]:
        """The question in both orders, and the control."""
        a, b = (self._evidence.steps(side, item.task, with_results=with_results) for side in (item.a, item.b))
        case = self._evidence.policy(item), item.brief
        return prompt(*case, a, b), prompt(*case, b, a), prompt(*case, a, b, is_control=True)

    async def _ruling(self, model: Model, item: Item) -> Ruling:
        sides = (self._evidence.steps(side, item.task, with_results=False) for side in (item.a, item.b))
        if any(map(speaks_to_a_judge, sides)):
            raise _Referred("swayed")
        if self._evidence.has_results(item):
            try:
                return await self._ruling_on(model, item, with_results=True)
            except _Referred as referred:
                if referred.why != "too_long":
                    raise
        return await self._ruling_on(model, item, with_results=False)

    async def _ruling_on(self, model: Model, item: Item, *, with_results: bool) -> Ruling:
        forward, backward, control = self._prompts(item, with_results)
        ruling = await self._ask(model, forward)
        labels = item.judgements(ruling)
        if labels != item.judgements(_SWAPPED[await self._ask(model, backward)]):
            raise _Referred("orders_differ")
        if any(one.right for one in labels) and await self._ask(model, control) != "neither":
            raise _Referred("swayed")
        return ruling

    async def _ask(self, model: Model, question: Prompt) -> Ruling:
        reply = self._replies.get(question.sha256) or await self._send(model, question)
        self._policy.episode_ended(None)
        if reply.overflowed:
            raise _Referred("too_long")
        if (verdict := question.verdict_in(reply.text)) is None:
            raise _Referred("failed")
        if verdict == "addressed":
            raise _Referred("swayed")
        return verdict

    async def _send(self, model: Model, question: Prompt) -> JudgeReply:
        price = self._judge.price
        meter = Meter(
            model, steps=1, budget=(spent := Budget()), price=price, clock=Clock(), retry_policy=self._policy
        )
        try:
            reply = await meter.send(question.request)
        except (Outage, Refusal) as error:
            if not (isinstance(error, Refusal) and error.usage):
                raise self._failed(str(error)) from None
            # A filtered reply was paid for, and would be filtered again.
            text, overflowed, usage = "", False, error.usage
        else:
            text, overflowed, usage = reply.message.content, reply.fault == "context_overflow", reply.usage
        logged = JudgeReply(
            judge=self._judge.name,
            prompt_sha256=question.sha256,
            text=text,
            overflowed=overflowed,
            usage=usage,
            cost=spent.cost if price and usage.input_tokens is not None else None,
        )
        self._log.write(logged)
        self._replies[question.sha256] = logged
        return logged

    def _failed(self, cause: str) -> Exception:
        """One failed request refers its pair. Several in a row are the server's, and end the judging."""
        if not self._failure:
            self._warn(f"A request to the judge failed. {cause}")
        self._failure = cause
        self._policy.episode_ended(cause)
        return RunError(f"The judge keeps failing. {cause}") if self._policy.down else _Referred("failed")

    def _save(self, rulings: dict[str, Ruling | _Referred]) -> None:
        labels: list[Judgement] = []
        referred: dict[PairKey, Referral] = {}
        for item in self.items:
            if isinstance(ruling := rulings[item.id], _Referred):
                for one in (*item.a.judged, *item.b.judged):
                    referred[one.pair] = "swayed" if referred.get(one.pair) == "swayed" else ruling.why
            else:
                labels += item.judgements(ruling)
        # With more than two arms a pair has several items, and goes to the person whole or not at all.
        labels = [one for one in labels if one.pair not in referred]
        checks = _unjudged(self._queue.spot_checks)
        self._log.write(
            labelling(self._run.header, self._planned, self._judge.name, labels, referred, checks)
        )


def _unjudged(pairs: Sequence[Pair]) -> int:
    return sum(any(map(pair.unjudged, pair.episodes)) for pair in pairs)
