"""smolagents' own two agents as modes. The library is slow to import, so that waits until one is built."""

from codemode_harness.modes.protocol import Kit, Mode

CAVEAT = (
    "`{name}` runs smolagents' own prompts and loop, so it is exempt from fairness rules 2 to 4 (a strong "
    "tool list, equal coaching, one ending). Its output tokens include any text past the library's stop "
    "sequences."
)


def code_agent(kit: Kit) -> Mode:
    from codemode_harness.modes.smolagents.code import CodeAgentMode

    return CodeAgentMode(kit)


def tool_calling_agent(kit: Kit) -> Mode:
    from codemode_harness.modes.smolagents.tools import ToolCallingAgentMode

    return ToolCallingAgentMode(kit)
