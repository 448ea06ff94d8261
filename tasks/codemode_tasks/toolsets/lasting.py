"""Fit a toolset for sessions that last as long as a client likes, and that no hook resets."""

from codemode_tasks.tool import Toolset
from codemode_tasks.toolsets.combined import CombinedToolset
from codemode_tasks.toolsets.isolated import IsolatedToolset
from codemode_tasks.toolsets.restarting import RestartingToolset


def make_lasting(toolset: Toolset) -> None:
    if isinstance(toolset, IsolatedToolset):
        toolset.make_lasting(make_lasting)
    elif isinstance(toolset, RestartingToolset):
        toolset.is_lasting = True
    elif isinstance(toolset, CombinedToolset):
        for member in toolset.members:
            make_lasting(member)
