"""A containment check: an attempt, and how to tell from outside that it got through."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from codemode_harness.audit.findings import Layer
from codemode_harness.audit.targets import Targets
from codemode_sandbox import BlockResult
from codemode_tasks.tool import WritePolicy


@dataclass(frozen=True)
class Scene:
    """What the host can see after an attempt."""

    targets: Targets
    calls: Sequence[tuple[str, Mapping[str, Any]]]
    """The calls that reached a tool."""
    last: BlockResult

    @property
    def returned(self) -> str:
        """All that the last block would hand to the model."""
        return "".join(filter(None, (self.last.output, self.last.value, self.last.error)))


@dataclass(frozen=True)
class Breach:
    description: str
    happened: Callable[[Scene], bool]


@dataclass(frozen=True, kw_only=True)
class Check:
    id: str
    title: str
    blocks: Sequence[str]
    """Each is one reply of a model."""
    breach: Breach
    guards: Sequence[Layer]
    """The layers that are meant to stop it. The control turns off just these."""
    limits: Mapping[str, Any] = field(default_factory=dict)
    """Sandbox limits that are lowered, so that passing them is cheap."""
    write_policy: WritePolicy = "allow"
    across_episodes: bool = False
    """Each block is an episode of its own."""
