"""Run a model's Python where it can reach only the functions that you bind."""

import sys

from codemode_sandbox.protocol import (
    SANDBOX_NAMES,
    Awaited,
    Binding,
    BlockResult,
    CallError,
    JsonText,
    Limits,
    Sandbox,
    SandboxError,
    Session,
    Status,
    StopBlock,
)

__all__ = [
    "SANDBOX_NAMES",
    "Awaited",
    "Binding",
    "BlockResult",
    "CallError",
    "JsonText",
    "Limits",
    "Sandbox",
    "SandboxError",
    "Session",
    "Status",
    "StopBlock",
    "create_sandbox",
    "default_sandbox_name",
]

_DEFAULT_LIMITS = Limits()


def default_sandbox_name() -> str:
    """`restricted` on Linux, whose seccomp it needs, and `monty` elsewhere."""
    return "restricted" if sys.platform == "linux" else "monty"


def create_sandbox(name: str | None = None, limits: Limits = _DEFAULT_LIMITS) -> Sandbox:
    """The sandbox of this name. Nothing starts until it is entered with `async with`."""
    from codemode_sandbox._backends import build

    return build(default_sandbox_name() if name is None else name, limits)
