"""What a suite takes from traces: a random sample of their conversations, and what the sample stands for."""

import shlex
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from codemode_harness.errors import RunError, UsageError
from codemode_harness.features.starter.pool import Drawn, Pool
from codemode_harness.features.starter.replay import UNANSWERED, Load, Replay, candidate, main_agent
from codemode_harness.features.traces.conversation import Conversation, Gaps
from codemode_harness.features.traces.pricing import Pricing
from codemode_harness.features.traces.reading import read_conversations
from codemode_harness.models.prices import Price
from codemode_harness.models.replies import encodable
from codemode_harness.report.costs import amount
from codemode_harness.words import counted

_MOST_WITHOUT_USAGE = 0.01
"""The share of requests that may lack usage, as a cancelled stream does, before the cost is unknown."""
_MOST_LIKELY_TURNS = 100

_UNREAD = ("bad_record", "unread_rest", "other_record")
_BEGAN_EARLIER = "conversations whose first requests aren't in the traces"
_ANOTHER_AGENT = "conversations of another agent, such as a guard or a router, with another prompt"
_EXAMPLES = "the worked examples that open most conversations, which you can add to `system`"


class Sample(NamedTuple):
    """What `init` takes from traces."""

    system: str
    tools: list[str]
    """The tools' names, the most often called first."""
    tasks: list[dict[str, Any]]
    traffic: dict[str, Any]
    notes: list[str]


def draw_sample(paths: Sequence[Path], count: int, seed: int, prices: Sequence[str] = ()) -> Sample:
    """Up to `count` conversations, each as likely as any other. A larger `count` only adds to the end."""
    gaps, pricing = Gaps(), Pricing(prices)
    try:
        with closing(Pool(seed)) as pool:
            census = _Census(pool, pricing)
            for conversation in read_conversations(paths, gaps):
                census.add(conversation)
            pricing.check_names()
            draw = _Draw(census, count)
            for drawn in pool.shuffled():
                draw.add(drawn)
    except sqlite3.OperationalError as error:
        raise RunError(
            f"The conversations can't be held in a temporary file: {error}. Set TMPDIR to a folder with room."
        ) from None
    if not draw.tasks:
        raise UsageError(
            f"The traces hold no conversation that can be sent again. {' '.join(draw.on_what_is_left_out())} "
            "Record the messages' content, or write the questions yourself."
        )
    notes = [*draw.notes(), *(gap.message for gap in gaps if gap.kind in _UNREAD)]
    tools = sorted(filter(None, census.calls), key=lambda name: (-census.calls[name], name))
    return Sample(draw.system, list(map(encodable, tools)), draw.tasks, draw.traffic(), notes)


class _Census:
    """The first pass: what can be told only from all the conversations."""

    def __init__(self, pool: Pool, pricing: Pricing) -> None:
        self.pool, self.pricing = pool, pricing
        self.calls: Counter[str] = Counter()
        self.working_tools: set[str] = set()
        """The tools that are listed to an agent that is no router."""
        self.readable = self.began_earlier = self.unanswered = 0

    def add(self, conversation: Conversation) -> None:
        thread, others = main_agent(conversation)
        one = candidate(thread, others, self.pricing)
        self.pool.add(one, thread)
        self.calls.update([*(call.name for call in thread.calls), *(run.name for run in thread.tool_runs)])
        for tools in {request.tools for request in thread.requests}:
            self.calls.update({tool.name: 0 for tool in tools})
            self.working_tools.update(() if one.routes_with else (tool.name for tool in tools))
        if one.whole.turns:
            self.readable += 1
            self.began_earlier += one.began_earlier
            self.unanswered += one.is_unanswered

    def is_most(self, count: int) -> bool:
        return count > self.readable / 2


