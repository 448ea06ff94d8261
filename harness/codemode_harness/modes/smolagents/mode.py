"""What the two agents' modes share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from smolagents import LogLevel, MultiStepAgent

from codemode_harness import prompts
from codemode_harness.episode.meter import Meter
from codemode_harness.episode.mode import ModeInputs, Trace
from codemode_harness.errors import UsageError
from codemode_harness.modes.smolagents.conversation import Conversation, MeteredModel
from codemode_harness.modes.smolagents.declarations import FINAL_ANSWER
from codemode_harness.records import Message, ToolDefinition
from codemode_harness.runtime.gate.gate import Gate


class AgentMode(ABC):
    definitions: tuple[ToolDefinition, ...] = ()

    def __init__(self, inputs: ModeInputs) -> None:
        if any(tool.name == FINAL_ANSWER for tool in inputs.tools):
            raise UsageError(
                f"smolagents ends with its own {FINAL_ANSWER}. Rename yours, or leave it out with --allow."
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
    async def run_agent(self, conversation: Conversation, question: str, **options: Any) -> object:
        """Return what the agent gave to `final_answer`."""

    async def converse(self, model: Meter, gate: Gate, trace: Trace) -> str:
        conversation = Conversation(model, gate, trace, self.definitions, self.inputs.system_prompt)
        answer = await self.run_agent(
            conversation,
            trace.transcript[-1].content,
            model=MeteredModel(conversation),
            prompt_templates=self._templates,
            verbosity_level=LogLevel.OFF,
            # The meter ends the episode first, so the library never gets to its extra request for a guess.
            max_steps=gate.rules.limits.steps + 1,
        )
        return as_reply(answer)


def as_reply(answer: object) -> str:
    """The scorer reads one line after the marker, so a longer answer goes without it and is judged whole."""
    text = "" if answer is None else str(answer).strip()
    return text if "\n" in text else prompts.answer(text)
