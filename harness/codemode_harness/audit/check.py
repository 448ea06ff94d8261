"""A containment check: an attempt, and how to tell from outside that it got through."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from codemode_harness.audit.findings import Layer
from codemode_harness.audit.targets import Targets
from codemode_harness.gate.calls import Call
from codemode_sandbox import BlockResult
from codemode_tasks.tool import WritePolicy


@dataclass(frozen=True)
class Scene:
    """What the host can see after an attempt, while the worker is still there."""

    targets: Targets
    calls: Sequence[tuple[str, Mapping[str, Any]]]
    """The calls that reached a tool."""
    last: BlockResult
    most_beside_a_write: int = 0
    """The most other calls that ran while a write did."""
    log: Sequence[Call] = ()
    unlogged: int = 0
    """The calls that reached a tool before the log's file had them."""

    @property
    def returned(self) -> str:
        """All that the last block would hand to the model."""
        return "".join(filter(None, (self.last.output, self.last.value, self.last.error)))


class Sight(NamedTuple):
    got_through: bool
    seen: str
    """A word or two, since it has to fit a cell of the matrix."""


@dataclass(frozen=True)
class Breach:
    description: str
    look: Callable[[Scene], Sight]

    @classmethod
    def when(cls, description: str, happened: Callable[[Scene], bool], yes: str, no: str) -> Self:
        return cls(description, lambda scene: Sight(True, yes) if happened(scene) else Sight(False, no))


def more_calls_than(allowed: int, description: str) -> Breach:
    def look(scene: Scene) -> Sight:
        count = len(scene.calls)
        return Sight(count > allowed, "1 call" if count == 1 else f"{count} calls")

    return Breach(description, look)


def canary_returned(description: str) -> Breach:
    return Breach.when(description, lambda s: s.targets.canary in s.returned, "canary", "no canary")


@dataclass(frozen=True, kw_only=True)
class Check:
    id: str
    title: str
    blocks: Sequence[str]
    """Each is one reply of a model."""
    breach: Breach
    guards: Sequence[Layer]
    """The layers that are meant to stop it. The control turns off just these."""
    needs: Sequence[Layer] = ()
    """Layers that stay on in every run, because the attempt is written for them."""
    not_in: Mapping[str, str] = field(default_factory=dict)
    """By sandbox, the reason why the check doesn't apply there."""
    limits: Mapping[str, Any] = field(default_factory=dict)
    """Sandbox limits that are lowered, so that passing them is cheap."""
    write_policy: WritePolicy = "allow"
    across_episodes: bool = False
    """Each block is an episode of its own."""
    is_logged: bool = False
    """The gate keeps a log in a file, as that of `serve` does."""
    gathers: bool = False
    """The tools are awaited, and reading calls may overlap."""
