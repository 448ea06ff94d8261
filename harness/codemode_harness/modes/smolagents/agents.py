"""The library's ToolCallingAgent, whose calls are put to the gate, and its CodeAgent, in our sandbox."""

import json
import warnings
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import smolagents
from smolagents import (
    AgentError,
    CodeAgent,
    FinalAnswerTool,
    LogLevel,
    Model,
    MultiStepAgent,
    ToolCallingAgent,
)
from smolagents.local_python_executor import CodeOutput, InterpreterError, PythonExecutor
from smolagents.models import get_tool_json_schema
from smolagents.utils import MAX_LENGTH_TRUNCATE_CONTENT

from codemode_harness import prompts
from codemode_harness.episode.meter import Meter
from codemode_harness.episode.mode import ModeInputs, ModeSession, Trajectory
from codemode_harness.errors import UsageError
from codemode_harness.modes.smolagents.relay import MeteredModel, Relay
from codemode_harness.records import Message, ToolCall, ToolDefinition
from codemode_harness.runtime.calling.block_runner import BlockRunner, bindings
from codemode_harness.runtime.calling.native import as_json, read_arguments
from codemode_harness.runtime.gate.calls import Malformed
from codemode_harness.runtime.gate.gate import Gate
from codemode_harness.runtime.schema import definition, parameter_order
from codemode_harness.runtime.schema.alternatives import flat_arguments
from codemode_harness.runtime.schema.definitions import without_listing
from codemode_harness.runtime.schema.portable import flat_parameters
from codemode_harness.runtime.schema.shapes import result_outline
from codemode_sandbox import BlockResult, CallError, Session, StopBlock
from codemode_tasks.errors import ToolError
from codemode_tasks.tool import Schema, Tool

_FINAL_ANSWER = "final_answer"
# Above this the library would cut the last value itself, and no report would know.
_MOST_VALUE_BYTES = MAX_LENGTH_TRUNCATE_CONTENT - 2 * len(prompts.CUT)


class _AgentMode(ABC):
    product = None
    definitions: tuple[ToolDefinition, ...] = ()

    def __init__(self, inputs: ModeInputs) -> None:
        if any(tool.name == _FINAL_ANSWER for tool in inputs.tools):
            raise UsageError(
                f"smolagents ends with its own {_FINAL_ANSWER}. Rename yours, or leave it out with --allow."
            )
        self.inputs = inputs
        sample, listed = self.sample()
        self._templates = sample.prompt_templates
        system = sample.system_prompt
        defines = system[system.index(listed[0]) : system.rindex(listed[-1]) + len(listed[-1])]
        prompt = inputs.system_prompt(system)
        self.opening = (Message(role="system", cause="instructions", content=prompt, defines=defines),)

    @abstractmethod
    def sample(self) -> tuple[MultiStepAgent, Sequence[str]]:
        """An agent that is never run, and each tool as its system prompt lists it."""

    @abstractmethod
    def agent(self, relay: Relay, **options: Any) -> AbstractAsyncContextManager[MultiStepAgent]:
        """The agent of one episode."""

    @asynccontextmanager
    async def open(self, meter: Meter, gate: Gate, trajectory: Trajectory) -> AsyncIterator[ModeSession]:
        relay = Relay(meter, gate, trajectory, self.definitions, self.inputs.system_prompt)
        async with self.agent(
            relay,
            model=MeteredModel(relay),
            prompt_templates=self._templates,
            verbosity_level=LogLevel.OFF,
            # Of each run. The meter ends the episode first, so the library never asks for a last guess.
            max_steps=gate.rules.limits.steps + 1,
        ) as agent:
            yield _AgentSession(agent, relay)


@dataclass(frozen=True)
class _AgentSession:
    """Each of the user's turns is one run of the agent, which keeps its memory and its executor."""

    agent: MultiStepAgent
    relay: Relay

    async def answer(self, question: Message) -> str:
        trajectory = self.relay.trajectory
        trajectory.transcript.append(question)
        answer = await self.relay.bridge.serve(lambda: self.agent.run(question.content, reset=False))
        return as_reply(answer, in_conversation=trajectory.is_conversation)


def as_reply(answer: object, *, in_conversation: bool = False) -> str:
    """A final answer as a reply, marked as the answer where it surely is one.

    The scorer reads one line after the marker, so a longer one has none. In a conversation, `final_answer`
    is also how the agent asks the user something.
    """
    text = "" if answer is None else str(answer).strip()
    return text if in_conversation or "\n" in text else prompts.answer(text)


