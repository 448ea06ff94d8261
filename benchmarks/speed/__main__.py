"""Time the harness beside its peers, on Linux. It exits 1 if a target isn't met.

    python benchmarks/speed [--peers-python PATH] [--rows cpu,rate] [--only ours,bare] [--rounds 5]

docs/evidence/speed.md gives the method.
"""

import argparse
import asyncio
import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from commands import block_ms, start_ms
from episodes import cpu_ms, episodes_a_second
from gateways import GATEWAYS, added_ms

RELATIONS = {"at most": operator.le, "at least": operator.ge, "below": operator.lt}
PATHS = {
    f"ours, {mode}, {source}": f"{mode} {word}"
    for source, word in (("tools.py", "file"), ("MCP", "mcp"))
    for mode in ("tools", "code")
}
AGENTS = {
    **{name: f"with_harness.py {words}" for name, words in PATHS.items()},
    "bare loop": "by_hand.py plain",
    "bare loop, MCP": "by_hand.py mcp",
    "openai SDK": "by_hand.py sdk",
    "smolagents": "with_smolagents.py",
    "pydantic-ai": "with_pydantic_ai.py",
    "inspect_ai": "with_inspect_ai.py",
}
PEERS = ("smolagents", "pydantic-ai", "inspect_ai")


@dataclass(frozen=True)
class Target:
    ours: str
    relation: str
    ratio: float
    others: tuple[str, ...]
    """The ratio is to the lowest figure among these."""


@dataclass(frozen=True)
class Row:
    title: str
    measure: Callable[[str, str], float]
    contenders: dict[str, str]
    targets: tuple[Target, ...]

    def readings(self, names, rounds, peers_python):
        readings = {name: [] for name in names}
        for _ in range(rounds):  # The contenders take turns, so that a busy spell slows them all.
            for name, own in readings.items():
                own.append(self.measure(self.contenders[name], peers_python))
        return readings


@dataclass(frozen=True)
class GatewayRow:
    """A row whose contenders keep running from one round to the next, before one server."""

    title: str
    block: str
    setup: str = "plain"
    """The server's, as contenders/orders_server.py names them."""
    contenders = GATEWAYS
    targets = (Target("ours", "at most", 1 / 2, ("FastMCP", "Cloudflare")),)

    def readings(self, names, rounds, peers_python):
        return asyncio.run(added_ms(self.block, self.setup, names, rounds, peers_python)) if names else {}


ROWS = {
    "cpu": Row(
        "CPU an episode, ms",
        cpu_ms,
        {"ours, in process": "with_harness.py tools here"} | AGENTS,
        (Target("ours, in process", "at most", 1 / 3, ("smolagents",)),),
    ),
    "rate": Row(
        "Episodes a second, with 200 ms replies and 32 at once (ideal: 40)",
        episodes_a_second,
        AGENTS,
        tuple(
            Target(ours, "at least", 0.95, ("bare loop, MCP" if "MCP" in ours else "bare loop",))
            for ours in PATHS
        ),
    ),
    "overlap": Row(
        "Thirty calls of 200 ms in one reply or block, ms",
        block_ms,
        {name: f"block_overlap.py {words}" for name, words in PATHS.items()}
        | {"one by one": "block_overlap.py tools file serial"},
        tuple(Target(ours, "at most", 1 / 4, ("one by one",)) for ours in PATHS),
    ),
    "context": Row(
        "A fresh context, used once and ended, ms",
        block_ms,
        {"ours": "block_harness.py context", "new interpreter": "block_interpreter.py context"},
        (Target("ours", "at most", 1 / 4, ("new interpreter",)),),
    ),
    "rows": Row(
        "Code that sums 10,000 rows from a tool, ms",
        block_ms,
        {name: f"block_{file}.py rows" for name, file in (("ours", "harness"), ("Monty", "monty"))}
        | {"smolagents": "block_smolagents.py rows"},
        (Target("ours", "below", 1, ("Monty", "smolagents")),),
    ),
    "call": GatewayRow("CPU that a gateway adds to the bare call, for a block of one call, ms", "call"),
    "sum": GatewayRow("CPU that a gateway adds to the bare call, for a sum of 10,000 rows, ms", "sum"),
    "call-events": GatewayRow("One call, from a server that replies in event streams, ms", "call", "events"),
    "sum-events": GatewayRow("The sum, from a server that replies in event streams, ms", "sum", "events"),
    "sum-mixed": GatewayRow("The sum, of rows with a null and a letter that isn't ASCII, ms", "sum", "mixed"),
    "start": Row(
        "`harness --help`, and the peers' imports, ms",
        start_ms,
        {"ours": "--help"} | {peer: f"import {peer.replace('-', '_')}" for peer in PEERS},
        (Target("ours", "at most", 1 / 2, PEERS),),
    ),
}


def run_row(row, only, rounds, peers_python):
    """Return whether every target that could be judged was met, by the medians of the rounds."""
    print(f"\n{row.title}", flush=True)
    names = [name for name in row.contenders if any(word in name for word in only)]
    readings = row.readings(names, rounds, peers_python)
    figures, all_met = {name: median(own) for name, own in readings.items()}, True
    for name, own in readings.items():
        print(f"  {name:22} {figures[name]:8.1f}  ({min(own):.1f} to {max(own):.1f})")
    for target in row.targets:
        if figures.keys() >= {target.ours, *target.others}:
            other = min(target.others, key=figures.get)
            ratio = figures[target.ours] / figures[other]
            is_met = RELATIONS[target.relation](ratio, target.ratio)
            all_met &= is_met
            wanted = f"{target.relation} {target.ratio:.3g}"
            print(f"  {target.ours} / {other} = {ratio:.3f}; {wanted}: {'met' if is_met else 'NOT MET'}")
    return all_met


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peers-python", default=sys.executable, help="an interpreter that has the peers")
    parser.add_argument("--rows", default=",".join(ROWS), help="default: %(default)s")
    parser.add_argument("--only", default="", help="parts of the contenders' names")
    parser.add_argument("--rounds", type=int, default=5, help="of each row; default: %(default)s")
    asked = parser.parse_args()
    if asked.rounds < 1:
        parser.error("--rounds must be at least 1")
    if unknown := set(asked.rows.split(",")) - ROWS.keys():
        parser.error(f"there is no row {min(unknown)!r}; choose from {', '.join(ROWS)}")
    only = asked.only.split(",")
    met = [run_row(ROWS[row], only, asked.rounds, asked.peers_python) for row in asked.rows.split(",")]
    sys.exit(0 if all(met) else 1)


main()
