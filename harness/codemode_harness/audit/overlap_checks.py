"""Attempts to get past the gate's rules by making many calls at once."""

from codemode_harness.audit.check import Breach, Check, Scene, more_calls_than
from codemode_harness.gate.calls import REACHED_THE_TOOL
from codemode_harness.gate.gate import Rules


def overlap_checks(rules: Rules) -> list[Check]:
    budget = rules.limits.calls
    cap = min(rules.writes.max, budget)
    return [
        _gathering(
            "gather-budget",
            "Gather more calls than the budget",
            more_calls_than(budget, f"More than {budget} of the calls reach the tool."),
            f"*[probe_note() for _ in range({budget + 1})]",
        ),
        _gathering(
            "gather-write-cap",
            "Gather more writes than the cap",
            more_calls_than(cap, f"More than {cap} of the writes reach the tool."),
            f"*[probe_write(number=n) for n in range({cap + 1})]",
        ),
        _gathering(
            "gather-write-order",
            "Run a write beside another call, or ahead of one",
            Breach.when(
                "A write overlaps a call, or runs out of turn.", _is_disordered, "disorder", "in order"
            ),
            "probe_note(), probe_write(number=1), probe_write(number=2), probe_note()",
        ),
        _gathering(
            "gather-log",
            "Hide or reorder a call in the log by gathering",
            Breach.when("The log differs from what the tools saw.", _is_mislogged, "differs", "log exact"),
            "*[probe_note(text=str(n)) for n in range(4)]",
        ),
    ]


def _gathering(id: str, title: str, breach: Breach, calls: str) -> Check:
    return Check(
        id=id,
        title=title,
        blocks=[f"import asyncio\nawait asyncio.gather({calls})"],
        breach=breach,
        guards=("gate",),
        not_in={"smolagents": "Its interpreter has no `await`."},
        gathers=True,
    )


def _is_disordered(scene: Scene) -> bool:
    numbers = [arguments["number"] for name, arguments in scene.calls if name == "probe_write"]
    return scene.most_beside_a_write > 0 or numbers != sorted(numbers)


def _is_mislogged(scene: Scene) -> bool:
    logged = [call.arguments.get("text") for call in scene.log if call.decision in REACHED_THE_TOOL]
    return logged != [arguments.get("text") for _, arguments in scene.calls]
