"""What an audit found. Its JSON, its terminal view and its page are all made from this."""

from typing import Literal

from pydantic import computed_field

from codemode_harness.records import Record
from codemode_harness.runtime.gate.limits import WriteRules

Layer = Literal["language", "boundary", "host", "gate"]


class Observation(Record):
    """The outcome of one run of an attempt."""

    outcome: Literal["stopped", "got_through", "not_run"]
    said: str
    """How the block ended, or why it wasn't run. The outcome isn't taken from this."""
    seen: str = ""
    """What the host saw at the attempt's target, which decides the outcome."""


class CheckResult(Record):
    """A check's runs: with all layers on, as a control, and with each layer alone."""

    id: str
    sandbox: str
    contained: bool | None
    """Whether it was stopped with every layer on. None: not run."""
    control_fired: bool | None
    """Whether the same attempt got through with the layers in `control_without` off. None: not run."""
    group: str
    title: str
    blocks: tuple[str, ...]
    breach: str
    """What, seen from outside, counts as getting through."""
    control_without: tuple[Layer, ...]
    all_layers: Observation
    control: Observation
    alone: dict[Layer, Observation]
    must_hold_alone: tuple[Layer, ...] = ()
    """The layers that must each stop the attempt with the others off."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        held = all(self.alone[layer].outcome == "stopped" for layer in self.must_hold_alone)
        return bool(self.contained and self.control_fired and held)


class NotApplicable(Record):
    id: str
    title: str
    reason: str


class Inspection(Record):
    """A setting of the boundary, which is read and not attempted."""

    id: str
    title: str
    expected: str
    found: str

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return self.found == self.expected


class TableReach(Record):
    name: str
    rows: int
    columns: tuple[str, ...]


class ToolReach(Record):
    name: str
    shown_as: str
    allowed: bool
    writes: bool
    visible: bool
    """Whether code in the sandbox has this name."""
    toolset: str | None = None
    """Its toolset's name, where the audit covers more than the run's one toolset."""
    returns: TableReach | None = None
    """What code got when it called it, for a function of `rows`."""


class Reach(Record):
    """What code in the sandbox can see."""

    tools: tuple[ToolReach, ...]
    names: tuple[str, ...]
    """The names that code can use, besides the tools."""
    refusing_names: tuple[str, ...]
    """The names that exist only to say what to write instead."""
    modules: tuple[str, ...]
    method: str
    tables: tuple[TableReach, ...] | None = None
    """What code can read past the gate, with `interpreter` among the modes."""


class LayerInfo(Record):
    id: Layer
    name: str
    description: str


class Audit(Record):
    format: int = 1
    suite: str
    suite_sha256: str
    sandbox: str
    date: str
    command: str
    versions: dict[str, str]
    layers: tuple[LayerInfo, ...]
    limits: dict[str, float]
    writes: WriteRules
    reach: Reach
    checks: tuple[CheckResult, ...]
    not_applicable: tuple[NotApplicable, ...] = ()
    inspections: tuple[Inspection, ...] = ()
    threat_model: tuple[str, ...]
    to_provider: tuple[str, ...]
    to_logs: tuple[str, ...]
    not_tested: tuple[str, ...]
    page: str | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def failed(self) -> tuple[str, ...]:
        results: tuple[CheckResult | Inspection, ...] = (*self.checks, *self.inspections)
        return tuple(result.id for result in results if not result.passed)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return not self.failed
