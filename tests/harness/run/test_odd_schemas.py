import asyncio
from pathlib import Path

import pytest

from codemode_tasks.errors import ResultLost
from codemode_tasks.loading import load_suite

SERVER = Path(__file__).parents[2] / "tasks" / "tools" / "fixtures" / "odd_schemas_server.py"
PLAN = 'found = place(pair=["Øst", 7])\nfound["pair"][1]'


@pytest.fixture
def source(suite):
    tools = {"mcp": {"command": ["python", str(SERVER)]}}
    return suite(tools=tools, tasks=[{"question": "Which?", "answer": 7, "plan": PLAN}])


def test_odd_schemas_work_in_each_mode(run, source):
    done = run(source, modes="tools,code,search,code-search,hybrid")
    assert [arm.correct for arm in done.summary.modes.values()] == [1] * 5


def test_a_result_is_still_checked_against_its_schema(source):
    async def call():
        async with load_suite(source).toolset as tools, tools.session("0") as session:
            await session.call("place", {"pair": ["øst", 7]})

    with pytest.raises(ResultLost, match="doesn't fit its output schema"):
        asyncio.run(call())
