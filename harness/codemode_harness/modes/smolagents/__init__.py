"""smolagents' own two agents as modes. The library is slow to import, so that waits until one is built."""

import os
from unittest.mock import patch

from codemode_harness.episode.mode import Mode, ModeInputs

CAVEAT = (
    "`{name}` runs smolagents' own prompts and loop, with its own worked examples and its own way to end. "
    "Its output tokens include any text past the library's stop sequences."
)


def build(inputs: ModeInputs, *, writes_code: bool) -> Mode:
    # Importing the library loads the nearest .env file, which could change the key or the server of a run.
    with patch.dict(os.environ):
        from codemode_harness.modes.smolagents.agents import CodeAgentMode, ToolCallingAgentMode

    return CodeAgentMode(inputs) if writes_code else ToolCallingAgentMode(inputs)
