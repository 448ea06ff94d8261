"""How long a recorded definition would be in the prompt of `code`."""

import json
from functools import lru_cache
from typing import Any

from jsonschema import SchemaError

from codemode_harness.schema import rename, stubs
from codemode_harness.traces.conversation import Definition
from codemode_tasks.errors import SuiteError
from codemode_tasks.json_schema import validator_of
from codemode_tasks.tool import Tool

_REMEMBERED = 4096


@lru_cache(_REMEMBERED)
def stub_characters(definition: Definition) -> int:
    """A trace doesn't say what a tool returns, so a real stub may be longer."""
    tool = Tool(**json.loads(definition.text))
    try:
        validator_of(tool.parameters)
        return len(stubs([shown.tool for shown in rename([tool])]))
    except (SchemaError, SuiteError, RecursionError):
        return len(definition.text)


@lru_cache(_REMEMBERED)
def wording_characters(definition: Definition) -> int:
    """What any form of the tool must say: its name and description, and those of its parameters."""
    tool = json.loads(definition.text)
    properties: Any = tool["parameters"].get("properties")
    words = [tool["name"], tool["description"]]
    for name, schema in properties.items() if isinstance(properties, dict) else ():
        described = schema.get("description") if isinstance(schema, dict) else None
        words += [name, described if isinstance(described, str) else ""]
    return sum(map(len, words))
