"""Rules on whether a model can tell from the definitions which tool to choose."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache

from codemode_harness.features.lint.subject import (
    EMPTY_NOUNS,
    READ,
    SEARCH,
    LintedTool,
    Parameter,
    action_of,
    first_action,
    names_in,
    singular,
    vocabulary,
)
from codemode_tasks.names import words_of

_SAME_SHARE = 0.75
"""The share of their words that two descriptions have in common if they count as saying the same."""
_BOILERPLATE_USES = 3
"""How many descriptions must share a sentence for it to say nothing of any one tool."""

_ENGLISH = vocabulary("the and for from with that this by its or to an of use get")
_FILLER = _ENGLISH | vocabulary("a one in on is are it given all")
_SAME_THING = EMPTY_NOUNS | vocabulary("by id all new old record")
_LIMITS = (
    r"\bnot for\b|[.;:,] not (?:to|when|if)\b|\bnot (?:meant|intended|suit(?:ed|able))\b",
    r"(?:\bnot(?: to)?(?: be)?|n't|\bnever) (?:use|call)|\bavoid (?:this|it|using|calling)\b",
    r"\binstead\b(?! of)|\b(?:use|call) (?:this tool |this |it )?only\b|\bonly (?:use|call)\b",
    r"(?:^|[.;] )only (?:for|when|if)\b",
    r"(?:does not|doesn't|cannot|can't|will not|won't) "
    r"(?:be used|return|include|search|support|cover|list|handle|work|read|change|modify|create|send)\b",
    r"kullanma(?:y.n(?:.z)?|mal.)?\b|kullan.lma(?:z|mal.)|\biçin değil|\byerine\b",
    r"\bnicht (?:für|verwenden|benutzen|nutzen|geeignet)\b|\bstattdessen\b",
    r"\bne pas (?:l')?utiliser|\bn'utilise[sz]? pas|\bpas pour\b|\bplutôt\b",
    r"\b(?:no|não|non) (?:l[oa] )?(?:usar|use\b|utili[cz]|sirve|serve)|\ben su lugar\b|\binvece\b",
    r"\bне (?:использу|для|подходит)|\bвместо\b",  # noqa: RUF001
    r"不要|不用于|不适用|请勿|使用しない|使わない|代わりに|사용하지|대신",
)
_STATES_A_LIMIT = re.compile("|".join(_LIMITS), re.IGNORECASE)
_REDIRECTS = re.compile(r"\b(?:use|see|call|try|prefer|unlike|rather than|instead of)\b", re.IGNORECASE)
# "Call find_parts first" names another tool, but doesn't say when this one is the wrong choice.
_SEQUENCE = re.compile(
    r"\b(?:first|before|after|then|returned by|to (?:get|find|obtain) \w+ (?:\w+ )?ids?)\b"
)


def no_when_not(tool: LintedTool, others: Sequence[LintedTool]) -> Iterator[str]:
    description = " ".join(tool.tool.description.replace("\u2019", "'").split())
    example = 'as in "Not for X" or "For X, use other_tool"'
    if not description:
        yield f"It has no description. Say what it does, when to use it and when not, {example}."
    elif not _STATES_A_LIMIT.search(description) and not _points_elsewhere(description, others):
        yield f"The description doesn't say when not to use it. Add that, {example}."


def _points_elsewhere(description: str, others: Sequence[LintedTool]) -> bool:
    # Outside English we can't tell why a description names another tool, so any mention passes.
    is_english = len(_ENGLISH.intersection(words_of(description))) > 1
    names = {other.name for other in others}
    return any(
        _named_tools(sentence, names)
        and (not is_english or (_REDIRECTS.search(sentence) and not _SEQUENCE.search(sentence)))
        for sentence in re.split(r"(?<=[.;!?])\s", description)
    )


def _named_tools(sentence: str, names: set[str]) -> set[str]:
    """The tools that the text mentions. A plain word such as `search` counts only if used as a name."""
    return {
        name
        for name in names & names_in(sentence)
        if len(words_of(name)) > 1
        or re.search(rf"(?:`|\b(?:[Uu]se|[Ss]ee|[Cc]all) ){re.escape(name)}\b", sentence)
    }


def overlap(tool: LintedTool, others: Sequence[LintedTool]) -> Iterator[str]:
    # A pair is reported once, on the tool whose name sorts later.
    uses = Counter(sentence for one in (tool, *others) for sentence in _sentences(one.tool.description))
    for other in others:
        if other.name < tool.name and (reason := _why_alike(tool, other, uses)):
            yield (
                f"It overlaps with {other.name}: {reason}. Merge the two, or have one description name the "
                "other tool and say when to use which."
            )
            return


@lru_cache(maxsize=8192)
def _sentences(description: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(re.split(r"(?<=[.!?])\s+|\n+", description.strip())))


def _own_terms(tool: LintedTool, uses: Counter[str]) -> frozenset[str]:
    """A description's terms, without the sentences that many tools repeat, such as one on their server."""
    own = [sentence for sentence in _sentences(tool.tool.description) if uses[sentence] < _BOILERPLATE_USES]
    return _terms(" ".join(own) or tool.tool.description)


