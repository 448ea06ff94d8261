"""`harness check`."""

import asyncio
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack
from typing import Annotated, Any

import typer

from codemode_harness.api import run_kind_of
from codemode_harness.cli.options import JsonFlag, takes_settings
from codemode_harness.episode.mode import Mode
from codemode_harness.errors import UsageError
from codemode_harness.features.sweep.running import plan_of, points_for
from codemode_harness.modes.loop import PromptedMode
from codemode_harness.records import Message
from codemode_harness.report.document import (
    Block,
    Code,
    Document,
    Headline,
    Notes,
    Paragraph,
    Section,
    Table,
    Title,
)
from codemode_harness.report.document.terminal import print_document
from codemode_harness.run.arms import check_models
from codemode_harness.run.cautions import effect, known_by
from codemode_harness.run.preflight import check_limits
from codemode_harness.run.preparation import Prepared, check_runnable
from codemode_harness.run.settings import Settings
from codemode_harness.words import counted
from codemode_tasks.suites.suite import Suite, Task

Vary = Annotated[
    str | None,
    typer.Option(metavar="NAME=N,N,...", help="Check the largest point of this sweep.", show_default=False),
]


@takes_settings("check")
def check(
    settings: Settings,
    vary: Vary = None,
    prompts: Annotated[
        bool, typer.Option("--prompts", help="Show what each mode would send, in a terminal too.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    found = asyncio.run(_inspect(settings) if vary is None else _inspect_sweep(settings, vary))
    if as_json:
        print(json.dumps(found, indent=2))
        return
    title, verdict = _title(found), Headline([_verdict(found)])
    notes = Notes([*dict.fromkeys([*found["refusals"], *found["warnings"]])], "caveats")
    if sys.stdout.isatty():
        # A terminal leaves its last lines in view, and a file or a pager its first.
        sent = _prompts(found) if prompts else [Paragraph("To see what each mode would send, add --prompts.")]
        print_document(Document([*_contents(found), *sent, title, notes, verdict]))
    else:
        print_document(Document([title, verdict, notes, *_contents(found), *_prompts(found)]))


async def _inspect(settings: Settings) -> dict[str, Any]:
    suite = settings.load_suite(need_tasks=False)
    if not suite.spec.requests:
        return await _inspect_suite(settings, suite if suite.tasks else settings.load_suite()) | {
            "requests": []
        }
    of_the_lab = {"lab": "calls", "variants": ("current",), "modes": ("tools",), "agent": (), "gateway": ()}
    in_the_lab = settings.model_copy(update=of_the_lab)
    lab = await _inspect_suite(in_the_lab, run_kind_of(in_the_lab).load_suite(in_the_lab))
    found = await _inspect_suite(settings, suite) if suite.tasks else lab | {"tasks": []}
    warnings = [*dict.fromkeys([*found["warnings"], *lab["warnings"]])]
    refusals = [*dict.fromkeys([*found["refusals"], *lab["refusals"]])]
    return found | {"requests": lab["tasks"], "warnings": warnings, "refusals": refusals}


async def _inspect_sweep(settings: Settings, vary: str) -> dict[str, Any]:
    async with AsyncExitStack() as stack:
        own, suites = await points_for(settings, plan_of(vary), stack)
        return await _inspect_suite(own, suites[-1], "sweep") | {"requests": []}


async def _inspect_suite(settings: Settings, suite: Suite, command: str = "compare") -> dict[str, Any]:
    async with run_kind_of(settings).prepare(settings, suite, lambda *_: False) as prepared:
        suite = prepared.suite
        shown = ("id", "kind", "template", "question", "turns", "user", "answer", "columns", "state", "check")
        refusals, cautions = _objections(prepared, settings, command)
        found = {
            "suite": suite.name,
            "tables": {
                name: {column.name: column.type for column in data.columns(name)} for name in data.names
            }
            if (data := suite.database)
            else {},
            "tools": [
                {
                    "name": entry.source_name,
                    "shown_as": name,
                    "allowed": name in rules.catalog.allowed,
                    "writes": entry.tool.may_write,
                    "source": entry.tool.origin and entry.tool.origin.source,
                    "known_by": known_by(entry, own.spec),
                    "labels": rules.flows.labels_on(entry.source_name),
                    "effect": effect(entry, rules),
                    "toolset": toolset,
                }
                for toolset, (own, rules) in prepared.toolsets_in_use.items()
                for name, entry in {**rules.catalog.allowed, **rules.catalog.withheld}.items()
            ],
            "tasks": [{key: getattr(task, key) for key in shown} for task in suite.tasks],
            "modes": {
                name: {
                    "product": mode.product and mode.product.model_dump(),
                    "definitions": [definition.model_dump() for definition in mode.definitions],
                    "messages": [
                        message.model_dump(mode="json", include={"role", "cause", "content", "calls"})
                        for message in _first_request(mode, suite.tasks[0])
                    ],
                }
                for name, (mode, *_) in prepared.modes.items()
            },
            "warnings": [*prepared.notices, *prepared.warnings, *cautions, *refusals],
            "refusals": refusals,
        }
        cleaned: dict[str, Any] = prepared.rules.redactor.without_values(found)
        return cleaned


def _first_request(mode: Mode, task: Task) -> list[Message]:
    messages = [*mode.opening, mode.inputs.question(task)]
    if isinstance(mode, PromptedMode):
        messages[0] = mode.as_sent(messages[0], task.compares_an_answer, task.is_conversation)
    return messages


def _objections(prepared: Prepared, settings: Settings, command: str) -> tuple[list[str], list[str]]:
    """What `command` would refuse before it starts, and what it would warn of."""
    checks: list[Callable[[], list[str] | None]] = [lambda: check_runnable(prepared, settings)]
    if "model" in settings.model_fields_set:
        checks += [lambda: check_limits(settings, prepared), lambda: check_models(settings, prepared)]
    refusals, found = [], list[str]()
    if needing := sum(task.user is not None for task in prepared.suite.tasks):
        found.append(
            f"`{command}` will need --user-model MODEL, for {counted(needing, 'task')} with a `user`."
        )
    for one in checks:
        try:
            found += one() or ()
        except UsageError as refusal:
            refusals.append(f"`{command}` would refuse this. {refusal}")
    return refusals, found


def _title(found: dict[str, Any]) -> Title:
    allowed = [tool for tool in found["tools"] if tool["allowed"]]
    writing, withheld = sum(tool["writes"] for tool in allowed), len(found["tools"]) - len(allowed)
    tools = f"{len(allowed):,} allowed, of which {writing or 'none'} may write"
    tools += f"; {withheld:,} left out" * bool(withheld)
    sizes = [
        counted(len(found[f"{noun}s"]), noun) for noun in ("task", "request", "table") if found[f"{noun}s"]
    ]
    return Title(
        f"Suite {found['suite']}: {', '.join(sizes)}",
        [("Tools", tools), ("Modes", ", ".join(found["modes"]))],
    )


def _verdict(found: dict[str, Any]) -> str:
    if found["refusals"]:
        return "A run would be refused, as the notes explain."
    if notes := len(found["warnings"]):
        return f"No fault was found, but read the {'note' if notes == 1 else 'notes'} before you run it."
    return "No fault was found."


def _prompts(found: dict[str, Any]) -> Iterator[Block]:
    for name, sent in found["modes"].items():
        parts = [
            Code(json.dumps(one, ensure_ascii=False), caption="tool definition")
            for one in sent["definitions"]
        ]
        product = sent["product"]
        which = f" ({' '.join(filter(None, [product['name'], product['version']]))})" if product else ""
        parts += map(_message, sent["messages"])
        yield Section(f"What `{name}`{which} sends for the first task", [*parts])


def _contents(found: dict[str, Any]) -> Iterator[Block]:
    columns = [
        [name, ", ".join(f"{column}: {kind}" for column, kind in kinds.items())]
        for name, kinds in found["tables"].items()
    ]
    yield Table([["Table", "Columns"], *columns], left=2)
    tools = [
        [
            (f"{tool['toolset']}: " if tool["toolset"] else "")
            + tool["name"]
            + ("" if tool["shown_as"] == tool["name"] else f", shown as {tool['shown_as']}"),
            f"{'writes' if tool['writes'] else 'reads'} ({tool['known_by']})"
            + "".join(f", {label}" for label in tool["labels"]),
            tool["effect"],
        ]
        for tool in found["tools"]
    ]
    yield Table([["Tool", "Counts as", "What a call does"], *tools], left=3)
    tasks = [[task["id"], _asked(task), _expected(task)] for task in found["tasks"]]
    yield Table([["Task", "Question", "Expected"], *tasks], left=3)
    requests = [[one["id"], one["question"], one["answer"]] for one in found["requests"]]
    yield Table([["Request", "Question", "Expected call"], *requests], left=3)


def _message(message: dict[str, Any]) -> Code:
    lines = [message["content"], *(f"{call['name']} {call['arguments']}" for call in message["calls"])]
    return Code("\n".join(filter(None, lines)), caption=f"{message['role']}, {message['cause']}")


def _asked(task: dict[str, Any]) -> str:
    said = [f"{number}. {turn}" for number, turn in enumerate(task["turns"], start=1)] or [task["question"]]
    return "\n".join([*said, *[f"user: {task['user']}"] * bool(task["user"])])


def _expected(task: dict[str, Any]) -> str:
    labels = {"answer": "", "state": "state: ", "check": "check: "}
    given = {label: task[key] for key, label in labels.items() if task[key] is not None}
    return "\n".join(label + json.dumps(value, ensure_ascii=False) for label, value in given.items()) or "-"
