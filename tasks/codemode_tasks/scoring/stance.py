"""Which value a reply states: giving up, denying, bounding or only explaining one doesn't state it."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Generic, TypeVar

from codemode_tasks.scoring.passage import sentences

_CANNOT = (
    r"(?:(?:can|could)(?: ?not|n?'?t)|(?:unable|not able|n't able|failed|impossible|not possible|no way) to)"
)
_COURTESY = re.compile(
    r"(?i)\W*(?:let me know|if you|feel free|would you like|do you (?:want|need)|(?:i )?hope"
    r"|(?:is there )?anything else)"
)
_NEGATION_ENDS = re.compile(r"(?i)[,;:=.(]\s|\b(?:is|are|was|were|but|totals?|equals?)\b(?! not)")
_BOUND_BEFORE = re.compile(
    r"(?i)(?:\b(?:than(?: or equal to)?|over|under|above|below|at (?:the very )?(?:least|most)|upwards of"
    r"|(?<!add )(?<!sum )(?<!adds )(?<!sums )(?<!added )up to|exceed(?:s|ing|ed)?|in excess of|between|almost"
    r"|nearly|close to|short of|shy of|beyond|(?:min|max)(?:imum)? of|instead of|half(?: of)?|twice|double"
    r"|triple|root of|sqrt|neg|next to|near|before|after|prior to|until|since)|(?<![-=])>=?|<=?|!=|[≠≥≤±√¬])"
    r"\W{0,3}(?:(?:about|around|roughly|approximately|USD|EUR|GBP)\W{1,3})?$"
)
_BOUND_AFTER = re.compile(
    r"(?i)\+(?! ?\d)|-?ish\b|-(?:plus|odd|something)\b|(?: \w+){0,2}\W{0,3}"
    r"(?:(?:or|and) (?:more|less|fewer|up|over|above|below|under|higher|lower|greater|later|earlier"
    r"|after|before|counting|others)\b|(?:at (?:the )?(?:least|most|minimum|maximum)|minimum|maximum|plus"
    r"|onwards?|squared|cubed|tops|max)\W*$|±|\+/-)"
)
_ASKING = frozenset(
    re.findall(
        r"\w+", "how many much what which who when is are was were do does did has have the a of in there"
    )
)
_WORD = re.compile(r"[^\W_]+(?:'[a-z]+)?")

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


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![^\W_])(?:{pattern})(?![^\W_])", re.IGNORECASE)


_FAILURE = _words(
    rf"\w*{_CANNOT}|(?:I|we) (?:do|did|have)(?: not|n't)|I(?: am|'m) (?:not|stuck)"
    r"|(?:not|isn't) (?:sure|certain|available|provided|known|enough|found)"
    r"|no (?:idea|clue|access|answer|data|information|output|luck|way of)|(?:have|got) no (?:result|figure)"
    r"|(?:not|\w+n't) (?:have|get|reach) (?:an answer|the answer|a result|access|enough)"
    r"|without (?:an answer|a result|success|finding)|(?:printed|returned|gave) nothing"
    r"|unknown|unsure|unclear|uncertain|unavailable|undetermined|insufficient|n/a"
    r"|unfortunately|I(?: am|'m) afraid|(?:having|had) trouble|(?:was|is|access|permission) denied"
    r"|something (?:is|must|may|might|seems)|no success"
    r"|sorry|apologi[sz]e|apologies|errors?|exception|traceback|\w+error|failed|crashed|timed out|exit(?:ed)?"
    r" (?:with )?(?:code|status)|went wrong|wrong (?:column|table|filter|tool|query|id)"
    r"|(?:does|do)(?: not|n't) (?:exist|know)|no such|ran out of|used (?:up|all)"
    r"|(?:tool|call|step|rate|time|my) (?:limit|budget)|limit (?:of|(?:was |is )?reached)"
)
_SURRENDER = _words(
    r"giv(?:e|ing) up|gave up|placeholder|made[- ]up|dummy|(?:by|as a) default|defaulting|for example"
    r"|(?:random|wild) guess|guessing"
)
_NOTHING_THERE = _words(rf"(?:\w*{_CANNOT}|(?:I |we )?did(?: not|n't)) find any")
_OVERCOME = _words(r"after (?:fixing|correcting|resolving) (?:the|an|my) (?:\w+ )?error")
_RECOVERY = _words(
    r"instead|then|retried|but|however|fixed|corrected|worked|succeeded|guess|estimate|so I \w+ed"
)
_UNFINISHED = _words(
    r"let(?: me(?! know)|'s| us)|(?:I|we)(?:'ll| will| need| must| should| still| would need| can help)"
    r"|I(?: am|'m) going|please (?!note|let me know|feel)\w+|(?:could|can) you|did you mean"
    r"|so far|partial|incomplete|only (?:the first|checked|read|saw|got through)"
    r"|(?<=\w )(?-i:we|and|the|of|to|but|which|that|plus|then)$"
)
_RETRACTION = _words(
    r"actually|wait|correction|scratch that|i mean|on second thoughts?|ignore (?:that|this)|never ?mind"
    r"|(?:is|was|'s|be|seems|looks)(?: \w+ly)? (?:wrong|incorrect|a mistake|false)|should (?:be|have been)"
    r"|(?:not|isn't|n't be|not be) (?:right|correct|it|true|the (?:right |correct |real )?(?:answer|one))"
    r"|(?:real|actual|true) (?:answer|total|value|count|number|figure)|doubt|just kidding"
)
_ALTERNATIVE = _words(
    r"or|either|maybe|perhaps|possibly|alternatively|otherwise|depending|depends|unless|if|tied?|versus|vs"
    r"|(?:could|might|may) (?:also )?be"
)
_NEGATION = _words(r"not|\w+n't|cannot|never|no longer|neither|nor|(?:anything|everything|all) but|except")
_ABSENCE = _words(r"no|none|nothing|without|missing|lack\w*")
_DISBELIEF = _words(r"(?:not|\w+n't) (?:think|believe|say|true|the case)|unlikely|false that")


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
    if len({mention.meaning for mention in meant}) != 1 or retracts(text, question):
        return None
    if any(is_denied(text[: one.start]) for one in meant):
        return None
    if any(_is_bounded(text[: one.start], text[one.end :]) for one in meant):
        return None
    if not negates(question) and _is_in_a_denial(text, meant[0]):
        return None
    after = re.sub(r"(?i)^\W*or so\b", "", text[meant[0].end :])
    return None if offers_another(after, question) else meant[0]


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
    if affirmed := [one for one in mentions if not is_denied(text[: one.start])]:
        denied = {one.meaning for one in mentions if one not in affirmed}
        mentions = mentions if any(one.meaning in denied for one in affirmed) else affirmed
    for place, later in enumerate(mentions[1:], start=1):
        if _begins_an_explanation(text, mentions[place - 1], later):
            closed = text.find(")", later.end) if "(" in text[mentions[place - 1].end : later.start] else -1
            return [*mentions[:place], *(one for one in mentions[place:] if 0 <= closed < one.start)]
    return list(mentions)


def gives_up(text: str, question: str) -> bool:
    """Whether the text says that the work failed or isn't done."""
    said = " ".join(one for one in sentences(text) if not _COURTESY.match(one))
    said = _OVERCOME.sub("", _NOTHING_THERE.sub("", said))
    return any(_says(cue, said, question) for cue in (_FAILURE, _SURRENDER, _UNFINISHED))


