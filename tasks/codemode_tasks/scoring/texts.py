"""Judge an answer that is a text, such as a name.

Another name can't be told from any other word, so a sentence passes only if it keeps close to the question.
"""

import re
import unicodedata
from functools import lru_cache

from codemode_tasks.scoring import stance
from codemode_tasks.scoring.stance import stem

# Not + # % & @ / or -, which tell C from C++ and A from A-.
WRAPPERS = " *_`\"'()[]{}.,;:!?$€£«»“”…。¿¡\u2018\u2019"
_LINKS = set(re.findall(r"\S+", "is was are were be it's that's in at by to from called named"))
_VERBS = {"is", "was", "are", "were", "has", "had", "have"}
_FILLER = _LINKS | _VERBS | set(re.findall(r"\S+", """
    the a an of with for on it its that this which who there i my found think believe would answer final
    result belongs correct name value so therefore thus based according data records probably likely overall
    total one number amount count all follows following here they these order
"""))  # fmt: skip
_EXTREMES = (
    {"most", "top", "highest", "largest", "biggest", "greatest", "best", "maximum", "leads", "leading"},
    {"least", "fewest", "lowest", "smallest", "minimum"},
)
_RUNNERS_UP = r",? (?=(?:well |just |far )?(?:ahead of|followed by|beating|compared (?:to|with)) )"
_ASIDE = re.compile(
    rf"{_RUNNERS_UP}|\s\((?=[^)]*(?:\d|\b[a-z]+ [a-z]+))"
    r"|(?:,|;|:|\s[-\u2013]|\s?\u2014)\s*"
    r"(?=\W?\d|(?:with|which|who|where|at|as|the|an?|it|its|not|having|\w+ing) )"
    r"|,?\s(?=(?:because|since|based on|according to) |(?:with|at) \W?\d)"
    r"|[.!]\s+(?=(?:It|Its|This|That|They|Their|There|He|She|I|Let|Hope|If|Feel|Please) )"
)
_HOW_IT_WAS_FOUND = re.compile(
    r"(?i)^(?:after \w+ing|based on|according to|looking at|using) (?:the )?[^,.]{0,60}?(?:, | (?=the ))"
    r"|^(?:with|at) \W?\d[\d.,]*%?(?-i:[ a-z-]){0,60}, |(?<=[a-z]) \(\W?[\d.,]+%?\)(?= [a-z])"
)
_ASKS_FOR_A_TIME = re.compile(r"(?i)month|day|when")
_SHORT_FORMS = [
    {name, name[:3], name[:4] if name in ("september", "tuesday") else name}
    for name in re.findall(
        r"\w+",
        "january february march april june july august september october november december "
        "monday tuesday wednesday thursday friday saturday sunday",
    )
]
_ADDITION = re.compile(r"(?i)\b(?:also|too|as well|along with|together with|but|however|although|second)\b")


@lru_cache(maxsize=4096)
def plain(text: str) -> str:
    """The text without what doesn't change its meaning: case, spacing and the punctuation around it."""
    folded = " ".join(unicodedata.normalize("NFC", text).casefold().replace("\u2019", "'").split())
    return folded.removeprefix("- ").strip(WRAPPERS) or folded


def states_text(text: str, expected: str, question: str) -> bool:
    if _ASKS_FOR_A_TIME.search(question) and any(
        {plain(expected), plain(text)} <= one for one in _SHORT_FORMS
    ):
        return True
    text = _HOW_IT_WAS_FOUND.sub("", text)
    heads = [(text, ""), *((text[: found.start()], text[found.start() :]) for found in _ASIDE.finditer(text))]
    return any(_only_names(head, expected, question) and _only_explains(aside, expected, question)
               for head, aside in heads[:6])  # fmt: skip


def _only_names(text: str, expected: str, question: str) -> bool:
    words, wanted = _words(text), _words(expected)
    for place in _places(words, wanted):
        before, after = words[:place], words[place + len(wanted) :]
        if not before and not after:
            return True
        # In "Acme owes the most", the verb needn't be the question's.
        has_own_verb = not before and after[1:3] in (("the", "most"), ("the", "least"))
        if not _repeat((*before, *after[has_own_verb:]), question):
            continue
        if _is_a_frame(before, after, question, has_label=":" in text or "=" in text):
            frame = " ".join((*before, *after))
            return not (stance.is_denied(" ".join(before)) or stance.drops_a_negation(frame, question))
    return False


def _repeat(words: tuple[str, ...], question: str) -> bool:
    """Whether each word is the question's, or mere filling."""
    asked = set(map(stem, _words(question)))
    known = asked | set(map(stem, _FILLER.union(*(group for group in _EXTREMES if group & asked))))
    return all(stem(word) in known or word == "=" for word in words)


def _is_a_frame(before: tuple[str, ...], after: tuple[str, ...], question: str, *, has_label: bool) -> bool:
    if {"or", "than"} & {*before[-3:], *after[:3]} or "and" in (*before[-1:], *after[:1]):
        return False
    # Beside the value there may stand a verb, or the question's word for its kind, as in "the toys category".
    kind = _kind_asked_for(question)
    while before[-1:] == ("the",) or (before and stem(before[-1]) in kind):
        before = before[:-1]
    if after and stem(after[0]) in kind:
        after = after[1:]
    opens = not before or before[-1] in _LINKS or has_label
    closes = not after or after[0] in _VERBS or (not before and _is_a_predicate(after))
    return opens and (closes or (bool(before) and after[0] in ("with", "in", "for")))


def _is_a_predicate(words: tuple[str, ...]) -> bool:
    return words == ("leads",) or (len(words) > 1 and words[0] not in _LINKS)


def _kind_asked_for(question: str) -> set[str]:
    found = re.search(r"(?i)\b(?:which|what(?: is the)?) ([a-z]+)(?: ([a-z]+))?", question)
    words = [word for word in found.groups() if word and not word.istitle()] if found else []
    return {stem(word.casefold()) for word in words if word not in _LINKS | _VERBS | {"the", "of"}}


def _only_explains(aside: str, expected: str, question: str) -> bool:
    if not aside:
        return True
    if stance.offers_another(aside, question) or stance.retracts(aside, question) or _ADDITION.search(aside):
        return False
    if re.match(_RUNNERS_UP, aside):
        return not _places(_words(aside), _words(expected))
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
    """The positions of `wanted` among the words. A reply may leave out an accent, but not add one."""
    forms = (wanted, tuple(map(_without_accents, wanted)))
    return [place for place in range(len(words)) if wanted and words[place : place + len(wanted)] in forms]


@lru_cache(maxsize=4096)
def _words(text: str) -> tuple[str, ...]:
    folded = re.sub(r"(?<=[^\W\d])[-_](?=[^\W\d])", " ", plain(text)).replace(" & ", " and ")
    folded = re.sub(r"(?<=\b[a-z])\.(?=[a-z]\b)", "", re.sub(r"(?<=\d) ?(?:%|percent\b)", "%", folded))
    return tuple(filter(None, (word.strip(WRAPPERS) for word in folded.split())))


def _without_accents(word: str) -> str:
    return re.sub(r"(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFD", word))
