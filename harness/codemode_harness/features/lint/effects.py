"""Rules against results of unbounded size, and against writes that have no dry run."""

import re
from collections.abc import Iterator, Sequence

from codemode_harness.features.lint.subject import (
    EMPTY_NOUNS,
    READ,
    SEARCH,
    Parameter,
    Subject,
    act_of,
    singular,
    vocabulary,
)
from codemode_harness.runtime.schema.schemas import alternatives, types_of
from codemode_tasks.tool import Schema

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

_DRY_RUN = re.compile(r"(?:is)?dryrun|preview(?:only)?|simulate|(?:validate|check)only|whatif|noop")
_REHEARSALS = vocabulary("preview simulate validate dry")
# These words are nouns as often as verbs, so they mark a write only at the start of a name.
_ALSO_NOUNS = vocabulary("post issue refund pay charge transfer book place")
_ONLY_FACTS = EMPTY_NOUNS | vocabulary("status history policy count rate price summary number numbers")


def is_paging(parameter: Parameter) -> bool:
    return _sets_size(parameter) or _turns_pages(parameter) or parameter.key in ("offset", "skip")


def is_dry_run(parameter: Parameter) -> bool:
    return _DRY_RUN.fullmatch(parameter.key) is not None


def unbounded_list(tool: Subject) -> Iterator[str]:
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


def _sets_size(parameter: Parameter, tool: Subject | None = None) -> bool:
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


def _returns_rows(tool: Subject) -> bool:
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


def no_dry_run(tool: Subject, others: Sequence[Subject]) -> Iterator[str]:
    if not _writes(tool) or any(map(is_dry_run, tool.parameters)):
        return
    if any(_rehearses(other, tool) for other in others):
        return
    fix = "Add a `dry_run` flag that checks the call and changes nothing"
    if not tool.tool.writes:
        yield f"Its name says that it writes, and it has no dry run. {fix}, and name it under `writes.tools`."
    elif tool.annotated:
        yield f"It may write, and has no dry run. {fix}; if it only reads, set `readOnlyHint`."
    else:
        yield f"It writes, and has no dry run. {fix}."


def _writes(tool: Subject) -> bool:
    if tool.annotated:
        # Many servers mark no tool as read-only, and a search needs no dry run.
        return tool.tool.writes and not tool.named_as_reading
    if tool.tool.writes or len(tool.words) < 2 or tool.words[-1] in _ONLY_FACTS:
        return tool.tool.writes
    if _REHEARSALS.intersection(tool.words):
        return False
    return tool.words[0] in _ALSO_NOUNS if tool.act is None else not tool.named_as_reading


def _rehearses(other: Subject, tool: Subject) -> bool:
    """Whether `other` is a dry run of `tool`, as `preview_refund` is of `issue_refund`."""
    if not _REHEARSALS.intersection(other.words[:1] + other.words[-1:]):
        return False
    rest = {*other.words} - _REHEARSALS - {"run"}
    return rest == {*tool.words} or (rest == {*tool.words[1:]} and act_of(tool.words[0]) != "delete")