def gave_up_before(before: str, question: str, *, any_failure: bool) -> bool:
    """Whether the sentence that leads to an answer disowns it. A failure that was overcome doesn't."""
    last = _NOTHING_THERE.sub("", "".join(sentences(before)[-1:]))
    failed = any_failure and _says(_FAILURE, last, question) and not _RECOVERY.search(last)
    return failed or _says(_SURRENDER, last, question) or re.search(r"(?i)\bor\W*$", before[-20:]) is not None


def takes_back(after: str, question: str) -> bool:
    """Whether the sentences that follow an answer withdraw it or offer another."""
    said = [one for one in sentences(after) if not _COURTESY.match(one)]
    if any(_ALTERNATIVE.match(one.lstrip("(*_ ")) for one in said):
        return True
    text = _NOTHING_THERE.sub("", " ".join(said))
    is_own_failure = any(
        re.search(r"\bI\b", one) and _says(_FAILURE, one, question) for one in sentences(text)
    )
    return is_own_failure or any(_says(cue, text, question) for cue in (_RETRACTION, _SURRENDER))


def retracts(text: str, question: str) -> bool:
    return _says(_RETRACTION, text, question) or _says(_DISBELIEF, text, question)


def offers_another(text: str, question: str) -> bool:
    said = " ".join(one for one in sentences(text) if not _COURTESY.match(one))
    return _says(_ALTERNATIVE, said, question)


