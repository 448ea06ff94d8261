"""What code is told when it gets a tool's name wrong, and what it keeps of its tools and variables."""

import asyncio

import pytest

from codemode_harness.runtime.calling.code_api import CodeApi
from codemode_harness.runtime.gate.catalog import build_catalog
from codemode_harness.runtime.gate.gate import Gate, Rules
from codemode_harness.runtime.gate.limits import EpisodeLimits
from codemode_sandbox import create_sandbox
from codemode_tasks.tool import Tool

NAMES = ["calendar.search", "crm.find", "list-events", "filter", "import", "get_order"]
PARAMETERS = {"type": "object", "properties": {"text": {"type": "string"}}}
CATALOG = build_catalog([Tool(name=n, description=f"Use {n}(...).", parameters=PARAMETERS) for n in NAMES])

both = pytest.mark.parametrize("sandbox", ["restricted", "monty"])


class Echo:
    async def call(self, name, arguments):
        return f"from {name}"


def told(sandbox, *blocks, awaits=False):
    async def run():
        gate = Gate(Rules(catalog=CATALOG, limits=EpisodeLimits(calls=200)), Echo())
        async with create_sandbox(sandbox) as box, CodeApi(CATALOG.tools, box, awaits).open(gate, []) as code:
            return [(await code.run([block], None)).content for block in blocks]

    return asyncio.run(run())


@both
def test_a_call_by_the_name_that_a_docstring_shows_is_given_the_name_to_use(sandbox):
    meant = {
        "calendar.search(text='a')": "calendar_search",
        "import calendar\nfound = calendar.search(text='a')": "calendar_search",
        "from calendar import search\nsearch(text='a')": "calendar_search",
        "import crm\ncrm.find()": "crm_find",
        "print(list-events(text='a'))": "list_events",
        "filter(text='a')": "filter_",
        "import(text='a')": "import_",
        "tools.get_order()": "get_order",
    }
    for said, name in zip(told(sandbox, *meant), meant.values(), strict=True):
        assert f"write `{name}(...)` instead" in said


@both
def test_another_failure_gets_no_hint_about_names(sandbox):
    blocks = ["list(filter(None, [1]))[5]", "list(filter(None, [{}['filter']]))", "calendar_search(1, 2)"]
    assert [said for said in told(sandbox, *blocks) if "Error" not in said or "instead" in said] == []


@both
@pytest.mark.parametrize("own", ["def get_order():\n    return 'mine'", "get_order = lambda: 'mine'"])
def test_code_that_defines_a_function_under_a_tool_s_name_is_told_how_to_get_it_back(sandbox, own):
    first, again, back = told(sandbox, f"{own}\nget_order()", own, "get_order = _tool_get_order\nget_order()")
    assert first.startswith("Output:\n'mine'\nNote: the code defines its own `get_order`")
    assert first.endswith("write `get_order = _tool_get_order`.") and again in first
    assert back == "Output:\n'from get_order'"


@both
def test_a_variable_under_a_tool_s_name_is_mentioned_only_once_it_is_called(sandbox):
    method = "class Shop:\n    def get_order(self):\n        return 1\nShop().get_order()"
    *quiet, failed = told(sandbox, method, "get_order = get_order()\nget_order", "get_order()")
    assert quiet == ["Output:\n1", "Output:\n'from get_order'"]
    assert "not callable" in failed and "write `get_order = _tool_get_order`" in failed


@both
@pytest.mark.parametrize("awaits", [False, True])
def test_a_tool_s_doc_is_its_description(sandbox, awaits):
    assert told(sandbox, "print(get_order.__doc__)", awaits=awaits) == ["Output:\nUse get_order(...)."]


@pytest.mark.parametrize(
    "sandbox", ["restricted", "monty", pytest.param("smolagents", marks=pytest.mark.slow)]
)
def test_the_201st_call_ends_the_block_and_the_variables_are_kept(sandbox):
    loop = "rows = []\nwhile True:\n    try:\n        rows.append(get_order())\n    except:\n        pass"
    stopped, after = told(sandbox, loop, "len(rows)")
    assert "200 tool calls" in stopped and "lost" not in stopped
    assert after == "Output:\n200"
