"""What the tools' own servers want a model to know."""

from collections.abc import Iterable

from codemode_harness import prompts
from codemode_tasks.tool import Tool


def server_instructions(tools: Iterable[Tool]) -> list[str]:
    origins = (tool.origin for tool in tools if tool.origin and tool.origin.instructions)
    texts = (prompts.SERVER_INSTRUCTIONS.format(source=one.source, text=one.instructions) for one in origins)
    return list(dict.fromkeys(texts))
