"""Of the numbers or dates in an answer, pick the one that it states. The others only explain."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from codemode_tasks.scoring import stance

Meaning = TypeVar("Meaning", bound=Hashable)

_WORKING_BEFORE = re.compile(
    r"(?i)\b(?:tried|checked|ran|scanned|read|searched|looked (?:at|through)|went through|queried|called"
    r"|examined|reviewed|step|attempt|page|http|out of|among|across|of the|of all|(?:^|(?<=\. ))of)"
    r"(?: (?:all|the|about))? #?$"
)
_ASKS_FOR_AN_AMOUNT = re.compile(r"(?i)how m|(?:what|the) (?:is the )?(?:total|average|sum|number of)\b")
_WORKING_AFTER = re.compile(
    r"(?i) (?:of my )?(?:tool )?(column|table|attempt|tries|retries|step|call|page|tool)s?\b"
)
_EXPLAINS = re.compile(
    r"(?i)\b(?:because|since|based on|with|from|over|made up of|consisting of|namely|i\.e)\b|\("
)
_EXPLAINS_A_BARE_VALUE = re.compile(
    r"(?i)\b(?:for|after|over|in|on|at|of(?! which)|including|excluding)\b"
    r"|(?:[.,;:]|\s[-\u2013]|\u2014)\s*[a-z]{2}"
)
_ADDS = re.compile(
    r"(?i)\b(?:and|to|through|until|plus|minus|times|then|also|but|of which|of them|of those)\b"
)


@dataclass(frozen=True)
class Mention(Generic[Meaning]):
    start: int
    end: int
    meaning: Meaning


def stated(
    text: str, mentions: Sequence[Mention[Meaning]], question: str, asked: Sequence[Mention[Meaning]]
) -> Mention[Meaning] | None:
    """The one value that the text stands by. `asked` are the question's own mentions."""
    meant = candidates(text, mentions, question, asked)
    if len({mention.meaning for mention in meant}) != 1 or stance.retracts(text, question):
        return None
    if any(stance.is_denied(text[: one.start]) for one in meant):
        return None
    if any(stance.is_bounded(text[: one.start], text[one.end :]) for one in meant):
        return None
    if not stance.negates(question) and _is_in_a_denial(text, meant[0]):
        return None
    after = re.sub(r"(?i)^\W*or so\b", "", text[meant[0].end :])
    return None if stance.offers_another(after, question) else meant[0]


def candidates(
    text: str, mentions: Sequence[Mention[Meaning]], question: str, asked: Sequence[Mention[Meaning]]
) -> list[Mention[Meaning]]:
    """The mentions that could be the answer."""
    mentions = [one for one in mentions if not _is_background(text, one, question, asked)]
    # In "17 + 25 = 42", only the result is stated.
    equals = re.match(r"[^=(]*\d[^=(]*[=≈](?=\W*\d)|\([^=]*=(?=\W*\d[^)]*$)", text)
    if equals and re.search(r"[-+*/x] ?\W?\d", equals[0]):
        last = max(text.rfind(sign, 0, text.find("(", equals.end()) % (len(text) + 1)) for sign in "=≈")
        mentions = [one for one in mentions if one.start > last]
    repeated = {one.meaning for one in asked}
    mentions = [one for one in mentions if one.meaning not in repeated or _leads(text, one)] or mentions
    if affirmed := [one for one in mentions if not stance.is_denied(text[: one.start])]:
        denied = {one.meaning for one in mentions if one not in affirmed}
        mentions = mentions if any(one.meaning in denied for one in affirmed) else affirmed
    for place, later in enumerate(mentions[1:], start=1):
        if _begins_an_explanation(text, mentions[place - 1], later):
            closed = text.find(")", later.end) if "(" in text[mentions[place - 1].end : later.start] else -1
            return [*mentions[:place], *(one for one in mentions[place:] if 0 <= closed < one.start)]
    return list(mentions)


def _is_in_a_denial(text: str, mention: Mention[Meaning]) -> bool:
    """As in "there is no order 7" and "order 7 doesn't appear"."""
    before = re.split(r"[.,;:] |\b(?:but|so|is|are|was|were)\b", text[: mention.start])[-1]
    after = re.split(r"[.,;:(]|\b(?:and|but|with|that|who)\b", text[mention.end :])[0]
    return stance.negates(before) or (stance.negates(after) and not re.search(r"(?i)\b(?:are|were)\b", text))


def _leads(text: str, mention: Mention[Meaning]) -> bool:
    return not stance.words_of(text[: mention.start])


def _is_background(
    text: str, mention: Mention[Meaning], question: str, asked: Sequence[Mention[Meaning]]
) -> bool:
    """Whether it tells of the work done, or repeats a phrase of the question, such as "above 100"."""
    if _leads(text, mention):
        return False
    before = text[: mention.start]
    if _is_a_label(before, text[mention.end :], question):
        return True
    noun = _WORKING_AFTER.match(text, mention.end)
    if _WORKING_BEFORE.search(before[-40:]) or (noun and noun[1].casefold() not in question.casefold()):
        return True
    word = stance.words_of(before[-40:])[-1:]
    return word not in (["is"], ["was"], ["are"]) and any(
        one.meaning == mention.meaning and stance.words_of(question[: one.start])[-1:] == word
        for one in asked
    )


def _is_a_label(before: str, after: str, question: str) -> bool:
    """The 7 of "order 7" names a thing, so it answers no question of how many."""
    if not _ASKS_FOR_AN_AMOUNT.search(question) or not (
        word := re.search(r"(?i)#$|([a-z]+) $", before[-30:])
    ):
        return False
    noun = (word[1] or "id").casefold()
    is_counted = f"{noun}s" in stance.words_of(question) and not re.match(r" \w+s\b(?<!as)(?<!is)", after)
    return noun in ("id", "row", "table", "column", "record", "line") or is_counted


def _begins_an_explanation(text: str, value: Mention[Meaning], later: Mention[Meaning]) -> bool:
    between = text[value.end : later.start]
    if re.search(r"\(\W*$", between) and re.match(r"\s*\)", text[later.end :]):
        # "35 (36)" offers two values, while "35 (29%)" gives one in two ways.
        return "%" in text[value.start : later.end]
    cue = _EXPLAINS.search(between) or (
        _EXPLAINS_A_BARE_VALUE.search(between) if _leads(text, value) else None
    )
    return cue is not None and not _ADDS.search(between[: cue.end() + 8])
