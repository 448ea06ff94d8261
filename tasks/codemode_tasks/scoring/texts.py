"""Judge an answer that is a text, such as a name.

Another name can't be told from any other word, so a sentence passes only if the rest of it repeats the question.
"""

import re
import unicodedata
from functools import lru_cache

from codemode_tasks.scoring import stance

# Not + # % & @ / or -, which tell C from C++ and A from A-.
WRAPPERS = " *_`\"'()[]{}.,;:!?$€£«»“”…。¿¡\u2018\u2019"
_LINKS = {
    "is",
    "was",
    "are",
    "were",
    "be",
    "it's",
    "that's",
    "in",
    "at",
    "by",
    "to",
    "from",
    "called",
    "named",
}
_VERBS = {"is", "was", "are", "were", "has", "had", "have"}
_FILLER = _LINKS | _VERBS | set(
    "the a an of with for on it its that this which who there i my found think believe would answer final result "
    "correct name value so therefore thus based according data records probably likely most overall total one "
    "number amount count all follows following here they these order".split()
)  # fmt: skip
_EXTREMES = (
    {"most", "top", "highest", "largest", "biggest", "greatest", "best", "maximum", "leads", "leading"},
    {"least", "fewest", "lowest", "smallest", "minimum"},
)
_ASIDE = re.compile(
    r"\s\((?=[^)]*(?:\d|\b[a-z]+ [a-z]+))"
    r"|(?:,|;|:|\s[-\u2013]|\s?\u2014)\s*(?=\W?\d|(?:with|which|who|where|at|as|the|an?|it|its|not|having|\w+ing) )"
    r"|,?\s(?=(?:because|since|based on|according to) |(?:with|at) \W?\d)"
    r"|[.!]\s+(?=(?:It|Its|This|That|They|Their|There|He|She|I|Let|Hope|If|Feel|Please) )"
)
_ADDITION = re.compile(r"(?i)\b(?:also|too|as well|along with|together with|but|however|although|second)\b")


@lru_cache(maxsize=4096)
def plain(text: str) -> str:
    """The text without what doesn't change its meaning: case, spacing and the punctuation around it."""
    folded = " ".join(unicodedata.normalize("NFC", text).casefold().replace("\u2019", "'").split())
    return folded.removeprefix("- ").strip(WRAPPERS) or folded


def states_text(text: str, expected: str, question: str) -> bool:
    heads = [(text, ""), *((text[: found.start()], text[found.start() :]) for found in _ASIDE.finditer(text))]
    return any(_only_names(head, expected, question) and _only_explains(aside, expected, question)
               for head, aside in heads[:6])  # fmt: skip


def mentions_text(text: str, expected: str) -> bool:
    words, wanted = _words(text), _words(expected)
    return any(not stance.is_denied(" ".join(words[:place])) for place in _places(words, wanted))


def _only_names(text: str, expected: str, question: str) -> bool:
    words, wanted = _words(text), _words(expected)
    for place in _places(words, wanted):
        before, after = words[:place], words[place + len(wanted) :]
        if not before and not after:
            return True
        if _is_a_frame(before, after, question, has_label=":" in text or "=" in text):
            return not stance.is_denied(" ".join(before))
    return False


def _is_a_frame(before: tuple[str, ...], after: tuple[str, ...], question: str, *, has_label: bool) -> bool:
    asked = set(map(_stem, _words(question)))
    known = asked | set(map(_stem, _FILLER.union(*(group for group in _EXTREMES if group & asked))))
    if any(_stem(word) not in known and word != "=" for word in (*before, *after)):
        return False
    if {"or", "than"} & {*before[-3:], *after[:3]} or "and" in (*before[-1:], *after[:1]):
        return False
    # Beside the value there may stand a verb, or the question's word for its kind, as in "the toys category".
    kind = _kind_asked_for(question)
    while before[-1:] == ("the",) or (before and _stem(before[-1]) in kind):
        before = before[:-1]
    if after and _stem(after[0]) in kind:
        after = after[1:]
    opens = not before or before[-1] in _LINKS or has_label
    closes = not after or after[0] in _VERBS or (len(after) > 1 and not before and after[0] not in _LINKS)
    return opens and (closes or (bool(before) and after[0] in ("with", "in", "for")))


def _kind_asked_for(question: str) -> set[str]:
    found = re.search(r"(?i)\b(?:which|what(?: is the)?) ([a-z]+)(?: ([a-z]+))?", question)
    return {_stem(word) for word in found.groups() if word and word.islower()} - _FILLER if found else set()


def _only_explains(aside: str, expected: str, question: str) -> bool:
    if not aside:
        return True
    if stance.offers_another(aside, question) or stance.retracts(aside, question) or _ADDITION.search(aside):
        return False
    inside, closed, rest = aside.partition(")")
    if aside.lstrip().startswith("(") and closed and stance.words_of(rest) and not _ASIDE.match(rest):
        return False
    # After "10115", a ", 10117" is a second value. After "Oslo (9), " so is another name.
    is_bare_number = not re.search(r"[^\W\d]{2,} ", inside + " ") or re.match(r", \W?\d", aside)
    if is_bare_number and re.search(r"\d", expected):
        return False
    return not re.search(r"\d\W*(?:\w+\W*)?(?:[,;]| and) (?:and )?[A-Z]|\bnot\W+$", aside) and not (
        re.search(r"(?i)\bnot\b", aside) and _places(_words(aside), _words(expected))
    )


def _places(words: tuple[str, ...], wanted: tuple[str, ...]) -> list[int]:
    """A reply may leave out an accent, but not add one."""
    forms = (wanted, tuple(map(_without_accents, wanted)))
    return [place for place in range(len(words)) if wanted and words[place : place + len(wanted)] in forms]


@lru_cache(maxsize=4096)
def _words(text: str) -> tuple[str, ...]:
    folded = re.sub(r"(?<=[^\W\d])[-_](?=[^\W\d])", " ", plain(text)).replace(" & ", " and ")
    folded = re.sub(r"(?<=\b[a-z])\.(?=[a-z]\b)", "", re.sub(r"(?<=\d) ?(?:%|percent\b)", "%", folded))
    return tuple(filter(None, (word.strip(WRAPPERS) for word in folded.split())))


def _without_accents(word: str) -> str:
    return re.sub(r"(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFD", word))


def _stem(word: str) -> str:
    return word if word in ("most", "least") else re.sub(r"(?<=\w{3})(?:'s|ies|ing|ed|es|e|s|y)$", "", word)
