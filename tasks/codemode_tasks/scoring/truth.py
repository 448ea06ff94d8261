"""Judge an answer of yes or no."""

import re

from codemode_tasks.scoring import stance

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


def as_truth(expected: object, question: str) -> bool | None:
    """SQL has no true and false, so its 1 and 0 count where the question asks for yes or no."""
    if isinstance(expected, str):
        # In capitals, NO is more often Norway.
        return None if expected == "NO" else _MEANINGS.get(expected.casefold())
    is_closed = _CLOSED_QUESTION.search(question) and not re.search(r"(?i)how m|what|which", question)
    return bool(expected) if isinstance(expected, bool) or (expected in (0, 1) and is_closed) else None


def opening_truths(sentences: list[str]) -> set[bool]:
    return {bool(said["yes"]) for one in sentences if (said := _SAID.match(one[:100]))}


def states_truth(text: str, expected: bool, question: str) -> bool:
    said = _SAID.match(text)
    if said is None or bool(said["yes"]) != expected:
        return False
    rest = text[said.end() :]
    opposite = r"\bno(?=\W*$|[,.])|\bfalse\b" if expected else r"\b(?:yes|true)\b"
    if re.search(opposite, rest, re.IGNORECASE) or re.match(r"(?i)\W*(?:and|but)\b|[-/][a-z]", rest):
        return False
    return not (stance.offers_another(rest, question) or stance.retracts(rest, question))
