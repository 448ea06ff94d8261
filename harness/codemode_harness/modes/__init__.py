"""The ways in which a model reaches the tools."""

from collections.abc import Callable
from dataclasses import dataclass

from codemode_harness.episode.mode import Mode, ModeInputs
from codemode_harness.errors import UsageError
from codemode_harness.modes import smolagents
from codemode_harness.modes.code import CodeMode
from codemode_harness.modes.code_search import CodeSearchMode
from codemode_harness.modes.hybrid import HybridMode
from codemode_harness.modes.interpreter import InterpreterMode
from codemode_harness.modes.none import NoToolsMode
from codemode_harness.modes.search import SearchMode
from codemode_harness.modes.tools import ToolsMode
from codemode_tasks.errors import suggestion


@dataclass(frozen=True)
class ModeKind:
    build: Callable[[ModeInputs], Mode]
    runs_code: bool = False
    has_tools: bool = True
    """Without, its gate allows nothing."""
    caveat: str | None = None
    """What every report with this mode must say."""


MODES = {
    "tools": ModeKind(ToolsMode),
    "code": ModeKind(CodeMode, runs_code=True),
    "search": ModeKind(SearchMode),
    "code-search": ModeKind(CodeSearchMode, runs_code=True),
    "hybrid": ModeKind(HybridMode, runs_code=True),
    "interpreter": ModeKind(
        InterpreterMode,
        runs_code=True,
        has_tools=False,
        caveat="In `interpreter` the allowlist is gone: code reads the tables themselves, past the gate.",
    ),
    "none": ModeKind(NoToolsMode, has_tools=False),
    "smolagents-code": ModeKind(
        smolagents.code_agent, runs_code=True, caveat=smolagents.CAVEAT.format(name="smolagents-code")
    ),
    "smolagents-tools": ModeKind(
        smolagents.tool_calling_agent, caveat=smolagents.CAVEAT.format(name="smolagents-tools")
    ),
}


def check_mode(name: str) -> None:
    if name not in MODES:
        raise UsageError(f"Unknown mode {name!r}. {suggestion(name, MODES)}")
