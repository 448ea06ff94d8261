"""Private switches, so that an audit can test each layer alone and show that its checks can fail."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Guards:
    language: bool = True
    """The interpreter's own rules: the language policy, smolagents' executor or Monty's lack of a system."""
    boundary: bool = True
    """Seccomp and the empty environment, or the container's isolation."""
    preload: tuple[str, ...] = ()
    """More modules for a forked worker, so that an attempt fails at its target and not at an import."""


ALL_GUARDS = Guards()
