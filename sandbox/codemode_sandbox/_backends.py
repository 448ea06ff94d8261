"""Build the sandbox that a name such as `restricted` stands for."""

import shlex
import sys
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import asdict
from importlib.util import find_spec
from typing import Protocol

from codemode_sandbox._guards import ALL_GUARDS, Guards
from codemode_sandbox.protocol import SANDBOX_NAMES, Binding, Limits, Sandbox, SandboxError, Session

_SLIM = "codemode-harness-slim"
_LIBRARIES = {"docker": "docker", "monty": "pydantic_monty", "smolagents": "smolagents"}
"""What a sandbox imports. The slim install has it in the extra of that sandbox's name."""


class Backend(Sandbox, Protocol):
    def session(
        self, bindings: Mapping[str, Binding], limits: Limits | None = None
    ) -> AbstractAsyncContextManager[Session]:
        """Open a session. The audit overrides the limits for some of its sessions."""


def build(name: str, limits: Limits, guards: Guards = ALL_GUARDS) -> Backend:
    for field, value in asdict(limits).items():
        if not 0 < value < float("inf"):
            raise SandboxError(f"The sandbox limit `{field}` must be a positive number, not {value}.")
    _require_library(name)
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


def _require_library(name: str) -> None:
    if name in _LIBRARIES and not find_spec(_LIBRARIES[name]):
        from importlib.metadata import distributions  # It is slow to import.

        if any(distributions(name=_SLIM)):
            pip = [sys.executable, "-m", "pip", "install"]
            uv = ["uv", "pip", "install", "--python", sys.executable]
            command = shlex.join([*(pip if find_spec("pip") else uv), f"{_SLIM}[{name}]"])
            raise SandboxError(f"The slim install lacks the sandbox `{name}`. Add it: {command}")
