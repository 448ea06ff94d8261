"""The ways in which a model reaches the tools."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass
from functools import partial
from typing import Literal

from codemode_harness.episode.mode import CodePlace, Mode, ModeInputs
from codemode_harness.errors import UsageError
from codemode_harness.modes import smolagents
from codemode_harness.modes.agent.program import Program, environment_without
from codemode_harness.modes.code import CodeMode
from codemode_harness.modes.gateway.protocol import Gateway
from codemode_harness.modes.hybrid import HybridMode
from codemode_harness.modes.interpreter import InterpreterMode
from codemode_harness.modes.search import CodeSearchMode, SearchMode
from codemode_harness.modes.tools import NoToolsMode, ToolsMode
from codemode_harness.modes.vendor.code import HostedCodeMode
from codemode_harness.modes.vendor.search import HostedSearchMode
from codemode_harness.records import CodeElsewhere, ModeTraits
from codemode_harness.runtime.gate.gate import Rules
from codemode_sandbox import Sandbox
from codemode_tasks.errors import suggestion
from codemode_tasks.redaction import Redactor

Builder = Callable[[ModeInputs], Mode]


@dataclass(frozen=True)
class GatewayKind:
    """What builds a gateway's mode, which can be done only once the gateway has said what it offers."""

    create: Callable[[Redactor], Gateway]
    """It is given the secrets that the gateway must not find in its environment."""


@dataclass(frozen=True)
class ModeKind:
    build: Builder | GatewayKind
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


def _cloudflare(withheld: Redactor) -> Gateway:
    from codemode_harness.modes.gateway.cloudflare.gateway import Cloudflare  # Slow to import.

    return Cloudflare()


def _fastmcp(withheld: Redactor) -> Gateway:
    from codemode_harness.modes.gateway.fastmcp import FastMCP  # Slow to import.

    return FastMCP()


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
    "cloudflare": ModeKind(
        GatewayKind(_cloudflare),
        ModeTraits(runs_code=True, is_gateway=True),
        "program",
        "`cloudflare` runs on a local workerd under our limits on time and memory, not on Cloudflare's "
        "network. Its prompt and types are Cloudflare's own.",
    ),
    "fastmcp": ModeKind(
        GatewayKind(_fastmcp),
        ModeTraits(runs_code=True, discovers_tools=True, is_gateway=True),
        "program",
    ),
    "hosted-code": ModeKind(HostedCodeMode, ModeTraits(runs_code=True, vendor_feature="code"), "vendor"),
    "hosted-search": ModeKind(HostedSearchMode, ModeTraits(vendor_feature="search"), "nowhere"),
}


def split_arm(name: str) -> tuple[str, str | None]:
    """The mode and the toolset of a name such as `code:rows`."""
    mode, colon, toolset = name.partition(":")
    return mode.strip(), toolset.strip() if colon else None


def mode_kinds(
    names: Sequence[str], agents: Sequence[str] = (), gateways: Sequence[str] = ()
) -> dict[str, ModeKind]:
    """The mode of each name, among ours and those that each `NAME=COMMAND` adds."""
    known, modes = dict(MODES), {name: split_arm(name)[0] for name in names}
    added = [
        *((one, _agent_kinds(one)) for one in map(Program.parse, agents)),
        *((one, {one.name: _gateway_kind(one)}) for one in (Program.parse(g, "--gateway") for g in gateways)),
    ]
    for program, own in added:
        if taken := sorted(own.keys() & known.keys()):
            raise UsageError(f"There is a mode {taken[0]!r} already. Give {program.flag} another name.")
        if own.keys().isdisjoint(modes.values()):
            raise UsageError(
                f"--modes leaves out {program.flag} {program.name}. Add {' or '.join(own)} to it."
            )
        known |= own
    for name, mode in modes.items():
        if mode not in known:
            raise UsageError(f"Unknown mode {mode!r}. {suggestion(mode, known)}")
        if name != mode and not known[mode].traits.has_tools:
            raise UsageError(f"`{mode}` has no tools, so it takes no toolset. Write {mode} for {name}.")
    return {name: known[mode] for name, mode in modes.items()}


async def mode_builders(
    kinds: Mapping[str, ModeKind], rules: Mapping[str, Rules], withheld: Redactor, stack: AsyncExitStack
) -> dict[str, Builder]:
    """What builds each arm's mode. Each gateway is started for that, and what it keeps ends with `stack`."""
    builders: dict[str, Builder] = {}
    gateways: dict[GatewayKind, Gateway] = {}
    for arm, kind in kinds.items():
        if not isinstance(build := kind.build, GatewayKind):
            builders[arm] = build
            continue
        from codemode_harness.modes.gateway.mode import GatewayMode, KnownGateway  # Slow to import.

        if build not in gateways:
            gateways[build] = gateway = build.create(withheld)
            if isinstance(gateway, AbstractAsyncContextManager):
                await stack.enter_async_context(gateway)
        known = await KnownGateway.learn(arm, gateways[build], rules[arm])
        builders[arm] = partial(GatewayMode, known=known)
    return builders


def _gateway_kind(program: Program) -> ModeKind:
    def create(withheld: Redactor) -> Gateway:
        from codemode_harness.modes.gateway.stdio import StdioGateway  # MCP's SDK is slow to import.

        program.check()
        return StdioGateway(program.command, environment_without(withheld))

    return ModeKind(GatewayKind(create), ModeTraits(is_gateway=True), "program")


def _agent_kinds(program: Program) -> dict[str, ModeKind]:
    names = {program.name: False, f"{program.name}-code": True}
    return {name: _agent_kind(program, writes_code=writes_code) for name, writes_code in names.items()}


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