def _are_content_and_facts(one: LintedTool, other: LintedTool) -> bool:
    """Whether one tool returns a thing and the other describes it: `read_file` and `get_file_info`."""
    return "read" in one.words and EMPTY_NOUNS.isdisjoint(one.words) and "info" in other.words


def _why_alike(one: LintedTool, other: LintedTool, uses: Counter[str]) -> str | None:
    if other.name in one.mentions or one.name in other.mentions:
        return None
    job, other_job = _job(one.words), _job(other.words)
    # Two searches return lists, whether or not their names are plural.
    parts = 2 if one.act == other.act == SEARCH else 3
    differ = _are_content_and_facts(one, other) or _are_content_and_facts(other, one)
    if job and other_job and job[:parts] == other_job[:parts] and not differ:
        return "their names mean the same"
    mine, theirs = _own_terms(one, uses), _own_terms(other, uses)
    if len(mine & theirs) < max(2, _SAME_SHARE * len(mine | theirs)):
        return None
    # Similar descriptions are fine if they differ where the names do, as in orders against customers.
    # So are those of names that share all their terms, such as get_order and list_orders.
    in_one_name = _terms(one.name) ^ _terms(other.name)
    return "their descriptions say the same" if in_one_name and not in_one_name & (mine ^ theirs) else None


@lru_cache(maxsize=8192)
def _job(words: tuple[str, ...]) -> tuple[str, tuple[str, ...], bool] | None:
    """A tool name's verb, its object, and whether that object is plural."""
    verb = next((word for word in words if action_of(word) or word == "check"), "")
    unversioned = re.sub(r"\bv \d+\b", "", " ".join(words)).split()
    nouns = [word for word in unversioned if word != verb and singular(word) not in _SAME_THING]
    if not nouns:
        return None
    is_many = singular(nouns[-1]) != nouns[-1] or (action_of(verb) == SEARCH and verb != "find")
    return _term(verb) or READ, tuple(map(singular, nouns)), is_many


@lru_cache(maxsize=8192)
def _terms(text: str) -> frozenset[str]:
    return frozenset(_term(word) for word in words_of(text) if word not in _FILLER or action_of(word))


def _term(word: str) -> str:
    act = action_of(word) or action_of(singular(word))
    return READ if act == SEARCH or word == "check" else act or singular(word)


_PLACEHOLDERS = vocabulary("arg param parameter var val tmp temp foo bar baz input field fn func tool")
_VAGUE = EMPTY_NOUNS | vocabulary(
    "do it run exec execute perform handle handler process proc call invoke manage main misc util utils "
    "helper api endpoint function op operation action request req stuff thing things obj my new the "
    "arg param var val tmp foo bar baz input fn func tool"
)
# Abbreviations with no vowel that any model knows, and so aren't opaque.
_ABBREVIATIONS = vocabulary(
    "sql csv tsv pdf html xml css js ts md txt rss png jpg svg http https dns ssh ssl tls tcp ftp smtp sms "
    "cdn vpc vm db kv crm cms pr prs mr cc bcc src dst cwd lat lng tz qr fx ls cd cp mv rm pwd jql cql ttl "
    "ms km kg cm mm px rgb jwt gps ssn nps llm"
)
_SAYS_ENOUGH_ALONE = vocabulary("search fetch add")


def opaque_name(tool: LintedTool) -> Iterator[str]:
    telling = [word for word in tool.words if _is_telling(word) and not action_of(word)]
    acts_on_a_query = tool.words[-1:] == ("query",) and first_action(tool.words[:-1]) is not None
    if not telling and not acts_on_a_query and tool.name not in _SAYS_ENOUGH_ALONE:
        yield "The name doesn't say when the tool applies. Use a verb and its object, such as `get_invoice`."
    if opaque := [f"`{one.path}`" for one in tool.parameters if _is_opaque(one, tool)]:
        yield f"Nothing in the name says what goes in {', '.join(opaque)}. Name each for what it holds."


def _is_telling(word: str) -> bool:
    if not word.isascii():
        return True
    is_readable = word in _ABBREVIATIONS or (len(word) > 1 and re.search("[aeiouy]", word) is not None)
    return is_readable and word not in _VAGUE


def _is_opaque(parameter: Parameter, tool: LintedTool) -> bool:
    first, *rest = parameter.words
    is_letter = len(first) == 1 and all(map(str.isdigit, rest))
    if is_letter and first != "p" and parameter.types and parameter.types <= {"number", "integer"}:
        return False  # Operands and coordinates: a and b, x1 and y1.
    if (first == "p" or first in _PLACEHOLDERS) and rest and all(map(str.isdigit, rest)):
        return True
    is_explained = (
        parameter.description
        or parameter.values
        or parameter.has("properties")
        or f"`{parameter.path}`" in tool.tool.description
    )
    return not is_explained and not any(map(_is_telling, parameter.words))
