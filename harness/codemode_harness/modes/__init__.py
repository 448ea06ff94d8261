"""The ways in which a model reaches the tools."""

from collections.abc import Sequence

from codemode_harness import prompts
from codemode_harness.catalog import Catalog
from codemode_harness.errors import UsageError
from codemode_harness.modes.code import CodeMode
from codemode_harness.modes.protocol import Mode
from codemode_harness.modes.tools import ToolsMode
from codemode_harness.records import Message
from codemode_sandbox import Sandbox
from codemode_tasks.errors import suggestion
from codemode_tasks.suite import Example

MODE_NAMES = ("tools", "code")
SANDBOXED_MODES = ("code",)


def check_mode(name: str) -> None:
    if name not in MODE_NAMES:
        raise UsageError(f"Unknown mode {name!r}. {suggestion(name, MODE_NAMES)}")


def create_mode(name: str, catalog: Catalog, sandbox: Sandbox, *, code_format: str = "fenced") -> Mode:
    if name == "tools":
        return ToolsMode(catalog.tools)
    return CodeMode(catalog.tools, sandbox, in_tool=code_format == "tool")


def opening(mode: Mode, examples: Sequence[Example], catalog: Catalog) -> tuple[Message, ...]:
    """What comes before every question: the instructions, then the worked examples."""
    turns = []
    for number, example in enumerate(examples, start=1):
        if catalog.allowed and example.needs <= catalog.allowed.keys():
            asked = Message(
                role="user", cause="example", content=prompts.question(example.facts, example.question)
            )
            turns += [asked, *(_as_example(turn, number) for turn in mode.demonstrate(example))]
    return (Message(role="system", cause="instructions", content=mode.instructions), *turns)


def _as_example(turn: Message, number: int) -> Message:
    """Some providers refuse a history in which two calls share an id."""
    calls = tuple(call.model_copy(update={"id": f"{call.id}_{number}"}) for call in turn.calls)
    call_id = turn.call_id and f"{turn.call_id}_{number}"
    return turn.model_copy(update={"cause": "example", "calls": calls, "call_id": call_id})
