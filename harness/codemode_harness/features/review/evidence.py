"""What a judging model is shown of two episodes: the same kinds of evidence, in one form."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from codemode_harness.episode.user import as_heard
from codemode_harness.features.review.items import NO_ANSWER, Item, Side
from codemode_harness.log.format import Episode, TaskRecord
from codemode_harness.log.storage import Run
from codemode_harness.results.pairs import exchanges
from codemode_harness.runtime.gate.calls import Call, Result

Step = dict[str, Any]
_OF_THE_MODE = ("unknown_tool", "invalid_arguments", "replayed")
"""Decisions on calls that did nothing, and whose form may tell the mode or hold its code."""


class Evidence:
    """Reads the run's log alone, in which secrets are hidden already."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def policy(self, item: Item) -> str:
        """The agent's system prompt, without what a mode adds to it."""
        header = self._run.header
        given, facts = header.suite.spec.get("system"), header.suite.spec.get("facts")
        if (given and not isinstance(given, str)) or all(arm.traits.is_outside for arm in header.arms):
            # A prompt from a file, or an agent's own, is logged only in the transcripts.
            given = _shared_lines(self._prompts[(*item.a.judged, *item.b.judged)[0].pair]) or given
        policy = given if isinstance(given, str) else ""
        return "\n\n".join(filter(None, [policy, facts if facts and facts.strip() not in policy else ""]))

    def has_results(self, item: Item) -> bool:
        """Whether the log holds what every call of both sides returned. It has none that only code read."""
        calls = [call for side in (item.a, item.b) for call in _calls(side)]
        digests = [call.result_sha256 for call in calls if call.result_sha256]
        return bool(digests) and all(digest in self._results for digest in digests)

    def steps(self, side: Side, task: TaskRecord, *, with_results: bool) -> list[Step]:
        if side.shown is None or side.answer == NO_ANSWER:
            return [{"user": task.question}, {"agent": None}]
        return list(self._steps(side, side.shown, task, with_results))

    def _steps(self, side: Side, episode: Episode, task: TaskRecord, with_results: bool) -> Iterator[Step]:
        for turn in exchanges(episode, task):
            yield {"user": turn.said}
            for call in filter(_is_shown, turn.calls):
                step = {
                    "call": call.tool,
                    "arguments": call.forgiven or call.arguments,
                    "status": call.decision,
                }
                if call.decision == "tool_error":
                    step["error"] = call.error  # The gate logs it for every arm.
                elif with_results and call.result_sha256:
                    step["result"] = self._results[call.result_sha256]
                yield step
            if turn.reply is not None:
                yield {"agent": as_heard(turn.reply if episode.turns else side.answer)}

    @cached_property
    def _prompts(self) -> dict[object, list[str]]:
        found: dict[object, list[str]] = {}
        for episode in self._run.episodes:
            if said := [message.content for message in episode.transcript if message.role == "system"]:
                found.setdefault(episode.pair, []).append("\n\n".join(said))
        return {episode.pair: found.get(episode.pair, []) for episode in self._run.episodes}

    @cached_property
    def _results(self) -> dict[str, Any]:
        """Each result that some model read whole, by the digest that the gate logs for a call."""
        messages = (message for episode in self._run.episodes for message in episode.transcript)
        found = {}
        for text in {message.content for message in messages if message.cause == "result"}:
            values = [text]
            with suppress(ValueError, RecursionError):
                values.append(json.loads(text))
            for value in values:
                found[hashlib.sha256(Result("ok", value).encoded).hexdigest()] = value
        return found


def _calls(side: Side) -> list[Call]:
    return list(filter(_is_shown, side.shown.calls)) if side.shown and side.answer != NO_ANSWER else []


def _is_shown(call: Call) -> bool:
    return call.decision not in _OF_THE_MODE


def _shared_lines(prompts: list[str]) -> str:
    first, *others = [prompt.splitlines() for prompt in prompts] or [[]]
    shared = set(first).intersection(*others)
    return "\n".join(line for line in first if line in shared).strip()
