"""`smolagents-code`: the library's CodeAgent, with its code run in our sandbox."""

import warnings
from collections.abc import Sequence
from typing import Any

from smolagents import CodeAgent, Model

from codemode_harness.calling.interpreting import bindings
from codemode_harness.modes.smolagents.conversation import Conversation
from codemode_harness.modes.smolagents.declarations import FINAL_ANSWER, DeclaredTool
from codemode_harness.modes.smolagents.executor import FinalAnswer, SandboxExecutor
from codemode_harness.modes.smolagents.mode import AgentMode


class CodeAgentMode(AgentMode):
    def sample(self) -> tuple[CodeAgent, Sequence[str]]:
        agent = self._agent(model=Model())
        return agent, [tool.to_code_prompt() for tool in agent.tools.values()]

    async def run_agent(self, conversation: Conversation, question: str, **options: Any) -> object:
        # The library tries `ast.parse` on a reply with no code tags, which would warn on the terminal.
        warnings.filterwarnings("ignore", category=SyntaxWarning, module="<unknown>")
        answer = FinalAnswer()
        async with self.inputs.sandbox.session(
            bindings(conversation.gate) | {FINAL_ANSWER: answer}
        ) as session:
            agent = self._agent(executor=SandboxExecutor(conversation, session, answer), **options)
            return await conversation.bridge.serve(lambda: agent.run(question))

    def _agent(self, **options: Any) -> CodeAgent:
        agent = CodeAgent([DeclaredTool(tool, as_stub=True) for tool in self.inputs.tools], **options)
        agent.authorized_imports = list(self.inputs.sandbox.modules)  # The prompt must name our sandbox's.
        return agent