class _Draw:
    """The second pass: takes the first `count` conversations that can be sent again, and adds up them all."""

    def __init__(self, census: _Census, count: int) -> None:
        self._census, self._count = census, count
        self._prompt, self.system = census.pool.commonest_prompt(with_tools=bool(census.working_tools))
        shared, sharing = census.pool.commonest_opening()
        # Turns that open most conversations alike, and were never a request, are no user's.
        self._examples = shared if sharing > 2 and census.is_most(sharing) else None
        self._began_earlier = census.began_earlier - (sharing if self._examples else 0)
        self._drawn: list[tuple[str, Replay]] = []
        self._has_follow_ups = False
        self._conversations = self._with_the_prompt = self._unlogged = self._handoffs = 0
        self._held, self._all = Load(), Load()
        self._left_out: dict[str, Load] = defaultdict(Load)
        self._affected: Counter[str] = Counter()

    def add(self, drawn: Drawn) -> None:
        replay = drawn.candidate.whole
        if drawn.opening == self._examples and drawn.candidate.after_opening:
            replay = drawn.candidate.after_opening
            self._leave_out(_EXAMPLES, Load())
        for why, load in replay.left_out.items():
            self._leave_out(why, load)
        if not replay.turns:
            return
        if fault := self._fault(drawn):
            self._leave_out(fault, replay.load)
            return
        self._conversations += 1
        self._with_the_prompt += drawn.prompt == self._prompt
        self._handoffs += drawn.candidate.has_handoff
        self._unlogged += len(replay.unlogged)
        self._held.add(replay.load)
        self._all.add(replay.load)
        self._has_follow_ups |= len(replay.turns) > 1
        if len(self._drawn) < self._count:
            self._drawn.append((drawn.id, replay))

    @property
    def tasks(self) -> list[dict[str, Any]]:
        """Where any user went on, one who didn't has `turns` too, so as to be there if an arm asks them."""
        return [
            {"id": name}
            | ({"turns": replay.turns} if self._has_follow_ups else {"question": replay.turns[0]})
            | {"recorded": replay.recorded}
            for name, replay in self._drawn
        ]

    def _fault(self, drawn: Drawn) -> str | None:
        """Why a conversation is left out. What most of them lack is only how they were logged."""
        one, census = drawn.candidate, self._census
        is_a_router = one.routes_with and one.routes_with.isdisjoint(census.working_tools)
        if census.working_tools and (is_a_router or not one.has_tools) and drawn.prompt != self._prompt:
            return _ANOTHER_AGENT
        if one.began_earlier and drawn.opening != self._examples and not census.is_most(self._began_earlier):
            return _BEGAN_EARLIER
        return UNANSWERED if one.is_unanswered and not census.is_most(census.unanswered) else None

    def _leave_out(self, why: str, load: Load) -> None:
        self._affected[why] += 1
        self._left_out[why].add(load)
        self._all.add(load)

    @property
    def _without_usage(self) -> int:
        return self._held.without_usage + self._unlogged

    @property
    def _unpriced(self) -> list[str]:
        return sorted(model for model in self._held.billed if not self._census.pricing.price(model))

    @property
    def _cost(self) -> float | None:
        has_usage = self._without_usage <= _MOST_WITHOUT_USAGE * (self._held.requests + self._unlogged)
        return self._held.cost if has_usage and not self._unpriced else None

    def _listed_price(self) -> Price | None:
        """A price that is known to be in dollars."""
        prices = map(self._census.pricing.price, self._held.billed)
        return next((price for price in prices if price and price.listing), None)

    def traffic(self) -> dict[str, Any]:
        held, whole, cost = self._held, self._all, self._cost
        keys = {
            "conversations": self._conversations,
            "requests": held.requests + self._unlogged,
            "tokens": None if self._without_usage else held.tokens or None,
            "cost": None if cost is None else float(f"{cost:.6g}"),
            "own_rates": (cost is not None and not self._listed_price()) or None,
            "model": encodable(max(sorted(held.models), key=held.models.__getitem__, default="")) or None,
            "share_of_calls": round(held.calls / whole.calls, 4) if whole.calls else None,
            "share_of_tokens": round(held.tokens / whole.tokens, 4) if whole.tokens else None,
        }
        return {key: value for key, value in keys.items() if value is not None}

    def notes(self) -> Iterator[str]:
        drawn_from, shares = counted(self._conversations, "conversation"), self._shares(self._held)
        yield f"Drawn at random from {drawn_from}" + (f", with {shares}." if shares else ".")
        yield from self._on_the_cost()
        if unread := ", ".join(sorted(self._held.unread)[:5]):
            yield f"These keys of the usage aren't understood, so the tokens may be off: {unread}."
        yield from self.on_what_is_left_out()
        if (most := max(len(replay.turns) for _, replay in self._drawn)) > _MOST_LIKELY_TURNS:
            yield (
                f"One task has {most:,} turns. If many users share a session id in your logs, they were "
                "taken for one: remove that id, and draft again."
            )
        if self._handoffs:
            yield (
                f"In {self._handoffs:,} of {drawn_from}, one agent handed over to another. A run has one "
                "agent with all their tools, so its requests and tokens may differ from the recorded ones."
            )
        if not self.system:
            yield "The traces hold no system prompt. If your agent has one, add it as `system`."
        elif self._with_the_prompt < self._conversations:
            yield (
                f"`system` is the commonest prompt, which {self._with_the_prompt:,} of {drawn_from} had. "
                "Every task gets it, so check that it suits them all, and names no one user."
            )

    def _on_the_cost(self) -> Iterator[str]:
        lacking = f"{self._without_usage:,} of {counted(self._held.requests + self._unlogged, 'request')}"
        if (cost := self._cost) is not None:
            besides = f" That leaves out {lacking}, for want of usage." * bool(self._without_usage)
            yield f"That traffic cost {amount(cost, self._listed_price())}.{besides}"
        elif self._unpriced:
            model = self._unpriced[0]
            flag = shlex.quote(f"{model}=3,15,0.3" if model else "3,15,0.3")
            yield (
                f"That traffic's cost is unknown, for want of a price for {model or 'its unnamed model'}. "
                f"To see the bill in money, draft again with its rates, as in --price {flag}."
            )
        else:
            yield f"That traffic's cost is unknown, since the traces lack the usage of {lacking}."

    def on_what_is_left_out(self) -> Iterator[str]:
        for why in sorted(self._left_out, key=lambda why: (-self._left_out[why].tokens, why)):
            load = self._left_out[why]
            shares = f", with {self._shares(load)}" if load.calls or load.tokens else ""
            yield f"Left out: {why} ({counted(self._affected[why], 'conversation')}{shares})."

    def _shares(self, part: Load) -> str:
        sizes = {"call": (part.calls, self._all.calls), "token": (part.tokens, self._all.tokens)}
        return " and ".join(
            f"{_percent(some, whole)} of the traces' {counted(whole, noun)}"
            for noun, (some, whole) in sizes.items()
            if whole
        )


def _percent(part: int, whole: int) -> str:
    """A share that reads as none or as all only if it is."""
    share = round(100 * part / whole)
    if 0 < part < whole and share in (0, 100):
        return "over 99%" if share else "under 1%"
    return f"{share}%"
