"""The ways in which a model reaches the tools."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from codemode_harness.episode.mode import CodePlace, Mode, ModeInputs
from codemode_harness.errors import UsageError
from codemode_harness.modes import smolagents
from codemode_harness.modes.agent.program import Program
from codemode_harness.modes.code import CodeMode
from codemode_harness.modes.hybrid import HybridMode
from codemode_harness.modes.interpreter import InterpreterMode
from codemode_harness.modes.search import CodeSearchMode, SearchMode
from codemode_harness.modes.tools import NoToolsMode, ToolsMode
from codemode_harness.records import CodeElsewhere, ModeTraits
from codemode_sandbox import Sandbox
from codemode_tasks.errors import suggestion


@dataclass(frozen=True)
class ModeKind:
    build: Callable[[ModeInputs], Mode]
    traits: ModeTraits
    code_runs_in: Literal["sandbox"] | CodeElsewhere
    caveat: str | None = None
    """What every report with this mode must say."""

    def place(self, sandbox: Sandbox) -> CodePlace:
        """Where its code runs, given the sandbox that its arm may use."""
        return sandbox if self.code_runs_in == "sandbox" else self.code_runs_in


def _smolagents_kind(name: str, *, writes_code: bool) -> ModeKind:
    build, caveat = partial(smolagents.build, writes_code=writes_code), smolagents.CAVEAT.format(name=name)
    traits = ModeTraits(runs_code=writes_code, has_own_loop=True)
    return ModeKind(build, traits, "sandbox" if writes_code else "nowhere", caveat)


MODES = {
    "tools": ModeKind(ToolsMode, ModeTraits(), "nowhere"),
    "code": ModeKind(CodeMode, ModeTraits(runs_code=True), "sandbox"),
    "search": ModeKind(SearchMode, ModeTraits(discovers_tools=True), "nowhere"),
    "code-search": ModeKind(CodeSearchMode, ModeTraits(runs_code=True, discovers_tools=True), "sandbox"),
    "hybrid": ModeKind(HybridMode, ModeTraits(runs_code=True, writes_natively=True), "sandbox"),
    "interpreter": ModeKind(
        InterpreterMode,
        ModeTraits(runs_code=True, has_tools=False),
        "sandbox",
        "In `interpreter` the allowlist is gone: code reads the tables themselves, past the gate.",
    ),
    "none": ModeKind(NoToolsMode, ModeTraits(has_tools=False), "nowhere"),
    "smolagents-code": _smolagents_kind("smolagents-code", writes_code=True),
    "smolagents-tools": _smolagents_kind("smolagents-tools", writes_code=False),
}


def split_arm(name: str) -> tuple[str, str | None]:
    """The mode and the toolset of a name such as `code:rows`."""
    mode, colon, toolset = name.partition(":")
    return mode.strip(), toolset.strip() if colon else None


def mode_kinds(names: Sequence[str], agents: Sequence[str] = ()) -> dict[str, ModeKind]:
    """The mode of each name, among ours and the two that each `NAME=COMMAND` adds."""
    known, modes = dict(MODES), {name: split_arm(name)[0] for name in names}
    for program in map(Program.parse, agents):
        own = {program.name: False, f"{program.name}-code": True}
        if taken := sorted(own.keys() & known.keys()):
            raise UsageError(f"There is a mode {taken[0]!r} already. Give --agent another name.")
        if own.keys().isdisjoint(modes.values()):
            raise UsageError(f"--modes leaves out --agent {program.name}. Add {' or '.join(own)} to it.")
        known |= {name: _agent_kind(program, writes_code=writes_code) for name, writes_code in own.items()}
    for name, mode in modes.items():
        if mode not in known:
            raise UsageError(f"Unknown mode {mode!r}. {suggestion(mode, known)}")
        if name != mode and not known[mode].traits.has_tools:
            raise UsageError(f"`{mode}` has no tools, so it takes no toolset. Write {mode} for {name}.")
    return {name: known[mode] for name, mode in modes.items()}


def _agent_kind(program: Program, *, writes_code: bool) -> ModeKind:
    def build(inputs: ModeInputs) -> Mode:
        from codemode_harness.modes.agent.mode import OutsideAgent  # Its servers are slow to import.

        return OutsideAgent(inputs, program, writes_code=writes_code)

    caveat = (
        f"`{program.name}` is an outside agent. It runs with your rights, and any sandbox of its own isn't "
        "audited. Its prompts are its own, with no worked examples, and its sampling is the run's."
    )
    traits = ModeTraits(runs_code=writes_code, has_own_loop=True, is_outside=True)
    return ModeKind(build, traits, "sandbox" if writes_code else "program", caveat)
