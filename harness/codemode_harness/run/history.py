"""What a run's log says was done and spent. It is read a line at a time, and holds no episode."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from codemode_harness.episode.meter import Budget
from codemode_harness.errors import UsageError
from codemode_harness.log.format import OUTCOMES, Amendment, Episode, Header, PairKey, Resumption
from codemode_harness.log.reading import COMPRESSED_NAME, has_header, log_path, read_lines
from codemode_harness.records import Usage


@dataclass
class History:
    header: Header
    latest: Header | Resumption
    """How the run was last taken up."""
    spent: Budget = field(default_factory=Budget)
    finished: dict[PairKey, dict[str, str | None]] = field(default_factory=dict)
    """Each pair's finished arms, with their servers."""
    failures: Counter[PairKey] = field(default_factory=Counter)
    """How often a server spoiled or refused each pair."""

    @property
    def done(self) -> int:
        return sum(map(len, self.finished.values()))

    @property
    def is_complete(self) -> bool:
        return self.done >= self.header.planned_episodes


def read_history(folder: Path) -> History | None:
    """None for a run that ended before its header."""
    path = log_path(folder)
    if path.name == COMPRESSED_NAME:
        raise UsageError(f"{path} is compressed, so it can be read and not resumed. Unpack it with gunzip.")
    if not has_header(folder):
        return None
    header, lines = read_lines(path)
    history = History(header, header)
    prices = {arm.label: arm.price for arm in header.arms}
    _charge_preflight(history.spent, header.preflight, header.preflight_cost)
    for line in lines:
        if isinstance(line, Resumption):
            history.latest = line
            _charge_preflight(history.spent, line.preflight, line.preflight_cost)
        elif isinstance(line, Amendment):
            history.header = line.applied_to(history.header)
        elif isinstance(line, Episode):
            for request in line.requests:
                if not request.reused:
                    history.spent.charge(request.usage, prices.get(line.arm))
                    history.spent.charge(request.spare or Usage(), prices.get(line.arm))
            if line.outcome in OUTCOMES:
                history.finished.setdefault(line.pair, {})[line.arm] = line.server
                continue
            history.finished.get(line.pair, {}).pop(line.arm, None)
            if line.reason not in ("interrupted", "budget_spent"):
                history.failures[line.pair] += 1
    return history


def _charge_preflight(spent: Budget, requests: Iterable[Usage], cost: float) -> None:
    for usage in requests:
        spent.charge(usage, None)
    spent.cost += max(0, cost)  # A stored one can be negative, where cache counts overlapped.