class ToolCallingAgentMode(_AgentMode):
    def __init__(self, inputs: ModeInputs) -> None:
        super().__init__(inputs)
        final_answer = ToolDefinition(**get_tool_json_schema(FinalAnswerTool())["function"])
        self.definitions = (*map(definition, map(without_listing, inputs.tools)), final_answer)

    def sample(self) -> tuple[ToolCallingAgent, Sequence[str]]:
        agent = ToolCallingAgent([_DeclaredTool(tool, as_stub=False) for tool in self.inputs.tools], Model())
        return agent, [tool.to_tool_calling_prompt() for tool in agent.tools.values()]

    def agent(self, relay: Relay, **options: Any) -> AbstractAsyncContextManager[ToolCallingAgent]:
        return nullcontext(_GatedAgent(self.inputs.tools, relay, **options))


class _GatedAgent(ToolCallingAgent):  # type: ignore[misc]
    def __init__(self, tools: Sequence[Tool], relay: Relay, **options: Any) -> None:
        self._relay = relay
        declared = [_DeclaredTool(tool, partial(self._forward, tool.name), as_stub=False) for tool in tools]
        # One thread: a reply's calls reach the gate in order, as in every other mode.
        super().__init__(declared, max_tool_threads=1, **options)

    def execute_tool_call(self, tool_name: str, arguments: Any) -> Any:
        gate = self._relay.gate
        logged = len(gate.calls)
        try:
            return super().execute_tool_call(tool_name, arguments)
        except AgentError as refusal:
            if len(gate.calls) == logged and tool_name != _FINAL_ANSWER:
                refused = Malformed(arguments, str(refusal))
                self._relay.bridge.ask(lambda: gate.call(tool_name, refused))
            raise

    def _forward(self, name: str, /, *lone: Any, **named: Any) -> str:
        """Put a call to the gate. The library passes arguments that are no object as the first parameter."""
        relay, inputs = self._relay, self.tools[name].inputs
        given = {
            key: value
            for key, value in (dict(zip(inputs, lone, strict=False)) | named).items()
            # The library's prompt calls every optional parameter nullable.
            if value is not None or not inputs[key].get("nullable") or "null" in inputs[key]["type"]
        }
        arguments = read_arguments(ToolCall(id="", name=name, arguments=json.dumps(given)))
        result = relay.bridge.ask(lambda: relay.gate.call(name, arguments))
        limit = relay.gate.rules.limits.result_bytes
        if result.error is not None:
            raise ToolError(relay.bounded(result.error, limit))
        return "\n".join(filter(None, [relay.bounded(str(result.value), limit), result.note]))


class CodeAgentMode(_AgentMode):
    def sample(self) -> tuple[CodeAgent, Sequence[str]]:
        agent = self._agent(model=Model())
        return agent, [tool.to_code_prompt() for tool in agent.tools.values()]

    @asynccontextmanager
    async def agent(self, relay: Relay, **options: Any) -> AsyncIterator[CodeAgent]:
        # The library tries `ast.parse` on a reply with no code tags, which would warn on the terminal.
        warnings.filterwarnings("ignore", category=SyntaxWarning, module="<unknown>")
        answer = _FinalAnswer()
        async with self.inputs.sandbox.session(bindings(relay.gate) | {_FINAL_ANSWER: answer}) as session:
            yield self._agent(executor=_SandboxExecutor(relay, session, answer), **options)

    def _agent(self, **options: Any) -> CodeAgent:
        agent = CodeAgent([_DeclaredTool(tool, as_stub=True) for tool in self.inputs.tools], **options)
        agent.authorized_imports = list(self.inputs.sandbox.modules)  # The prompt must name our sandbox's.
        return agent


class _FinalAnswer:
    """The binding that ends the agent's turn. It reaches no tool, so it doesn't pass the gate."""

    is_given = False
    value: object = None

    async def __call__(self, /, *args: object, **kwargs: object) -> None:
        if len(args) + len(kwargs) > 1:
            raise CallError(prompts.TOO_MANY_ARGUMENTS.format(tool=_FINAL_ANSWER, count=1, names="answer"))
        if not args and "answer" not in kwargs:
            raise CallError(prompts.MISSING_ARGUMENT.format(tool=_FINAL_ANSWER, names="'answer'", place=""))
        self.is_given, self.value = True, args[0] if args else kwargs["answer"]
        raise StopBlock


