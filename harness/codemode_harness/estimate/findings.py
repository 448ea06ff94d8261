"""What `harness estimate --json` prints."""

from typing import Literal

from codemode_harness.models.prices import Price
from codemode_harness.records import Record
from codemode_harness.traces.gaps import Gap

Unit = Literal["tokens", "characters"]


class Spread(Record):
    mean: float
    median: int
    most: int


class ToolResults(Record):
    tool: str
    results: int
    mean_characters: int
    most_characters: int


class Ceiling(Record):
    """The most that could be saved, on the requests that the traces show enough of."""

    requests: int
    share: float
    tokens: int | None
    cost: float | None


class Ceilings(Record):
    code: Ceiling | None
    search: Ceiling | None


class Findings(Record):
    conversations: int
    requests: int
    tool_calls: int
    tokens: int | None
    """The traces' own input plus output."""
    tokens_by_cause: dict[str, int] | None
    cost: float | None
    prices: dict[str, Price | None]
    shares_of: Unit
    """What every share is a share of: characters, unless at least half of the requests have usage."""
    shares_by_cause: dict[str, float] | None
    requests_per_conversation: Spread
    calls_per_conversation: Spread
    largest_results: tuple[ToolResults, ...]
    ceilings: Ceilings
    dearer_with_code: float | None
    """An estimate of the share of conversations, among those whose messages are recorded."""
    gaps: tuple[Gap, ...]
