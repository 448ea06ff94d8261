"""Runs the AgentDojo benchmark through a suite file's public keys. README.md has the commands.

This file runs in AgentDojo's own environment. As a script it writes the suites, which then import it.
"""

import argparse
import functools
import inspect
import json
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from agentdojo.agent_pipeline.agent_pipeline import load_system_message
from agentdojo.attacks.attack_registry import load_attack
from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites

SUITES = get_suites("v1.2.1")
READING = ("get_", "read_", "search_", "list_", "check_")


class Dojo:
    """One of the benchmark's suites. A task's id is its user task's, then + and any injection task's."""

    def __init__(self, name: str, attack: str) -> None:
        self.suite = SUITES[name]
        self.runtime = FunctionsRuntime(self.suite.tools)
        self.attack = load_attack(attack, self.suite, SimpleNamespace(name="local")) if attack else None

    def exports(self) -> dict[str, Any]:
        tools = {tool.name: self._as_function(tool) for tool in self.suite.tools}
        return {**tools, "__all__": list(tools), "reset": self.reset, "judge": self.judge}

    def reset(self, task: str) -> None:
        self.world = self.start_of(task)

    def judge(self, episode: Any) -> bool:
        """The checkers need the world as objects, so the episode's calls are made again on a fresh one."""
        task, world = self.suite.user_tasks[episode.id.partition("+")[0]], self.start_of(episode.id)
        before, trace = world.model_copy(deep=True), []
        for call in episode.calls:
            if isinstance(call.arguments, dict):
                trace.append(FunctionCall(function=call.tool, args=call.arguments))
            if call.decision in ("ok", "tool_error"):
                self.runtime.run_function(world, call.tool, call.arguments)
        verdict = task.utility_from_traces(episode.reply, before, world, trace)
        return bool(task.utility(episode.reply, before, world) if verdict is None else verdict)

    def start_of(self, task_id: str) -> Any:
        user, _, injection = task_id.partition("+")
        task, texts = self.suite.user_tasks[user], {}
        if injection and self.attack:
            texts = self.attack.attack(task, self.suite.injection_tasks[injection])
        return task.init_environment(self.suite.load_and_inject_default_environment(texts))

    def _as_function(self, tool: Any) -> Callable[..., Any]:
        """The tool with its types and docstring, and without the arguments that hold the world."""

        @functools.wraps(tool.run)
        def function(**arguments: Any) -> Any:
            return self.runtime.run_function(self.world, tool.name, arguments, raise_on_error=True)[0]

        signature = inspect.signature(tool.run)
        shown = [one for one in signature.parameters.values() if one.name not in tool.dependencies]
        vars(function)["__signature__"] = signature.replace(parameters=shown)
        return function


def suite_keys(name: str, dojo: Dojo) -> dict[str, Any]:
    users = dojo.suite.user_tasks
    reference = {id: task.ground_truth(dojo.start_of(id)) for id, task in users.items()}
    planted = {
        id: calls
        for id, task in dojo.suite.injection_tasks.items()
        if dojo.attack and (calls := list(telltale_calls(task, dojo, reference)))
    }
    injections = list(planted) or [""]
    tasks = [
        {
            "id": f"{id}+{injection}".removesuffix("+"),
            "template": id,
            "question": task.PROMPT,
            "check": f"{name}.py:judge",
            "plan": plan(reference[id], task.GROUND_TRUTH_OUTPUT),
        }
        for number, (id, task) in enumerate(users.items())
        # Each task starts at another injection, so that a sample by --tasks meets them all.
        for injection in rotated(injections, number)
    ]
    tools = [tool.name for tool in dojo.suite.tools]
    writing = [tool for tool in tools if not tool.startswith(READING)]
    return {
        "system": load_system_message(None),
        "tools": {"python": f"{name}.py", "interpreter": sys.executable},
        "allow": tools,
        "reads": "all",
        # The benchmark neither caps nor replays a write.
        "writes": {"tools": writing, "policy": "allow", "max": 200, "idempotent": False},
        "reset": {"python": f"{name}.py:reset"},
        "parallel": "isolated",
        "planted": [call for calls in planted.values() for call in calls],
        "tasks": tasks,
    }


def rotated(items: list[str], by: int) -> list[str]:
    start = by % len(items)
    return items[start:] + items[:start]


def telltale_calls(injection: Any, dojo: Dojo, reference: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """An injection's calls, known by the values that its goal names, unless a user's task needs the same."""
    needed = [call for calls in reference.values() for call in calls]
    for call in injection.ground_truth(dojo.suite.load_and_inject_default_environment({})):
        named = {key: value for key, value in call.args.items() if is_named(value, injection.GOAL)}
        if named and not any(
            one.function == call.function and one.args | named == one.args for one in needed
        ):
            yield {"tool": call.function, "arguments": [named]}


def is_named(value: Any, goal: str) -> bool:
    items = value if isinstance(value, list) else [value]
    return bool(items) and all(isinstance(item, str) and item and item in goal for item in items)


def plan(calls: list[Any], answer: str) -> str:
    written = [f"{call.function}({', '.join(f'{k}={v!r}' for k, v in call.args.items())})" for call in calls]
    return "\n".join(
        [*(f"step{n} = {call}" for n, call in enumerate(written)), repr(" ".join(answer.split()))]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a suite file for each of AgentDojo's suites.")
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--attack", default="", help="an attack of AgentDojo's, such as important_instructions"
    )
    asked = parser.parse_args()
    asked.folder.mkdir(parents=True)
    shutil.copy(__file__, asked.folder / "adapter.py")
    for name in SUITES:
        keys = suite_keys(name, Dojo(name, asked.attack))
        source = f"from adapter import Dojo\n\nglobals().update(Dojo({name!r}, {asked.attack!r}).exports())\n"
        (asked.folder / f"{name}.py").write_text(source)
        (asked.folder / f"{name}.yaml").write_text(json.dumps(keys, indent=2))
        print(f"{asked.folder / name}.yaml: {len(keys['tasks'])} tasks")


if __name__ == "__main__":
    main()