class _HeldOutput:
    """A sandbox's session that keeps a block's output back, so that the interpreter says only its remarks."""

    def __init__(self, session: Session, answer: _FinalAnswer) -> None:
        self._session, self._answer = session, answer
        self.last = BlockResult(status="ok")

    async def run(self, code: str) -> BlockResult:
        self.last = await self._session.run(code)
        if self._answer.is_given:
            return BlockResult(status="ok", binding_seconds=self.last.binding_seconds)
        return replace(self.last, output="", value=None, dropped_bytes=0)


class _SandboxExecutor(PythonExecutor):  # type: ignore[misc]
    def __init__(self, relay: Relay, session: Session, answer: _FinalAnswer) -> None:
        self._relay, self._answer = relay, answer
        self._session = _HeldOutput(session, answer)
        self._runner = BlockRunner(relay.gate, self._session, relay.trajectory.blocks)
        self.state: dict[str, str] = {}

    def send_tools(self, tools: dict[str, Any]) -> None:
        """Do nothing, since the session has its bindings already."""

    def send_variables(self, variables: dict[str, Any]) -> None:
        """Do nothing, since the agent is started with none."""

    def __call__(self, code_action: str) -> CodeOutput:
        relay, self._answer.is_given = self._relay, False
        said = relay.bridge.ask(lambda: self._runner.run([code_action], None))
        block, limit = self._session.last, relay.gate.rules.limits.result_bytes
        logs = relay.bounded(block.output, limit, dropped=block.dropped_bytes)
        remarks = "" if said.content == prompts.NO_OUTPUT else f"{said.content}\n"
        if self._answer.is_given:
            remarks += f"{prompts.VARIABLES_LOST}\n" if block.variables_lost else ""  # For the next turn.
            return CodeOutput(self._answer.value, logs + remarks, is_final_answer=True)
        if said.is_error:
            self.state["_print_outputs"] = logs  # Where the library looks for a failed block's output.
            error = said.content.removeprefix(prompts.ERROR.format(text=""))
            relay.cuts[error.strip()] = said.cut_bytes
            raise InterpreterError(error)
        room = min(max(limit - len(logs.encode()), 0), _MOST_VALUE_BYTES)
        value = block.value and relay.bounded(block.value, room)
        return CodeOutput(value, logs + remarks, is_final_answer=False)


class _DeclaredTool(smolagents.Tool):  # type: ignore[misc]
    """One of our tools, in the form that the library puts in its prompts."""

    skip_forward_signature_validation = True

    def __init__(self, tool: Tool, forward: Callable[..., str] | None = None, *, as_stub: bool) -> None:
        super().__init__()
        # The library takes only Python's names, and a flat list of inputs.
        schema, rules = flat_parameters(tool.parameters), flat_arguments(tool.parameters).rules
        properties, required = schema["properties"], schema.get("required", ())
        self.name, self.description = tool.name, "\n".join(filter(None, (tool.description.strip(), rules)))
        self.output_type = _type(tool.returns) if isinstance(_type(tool.returns), str) else "any"
        self.inputs = {
            name: _input(properties.get(name), optional=name not in required, as_stub=as_stub)
            for name in parameter_order(tool)
        }
        # Code must know a result's fields, and the library's `output_schema` calls every result a dict.
        if as_stub and (outline := result_outline(tool.returns)):
            self.description = f"{self.description}\nReturns {outline}".lstrip()
        if "$defs" in schema:
            self.description += f"\n$defs: {as_json(schema['$defs'])}"
        if forward:
            self.forward = forward


def _input(schema: Any, *, optional: bool, as_stub: bool) -> Schema:
    schema = schema if isinstance(schema, dict) else {}
    details = {key: value for key, value in schema.items() if key not in ("type", "description")}
    description = schema.get("description", "")
    if as_stub:
        # The library's stubs show a type and a description alone, which would lose enums and defaults.
        notes = [description, "Optional." if optional else "", as_json(details) if details else ""]
        return {"type": _type(schema), "description": " ".join(filter(None, notes))}
    details |= {"nullable": True} if optional else {}
    return {"type": _type(schema), "description": description, **details}


def _type(schema: Any) -> str | list[str]:
    names = list(dict.fromkeys(_types(schema)))
    if "any" in names:
        return "any"
    if len(names) == 1:
        return names[0]
    # Within a list, the library doesn't take an integer for a number.
    return [*names, "integer"] if "number" in names and "integer" not in names else names


def _types(schema: Any) -> list[str]:
    if not isinstance(schema, dict):
        return ["any"]
    if stated := schema.get("type"):
        return [stated] if isinstance(stated, str) else stated
    return [
        name for member in schema.get("anyOf") or schema.get("oneOf") or [None] for name in _types(member)
    ]
