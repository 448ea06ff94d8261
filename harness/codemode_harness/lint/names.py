"""Names that tell a model nothing."""

import re
from collections.abc import Iterator

from codemode_harness.lint.subject import Parameter, Subject
from codemode_harness.lint.words import EMPTY_NOUNS, act_of, first_act, vocabulary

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


def opaque_name(tool: Subject) -> Iterator[str]:
    telling = [word for word in tool.words if _tells(word) and not act_of(word)]
    acts_on_a_query = tool.words[-1:] == ("query",) and first_act(tool.words[:-1]) is not None
    if not telling and not acts_on_a_query and tool.name not in _SAYS_ENOUGH_ALONE:
        yield "The name doesn't say when the tool applies. Use a verb and its object, such as `get_invoice`."
    if opaque := [f"`{one.path}`" for one in tool.parameters if _is_opaque(one, tool)]:
        yield f"Nothing in the name says what goes in {', '.join(opaque)}. Name each for what it holds."


def _tells(word: str) -> bool:
    if not word.isascii():
        return True
    is_readable = word in _ABBREVIATIONS or (len(word) > 1 and re.search("[aeiouy]", word) is not None)
    return is_readable and word not in _VAGUE


def _is_opaque(parameter: Parameter, tool: Subject) -> bool:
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
    return not is_explained and not any(map(_tells, parameter.words))
