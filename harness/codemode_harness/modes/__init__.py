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
from codemode_harness.records import ModeTraits
from codemode_tasks.errors import suggestion


@dataclass(frozen=True)
class ModeKind:
    build: Callable[[ModeInputs], Mode]
    traits: ModeTraits
    caveat: str | None = None
    """What every report with this mode must say."""


MODES = {
    "tools": ModeKind(ToolsMode, ModeTraits()),
    "code": ModeKind(CodeMode, ModeTraits(runs_code=True)),
    "search": ModeKind(SearchMode, ModeTraits(discovers_tools=True)),
    "code-search": ModeKind(CodeSearchMode, ModeTraits(runs_code=True, discovers_tools=True)),
    "hybrid": ModeKind(HybridMode, ModeTraits(runs_code=True, writes_natively=True)),
    "interpreter": ModeKind(
        InterpreterMode,
        ModeTraits(runs_code=True, has_tools=False),
        "In `interpreter` the allowlist is gone: code reads the tables themselves, past the gate.",
    ),
    "none": ModeKind(NoToolsMode, ModeTraits(has_tools=False)),
    "smolagents-code": ModeKind(
        smolagents.code_agent,
        ModeTraits(runs_code=True, has_own_loop=True),
        smolagents.CAVEAT.format(name="smolagents-code"),
    ),
    "smolagents-tools": ModeKind(
        smolagents.tool_calling_agent,
        ModeTraits(has_own_loop=True),
        smolagents.CAVEAT.format(name="smolagents-tools"),
    ),
}


def check_mode(name: str) -> None:
    if name not in MODES:
        raise UsageError(f"Unknown mode {name!r}. {suggestion(name, MODES)}")
