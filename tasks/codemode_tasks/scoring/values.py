"""Judge one value, by the kind of the expected one: yes or no, a number, a date or a text."""

import re
from dataclasses import dataclass
from typing import Any

from codemode_tasks.scoring import moments, numbers, stance, texts

Value = str | int | float
Answer = Value | list[Any] | dict[str, list[Any]]
"""A value, a list of values, a table as a list of rows, or `{"any_of": answers}`."""

_MEANINGS = {"true": True, "yes": True, "false": False, "no": False}
_SAID = re.compile(
    r"(?i)\W*(?:(?:the |my )?(?:final )?answer is|(?:it|that|this)(?: is|'s)|so|therefore)?\W*"
    r"(?:(?P<yes>yes|yep|yeah|true|correct|affirmative|y)|no|nope|false|incorrect|not true|negative|n)"
    r"(?=\W*$|\s*[-,.;:!(\u2013\u2014\n]| (?:it|they|there|he|she|because)\b)"
)
_CLOSED_QUESTION = re.compile(
    r"(?i)(?:^|[.,:?] )(?:is|are|was|were|do|does|did|has|have|had|can|will)\b(?! you)"
    r"|yes or no|true or false"
)

LONGEST = 2000
"""The longest text that is read for its meaning. Comparing only letters keeps a huge reply quick to judge."""
_FRAME = re.compile(r"""<(.*)>\.?|\{\s*['"]\w+['"]: ?("[^"]*"|'[^']*'|[^,:{}]*)\s*\}""", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class Scorable:
    """The part of a task by which a reply is scored."""

    question: str
    answer: Answer | None
    """The expected answer, or None if the reply isn't compared with anything."""
    columns: tuple[str, ...] = ()
    """The names of a table's columns. One that has none is empty."""
    tolerance: float | None = None
    ordered: bool = False


def is_table(answer: Answer | None) -> bool:
    return isinstance(answer, list) and bool(answer) and isinstance(answer[0], list)


def states(text: str, expected: Any, task: Scorable) -> bool:
    """Whether the text gives the expected value, and no other, as its answer."""
    if isinstance(expected, dict):
        return any(states(text, option, task) for option in expected["any_of"])
    if isinstance(expected, str) and texts.plain(text) == texts.plain(expected):
        return True
    if len(text) > LONGEST:
        return False
    if framed := _FRAME.fullmatch(text.strip()):
        text = framed[framed.lastindex or 0]
    text, question = " ".join(text.split()), task.question
    # The expected value's own words, such as a status of "failed", are no sign of giving up.
    if stance.gives_up(text, f"{question} {expected}"):
        return False
    if (answer := as_truth(expected, question)) is not None and _states_truth(text, answer, question):
        return True
    if isinstance(expected, bool):
        return False
    if not isinstance(expected, str):
        return numbers.states_number(text, expected, question, task.tolerance)
    if moment := moments.as_moment(expected):
        return moments.states_moment(text, moment, question)
    return texts.states_text(text, expected, question)


def as_truth(expected: object, question: str) -> bool | None:
    """The yes or no that a key stands for, if any. SQL's 1 and 0 count where the question asks for one."""
    if isinstance(expected, str):
        # In capitals, NO is more often Norway.
        return None if expected == "NO" else _MEANINGS.get(expected.casefold())
    is_closed = _CLOSED_QUESTION.search(question) and not re.search(r"(?i)how m|what|which", question)
    return bool(expected) if isinstance(expected, bool) or (expected in (0, 1) and is_closed) else None


def opening_truths(sentences: list[str]) -> set[bool]:
    return {bool(said["yes"]) for one in sentences if (said := _SAID.match(one[:100]))}


def _states_truth(text: str, expected: bool, question: str) -> bool:
    said = _SAID.match(text)
    if said is None or bool(said["yes"]) != expected:
        return False
    rest = text[said.end() :]
    opposite = r"\bno(?=\W*$|[,.])|\bfalse\b" if expected else r"\b(?:yes|true)\b"
    if re.search(opposite, rest, re.IGNORECASE) or re.match(r"(?i)\W*(?:and|but)\b|[-/][a-z]", rest):
        return False
    return not (stance.offers_another(rest, question) or stance.retracts(rest, question))
