"""One inspect_ai eval, which scores and logs as we do. Its display and its live view of the log are off."""

import functools
import json
import tempfile

import inspect_ai
import shop
from inspect_ai.dataset import Sample
from inspect_ai.model import get_model
from inspect_ai.scorer import match
from inspect_ai.solver import generate, system_message, use_tools
from inspect_ai.tool import ToolDef

URL, EPISODES, AT_ONCE = shop.job()


def as_tool(function):
    @functools.wraps(function)
    async def execute(**arguments):
        return json.dumps(function(**arguments))

    return ToolDef(execute, name=function.__name__).as_tool()


task = inspect_ai.Task(
    dataset=[Sample(shop.question(case), target=str(shop.answer(case))) for case in range(EPISODES)],
    solver=[system_message(shop.INSTRUCTIONS), use_tools(list(map(as_tool, shop.TOOLS))), generate()],
    scorer=match(numeric=True),
)
with tempfile.TemporaryDirectory() as folder:
    (log,) = inspect_ai.eval(
        task,
        model=get_model("openai-api/loopback/scripted", base_url=URL, api_key="unused"),
        max_connections=AT_ONCE,
        max_samples=AT_ONCE,
        display="none",
        log_realtime=False,
        log_dir=folder,
    )
    shop.hand_in([sample.output.completion for sample in sorted(log.samples, key=lambda one: one.id)])
