"""Translates calls from a tool list, which keeps names that Python can't take, such as `get-user` or `from`.

The gate, plans and logs have one name for a tool in every arm, which is Python's.
"""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from codemode_harness import prompts
from codemode_harness.records import Message, ToolCall
from codemode_harness.runtime.gate.calls import Malformed, Result, as_given
from codemode_harness.runtime.gate.gate import Arguments, Gate
from codemode_harness.runtime.schema.alternatives import parameters_of
from codemode_harness.runtime.schema.definitions import ToolForPython
from codemode_tasks.errors import choices
from codemode_tasks.tool import Tool

# An error quotes values as JSON, and those are no names.
_A_VALUE_OR_A_WORD = re.compile(r'"(?:[^"\\]|\\.)*"|[\w-]+')


class Listing:
    """The names of a tool list that differ from Python's."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        self.renamed = {tool.name: tool for tool in tools if isinstance(tool, ToolForPython)}
        self.listed_names = {name: tool.listed.name for name, tool in self.renamed.items()}
        self.python_names = {listed: name for name, listed in self.listed_names.items()}

    def before(self, gate: Gate) -> Gate:
        """The gate for a model that is shown this list."""
        return _ListedGate(gate, self) if self.renamed else gate

    def name(self, python_name: str) -> str:
        return self.listed_names.get(python_name, python_name)

    def for_python(self, query: str) -> str:
        return re.sub(r"[\w-]+", lambda word: self.python_names.get(word[0], word[0]), query)

    def reply(self, reply: Message) -> Message:
        """A reply made from a plan, as a model that is shown this list would write it."""
        return reply.model_copy(update={"calls": tuple(map(self._call, reply.calls))})

    def _call(self, call: ToolCall) -> ToolCall:
        if not (tool := self.renamed.get(call.name)):
            return call
        text = json.dumps(_with_keys(json.loads(call.arguments), tool.listed_parameters), ensure_ascii=False)
        return ToolCall(id=call.id, name=tool.listed.name, arguments=text)


class _ListedGate(Gate):
    """The same gate, which takes calls and words its answers in the list's names."""

    __slots__ = ("_listing",)

    def __init__(self, gate: Gate, listing: Listing) -> None:
        self.__dict__ = gate.__dict__  # Calls, counts and notes are the gate's own, and no copy.
        self._listing = listing

    async def call(self, name: str, sent: Arguments) -> Result:
        python_name = self._listing.python_names.get(name, name)
        names = self._listing.listed_names
        if tool := self._listing.renamed.get(python_name):
            sent = self._for_python(tool, name, sent)
            names = {**names, **tool.listed_parameters}
        result = await super().call(python_name, sent)
        if isinstance(sent, Malformed) and result.error == sent.problem:
            return result
        if result.decision not in ("ok", "tool_error"):
            error, note = (text and _with_names(text, names) for text in (result.error, result.note))
            return replace(result, error=error, note=note)
        # A tool's own words stay. Ours come before them in a note, and after them in an error.
        if tool and result.note:
            return replace(result, note=result.note.replace(python_name, name, 1))
        if tool and result.error and result.may_have_run:
            return replace(result, error=name.join(result.error.rsplit(python_name, 1)))
        return result

    def _for_python(self, tool: ToolForPython, name: str, sent: Arguments) -> Arguments:
        """The arguments under Python's names. A call that uses those is refused, as by the user's client."""
        given = as_given(sent)
        if name != tool.listed.name:
            valid = choices(name, map(self._listing.name, self.rules.catalog.allowed))
            return Malformed(given, prompts.NO_SUCH_TOOL.format(name=name, choices=valid))
        if not isinstance(given, Mapping):
            return sent
        if key := next((key for key in given if key in tool.listed_parameters), None):
            valid = choices(key, parameters_of(tool.listed.parameters))
            return Malformed(given, prompts.UNKNOWN_ARGUMENT.format(tool=name, name=key, choices=valid))
        arguments = _with_keys(given, {listed: own for own, listed in tool.listed_parameters.items()})
        return replace(sent, given=arguments) if isinstance(sent, Malformed) else arguments


def _with_keys(arguments: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    return {names.get(key, key): value for key, value in arguments.items()}


def _with_names(text: str, names: Mapping[str, str]) -> str:
    return _A_VALUE_OR_A_WORD.sub(lambda found: names.get(found[0], found[0]), text)