def is_denied(before: str) -> bool:
    """Whether a negation reaches the value, as in "it is not 5" but not in "those not shipped are 5"."""
    negations = list(_NEGATION.finditer(before))
    return bool(negations) and not _NEGATION_ENDS.search(before, negations[-1].end())


def negates(text: str) -> bool:
    return bool(_NEGATION.search(text) or _ABSENCE.search(text))


def drops_a_negation(text: str, question: str) -> bool:
    """Whether it affirms what the question denies, as "has a manager" does for "who has no manager"."""
    denied = re.findall(
        r"(?i)(?:\b(?:no|not|never|without)|n't)(?: (?:an?|any|been|have|yet))* (\w+)", question
    )
    is_negated = negates(text) or "out of" in text
    return not is_negated and not set(map(str.casefold, denied)).isdisjoint(words_of(text))


def _is_bounded(before: str, after: str) -> bool:
    return bool(_BOUND_BEFORE.search(before[-40:]) or _BOUND_AFTER.match(after))


def restates(sentence: str, question: str) -> bool:
    """Whether the sentence has most of the question's own words, as a full answer to it does."""
    asked = {stem(word) for word in words_of(question) if word not in _ASKING}
    return len(asked) > 1 and 3 * len(asked & set(map(stem, words_of(sentence)))) >= 2 * len(asked)


def tells_of_recovery(text: str) -> bool:
    return _RECOVERY.search(text) is not None


def stem(word: str) -> str:
    return word if word in ("most", "least") else re.sub(r"(?<=\w{3})(?:'s|ies|ing|ed|es|e|s|y)$", "", word)


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def _says(cue: re.Pattern[str], text: str, question: str) -> bool:
    return any(not _repeats(found, _spaced(question)) for found in cue.finditer(text))


def _repeats(found: re.Match[str], asked: str) -> bool:
    """Whether a cue is only the question's subject, as in "3 payments failed" for "How many failed?"."""
    cue = _spaced(found[0])
    if cue not in asked:
        return False
    before = words_of(found.string[: found.start()])[-1:]
    after = words_of(found.string[found.end() :])[:1]
    if cue == " or ":
        return bool(before and after) and f" {before[0]} or {after[0]} " in asked
    return before not in (["i"], ["we"], ["query"], ["tool"], ["call"])


@lru_cache(maxsize=256)
def _spaced(text: str) -> str:
    return f" {' '.join(words_of(text))} "


def _is_in_a_denial(text: str, mention: Mention[Meaning]) -> bool:
    """Whether its clause is negated, as in "there is no order 7" and "order 7 doesn't appear"."""
    before = re.split(r"[.,;:] |\b(?:but|so|is|are|was|were)\b", text[: mention.start])[-1]
    after = re.split(r"[.,;:(]|\b(?:and|but|with|that|who)\b", text[mention.end :])[0]
    return negates(before) or (negates(after) and not re.search(r"(?i)\b(?:are|were)\b", text))


def _leads(text: str, mention: Mention[Meaning]) -> bool:
    return not words_of(text[: mention.start])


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
    word = words_of(before[-40:])[-1:]
    return word not in (["is"], ["was"], ["are"]) and any(
        one.meaning == mention.meaning and words_of(question[: one.start])[-1:] == word for one in asked
    )


def _is_a_label(before: str, after: str, question: str) -> bool:
    """Whether the number names a thing, as the 7 of "order 7" does, and so answers no "how many"."""
    if not _ASKS_FOR_AN_AMOUNT.search(question) or not (
        word := re.search(r"(?i)#$|([a-z]+) $", before[-30:])
    ):
        return False
    noun = (word[1] or "id").casefold()
    is_counted = f"{noun}s" in words_of(question) and not re.match(r" \w+s\b(?<!as)(?<!is)", after)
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
