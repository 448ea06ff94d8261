"""Each kind of intervention in a manager's words, which hold no flag."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from codemode_harness.log.format import Header
from codemode_harness.results.interventions import EXAMPLES
from codemode_harness.words import counted


class _Words(NamedTuple):
    cause: str
    """What a result "may come only from"."""
    named: str = ""
    """What a choice holds "under", if the user can name it."""
    step: str = "Raise that limit, and run it again."


_SANDBOX = "your choice of sandbox"
_DEPLOYED_SANDBOX = "Run it again in the sandbox that you would deploy."
_REAL_WRITES = "Run it again with real writes, on data that you can restore."
_MEND_THE_GATEWAY = "Mend the gateway, and run it again."
_RETURN_LESS = "Have the tools return less at a time, and run it again."
# fmt: off
WORDS: dict[str, _Words] = {
    "cut": _Words("our limit on a result's size", "your limit of {limits.result_bytes:,} bytes a result"),
    "unpassed": _Words("results that we couldn't pass on whole", step=_RETURN_LESS),
    "stall": _Words("our limit on failed replies", "your limit of {stalls} in a row"),
    "steps": _Words("our limit on steps", "your limit of {steps}"),
    "calls": _Words("our limit on calls", "your limit of {calls}"),
    "writes": _Words("our limit on writes", "your limit of {writes}"),
    "output": _Words("our limit on a reply's length", "your limit on a reply's length"),
    "window": _Words("our limit on the context", "your limit on the context"),
    "episode_time": _Words("our time limit", "your limit of {limits.episode_seconds:g} s a turn"),
    "call_time": _Words("our time limit on calls", "your limit of {limits.call_seconds:g} s a call"),
    "block_time": _Words("our time limit on code", "your limit of {limits.block_seconds:g} s for code"),
    "dry_run": _Words("writes that were only pretended", "your dry run of writes", _REAL_WRITES),
    "denied_write": _Words("writes that were refused", "your policy on writes", _REAL_WRITES),
    "flow_denied": _Words("refused calls", "your rules on where data may go", "Read the refused calls."),
    "replay": _Words("our replay of repeated writes", "your rule on repeated writes",
                     "Run it again with repeated writes really made."),
    "uncarried": _Words("requests that we couldn't carry", step="Mend the agent, and run it again."),
    "limited_python": _Words("a sandbox that lacks parts of Python", _SANDBOX, _DEPLOYED_SANDBOX),
    "refused_code": _Words("code that the sandbox refused", _SANDBOX, _DEPLOYED_SANDBOX),
    "lost_worker": _Words("crashes in the sandbox", _SANDBOX, _DEPLOYED_SANDBOX),
    "lost_gateway": _Words("a gateway that hung or crashed", step=_MEND_THE_GATEWAY),
    "gateway_worker": _Words("crashes in a gateway", step=_RETURN_LESS),
    "late_call": _Words("a gateway's late calls", step=_MEND_THE_GATEWAY),
    "off_schema": _Words("results of the wrong type", step="Mend the declared type, and run it again."),
    "unread_answer": _Words("answers that we couldn't score", step="Have a person judge those answers."),
    "question": _Words("questions that no user answered", step="Run it again with a user who can answer."),
    "turns": _Words("our limit on turns", "your limit on a conversation's turns"),
    "user_left": _Words("a simulated user who left early", step="Run it again with a better simulated user."),
    EXAMPLES: _Words("the prompts' worked examples", step="Run it again without worked examples."),
}
# fmt: on


def cause(kinds: Iterable[str]) -> str:
    return _only((WORDS[kind].cause for kind in kinds), "the way the test was set up")


def step(kinds: Sequence[str]) -> str:
    several = "Change the settings that got in the way, and run it again."
    return several if len(kinds) > 1 else WORDS[kinds[0]].step


def named(kinds: Iterable[str], header: Header) -> str:
    limits = header.limits
    counts = {
        "stalls": counted(limits.stalls or 0, "failed reply"),
        "steps": counted(limits.steps, "step"),
        "calls": counted(limits.calls, "call"),
        "writes": counted(header.writes.max, "write"),
    }
    said = (WORDS[kind].named.format(limits=limits, **counts) for kind in kinds)
    return _only(said, "the limits that you set")


def _only(phrases: Iterable[str], several: str) -> str:
    first, *others = dict.fromkeys(phrases)
    return several if others else first
