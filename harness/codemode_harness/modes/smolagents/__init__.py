"""smolagents' own two agents as modes. The library is slow to import, so that waits until one is built."""

import os
from unittest.mock import patch

from codemode_harness.episode.mode import Mode, ModeInputs

CAVEAT = (
    "`{name}` runs smolagents' own prompts and loop, with its own worked examples and its own way to end. "
    "Its output tokens include any text past the library's stop sequences."
)


def _import_library() -> None:
    """Importing it loads the nearest .env file, which could change the key or the server of a run."""
    with patch.dict(os.environ):
        import smolagents  # noqa: F401


def code_agent(inputs: ModeInputs) -> Mode:
    _import_library()
    from codemode_harness.modes.smolagents.code import CodeAgentMode

    return CodeAgentMode(inputs)


def tool_calling_agent(inputs: ModeInputs) -> Mode:
    _import_library()
    from codemode_harness.modes.smolagents.tools import ToolCallingAgentMode

    return ToolCallingAgentMode(inputs)
