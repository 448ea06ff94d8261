"""The least that each request could have been with code, and with search. Every doubt favours the saving.

Each function takes `spent`, which gives a request's size in tokens or in characters.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from jsonschema import SchemaError

from codemode_harness.features.estimate.steps import Step, questions
from codemode_harness.features.traces.conversation import Definition, Tokens
from codemode_harness.prompts import PHRASINGS
from codemode_harness.runtime.calling.code_api import BARE_RUN_PYTHON
from codemode_harness.runtime.schema import rename, stubs
from codemode_tasks.errors import SuiteError
from codemode_tasks.tool import Tool
from codemode_tasks.tools.json_schema import validator_of

_REMEMBERED = 4096
_TOOL_LISTS = 32

_DENSITY = 2
"""How many others a character that could be saved counts as, since JSON takes more tokens than prose."""
_MOST_CHARACTERS_A_TOKEN = 6
_NOTHING = Tokens(0, 0)

_WORDING = PHRASINGS[0]
_RULES_OF_CODE = f"{_WORDING.code_in_tool} {_WORDING.rules_of_code((), awaits=False)}"
_OVERHEAD = (
    len(_WORDING.instructions(_RULES_OF_CODE, _WORDING.functions))
    - len(_WORDING.for_tool_list())
    + BARE_RUN_PYTHON.characters
)

Spent = Callable[[Step], Tokens]
_Least = Iterator[tuple[Step, Tokens]]


def with_code(steps: Sequence[Step], spent: Spent) -> _Least:
    """Each request's least size if a question takes one request for a free program and one for the answer.

    Both still hold the dialogue, and the words of the tools' definitions. The answer is written whole.
    """
    for *before, last in questions(steps):
        actual = spent(last)
        if not (before or last.request.tools or last.sizes["results"] or last.reply.calls):
            yield last, actual  # There is nothing for code to replace.
            continue
        needed = _needed_by_code(last, actual)
        # Thinking about results may have been the work that a program does.
        answer = actual.output - actual.reasoning if before else actual.output
        if before and before[0].opens:
            # The first request holds no result of this question, so it measures the dialogue best.
            opening = spent(before[0])
            needed = min(_needed_by_code(before[0], opening), actual.input)
            yield before.pop(0), Tokens(needed, 0, min(needed, opening.cached))
        cached = actual.cached
        for step in before:
            cached = max(cached, spent(step).cached)
            yield step, _NOTHING
        yield last, Tokens(needed, answer, min(needed, cached))


def _needed_by_code(step: Step, spent: Tokens) -> int:
    kept = step.dialogue + _wording_characters(step.request.tools)
    dropped = step.characters.input - kept
    share = spent.input * kept // max(1, kept + _DENSITY * dropped)
    # Results, and definitions that weren't recorded, may be any part of the count.
    is_measured = step.request.tools and not step.sizes["results"]
    if is_measured:
        return share
    return min(share, kept // _MOST_CHARACTERS_A_TOKEN if spent is step.request.tokens else kept)


def with_search(steps: Sequence[Step], spent: Spent) -> _Least:
    """Each request's least size if searching is free, and a definition is sent only from its first call."""
    called: set[str] = set()
    rate = 0.0
    for step in steps:
        actual = spent(step)
        # The shortest request says most about what a character of a definition costs.
        if not rate and (definitions := step.sizes["definitions"]):
            rate = _DENSITY * actual.input / (step.characters.input + (_DENSITY - 1) * definitions)
        for call in step.reply.calls:
            called.add(call.name)
        unused = sum([len(tool.text) for tool in step.request.tools if tool.name not in called])
        read = max(0, actual.input - round(rate * unused))
        # Definitions open the prompt, so they are the first tokens to be cached.
        cached = max(0, actual.cached - (actual.input - read))
        written = min(actual.cache_write, read - cached)
        yield step, Tokens(read, actual.output, cached, written, 0, min(written, actual.hour_write))


def added_by_code(steps: Sequence[Step]) -> int:
    """The characters that code would add, which needs no usage. Below 0, it would send and write less."""
    needed, earlier_work = 0, sum(map(_calls_before, steps[:1]))
    for asked in questions(steps):
        last = asked[-1]
        prompt = _OVERHEAD + _stubs_characters(last.request.tools) + last.dialogue + earlier_work
        needed += prompt + last.reply.characters
        if len(asked) > 1:
            # The program names each tool once, and prints no more than the answer holds.
            calls = {call.name: call.arguments for one in asked for call in one.reply.calls}
            program = sum(len(name) + len(arguments) for name, arguments in calls.items())
            printed = min(last.reply.characters, last.sizes["results"] - asked[0].sizes["results"])
            needed += prompt + 2 * program + printed
            earlier_work += program + printed
    return needed - sum(step.characters.input + step.characters.output for step in steps)


def _calls_before(first: Step) -> int:
    """The characters of the calls, as in worked examples, that the first request holds already."""
    return sum(first.sizes[cause] for cause in ("instructions", "question", "replayed")) - first.dialogue


@lru_cache(_TOOL_LISTS)
def _stubs_characters(tools: tuple[Definition, ...]) -> int:
    return sum(map(_stub_characters, tools))


@lru_cache(_REMEMBERED)
def _stub_characters(definition: Definition) -> int:
    """The length of a tool's stub. A trace doesn't say what it returns, so a real stub may be longer."""
    tool = Tool(**json.loads(definition.text))
    try:
        validator_of(tool.parameters)
        return len(stubs([shown.tool for shown in rename([tool])]))
    except (SchemaError, SuiteError, RecursionError):
        return len(definition.text)


@lru_cache(_TOOL_LISTS)
def _wording_characters(tools: tuple[Definition, ...]) -> int:
    """What any form of the tools must say: their names and descriptions, and those of their parameters."""
    words = []
    for tool in (json.loads(definition.text) for definition in tools):
        properties: Any = tool["parameters"].get("properties")
        words += [tool["name"], tool["description"]]
        for name, schema in properties.items() if isinstance(properties, dict) else ():
            described = schema.get("description") if isinstance(schema, dict) else None
            words += [name, described if isinstance(described, str) else ""]
    return sum(map(len, words))
