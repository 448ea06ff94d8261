"""Private switches, so that an audit can test each layer alone and show that its checks can fail."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Guards:
    """Which layers of a forked worker are on. A container and Monty have one layer, which is always on."""

    language: bool = True
    """The language policy, or smolagents' executor. Without it the worker runs plain CPython."""
    boundary: bool = True
    """Seccomp and the empty environment."""
    preload: tuple[str, ...] = ()
    """More modules for a forked worker, so that an attempt fails at its target and not at an import."""


ALL_GUARDS = Guards()
