"""Rules on a tool's arguments: those that are too many or too free, and those that are missing.

Each rule follows the word lists that it uses.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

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
from codemode_harness.runtime.schema.schemas import alternatives, branches, subschemas, types_of
from codemode_tasks.names import words_of
from codemode_tasks.tool import Schema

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


def identity_argument(tool: LintedTool) -> Iterator[str]:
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


def _names_the_caller(parameter: Parameter, tool: LintedTool) -> bool:
    about = parameter.description
    # "Defaults to the current user" means that the model may name someone else, so it isn't the caller.
    if parameter.words[0] in _PEOPLE and _SAID_TO_BE_CALLER.search(about) and "default" not in about.lower():
        return True
    found = _CALLER.fullmatch(parameter.key)
    if found is None:
        return False
    noun = found["alone"] or found["with_id"]
    return bool(found["own"]) or not noun or not _acts_on(tool, noun)


def _acts_on(tool: LintedTool, noun: str) -> bool:
    """Whether the tool looks the noun up, as `get_user` does. `get_user_orders` acts as a user instead."""
    words = ["", *map(singular, tool.words), ""]
    return any(
        word == noun
        and before not in ("for", "by", "of", "as", "my", "current")
        and (not after or after in _AFTER_THE_OBJECT)
        for before, word, after in zip(words, words[1:], words[2:], strict=False)
    )


_STRUCTURE = {"$ref": "inline it", "oneOf": "use anyOf", "allOf": "merge it", "const": "use an enum of one"}
_CONSTRAINTS = {
    *("default", "format", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("multipleOf", "minLength", "maxLength", "minItems", "maxItems", "uniqueItems", "examples"),
}
_FORMAT_IN_WORDS = re.compile(r"YYYY|ISO[ -]?8601|RFC ?3339|\bURL\b|\be\.g\.", re.IGNORECASE)


def dropped_keyword(tool: LintedTool) -> Iterator[str]:
    used = {keyword for node in subschemas(tool.tool.parameters) for keyword in node}
    lost = [f"{keyword} ({fix})" for keyword, fix in _STRUCTURE.items() if keyword in used]
    if lost:
        yield f"ollama drops {', '.join(lost)}. The harness rewrites these; your own client must too."
    # ollama passes an array's `items` on whole.
    for parameter in (one for one in tool.parameters if "[]" not in one.path):
        sentences = re.split(r"(?<=\.)\s", tool.tool.description)
        name = parameter.path.rpartition(".")[2]
        said = " ".join([parameter.description, *(one for one in sentences if name in names_in(one))])
        unsaid = dict.fromkeys(
            keyword
            for node in alternatives(parameter.schema)
            for keyword, value in node.items()
            if keyword in _CONSTRAINTS and not _is_said(keyword, value, said)
        )
        if unsaid:
            yield (
                f"ollama drops {', '.join(unsaid)} from `{parameter.path}`. Say the same in its description: "
                "the harness does that for you, and your own client may not."
            )


def _is_said(keyword: str, value: Any, said: str) -> bool:
    if value is None or value is False or value in ("", [], {}):
        return True  # A model assumes an empty or false value anyway, so dropping it loses nothing.
    if keyword in ("format", "pattern") and _FORMAT_IN_WORDS.search(said):
        return True
    if keyword == "examples" and isinstance(value, list):
        return any(_is_said("example", one, said) for one in value)
    text = value if isinstance(value, str) else json.dumps(value).removesuffix(".0")
    return re.search(rf"(?<![\w.]){re.escape(text)}(?!\w|\.\d)", said, re.IGNORECASE) is not None


_BAGS = vocabulary("params parameters args arguments kwargs options opts payload filters config extra")
_IN_JSON = re.compile(
    r"\bJSON[ -](?:object|string|encoded|dict|blob)|\b(?:as|stringified) JSON\b", re.IGNORECASE
)


def free_form(tool: LintedTool) -> Iterator[str]:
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


_SWITCHES = vocabulary("action operation subcommand verb islem işlem aktion accion acción")
_MAYBE_SWITCHES = _SWITCHES | vocabulary("op command cmd method mode task function type kind")
_ARITHMETIC = vocabulary("add subtract multiply divide sum")


def action_switch(tool: LintedTool) -> Iterator[str]:
    for parameter in tool.parameters:
        if "[]" not in parameter.path and _switches(parameter, tool):
            yield f"`{parameter.path}` chooses what the tool does. Make one tool for each job, named for it."


def _switches(parameter: Parameter, tool: LintedTool) -> bool:
    # In a tool that reads, such as one that lists audit events, an action is a filter.
    if tool.named_as_reading or not _MAYBE_SWITCHES.intersection(parameter.words[-1:]):
        return False
    values = [words_of(value) for value in parameter.values if isinstance(value, str)]
    if parameter.key in _SWITCHES:
        is_arithmetic = sum(not words or words[0] in _ARITHMETIC for words in values) > 1
        return not is_arithmetic and len(values) != 1 and parameter.types <= {"string"}
    return len({first_action(words[:1]) for words in values} - {None}) > 1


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


def free_string(tool: LintedTool, others: Sequence[LintedTool]) -> Iterator[str]:
    for parameter in tool.parameters:
        is_free = "string" in parameter.types and not parameter.values and not parameter.has("format")
        if is_free and (reason := _why_fixed(parameter, tool, others)):
            yield f"`{parameter.path}` is a free string, yet {reason}. Make it an enum or a Literal."


def _why_fixed(parameter: Parameter, tool: LintedTool, others: Sequence[LintedTool]) -> str | None:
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


def _said_of(parameter: Parameter, tool: LintedTool) -> list[str]:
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


_SIZE = re.compile(
    r"(?:result|row|page|query)?limit|perpage|pagesize|size|count|first|last|take|head|tail|max|(?:top|last)?[kn]"
    r"|top|(?:max|maximum|num|n|numberof)(?:results|items|rows|records|count|hits|entries|matches|lines)"
)
_PAGE = re.compile(
    r"page(?:number|num|index|token)?|(?:next|start)?(?:cursor|pagetoken)|(?:next|continuation)token"
)
_STATED_BOUND = re.compile(
    r"\b(?:at most|up to|no more than|maximum of|limited to|top|first|last|latest) (?:\d+|three|five|ten)\b"
    r"(?! (?:minute|hour|day|week|month|year))",
    re.IGNORECASE,
)
_ROWS = vocabulary("items results rows records data hits entries matches")


def unbounded_list(tool: LintedTool) -> Iterator[str]:
    if not _returns_rows(tool) or _STATED_BOUND.search(tool.tool.description):
        return
    sizes = [one for one in tool.parameters if _sets_size(one, tool)]
    if any(map(_turns_pages, tool.parameters)) or not all(map(_is_off_by_default, sizes)):
        return
    if sizes:
        yield f"`{sizes[0].path}` defaults to null, so a call may return every row. Give it a number."
    else:
        yield (
            "It returns a list of any length. Add a `limit` with a default, and say how to get the rest; "
            "if the list is always short, state its bound."
        )


def _sets_size(parameter: Parameter, tool: LintedTool | None = None) -> bool:
    if not parameter.types & {"integer", "number"} and parameter.key != "limit":
        return False
    first, last = parameter.words[0], singular(parameter.words[-1])
    # `max_orders` bounds `list_orders`, and `max_price` doesn't.
    counts_its_rows = tool is not None and first in ("max", "num") and last in map(singular, tool.words)
    return counts_its_rows or _SIZE.fullmatch(parameter.key) is not None


def _turns_pages(parameter: Parameter) -> bool:
    return _PAGE.fullmatch(parameter.key) is not None


def _is_off_by_default(size: Parameter) -> bool:
    return size.schema.get("default", 0) is None and not re.search(r"\d", size.description)


def _returns_rows(tool: LintedTool) -> bool:
    if tool.act not in (None, READ, SEARCH):
        return False
    is_batch = any(one.required and not one.is_nested and "array" in one.types for one in tool.parameters)
    if is_batch and tool.act != SEARCH:
        return False  # A batch lookup returns no more items than it was given.
    is_plural = bool(tool.words) and singular(tool.words[-1]) != tool.words[-1]
    says_all = re.search(r"(?i)\b(?:all|every|list of)\b", f"{' '.join(tool.words)} {tool.tool.description}")
    is_search = tool.act == SEARCH and (is_plural or "find" not in tool.words)
    named_as_list = is_search or (is_plural and tool.words[-1] not in EMPTY_NOUNS and says_all is not None)
    shapes = list(alternatives(tool.result))
    if not any(map(_is_declared, shapes)):
        return named_as_list
    fields = [
        field
        for shape in shapes
        for name, field in shape.get("properties", {}).items()
        # A result with its own id is one record. A list inside it, such as an order's lines, needs no paging.
        if named_as_list or (name in _ROWS and "id" not in shape["properties"])
    ]
    return any(map(_is_open_list, (tool.result, *fields)))


def _is_declared(shape: Schema) -> bool:
    """Whether the schema shows if rows come back. A bare text or an untyped array could hold anything."""
    return bool(
        shape.keys() & {"items", "properties"} or {"integer", "number", "boolean"} & {*types_of(shape)}
    )


def _is_open_list(schema: Schema) -> bool:
    for shape in alternatives(schema):
        if "array" in types_of(shape) and "maxItems" not in shape:
            items = shape.get("items")
            # A set of an enum's values is short, and a vector is one value.
            if not (isinstance(items, dict) and ("enum" in items or items.get("type") == "number")):
                return True
    return False


_MOST_OPTIONAL = 5


def many_optional(tool: LintedTool) -> Iterator[str]:
    # Nested keys count too, so that moving the options into an object doesn't hide them.
    optional = [
        one
        for one in tool.parameters
        if not (one.required or one.has("properties") or _is_paging(one) or _is_dry_run(one))
    ]
    if len(optional) > _MOST_OPTIONAL:
        yield (
            f"{len(optional)} parameters are optional, and a model may fill any of them unasked. Keep up to "
            f"{_MOST_OPTIONAL}: drop the rare ones, or split the tool by the questions that it answers."
        )


def _is_paging(parameter: Parameter) -> bool:
    return _sets_size(parameter) or _turns_pages(parameter) or parameter.key in ("offset", "skip")


def _is_dry_run(parameter: Parameter) -> bool:
    return _DRY_RUN.fullmatch(parameter.key) is not None


_DRY_RUN = re.compile(r"(?:is)?dryrun|preview(?:only)?|simulate|(?:validate|check)only|whatif|noop")
_REHEARSALS = vocabulary("preview simulate validate dry")
# These words are nouns as often as verbs, so they mark a write only at the start of a name.
_ALSO_NOUNS = vocabulary("post issue refund pay charge transfer book place")
_ONLY_FACTS = EMPTY_NOUNS | vocabulary("status history policy count rate price summary number numbers")


def no_dry_run(tool: LintedTool, others: Sequence[LintedTool]) -> Iterator[str]:
    if not _writes(tool) or any(map(_is_dry_run, tool.parameters)):
        return
    if any(_rehearses(other, tool) for other in others):
        return
    fix = "Add a `dry_run` flag that checks the call and changes nothing"
    if not tool.tool.writes:
        yield f"Its name says that it writes, and it has no dry run. {fix}, and name it under `writes.tools`."
    elif tool.is_hinted:
        yield f"It may write, and has no dry run. {fix}; if it only reads, set `readOnlyHint`."
    else:
        yield f"It writes, and has no dry run. {fix}."


def _writes(tool: LintedTool) -> bool:
    if tool.is_hinted:
        # Many servers mark no tool as read-only, and a search needs no dry run.
        return tool.tool.writes and not tool.named_as_reading
    if tool.tool.writes or len(tool.words) < 2 or tool.words[-1] in _ONLY_FACTS:
        return tool.tool.writes
    if _REHEARSALS.intersection(tool.words):
        return False
    return tool.words[0] in _ALSO_NOUNS if tool.act is None else not tool.named_as_reading


def _rehearses(other: LintedTool, tool: LintedTool) -> bool:
    """Whether `other` is a dry run of `tool`, as `preview_refund` is of `issue_refund`."""
    if not _REHEARSALS.intersection(other.words[:1] + other.words[-1:]):
        return False
    rest = {*other.words} - _REHEARSALS - {"run"}
    return rest == {*tool.words} or (rest == {*tool.words[1:]} and action_of(tool.words[0]) != "delete")
