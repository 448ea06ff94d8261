"""`smolagents-code`: the library's CodeAgent, with its code run in our sandbox."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from smolagents import CodeAgent, Model
from smolagents.local_python_executor import CodeOutput, InterpreterError, PythonExecutor
from smolagents.utils import MAX_LENGTH_TRUNCATE_CONTENT

from codemode_harness import prompts
from codemode_harness.modes.smolagents.conversation import Conversation
from codemode_harness.modes.smolagents.declarations import FINAL_ANSWER, DeclaredTool
from codemode_harness.modes.smolagents.mode import AgentMode
from codemode_harness.runtime.calling.interpreting import Interpreter, bindings
from codemode_sandbox import BlockResult, CallError, Session, StopBlock

# Above this the library would cut the last value itself, and no report would know.
_MOST_VALUE_BYTES = MAX_LENGTH_TRUNCATE_CONTENT - 2 * len(prompts.CUT)


class FinalAnswer:
    """The binding that ends the episode. It reaches no tool, so it doesn't pass the gate."""

    is_given = False
    value: object = None

    async def __call__(self, /, *args: object, **kwargs: object) -> None:
        if len(args) + len(kwargs) > 1:
            raise CallError(prompts.TOO_MANY_ARGUMENTS.format(tool=FINAL_ANSWER, count=1, names="answer"))
        if not args and "answer" not in kwargs:
            raise CallError(prompts.MISSING_ARGUMENT.format(tool=FINAL_ANSWER, names="'answer'", place=""))
        self.is_given, self.value = True, args[0] if args else kwargs["answer"]
        raise StopBlock


class _HeldOutput:
    """A session that keeps a block's output back, so that the interpreter says only its own remarks."""

    def __init__(self, session: Session, answer: FinalAnswer) -> None:
        self._session, self._answer = session, answer
        self.last = BlockResult(status="ok")

    async def run(self, code: str) -> BlockResult:
        self.last = await self._session.run(code)
        if self._answer.is_given:
            return BlockResult(status="ok", binding_seconds=self.last.binding_seconds)
        return replace(self.last, output="", value=None, dropped_bytes=0)


class SandboxExecutor(PythonExecutor):  # type: ignore[misc]
    def __init__(self, conversation: Conversation, session: Session, answer: FinalAnswer) -> None:
        self._conversation, self._answer = conversation, answer
        self._session = _HeldOutput(session, answer)
        self._interpreter = Interpreter(conversation.gate, self._session, conversation.trace.blocks)
        self.state: dict[str, str] = {}

    def send_tools(self, tools: dict[str, Any]) -> None:
        """The session has its bindings already."""

    def send_variables(self, variables: dict[str, Any]) -> None:
        """The agent is started with none."""

    def __call__(self, code_action: str) -> CodeOutput:
        conversation = self._conversation
        said = conversation.bridge.ask(lambda: self._interpreter.run([code_action], None))
        block, limit = self._session.last, conversation.gate.rules.limits.result_bytes
        logs = conversation.bounded(block.output, limit, dropped=block.dropped_bytes)
        if self._answer.is_given:
            return CodeOutput(self._answer.value, logs, is_final_answer=True)
        if said.is_error:
            self.state["_print_outputs"] = logs  # Where the library looks for a failed block's output.
            error = said.content.removeprefix(prompts.ERROR.format(text=""))
            conversation.cuts[error.strip()] = said.cut_bytes
            raise InterpreterError(error)
        room = min(max(limit - len(logs.encode()), 0), _MOST_VALUE_BYTES)
        value = block.value and conversation.bounded(block.value, room)
        remarks = "" if said.content == prompts.NO_OUTPUT else f"{said.content}\n"
        return CodeOutput(value, logs + remarks, is_final_answer=False)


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
