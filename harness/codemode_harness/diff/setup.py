"""What differed in how two runs were set up."""

import difflib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from codemode_harness.log.format import ArmRecord, Header
from codemode_harness.results.controls import Match

_SHOWN_LINES = 6
_CONTEXT = 40


def differences(before: Header, after: Header, matches: Sequence[Match]) -> list[str]:
    found = [*_changed(_facts(before), _facts(after))]
    if before.suite.sha256 != after.suite.sha256:
        found.append("the suite's hash: its file, tasks, data or tool files changed")
    if before.agents_sha256 != after.agents_sha256:
        found.append("an agent's command or scripts changed")
    for was, now in matches:
        found += _changed(
            *({"the model's": arm.model.model_dump(exclude={"name", "notes"})} for arm in (was, now))
        )
        found += (f"{now.label}, {line}" for line in _changed(_definitions(was), _definitions(now)))
        found += (f"{now.label}, {line}" for line in _prompt_changes(was, now))
    return list(dict.fromkeys(found))


def _facts(header: Header) -> dict[str, Any]:
    return {
        **{
            f"--{name.replace('_', '-')}": value
            for name, value in header.settings.items()
            if name not in ("out", "suite")
        },
        "suite": header.settings.get("suite"),
        "limit on": header.limits.model_dump(),
        "writes": header.writes.model_dump(),
        "sandbox": header.sandbox.model_dump() if header.sandbox else {},
        "allowed tool": {
            f"{tool.name} of {tool.toolset}" if tool.toolset else tool.name: tool.allowed
            for tool in header.suite.tools
        },
        "version of": header.versions,
    }


def _definitions(arm: ArmRecord) -> dict[str, Any]:
    return {f"tool {tool.name}": tool.model_dump(exclude={"name"}) for tool in arm.definitions}


def _changed(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    for name in {**before, **after}:
        was, now = before.get(name), after.get(name)
        if isinstance(was, dict) and isinstance(now, dict):
            yield from (f"{name} {line}" for line in _changed(was, now))
        elif was != now:
            yield f"{name}: {' → '.join(_excerpts(was, now))}"


def _excerpts(*values: Any) -> list[str]:
    """Of long values, the part where they first differ."""
    texts = ["unset" if value is None else json.dumps(value, ensure_ascii=False) for value in values]
    same = next((place for place, pair in enumerate(zip(*texts, strict=False)) if len(set(pair)) > 1), 0)
    start = max(0, same - _CONTEXT)
    end = start + 3 * _CONTEXT
    return ["…" * (start > 0) + text[start:end] + "…" * (len(text) > end) for text in texts]


def _prompt_changes(was: ArmRecord, now: ArmRecord) -> list[str]:
    old, new = (
        [
            line
            for message in arm.opening
            for line in (
                *message.content.splitlines(),
                *(f"{call.name} {call.arguments}" for call in message.calls),
            )
        ]
        for arm in (was, now)
    )
    lines = [line for line in list(difflib.unified_diff(old, new, n=0))[2:] if not line.startswith("@@")]
    shown = [f"prompt: {line[0]} {line[1:].strip()}" for line in lines[:_SHOWN_LINES]]
    return shown + [f"prompt: and {len(lines) - len(shown)} more changed lines"] * (len(lines) > len(shown))
