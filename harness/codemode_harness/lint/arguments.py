"""Rules against tools that do too much: action switches, free-form objects and many optional arguments."""

import re
from collections.abc import Iterator

from codemode_harness.lint.effects import is_dry_run, is_paging
from codemode_harness.lint.subject import Parameter, Subject
from codemode_harness.lint.words import first_act, vocabulary
from codemode_harness.schema.walk import branches, types_of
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
