"""Judge one value, by the kind of the expected one: yes or no, a number, a date or a text."""

import re
from typing import Any

from codemode_tasks.scoring import moments, numbers, stance, texts, truth
from codemode_tasks.suite import Task

LONGEST = 2000
"""A longer text is only compared letter for letter, which keeps a huge reply quick to judge."""
_FRAME = re.compile(r"""<(.*)>\.?|\{\s*['"]\w+['"]: ?("[^"]*"|'[^']*'|[^,:{}]*)\s*\}""", re.DOTALL)


def states(text: str, expected: Any, task: Task) -> bool:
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
    if (answer := truth.as_truth(expected, question)) is not None and truth.states_truth(
        text, answer, question
    ):
        return True
    if isinstance(expected, bool):
        return False
    if not isinstance(expected, str):
        return numbers.states_number(text, expected, question, task.tolerance)
    if moment := moments.as_moment(expected):
        return moments.states_moment(text, moment, question)
    return texts.states_text(text, expected, question)
