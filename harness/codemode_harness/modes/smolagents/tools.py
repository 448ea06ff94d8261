"""`smolagents-tools`: the library's ToolCallingAgent, with every call put to the gate."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

from smolagents import AgentError, FinalAnswerTool, Model, ToolCallingAgent
from smolagents.models import get_tool_json_schema

from codemode_harness.episode.mode import ModeInputs
from codemode_harness.modes.smolagents.conversation import Conversation
from codemode_harness.modes.smolagents.declarations import FINAL_ANSWER, DeclaredTool
from codemode_harness.modes.smolagents.mode import AgentMode
from codemode_harness.records import ToolCall, ToolDefinition
from codemode_harness.runtime.calling.native import read_arguments
from codemode_harness.runtime.gate.calls import Malformed
from codemode_harness.runtime.schema import definition
from codemode_harness.runtime.schema.definitions import without_listing
from codemode_tasks.errors import ToolError
from codemode_tasks.tool import Tool


class GatedAgent(ToolCallingAgent):  # type: ignore[misc]
    def __init__(self, tools: Sequence[Tool], conversation: Conversation, **options: Any) -> None:
        self._conversation = conversation
        declared = [DeclaredTool(tool, partial(self._forward, tool.name), as_stub=False) for tool in tools]
        # One thread: a reply's calls reach the gate in order, as in every other mode.
        super().__init__(declared, max_tool_threads=1, **options)

    def execute_tool_call(self, tool_name: str, arguments: Any) -> Any:
        gate = self._conversation.gate
        logged = len(gate.calls)
        try:
            return super().execute_tool_call(tool_name, arguments)
        except AgentError as refusal:
            if len(gate.calls) == logged and tool_name != FINAL_ANSWER:
                refused = Malformed(arguments, str(refusal))
                self._conversation.bridge.ask(lambda: gate.call(tool_name, refused))
            raise

    def _forward(self, name: str, /, *lone: Any, **named: Any) -> str:
        """The library passes arguments that are no object as the first parameter."""
        conversation, inputs = self._conversation, self.tools[name].inputs
        given = {
            key: value
            for key, value in (dict(zip(inputs, lone, strict=False)) | named).items()
            # The library's prompt calls every optional parameter nullable.
            if value is not None or not inputs[key].get("nullable") or "null" in inputs[key]["type"]
        }
        arguments = read_arguments(ToolCall(id="", name=name, arguments=json.dumps(given)))
        result = conversation.bridge.ask(lambda: conversation.gate.call(name, arguments))
        limit = conversation.gate.rules.limits.result_bytes
        if result.error is not None:
            raise ToolError(conversation.bounded(result.error, limit))
        return "\n".join(filter(None, [conversation.bounded(str(result.value), limit), result.note]))


class ToolCallingAgentMode(AgentMode):
    def __init__(self, inputs: ModeInputs) -> None:
        super().__init__(inputs)
        final_answer = ToolDefinition(**get_tool_json_schema(FinalAnswerTool())["function"])
        self.definitions = (*map(definition, map(without_listing, inputs.tools)), final_answer)

    def sample(self) -> tuple[ToolCallingAgent, Sequence[str]]:
        agent = ToolCallingAgent([DeclaredTool(tool, as_stub=False) for tool in self.inputs.tools], Model())
        return agent, [tool.to_tool_calling_prompt() for tool in agent.tools.values()]

    async def run_agent(self, conversation: Conversation, question: str, **options: Any) -> object:
        agent = GatedAgent(self.inputs.tools, conversation, **options)
        return await conversation.bridge.serve(lambda: agent.run(question))
