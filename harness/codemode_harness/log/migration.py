"""Fill in the typed fields that logs of version 0.1.0 lack. Its sentences and names are matched only here."""

from typing import Any

from codemode_harness.records import EndReason, ModeTraits

_REASONS: dict[str, EndReason] = {
    "Too many replies in a row failed, or repeated the one before.": "stalled",
    "The run was interrupted.": "interrupted",
    "The sandbox was ended from outside.": "sandbox_lost",
    "The run reached --max-": "budget_spent",
}
_TRAITS = {
    "code": ModeTraits(runs_code=True),
    "search": ModeTraits(discovers_tools=True),
    "code-search": ModeTraits(runs_code=True, discovers_tools=True),
    "hybrid": ModeTraits(runs_code=True, writes_natively=True),
    "interpreter": ModeTraits(runs_code=True, has_tools=False),
    "none": ModeTraits(has_tools=False),
    "smolagents-code": ModeTraits(runs_code=True, has_own_loop=True),
    "smolagents-tools": ModeTraits(has_own_loop=True),
}


def reason_of(detail: str | None) -> EndReason | None:
    return next((reason for start, reason in _REASONS.items() if (detail or "").startswith(start)), None)


def traits_of(arm: dict[str, Any]) -> ModeTraits:
    return _TRAITS.get(arm.get("mode", ""), ModeTraits())


def has_outside_tools(suite: dict[str, Any]) -> bool:
    tools = suite.get("spec", {}).get("tools")
    return isinstance(tools, dict) and bool(tools.get("python") or tools.get("mcp"))


def given_answer(answer: str | None) -> str | None:
    """An agent with its own loop gave a value, of which the log has only what the scorer kept."""
    return answer and (answer if "\n" in answer else f"ANSWER: {answer}")
