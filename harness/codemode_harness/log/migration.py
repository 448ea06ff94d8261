"""Fill in the typed fields that older logs lack. Their sentences and names are matched only here."""

from typing import Any

from codemode_harness.records import CodeElsewhere, EndReason, ModeTraits, SandboxRecord

_EARLIER_DEFAULTS = {"max_result_bytes": 16_000, "call_timeout": 30, "block_timeout": 10, "timeout": 900}
"""The defaults that were logged, up to method 3, as if the user had given them."""
_EXAMPLES_AS_TEXT = "Here are worked examples, written out as text."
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


def code_place_of(
    mode: str, traits: ModeTraits, sandbox: SandboxRecord | None
) -> SandboxRecord | CodeElsewhere | None:
    """Where an arm's code ran, given the run's one sandbox. The lab's arms show it only in their names."""
    if traits.runs_code or mode.endswith(":code"):
        return sandbox
    return "program" if traits.is_outside else "nowhere"


def example_characters_of(arm: dict[str, Any]) -> int:
    return sum(
        len(one.content) + sum(len(call.name) + len(call.arguments) for call in one.calls)
        if one.cause == "example"
        else len(one.content.partition(_EXAMPLES_AS_TEXT)[2])
        for one in arm.get("opening", ())
    )


def write_keys_of(suite: dict[str, Any]) -> tuple[str, ...]:
    usual, logged = {"policy": None, "max": 10, "idempotent": True}, suite.get("spec", {}).get("writes") or {}
    return tuple(key for key, value in usual.items() if logged.get(key, value) != value)


def lengthened_its_tool_list(method: int) -> bool:
    return method <= 3


def given_settings(settings: dict[str, Any], method: int) -> dict[str, Any]:
    """The settings that the user gave."""
    unset = _EARLIER_DEFAULTS if method <= 3 else {}
    return {name: value for name, value in settings.items() if value not in (None, unset.get(name))}


def with_own_toolset_unnamed(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings without the `handles` that older runs stored for a suite's own tools, of any kind."""
    return settings | {"toolset": None} if settings.get("toolset") == "handles" else settings


def has_outside_tools(suite: dict[str, Any]) -> bool:
    tools = suite.get("spec", {}).get("tools")
    return isinstance(tools, dict) and bool(tools.get("python") or tools.get("mcp"))


def given_answer(answer: str | None) -> str | None:
    """The final reply of an agent with its own loop, rebuilt from what the scorer kept of it."""
    return answer and (answer if "\n" in answer else f"ANSWER: {answer}")
