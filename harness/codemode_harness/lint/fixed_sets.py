"""The rule against strings that take only a few values but have no enum."""

import re
from collections.abc import Iterator, Sequence

from codemode_harness.lint.subject import Parameter, Subject
from codemode_harness.lint.words import singular, vocabulary
from codemode_harness.schema.walk import branches

_USUALLY_FIXED = vocabulary(
    "status state priority severity urgency category segment tier type kind mode format unit level role "
    "direction granularity visibility field sortorder durum alan estado statut"
)
_OPEN_AFTER_ALL = vocabulary("dateformat timeformat datetimeformat contenttype mimetype mediatype")
# If a tool also takes one of these, its `field` argument depends on the table and has no fixed set.
_TABLES = vocabulary("table tablename collection index object dataset")
# "A name or an email" lists forms of a value, not values.
_FORMS = vocabulary(
    "id uuid name title email address url uri path slug key number code sha text query keyword word value "
    "description content body message date null none empty username login branch tag commit"
)
_HALVES_OF_PAIRS = vocabulary("asc ascending celsius metric yes true on open active public buy low")

_WORD = r"[\w+/-]+"
_QUOTED = r"""["'`“\u2018][^"'`“”\u2018\u2019]{1,30}["'`”\u2019]"""
_OR = r"(?:or|veya|ya da|oder|ou|o|или)"
_BETWEEN = rf"(?:\s*[,、]\s*(?:{_OR}\s+)?|\s+{_OR}\s+|\s*\|\s*|\s*或\s*)"
_ANNOUNCED = re.compile(
    r"\bone of(?::| the following| these| ['\"`\[({]| \w+,)|\b(?:valid|allowed|possible|accepted|supported) "
    r"(?:values|options)(?::| are)|\b(?:options|choices):",
    re.IGNORECASE,
)
_QUOTED_LIST = re.compile(rf"{_QUOTED}(?:\s*\([^)]*\))?(?:{_BETWEEN}{_QUOTED})+")
_BARE_LIST = re.compile(
    rf"(?:^|[:(\uff1a]|\b([Ee]ither|be)\s)\s*({_WORD}(?:{_BETWEEN}{_WORD})+)\s*(?:$|[.;)。(])"
)
_ONLY_EXAMPLES = re.compile(
    r"\b(?:e\.?g\b|such as|for example|for instance|examples?\b|like\b|etc\b|örn|z\. ?B\.|ejemplo|exemple"
    r"|например)|例|\.\.\.|…",
    re.IGNORECASE,
)
_ALTERNATION = re.compile(r"\^?\(?(?:\?:)?[\w -]+(?:\|[\w -]+)+\)?\$?")


def free_string(tool: Subject, others: Sequence[Subject]) -> Iterator[str]:
    for parameter in tool.parameters:
        is_free = "string" in parameter.types and not parameter.values and not parameter.has("format")
        if is_free and (reason := _why_fixed(parameter, tool, others)):
            yield f"`{parameter.path}` is a free string, yet {reason}. Make it an enum or a Literal."


def _why_fixed(parameter: Parameter, tool: Subject, others: Sequence[Subject]) -> str | None:
    if patterns := [branch["pattern"] for branch in branches(parameter.schema) if "pattern" in branch]:
        return "its pattern lists its values" if all(map(_ALTERNATION.fullmatch, patterns)) else None
    last = singular(parameter.words[-1])
    if any(_lists_values(text, is_prose=last in _FORMS) for text in _said_of(parameter, tool)):
        return "the description lists its values"
    if last in _FORMS or parameter.key in _OPEN_AFTER_ALL:
        return None
    if last == "field" and any(one.key in _TABLES for one in tool.parameters):
        return None
    if owner := next((one for one in (tool, *others) if parameter.key in one.fixed_sets), None):
        return f"{owner.name} has an enum of that name"
    if last in ("type", "kind") and "[]" in parameter.path:
        return None  # In a batch of records, that is as often a label of the caller's own.
    if last in _USUALLY_FIXED or parameter.key in _USUALLY_FIXED:
        return "its name suggests a fixed set"
    return None


def _said_of(parameter: Parameter, tool: Subject) -> list[str]:
    name = re.escape(parameter.path.rpartition(".")[2])
    about = rf"(?i)\b{name}\b`?\s*(?:is |(?:must|can|should) (?=be )|(?=[:(]))((?:[^.\n]|\.\S)*\.?)"
    return [parameter.description, *re.findall(about, tool.tool.description)]


def _lists_values(text: str, *, is_prose: bool) -> bool:
    # Only this much text is searched: enough to recognise a list, and too little to make a regex slow.
    text = text[:600].strip()
    if _ANNOUNCED.search(text):
        return True
    if _ONLY_EXAMPLES.search(text):
        return False
    if _QUOTED_LIST.search(text):
        return True
    return not is_prose and any(
        _are_values(listed, is_announced=bool(verb)) for verb, listed in _BARE_LIST.findall(text)
    )


def _are_values(listed: str, *, is_announced: bool) -> bool:
    items = re.split(_BETWEEN, listed.lower())
    # Two bare words are more often prose: "branch or tag", "Optional, lowercase."
    is_list = len(items) > 2 or "|" in listed or is_announced or not _HALVES_OF_PAIRS.isdisjoint(items)
    return is_list and 2 * sum(singular(item) in _FORMS for item in items) < len(items)
