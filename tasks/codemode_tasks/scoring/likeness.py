"""Whether two replies give the same answer, where there is no key to judge them by.

A false "same" hides a difference between the arms, while a false "not the same" only costs a person a look.
So nothing is the same by a tolerance, in another order or in another unit.
"""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache

from codemode_tasks.replies import without_thinking
from codemode_tasks.scoring import lists, moments, numbers, stance, texts, values
from codemode_tasks.scoring.passage import marked_passage, untypeset

_CURRENCY = re.compile(r"[A-Z]{0,2}\$|[€£¥₹]|USD|EUR|GBP|CHF|JPY")
_CODE = re.compile(r"0\d+")
_SIGNIFICANT_WRAPPER = re.compile(r"^\W*(?:\.\w|\(\W*\d|- )")
"""A mark at the start that `plain` drops, though it may be a decimal point or a minus."""


@dataclass(frozen=True)
class _Reading:
    meaning: Hashable
    currencies: tuple[str, ...]
    gives_up: bool


def same_answer(one: str, other: str, question: str) -> bool:
    a, b = _read(one, question), _read(other, question)
    in_two_currencies = a.currencies and b.currencies and a.currencies != b.currencies
    return (a.meaning, a.gives_up) == (b.meaning, b.gives_up) and not in_two_currencies


def gives_up(reply: str, question: str) -> bool:
    return _read(reply, question).gives_up


@lru_cache(maxsize=2**14)
def _read(reply: str, question: str) -> _Reading:
    reply = without_thinking(reply.replace("\r\n", "\n"))
    marked = marked_passage(reply)
    text = marked.text if marked else reply.strip()
    if len(text) > values.LONGEST:
        return _Reading(text, (), gives_up=False)
    is_disowned = bool(marked and stance.gave_up_before(marked.before, question, any_failure=True))
    text = untypeset(text).strip()
    currencies = tuple(_CURRENCY.findall(text))
    return _Reading(_meaning(text), currencies, is_disowned or stance.gives_up(text, question))


def _meaning(text: str) -> Hashable:
    if (value := _single(text)) is not None:
        return value
    items = lists.literal(text)
    if not (isinstance(items, list) and all(isinstance(item, str | int | float) for item in items)):
        items = text.split(", ")
    meanings = tuple(_single(str(item)) or _words(str(item)) for item in items)
    return meanings[0] if len(meanings) == 1 else meanings


def _single(text: str) -> Hashable | None:
    """The number or the moment that the whole text is."""
    bare = text.strip().removesuffix(".").strip("\"'")
    return None if _CODE.fullmatch(bare) else moments.as_moment(bare) or numbers.as_amount(bare)


def _words(text: str) -> str:
    return text.strip().casefold() if _SIGNIFICANT_WRAPPER.match(text) else texts.plain(text)
