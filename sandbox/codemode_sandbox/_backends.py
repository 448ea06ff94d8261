"""Build the sandbox that a name such as `restricted` stands for."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import asdict
from typing import Protocol

from codemode_sandbox._guards import ALL_GUARDS, Guards
from codemode_sandbox.protocol import SANDBOX_NAMES, Binding, Limits, Sandbox, SandboxError, Session


class Backend(Sandbox, Protocol):
    def session(
        self, bindings: Mapping[str, Binding], limits: Limits | None = None
    ) -> AbstractAsyncContextManager[Session]:
        """Open a session. The audit overrides the limits for some of its sessions."""


def build(name: str, limits: Limits, guards: Guards = ALL_GUARDS) -> Backend:
    for field, value in asdict(limits).items():
        if not 0 < value < float("inf"):
            raise SandboxError(f"The sandbox limit `{field}` must be a positive number, not {value}.")
    if name in ("restricted", "smolagents"):
        from codemode_sandbox._forked import ForkedSandbox

        return ForkedSandbox(name, limits, guards)
    if name == "docker":
        from codemode_sandbox._docker import DockerSandbox

        return DockerSandbox(limits)
    if name == "monty":
        from codemode_sandbox._monty.session import MontySandbox

        return MontySandbox(limits)
    raise SandboxError(f"There is no sandbox {name!r}. Choose from: {', '.join(SANDBOX_NAMES)}.")
