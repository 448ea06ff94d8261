"""Counts what the traces lack, and what was left out of them."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from codemode_harness.records import Record

Kind = Literal[
    "bad_record", "unread_rest", "other_record", "repeated", "failed", "no_request", "no_usage",
    "shared_usage", "no_prompt", "no_reply", "unlogged_request", "no_definitions", "media", "no_price",
]  # fmt: skip

_SAID: dict[Kind, str] = {
    "bad_record": "Records that can't be read, and were skipped: {count}.",
    "unread_rest": "Files that break off, so that the rest of each is unread: {count}.",
    "other_record": "Records in no known form of trace, which were skipped: {count}.",
    "repeated": "Records that repeat another, and count once: {count}.",
    "failed": "Requests that ended in an error with no usage, and were skipped: {count}.",
    "no_request": "Traces with no request to a model, which were skipped: {count}.",
    "no_usage": "Requests with no usage: {count}. They add no tokens and no money.",
    "shared_usage": "Lines with one usage for several requests: {count}. It is taken as their sum.",
    "no_prompt": "Requests whose messages weren't all recorded: {count}. Their input has no known cause, "
    "and the ceilings leave them out.",
    "no_reply": "Requests whose reply wasn't recorded: {count}.",
    "unlogged_request": "Earlier replies with no request of their own, such as worked examples: {count}. "
    "They count only as input.",
    "no_definitions": "Conversations that call tools whose definitions weren't recorded: {count}. "
    "Their opening input has no known cause, and search's ceiling leaves them out.",
    "media": "Conversations with images or other parts that aren't text: {count}. Those parts have no size.",
    "no_price": "Models with no known price: {count}. Give each its rates, as in --price MODEL=3,15,0.3.",
}


class Gap(Record):
    kind: Kind
    count: int
    message: str


class Gaps:
    def __init__(self) -> None:
        self.counts: Counter[Kind] = Counter()
        self._first: dict[Kind, str] = {}

    def add(self, kind: Kind, example: str = "", count: int = 1) -> None:
        self.counts[kind] += count
        self._first.setdefault(kind, example)

    def __iter__(self) -> Iterator[Gap]:
        for kind, said in _SAID.items():
            if count := self.counts[kind]:
                first = f" The first is {self._first[kind]}." if self._first[kind] else ""
                yield Gap(kind=kind, count=count, message=said.format(count=f"{count:,}") + first)
