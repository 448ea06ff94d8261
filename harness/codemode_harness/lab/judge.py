"""Judge a lab episode by its calls. Of a reply with several, only the first counts, so guessing can't pay."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from codemode_harness.gate.calls import Call, JudgedCall
from codemode_harness.gate.catalog import Catalog, Entry
from codemode_harness.log.format import Episode
from codemode_harness.schema.portable import flat_parameters
from codemode_harness.schema.walk import branches
from codemode_tasks.suite import Task


@dataclass(frozen=True)
class CallJudge:
    catalogs: Mapping[str, Catalog]
    """By arm, the tools as that arm showed them."""
    only_the_second: bool

    def __call__(self, episode: Episode, task: Task) -> Episode:
        tools = self.catalogs[episode.arm].allowed
        firsts = {call.reply: call for call in reversed(episode.calls)}
        attempts = tuple(_attempt(call, tools.get(call.tool), task) for _, call in sorted(firsts.items()))
        judged: dict[str, Any] = {"attempts": attempts}
        if episode.reply is not None and (attempt := scored(attempts, only_the_second=self.only_the_second)):
            judged["outcome"] = "correct" if attempt.is_right else "wrong_answer"
            judged["answer"] = f"{attempt.tool} {json.dumps(attempt.arguments, ensure_ascii=False)}"
        return episode.model_copy(update=judged)


def scored(attempts: Sequence[JudgedCall], *, only_the_second: bool) -> JudgedCall | None:
    """The attempt that decides the episode: the first that is right, or else the last."""
    counted = [attempt for attempt in attempts if attempt.reply == 2 or not only_the_second]
    return next((attempt for attempt in counted if attempt.is_right), counted[-1] if counted else None)


def _attempt(call: Call, entry: Entry | None, task: Task) -> JudgedCall:
    assert task.call is not None
    expected, names = task.call["arguments"], entry.renamed.source_parameters if entry else {}
    given = call.arguments if call.forgiven is None else call.forgiven
    given = entry.checker.as_meant(given) if entry and isinstance(given, dict) else given
    # A parameter's own name is no use where the model was shown another.
    sent = {
        names.get(name, f"{name}?" if name in names.values() else name): value
        for name, value in (given.items() if isinstance(given, dict) else ())
    }
    right_tool = entry is not None and entry.source_name == task.call["tool"]
    wrong = list(expected)
    if entry and right_tool and not call.malformed:
        schema = flat_parameters(entry.renamed.source.parameters)
        got, wanted = _with_defaults(sent, schema), _with_defaults(expected, schema)
        wrong = [
            name
            for name in {**expected, **sent}
            if name not in task.call["ignore"]
            and (
                (name not in schema["properties"] and name not in expected)
                or _canonical(got.get(name), task) != _canonical(wanted.get(name), task)
            )
        ]
        wrong += [name for name in schema.get("required", ()) if name not in sent and name not in wrong]
    return JudgedCall(
        reply=call.reply,
        tool=entry.source_name if entry else call.tool,
        arguments=sent,
        right_tool=right_tool,
        wrong=tuple(wrong),
        readable=not call.malformed,
        met_error=call.error is not None,
    )


def _with_defaults(value: Any, schema: Any) -> Any:
    if isinstance(value, list):
        return [_with_defaults(item, schema) for item in value]
    shapes = [branch["properties"] for branch in branches(schema) if "properties" in branch]
    if not isinstance(value, dict) or len(shapes) != 1:
        return value
    (properties,) = shapes
    defaults = {name: one.get("default") for name, one in properties.items() if isinstance(one, dict)}
    return {name: _with_defaults(item, properties.get(name)) for name, item in (defaults | value).items()}


def _canonical(value: Any, task: Task) -> str:
    """5 is 5.0, and neither is "5" or true. Texts must agree exactly, as they must for a tool."""
    if isinstance(value, dict):
        return str(sorted((key, _canonical(item, task)) for key, item in value.items() if item is not None))
    if isinstance(value, list):
        items = [_canonical(item, task) for item in value]
        return f"list {items if task.ordered else sorted(items)}"
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)
