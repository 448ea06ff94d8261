"""Rules on a tool's arguments: too many or too free, a missing enum, or one that the host should supply."""

import re
from collections.abc import Iterator, Sequence

from codemode_harness.features.lint.effects import is_dry_run, is_paging
from codemode_harness.features.lint.subject import (
    EMPTY_NOUNS,
    Parameter,
    Subject,
    first_act,
    singular,
    vocabulary,
)
from codemode_harness.runtime.schema.schemas import branches, types_of
from codemode_tasks.names import words_of
from codemode_tasks.tool import Schema

MOST_OPTIONAL = 5

_SWITCHES = vocabulary("action operation subcommand verb islem işlem aktion accion acción")
_MAYBE_SWITCHES = _SWITCHES | vocabulary("op command cmd method mode task function type kind")
_ARITHMETIC = vocabulary("add subtract multiply divide sum")
_BAGS = vocabulary("params parameters args arguments kwargs options opts payload filters config extra")
_IN_JSON = re.compile(
    r"\bJSON[ -](?:object|string|encoded|dict|blob)|\b(?:as|stringified) JSON\b", re.IGNORECASE
)


def action_switch(tool: Subject) -> Iterator[str]:
    for parameter in tool.parameters:
        if "[]" not in parameter.path and _switches(parameter, tool):
            yield f"`{parameter.path}` chooses what the tool does. Make one tool for each job, named for it."


def _switches(parameter: Parameter, tool: Subject) -> bool:
    # In a tool that reads, such as one that lists audit events, an action is a filter.
    if tool.named_as_reading or not _MAYBE_SWITCHES.intersection(parameter.words[-1:]):
        return False
    values = [words_of(value) for value in parameter.values if isinstance(value, str)]
    if parameter.key in _SWITCHES:
        is_arithmetic = sum(not words or words[0] in _ARITHMETIC for words in values) > 1
        return not is_arithmetic and len(values) != 1 and parameter.types <= {"string"}
    return len({first_act(words[:1]) for words in values} - {None}) > 1


def free_form(tool: Subject) -> Iterator[str]:
    fix = "Declare each key that it takes, with its type."
    if not tool.parameters and tool.schema.get("additionalProperties", False) is not False:
        yield f"The tool takes any arguments at all. {fix}"
    for parameter in tool.parameters:
        if what := _what_it_takes(parameter):
            yield f"`{parameter.path}` takes {what}, so the model must guess its keys. {fix}"


def _what_it_takes(parameter: Parameter) -> str | None:
    if parameter.values or parameter.has("properties") or parameter.has("$ref"):
        return None
    is_bag = parameter.key in _BAGS
    objects = [branch for branch in branches(parameter.schema) if "object" in types_of(branch)]
    if any(_has_any_keys(one) and (is_bag or not _has_typed_values(one)) for one in objects):
        return "any object"
    if is_bag and not parameter.types:
        return "any value"
    if parameter.types == {"string"} and (is_bag or _IN_JSON.search(parameter.description)):
        return "arguments packed into a string"
    return None


def _has_any_keys(schema: Schema) -> bool:
    return schema.get("additionalProperties") is not False and "propertyNames" not in schema


def _has_typed_values(schema: Schema) -> bool:
    """Whether the object is a map, such as HTTP headers, whose keys are data and can't be declared."""
    return schema.get("additionalProperties", True) not in (True, {}) or "patternProperties" in schema


def many_optional(tool: Subject) -> Iterator[str]:
    # Nested keys count too, so that moving the options into an object doesn't hide them.
    optional = [
        one
        for one in tool.parameters
        if not (one.required or one.has("properties") or is_paging(one) or is_dry_run(one))
    ]
    if len(optional) > MOST_OPTIONAL:
        yield (
            f"{len(optional)} parameters are optional, and a model may fill any of them unasked. Keep up to "
            f"{MOST_OPTIONAL}: drop the rare ones, or split the tool by the questions that it answers."
        )


_OWN = "(?:current|my|own|acting|calling|requesting|loggedin|authenticated|auth)"
_CALLER = re.compile(
    rf"(?P<own>{_OWN})?(?:(?P<alone>user|tenant|caller|requester|actor|kullanici|kullanıcı)(?:id|uuid|name|email)?"  # noqa: RUF001
    r"|(?P<with_id>account|org|organi[sz]ation|agent)(?:id|uuid))|onbehalfof|actas|runas|isadmin"
)
_PEOPLE = vocabulary("user account customer client member employee owner author patient sender")
_SAID_TO_BE_CALLER = re.compile(
    r"\b(?:current(?:ly)?|calling|requesting|authenticated|(?:logged|signed)[ -]in) "
    rf"(?:{'|'.join(sorted(_PEOPLE))})\b|\b(?:caller|making the request)\b",
    re.IGNORECASE,
)
_CREDENTIAL = re.compile(
    r".*(?:(?:api|secret|access|private)key|token|password|(?:client|api)secret)"
    r"|secret|credentials?|authorization|auth|jwt"
)
_OTHER_TOKENS = re.compile(
    r"pag[ei]|next|cursor|continu|sync|confirm|idempot|symbol|ticker|coin|contract|^(?:from|to|max)token",
    re.IGNORECASE,
)
_RETRIES = re.compile(r"(?:max|num|n)?(?:retries|retry(?:count|attempts|delay)?)")
_AFTER_THE_OBJECT = EMPTY_NOUNS | vocabulary("profile by to from in get create update delete")


def identity_argument(tool: Subject) -> Iterator[str]:
    for parameter in tool.parameters:
        name = f"`{parameter.path}`"
        fix = "Take it from the host" + ("." if parameter.is_nested else ": name it under `caller`.")
        if _is_credential(parameter):
            yield f"{name} puts a credential in the model's context. {fix}"
        elif _RETRIES.fullmatch(parameter.key):
            yield f"{name} leaves retries to the model. Decide them inside the tool."
        elif "[]" not in parameter.path and _names_the_caller(parameter, tool):
            yield f"{name} lets the model say whom the call is for, and so act as anyone. {fix}"


def _is_credential(parameter: Parameter) -> bool:
    if parameter.key.endswith("token") and _OTHER_TOKENS.search(f"{parameter.key} {parameter.description}"):
        return False
    return "boolean" not in parameter.types and _CREDENTIAL.fullmatch(parameter.key) is not None


def _names_the_caller(parameter: Parameter, tool: Subject) -> bool:
    about = parameter.description
    # "Defaults to the current user" means that the model may name someone else, so it isn't the caller.
    if parameter.words[0] in _PEOPLE and _SAID_TO_BE_CALLER.search(about) and "default" not in about.lower():
        return True
    found = _CALLER.fullmatch(parameter.key)
    if found is None:
        return False
    noun = found["alone"] or found["with_id"]
    return bool(found["own"]) or not noun or not _acts_on(tool, noun)


def _acts_on(tool: Subject, noun: str) -> bool:
    """`get_user` looks a user up, whereas `get_user_orders` and `list_orders_for_user` act as one."""
    words = ["", *map(singular, tool.words), ""]
    return any(
        word == noun
        and before not in ("for", "by", "of", "as", "my", "current")
        and (not after or after in _AFTER_THE_OBJECT)
        for before, word, after in zip(words, words[1:], words[2:], strict=False)
    )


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
